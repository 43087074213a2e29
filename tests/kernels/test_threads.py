"""Results do not depend on onnxruntime's thread pool, or on other calls of the same session."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kernels import plain, random_nodes
from kernels.nodes import size
from kernels.sessions import feed_of, run, session_of


@pytest.mark.parametrize("make", [random_nodes.detection_output, random_nodes.region, random_nodes.yolo_box])
def test_concurrent_runs_on_a_thread_pool(make):
    nodes = (make(np.random.default_rng(seed)) for seed in range(12))
    for node in (node for node in nodes if len(node.inputs[0]) > 1):
        session, want = session_of(node, threads=3), run(node)
        with ThreadPoolExecutor(4) as pool:
            for got in pool.map(session.run, [None] * 8, [feed_of(node)] * 8):
                np.testing.assert_equal(got, want)


def test_prior_cache_under_concurrent_runs_at_more_shapes_than_it_holds():
    rng = np.random.default_rng(0)
    base = random_nodes.prior_box(rng)
    shapes = [
        base.with_input(0, size(*grid)).with_input(1, size(*image))
        for grid in ((9, 9), (9, 20), (20, 9), (1, 81))
        for image in ((50, 50), (50, 70), (70, 50))
    ]
    variances = base.inputs[2]
    nodes = [shapes[at].with_input(2, rng.permutation(variances)) for at in rng.integers(len(shapes), size=400)]
    session = session_of(base)
    with ThreadPoolExecutor(4) as pool:
        for node, got in zip(nodes, pool.map(lambda node: session.run(None, feed_of(node)), nodes), strict=True):
            np.testing.assert_equal(got, plain.run(node))
