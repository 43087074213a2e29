"""The model's blobs against those that Caffe gave for the same input."""

from collections.abc import Iterator, Mapping

from caffe2onnx.caffe.net import Layer, Net, Note
from caffe2onnx.errors import Error, listed, quoted
from caffe2onnx.tensor import Array
from caffe2onnx.validation.decisions import decides, nudged
from caffe2onnx.validation.report import Check
from caffe2onnx.validation.trial import Trial


def caffe_names(net: Net) -> dict[str, str]:
    """Each blob's name in Caffe, which differs for an output that is an input changed in place."""
    stems = {name: name.partition("@")[0] for name in net.outputs}
    renamed = {name: stem for name, stem in stems.items() if stem in net.inputs}
    return {**{name: name for name in net.producers()}, **renamed}


def check_saved(
    trial: Trial, by_caffe_name: Mapping[str, Array], layer_checks: list[Check], blobs: Mapping[str, Array]
) -> list[Check]:
    """After a tie that Caffe decided otherwise the two runs part ways, so there the NumPy reference judges."""
    saved = {blob: by_caffe_name[name] for blob, name in caffe_names(trial.net).items() if name in by_caffe_name}
    by_reference, outputs = {check.blob: check for check in layer_checks}, trial.outputs()
    checks, tied, handed_over = [], set[str](), []
    for layer in trial.net.layers:
        is_after_tie = not tied.isdisjoint(layer.bottoms)
        for top in layer.tops:
            if top in saved and (top in by_reference or top in outputs):
                got = outputs[top] if top in outputs else blobs[top]
                found = trial.compare(top, got, saved[top], _variants(trial, layer, blobs, saved))
                if is_after_tie and not found.passed and top in by_reference:
                    found = by_reference[top].comparison or found
                    handed_over.append(top)
                checks.append(Check(top, trial.answerable(top, in_place_too=True), found, top in outputs))
                tied.update([top] * bool(found.ties))
        tied.update(layer.tops if is_after_tie else ())
    if not checks:
        raise Error(
            f"nothing to compare: the saved blobs are {listed(by_caffe_name) or 'none'}",
            f"save blobs under their names in Caffe, such as {quoted(trial.net.outputs[0])}.",
        )
    if handed_over:
        text = f"Caffe decided a near tie otherwise, so the NumPy reference judged {listed(handed_over, 3)}"
        trial.notes.append(Note(text, is_warning=True))
    unsaved = [check for check in layer_checks if check.blob not in saved]
    unchecked = [Check(name, trial.producer(name), None, True) for name in outputs if name not in saved]
    return _with_cause(trial.net, checks, unsaved) + unchecked


def _with_cause(net: Net, checks: list[Check], unsaved: list[Check]) -> list[Check]:
    """Where few blobs were saved, the NumPy reference may know the earlier layer that made the first one wrong."""
    first = next((at for at, check in enumerate(checks) if check.status == "failed"), None)
    if first is None:
        return checks
    upstream = {top for layer in net.needed_for([checks[first].blob]) for top in layer.tops}
    causes = [check for check in unsaved if check.status == "failed" and check.blob in upstream]
    return [*checks[:first], *causes[:1], *checks[first:]]


def _variants(
    trial: Trial, layer: Layer, blobs: Mapping[str, Array], saved: Mapping[str, Array]
) -> Iterator[list[Array]]:
    if decides(layer) and trial.has_reference(layer) and all(name in blobs for name in layer.bottoms):
        yield from nudged([blobs[name] for name in layer.bottoms], trial.rtol / 10)
        known = [name for name in layer.bottoms if name in saved and saved[name].shape == blobs[name].shape]
        if known and all(trial.compare(name, blobs[name], saved[name]).passed for name in known):
            yield [saved[name] if name in known else blobs[name] for name in layer.bottoms]
