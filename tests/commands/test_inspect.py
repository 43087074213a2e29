import json

from cases import CONFORMANCE
from nets import inputs, layer, write_net
from running import cli

CONV = layer("conv", "Convolution", params="convolution_param { num_output: 4 kernel_size: 3 }")


def inspected(*arguments):
    result = cli("inspect", "--json", *arguments)
    assert result.exit_code == 0
    return json.loads(result.stdout)


def test_a_plain_net(tmp_path):
    files = write_net(tmp_path, inputs(data=(2, 3, 8, 9)) + CONV + layer("relu", "ReLU", "conv", tops="conv"))
    report = inspected(*files)
    assert (report["convertible"], report["fork"], report["parameters"]) == (True, "BVLC", 4 * 27 + 4)
    assert (report["inputs"], report["outputs"]) == ({"data": [2, 3, 8, 9]}, {"conv": [2, 4, 6, 7]})
    assert [(item["name"], item["shapes"]) for item in report["layers"]] == [
        (n, [[2, 4, 6, 7]]) for n in ("conv", "relu")
    ]
    assert "112" in cli("inspect", *files).stdout


def test_a_net_that_cannot_be_converted(tmp_path):
    text = inputs(data=(2, 3, 8, 9)) + layer("odd", "Odd") + layer("after", "ReLU", "odd") + CONV
    report = inspected(*write_net(tmp_path, text + layer("sum", "Eltwise", "conv data")))
    assert (report["convertible"], report["unsupported"]) == (False, ["Odd"])
    assert [item["shapes"] for item in report["layers"]] == [[None], [None], [[2, 4, 6, 7]], [None]]
    assert 'layer "sum" (Eltwise): expected bottoms of one shape' in report["problems"][1]["reason"]


def test_a_net_without_an_input_shape(tmp_path):
    report = inspected(*write_net(tmp_path, 'input: "data"\n' + CONV))
    assert (report["inputs"], len(report["layers"])) == ({"data": None}, 1)
    assert "--input-shape" in report["problems"][0]["hint"]


def test_forks_are_recognised():
    expected = {"priorbox_faceboxes": "FaceBoxes", "detectionoutput_refinedet": "RefineDet", "bn_four_blobs": "PSPNet"}
    for case, fork in {**expected, "upsample_unpool_scale": "SegNet", "axpy_4d": "SENet"}.items():
        assert fork in inspected(CONFORMANCE / "forks" / case / "deploy.prototxt")["fork_evidence"]
