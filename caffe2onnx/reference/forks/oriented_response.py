"""RRD's oriented layers."""

import math

import numpy as np

from caffe2onnx.caffe.net import Layer
from caffe2onnx.reference.registry import computes
from caffe2onnx.tensor import Array


@computes("Extend")
def repeated_for_orientations(layer: Layer, x: Array) -> Array:
    return x.repeat(layer.orn_param.orientations, axis=1)


@computes("ORPooling")
def largest_over_orientations(layer: Layer, x: Array) -> Array:
    return np.asarray(x.reshape(len(x), -1, layer.orn_param.orientations, *x.shape[2:]).max(axis=2, initial=-999999))


def turned_filters(weights: Array, orientations: int) -> Array:
    """Each filter is the first of its feature, turned clockwise by its own orientation."""
    if orientations <= 1:
        return weights
    side = weights.shape[-1]
    stored = weights.reshape(-1, orientations, weights.shape[1] // orientations, orientations, side, side)
    turned = np.empty_like(stored)
    for steps, row, column in np.ndindex(orientations, side, side):
        place = complex(column - side // 2, row - side // 2) * np.exp(2j * math.pi * steps / orientations)
        down, across = (int(np.sign(round(part))) + side // 2 for part in (place.imag, place.real))
        turned[:, steps, :, :, down, across] = np.roll(stored[:, 0, :, :, row, column], steps, axis=2)
    return turned.reshape(weights.shape)
