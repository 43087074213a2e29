"""--uint8-nhwc, --swap-rb, --mean and --scale, as layers between the first input and the net, in that order."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from caffe2onnx.caffe.caffemodel import read_binaryproto
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Blob, Layer, Net, Note, Shape
from caffe2onnx.caffe.weights import read_array
from caffe2onnx.errors import Error, located, quoted
from caffe2onnx.names import Names
from caffe2onnx.options import Options
from caffe2onnx.tensor import FLOAT, Array, Tensor

MEAN_LAYER = "preprocess/mean"
"""A Bias layer that adds the mean's negative."""


def with_preprocessing(net: Net, options: Options) -> Net:
    if options.mean is None and options.scale is None and not (options.swap_rb or options.uint8_nhwc):
        return net
    name, shape = next(iter(net.inputs.items()), ("", ()))
    if len(shape) != 4 or (options.swap_rb and shape[1] != 3):
        wanted = "[N, 3, H, W]" if options.swap_rb else "[N, C, H, W]"
        raise Error(f"preprocessing needs a first input of shape {wanted}, but {quoted(name)} has shape {list(shape)}")
    names, blob, steps = Names(net.shapes), name, []
    for step in _steps(shape, options):
        steps.append(replace(step, bottoms=[blob], tops=[names.fresh(f"{name}@{step.name}")]))
        blob = steps[-1].tops[0]
    layers = [layer.changed(bottoms=[blob if b == name else b for b in layer.bottoms]) for layer in net.layers]
    summary = ", ".join(step.name.removeprefix("preprocess/") for step in steps)
    net = replace(net, layers=steps + layers).noting(Note(f"the model preprocesses {quoted(name)}: {summary}"))
    return net.with_input(name, (shape[0], *shape[2:], shape[1]), "uint8") if options.uint8_nhwc else net


def mean_for(shape: Shape, options: Options) -> Array:
    """One value for each channel, or a picture [C, H, W] cut from the middle of the stored one, as Caffe does."""
    source = options.mean
    assert source is not None
    is_binaryproto = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() != ".npy"
    mean = read_binaryproto(Path(source)) if is_binaryproto else read_array(source)  # type: ignore[arg-type]
    if mean.ndim < 2:
        return _per_channel(mean, shape[1])
    mean = mean.reshape(-1, *mean.shape[-2:])
    if len(mean) != shape[1]:
        raise Error(f"the mean has {len(mean)} channels, and the input {shape[1]}")
    if options.mean_per_channel or mean.shape[1:] == (1, 1):
        return np.asarray(mean.mean(axis=(1, 2), dtype=np.float64), FLOAT)
    top, left = (mean.shape[1] - shape[2]) // 2, (mean.shape[2] - shape[3]) // 2
    if min(top, left) < 0 or options.dynamic in ("spatial", "all"):
        found = "varies in size" if min(top, left) >= 0 else f"is {shape[2]}x{shape[3]}"
        raise Error(
            f"the mean is a picture of {mean.shape[1]}x{mean.shape[2]}, but the input {found}",
            "reduce it to one value for each channel with --mean-per-channel.",
        )
    return mean[:, top : top + shape[2], left : left + shape[3]]


def scale_for(shape: Shape, options: Options) -> Array:
    """One factor for each channel."""
    assert options.scale is not None
    return _per_channel(read_array(options.scale), shape[1])


def _steps(shape: Shape, options: Options) -> list[Layer]:
    steps = []
    if options.uint8_nhwc:
        steps.append(
            _step("preprocess/channels_first", "Permute", permute_param=Message("PermuteParameter", order=[0, 3, 1, 2]))
        )
    if options.swap_rb:
        steps.append(_step("preprocess/swap_rb", "SwapRB"))
    if options.mean is not None:
        with located("--mean"):
            mean = mean_for(shape, options)
        steps.append(_step(MEAN_LAYER, "Bias", -mean, bias_param=Message("BiasParameter", num_axes=mean.ndim)))
    if options.scale is not None:
        with located("--scale"):
            steps.append(_step("preprocess/scale", "Scale", scale_for(shape, options)))
    return steps


def _step(name: str, layer_type: str, weights: Array | None = None, **blocks: Message) -> Layer:
    stored = {} if weights is None else {0: Blob(Tensor.of(weights))}
    return Layer(name, layer_type, [], [], Message("LayerParameter", **blocks), stored)


def _per_channel(values: Array, channels: int) -> Array:
    if values.size not in (1, channels):
        raise Error(f"has {values.size} values; expected one, or one for each of the input's {channels} channels")
    return np.broadcast_to(values.reshape(-1), channels)
