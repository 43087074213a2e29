"""Reading a user's text, and replacing an output file only when the new one is whole."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from caffe2onnx import limits
from caffe2onnx.errors import Error, file_errors

PathLike = str | os.PathLike[str]


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8, as in a GBK or Latin-1 comment, come back spelt as \\xNN."""
    with file_errors(path), path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        text = file.read(limits.TEXT_BYTES + 1)
    if "\0" in text:
        raise Error(f"{path}: expected text, found binary data", "if it is text in UTF-16, save it as UTF-8.")
    if len(text) > limits.TEXT_BYTES:
        raise Error(f"{path}: larger than the limit of {limits.TEXT_BYTES // 2**20} MiB for a text file")
    return text


def refuse_to_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    with file_errors(output, "write"):
        if output.exists() and any(source.exists() and output.samefile(source) for source in inputs):
            raise Error(f"{output}: the output would overwrite one of the inputs", "give the output another name.")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    with file_errors(path, "write"):
        if path.exists() and not path.is_file():
            # Renaming would replace a device or a pipe. A folder fails here, before any work is done.
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        partial = target.with_name(f".caffe2onnx-{os.urandom(6).hex()}.partial")
        try:
            with partial.open("xb") as file:
                yield file
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
