"""Values, nodes and graphs as onnx's protobuf messages."""

import functools
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from caffe2onnx.graph.model import ONNX_TYPES, AttributeReference, Dim, DType, Graph, Node, Value

_REFERENCE_TYPES = {
    "value_int": AttributeProto.INT,
    "value_ints": AttributeProto.INTS,
    "value_float": AttributeProto.FLOAT,
    "value_floats": AttributeProto.FLOATS,
}


def graph_message(graph: Graph) -> onnx.GraphProto:
    """With no initializers."""
    outputs = set(graph.outputs)
    inner = [value for node in graph.nodes for value in node.outputs if value not in outputs]
    return onnx.GraphProto(
        node=map(node_message, graph.nodes),
        name=graph.name,
        input=map(value_message, graph.inputs),
        output=map(value_message, graph.outputs),
        value_info=map(value_message, inner),
    )


def node_message(node: Node) -> onnx.NodeProto:
    return onnx.NodeProto(
        op_type=node.op,
        input=[x.name if x else "" for x in node.inputs],
        output=[x.name for x in node.outputs],
        name=node.name or None,
        domain=node.domain or None,
        attribute=[attribute_message(name, value) for name, value in sorted(node.attributes.items())],
    )


def attribute_message(name: str, value: Any) -> AttributeProto:
    if isinstance(value, AttributeReference):
        return AttributeProto(name=name, type=_REFERENCE_TYPES[name], ref_attr_name=value.name)
    # onnx's helper takes several times as long to tell these two, which are nearly all attributes.
    if type(value) is int:
        return AttributeProto(name=name, type=AttributeProto.INT, i=value)
    if isinstance(value, list) and {type(item) for item in value} == {int}:
        return AttributeProto(name=name, type=AttributeProto.INTS, ints=value)
    if isinstance(value, np.ndarray):
        value = numpy_helper.from_array(value)
    return helper.make_attribute(name, graph_message(value) if isinstance(value, Graph) else value)


def value_message(value: Value) -> onnx.ValueInfoProto:
    return onnx.ValueInfoProto(name=value.name, type=type_message(value.dtype, value.shape))


@functools.lru_cache(maxsize=4096)
def type_message(dtype: DType, shape: tuple[Dim, ...]) -> onnx.TypeProto:
    """Callers share the result, and must not change it."""
    return helper.make_tensor_type_proto(ONNX_TYPES[dtype], shape)


def tensor_message(constant: Value) -> onnx.TensorProto:
    assert constant.constant is not None
    message = tensor_header(constant)
    message.raw_data = constant.constant.array().astype(constant.dtype.newbyteorder("<"), copy=False).tobytes()
    return message


def tensor_header(constant: Value) -> onnx.TensorProto:
    return onnx.TensorProto(name=constant.name, dims=map(int, constant.shape), data_type=ONNX_TYPES[constant.dtype])
