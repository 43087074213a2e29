"""One file, converted at another size, gives what Caffe recorded."""

import numpy as np
import pytest

import caffe2onnx
from cases import CONFORMANCE, ZOO, assert_matches, case_folders, recorded
from nets import inputs, layer, normal, write_net
from running import check_case, convert, convert_case, run

# The cases whose weights or parameters fix a size, each with the layer that does so. Every other case must convert.
PINNED_BY = {
    **dict.fromkeys(
        """
        bias_axis_2 convolution_axis_2 innerproduct_axis_0 innerproduct_axis_2 innerproduct_axis_last
        innerproduct_no_bias innerproduct_plain innerproduct_transpose lstm_exposed_state lstm_static_input
        lstm_with_resets rnn_with_resets scale_axis_0 scale_axis_2 scale_axis_last scale_by_bottom_with_bias
        scale_to_end spp_ave spp_max upsample_unpool_h_w upsample_unpool_overlapping_windows
        """.split(),
        "out",
    ),
    "net_two_heads": "fc",
    "net_v0_layers": "fc",
    "net_v1_layers": "fc",
    "proposal_python_defaults": "proposal",
    "proposal_python_scales_300_kept": "proposal",
    "cifar10-full-v1": "ip1",
    "landmark106": "conv6_3",
    "lenet-v1": "ip1",
    "mtcnn-onet": "conv5",
}
CASES = [case for parent in (CONFORMANCE / "core", CONFORMANCE / "forks", ZOO) for case in case_folders(parent)]


@pytest.mark.parametrize("folder", [case for case in CASES if case.id not in PINNED_BY])
def test_recorded_cases_with_every_size_open(folder):
    model = check_case(folder, dynamic="all")
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"


@pytest.mark.parametrize("folder", [case for case in CASES if case.id in PINNED_BY])
def test_recorded_cases_that_pin_a_size_are_refused(folder):
    with pytest.raises(caffe2onnx.Error, match=rf'layer "{PINNED_BY[folder.name]}" \(\w+\): pins the size'):
        convert_case(folder, dynamic="all")


@pytest.mark.parametrize(
    "folder", [case for case in case_folders(CONFORMANCE / "core") if case.id.startswith("pooling")]
)
@pytest.mark.parametrize("side", [20, 21])
def test_pooling_converted_at_another_size(folder, side):
    given, expected = recorded(folder)
    shape = (5, given["data"].shape[1], side, side + 1)
    model = convert_case(folder, dynamic="all", input_shapes={"data": shape})
    for name, got in run(model, given).items():
        assert_matches(got, expected[name])


def test_a_layer_that_pins_the_size_is_named(tmp_path):
    text = inputs(data=(1, 3, 4, 4)) + layer("fc6", "InnerProduct", params="inner_product_param { num_output: 2 }")
    files = write_net(tmp_path, text)
    with pytest.raises(caffe2onnx.Error, match=r'layer "fc6" \(InnerProduct\): pins the size'):
        convert(*files, random_weights=True, dynamic="spatial")
    model, x = convert(*files, random_weights=True, dynamic="batch"), normal(3, 3, 4, 4)
    one_by_one = [run(convert(*files, random_weights=True), {"data": item[None]})["fc6"] for item in x]
    assert_matches(run(model, {"data": x})["fc6"], np.concatenate(one_by_one))
