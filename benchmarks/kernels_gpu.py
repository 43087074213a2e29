"""Builds the CUDA kernels, checks them against the CPU's and under compute-sanitizer, and times them.

Needs a GPU, nvcc, CMake and NumPy; onnxruntime and the network are not used.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import kernel_workloads as workloads

from kernels import plain
from kernels.harness import Harness, KernelError
from kernels.nodes import Node

ROOT = Path(__file__).resolve().parents[1]
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
STEPS = ("compare", "sanitize", "time")


class Effort(NamedTuple):
    compared_cases: int
    sanitized_cases: int
    batches: tuple[int, ...]
    input_sets: int
    runs: int


FULL = Effort(compared_cases=300, sanitized_cases=30, batches=(1, 32), input_sets=16, runs=160)
QUICK = Effort(compared_cases=10, sanitized_cases=0, batches=(1,), input_sets=1, runs=1)


def build_harness(folder: Path) -> Path:
    options = ["-DCAFFE2ONNX_CUDA=ON", "-DCAFFE2ONNX_TESTS=ON"]
    subprocess.run(["cmake", "-S", ROOT / "custom_ops", "-B", folder, *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", "harness", "--parallel", str(os.cpu_count())], check=True)
    return folder / "tests" / "libharness.so"


def compare_devices(library: Path, cases: int, *launcher: str) -> None:
    script = [sys.executable, "-m", "kernels.compare_devices", str(library), f"--seeds={cases}", f"--fuzz={cases}"]
    subprocess.run([*launcher, *script], cwd=ROOT / "tests", check=True)


def sanitize(library: Path, cases: int) -> None:
    if not cases or not shutil.which("compute-sanitizer"):
        print("compute-sanitizer was NOT run:", "it is not on the PATH" if cases else "--quick leaves it out")
        return
    for tool in SANITIZER_TOOLS:
        compare_devices(library, cases, "compute-sanitizer", f"--tool={tool}", "--error-exitcode=1")


def detection_batches(priors: int, classes: int, images: int, sets: int) -> list[Node]:
    """Each batch is another draw from one pool of images, which keeps the time to make them short."""
    pool = workloads.detection(priors, classes, images + sets - 1)
    locations, scores, _ = pool.inputs
    return [
        pool.with_input(0, locations[first : first + images]).with_input(1, scores[first : first + images])
        for first in range(sets)
    ]


def with_shuffled_cells(region: Node, seed: int) -> Node:
    """Another input of the same distribution: each channel's values change places."""
    x = region.inputs[0]
    planes = np.random.default_rng(seed).permuted(x.reshape(*x.shape[:2], -1), axis=2)
    return region.with_input(0, planes.reshape(x.shape))


def timed_workloads(effort: Effort) -> Iterator[tuple[str, list[Node]]]:
    for priors, classes in workloads.SSD_SIZES:
        for images in effort.batches:
            name = f"DetectionOutput {priors:,} x {classes}, batch {images}"
            yield name, detection_batches(priors, classes, images, effort.input_sets)
    for name, region in workloads.regions().items():
        yield f"Region {name}", [with_shuffled_cells(region, seed) for seed in range(effort.input_sets)]


def candidates_of(node: Node, image: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boxes, scores and labels that reach suppression."""
    given = node.attributes
    corners, variances = node.inputs[2].reshape(2, -1, 4)
    boxes = plain.decoded(corners, node.inputs[0][image].reshape(-1, 4) * variances, given["code_type"])
    scores = node.inputs[1][image].reshape(len(boxes), -1)[:, 1:]
    best = np.argpartition(-scores, given["top_k"], axis=0)[: given["top_k"]]
    rank, labels = np.nonzero(np.take_along_axis(scores, best, axis=0) > given["confidence_threshold"])
    priors = best[rank, labels]
    return boxes[priors], scores[priors, labels], labels


def torchvision_seconds(nodes: list[Node], last_rows: np.ndarray) -> float:
    """batched_nms alone, an image at a time as torchvision's SSD calls it. Decoding and top_k are done beforehand."""
    import torch
    from torchvision.ops import batched_nms

    given, images = nodes[0].attributes, len(nodes[0].inputs[0])
    pool = [candidates_of(node, 0) for node in nodes] + [candidates_of(nodes[-1], at) for at in range(1, images)]
    pool = [[torch.tensor(array, device="cuda") for array in image] for image in pool]
    seconds = []
    for first in range(len(nodes)):
        batch = pool[first : first + images]
        start = time.perf_counter()
        kept = [batched_nms(*image, given["nms_threshold"])[: given["keep_top_k"]] for image in batch]
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    kept_scores = torch.cat([image[1][at] for image, at in zip(batch, kept, strict=True)]).cpu().numpy()
    # torchvision shifts each class's boxes apart, and the rounding of that can tip an overlap that is on the edge.
    if np.isin(kept_scores, last_rows[..., 2]).mean() < 0.99:
        sys.exit("torchvision disagrees with our kernel")
    return median(seconds)


def print_times(harness: Harness, effort: Effort) -> None:
    print("\n| Milliseconds | CUDA | CPU, one thread | torchvision | Against torchvision |\n|---|---|---|---|---|")
    for name, nodes in timed_workloads(effort):
        [rows] = harness.run(nodes[-1], "cuda")
        np.testing.assert_array_equal(rows, harness.run(nodes[-1], "cpu")[0], err_msg=name)
        on_gpu = median(harness.seconds(nodes, "cuda", effort.runs))
        on_cpu = median(harness.seconds(nodes, "cpu", effort.runs))
        if nodes[0].op != "DetectionOutput":
            peer = " | "
        elif find_spec("torchvision"):
            seconds = torchvision_seconds(nodes, rows)
            peer = f"{1000 * seconds:.3g} | {seconds / on_gpu:.1f}x"
        else:
            peer = "absent | absent"
        print(f"| {name} | {1000 * on_gpu:.3g} | {1000 * on_cpu:.3g} | {peer} |", flush=True)


def check(library: Path, steps: list[str], effort: Effort) -> None:
    harness = Harness(library)
    harness.run(workloads.prior_box(1), "cuda")  # Without a GPU, this is the one place that fails.
    if "compare" in steps:
        compare_devices(library, effort.compared_cases)
    if "sanitize" in steps:
        sanitize(library, effort.sanitized_cases)
    if "time" in steps:
        print_times(harness, effort)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harness", type=Path, help="an already built libharness.so")
    parser.add_argument("--quick", action="store_true", help="few cases, batch 1, one run, no compute-sanitizer")
    parser.add_argument("--only", choices=STEPS, nargs="+", default=STEPS, help="leave the other steps out")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            library = options.harness.resolve() if options.harness else build_harness(Path(folder))
            check(library, options.only, QUICK if options.quick else FULL)
    except (KernelError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
