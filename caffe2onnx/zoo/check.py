"""Converts one model of a manifest, and holds it against the NumPy reference and Caffe's recorded values."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from caffe2onnx.errors import Error
from caffe2onnx.validation.api import validate
from caffe2onnx.validation.array_files import read_arrays
from caffe2onnx.validation.report import Report
from caffe2onnx.zoo.manifest import RECORDING, Entry, in_folder
from caffe2onnx.zoo.reports import Outcome
from caffe2onnx.zoo.store import Absent, Store


def check_model(entry: Entry, store: Store, plugins: Sequence[Path] = ()) -> Outcome:
    """Whatever goes wrong, even a fault of ours, becomes this model's outcome, so that the others are still checked."""
    started = time.monotonic()
    try:
        outcome = _outcome(entry.name, _reports(entry, store.obtain(entry), plugins))
    except Absent as absence:
        outcome = Outcome(entry.name, "skipped", str(absence))
    except Error as error:
        outcome = Outcome(entry.name, "failed", str(error))
    except Exception as fault:
        outcome = Outcome(entry.name, "failed", f"caffe2onnx raised {type(fault).__name__}: {fault}")
    return replace(outcome, seconds=round(time.monotonic() - started, 3))


def _reports(entry: Entry, folder: Path, plugins: Sequence[Path]) -> Iterator[Report]:
    """Against the NumPy reference, and then against the recording."""
    recording, keywords = folder / RECORDING, {**in_folder(entry.options, folder), **entry.tolerance}
    validated = partial(
        validate, folder / entry.prototxt.name, folder / entry.weights.name, plugins=plugins, **keywords
    )
    if not recording.exists():
        yield validated(**in_folder(entry.preprocessing, folder))
        return
    # A recorded input has been preprocessed already.
    yield validated(inputs=recording)
    if not all(key.startswith("in/") for key in read_arrays(recording)):
        yield validated(against=recording)


def _outcome(name: str, reports: Iterator[Report]) -> Outcome:
    references, warnings = [], dict[str, None]()
    for reference, report in zip(("the NumPy reference", RECORDING), reports, strict=False):
        references += [reference] * any(check.status == "passed" for check in report.checks)
        warnings.update(dict.fromkeys(note.text for note in report.notes if note.is_warning))
        if not report.passed:
            return Outcome(name, "failed", report.summary, first_mismatch=report.first_mismatch, warnings=[*warnings])
    if not references:
        return Outcome(name, "skipped", "its layers have no reference, and it has no recording", warnings=[*warnings])
    return Outcome(name, "passed", f"agrees with {' and with '.join(references)}", warnings=[*warnings])
