"""The custom nodes of the converted conformance nets, with the inputs that reach them."""

import onnx

from cases import CONFORMANCE, recorded
from kernels.nodes import Node
from running import convert_case, run


def converted_nodes():
    recordings = [path for group in ("core", "forks", "tail") for path in (CONFORMANCE / group).glob("*/io.npz")]
    for folder in sorted(path.parent for path in recordings):
        model = convert_case(folder)
        calls = [call for call in model.graph.node if call.domain == "caffe2onnx"]
        if not calls:
            continue
        names = sorted({name for call in calls for name in call.input})
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        values = run(model, recorded(folder)[0])
        for call in calls:
            attributes = {given.name: onnx.helper.get_attribute_value(given) for given in call.attribute}
            yield folder.name, Node(call.op_type, [values[name] for name in call.input], attributes)
