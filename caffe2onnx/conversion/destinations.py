"""Builds the graph in the way that its destination needs, before the passes rewrite it."""

from dataclasses import replace

from caffe2onnx.caffe.net import Net
from caffe2onnx.conversion.lowering import lower
from caffe2onnx.conversion.pinning import Pinning
from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import Graph
from caffe2onnx.layers.registry import Registry
from caffe2onnx.options import Options
from caffe2onnx.passes.tensorrt import can_pad_lists


def built_for_destination(net: Net, registry: Registry, options: Options) -> tuple[Builder, Graph, Net]:
    g = Builder.for_options(options)
    g.pads_lists = g.pads_suppression and can_pad_lists(net)
    if options.target != "opencv" or options.dynamic is not None:
        return g, *lower(g, net, registry, options)
    # OpenCV 4 reshaped a net to whatever it was fed. OpenCV 5 lets a fixed model take any size too, and go wrong.
    pinning = Pinning(net)
    graph, lowered = lower(g, net, registry, replace(options, dynamic="all"), pinning.lower_layer)
    pinning.declare_inputs(graph)
    return g, graph, lowered
