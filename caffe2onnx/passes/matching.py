"""Applies a rule to the nodes that a pass has matched."""

from collections.abc import Callable, Iterable

from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import Graph, Node, Value
from caffe2onnx.graph.rewriting import rewritten


def with_replaced(graph: Graph, matched: Iterable[Node], rule: Callable[..., Value], opset: int) -> Graph:
    """Puts `rule(g, node, *inputs)` in the place of each matched node, which must have one result."""
    # The rule is given copies, which keep their names.
    names = {node.name for node in matched}

    def replacement(g: Builder, node: Node) -> list[Value] | None:
        if node.name not in names:
            return None
        result = rule(g, node, *node.inputs)
        if result.producer:
            result.producer.name = node.name
        return [result]

    return rewritten(graph, replacement, opset) if names else graph
