"""InnerProduct and Embed."""

from caffe2onnx.caffe.net import Layer
from caffe2onnx.reference.registry import computes
from caffe2onnx.reference.selection import items_at
from caffe2onnx.tensor import Array


@computes("InnerProduct")
def inner_product(layer: Layer, x: Array) -> Array:
    param, weights = layer.inner_product_param, layer.blobs[0].array()
    matrix = weights if param.transpose else weights.T
    return _with_bias(layer, x.reshape(*x.shape[: param.axis], len(matrix)) @ matrix)


@computes("Embed")
def embed(layer: Layer, indices: Array) -> Array:
    return _with_bias(layer, items_at(layer.blobs[0].array(), indices))


def _with_bias(layer: Layer, top: Array) -> Array:
    return top + layer.blobs[1].array() if layer.blobs[1:] else top
