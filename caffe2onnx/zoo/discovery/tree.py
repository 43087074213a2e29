"""The files of a tree that may belong to a model, sorted by their names into kinds."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from caffe2onnx.errors import Error

# The first that matches a name decides.
_KINDS = {
    "weights": r".*\.caffemodel(\.h5)?",
    "labels": r".*(label|synset|class|categor|names|words).*\.txt|.*\.(names|labels)|.*label_?map.*\.(proto|pb)txt",
    "prototxt": r".*\.(prototxt|prototext|proto|pbtxt|pt|prototxt\.txt)",
    "mean": r".*\.binaryproto|.*mean.*\.npy",
    "cfg": r".*\.cfg",
}


@dataclass(frozen=True)
class Tree:
    root: Path
    files: dict[str, list[Path]]
    """For each kind, in the order of their paths."""
    unreadable: list[str]

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


def read_tree(root: Path) -> Tree:
    """Hidden files and folders are passed over. A folder that links lead to several times is read once."""
    if not os.path.isdir(root):  # noqa: PTH112 - Path.is_dir raises where a permission is missing.
        raise Error(f"{root}: expected a folder that holds Caffe models")
    root = Path(os.path.realpath(root))
    files: dict[str, list[Path]] = {kind: [] for kind in _KINDS}
    failures: list[OSError] = []
    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=failures.append, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if (kind := _kind_of(name)) and not Path(folder, name).is_fifo():
                files[kind].append(Path(folder, name))
    return Tree(root, files, [f"{error.filename}: cannot read it: {error.strerror}" for error in failures])


def nearness(file: Path, other: Path) -> tuple[int, int]:
    """Greater for a file that shares more of its folders with the other, and then for one that lies less far off."""
    shared = len(Path(os.path.commonpath([file.parent, other.parent])).parts)
    return shared, shared - len(file.parent.parts)


def _kind_of(name: str) -> str | None:
    if name.startswith("."):
        return None
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(f"(?is){pattern}", name)), None)
