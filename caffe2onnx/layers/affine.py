"""Layers that multiply and add: Scale, Bias, and batch normalisation in each fork's form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from caffe2onnx.caffe.binding import POSITIVE, Weight, take_weights
from caffe2onnx.caffe.dialects import has_stored_statistics
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Layer
from caffe2onnx.errors import Error, ShapeError
from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import Dim, Value
from caffe2onnx.layers.checks import axis_of, can_match, fixed, fixed_sizes, shown
from caffe2onnx.layers.layout import with_four_axes
from caffe2onnx.layers.registry import LITERAL, RECORDED, converts
from caffe2onnx.tensor import Array, Tensor


@dataclass(frozen=True)
class ChannelAffine:
    """x * factor + shift, with one number of each for every channel, in float64."""

    factor: Array
    shift: Array

    def then(self, other: "ChannelAffine") -> "ChannelAffine":
        return ChannelAffine(self.factor * other.factor, self.shift * other.factor + other.shift)


@converts("Scale", precision="half")
def scale(g: Builder, layer: Layer, x: Value, factor: Value | None = None) -> Value:
    param = layer.scale_param
    sizes = _learnt_sizes(x, param) if factor is None else fixed_sizes(factor) if param.bias_term else []
    blobs = take_weights(
        layer,
        Weight(sizes, param.get("filler"), random_range=POSITIVE) if factor is None else None,
        Weight(sizes, param.get("bias_filler"), 0.0) if param.bias_term else None,
    )
    if param.bias_term and x.rank == 4 and (affine := channel_affine(layer, x.shape)):
        return _apply(g, x, affine)
    top = x * _aligned(g, x, g.weights(blobs[0], "scale") if factor is None else factor, param.axis)
    return top + _aligned(g, x, g.weights(blobs[-1], "bias"), param.axis) if param.bias_term else top


@converts("Bias", precision="half")
def bias(g: Builder, layer: Layer, x: Value, shift: Value | None = None) -> Value:
    param = layer.bias_param
    if shift is None:
        shift = g.weights(take_weights(layer, Weight(_learnt_sizes(x, param), param.get("filler")))[0], "bias")
    return x + _aligned(g, x, shift, param.axis)


@converts(
    "BatchNorm",
    origin="BVLC, NVCaffe, Intel",
    checked_against=f"{RECORDED}; the forms with a scale against OpenCV 4 or {LITERAL}",
    precision="half",
)
def batch_norm(g: Builder, layer: Layer, x: Value) -> Value:
    param = layer.batch_norm_param
    channels = [fixed(x, 1) if x.rank > 1 else 1]
    mean, positive, count = Weight(channels), Weight(channels, random_range=POSITIVE), Weight([1], random_range=(1, 1))
    if _is_nvcaffe_015(layer):
        take_weights(layer, positive, mean, mean, positive, count)
    elif _uses_stored_statistics(layer) or layer.stored or _learnt_blobs(layer):
        take_weights(layer, mean, positive, count, *[positive, mean][: _learnt_blobs(layer)])
    if affine := channel_affine(layer, x.shape):
        return _apply(g, x, affine)
    if len(layer.blobs) > 3:
        raise Error(
            "has a scale of its own and use_global_stats false, on which its forks disagree",
            "pass --set LAYER.use_global_stats=true to use the stored statistics.",
        )
    return _by_batch_statistics(g, layer, x, param.eps)


@converts("BN", origin="SegNet, ENet, PSPNet, yjxiong", precision="half")
def bn(g: Builder, layer: Layer, x: Value) -> Value:
    param = layer.bn_param
    channels = [fixed(x, 1)]
    learnt = [
        Weight(channels, param.get("scale_filler") or param.get("slope_filler"), random_range=POSITIVE),
        Weight(channels, param.get("shift_filler") or param.get("bias_filler"), 0.0),
    ]
    statistics = [Weight(channels), Weight(channels, random_range=POSITIVE)] * has_stored_statistics(layer)
    factor, shift, *_ = take_weights(layer, *learnt, *statistics)
    if not statistics:
        x = with_four_axes(g, x)
    if affine := channel_affine(layer, x.shape):
        return _apply(g, x, affine)
    normalised = _by_batch_statistics(g, layer, x, param.eps if statistics else 1e-9)
    return _apply(g, normalised, ChannelAffine(_values(factor), _values(shift)))


def channel_affine(layer: Layer, shape: Sequence[Dim]) -> ChannelAffine | None:
    """What a layer with its weights taken does to a bottom of this shape, if that is one multiply and add a channel."""
    if len(layer.bottoms) != 1:
        return None
    if layer.type == "BatchNorm" and _uses_stored_statistics(layer):
        return _batch_norm_affine(layer)
    if layer.type == "BN":
        return _bn_affine(layer)
    if layer.type not in ("Scale", "Bias") or len(shape) < 2 or not isinstance(channels := shape[1], int):
        return None
    axis = (layer.scale_param if layer.type == "Scale" else layer.bias_param).axis % len(shape)
    if layer.blobs[0].size != 1 and (axis, layer.blobs[0].shape) != (1, (channels,)):
        return None
    values = [np.broadcast_to(_values(blob), channels) for blob in layer.blobs]
    if layer.type == "Bias":
        return ChannelAffine(np.ones(channels), values[0])
    return ChannelAffine(values[0], values[1] if len(values) > 1 else np.zeros(channels))


def _values(blob: Tensor) -> Array:
    return blob.array().astype(np.float64).reshape(-1)


def _standardising(mean: Array, variance: Array) -> ChannelAffine:
    if variance.min() <= 0:
        raise Error(f"a stored variance plus eps is {variance.min():g}, for which Caffe's result is not a number")
    factor = 1 / np.sqrt(variance)
    return ChannelAffine(factor, -mean * factor)


def _is_nvcaffe_015(layer: Layer) -> bool:
    """Its blobs are scale, shift, mean, variance and a counter."""
    sizes = [layer.stored[index].tensor.size for index in sorted(layer.stored)]
    return len(sizes) == 5 and sizes[4] == 1 and sizes[2] > 1


def _learnt_blobs(layer: Layer) -> int:
    """How many blobs follow the three of BVLC's: a scale, and then a shift."""
    if layer.stored:
        return min(max(len(layer.stored) - 3, 0), 2)
    param = layer.batch_norm_param
    if param.scale_bias or param.has("scale_filler", "bias_filler"):
        return 2
    return 1 + int(param.bias_term) if param.get("use_weight_bias") else 0


def _uses_stored_statistics(layer: Layer) -> bool:
    param = layer.batch_norm_param
    # At test time NVCaffe does, whatever use_global_stats says.
    if param.scale_bias or param.has("scale_filler"):
        return not layer.is_training
    return bool(param.get("use_global_stats", not layer.is_training))


def _batch_norm_affine(layer: Layer) -> ChannelAffine:
    param = layer.batch_norm_param
    blobs = [_values(blob) for blob in layer.blobs]
    if _is_nvcaffe_015(layer):
        return _standardising(blobs[2], blobs[3] + param.eps).then(ChannelAffine(blobs[0], blobs[1]))
    mean, variance, count, *learnt = blobs
    # Intel's writes bias_filler too. NVCaffe's count stays at 1.
    if learnt and (param.scale_bias or param.has("scale_filler") or (param.has("bias_filler") and count[0] == 1)):
        # NVCaffe stores plain averages, and has a floor under eps.
        affine = _standardising(mean, variance + max(param.eps, 1e-5))
    else:
        weight = 1 / count[0] if count[0] else 0.0
        affine = _standardising(mean * weight, variance * weight + param.eps)
    return affine.then(ChannelAffine(learnt[0], learnt[1] if learnt[1:] else np.zeros(1))) if learnt else affine


def _bn_affine(layer: Layer) -> ChannelAffine | None:
    param = layer.bn_param
    factor, shift, *statistics = map(_values, layer.blobs)
    if not statistics:
        return ChannelAffine(factor, shift) if param.bn_mode == "INFERENCE" else None
    if layer.is_training and not param.frozen:
        return None
    mean, spread = statistics
    if "bn-inverse-std" in layer.dialects:
        return ChannelAffine(spread, -mean * spread).then(ChannelAffine(factor, shift))
    return _standardising(mean, spread + param.eps).then(ChannelAffine(factor, shift))


def _apply(g: Builder, x: Value, affine: ChannelAffine) -> Value:
    factor, shift = g.constant(affine.factor, name="scale"), g.constant(affine.shift, name="bias")
    if x.rank != 4:
        sizes = [affine.factor.size, *[1] * (x.rank - 2)]
        return x * g.reshape(factor, sizes) + g.reshape(shift, sizes)
    # One node, which onnxruntime runs without leaving its blocked layout.
    zeros, ones = np.zeros_like(affine.factor), np.ones_like(affine.factor)
    return g.BatchNormalization(x, factor, shift, zeros, ones, epsilon=0.0)


def _by_batch_statistics(g: Builder, layer: Layer, x: Value, eps: float) -> Value:
    layer.warn("normalises by the statistics of the batch that it is given, as Caffe does with these settings")
    x, axes = g.cast(x), [0, *range(2, x.rank)]
    centred = x - g.reduce("Mean", x, axes)
    return centred / g.Sqrt(g.reduce("Mean", centred * centred, axes) + eps)


def _learnt_sizes(x: Value, param: Message) -> list[int]:
    if param.num_axes == 0:
        return []
    start = axis_of(x, param.axis)
    if param.num_axes < -1 or start + param.num_axes > x.rank:
        raise ShapeError(f"num_axes is {param.num_axes} from axis {start}, but the bottom has shape {shown(x.shape)}")
    return fixed_sizes(x, start, None if param.num_axes == -1 else start + param.num_axes)


def _aligned(g: Builder, x: Value, operand: Value, axis: int) -> Value:
    """Caffe aligns shapes from `axis`, and ONNX from the right."""
    if operand.rank == 0:
        return operand
    start = axis_of(x, axis)
    if not can_match(x.shape[start : start + operand.rank], operand.shape):
        raise ShapeError(f"the shape {shown(operand.shape)} does not match {shown(x.shape)} from axis {start}")
    return g.reshape(operand, [*g.sizes(operand), *[1] * (x.rank - start - operand.rank)])
