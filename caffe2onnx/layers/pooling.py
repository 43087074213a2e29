"""Pooling with Caffe's sizes and divisors.

ONNX's ceil_mode keeps a window that Caffe drops, and runtimes disagree on its divisor, so the end is padded instead.
"""

import math
import operator
from dataclasses import dataclass

import numpy as np

from caffe2onnx.caffe.dialects import Dialect, Question
from caffe2onnx.caffe.net import Layer
from caffe2onnx.caffe.traits import Move, Traits, always
from caffe2onnx.caffe.windows import Window, pooling_window
from caffe2onnx.errors import Error, ShapeError
from caffe2onnx.graph.builder import UNFUSED_ZERO, Builder
from caffe2onnx.graph.model import Dim, Value
from caffe2onnx.layers.checks import fixed_sizes, pinned, require_axes, shown
from caffe2onnx.layers.registry import LITERAL, RECORDED, converts


@dataclass(frozen=True)
class _Placement:
    window: Window
    after: list[int]
    """The padding at the end of each axis with which ONNX's floor gives Caffe's windows, but for the empty ones."""
    beyond: list[int]
    """Further padding, for a last window that starts past the end. Caffe has one only where kernel < stride."""

    @property
    def attributes(self) -> dict[str, list[int]]:
        return {"kernel_shape": self.window.kernel, "strides": self.window.stride}


_SIZES = Question(
    [
        Dialect("caffe-pooling", "Pooling sizes are Caffe's"),
        Dialect(
            "darknet-pooling",
            "a 2x2 Pooling with stride 1 keeps its size, as in tiny YOLO",
            shows_in_shapes=True,
            fork="darknet2caffe",
        ),
    ],
    concerns=lambda layer: (layer.pooling_param.kernel_size, layer.pooling_param.stride) == (2, 1),
)
_TRAITS = Traits(
    questions=[_SIZES],
    fork_signs={"pooling_param.ceil_mode": "BVLC with ceil_mode", "pooling_param.avg_include_pad": "Intel"},
    is_unsafe_in_place=always,
    index_tops=lambda layer: layer.tops[1:],
    moves=lambda layer: Move(pooling_window(layer.pooling_param)),
)


@converts(
    "Pooling",
    origin="BVLC, Intel; yjxiong and ECO for three spatial axes, and a size for each",
    limits="refuses a window that averages nothing, where Caffe gives NaN, and a `round_below` that could matter",
    checked_against=f"{RECORDED}; `avg_include_pad` and three axes against {LITERAL}",
    precision="half",
    traits=_TRAITS,
)
def pooling(g: Builder, layer: Layer, x: Value) -> list[Value]:
    param = layer.pooling_param
    has_mask = len(layer.tops) == 2 and param.pool == "MAX"
    if x.rank != 5 or has_mask or param.pool == "STOCHASTIC":
        require_axes(x)
    if param.pool == "STOCHASTIC" and layer.is_training:
        raise Error("is random in the TRAIN phase", "pass --set LAYER.phase=TEST")
    asks_to_round_below = param.round_below
    has_lists = param.has("kernel_size_list", "stride_list", "pad_list")
    if not param.global_pooling:
        window = pooling_window(param, x.rank - 2)
    elif any(param.get(name, 0) for name in ("pad", "pad_h", "pad_w", "pad_list")):
        raise Error("global_pooling takes no padding")
    elif param.pool == "STOCHASTIC" or has_mask:
        window = Window(fixed_sizes(x, 2), [1, 1], [0, 0], [1, 1])
    else:
        return [globally_pooled(g, x, param.pool)]
    rounds_up = param.round_mode == "CEIL" and param.ceil_mode
    if asks_to_round_below and rounds_up:
        _refuse_if_rounding_matters(layer, x, window)
    if has_lists and x.rank == 5 and rounds_up and param.avg_include_pad:
        return [pooled_as_in_cudnn(g, layer, x, window)]
    overlap = window.kernel[0] - window.stride[0]
    grows = "darknet-pooling" in layer.dialects and overlap > 0 and overlap % 2 == 1
    placement = _place(x, window, rounds_up, grows, trims_by_axis=has_lists)
    if has_mask:
        return _max_with_mask(g, x, placement)
    if param.pool == "AVE" and not param.avg_include_pad:
        return [_average(g, x, placement, counts_padding=False)]
    return [_pool(g, x, param.pool, placement)]


@converts("SPP", limits="pins the height and width", precision="half")
def spatial_pyramid_pooling(g: Builder, layer: Layer, x: Value) -> Value:
    param = layer.spp_param
    require_axes(x)
    if not 1 <= param.pyramid_height <= 16:
        raise Error(f"pyramid_height is {param.pyramid_height}; expected 1 to 16")
    sizes, levels = fixed_sizes(x, 2), []
    for bins in (2**level for level in range(param.pyramid_height)):
        kernel = [math.ceil(size / bins) for size in sizes]
        pad = [(side * bins - size + 1) // 2 for side, size in zip(kernel, sizes, strict=True)]
        levels.append(_pool(g, x, param.pool, _place(x, Window(kernel, kernel, pad, [1, 1]), rounds_up=True)))
    return levels[0] if len(levels) == 1 else g.Concat(*(g.Flatten(level, axis=1) for level in levels), axis=1)


def globally_pooled(g: Builder, x: Value, method: str) -> Value:
    return g.GlobalMaxPool(x) if method == "MAX" else g.GlobalAveragePool(x)


def pooled(g: Builder, x: Value, method: str, window: Window) -> Value:
    """By BVLC's rules, over any number of axes."""
    return _pool(g, x, method, _place(x, window, rounds_up=True))


def pooled_as_in_cudnn(g: Builder, layer: Layer, x: Value, window: Window) -> Value:
    """For the forks that work out the sizes themselves, and leave the rest to cuDNN."""
    method, placement = layer.pooling_param.pool, _place(x, window, rounds_up=True, trims_by_axis=True)
    overhangs = any(placement.beyond) or any(map(operator.gt, placement.after, window.pad))
    if method == "AVE" and overhangs:
        layer.warn("a last window can overhang; the overhang is not counted, as in BVLC Caffe, but cuDNN may count it")
    return _pool(g, x, method, placement)


def _refuse_if_rounding_matters(layer: Layer, x: Value, window: Window) -> None:
    for size, kernel, stride, pad in zip(x.shape[2:], window.kernel, window.stride, window.pad, strict=True):
        if stride > 1 and (isinstance(size, str) or (size + 2 * pad - kernel) % stride):
            raise Error(
                "has round_below, a field of no fork that we know, and the rounding can change its top's size",
                "if it means to round that size down, pass --set LAYER.round_mode=FLOOR",
            )
    layer.warn("has round_below, which is taken to concern only its size; that is the same whichever way it rounds")


def _place(x: Value, window: Window, rounds_up: bool, grows: bool = False, trims_by_axis: bool = False) -> _Placement:
    if any(pad >= kernel for pad, kernel in zip(window.pad, window.kernel, strict=True)):
        raise Error(f"pad {window.pad} must be smaller than the kernel {window.kernel}")

    def end_padding(size: Dim, kernel: int, stride: int, pad: int) -> int:
        # In BVLC Caffe, if either axis is padded, each loses a last window that starts in the padding.
        trims = pad > 0 if trims_by_axis else any(window.pad)
        if isinstance(size, str):
            if grows and stride > 1:
                raise pinned("its bottom under the dialect darknet-pooling")
            reach = pad + (stride - 1) * rounds_up + grows
            return min(reach, kernel - 1) if trims else reach
        span = size + 2 * pad - kernel
        last = (-(-span // stride) if rounds_up else span // stride) + grows
        if trims and last * stride >= size + pad:
            last -= 1
        if last < 0:
            raise ShapeError(f"the kernel {window.kernel} is larger than the bottom, of shape {shown(x.shape)}")
        reach = last * stride + kernel - size - pad
        return pad if reach <= pad < reach + stride else max(reach, 0)

    ends = list(map(end_padding, x.shape[2:], window.kernel, window.stride, window.pad))
    beyond = [end if end >= kernel else 0 for end, kernel in zip(ends, window.kernel, strict=True)]
    return _Placement(window, [end - more for end, more in zip(ends, beyond, strict=True)], beyond)


def _pool(g: Builder, x: Value, method: str, at: _Placement) -> Value:
    if method == "AVE":
        return _average(g, x, at, counts_padding=True)
    if method == "MAX":
        x = g.pad(x, [0] * len(at.beyond), at.beyond, float(np.finfo(x.dtype).min))
        return g.MaxPool(x, pads=[*at.window.pad, *at.after], **at.attributes)
    if any(at.window.pad):
        raise Error("STOCHASTIC pooling takes no padding")
    # At test time it weighs each value by itself.
    ends = [after + beyond for after, beyond in zip(at.after, at.beyond, strict=True)]
    x = g.pad(g.cast(x), [0, 0], ends, UNFUSED_ZERO)
    total = g.AveragePool(x, **at.attributes)
    return g.Where(g.Greater(total, 0.0), g.AveragePool(x * x, **at.attributes) / total, 0.0)


def _average(g: Builder, x: Value, at: _Placement, counts_padding: bool) -> Value:
    """Declared padding counts in the divisor; the overhang from rounding up does not."""
    pad = at.window.pad
    for size, beyond, kernel in zip(x.shape[2:], at.beyond, at.window.kernel, strict=True):
        if beyond and isinstance(size, str):
            raise pinned("its bottom, since at some sizes its last window averages nothing,")
        if beyond == kernel:
            raise Error("its last window averages nothing, where Caffe gives NaN", "pass --set LAYER.round_mode=FLOOR")
    x = g.pad(x, [0] * len(pad), at.beyond, UNFUSED_ZERO)
    overhang = [max(after - before, 0) for before, after in zip(pad, at.after, strict=True)]
    if not any(pad) or not counts_padding:
        return g.AveragePool(x, pads=[*pad, *at.after], count_include_pad=0, **at.attributes)
    if not any(overhang):
        return g.AveragePool(x, pads=[*pad, *at.after], count_include_pad=1, **at.attributes)
    x = g.pad(x, pad, list(map(min, pad, at.after)))
    return g.AveragePool(x, pads=[0] * len(pad) + overhang, count_include_pad=0, **at.attributes)


def _max_with_mask(g: Builder, x: Value, at: _Placement) -> list[Value]:
    if any(at.beyond):
        raise Error("its last window can be empty, and has no place in the mask", "pass --set LAYER.round_mode=FLOOR")
    top, index = g.op("MaxPool", x, pads=[*at.window.pad, *at.after], outputs=2, **at.attributes)
    # ONNX counts from the start of the blob, and Caffe from the start of the plane.
    return [top, g.cast(g.Mod(index, g.count(x, 2)))]
