"""Runs the checks of one model, and says where it starts to diverge."""

import math
from collections.abc import Mapping
from dataclasses import replace

from caffe2onnx.caffe.net import Note
from caffe2onnx.conversion.plan import Plan, dialects_in_effect
from caffe2onnx.errors import Error, listed, quoted
from caffe2onnx.tensor import Array
from caffe2onnx.validation.compare import FP16_RTOL, RTOL
from caffe2onnx.validation.decisions import found_boxes
from caffe2onnx.validation.end_to_end import check_outputs
from caffe2onnx.validation.layer_by_layer import check_layers
from caffe2onnx.validation.onnx_file import OnnxFile
from caffe2onnx.validation.report import Check, Report
from caffe2onnx.validation.saved_blobs import check_saved
from caffe2onnx.validation.trial import Trial

# Rounding in one layer stays well under this share of the tolerance.
_SUSPICIOUS = 0.03
_DRIFT = (
    "each layer is right on its own. Either rounding adds up, as it does on input outside the range that the net "
    "was trained on (see --mean and --scale), or onnxruntime's optimizations change the result"
)
_NO_BOXES = (
    "nothing was detected, so this run proved little about the boxes; "
    "for that, give `caffe2onnx validate --input` a picture that has something to find"
)


def judge(
    plan: Plan,
    model: OnnxFile,
    inputs: Mapping[str, Array],
    *,
    saved: Mapping[str, Array] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Report:
    """Against the blobs `saved` from Caffe for these inputs, or else against the NumPy reference."""
    if not all(0 <= (tolerance or 0) < math.inf for tolerance in (rtol, atol)):
        raise Error("rtol and atol must be finite, and at least 0")
    trial = Trial(plan, model, inputs, (FP16_RTOL if model.is_half else RTOL) if rtol is None else rtol, atol)
    if rtol is None and model.is_half:
        trial.notes.append(Note(f"the model computes in float16, so rtol is {FP16_RTOL:g} rather than {RTOL:g}"))
    checks, blobs = check_layers(trial)
    if saved is not None:
        checks = check_saved(trial, saved, checks, blobs)
    elif blobs.keys() >= trial.net.producers().keys():
        checks += check_outputs(trial, checks, blobs)
    culprit = next((check for check in checks if check.status == "failed"), None)
    if culprit and culprit.is_output and saved is None:
        culprit = _source_of_drift(trial, culprit, checks)
    reference = "the NumPy reference" if saved is None else "Caffe's blobs"
    notes = trial.notes + _caveats(trial, checks, blobs)
    return Report(checks, culprit, reference, trial.rtol, atol, dialects_in_effect(plan.net), notes)


def _source_of_drift(trial: Trial, output: Check, checks: list[Check]) -> Check:
    """An output is wrong although each layer is within the tolerance: one may still be far beyond rounding."""
    upstream = {top for layer in trial.net.needed_for([output.blob]) for top in layer.tops}
    needs = [
        (check.comparison.rtol_needed or 0, check)
        for check in checks
        if check.comparison and check.blob in upstream and not check.is_output
    ]
    needed, worst = max(needs, key=lambda pair: pair[0], default=(0, output))
    if needed <= trial.rtol * _SUSPICIOUS or not (worst.comparison and output.comparison):
        trial.notes.append(Note(_DRIFT))
        return output
    summary = f"{worst.comparison.summary}; in the output {quoted(output.blob)}, {output.comparison.summary}"
    return replace(worst, comparison=replace(output.comparison, summary=summary))


def _caveats(trial: Trial, checks: list[Check], blobs: Mapping[str, Array]) -> list[Note]:
    notes = []
    if tied := dict.fromkeys(check.blob for check in checks if check.comparison and check.comparison.ties):
        notes.append(Note(f"rounding decided a near tie or a threshold otherwise in {listed(tied, 3)}"))
    if unchecked := dict.fromkeys(check.blob for check in checks if check.comparison is None):
        notes.append(Note(f"{listed(unchecked)} went unchecked: there is no reference to compare with", True))
    reached = [layer for layer in trial.net.layers if blobs.keys() >= set(layer.tops)]
    if {found_boxes(layer, [blobs[top] for top in layer.tops]) for layer in reached} - {None} == {False}:
        notes.append(Note(_NO_BOXES, is_warning=True))
    return notes
