"""The untouched model's outputs against the reference's, each having run from the inputs on its own."""

from collections.abc import Mapping
from dataclasses import replace

from caffe2onnx.caffe.net import Layer
from caffe2onnx.tensor import Array
from caffe2onnx.validation.decisions import decides
from caffe2onnx.validation.report import Check
from caffe2onnx.validation.trial import Trial


def check_outputs(trial: Trial, layer_checks: list[Check], blobs: Mapping[str, Array]) -> list[Check]:
    """Where rounding may have tipped a decision, the reference runs again and follows the model's decisions.

    That is sound only for a layer that was right on its own, and whose bottoms agree with the model's.
    """
    outputs = trial.outputs()
    unchecked = {check.blob: blobs[check.blob] for check in layer_checks if check.comparison is None}
    checks = _checks(trial, outputs, unchecked, {})
    failed = [check.blob for check in checks if check.status == "failed"]
    deciders = [layer for layer in trial.net.needed_for(failed) if decides(layer)]
    if not deciders or any(check.status == "failed" for check in layer_checks):
        return checks
    guide = trial.exposed(blob for layer in deciders for blob in (*layer.bottoms, *layer.tops))
    guided = _checks(trial, outputs, unchecked, guide)
    return [_as_tie(after) if before.blob in failed else before for before, after in zip(checks, guided, strict=True)]


def _checks(
    trial: Trial, outputs: Mapping[str, Array], unchecked: Mapping[str, Array], guide: Mapping[str, Array]
) -> list[Check]:
    blobs = {**trial.inputs, **unchecked}
    for layer in trial.net.layers:
        if _may_follow(trial, layer, blobs, guide):
            blobs.update({top: guide[top] for top in layer.tops})
        elif trial.has_reference(layer):
            blobs.update(trial.computed(layer, [blobs[name] for name in layer.bottoms]))
    return [
        Check(name, trial.answerable(name), None if name in unchecked else trial.compare(name, got, blobs[name]), True)
        for name, got in outputs.items()
    ]


def _may_follow(trial: Trial, layer: Layer, blobs: Mapping[str, Array], guide: Mapping[str, Array]) -> bool:
    if not decides(layer) or not all(top in guide for top in layer.tops):
        return False
    return all(trial.compare(name, guide[name], blobs[name]).passed for name in layer.bottoms if name in guide)


def _as_tie(check: Check) -> Check:
    if check.comparison is None or not check.comparison.passed:
        return check
    return replace(check, comparison=replace(check.comparison, ties=max(check.comparison.ties, 1)))
