"""Converts a folder of public prototxts with random weights, loads each model in onnxruntime, and prints the tally.

The folder's index.tsv lists the files, whether each declares an input, and Caffe's output shapes where they are known.
The exit status is 1 after a traceback or a wrong shape, or if too few of the files that declare an input convert.
"""

import argparse
import csv
import json
import re
import sys
import tempfile
import traceback
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import caffe2onnx

LEAST_SHARE = 0.92
# The converter refuses to guess what HED's Crop layers mean.
_DIALECTS = {"s9xie/hed": ["auto-crop"]}


@dataclass(frozen=True)
class Entry:
    path: Path
    declares_input: bool
    options: dict[str, Any]
    caffe_shapes: dict[str, list[int]]


@dataclass(frozen=True)
class Outcome:
    reason: str = ""
    is_fault: bool = False
    """Not a refusal, but a fault of the converter's."""


def read_index(folder: Path) -> list[Entry]:
    with (folder / "index.tsv").open(encoding="utf-8", newline="") as file:
        return [
            Entry(
                folder / row["file"],
                row["declares_input"] == "yes",
                {"random_weights": True, "dialects": _DIALECTS.get(row["repo"])},
                json.loads(row["caffe_outputs"] or "{}"),
            )
            for row in csv.DictReader(file, delimiter="\t")
        ]


def wrong_shapes(entry: Entry, shapes: Mapping[str, Sequence[object]]) -> list[str]:
    """For a count that depends on the data, Caffe's placeholder is 1."""
    found = {name: [size if isinstance(size, int) else 1 for size in shape] for name, shape in shapes.items()}
    return [
        f"{name} is {found.get(name, 'missing')}, and {shape} in Caffe"
        for name, shape in entry.caffe_shapes.items()
        if found.get(name) != shape
    ]


def attempt(entry: Entry) -> Outcome:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        model = Path(folder) / "model.onnx"
        try:
            try:
                caffe2onnx.convert_to_file(entry.path, output=model, **entry.options)
            except caffe2onnx.Error as error:
                return Outcome(_kind_of(error.reason), is_fault=bool(entry.caffe_shapes))
            outputs = caffe2onnx.session(model, provider="cpu").get_outputs()
        except Exception:
            return Outcome(traceback.format_exc(), is_fault=True)
    wrong = wrong_shapes(entry, {output.name: output.shape for output in outputs})
    return Outcome("; ".join(wrong), is_fault=bool(wrong))


def _kind_of(reason: str) -> str:
    """Without the file, line and layer, so that like reasons fall together."""
    if types := re.findall(r'^  "(.+?)" in ', reason, re.MULTILINE):
        return f"not supported: {', '.join(types)}"
    return re.sub(r'^.*?\.prototxt: (line \d+: )?|(?<=layer) ".*?"| on line \d+', "", reason)


def report(title: str, outcomes: list[tuple[Entry, Outcome]]) -> float:
    """Returns the share that converted."""
    groups: dict[Outcome, list[Path]] = defaultdict(list)
    for entry, outcome in outcomes:
        groups[outcome].append(entry.path)
    converted = len(groups.pop(Outcome(), []))
    share = converted / max(len(outcomes), 1)
    print(f"{title}: {converted} of {len(outcomes)} convert and load ({share:.1%})")
    for outcome, paths in sorted(groups.items(), key=lambda group: -len(group[1])):
        print(f"{len(paths):5}  {'FAULT: ' * outcome.is_fault}{outcome.reason}")
        for path in paths:
            print(f"         {path.parent.name}/{path.name}")
    return share


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=2, help="how many files to work on at a time")
    arguments = parser.parse_args()
    entries = read_index(arguments.folder)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        outcomes = list(zip(entries, pool.map(attempt, entries), strict=True))
    share = report("Files that declare an input", [pair for pair in outcomes if pair[0].declares_input])
    report("Other files", [pair for pair in outcomes if not pair[0].declares_input])
    known = [outcome for entry, outcome in outcomes if entry.caffe_shapes]
    print(f"Caffe's output shapes: met in {known.count(Outcome())} of {len(known)} files")
    return int(share < LEAST_SHARE or any(outcome.is_fault for _, outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
