"""Public prototxts, traced without writing weights. CI runs tools/wild_tally.py, which converts and loads all."""

import pytest

import caffe2onnx
from cases import WILD, needs_shared
from forks.checking import load_tool, plan_for
from nets import inputs, layer, write_net

TALLY = load_tool("wild_tally")


@pytest.mark.parametrize(
    ("layer_type", "caffe_shapes", "outcome"),
    [
        ("ReLU", {"out": [2, 3]}, ("", False)),
        ("ReLU", {"out": [2, 4]}, ("out is [2, 3], and [2, 4] in Caffe", True)),
        ("Unheard", {}, ("not supported: Unheard", False)),
        ("Unheard", {"out": [2, 3]}, ("not supported: Unheard", True)),
    ],
)
def test_the_tally_tells_a_fault_from_a_refusal(tmp_path, layer_type, caffe_shapes, outcome):
    (prototxt,) = write_net(tmp_path, inputs(data=(2, 3)) + layer("out", layer_type))
    assert TALLY["attempt"](TALLY["Entry"](prototxt, True, {}, caffe_shapes)) == TALLY["Outcome"](*outcome)


@needs_shared
def test_nearly_all_of_a_sample_convert_and_every_known_shape_is_met():
    converted, wrong = [], {}
    for entry in TALLY["read_index"](WILD)[::4]:
        try:
            net = plan_for([entry.path], **entry.options).net
            shapes = {name: net.shapes[name] for name in net.outputs}
        except caffe2onnx.Error:
            shapes = {}
        if faults := TALLY["wrong_shapes"](entry, shapes):
            wrong[entry.path.name] = faults
        if entry.declares_input:
            converted.append(bool(shapes))
    assert not wrong
    assert sum(converted) >= TALLY["LEAST_SHARE"] * len(converted)


@needs_shared
@pytest.mark.parametrize(
    ("pattern", "shapes", "outputs"),
    [
        ("rbgirshick*/*ZF__fast_rcnn__train*", {"": (1, 3, 224, 224)}, {"cls_loss": 21, "bbox_pred": 84}),
        (
            "rbgirshick*/*ZF__faster_rcnn_end2end__train*",
            {"": (1, 3, 224, 224)},
            {"rpn_cls_loss": 2, "cls_loss": 21, "bbox_pred": 84},
        ),
        ("gklz1982*/*region_train_darknet_v3*", {"": (1, 3, 416, 416)}, {"conv_reg": 125}),
    ],
)
def test_training_files_convert_once_given_a_shape(pattern, shapes, outputs):
    (prototxt,) = WILD.glob(pattern)
    net = plan_for([prototxt], random_weights=True, input_shapes=shapes).net
    assert {name: net.shapes[name][1] for name in net.outputs} == outputs
