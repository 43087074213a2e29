"""Chooses a model's mean and labels among a tree's files. Whatever is only likely comes with a doubt."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

from caffe2onnx.caffe.caffemodel import read_binaryproto
from caffe2onnx.caffe.labels import read_labels
from caffe2onnx.caffe.weights import read_array
from caffe2onnx.errors import Error
from caffe2onnx.zoo.discovery.naming import name_likeness
from caffe2onnx.zoo.discovery.outline import Outline
from caffe2onnx.zoo.discovery.tree import Tree, nearness

# Training crops its input from pictures of the mean's size: 224 from 256, say.
_LARGEST_MEAN = 1.35
_UNKNOWN = "no mean or scale was found; if the net was trained with one, add it under preprocessing"


@dataclass(frozen=True)
class Choice:
    keywords: dict[str, Any]
    doubt: str | None = None


class Companions:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._mean_shape, self._label_count = cache(_mean_shape), cache(_label_count)

    def preprocessing(self, weights: Path, shape: Sequence[int] | None, training: Outline | None) -> Choice:
        """`shape` is the first input's, if it is known. `training` has a data layer, and fits the same weights."""
        if training:
            return self._as_in_training(training, shape)
        fitting = [path for path in self._tree.files["mean"] if self._may_be_mean(path, weights, shape)]
        return self._nearest("mean", fitting, weights, lambda path: self._mean(path, shape)) or Choice({}, _UNKNOWN)

    def labels(self, weights: Path, class_counts: Collection[int]) -> Choice:
        files = self._tree.files["labels"]
        fitting = [path for path in files if self._label_count(path) in class_counts]
        if choice := self._nearest("labels", fitting, weights, lambda path: {"labels": path}):
            return choice
        if own := [path for path in files if self._is_own(path, weights) and self._label_count(path)]:
            counts = " or ".join(map(str, sorted(class_counts))) or "another number"
            return Choice({}, f"{own[0].name} was not taken: it has {self._label_count(own[0])} names, not {counts}")
        return Choice({})

    def _as_in_training(self, training: Outline, shape: Sequence[int] | None) -> Choice:
        source, transform = self._tree.relative(training.path), training.transform
        try:
            keywords: dict[str, Any] = {
                keyword: [float(text.rstrip("fF")) for text in transform[key]]
                for key, keyword in (("mean_value", "mean"), ("scale", "scale"))
                if key in transform
            }
        except ValueError:
            return Choice({}, f"the mean or scale in {source} is no number; add them under preprocessing")
        if "mean_file" in transform:
            # It names a place on the machine that trained the net.
            name = PureWindowsPath(transform["mean_file"][-1]).name
            namesakes = [path for path in self._tree.files["mean"] if path.name == name]
            found = self._nearest("mean", namesakes, training.path, lambda path: self._mean(path, shape))
            if not (found and found.keywords):
                return Choice(keywords, f"{source} subtracts the mean {name}; find it, and add it under preprocessing")
            keywords = found.keywords | keywords
        return Choice(keywords, f"the preprocessing is that of the data layer in {source}")

    def _mean(self, path: Path, shape: Sequence[int] | None) -> dict[str, Any]:
        own = self._mean_shape(path)
        is_too_small = shape and own and own[1] > 1 and (own[1] < shape[2] or own[2] < shape[3])
        return {"mean": path, "mean_per_channel": True} if is_too_small else {"mean": path}

    def _may_be_mean(self, path: Path, weights: Path, shape: Sequence[int] | None) -> bool:
        if not (own := self._mean_shape(path)) or (shape and own[0] != shape[1]):
            return False
        if self._is_own(path, weights):
            return True
        if shape is None:
            return False
        is_cropped = all(fed <= size <= fed * _LARGEST_MEAN for size, fed in zip(own[1:], shape[2:], strict=True))
        return is_cropped or own[1:] == (1, 1)

    def _nearest(
        self, kind: str, files: Sequence[Path], model: Path, keywords: Callable[[Path], dict[str, Any]]
    ) -> Choice | None:
        if not (files := [path for path in files if not self._is_anothers(path, model)]):
            return None

        def rank(path: Path) -> tuple[object, ...]:
            return nearness(path, model), name_likeness(path, model)

        best = max(files, key=rank)
        # One mean is often kept in both formats.
        rivals = [path for path in files if rank(path) == rank(best) and path.stem != best.stem]
        if rivals:
            names = ", ".join(self._tree.relative(path) for path in (best, *rivals))
            return Choice({}, f"any of these could be its {kind}, so none was taken: {names}")
        if self._is_own(best, model):
            return Choice(keywords(best))
        return Choice(keywords(best), f"took {self._tree.relative(best)} as its {kind} only because the size fits")

    def _is_own(self, path: Path, weights: Path) -> bool:
        """Whether this is the only model in the file's folder and below it."""
        return self._weights_under(path.parent) == [weights]

    def _is_anothers(self, path: Path, model: Path) -> bool:
        """A file in another model's folder is not shared. One in a folder without models, such as data/, may be."""
        shared = nearness(path, model)[0]
        return len(path.parent.parts) > shared and bool(self._weights_under(Path(*path.parts[: shared + 1])))

    def _weights_under(self, folder: Path) -> list[Path]:
        return [path for path in self._tree.files["weights"] if path.is_relative_to(folder)]


def _mean_shape(path: Path) -> tuple[int, ...] | None:
    """[C, H, W], or None for a file that is no mean."""
    try:
        mean = read_array(path) if path.suffix.lower() == ".npy" else read_binaryproto(path)
    except Error:
        return None
    if not mean.size:
        return None
    return (mean.size, 1, 1) if mean.ndim < 2 else mean.reshape(-1, *mean.shape[-2:]).shape


def _label_count(path: Path) -> int:
    try:
        return max(read_labels(path)) + 1
    except Error:
        return 0
