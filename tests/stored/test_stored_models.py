"""Models as users have stored them. Every later library must go on running these very files."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from cases import CONFORMANCE, ROOT, assert_matches, recorded
from running import cli, run

HERE = Path(__file__).parent
EXAMPLE = ROOT / "examples" / "shapes-ssd"


def outputs(name, inputs, operators, library):
    model = onnx.load(HERE / name)
    assert {node.op_type for node in model.graph.node if node.domain == "caffe2onnx"} == operators
    return run(model, inputs, library)


@pytest.mark.parametrize("library", [True, False])
def test_ssd(library):
    given, expected = recorded(HERE / "ssd.npz")
    got = outputs("ssd.onnx", {"data": given["data"].astype(np.float32)}, {"PriorBox", "DetectionOutput"}, library)
    assert_matches(got["detection_out"], expected["detection_out"])


@pytest.mark.parametrize("library", [True, False])
def test_yolo_rows(library):
    given, expected = recorded(CONFORMANCE / "ops" / "opencv_yolo_nms_batch_tall.npz")
    assert_matches(outputs("yolo_rows.onnx", given, {"Region"}, library)["detections"], expected["out"])


@pytest.mark.parametrize("library", [True, False])
def test_yolo_boxes(library):
    given, expected = recorded(CONFORMANCE / "ops" / "paddle_yolo_box_batch_wide.npz")
    feed = {"data": given["x"].repeat(16, 2).repeat(16, 3), "image_size": given["img_size"].astype(np.int32)}
    for name, got in outputs("yolo_boxes.onnx", feed, {"YoloBox"}, library).items():
        assert_matches(got, expected[name])


def test_the_recorded_options_are_still_understood():
    assert (
        "triangle" in cli("run", HERE / "ssd.onnx", EXAMPLE / "sample.png", "--labels", EXAMPLE / "labels.txt").stdout
    )
