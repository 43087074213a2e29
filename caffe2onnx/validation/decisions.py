"""The layers whose tops jump when a bottom moves by a rounding error: a tie, a threshold, a suppressed box."""

from collections.abc import Iterator, Sequence

import numpy as np

from caffe2onnx.caffe.net import Layer
from caffe2onnx.layers.registry import registered_type
from caffe2onnx.tensor import FLOAT, Array

_EXACT = ("ArgMax", "BatchReindex", "Embed", "Filter", "PSROIPooling", "ROIPooling", "Threshold")
_HEADS = ("Region", "YoloBox")
_NUDGES = 4
# A few dozen units in float32's last place.
_ROUNDING = 4e-6


def is_proposal(layer: Layer) -> bool:
    return registered_type(layer).endswith(("Proposal", "ProposalLayer"))


def writes_rows(layer: Layer) -> bool:
    """Whether its tops are lists of boxes."""
    return "DetectionOutput" in layer.type or is_proposal(layer)


def rounds_before_deciding(layer: Layer) -> bool:
    """Whether two right implementations can decide otherwise on the very same bottoms."""
    return writes_rows(layer) or layer.type in _HEADS


def decides(layer: Layer) -> bool:
    return rounds_before_deciding(layer) or layer.type in _EXACT or (layer.type == "Pooling" and len(layer.tops) == 2)


def holds_indices(layer: Layer, top: str) -> bool:
    """An index that is off by one is wrong, however large it is."""
    if layer.type == "ArgMax":
        return not layer.argmax_param.out_max_val
    return layer.type == "Pooling" and top in layer.tops[1:]


def found_boxes(layer: Layer, tops: Sequence[Array]) -> bool | None:
    """None for a layer that does not detect."""
    if "DetectionOutput" in layer.type and tops[0].ndim == 4 and tops[0].shape[3] >= 7:
        return bool((tops[0][..., 1] >= 0).any())
    if layer.type in _HEADS and len(tops) == 2:
        return bool(tops[1].any())
    return bool(tops[0][..., 5:].any()) if layer.type == "Region" and tops[0].ndim == 3 else None


def rounding_variants(layer: Layer, bottoms: Sequence[Array]) -> Iterator[list[Array]]:
    """The bottoms that the layer's own rounding could as well have seen."""
    if rounds_before_deciding(layer):
        yield from nudged(bottoms, _ROUNDING)


def nudged(bottoms: Sequence[Array], amount: float) -> list[list[Array]]:
    """The bottoms as they are, then moved at random by about this fraction, each time in both directions.

    Whole numbers stay as they are: they are indices, sizes, or exact results such as ReLU's 0.
    """
    random, variants = np.random.default_rng(0), [list(bottoms)]
    reaches = [np.where(x == np.round(x), 0, np.abs(x) + min(np.abs(x).max(initial=0), 1)) for x in bottoms]
    for _ in range(_NUDGES):
        moves = [reach * random.uniform(-amount, amount, reach.shape) for reach in reaches]
        for sign in (1, -1):
            variants.append([np.asarray(x + sign * move, FLOAT) for x, move in zip(bottoms, moves, strict=True)])
    return variants
