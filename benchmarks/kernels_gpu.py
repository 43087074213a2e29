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
from importlib.util import find_spec
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import kernel_workloads as workloads

from kernels import plain
from kernels.harness import Harness, KernelError
from kernels.nodes import Node

ROOT = Path(__file__).resolve().parents[1]
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")


def build_harness(folder: Path) -> Path:
    options = ["-DCAFFE2ONNX_CUDA=ON", "-DCAFFE2ONNX_TESTS=ON"]
    subprocess.run(["cmake", "-S", ROOT / "custom_ops", "-B", folder, *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", "harness", "--parallel", str(os.cpu_count())], check=True)
    return folder / "tests" / "libharness.so"


def compare_devices(library: Path, cases: int, *launcher: str) -> None:
    script = [sys.executable, "-m", "kernels.compare_devices", str(library), f"--seeds={cases}", f"--fuzz={cases}"]
    subprocess.run([*launcher, *script], cwd=ROOT / "tests", check=True)


def torchvision_seconds(node: Node, rows: np.ndarray, runs: int, device: str = "cuda") -> float:
    """batched_nms alone, an image at a time as torchvision's SSD calls it. Decoding and top_k are done beforehand."""
    import torch
    from torchvision.ops import batched_nms

    given = node.attributes
    corners, variances = node.inputs[2].reshape(2, -1, 4)
    images = []
    for locations, flat_scores in zip(*node.inputs[:2], strict=True):
        boxes = plain.decoded(corners, locations.reshape(-1, 4) * variances, given["code_type"])
        scores = flat_scores.reshape(len(boxes), -1)[:, 1:]
        best = np.argpartition(-scores, given["top_k"], axis=0)[: given["top_k"]]
        rank, labels = np.nonzero(np.take_along_axis(scores, best, axis=0) > given["confidence_threshold"])
        priors = best[rank, labels]
        images.append([torch.tensor(array, device=device) for array in (boxes[priors], scores[priors, labels], labels)])

    seconds = np.inf
    for _ in range(runs):
        start = time.perf_counter()
        kept = [batched_nms(*image, given["nms_threshold"])[: given["keep_top_k"]] for image in images]
        kept[-1].cpu()  # Waits for the device.
        seconds = min(seconds, time.perf_counter() - start)
    kept_scores = torch.cat([image[1][at] for image, at in zip(images, kept, strict=True)]).cpu().numpy()
    # torchvision shifts each class's boxes apart, and the rounding of that can tip an overlap that is on the edge.
    if np.isin(kept_scores, rows[..., 2]).mean() < 0.99:
        sys.exit("torchvision disagrees with our kernel")
    return seconds


def print_times(harness: Harness, batches: list[int], runs: int) -> None:
    nodes = {
        f"DetectionOutput {priors:,} x {classes}, batch {images}": workloads.detection(priors, classes, images)
        for priors, classes in workloads.SSD_SIZES
        for images in batches
    } | {f"Region {name}": node for name, node in workloads.regions().items()}
    print("\n| Milliseconds | CUDA | CPU, one thread | torchvision | Against torchvision |\n|---|---|---|---|---|")
    for name, node in nodes.items():
        ([got], on_gpu), ([want], on_cpu) = (harness.run(node, device, runs) for device in ("cuda", "cpu"))
        np.testing.assert_array_equal(got, want, err_msg=name)
        peer = ["absent", "absent"] if node.op == "DetectionOutput" else ["", ""]
        if node.op == "DetectionOutput" and find_spec("torchvision"):
            seconds = torchvision_seconds(node, got, runs)
            peer = [f"{1000 * seconds:.3g}", f"{seconds / on_gpu:.1f}x"]
        print(f"| {name} | {1000 * on_gpu:.3g} | {1000 * on_cpu:.3g} | {' | '.join(peer)} |", flush=True)


def check(library: Path, quick: bool) -> None:
    harness = Harness(library)
    harness.run(workloads.prior_box(1), "cuda")  # Without a GPU, this is the one place that fails.
    compare_devices(library, 10 if quick else 300)
    if shutil.which("compute-sanitizer") and not quick:
        for tool in SANITIZER_TOOLS:
            compare_devices(library, 30, "compute-sanitizer", f"--tool={tool}", "--error-exitcode=1")
    else:
        print("compute-sanitizer was NOT run:", "--quick leaves it out" if quick else "it is not on the PATH")
    print_times(harness, [1] if quick else [1, 32], 1 if quick else 30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harness", type=Path, help="an already built libharness.so")
    parser.add_argument("--quick", action="store_true", help="few cases, batch 1, one run, no compute-sanitizer")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            check(options.harness.resolve() if options.harness else build_harness(Path(folder)), options.quick)
    except (KernelError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
