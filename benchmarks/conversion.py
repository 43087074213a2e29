"""Times whole conversions beside a copy of the weights, with their peak memory. Needs GNU time and 6 GB of disk."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from conversion_workloads import write_chain, write_past_two_gib, write_vgg16

from caffe2onnx import convert_to_file

OURS = [str(Path(sys.executable).with_name("caffe2onnx"))]
Command = Sequence[str | Path]


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s | {self.megabytes:.0f} MB"


def cost(command: Command) -> Cost:
    # GNU time starts the command from a small process; a child of this one would inherit its peak memory.
    with tempfile.NamedTemporaryFile("r") as report:
        started = time.perf_counter()
        subprocess.run(["time", "-f", "%M", "-o", report.name, *command], check=True, capture_output=True)
        return Cost(time.perf_counter() - started, int(report.read()) * 1024 / 1e6)


def best_costs(commands: Sequence[Command], scratch: Path, rounds: int) -> list[Cost]:
    """The commands take turns, to share any noise. Each finds the scratch folder empty and the disk idle."""
    costs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(rounds):
        for command, found in zip(commands, costs, strict=True):
            os.sync()
            found.append(cost(command))
            for output in scratch.iterdir():
                output.unlink()
    return [Cost(min(c.seconds for c in found), max(c.megabytes for c in found)) for found in costs]


def seconds_in_process(files: Sequence[Path], output: Path, repeats: int) -> float:
    """Start-up varies by about as much as a small net takes, so growth is timed without it."""
    prototxt, weights = files
    return min(
        timeit.repeat(
            lambda: convert_to_file(prototxt, weights, output=output), "gc.enable()", number=repeats, repeat=3
        )
    )


def main(folder: Path, peer_python: str | None) -> None:
    scratch = folder / "scratch"
    scratch.mkdir()
    output = scratch / "model.onnx"

    def convert(files: Sequence[Path]) -> Command:
        return [*OURS, "convert", *files, "-o", output]

    tiny = convert(write_chain(folder, layers=4))
    print("| Work | Time | Peak memory | Beyond start-up |\n|---|---|---|---|")
    help_cost, start_up = best_costs([[*OURS, "--help"], tiny], scratch, rounds=10)
    print(f"| `caffe2onnx --help` | {help_cost} | |\n| Start-up: converting 4 layers | {start_up} | |")
    for name, write, rounds in (("VGG-16", write_vgg16, 10), ("A net past 2 GiB", write_past_two_gib, 3)):
        prototxt, weights = write(folder)
        copy: Command = ["cp", "--reflink=never", weights, output]
        copied, start_up, ours = best_costs([copy, tiny, convert([prototxt, weights])], scratch, rounds)
        print(f"| {name} ({weights.stat().st_size / 1e6:,.0f} MB): `cp` of the weights | {copied} | |")
        print(f"| {name}: caffe2onnx | {ours} | {(ours.seconds - start_up.seconds) / copied.seconds:.1f}x `cp` |")
        if peer_python and write is write_vgg16:
            # -I keeps this project, which has the same module name, off the peer's path.
            peer = [peer_python, "-I", "-m", "caffe2onnx.convert", "--prototxt", prototxt, "--caffemodel", weights]
            (theirs,) = best_costs([[*peer, "--onnx", output]], scratch, rounds=1)
            print(f"| {name}: asiryan/caffe2onnx | {theirs} | {theirs.seconds / copied.seconds:.0f}x `cp` |")
        weights.unlink()
    chains = [write_chain(folder, layers) for layers in (1_000, 10_000)]
    start_up, small, large = best_costs([tiny, *map(convert, chains)], scratch, rounds=2)
    larger = (large.megabytes - start_up.megabytes) / (small.megabytes - start_up.megabytes)
    slower = 10 * seconds_in_process(chains[1], output, 1) / seconds_in_process(chains[0], output, 10)
    print(f"| 1,000 layers | {small} | |")
    print(f"| 10,000 layers | {large} | {slower:.1f}x the time and {larger:.1f}x the memory of 1,000 |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="an interpreter that has asiryan's converter installed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), arguments.peer_python)
