"""Runs a node in onnxruntime as a model of its own, with no function body and no declared shapes."""

import onnxruntime
from onnx import helper

import caffe2onnx

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def model_of(node):
    def declare(prefix, types):
        return [
            helper.make_tensor_value_info(f"{prefix}{at}", helper.np_dtype_to_tensor_dtype(dtype), None)
            for at, dtype in enumerate(types)
        ]

    inputs, outputs = declare("in", [array.dtype for array in node.inputs]), declare("out", node.output_types)
    names = [[value.name for value in values] for values in (inputs, outputs)]
    call = helper.make_node(node.op, *names, domain="caffe2onnx", **node.attributes)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("caffe2onnx", 1)]
    return helper.make_model(helper.make_graph([call], node.op, inputs, outputs), opset_imports=opsets, ir_version=8)


def session_of(node, provider=CPU, threads=1, arena=False):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(caffe2onnx.library_path())
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = arena  # An arena would hide overruns from the address sanitizer.
    if provider == CUDA:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return onnxruntime.InferenceSession(model_of(node).SerializeToString(), options, [provider], enable_fallback=False)


def feed_of(node):
    return {f"in{at}": array for at, array in enumerate(node.inputs)}


def run(node, provider=CPU, threads=1):
    return session_of(node, provider, threads).run(None, feed_of(node))
