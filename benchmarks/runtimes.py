"""The runtimes, set up alike: on the CPU, in float32, with a given number of threads."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import onnx
from timing import Feed, Run

import caffe2onnx

# Imported last, once caffe2onnx has turned its telemetry off.
import onnxruntime  # isort: skip


def has_opencv_4() -> bool:
    """OpenCV 5 reads neither Caffe's files nor Darknet's."""
    if not find_spec("cv2"):
        return False
    import cv2

    return cv2.__version__.startswith("4.")


def has_openvino() -> bool:
    return find_spec("openvino") is not None


def in_onnxruntime(model: onnx.ModelProto, threads: int = 1) -> Run:
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(caffe2onnx.library_path()))
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Its idle threads would otherwise spin through the next contestant's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    outputs = [output.name for output in session.get_outputs()]
    return lambda feed: session.run(outputs, feed)


def in_openvino(model: Any, threads: int = 1) -> Run:
    """Takes an ONNX model or one of OpenVINO's own."""
    import openvino

    core = openvino.Core()
    if isinstance(model, onnx.ModelProto):
        model = core.read_model(model.SerializeToString())
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda feed: request.infer(list(feed.values()), share_inputs=True, share_outputs=True)


def in_opencv(framework: str, definition: str, weights: bytes = b"", threads: int = 1) -> Run:
    """The framework is "caffe" or "darknet". OpenCV has one thread count, which the latest of these calls sets."""
    import cv2

    cv2.setNumThreads(threads)
    net = cv2.dnn.readNet(framework, np.frombuffer(weights, np.uint8), np.frombuffer(definition.encode(), np.uint8))
    outputs = net.getUnconnectedOutLayersNames()

    def run(feed: Feed) -> Any:
        for name, array in feed.items():
            net.setInput(cv2.Mat(array, wrap_channels=False), name if framework == "caffe" else "")
        return net.forward(outputs)

    return run
