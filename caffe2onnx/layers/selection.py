"""Layers that pick values by rank, index or flag."""

from caffe2onnx.caffe.net import Layer
from caffe2onnx.errors import ShapeError
from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import INT64, Value
from caffe2onnx.layers.checks import axis_of, can_match, require_axes, require_positive, shown
from caffe2onnx.layers.registry import converts


@converts("ArgMax")
def arg_max(g: Builder, layer: Layer, x: Value) -> Value:
    param = layer.argmax_param
    if param.has("axis"):
        values, indices = _largest(g, x, param.top_k, axis_of(x, param.axis))
        return values if param.out_max_val else indices
    images = g.size(x, axis_of(x, 0))
    values, indices = _largest(g, g.reshape(x, [images, 1, g.count(x, 1)]), param.top_k, 2)
    top = g.Concat(indices, values, axis=1) if param.out_max_val else indices
    return g.reshape(top, [*g.sizes(top), *[1] * (x.rank - 3)])


def _largest(g: Builder, x: Value, count: int, axis: int) -> tuple[Value, Value]:
    """Caffe breaks ties toward the higher index."""
    require_positive(top_k=count)
    if isinstance(size := g.size(x, axis), int) and count > size:
        raise ShapeError(f"top_k is {count}, but there are only {size} values to choose from")
    if count == 1:
        return g.reduce("Max", x, [axis]), g.cast(g.ArgMax(x, axis=axis, select_last_index=1))
    values, indices = g.top_k(g.flip(x, axis), count, axis)
    return values, g.cast((size - 1) - indices)


@converts("BatchReindex")
def batch_reindex(g: Builder, layer: Layer, x: Value, indices: Value) -> Value:
    require_axes(indices, 1)
    return g.Gather(x, g.cast(indices, INT64), axis=axis_of(x, 0))


@converts("Filter", checked_against="its definition")
def filter_(g: Builder, layer: Layer, x: Value, second: Value, *more: Value) -> list[Value]:
    """Keeps the items whose entry in the last bottom is not 0."""
    bottoms = [x, second, *more]
    blobs, selector = bottoms[:-1], bottoms[-1]
    for blob in blobs:
        if not blob.rank or not can_match(selector.shape, [blob.shape[0], *[1] * (selector.rank - 1)]):
            raise ShapeError(f"expected one flag for each item of {shown(blob.shape)}, found {shown(selector.shape)}")
    kept = g.indices_where(selector)
    return [g.Gather(blob, kept, axis=0) for blob in blobs]
