"""Every pass, in the order in which they run."""

from collections.abc import Callable
from dataclasses import dataclass

from caffe2onnx.caffe.net import Net
from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import Graph
from caffe2onnx.options import Options
from caffe2onnx.passes.folding import fold_affine_layers
from caffe2onnx.passes.opencv import for_opencv
from caffe2onnx.passes.tensorrt import for_tensorrt
from caffe2onnx.passes.tensorrt_limits import with_limits_checked


@dataclass(frozen=True)
class NetPass:
    """Rewrites Caffe layers, before any of them is converted."""

    rewrite: Callable[[Net], Net]
    is_wanted: Callable[[Options], bool]


@dataclass(frozen=True)
class GraphPass:
    """Rewrites ONNX nodes. It gets the builder that made them, and the net that they came from."""

    rewrite: Callable[[Builder, Graph, Net], Graph]
    is_wanted: Callable[[Options], bool]


PASSES: list[NetPass | GraphPass] = [
    # First, while the pattern is two layers and not a variable run of ONNX nodes.
    NetPass(fold_affine_layers, lambda options: options.optimize),
    # Before any pass that copies the graph, since these build on what the builder has recorded of its values.
    GraphPass(for_opencv, lambda options: options.target == "opencv"),
    GraphPass(for_tensorrt, lambda options: options.target == "tensorrt"),
    GraphPass(with_limits_checked, lambda options: options.target == "tensorrt"),
]


def rewritten_net(net: Net, options: Options) -> Net:
    for step in PASSES:
        if isinstance(step, NetPass) and step.is_wanted(options):
            net = step.rewrite(net)
    return net


def rewritten_graph(g: Builder, graph: Graph, net: Net, options: Options) -> Graph:
    for step in PASSES:
        if isinstance(step, GraphPass) and step.is_wanted(options):
            graph = step.rewrite(g, graph, net)
    return graph
