"""The custom nodes of the converted conformance nets, with the inputs that reach them."""

import onnx
from cases import CONFORMANCE, recorded

import caffe2onnx
from kernels.nodes import Node


def converted_nodes():
    for prototxt in sorted(CONFORMANCE.glob("*/*/deploy.prototxt")):
        model = caffe2onnx.convert(prototxt, prototxt.with_name("weights.caffemodel"))
        calls = [call for call in model.graph.node if call.domain == "caffe2onnx"]
        if not calls:
            continue
        names = sorted({name for call in calls for name in call.input})
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        feed = recorded(prototxt.parent)[0]
        values = dict(zip(names, caffe2onnx.session(model, provider="cpu").run(names, feed), strict=True))
        for call in calls:
            attributes = {given.name: onnx.helper.get_attribute_value(given) for given in call.attribute}
            yield prototxt.parent.name, Node(call.op_type, [values[name] for name in call.input], attributes)
