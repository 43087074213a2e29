"""Oriented Response Networks, as the text detector RRD has them: each feature has a channel for each orientation."""

import numpy as np

from caffe2onnx.caffe.net import Layer
from caffe2onnx.caffe.traits import Traits
from caffe2onnx.errors import Error, ShapeError
from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import Value
from caffe2onnx.layers.checks import fixed, require_axes, shown
from caffe2onnx.layers.registry import LITERAL, converts
from caffe2onnx.tensor import Array, Tensor

_TRAITS = Traits(blocks=["orn_param"])
# The places around the centre of a 3x3 filter, clockwise.
_RING = np.array([0, 1, 2, 5, 8, 7, 6, 3])
_LOWEST_RESPONSE = -999999.0


@converts("Extend", origin="RRD", checked_against=LITERAL, precision="either", traits=_TRAITS)
def repeated_for_orientations(g: Builder, layer: Layer, x: Value) -> Value:
    require_axes(x)
    return g.Gather(x, np.arange(fixed(x, 1)).repeat(_orientations(layer)), axis=1)


@converts("ORPooling", origin="RRD", checked_against=LITERAL, traits=_TRAITS)
def largest_over_orientations(g: Builder, layer: Layer, x: Value) -> Value:
    require_axes(x)
    orientations, (images, _, height, width) = _orientations(layer), g.sizes(x)
    if fixed(x, 1) % orientations:
        raise ShapeError(f"orientations {orientations} must divide the channels of {shown(x.shape)}")
    features = g.reshape(x, [images, fixed(x, 1) // orientations, orientations, height, width])
    return g.Max(g.reduce("Max", features, [2], keepdims=False), _LOWEST_RESPONSE)


def with_turned_filters(layer: Layer, blobs: list[Tensor]) -> list[Tensor]:
    """A Convolution's blobs. On every pass the fork overwrites all of a feature's filters by turning the first."""
    orientations, (weights, *bias) = layer.orn_param.orientations, blobs
    if orientations <= 1:
        return blobs
    outputs, inputs, *kernel = weights.shape
    if orientations not in (4, 8) or kernel not in ([1, 1], [3, 3]) or layer.convolution_param.group != 1:
        raise Error("with orn_param, its fork takes only 4 or 8 orientations, a 1x1 or 3x3 kernel, and one group")
    if outputs % orientations or inputs % orientations:
        raise ShapeError(f"orientations {orientations} must divide the {inputs} channels and the {outputs} outputs")
    feature_size = weights.size // outputs * orientations

    def read(start: int, stop: int) -> Array:
        first, last = start // feature_size, -(-stop // feature_size)
        stored = weights.read(first * feature_size, last * feature_size)
        unturned = stored.reshape(last - first, orientations, inputs // orientations, orientations, -1)[:, 0]
        turned = np.stack([_turned(unturned, steps) for steps in range(orientations)], axis=1)
        return turned.reshape(-1)[start - first * feature_size : stop - first * feature_size]

    return [Tensor(weights.shape, read), *bias]


def _turned(filters: Array, steps: int) -> Array:
    """Filters end in [orientations, places]. A turn moves both."""
    orientations, places = filters.shape[-2:]
    turned = np.roll(filters, steps, axis=-2)
    if places > 1:
        turned[..., _RING] = turned[..., np.roll(_RING, steps * len(_RING) // orientations)]
    return turned


def _orientations(layer: Layer) -> int:
    orientations: int = layer.orn_param.orientations
    if not 1 < orientations <= 360:
        raise Error(f"orientations is {orientations}; expected 2 to 360")
    return orientations
