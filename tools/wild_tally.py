"""Converts public prototxts with random weights, loads each model in onnxruntime, and prints the tally.

    python tools/wild_tally.py --download build/samples/wild build/samples/tail

A folder's name chooses its index in tools/samples. A file that is refused is tried again with each dialect that the
error names, and with no other option. The exit status is 1 after a traceback or a wrong shape, if a file is missing or
has changed, or if too few of the files that declare an input convert.
"""

import argparse
import re
import sys
import tempfile
import traceback
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sample_files import GITHUB, INDEXES, Sample, obtain, read_index

import caffe2onnx

LEAST_SHARES = {"wild": 0.92, "tail": 20 / 43}


@dataclass(frozen=True)
class Outcome:
    reason: str = ""
    is_fault: bool = False
    """Not a refusal, but a fault of the converter's."""
    dialect: str | None = None


def wrong_shapes(sample: Sample, shapes: Mapping[str, Sequence[object]]) -> list[str]:
    """For a count that depends on the data, Caffe's placeholder is 1."""
    found = {name: [size if isinstance(size, int) else 1 for size in shape] for name, shape in shapes.items()}
    return [
        f"{name} is {found.get(name, 'missing')}, and {shape} in Caffe"
        for name, shape in sample.caffe_shapes.items()
        if found.get(name) != shape
    ]


def convert(prototxt: Path, model: Path) -> str | None:
    """Returns the dialect that it took. If none helps, the first refusal stands."""
    try:
        caffe2onnx.convert_to_file(prototxt, output=model, random_weights=True)
    except caffe2onnx.Error as error:
        for dialect in dict.fromkeys(re.findall(r"--dialect ([a-z0-9][\w.-]*\w)", str(error))):
            with suppress(caffe2onnx.Error):
                caffe2onnx.convert_to_file(prototxt, output=model, random_weights=True, dialects=[dialect])
                return dialect
        raise
    return None


def attempt(sample: Sample) -> Outcome:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        model = Path(folder) / "model.onnx"
        try:
            try:
                dialect = convert(sample.path, model)
            except caffe2onnx.Error as error:
                reason = error.reason.removeprefix(f"{sample.path}: ")
                return Outcome(_kind_of(reason), is_fault=bool(sample.caffe_shapes))
            outputs = caffe2onnx.session(model, provider="cpu").get_outputs()
        except Exception:
            return Outcome(traceback.format_exc(), is_fault=True)
    wrong = wrong_shapes(sample, {output.name: output.shape for output in outputs})
    return Outcome("; ".join(wrong), bool(wrong), dialect)


def _kind_of(reason: str) -> str:
    """Without the file, line and layer, so that like reasons fall together."""
    if types := re.findall(r'^  "(.+?)" in ', reason, re.MULTILINE):
        return f"not supported: {', '.join(types)}"
    return re.sub(r'^line \d+: |(?<=layer) ".*?"| on line \d+', "", reason)


def report(title: str, outcomes: Sequence[tuple[Sample, Outcome]]) -> float:
    """Returns the share that converted."""
    groups: dict[Outcome, list[Path]] = defaultdict(list)
    for sample, outcome in outcomes:
        if outcome != Outcome():
            groups[outcome].append(sample.path)
    converted = [outcome for _, outcome in outcomes if not outcome.reason]
    share, with_dialect = len(converted) / len(outcomes), sum(bool(outcome.dialect) for outcome in converted)
    print(f"{title}: {len(converted)} of {len(outcomes)} convert and load ({share:.1%}), {with_dialect} with a dialect")
    for outcome, paths in sorted(groups.items(), key=lambda group: -len(group[1])):
        reason = outcome.reason or f"converts with --dialect {outcome.dialect}"
        print(f"{len(paths):5}  FAULT: {reason}" if outcome.is_fault else f"{len(paths):5}  {reason}")
        for path in paths:
            print(f"         {path.parent.name}/{path.name}")
    return share


def tally(name: str, samples: Sequence[Sample], jobs: int) -> bool:
    """Returns whether the result is good enough."""
    with ProcessPoolExecutor(jobs) as pool:
        outcomes = list(zip(samples, pool.map(attempt, samples), strict=True))
    share = report(f"{name}, files that declare an input", [pair for pair in outcomes if pair[0].declares_input])
    if others := [pair for pair in outcomes if not pair[0].declares_input]:
        report(f"{name}, other files", others)
    if known := [outcome for sample, outcome in outcomes if sample.caffe_shapes]:
        print(f"{name}, Caffe's output shapes: met in {sum(not x.reason for x in known)} of {len(known)} files")
    return share >= LEAST_SHARES.get(name, 0) and not any(outcome.is_fault for _, outcome in outcomes)


def gather(samples: Sequence[Sample], server: str | None) -> bool:
    """Returns whether every file is at hand, since a figure for some of them would be another figure."""
    is_complete = True
    for sample in samples:
        try:
            obtain(sample, server)
        except caffe2onnx.Error as error:
            print(f"error: {error.reason}", file=sys.stderr)
            is_complete = False
    return is_complete


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", help="each named wild or tail")
    parser.add_argument("--download", action="store_true", help="get the files that a folder lacks")
    parser.add_argument("--server", default=GITHUB, help="serves REPOSITORY/COMMIT/PATH (default: %(default)s)")
    parser.add_argument("--indexes", type=Path, default=INDEXES, help="a folder of NAME.tsv (default: tools/samples)")
    parser.add_argument("--jobs", type=int, default=2, help="how many files to work on at a time")
    arguments = parser.parse_args()
    try:
        sets = {x.name: read_index(arguments.indexes / f"{x.name}.tsv", x) for x in arguments.folders}
    except caffe2onnx.Error as error:
        parser.error(f"a folder must be named after an index. {error}")
    server = arguments.server.rstrip("/") if arguments.download else None
    if not gather([sample for samples in sets.values() for sample in samples], server):
        return 1
    results = [tally(name, samples, arguments.jobs) for name, samples in sets.items()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
