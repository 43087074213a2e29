"""Builds the graph in the way that its destination needs, before the passes rewrite it."""

from contextlib import suppress
from dataclasses import replace

from caffe2onnx.caffe.net import Net
from caffe2onnx.conversion.lowering import lower
from caffe2onnx.conversion.plan import Plan
from caffe2onnx.conversion.tracing import trace
from caffe2onnx.errors import Error
from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import Graph
from caffe2onnx.options import Options
from caffe2onnx.passes.tensorrt import can_pad_lists

Built = tuple[Builder, Graph, Net]


def built_for_destination(plan: Plan, net: Net) -> Built:
    """`net` is the plan's, after its passes."""
    if plan.options.target == "opencv" and plan.options.dynamic is None:
        return _with_most_sizes_open(plan, net)
    return _built(plan, net, plan.options)


def _built(plan: Plan, net: Net, options: Options) -> Built:
    g = Builder.for_options(options)
    g.pads_lists = g.pads_suppression and can_pad_lists(net)
    return g, *lower(g, net, plan.registry, options)


def _with_most_sizes_open(plan: Plan, net: Net) -> Built:
    """OpenCV 4 reshaped a net to whatever it was fed. OpenCV 5 lets a fixed model take any size, and go wrong."""
    reasons = []
    for dynamic in ("all", "spatial", "batch", None):
        try:
            g, graph, lowered = _built(plan, net, replace(plan.options, dynamic=dynamic))
            break
        except Error as error:
            if dynamic is None:
                raise
            reasons.append(error.reason)
    if reasons:
        fixed = {"spatial": "the batch size is", "batch": "the height and width are", None: "the sizes are"}[dynamic]
        graph.warnings.append(f"{fixed} fixed, and OpenCV 5 does not check what it is fed. The reason: {reasons[0]}")
    if dynamic in ("all", "spatial") and not _takes_larger_pictures(plan):
        _declare_picture_size(graph, plan.net)
    return g, graph, lowered


def _takes_larger_pictures(plan: Plan) -> bool:
    inputs = dict(plan.net.inputs)
    for name, shape in inputs.items():
        axes = (1, 2) if plan.net.input_types.get(name) == "uint8" else range(2, len(shape))
        inputs[name] = tuple(2 * size if axis in axes else size for axis, size in enumerate(shape))
    with suppress(Error):
        trace(replace(plan.net, inputs=inputs), plan.registry).checked()
        return True
    return False


def _declare_picture_size(graph: Graph, net: Net) -> None:
    """OpenCV's model classes take their default size from it. The nodes stay right for the nearby sizes that fit."""
    for value in graph.inputs:
        value.shape = (*value.shape[:1], *net.inputs[value.name][1:])
