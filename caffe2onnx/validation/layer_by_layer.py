"""Each layer on its own: the reference is given the model's bottoms, so no error is carried on to the next layer."""

from collections.abc import Iterator, Sequence

from caffe2onnx.caffe.net import Layer
from caffe2onnx.tensor import Array
from caffe2onnx.validation.decisions import nudged, rounds_before_deciding
from caffe2onnx.validation.report import Check
from caffe2onnx.validation.trial import Trial

# A few dozen units in float32's last place.
_ROUNDING = 4e-6


def check_layers(trial: Trial) -> tuple[list[Check], dict[str, Array]]:
    """Also returns the blobs: the model's where they survive. It stops at a NaN or a wrong shape."""
    exposed = trial.exposed(trial.net.producers(), literal=True)
    blobs, checks = dict(trial.inputs), []
    for layer in trial.net.layers:
        if not trial.has_reference(layer) and all(top in exposed for top in layer.tops):
            blobs.update({top: exposed[top] for top in layer.tops})
            checks += [Check(top, layer, None) for top in layer.tops]
            continue
        bottoms = [blobs[name] for name in layer.bottoms]
        for top, want in trial.computed(layer, bottoms).items():
            blobs[top] = exposed.get(top, want)
            if top in exposed:
                found = trial.compare(top, exposed[top], want, _variants(layer, bottoms))
                checks.append(Check(top, trial.answerable(top), found))
                if found.error is None and found.rows is None:
                    return checks, blobs
    return checks, blobs


def _variants(layer: Layer, bottoms: Sequence[Array]) -> Iterator[list[Array]]:
    if rounds_before_deciding(layer):
        yield from nudged(bottoms, _ROUNDING)
