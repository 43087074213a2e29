"""Every case recorded from real Caffe and its forks, in each way that a model can run."""

import pytest

from caffe2onnx.options import OLDEST_OPSET
from cases import CONFORMANCE, ZOO, case_folders
from running import MODES, check_case, newest_opset

SMALL = case_folders(CONFORMANCE / "core") + case_folders(CONFORMANCE / "forks")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("folder", SMALL + case_folders(ZOO))
def test_matches_caffe(folder, mode):
    model = check_case(folder, mode)
    if mode == "portable":
        assert not model.functions
        assert {node.domain for node in model.graph.node} == {""}


@pytest.mark.parametrize("opset", [OLDEST_OPSET, newest_opset()])
@pytest.mark.parametrize("folder", SMALL)
def test_matches_at_both_ends_of_the_opsets(folder, opset):
    model = check_case(folder, "function bodies", opset=opset)
    assert model.opset_import[0].version == opset


@pytest.mark.parametrize("folder", SMALL)
def test_matches_without_folding(folder):
    check_case(folder, optimize=False)
