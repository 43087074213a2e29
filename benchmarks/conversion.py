"""Times whole conversions beside a copy of the weights, with their peak memory. Needs GNU time and 6 GB of disk."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from conversion_workloads import write_chain, write_past_two_gib, write_vgg16
from timing import Row, print_table, ratio, shown

from caffe2onnx import convert_to_file

OURS = [sys.executable, "-m", "caffe2onnx"]
ROUNDS = 5
Command = Sequence[str | Path]
WriteNet = Callable[[int], list[Path]]
"""Writes a net with the weights of a seed, always to the same two paths."""


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def cells(self) -> Row:
        return [shown(self.seconds), shown(self.megabytes)]


def cost(command: Command) -> Cost:
    # GNU time starts the command from a small process; a child of this one would inherit its peak memory.
    with tempfile.NamedTemporaryFile("r") as report:
        started = time.perf_counter()
        subprocess.run(["time", "-f", "%M", "-o", report.name, *command], check=True, capture_output=True)
        return Cost(time.perf_counter() - started, int(report.read()) * 1024 / 1e6)


def median_costs(commands: dict[str, Command], write_net: WriteNet, output: Path) -> dict[str, Cost]:
    """The commands take turns, on new weights in each round. Each finds the output's folder empty and the disk idle."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for seed in range(ROUNDS):
        write_net(seed)
        for name, command in commands.items():
            os.sync()
            costs[name].append(cost(command))
            for written in output.parent.iterdir():
                written.unlink()
    return {name: Cost(*map(statistics.median, zip(*found, strict=True))) for name, found in costs.items()}


def our_command(files: Sequence[Path], output: Path) -> Command:
    return [*OURS, "convert", *files, "-o", output]


def peer_command(python: str, files: Sequence[Path], output: Path) -> Command:
    # -I keeps this project, which has the same module name, off the peer's path.
    return [
        python,
        "-I",
        "-m",
        "caffe2onnx.convert",
        "--prototxt",
        files[0],
        "--caffemodel",
        files[1],
        "--onnx",
        output,
    ]


def rows_against_copy(net: str, write_net: WriteNet, output: Path, peer_python: str | None = None) -> Iterator[Row]:
    files = write_net(0)
    weights = files[1]
    commands = {"`cp`": ["cp", "--reflink=never", weights, output], "caffe2onnx": our_command(files, output)}
    if peer_python:
        commands["asiryan/caffe2onnx"] = peer_command(peer_python, files, output)
    costs = median_costs(commands, write_net, output)
    for name, found in costs.items():
        work = f"{net} ({weights.stat().st_size / 1e6:,.0f} MB): {name}"
        yield [work, *found.cells(), ratio(found.seconds, costs["`cp`"].seconds)]
    weights.unlink()


def process_rows(folder: Path, output: Path, peer_python: str | None) -> Iterator[Row]:
    yield ["Whole process", "Seconds", "Peak memory, MB", "Time against `cp`"]
    write_small = partial(write_chain, folder, layers=4)
    small = {
        "`caffe2onnx --help`": [*OURS, "--help"],
        "Start-up: converting 4 layers": our_command(write_small(0), output),
    }
    for name, found in median_costs(small, write_small, output).items():
        yield [name, *found.cells(), ""]
    yield from rows_against_copy("VGG-16", partial(write_vgg16, folder), output, peer_python)
    yield from rows_against_copy("A net past 2 GiB", partial(write_past_two_gib, folder), output)


def seconds_in_process(files: Sequence[Path], output: Path) -> float:
    started = time.process_time()
    convert_to_file(*files, output=output)
    return time.process_time() - started


def growth_rows(folder: Path, output: Path) -> Iterator[Row]:
    """Start-up varies by about as much as a small net takes, so growth is timed without it."""
    yield ["Growth", "1,000 layers", "10,000 layers", "Ratio"]
    rounds = []
    for seed in range(ROUNDS):
        chains = [write_chain(folder, seed, layers) for layers in (1_000, 10_000)]
        rounds.append([seconds_in_process(files, output) for files in chains])
    small, large = map(statistics.median, zip(*rounds, strict=True))
    yield ["Seconds, without start-up", shown(small), shown(large), ratio(large, small)]
    small, large = (cost(our_command(files, output)).megabytes for files in chains)
    yield ["Peak memory of the process, MB", shown(small), shown(large), ratio(large, small)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="an interpreter that has asiryan's converter installed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as inputs, tempfile.TemporaryDirectory() as outputs:
        model = Path(outputs, "model.onnx")
        print_table(process_rows(Path(inputs), model, arguments.peer_python))
        print_table(growth_rows(Path(inputs), model))
