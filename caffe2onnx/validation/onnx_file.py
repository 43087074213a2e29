"""An .onnx file under test: what it declares, and runs of it, untouched or with inner tensors exposed."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from caffe2onnx.errors import Error, file_errors, located
from caffe2onnx.metadata import recorded_options
from caffe2onnx.names import Names
from caffe2onnx.runtime import find_data_beside, quiet_options, runtime_errors, session
from caffe2onnx.tensor import FLOAT, Array


class Declared(NamedTuple):
    element_type: int
    shape: tuple[int | None, ...]


class OnnxFile:
    """It keeps no weights in memory between runs."""

    def __init__(self, path: Path, provider: str = "cpu") -> None:
        self.path, self._provider = path, provider
        model = self._load()
        graph = model.graph
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        with located(path):
            self.options = recorded_options(self.metadata)
        self.constants = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        self.inputs = {info.name: _declared(info) for info in graph.input if info.name not in self.constants}
        self.outputs = [info.name for info in graph.output]
        self.node_names = {output: node.name for node in graph.node for output in node.output}
        self._halves = {x.name for x in graph.value_info if _declared(x).element_type == TensorProto.FLOAT16}
        self.is_half = bool(self._halves) or any(x.data_type == TensorProto.FLOAT16 for x in graph.initializer)

    def addend(self, node_name: str) -> Array | None:
        """The constant that this node adds, if that is all that it does."""
        graph = self._load().graph
        names = [name for node in graph.node if (node.name, node.op_type) == (node_name, "Add") for name in node.input]
        tensor = next((tensor for tensor in graph.initializer if tensor.name in names), None)
        try:
            return None if tensor is None else numpy_helper.to_array(tensor, str(self.path.parent))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise Error(f"{self.path}: cannot read its weights: {error}") from None

    def run(self, feed: Mapping[str, Array], exposed: Collection[str] = (), literal: bool = False) -> dict[str, Array]:
        """The outputs and the `exposed` tensors, in float32. In a `literal` run, nodes read just what is exposed."""
        options = quiet_options()
        if literal:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        fetched = {name: name for name in (*self.outputs, *exposed)}
        source: Path | bytes = self.path
        if exposed:
            find_data_beside(self.path, options)
            source = self._exposing(fetched, self._halves if literal else ())
        typed = {
            name: np.asarray(feed[name], helper.tensor_dtype_to_np_dtype(declared.element_type), order="C")
            for name, declared in self.inputs.items()
        }
        # An error names a model that was given by its path, but cannot name bytes.
        with located(self.path) if exposed else nullcontext():
            running = session(source, options, provider=self._provider)
        with runtime_errors(f"{self.path}: onnxruntime cannot run it"):
            results = running.run(list(fetched.values()), typed)
        return {name: np.asarray(result, FLOAT) for name, result in zip(fetched, results, strict=True)}

    def _exposing(self, fetched: dict[str, str], rounded: Collection[str]) -> bytes:
        """onnxruntime hands a float16 tensor on unrounded where it computes in float32, unless a cast is an output."""
        model, names = self._load(), Names([*self.node_names, *self.constants, *self.inputs])
        for node in list(model.graph.node):
            for at, name in enumerate(node.output):
                if name in fetched and name in rounded:
                    node.output[at], fetched[name] = names.fresh(name), names.fresh(name)
                    widen = helper.make_node("Cast", [node.output[at]], [fetched[name]], to=TensorProto.FLOAT)
                    narrow = helper.make_node("Cast", [fetched[name]], [name], to=TensorProto.FLOAT16)
                    model.graph.node.extend([widen, narrow])
        model.graph.output.extend(onnx.ValueInfoProto(name=x) for x in fetched.values() if x not in self.outputs)
        return model.SerializeToString()

    def _load(self) -> onnx.ModelProto:
        with file_errors(self.path):
            try:
                model = onnx.load(self.path, "protobuf", load_external_data=False)
            except DecodeError:
                model = onnx.ModelProto()
        if not model.graph.output or not all(x.type.tensor_type.elem_type for x in model.graph.input):
            raise Error(f"{self.path}: expected an ONNX model", "check that the file is whole, or convert it again.")
        return model


def _declared(info: onnx.ValueInfoProto) -> Declared:
    tensor = info.type.tensor_type
    return Declared(tensor.elem_type, tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim))
