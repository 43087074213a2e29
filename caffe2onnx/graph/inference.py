"""The type and shape of a standard operator's results, from onnx's own inference."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx

from caffe2onnx.errors import Error, ShapeError
from caffe2onnx.graph.messages import attribute_message, type_message
from caffe2onnx.graph.model import DTYPES, ONNX_TYPES, SMALL_CONSTANT, Dim, DType, Value, attributes_as_text
from caffe2onnx.graph.shapes import Shape, with_open_sizes

# Elsewhere only an integer's value can decide a shape.
_SHAPED_BY_FLOATS = ("OneHot", "Range", "Resize", "Upsample")

_Input = tuple[DType, tuple[Dim, ...], bytes | None]
"""The type, the shape, and the values if they can decide a shape."""


@dataclass(frozen=True)
class _Call:
    """All that inference depends on. Nets repeat themselves and are converted twice, so most calls are known."""

    op: str
    opset: int
    inputs: tuple[_Input | None, ...]
    outputs: int
    attribute_text: str
    attributes: Mapping[str, Any] = field(compare=False)


def infer(
    op: str, inputs: Sequence[Value | None], outputs: int, attributes: Mapping[str, Any], opset: int
) -> list[tuple[DType, Shape | None]]:
    """A shape is None where not even its rank is known."""
    described = tuple(_described(op, x) if x else None for x in inputs)
    dtypes, shapes = _ask_onnx(_Call(op, opset, described, outputs, attributes_as_text(attributes), attributes))
    return list(zip(dtypes, with_open_sizes(op, inputs, attributes, shapes), strict=True))


def _described(op: str, x: Value) -> _Input:
    if x.constant and x.constant.size <= SMALL_CONSTANT and (x.dtype.kind == "i" or op in _SHAPED_BY_FLOATS):
        return x.dtype, x.shape, x.constant.array().astype(x.dtype.newbyteorder("<"), copy=False).tobytes()
    return x.dtype, x.shape, None


@functools.lru_cache(maxsize=4096)
def _ask_onnx(call: _Call) -> tuple[list[DType], list[Shape | None]]:
    inputs = {f"in{at}": x for at, x in enumerate(call.inputs) if x}
    node = onnx.NodeProto(
        op_type=call.op,
        input=[f"in{at}" if x else "" for at, x in enumerate(call.inputs)],
        output=[f"out{at}" for at in range(call.outputs)],
        attribute=[attribute_message(name, value) for name, value in call.attributes.items()],
    )
    types = {name: type_message(dtype, shape) for name, (dtype, shape, _) in inputs.items()}
    values = {
        name: onnx.TensorProto(name=name, data_type=ONNX_TYPES[dtype], dims=map(int, shape), raw_data=data)
        for name, (dtype, shape, data) in inputs.items()
        if data is not None
    }
    schema = _schema(call.op, call.opset)
    try:
        results = onnx.shape_inference.infer_node_outputs(schema, node, types, values)
        if not schema.has_type_and_shape_inference_function:
            results = _inferred_in_a_model(node, types, call.opset)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise _refusal(call, error) from None
    tensors = [results.get(name, onnx.TypeProto()).tensor_type for name in node.output]
    return [_dtype(call.op, tensor) for tensor in tensors], [_shape(tensor) for tensor in tensors]


def _inferred_in_a_model(
    node: onnx.NodeProto, types: Mapping[str, onnx.TypeProto], opset: int
) -> dict[str, onnx.TypeProto]:
    """An operator that is defined as a function, such as GreaterOrEqual before opset 16, is inferred only so."""
    inputs = [onnx.helper.make_value_info(name, kind) for name, kind in types.items()]
    graph = onnx.helper.make_graph([node], "node", inputs, [])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
    return {
        info.name: info.type for info in onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info
    }


@functools.cache
def _schema(op: str, opset: int) -> onnx.defs.OpSchema:
    if onnx.defs.has(op, opset):
        return onnx.defs.get_schema(op, opset)
    if not onnx.defs.has(op):
        raise Error(f"ONNX has no operator {op}")
    first = next(later for later in itertools.count(opset) if onnx.defs.has(op, later))
    raise Error(f"needs the operator {op}, which came with opset {first}", f"convert with --opset {first}.")


def _refusal(call: _Call, error: Exception) -> Error:
    shapes = [str(list(x[1])) for x in call.inputs if x]
    if "[ShapeInferenceError]" in str(error) and len(shapes) > 1:
        reason = str(error).replace("[ShapeInferenceError]", "").strip()
        return ShapeError(f"the shapes {' and '.join(shapes)} do not fit together", f"ONNX says of {call.op}: {reason}")
    return Error(f"ONNX refuses the operator {call.op}: {error}")


def _dtype(op: str, tensor: onnx.TypeProto.Tensor) -> DType:
    if tensor.elem_type not in DTYPES:
        raise Error(f"ONNX gives the result of {op} none of the types {', '.join(map(str, ONNX_TYPES))}")
    return DTYPES[tensor.elem_type]


def _shape(tensor: onnx.TypeProto.Tensor) -> Shape | None:
    if not tensor.HasField("shape"):
        return None
    return tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor.shape.dim)
