"""Checks that the peers agree with the CPU kernels, then times them all on one thread and prints Markdown tables."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import kernel_peers as peers
import kernel_workloads as workloads
from kernel_peers import Forms
from timing import Row, best_times, print_table, ratio, shown

from kernels.nodes import Node
from kernels.sessions import feed_of, session_of


def ours(node: Node) -> Forms:
    session, feed = session_of(node, arena=True), feed_of(node)
    return [lambda: session.run(None, feed)[0]]


def detections(output: np.ndarray) -> np.ndarray:
    """Without the peers' padding, and in one order."""
    rows = output.reshape(-1, 7)
    ended = np.logical_or.accumulate((rows[:, 0] < 0) | (rows[:, 2] == 0))
    rows = rows[~ended]
    return rows[np.lexsort((rows[:, 3], rows[:, 2], rows[:, 1]))]


def require_agreement(name: str, got: np.ndarray, want: np.ndarray) -> None:
    if got.shape != want.shape or not np.allclose(got, want, rtol=1e-4, atol=1e-5):
        sys.exit(f"{name} disagrees with our kernel")


def detection_rows() -> Iterator[Row]:
    yield ["DetectionOutput", "Ours", "Floor", *peers.DETECTION_PEERS, "Against OpenCV", "Against the fastest"]
    variants = {"": {}, ", every score passes": {"confidence_threshold": 0.0}, ", `keep_top_k` -1": {"keep_top_k": -1}}
    for variant, changes in variants.items():
        for priors, classes in workloads.SSD_SIZES:
            node = workloads.detection(priors, classes).with_attributes(**changes)
            kernel, others = ours(node), {name: peer(node) for name, peer in peers.DETECTION_PEERS.items()}
            for name, forms in others.items():
                for run in forms:
                    require_agreement(name, detections(run()), detections(kernel[0]()))
            times = own, _, *theirs = best_times([kernel, [node.inputs[1].max], *others.values()])
            yield [
                f"{priors:,} x {classes}{variant}",
                *map(shown, times),
                ratio(theirs[0], own),
                ratio(min(theirs), own),
            ]


def region_rows() -> Iterator[Row]:
    yield ["Region", "Ours", "Floor", "OpenCV 4", "Against OpenCV"]
    for name, node in workloads.regions().items():
        kernel, opencv = ours(node), peers.opencv_region(node)
        for run in opencv:
            require_agreement("OpenCV 4", run(), kernel[0]()[0])
        times = own, _, theirs = best_times([kernel, peers.onnxruntime_copy(node, node.inputs[0]), opencv])
        yield [name, *map(shown, times), ratio(theirs, own)]


def prior_box_rows() -> Iterator[Row]:
    yield ["PriorBox", "Ours", "A copy of its output", "Against the copy"]
    for side in (38, 64, 160):
        node = workloads.prior_box(side)
        kernel = ours(node)
        times = own, copy = best_times([kernel, peers.onnxruntime_copy(node, kernel[0]())])
        yield [f"{side}x{side}x4", *map(shown, times), ratio(copy, own)]


def in_turn(nodes: list[Node]) -> Forms:
    runs = [ours(node)[0] for node in nodes]
    return [lambda: [run() for run in runs]]


def growth_rows() -> Iterator[Row]:
    """The unit is the mean of ten different images, since one repeated image would stay in the cache."""
    yield ["DetectionOutput's growth", "Ten times the priors", "Ten times the batch"]
    for priors, classes in workloads.SSD_SIZES:
        singles = in_turn([workloads.detection(priors, classes, seed=seed) for seed in range(10)])
        larger = [ours(workloads.detection(10 * priors, classes)), ours(workloads.detection(priors, classes, 10))]
        ten, *grown = best_times([singles, *larger])
        yield [f"{priors:,} x {classes}", *(ratio(taken, ten / 10) for taken in grown)]


if __name__ == "__main__":
    print("Times in milliseconds.\n")
    for table in (detection_rows, region_rows, prior_box_rows, growth_rows):
        print_table(table())
