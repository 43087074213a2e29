"""Adds nodes one at a time, so that the type and shape of every value are known as soon as it exists."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from caffe2onnx.errors import Error
from caffe2onnx.graph import folding
from caffe2onnx.graph.model import INT64, ONNX_TYPES, Dim, DType, Function, Node, Value
from caffe2onnx.graph.shapes import RULES, Results, Shape, sizes_in
from caffe2onnx.tensor import FLOAT, Tensor

if TYPE_CHECKING:
    from caffe2onnx.graph.builder import Builder

# In these, a Python int takes the type of the other operands. Elsewhere it is an index.
_ELEMENTWISE = frozenset("Add Clip Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Pow Sub Where".split())
_SMALL = 64


class NodeBuilder:
    """`g.Relu(x)` adds any ONNX operator. Numbers, arrays and lists of sizes become constants; keywords are attributes.

    Work on constants is done at once, and a node that already exists is reused.
    """

    def __init__(self, opset: int = 17, portable: bool = False) -> None:
        self.opset = opset
        self.portable = portable
        self.scope = ""
        """Leads the names of new nodes and values."""
        self.nodes: list[Node] = []
        self.functions: dict[str, Function] = {}
        self._known: dict[Hashable, list[Value]] = {}
        self._constants: dict[Hashable, Value] = {}
        self._symbols = itertools.count(1)

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if not op[0].isupper():
            raise AttributeError(op)
        return partial(self._single, op)

    def symbol(self) -> str:
        return f"n{next(self._symbols)}"

    def value(self, name: str, shape: Shape, dtype: DType = FLOAT) -> Value:
        """A value that comes from outside: an input, or a node's result."""
        sizes = tuple(self.symbol() if size is None else size for size in shape)
        return Value(cast("Builder", self), np.dtype(dtype), sizes, name)

    def constant(self, values: Any, dtype: DType | None = None, name: str = "constant") -> Value:
        tensor = values if isinstance(values, Tensor) else Tensor.of(values, dtype)
        if tensor.dtype == np.float64 or dtype is not None:
            wanted = FLOAT if dtype is None else dtype
            tensor = tensor if tensor.dtype == wanted else folding.cast(tensor, wanted)
        if tensor.size <= _SMALL:
            tensor = Tensor.of(tensor.array())
        key = (tensor.dtype, tensor.shape, tensor.array().tobytes() if tensor.size <= _SMALL else tensor.read)
        if key not in self._constants:
            self._constants[key] = self.value(f"{self.scope}/{name}", tensor.shape, tensor.dtype)
            self._constants[key].constant = tensor
        return self._constants[key]

    def vector(self, sizes: Sequence[int | Value]) -> Value:
        """An int64 vector from numbers and run-time sizes."""
        parts: list[Value] = []
        for is_value, run in itertools.groupby(sizes, lambda size: isinstance(size, Value)):
            items: list[Any] = list(run)
            if not is_value and max(items) >= 2**63:
                raise Error(f"a size of {max(items):,} is far past Caffe's limit")
            parts += items if is_value else [self.constant(items, INT64)]
        if len(parts) <= 1:
            return parts[0] if parts else self.constant([], INT64)
        vector = self.Concat(*parts, axis=0)
        vector.sizes = tuple(size for part in parts for size in self.dims_in(part))
        return vector

    def dims_in(self, vector: Value) -> tuple[Dim, ...]:
        """Names the elements of a vector of sizes that have no name yet."""
        vector.sizes = tuple(self.symbol() if size is None else size for size in sizes_in(vector))
        return vector.sizes

    def op(
        self, op: str, *operands: Any, outputs: int = 1, shape: Shape | None = None, **attributes: Any
    ) -> list[Value]:
        """`shape` states the first result's shape where the caller knows more of it than the operator's rule."""
        inputs = self._inputs(op, operands)
        key = (op, *map(id, inputs), outputs, repr(sorted(attributes.items())))
        if key in self._known:
            return self._known[key]
        results = self._results(op, inputs, outputs, attributes)
        if shape is not None:
            results[0] = (results[0][0], shape)
        if op == "Expand" and inputs[0] and tuple(results[0][1]) == inputs[0].shape:
            return [inputs[0]]
        constants = [x.constant for x in inputs if x is not None and x.constant is not None]
        static = tuple(size for size in results[0][1] if isinstance(size, int))
        if inputs and len(constants) == len(inputs) and len(static) == len(results[0][1]):
            folded = folding.fold(op, constants, attributes, static)
            if folded is not None:
                name = inputs[0].name.rpartition("/")[2] if inputs[0] else "constant"
                self._known[key] = [self.constant(folded, folded.dtype, name)]
                return self._known[key]
        self._known[key] = self.add_node(op, inputs, results, attributes)
        return self._known[key]

    def add_node(
        self, op: str, inputs: Sequence[Value | None], results: Results, attributes: dict[str, Any], domain: str = ""
    ) -> list[Value]:
        name = f"{self.scope}/{op}"
        # Results that a rule gives the same list of sizes also share the names of the unknown ones.
        named = {id(shape): self.value("", shape).shape for _, shape in results}
        node = Node(op, list(inputs), [self.value(name, named[id(s)], t) for t, s in results], attributes, name, domain)
        for output in node.outputs:
            output.producer = node
        self.nodes.append(node)
        return node.outputs

    @contextmanager
    def nested(self) -> Iterator[list[Node]]:
        """Collects the nodes of a subgraph, which may read everything outside it."""
        outer_nodes, outer_known = self.nodes, self._known
        self.nodes, self._known = [], {}
        try:
            yield self.nodes
        finally:
            self.nodes, self._known = outer_nodes, outer_known

    def _single(self, op: str, *operands: Any, **attributes: Any) -> Value:
        return self.op(op, *operands, **attributes)[0]

    def _results(self, op: str, inputs: list[Value | None], outputs: int, attributes: dict[str, Any]) -> Results:
        # The rules cover the forms that the built-in layers use; a plugin may use any other.
        if op in RULES and not {"auto_pad", "ceil_mode", "output_padding", "output_shape"}.intersection(attributes):
            try:
                return RULES[op](*inputs, **attributes)[:outputs]
            except TypeError:
                pass
        from caffe2onnx.graph.export import infer_with_onnx

        return infer_with_onnx(op, inputs, outputs, attributes, self.opset)

    def _inputs(self, op: str, operands: Sequence[Any]) -> list[Value | None]:
        data = operands[1:] if op == "Where" else operands
        values = sorted((x for x in data if isinstance(x, Value)), key=lambda x: x.constant is not None)
        peer = values[0].dtype if values else FLOAT
        # Resize's scales are float32 whatever it resizes.
        real = peer if peer.kind == "f" and op not in ("Resize", "Cast") else FLOAT
        inputs: list[Value | None] = []
        for operand in operands:
            if isinstance(operand, list | tuple) and all(isinstance(item, int | Value) for item in operand):
                operand = self.vector(operand)
                self.dims_in(operand)
            elif isinstance(operand, int):
                operand = self.constant(operand, peer if op in _ELEMENTWISE else INT64)
            elif operand is not None and not isinstance(operand, Value):
                operand = self.constant(operand)
            if operand and operand.constant and operand.dtype.kind == "f" and operand.dtype != real and op != "Cast":
                operand = self.Cast(operand, to=ONNX_TYPES[real])
            inputs.append(operand)
        while inputs and inputs[-1] is None:
            inputs.pop()
        return inputs
