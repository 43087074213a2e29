"""One file, converted at another size, gives what Caffe recorded."""

import numpy as np
import pytest

import caffe2onnx
from cases import CONFORMANCE, ZOO, assert_matches, case_folders, recorded
from nets import inputs, layer, normal, write_net
from running import check_case, convert, convert_case, run

# Their weights or parameters fix a size.
PINNING = (
    "innerproduct",
    "spp",
    "lstm",
    "rnn",
    "scale",
    "bias",
    "net_",
    "reshape",
    "upsample_unpool",
    "lenet",
    "cifar",
)
PINNING += ("mtcnn-onet", "landmark", "convolution_axis", "parameter", "proposal")


@pytest.mark.parametrize(
    "folder", [case for parent in (*sorted(CONFORMANCE.glob("[cf]*")), ZOO) for case in case_folders(parent)]
)
def test_recorded_cases_with_every_size_open(folder):
    try:
        model = check_case(folder, dynamic="all")
    except caffe2onnx.Error as error:
        assert "pins the size" in str(error) and folder.name.startswith(PINNING)
    else:
        assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"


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
