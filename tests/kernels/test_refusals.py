"""A wrong node gets an onnxruntime error that names the fault, and never a crash."""

import re

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from kernels import random_nodes
from kernels.nodes import Node, size
from kernels.sessions import run

ERRORS = (Fail, InvalidArgument, RuntimeException)


def zeros(*shape):
    return np.zeros(shape, np.float32)


HEAD = {"anchors": [1.0, 2.0], "classes": 3}
PRIORS = Node("PriorBox", [size(2, 3), size(20, 30), zeros(4)], {"boxes": [0.5, 0.5, 0.0, 0.0, 4.0, 4.0]})
DETECTION = Node("DetectionOutput", [zeros(2, 20), zeros(2, 15), zeros(1, 2, 20)], {"num_classes": 3})
REGION = Node("Region", [zeros(2, 8, 3, 3), size(3, 3)], HEAD)
YOLO_BOX = Node("YoloBox", [zeros(2, 8, 3, 3), np.ones((2, 2), np.int32)], HEAD)

FAULTS = {
    "attribute boxes must hold one or more rows of 6": PRIORS.with_attributes(boxes=[1.0] * 7),
    "attribute boxes must be finite": PRIORS.with_attributes(boxes=[np.nan] * 6),
    "attribute clip must have a value for each of the 1 boxes": PRIORS.with_attributes(clip=[0, 0]),
    "attribute clip must hold 0, 1 or 2": PRIORS.with_attributes(clip=[3]),
    "attribute clip must be a list of ints": PRIORS.with_attributes(clip=1),
    "attribute step must hold 2 values": PRIORS.with_attributes(step=[8.0]),
    "attribute step must be a list of floats": PRIORS.with_attributes(step=[8, 8]),
    "attribute step must be finite and not negative": PRIORS.with_attributes(step=[8.0, -1.0]),
    "grid must have shape [2], not [4]": PRIORS.with_input(0, np.ones(4, np.int64)),
    "grid must hold a height and a width from 0": PRIORS.with_input(0, size(-1, 3)),
    "image must hold a height and a width from 1": PRIORS.with_input(1, size(0, 3)),
    "variances must have shape [4]": PRIORS.with_input(2, zeros(1)),
    "is past the limit of 2147483647 values": PRIORS.with_input(0, size(2**31 - 1, 2**31 - 1)),
    "attribute num_classes is required": DETECTION.with_attributes(num_classes=None),
    "attribute num_classes must be from 1": DETECTION.with_attributes(num_classes=0),
    "attribute code_type must be from 1 to 3": DETECTION.with_attributes(code_type=4),
    "attribute code_type must be an int": DETECTION.with_attributes(code_type="CENTER_SIZE"),
    "attribute nms_threshold must be a float": DETECTION.with_attributes(nms_threshold=1),
    "attribute nms_threshold must not be negative": DETECTION.with_attributes(nms_threshold=-0.1),
    "attribute eta must be above 0 and at most 1": DETECTION.with_attributes(eta=1.5),
    "attribute confidence_threshold must be a number": DETECTION.with_attributes(confidence_threshold=np.nan),
    "locations must hold 12 values for each of the 5 priors": DETECTION.with_attributes(share_location=0),
    "locations must have an axis of images": DETECTION.with_input(0, zeros()),
    "scores must hold 3 values for each of the 5 priors": DETECTION.with_input(1, zeros(2, 16)),
    "scores must have a first axis of 2 images": DETECTION.with_input(1, zeros(1, 30)),
    "priors must have shape [1 or 2, 2, 4 * priors], not [3, 2, 20]": DETECTION.with_input(2, zeros(3, 2, 20)),
    "priors must have shape [1 or 2, 2, 4 * priors], not [1, 1, 20]": DETECTION.with_input(2, zeros(1, 1, 20)),
    "attribute anchors must hold one or more rows of 2": REGION.with_attributes(anchors=None),
    "attribute class_activation must be from 0 to 2": REGION.with_attributes(class_activation=3),
    "x must have shape [N, 9, H, W] for 1 anchors and 4 classes": REGION.with_attributes(classes=4),
    "norm must hold a height and a width from 1": REGION.with_input(1, size(3, 0)),
    "image_size must have shape [2, 2]": YOLO_BOX.with_input(1, np.ones((1, 2), np.int32)),
    "is past the limit of 2147483647 pixels": YOLO_BOX.with_attributes(downsample_ratio=2**30),
}


@pytest.mark.parametrize("message", FAULTS)
def test_fault_is_named(message):
    with pytest.raises(ERRORS, match=f"caffe2onnx {FAULTS[message].op}: .*{re.escape(message)}"):
        run(FAULTS[message])


@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        (PRIORS.with_input(0, size(0, 3)), [(1, 2, 0)]),
        (Node("DetectionOutput", [zeros(0, 20), zeros(0, 15), zeros(1, 2, 20)], {"num_classes": 3}), [(1, 1, 0, 7)]),
        (Node("DetectionOutput", [zeros(2, 0), zeros(2, 0), zeros(1, 2, 0)], {"num_classes": 2**30}), [(1, 1, 2, 7)]),
        (REGION.with_input(0, zeros(0, 8, 3, 3)), [(0, 9, 8)]),
        (REGION.with_input(0, zeros(2, 8, 0, 3)).with_attributes(nms_threshold=0.4), [(2, 0, 8)]),
        (REGION.with_input(0, zeros(2, 5, 3, 3)).with_attributes(classes=0, class_activation=1), [(2, 9, 5)]),
        (YOLO_BOX.with_input(0, zeros(2, 8, 3, 0)), [(2, 0, 4), (2, 0, 3)]),
    ],
    ids=repr,
)
def test_empty_tensors_run(node, shapes):
    assert [output.shape for output in run(node)] == shapes


@pytest.mark.parametrize("make", random_nodes.MAKERS)
def test_damaged_nodes_run_or_are_refused(make):
    refusals = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        node = random_nodes.damaged(rng, make(rng))
        try:
            run(node)
        except ERRORS as error:
            refusals.append(str(error))
    assert len(refusals) == {"prior_box": 94, "detection_output": 64, "region": 78, "yolo_box": 74}[make.__name__]
    assert [text for text in refusals if f"caffe2onnx {node.op}: " not in text] == []
