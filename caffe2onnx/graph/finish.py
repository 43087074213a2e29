"""From a builder's nodes to a graph: drops what no output needs, and gives everything a name of its own."""

from collections.abc import Iterator, Mapping, Sequence

from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import Graph, Node, Value
from caffe2onnx.names import Names


def finish(
    g: Builder,
    name: str,
    inputs: Sequence[Value],
    outputs: Mapping[str, Value],
    blobs: Mapping[str, Value] | None = None,
) -> Graph:
    """A value that stands for several `blobs` takes the first one's name, unless it is an output."""
    blobs = blobs or {}
    chosen = {value: value.name for value in inputs}
    results = []
    for output, value in outputs.items():
        if chosen.get(value, output) != output or value.constant is not None:
            g.scope = output
            value = g.add_node("Identity", [value], [(value.dtype, value.shape)], {})[0]
        chosen[value] = output
        results.append(value)
    for blob, value in blobs.items():
        if blob not in outputs:
            chosen.setdefault(value, blob)
    graph = Graph(name, list(inputs), results, g.nodes)
    _prune(graph, set())
    nodes = list(all_nodes(graph))
    graph.constants = list(dict.fromkeys(x for node in nodes for x in node.inputs if x and x.constant is not None))
    value_names, node_names = Names([*chosen.values(), *blobs]), Names()
    inner_inputs = [value for node in nodes for body in _bodies(node) for value in body.inputs]
    for value in (*graph.constants, *inner_inputs, *(output for node in nodes for output in node.outputs)):
        value.name = chosen.get(value) or value_names.fresh(value.name)
    for node in nodes:
        node.name = node_names.fresh(node.name)
    return graph


def all_nodes(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        yield node
        for body in _bodies(node):
            yield from all_nodes(body)


def _bodies(node: Node) -> list[Graph]:
    return [value for value in node.attributes.values() if isinstance(value, Graph)]


def _prune(graph: Graph, needed: set[Value | None]) -> None:
    needed.update(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            for body in _bodies(node):
                _prune(body, needed)
            kept.append(node)
    graph.nodes = kept[::-1]
