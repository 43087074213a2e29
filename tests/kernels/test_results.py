"""The kernels against recorded results, and against plain NumPy statements of the operators."""

import numpy as np
import pytest

from cases import assert_matches
from kernels import plain, random_nodes
from kernels.nodes import NONE, Node, recorded_nodes, size
from kernels.sessions import run


def assert_like_plain(node):
    for got, want in zip(run(node), plain.run(node), strict=True):
        assert got.shape == want.shape, node
        if node.op == "PriorBox":
            np.testing.assert_array_equal(got, want, strict=True, err_msg=repr(node))
        elif node.op == "DetectionOutput":
            np.testing.assert_array_equal(got[..., :3], want[..., :3], err_msg=repr(node))
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6 * np.abs(want).max(), err_msg=repr(node))


@pytest.mark.parametrize(("node", "outputs"), [pytest.param(*case, id=name) for name, *case in recorded_nodes()])
def test_recorded_results(node, outputs):
    for got, want in zip(run(node), outputs, strict=True):
        assert_matches(got, want)


@pytest.mark.parametrize(
    ("make", "count"),
    [
        (random_nodes.prior_box, 40),
        (random_nodes.detection_output, 200),
        (random_nodes.region, 60),
        (random_nodes.yolo_box, 40),
    ],
)
def test_random_nodes(make, count):
    for seed in range(count):
        assert_like_plain(make(np.random.default_rng(seed)))


@pytest.mark.parametrize("seed", range(12))
def test_detection_among_many_priors(seed):
    node = random_nodes.detection_output(np.random.default_rng(seed), priors=9001, classes=3)
    assert_like_plain(node.with_attributes(top_k=300, confidence_threshold=0.01))


@pytest.mark.parametrize("overlap", [1e-6, 0.1, 0.4, 0.8])
def test_region_among_enough_boxes_for_an_index(overlap):
    node = random_nodes.large_region(np.random.default_rng(3))
    assert_like_plain(node.with_input(0, node.inputs[0][:1]).with_attributes(nms_threshold=overlap))


def test_region_with_more_overlaps_than_the_index_remembers():
    """Every box covers most of the picture, so each class keeps one, which suppresses all the others."""
    x = np.random.default_rng(0).uniform(0.4, 0.6, (1, 5 + 600, 20, 20)).astype(np.float32)
    x[0, 4] = 1
    attributes = {"anchors": [200.0, 200.0], "classes": 600, "new_coords": 1, "class_activation": NONE}
    [rows] = run(Node("Region", [x, size(20, 20)], attributes | {"nms_threshold": 0.1}))
    scores = x[0, 5:].reshape(600, -1).T
    is_first_best = np.arange(400)[:, None] == scores.argmax(axis=0)
    np.testing.assert_array_equal(rows[0, :, 5:], np.where(is_first_best, scores, 0))


def separate_boxes(scores, **attributes):
    """A detection among priors that do not touch, the i-th of which starts at x = i."""
    scores = np.float32(scores)
    corners = np.float32([(at, 0, at + 0.5, 1) for at in range(len(scores))]).ravel()
    inputs = [np.zeros((1, corners.size), np.float32), scores.reshape(1, -1), np.stack([corners, corners])[None]]
    return Node("DetectionOutput", inputs, {"num_classes": scores.shape[1], "background_label_id": -1} | attributes)


def test_ties_go_to_the_lower_label_and_then_the_lower_prior():
    [rows] = run(separate_boxes([[0.5, 0.5], [0.5, 0.9], [0.5, 0.5]], keep_top_k=3))
    assert rows[0, 0, :, [1, 3]].T.tolist() == [[0, 0], [0, 1], [1, 1]]


def test_nan_is_never_a_candidate_and_zeros_of_either_sign_tie():
    [rows] = run(separate_boxes([[np.nan], [-0.0], [-np.inf], [0.0], [np.inf]]))
    assert rows[0, 0, :, 3].tolist() == [4, 1, 3]


@pytest.mark.parametrize("limit", [{"top_k": 0}, {"keep_top_k": 0}, {"confidence_threshold": np.inf}])
def test_nothing_found_gives_an_unclipped_placeholder(limit):
    [rows] = run(separate_boxes([[0.5], [np.inf]], clip=1, **limit))
    assert rows.tolist() == [[[[0, -1, -1, -1, -1, -1, -1]]]]


def test_exponential_is_within_one_unit_in_the_last_place():
    powers = np.float32([*np.linspace(-87.3, 88.3, 200_001), -110, -1e30, 89, 1e30, np.inf, -np.inf, np.nan])
    x = np.zeros((1, 6, 1, powers.size), np.float32)
    x[0, 2, 0] = powers
    [rows] = run(Node("Region", [x, size(1, 1)], {"anchors": [1.0, 1.0], "classes": 1, "class_activation": NONE}))
    with np.errstate(over="ignore"):
        want = np.exp(powers.astype(np.float64)).astype(np.float32)
    np.testing.assert_array_max_ulp(rows[0, :-1, 2], want[:-1], maxulp=1)
    assert np.isnan(rows[0, -1, 2])


def test_float16_priors_round_like_numpy():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    midpoints = (halves + np.append(halves[1:], np.float32(65536))) / 2
    values = np.concatenate([halves, midpoints, np.nextafter(midpoints, 0), np.nextafter(midpoints, 1e9), [1e9]])
    table = np.zeros((values.size, 6), np.float32)
    table[:, 2], table[:, 3] = values, -values
    node = Node("PriorBox", [size(1, 1), size(1, 1), np.ones(4, np.float16)], {"boxes": table.ravel().tolist()})
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(run(node)[0][0, 0].reshape(-1, 4)[:, :2], table[:, 2:4].astype(np.float16))
