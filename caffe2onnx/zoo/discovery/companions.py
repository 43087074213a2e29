"""Chooses a model's mean and labels among a tree's files. Whatever is only likely comes with a doubt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from caffe2onnx.caffe.caffemodel import read_binaryproto
from caffe2onnx.caffe.labels import Labels, read_labels
from caffe2onnx.caffe.weights import read_array
from caffe2onnx.errors import Error, plural
from caffe2onnx.tensor import Array
from caffe2onnx.zoo.discovery.class_counts import ClassCounts
from caffe2onnx.zoo.discovery.naming import name_likeness
from caffe2onnx.zoo.discovery.outline import Outline
from caffe2onnx.zoo.discovery.tree import Tree, nearness

# Training crops its input from pictures of the mean's size: 224 from 256, say.
_LARGEST_MEAN = 1.35
_UNKNOWN = "no mean or scale was found; if the net was trained with one, add it under preprocessing"


@dataclass(frozen=True)
class Choice:
    keywords: dict[str, Any]
    doubts: Sequence[str] = ()


class Companions:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._read_mean, self._read_labels = cache(_mean_or_error), cache(_labels_or_error)

    def preprocessing(self, weights: Path, shape: Sequence[int] | None, trainings: Sequence[Outline]) -> Choice:
        """`shape` is the first input's, if it is known. `trainings` have a data layer, and fit the same weights."""
        if trainings:
            return self._from_trainings(_closest(trainings, weights), shape)
        faults = {path: self._mean_fault(path, shape) for path in self._tree.files["mean"]}
        fitting = [path for path in faults if not faults[path] and self._may_be_mean(path, weights, shape)]
        choice = self._nearest_mean(fitting, weights, shape) or Choice({}, [_UNKNOWN])
        return self._with_refusals(choice, faults, weights)

    def labels(self, weights: Path, counts: ClassCounts) -> Choice:
        faults = {path: self._labels_fault(path, weights, counts) for path in self._tree.files["labels"]}
        fitting = [path for path in faults if not faults[path]]
        return self._with_refusals(self._nearest("labels", fitting, weights, self._same_labels), faults, weights)

    def _from_trainings(self, trainings: Sequence[Outline], shape: Sequence[int] | None) -> Choice:
        first, *others = [self._as_in_training(training, shape) for training in trainings]
        if all(other.keywords == first.keywords for other in others):
            return first
        names = ", ".join(self._tree.relative(training.path) for training in trainings)
        return Choice({}, [f"any of these could give its preprocessing, and they differ, so none was taken: {names}"])

    def _as_in_training(self, training: Outline, shape: Sequence[int] | None) -> Choice:
        source, transform = self._tree.relative(training.path), training.transform
        try:
            keywords: dict[str, Any] = {
                keyword: [float(text.rstrip("fF")) for text in transform[key]]
                for key, keyword in (("mean_value", "mean"), ("scale", "scale"))
                if key in transform
            }
        except ValueError:
            return Choice({}, [f"the mean or scale in {source} is no number; add them under preprocessing"])
        if "mean_file" in transform:
            # It names a place on the machine that trained the net.
            written = PureWindowsPath(transform["mean_file"][-1])
            namesakes = [path for path in self._tree.files["mean"] if path.name == written.name]
            namesakes = [path for path in namesakes if not self._is_anothers(path, training.path)]
            found = self._nearest_mean(_with_longest_ending(namesakes, written), training.path, shape) or Choice({})
            if not found.keywords:
                lost = f"{source} subtracts the mean {written.name}; find it, and add it under preprocessing"
                return Choice(keywords, [lost, *found.doubts])
            keywords = found.keywords | keywords
        return Choice(keywords, [f"the preprocessing is that of the data layer in {source}"])

    def _nearest_mean(self, files: Sequence[Path], model: Path, shape: Sequence[int] | None) -> Choice | None:
        choice = self._nearest("mean", files, model, self._same_mean)
        if not (choice and choice.keywords and shape):
            return choice
        mean = self._read_mean(choice.keywords["mean"])
        if not isinstance(mean, Error) and mean.shape[1] > 1 and (mean.shape[1] < shape[2] or mean.shape[2] < shape[3]):
            return replace(choice, keywords=choice.keywords | {"mean_per_channel": True})
        return choice

    def _mean_fault(self, path: Path, shape: Sequence[int] | None) -> str | None:
        if isinstance(mean := self._read_mean(path), Error):
            return _reason(mean, path)
        if shape and len(mean) != shape[1]:
            return f"read as [C, H, W], it is {list(mean.shape)}, but the input has {plural(shape[1], 'channel')}"
        return None

    def _may_be_mean(self, path: Path, weights: Path, shape: Sequence[int] | None) -> bool:
        if self._is_own(path, weights):
            return True
        if shape is None or isinstance(mean := self._read_mean(path), Error):
            return False
        sizes = mean.shape[1:]
        is_cropped = all(fed <= size <= fed * _LARGEST_MEAN for size, fed in zip(sizes, shape[2:], strict=True))
        return is_cropped or sizes == (1, 1)

    def _same_mean(self, path: Path, other: Path) -> bool:
        first, second = self._read_mean(path), self._read_mean(other)
        if isinstance(first, Error) or isinstance(second, Error):
            return path == other
        return first.shape == second.shape and np.allclose(first, second)

    def _labels_fault(self, path: Path, weights: Path, counts: ClassCounts) -> str | None:
        if isinstance(labels := self._read_labels(path), Error):
            return _reason(labels, path)
        count = max(labels) + 1
        if count in counts.doubtful:
            return None if self._is_own(path, weights) else "the output that it fits may be landmarks or an embedding"
        if count in counts.likely:
            return None
        expected = " or ".join(map(str, sorted(counts.likely | counts.doubtful))) or "another number"
        return f"it has {plural(count, 'name')}, not {expected}"

    def _same_labels(self, path: Path, other: Path) -> bool:
        return self._read_labels(path) == self._read_labels(other)

    def _nearest(
        self, keyword: str, files: Sequence[Path], model: Path, are_same: Callable[[Path, Path], bool]
    ) -> Choice | None:
        if not (files := [path for path in files if not self._is_anothers(path, model)]):
            return None
        best = max(files, key=lambda path: _rank(path, model))
        # Copies are no rivals, and one mean is often kept in both formats.
        if rivals := [path for path in files if _rank(path, model) == _rank(best, model) and not are_same(path, best)]:
            names = ", ".join(self._tree.relative(path) for path in (best, *rivals))
            return Choice({}, [f"any of these could be its {keyword}, so none was taken: {names}"])
        if self._is_own(best, model):
            return Choice({keyword: best})
        return Choice(
            {keyword: best}, [f"took {self._tree.relative(best)} as its {keyword} only because the size fits"]
        )

    def _with_refusals(self, choice: Choice | None, faults: dict[Path, str | None], weights: Path) -> Choice:
        """Says why the model's own files were passed over, unless another of its own was taken."""
        choice = choice or Choice({})
        if choice.keywords and not choice.doubts:
            return choice
        refusals = [
            f"{path.name} was not taken: {fault}"
            for path, fault in faults.items()
            if fault and (self._is_own(path, weights) or (path.parent == weights.parent and not choice.keywords))
        ]
        return replace(choice, doubts=[*refusals, *choice.doubts])

    def _is_own(self, path: Path, weights: Path) -> bool:
        """Whether this is the only model in the file's folder and below it."""
        return self._weights_under(path.parent) == [weights]

    def _is_anothers(self, path: Path, model: Path) -> bool:
        """A file in another model's folder is not shared. One in a folder without models, such as data/, may be."""
        shared = nearness(path, model)[0]
        return len(path.parent.parts) > shared and bool(self._weights_under(Path(*path.parts[: shared + 1])))

    def _weights_under(self, folder: Path) -> list[Path]:
        return [path for path in self._tree.files["weights"] if path.is_relative_to(folder)]


def _rank(path: Path, model: Path) -> tuple[object, ...]:
    return nearness(path, model), name_likeness(path, model)


def _closest(outlines: Sequence[Outline], weights: Path) -> list[Outline]:
    best = max(_rank(outline.path, weights) for outline in outlines)
    return [outline for outline in outlines if _rank(outline.path, weights) == best]


def _with_longest_ending(files: Sequence[Path], written: PureWindowsPath) -> list[Path]:
    """The files whose paths end most like this one: data/cars/mean.npy for /home/me/cars/mean.npy."""

    def shared_parts(path: Path) -> int:
        pairs = zip(reversed(path.parts), reversed(written.parts), strict=False)
        return sum(takewhile(bool, (own == other for own, other in pairs)))

    most = max(map(shared_parts, files), default=0)
    return [path for path in files if shared_parts(path) == most]


def _mean_or_error(path: Path) -> Array | Error:
    """[C, H, W]"""
    try:
        mean = read_array(path) if path.suffix.lower() == ".npy" else read_binaryproto(path)
    except Error as error:
        return error
    if not mean.size:
        return Error("it is empty")
    return mean.reshape(-1, 1, 1) if mean.ndim < 2 else mean.reshape(-1, *mean.shape[-2:])


def _labels_or_error(path: Path) -> Labels | Error:
    try:
        return read_labels(path)
    except Error as error:
        return error


def _reason(error: Error, path: Path) -> str:
    return "; ".join(filter(None, [error.reason.removeprefix(f"{path}: "), error.hint]))
