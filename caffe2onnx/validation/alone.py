"""A layer's nodes run on their own: as function bodies, and on bottoms that give a detection layer much to decide.

A run of the whole model takes the library's kernels, and on most pictures it leaves thresholds and limits idle.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from onnx import helper

from caffe2onnx.caffe.net import Layer
from caffe2onnx.errors import Error
from caffe2onnx.library import LibraryNotBuilt, library_path
from caffe2onnx.onnx_parts.parts import PartRunner
from caffe2onnx.tensor import FLOAT, Array
from caffe2onnx.validation.compare import Comparison
from caffe2onnx.validation.custom_nodes import custom_nodes_of
from caffe2onnx.validation.decisions import rounding_variants, rounds_before_deciding
from caffe2onnx.validation.layer_by_layer import Step
from caffe2onnx.validation.report import Check
from caffe2onnx.validation.seeded_inputs import made_up_bottom
from caffe2onnx.validation.trial import Trial

BODY, MADE_UP = "function body", "made-up bottoms"


def check_alone(trial: Trial, step: Step) -> Iterator[Check]:
    layer = step.layer
    if not step.checks or any(check.status != "passed" for check in step.checks):
        return
    # A model for --target would expect such a bottom in its own form, and not in Caffe's.
    forms = trial.model.forms
    reformed = {output.blob for output in forms.outputs} | {padding.blob for padding in forms.paddings}
    if not reformed.isdisjoint(layer.bottoms):
        return
    has_two_forms = trial.model.has_kernel_nodes and bool(custom_nodes_of(trial, layer)) and has_library()
    if has_two_forms:
        yield from _checks(trial, layer, step.bottoms, BODY, library=False)
    if rounds_before_deciding(layer) and (made_up := _made_up_bottoms(trial, step)):
        yield from _checks(trial, layer, made_up, MADE_UP, library=True)
        if has_two_forms:
            yield from _checks(trial, layer, made_up, f"{BODY}, {MADE_UP}", library=False)


def has_library() -> bool:
    with suppress(LibraryNotBuilt):
        return bool(library_path())
    return False


def _checks(trial: Trial, layer: Layer, bottoms: Sequence[Array], aspect: str, library: bool) -> Iterator[Check]:
    runner = PartRunner(trial.model.outline, trial.model.provider, library, optimized=True)
    known = _known_tensors(trial, layer, bottoms)
    try:
        results = trial.fetched(layer.tops, lambda tensors: runner.run(tensors, known))
    except Error as error:
        yield Check(next(iter(_surviving(trial, layer.tops))), layer, Comparison(False, error.reason), aspect=aspect)
        return
    # The reference gets the bottoms as the model's types have rounded them.
    fed = (known.get(trial.tensors.get(name, name), x) for name, x in zip(layer.bottoms, bottoms, strict=True))
    bottoms = [np.asarray(values, FLOAT) for values in fed]
    expected = trial.computed(layer, bottoms)
    for top, got in results.items():
        found = trial.compare(top, got, expected[top], rounding_variants(layer, bottoms))
        yield Check(top, layer, found, aspect=aspect)


def _made_up_bottoms(trial: Trial, step: Step) -> list[Array] | None:
    """None if no bottom can be replaced: that takes a tensor in the model, which the layer's nodes read."""
    layer, outline, random = step.layer, trial.model.outline, np.random.default_rng(1)
    known = _known_tensors(trial, layer, step.bottoms)
    nodes = outline.nodes_for(_surviving(trial, layer.tops).values(), known)
    read = {name for at in nodes for name in outline.reads[at]} & known.keys()
    tensors = _surviving(trial, layer.bottoms) | {name: name for name in layer.bottoms if name in trial.feed}
    # Nodes that reach further back than the bottoms might not see the made-up values.
    if not read <= set(tensors.values()):
        return None
    made_up = {}
    for at, (name, actual) in enumerate(zip(layer.bottoms, step.bottoms, strict=True)):
        values = made_up_bottom(trial.net, layer, at, actual.shape, random) if tensors.get(name) in read else None
        if values is not None:
            made_up[name] = np.asarray(values, FLOAT)
    bottoms = [made_up.get(name, actual) for name, actual in zip(layer.bottoms, step.bottoms, strict=True)]
    return bottoms if made_up else None


def _known_tensors(trial: Trial, layer: Layer, bottoms: Sequence[Array]) -> dict[str, Array]:
    """The inputs are there for a bottom that does not survive in the model, and has to be computed again."""
    known = dict(trial.feed)
    for name, values in zip(layer.bottoms, bottoms, strict=True):
        tensor = name if name in trial.feed else trial.tensors.get(name)
        if tensor is not None and tensor not in trial.model.constants:
            known[tensor] = _in_own_type(trial, tensor, values)
    return known


def _in_own_type(trial: Trial, tensor: str, values: Array) -> Array:
    element_type = trial.model.element_types.get(tensor)
    return np.asarray(values, helper.tensor_dtype_to_np_dtype(element_type) if element_type else FLOAT, order="C")


def _surviving(trial: Trial, blobs: Sequence[str]) -> dict[str, str]:
    return {blob: trial.tensors[blob] for blob in blobs if blob in trial.tensors}
