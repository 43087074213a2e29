"""A Graph as onnx's messages, complete but for the values of its weights, and checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from caffe2onnx.errors import Error
from caffe2onnx.graph.finish import all_nodes
from caffe2onnx.graph.model import (
    DOMAIN,
    DOMAIN_VERSION,
    DTYPES,
    ONNX_TYPES,
    AttributeReference,
    Function,
    Graph,
    Node,
    Value,
)
from caffe2onnx.graph.shapes import Results

# onnxruntime 1.26 mixes up overloaded functions, which came with later IR versions; 8 is the first with functions.
_OLDEST_IR_VERSION = 8
# Shape inference reads the values of constants up to this size.
_LARGEST_INLINE = 64
_REFERENCE_TYPES = {
    "value_int": AttributeProto.INT,
    "value_ints": AttributeProto.INTS,
    "value_float": AttributeProto.FLOAT,
    "value_floats": AttributeProto.FLOATS,
}


def skeleton(
    graph: Graph, functions: Mapping[str, Function], opset: int, version: str, metadata: Mapping[str, str]
) -> onnx.ModelProto:
    """The model with no initializers. They are `graph.constants`, in that order."""
    used = sorted({node.op for node in all_nodes(graph) if node.domain == DOMAIN})
    standard = [helper.make_opsetid("", opset)]
    model = helper.make_model(
        _graph(graph),
        opset_imports=standard + [helper.make_opsetid(DOMAIN, DOMAIN_VERSION)] * bool(used),
        functions=[_function(name, functions[name], standard) for name in used],
        ir_version=max(_OLDEST_IR_VERSION, helper.find_min_ir_version_for(standard)),
        producer_name="caffe2onnx",
        producer_version=version,
    )
    helper.set_model_props(model, dict(metadata))
    _check(model, graph.constants)
    return model


def tensor_header(constant: Value) -> onnx.TensorProto:
    return onnx.TensorProto(name=constant.name, dims=map(int, constant.shape), data_type=ONNX_TYPES[constant.dtype])


def infer_with_onnx(
    op: str, inputs: Sequence[Value | None], outputs: int, attributes: dict[str, Any], opset: int
) -> Results:
    names = [f"in{at}" if x else "" for at, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if x}
    node = helper.make_node(op, names, [f"out{at}" for at in range(outputs)])
    node.attribute.extend(_attribute(name, value) for name, value in attributes.items())
    try:
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(op, opset),
            node,
            {name: _value_info(x).type for name, x in given.items()},
            {name: _tensor(x) for name, x in given.items() if x.constant and x.constant.size <= _LARGEST_INLINE},
        )
    except (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise Error(f"ONNX refuses the operator {op}: {error}") from None
    tensors = [types[name].tensor_type for name in node.output]
    return [(DTYPES[t.elem_type], [dim.dim_value or dim.dim_param or None for dim in t.shape.dim]) for t in tensors]


def _check(model: onnx.ModelProto, constants: Sequence[Value]) -> None:
    """Weights stand as inputs here, so that checking copies none of them."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    for value in constants:
        if value.constant and value.constant.size <= _LARGEST_INLINE:
            probe.graph.initializer.append(_tensor(value))
        else:
            probe.graph.input.append(_value_info(value))
    try:
        onnx.checker.check_model(probe, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise Error(
            f"the converted model fails ONNX's own check: {str(error).strip()}",
            "if no plugin made the node named here, this is a fault in caffe2onnx; please report it.",
        ) from None


def _graph(graph: Graph) -> onnx.GraphProto:
    outputs = set(graph.outputs)
    return helper.make_graph(
        [_node(node) for node in graph.nodes],
        graph.name,
        [_value_info(value) for value in graph.inputs],
        [_value_info(value) for value in graph.outputs],
        value_info=[_value_info(value) for node in graph.nodes for value in node.outputs if value not in outputs],
    )


def _function(name: str, function: Function, opsets: list[onnx.OperatorSetIdProto]) -> onnx.FunctionProto:
    body = function.body
    nodes = [helper.make_node("Constant", [], [value.name], value=_tensor(value)) for value in body.constants]
    nodes += [_node(node) for node in body.nodes]
    for node in nodes:
        _forget_size_names(node)
    inputs, outputs = [value.name for value in body.inputs], [value.name for value in body.outputs]
    return helper.make_function(DOMAIN, name, inputs, outputs, nodes, opsets, function.attributes)


def _forget_size_names(node: onnx.NodeProto) -> None:
    """One body serves nodes of different sizes, which onnxruntime would take to be equal if they had one name."""
    for attribute in node.attribute:
        for info in (*attribute.g.input, *attribute.g.output, *attribute.g.value_info):
            for dim in info.type.tensor_type.shape.dim:
                dim.ClearField("dim_param")


def _node(node: Node) -> onnx.NodeProto:
    inputs, outputs = [x.name if x else "" for x in node.inputs], [x.name for x in node.outputs]
    message = helper.make_node(node.op, inputs, outputs, node.name, domain=node.domain or None)
    message.attribute.extend(_attribute(name, value) for name, value in sorted(node.attributes.items()))
    return message


def _attribute(name: str, value: Any) -> AttributeProto:
    if isinstance(value, AttributeReference):
        return AttributeProto(name=name, type=_REFERENCE_TYPES[name], ref_attr_name=value.name)
    if isinstance(value, np.ndarray):
        value = numpy_helper.from_array(value)
    return helper.make_attribute(name, _graph(value) if isinstance(value, Graph) else value)


def _value_info(value: Value) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, ONNX_TYPES[value.dtype], value.shape)


def _tensor(value: Value) -> onnx.TensorProto:
    assert value.constant is not None
    return numpy_helper.from_array(value.constant.array(), value.name)
