"""The type and shape of each standard operator's results.

These rules let a net be traced without importing onnx, and name sizes that are known only at run time. onnx's
checker holds every one of them against its own inference before a model is written.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from caffe2onnx.errors import ShapeError
from caffe2onnx.graph.model import BOOL, DTYPES, INT64, Dim, DType, Value

Shape = Sequence[Dim | None]
Results = list[tuple[DType, Shape]]
RULES: dict[str, Callable[..., Results]] = {}


def _rule(ops: str) -> Callable[[Callable[..., Results]], Callable[..., Results]]:
    def register(rule: Callable[..., Results]) -> Callable[..., Results]:
        RULES.update(dict.fromkeys(ops.split(), rule))
        return rule

    return register


def sizes_in(vector: Value) -> list[Dim | None]:
    """What is known of the elements of an int64 vector."""
    if vector.constant is not None:
        return [int(size) for size in vector.constant.array().reshape(-1)]
    return list(vector.sizes) if vector.sizes else [None] * int(vector.shape[0] if vector.shape else 1)


def product(sizes: Shape) -> Dim | None:
    factors = [size for size in sizes if size != 1]
    if len(factors) == 1:
        return factors[0]
    known = [size for size in factors if isinstance(size, int)]
    return math.prod(known) if len(known) == len(factors) else None


def _broadcast(*shapes: Shape) -> Shape:
    result: list[Dim | None] = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        known = [size for size in sizes if isinstance(size, int)]
        if len(known) > 1:
            raise ShapeError(f"the shapes {' and '.join(str(list(shape)) for shape in shapes)} do not fit together")
        result.append(known[0] if known else None if len(sizes) > 1 else next(iter(sizes), 1))
    return result


def _axes(axes: Value | Sequence[int], rank: int) -> list[int]:
    return [int(axis or 0) % rank for axis in (sizes_in(axes) if isinstance(axes, Value) else axes)]


def _with(shape: Shape, axis: int, size: Dim | None) -> Shape:
    return [size if at == axis % len(shape) else old for at, old in enumerate(shape)]


@_rule(
    """Abs BatchNormalization Ceil Clip CumSum Elu Exp Floor Identity LRN LeakyRelu Log Neg Not PRelu Reciprocal Relu
    Round ScatterElements ScatterND Selu Sigmoid Sign Softmax Softplus Sqrt Tanh"""
)
def _same(x: Value, *_: Value | None, **__: Any) -> Results:
    return [(x.dtype, x.shape)]


@_rule("Add And Div Max Min Mod Mul Or Pow Sub")
def _arithmetic(*inputs: Value, **_: Any) -> Results:
    return [(inputs[0].dtype, _broadcast(*(x.shape for x in inputs)))]


@_rule("Equal Greater GreaterOrEqual Less LessOrEqual")
def _comparison(a: Value, b: Value) -> Results:
    return [(BOOL, _broadcast(a.shape, b.shape))]


@_rule("Where")
def _where(condition: Value, a: Value, b: Value) -> Results:
    return [(a.dtype, _broadcast(condition.shape, a.shape, b.shape))]


@_rule("Cast")
def _cast(x: Value, to: int) -> Results:
    return [(DTYPES[to], x.shape)]


@_rule("Shape")
def _shape(x: Value) -> Results:
    return [(INT64, [x.rank])]


@_rule("Reshape")
def _reshape(x: Value, target: Value) -> Results:
    shape = [x.shape[axis] if size == 0 else size for axis, size in enumerate(sizes_in(target))]
    if -1 in shape:
        left, right = list(x.shape), [size for size in shape if size != -1]
        for name in [size for size in right if isinstance(size, str) and size in left]:
            left.remove(name)
            right.remove(name)
        total, part = product(left), product(right)
        inferred = total // part if isinstance(total, int) and isinstance(part, int) else total if part == 1 else None
        shape[shape.index(-1)] = inferred
    return [(x.dtype, shape)]


@_rule("Flatten")
def _flatten(x: Value, axis: int = 1) -> Results:
    return [(x.dtype, [product(x.shape[:axis]), product(x.shape[axis:])])]


@_rule("Unsqueeze")
def _unsqueeze(x: Value, axes: Value) -> Results:
    shape = list(x.shape)
    for axis in sorted(_axes(axes, x.rank + len(sizes_in(axes)))):
        shape.insert(axis, 1)
    return [(x.dtype, shape)]


@_rule("Squeeze")
def _squeeze(x: Value, axes: Value) -> Results:
    return [(x.dtype, [size for axis, size in enumerate(x.shape) if axis not in _axes(axes, x.rank)])]


@_rule("Transpose")
def _transpose(x: Value, perm: Sequence[int]) -> Results:
    return [(x.dtype, [x.shape[axis] for axis in perm])]


@_rule("Concat")
def _concat(*inputs: Value, axis: int) -> Results:
    columns = list(zip(*(x.shape for x in inputs), strict=True))
    lengths = [size for size in columns[axis] if isinstance(size, int)]
    shape = [next((size for size in column if isinstance(size, int)), column[0]) for column in columns]
    return [(inputs[0].dtype, _with(shape, axis, sum(lengths) if len(lengths) == len(inputs) else None))]


@_rule("Split")
def _split(x: Value, lengths: Value, axis: int) -> Results:
    return [(x.dtype, _with(x.shape, axis, length)) for length in sizes_in(lengths)]


@_rule("Slice")
def _slice(x: Value, starts: Value, ends: Value, axes: Value, steps: Value | None = None) -> Results:
    shape: list[Dim | None] = list(x.shape)
    for at, axis in enumerate(_axes(axes, x.rank)):
        bounds: Any = (sizes_in(starts)[at], sizes_in(ends)[at], sizes_in(steps)[at] if steps else 1)
        size = shape[axis]
        is_known = isinstance(size, int) and all(isinstance(bound, int) for bound in bounds)
        shape[axis] = len(range(int(size or 0))[slice(*bounds)]) if is_known else None
    return [(x.dtype, shape)]


@_rule("Gather")
def _gather(x: Value, indices: Value, axis: int = 0) -> Results:
    return [(x.dtype, [*x.shape[: axis % x.rank], *indices.shape, *x.shape[axis % x.rank + 1 :]])]


@_rule("GatherElements")
def _gather_elements(x: Value, indices: Value, axis: int = 0) -> Results:
    return [(x.dtype, indices.shape)]


@_rule("Expand")
def _expand(x: Value, target: Value) -> Results:
    return [(x.dtype, _broadcast(x.shape, sizes_in(target)))]


@_rule("Tile")
def _tile(x: Value, repeats: Value) -> Results:
    return [(x.dtype, [product(pair) for pair in zip(x.shape, sizes_in(repeats), strict=True)])]


@_rule("Pad")
def _pad(x: Value, pads: Value, *_: Value, **__: Any) -> Results:
    amounts = [int(pad or 0) for pad in sizes_in(pads)]
    added = [amounts[axis] + amounts[axis + x.rank] for axis in range(x.rank)]
    pairs = zip(x.shape, added, strict=True)
    return [(x.dtype, [size + more if isinstance(size, int) else None if more else size for size, more in pairs])]


@_rule("Range")
def _range(start: Value, *_: Value) -> Results:
    return [(start.dtype, [None])]


@_rule("Resize")
def _resize(x: Value, _: None, scales: Value | None, sizes: Value | None = None, **__: Any) -> Results:
    if sizes is not None:
        return [(x.dtype, sizes_in(sizes))]
    assert scales is not None and scales.constant is not None
    pairs = zip(x.shape, scales.constant.array(), strict=True)
    return [(x.dtype, [size if k == 1 else int(size * k) if isinstance(size, int) else None for size, k in pairs])]


@_rule("ReduceL1 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare")
def _reduce(x: Value, given: Value | None = None, axes: Sequence[int] = (), keepdims: int = 1) -> Results:
    reduced = _axes(given or axes, x.rank) or range(x.rank)
    kept = [(axis, size) for axis, size in enumerate(x.shape) if keepdims or axis not in reduced]
    return [(x.dtype, [1 if axis in reduced else size for axis, size in kept])]


@_rule("ArgMax")
def _arg_max(x: Value, axis: int, keepdims: int = 1, **_: Any) -> Results:
    return [(INT64, _reduce(x, None, [axis], keepdims)[0][1])]


@_rule("TopK")
def _top_k(x: Value, count: Value, axis: int = -1, **_: Any) -> Results:
    shape = _with(x.shape, axis, sizes_in(count)[0])
    return [(x.dtype, shape), (INT64, shape)]


@_rule("NonZero")
def _non_zero(x: Value) -> Results:
    return [(INT64, [x.rank, None])]


@_rule("NonMaxSuppression")
def _non_max_suppression(*_: Value | None, **__: Any) -> Results:
    return [(INT64, [None, 3])]


@_rule("Gemm")
def _gemm(a: Value, b: Value, _: Value | None = None, transA: int = 0, transB: int = 0, **__: Any) -> Results:
    return [(a.dtype, [a.shape[transA], b.shape[1 - transB]])]


@_rule("GlobalAveragePool GlobalMaxPool")
def _global_pool(x: Value) -> Results:
    return [(x.dtype, [*x.shape[:2], *[1] * (x.rank - 2)])]


def _slide(
    x: Value,
    kernel: Sequence[Dim],
    transposed: bool = False,
    strides: Sequence[int] = (),
    pads: Sequence[int] = (),
    dilations: Sequence[int] = (),
    **_: Any,
) -> Shape:
    result: list[Dim | None] = []
    for axis, size in enumerate(x.shape[2:]):
        stride, padding = strides[axis] if strides else 1, sum(pads[axis :: len(kernel)])
        extent = (dilations[axis] if dilations else 1) * (int(kernel[axis]) - 1) + 1
        if isinstance(size, str):
            result.append(size if stride == 1 and padding == extent - 1 else None)
        else:
            result.append(
                (size - 1) * stride + extent - padding if transposed else (size + padding - extent) // stride + 1
            )
    return result


@_rule("Conv")
def _conv(x: Value, weights: Value, _: Value | None = None, **window: Any) -> Results:
    return [(x.dtype, [x.shape[0], weights.shape[0], *_slide(x, weights.shape[2:], **window)])]


@_rule("ConvTranspose")
def _conv_transpose(x: Value, weights: Value, _: Value | None = None, group: int = 1, **window: Any) -> Results:
    return [(x.dtype, [x.shape[0], int(weights.shape[1]) * group, *_slide(x, weights.shape[2:], True, **window)])]


@_rule("AveragePool MaxPool")
def _pool(x: Value, kernel_shape: Sequence[int], **window: Any) -> Results:
    shape = [*x.shape[:2], *_slide(x, kernel_shape, **window)]
    return [(x.dtype, shape), (INT64, shape)]
