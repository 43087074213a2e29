"""Ranks the prototxts that a caffemodel may belong to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from caffe2onnx.caffe.caffemodel import StoredLayer
from caffe2onnx.zoo.discovery.naming import NameLikeness, name_likeness
from caffe2onnx.zoo.discovery.outline import Outline
from caffe2onnx.zoo.discovery.settings import Settings, count_differences
from caffe2onnx.zoo.discovery.tree import nearness

# Fine-tuning renames a net's last layers, but names such as conv1 are in many unrelated nets.
_LEAST_SHARE = 0.6
_LSTM_GATES = 4


@dataclass(frozen=True)
class Match:
    outline: Outline
    filled: float
    """The share of its layers with weights for which the caffemodel has weights of that name and width."""
    nearness: tuple[int, int]
    likeness: float
    """Of the two lists of layers, from 0 to 1. It tells apart nets with the same weights, as AlexNet and CaffeNet."""
    differences: int
    """How many of its layers' parameters are not those stored in the caffemodel."""
    name_likeness: NameLikeness

    @property
    def rank(self) -> tuple[object, ...]:
        fit = self.filled, self.outline.declares_input, self.likeness, -self.differences
        return self.nearness, fit, self.name_likeness

    def may_replace(self, other: "Match") -> bool:
        """If the other does not convert. One that lies further off has to fit better."""
        gains = (self.filled - other.filled, self.likeness - other.likeness)
        return min(gains) >= 0 and (max(gains) > 0 or self.nearness >= other.nearness)


def matches_for(
    weights: Path, stored: Sequence[StoredLayer], settings: Mapping[str, Settings], outlines: Sequence[Outline]
) -> list[Match]:
    """The likeliest first. `stored` and `settings` are the caffemodel's."""
    sizes = {layer.name: {size for blob in layer.blobs.values() for size in blob.tensor.shape} for layer in stored}
    weighted = {layer.name for layer in stored if layer.blobs}
    # Caffe adds these layers as it builds a net.
    names = [layer.name for layer in stored if not layer.name.endswith("_split")]
    matches = []
    for outline in outlines:
        if sizes.keys().isdisjoint(outline.layers):
            continue
        filled, used = _filled(outline, sizes), len(weighted.intersection(outline.layers)) / max(len(weighted), 1)
        is_beside = outline.path.parent == weights.parent
        # One that lies beside the weights may use only a part of them, or need more than they hold.
        if (max(filled, used) if is_beside else min(filled, used)) >= _LEAST_SHARE:
            matches.append(
                Match(
                    outline,
                    filled,
                    nearness(outline.path, weights),
                    likeness=SequenceMatcher(None, outline.layers, names, autojunk=False).ratio(),
                    differences=count_differences(outline.settings, settings),
                    name_likeness=name_likeness(outline.path, weights),
                )
            )
    return sorted(matches, key=lambda match: match.rank, reverse=True)


def _filled(outline: Outline, sizes: dict[str, set[int]]) -> float:
    if not outline.widths:
        return 1
    fitting = sum(bool(sizes.get(name, set()) & {width, width * _LSTM_GATES}) for name, width in outline.widths.items())
    return fitting / len(outline.widths)
