"""Checks that the peers agree with the CPU kernels, then times them all on one thread and prints Markdown tables."""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from runtimes import in_onnxruntime  # isort: skip

import kernel_peers as peers
import kernel_workloads as workloads
from timing import INPUTS, Contestant, Row, Run, median_times, print_table, ratio, shown

from kernels.nodes import Node
from kernels.sessions import feed_of, model_of

SEEDS = range(INPUTS)


def our_kernel(node: Node) -> list[Run]:
    return [in_onnxruntime(model_of(node))]


def pass_over_scores(node: Node) -> list[Run]:
    return [lambda feed: feed["in1"].max()]


def contestant(implementation: Callable[[Node], list[Run]], nodes: list[Node]) -> Contestant:
    """The nodes differ in their inputs alone."""
    return Contestant(implementation(nodes[0]), [feed_of(node) for node in nodes])


def comparable_rows(node: Node, output: np.ndarray) -> np.ndarray:
    """Detections lose the peers' padding, and come in one order."""
    rows = output.reshape(-1, output.shape[-1])
    if node.op != "DetectionOutput":
        return rows
    ended = np.logical_or.accumulate((rows[:, 0] < 0) | (rows[:, 2] == 0))
    rows = rows[~ended]
    return rows[np.lexsort((rows[:, 3], rows[:, 2], rows[:, 1]))]


def require_agreement(peer: Callable[[Node], list[Run]], node: Node) -> None:
    want, *results = (comparable_rows(node, run(feed_of(node))[0]) for run in our_kernel(node) + peer(node))
    if not all(got.shape == want.shape and np.allclose(got, want, rtol=1e-4, atol=1e-5) for got in results):
        sys.exit(f"{peer.__name__} disagrees with our kernel on {node}")


def detection_row(name: str, nodes: list[Node], before_each_call: Callable[[], object] | None = None) -> Row:
    for peer in peers.DETECTION_PEERS.values():
        require_agreement(peer, nodes[0])
    implementations = [our_kernel, pass_over_scores, *peers.DETECTION_PEERS.values()]
    contestants = [contestant(each, nodes) for each in implementations]
    contestants.insert(1, contestant(peers.onnxruntime_copy, [workloads.detection(priors=1, classes=2)]))
    times = median_times(contestants, before_each_call=before_each_call)
    ours, _, _, opencv, *others = times
    return [name, *map(shown, times), ratio(opencv, ours), ratio(min(opencv, *others), ours)]


def detection_rows() -> Iterator[Row]:
    columns = ["Ours", "Empty call", "One pass", *peers.DETECTION_PEERS]
    yield ["DetectionOutput", *columns, "Against OpenCV", "Against the fastest"]
    variants = {"every score passes": {"confidence_threshold": 0.0}, "`keep_top_k` -1": {"keep_top_k": -1}}
    for priors, classes in workloads.SSD_SIZES:
        size = f"{priors:,} x {classes}"
        nodes = [workloads.detection(priors, classes, seed=seed) for seed in SEEDS]
        yield detection_row(size, nodes)
        yield detection_row(f"{size}, after other work", nodes, peers.convolutions())
        for variant, changes in variants.items():
            yield detection_row(f"{size}, {variant}", [node.with_attributes(**changes) for node in nodes])


def region_rows() -> Iterator[Row]:
    yield ["Region", "Ours", "Floor", "OpenCV 4", "Against OpenCV"]
    by_seed = [workloads.regions(seed) for seed in SEEDS]
    for name in by_seed[0]:
        nodes = [regions[name] for regions in by_seed]
        require_agreement(peers.opencv_region, nodes[0])
        implementations = [our_kernel, peers.onnxruntime_copy, peers.opencv_region]
        ours, floor, opencv = median_times([contestant(each, nodes) for each in implementations])
        yield [name, shown(ours), shown(floor), shown(opencv), ratio(opencv, ours)]


def prior_box_rows() -> Iterator[Row]:
    """PriorBox reads nothing but sizes, so here alone one input is repeated."""
    yield ["PriorBox", "Ours", "A copy of its output", "Against the copy"]
    for side in (38, 64, 160):
        node = workloads.prior_box(side)
        (priors,) = our_kernel(node)[0](feed_of(node))
        copier = contestant(peers.onnxruntime_copy, [node.with_input(0, priors)])
        ours, copy = median_times([contestant(our_kernel, [node]), copier])
        yield [f"{side}x{side}x4", shown(ours), shown(copy), ratio(copy, ours)]


def growth_row(name: str, small_nodes: list[Node], large_nodes: list[Node]) -> Row:
    small, large = median_times([contestant(our_kernel, small_nodes), contestant(our_kernel, large_nodes)])
    return [name, shown(small), shown(large), ratio(large, small)]


def growth_rows() -> Iterator[Row]:
    yield ["Growth", "Time", "With ten times as many", "Ratio"]
    priors, classes = workloads.SSD_SIZES[0]
    singles = [workloads.detection(priors, classes, seed=seed) for seed in SEEDS]
    more_priors = [workloads.detection(10 * priors, classes, seed=seed) for seed in SEEDS]
    yield growth_row(f"DetectionOutput, {priors:,} x {classes}: priors", singles, more_priors)
    more_images = [workloads.detection(priors, classes, images=10, seed=seed) for seed in SEEDS]
    yield growth_row(f"DetectionOutput, {priors:,} x {classes}: images", singles, more_images)
    small = [workloads.crowded_regions((13, 13), seed) for seed in SEEDS]
    large = [workloads.crowded_regions((26, 65), seed) for seed in SEEDS]
    for name in small[0]:
        yield growth_row(f"Region, {name}: boxes", [nodes[name] for nodes in small], [nodes[name] for nodes in large])


TABLES = {"detection": detection_rows, "region": region_rows, "priors": prior_box_rows, "growth": growth_rows}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TABLES, help="print one table")
    only = parser.parse_args().only
    print("Times in milliseconds.\n")
    for table in [only] if only else TABLES:
        print_table(TABLES[table]())
