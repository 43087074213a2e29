"""onnxruntime pads a convolution's input channels to whole blocks, so 20 of them cost as much as 32."""

import numpy as np

from caffe2onnx.caffe.net import Net
from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import Graph, Node, Value
from caffe2onnx.passes.blocked_layout import ALIGNMENT, BLOCK, channels, is_feature_map
from caffe2onnx.passes.matching import with_replaced

# Other counts waste too small a share, or none with AVX2's blocks of 8.
_WASTEFUL_CHANNELS = (BLOCK + ALIGNMENT, 2 * BLOCK + ALIGNMENT)
# The multiplications for each input value from which the saving is clearly more than the split costs.
_LEAST_WORK = 288


def split_off_partial_blocks(g: Builder, graph: Graph, net: Net) -> Graph:
    """Conv  becomes  the sum of one over the whole blocks, and one over the rest, which onnxruntime does not pad."""
    return with_replaced(graph, filter(_is_wasteful, graph.nodes), _in_two_parts, g.opset)


def _is_wasteful(node: Node) -> bool:
    if node.op != "Conv" or node.attributes.get("group", 1) != 1:
        return False
    x, weights = node.inputs[:2]
    if not (x and weights and weights.constant and is_feature_map(x)):
        return False
    work = weights.constant.size / channels(x) / np.prod(node.attributes.get("strides", 1))
    return channels(x) in _WASTEFUL_CHANNELS and bool(work >= _LEAST_WORK)


def _in_two_parts(g: Builder, node: Node, x: Value, weights: Value, *bias: Value) -> Value:
    whole = channels(x) - ALIGNMENT
    first, rest = g.op("Split", x, [whole, ALIGNMENT], axis=1, outputs=2)
    filters = np.asarray(weights.array())
    of_first = g.Conv(first, g.constant(filters[:, :whole], name="weights"), *bias, **node.attributes)
    return of_first + g.Conv(rest, g.constant(filters[:, whole:], name="weights"), **node.attributes)
