"""The cases recorded from the rarer forks, in each way that a model can run."""

import pytest

import caffe2onnx
from caffe2onnx.options import OLDEST_OPSET
from cases import CONFORMANCE, case_folders, case_options
from forks.checking import notes_for
from running import MODES, check_case, newest_opset

CASES = case_folders(CONFORMANCE / "tail")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("folder", CASES)
def test_matches_its_fork(folder, mode):
    check_case(folder, mode)


@pytest.mark.parametrize("opset", [OLDEST_OPSET, newest_opset()])
@pytest.mark.parametrize("folder", CASES)
def test_matches_at_both_ends_of_the_opsets(folder, opset):
    check_case(folder, "function bodies", opset=opset)


@pytest.mark.parametrize("folder", CASES)
def test_matches_with_every_size_open_or_refuses(folder):
    try:
        check_case(folder, dynamic="all")
    except caffe2onnx.Error as error:
        assert "pins the size" in str(error)


@pytest.mark.parametrize("folder", [case for case in CASES if case_options(*case.values)])
def test_a_plain_conversion_names_the_options_that_a_case_needs(folder):
    try:
        said = notes_for((folder / "deploy.prototxt", folder / "weights.caffemodel"))
    except caffe2onnx.Error as error:
        said = f"{error} {error.hint}"
    options = case_options(folder)
    fields = [key.rpartition(".")[2] for key in options.get("overrides", {})]
    for name in [*options.get("dialects", []), *fields]:
        assert name in said
