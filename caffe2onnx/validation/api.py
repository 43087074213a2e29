"""Validation from files: settles the options, the inputs and the reference, and has the model judged."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from caffe2onnx.caffe.net import Net, Note
from caffe2onnx.conversion.model import build_model
from caffe2onnx.conversion.plan import Plan, notes_of, plan_conversion
from caffe2onnx.errors import Error, file_errors, located
from caffe2onnx.files import PathLike
from caffe2onnx.metadata import OPTIONS_KEY
from caffe2onnx.options import Options
from caffe2onnx.pictures import picture_input, read_picture
from caffe2onnx.tensor import FLOAT, Array
from caffe2onnx.validation.array_files import Arrays, blobs_in, inputs_in, read_arrays
from caffe2onnx.validation.onnx_file import OnnxFile
from caffe2onnx.validation.pycaffe import pycaffe_blobs
from caffe2onnx.validation.recorded_options import options_for
from caffe2onnx.validation.report import Report
from caffe2onnx.validation.seeded_inputs import seeded_inputs, seeded_picture
from caffe2onnx.validation.verdict import judge

_PREPROCESSING = ("mean", "mean_per_channel", "scale", "swap_rb")


def validate(
    prototxt: PathLike,
    caffemodel: PathLike | None = None,
    *,
    onnx: PathLike | None = None,
    inputs: Arrays | None = None,
    against: Arrays | None = None,
    caffe_python: PathLike | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    provider: str = "cpu",
    **options: Any,
) -> Report:
    """Compares the model `onnx`, or else a fresh conversion, with a reference. Further keywords are `convert`'s.

    `inputs` is a picture, an .npz file or arrays by name; by default they are made up from a seed. The reference is
    NumPy's, unless `against` holds saved blobs or `caffe_python` is an interpreter that has pycaffe.
    A model that differs is no error: see the report's `passed` and `first_mismatch`.
    """
    if against is not None and caffe_python is not None:
        raise Error("against and caffe_python are two references; give one of them")
    source = against if inputs is None else inputs
    picture = source if isinstance(source, str | os.PathLike) and inputs and not _holds_arrays(source) else None
    given, preparation = {name: value for name, value in options.items() if value is not None}, {}
    model, notes = None if onnx is None else OnnxFile(Path(onnx)), list[Note]()
    if model:
        # A model that records nothing may hold another converter's preprocessing, which the options then describe.
        is_seeded_for_ours = source is None and OPTIONS_KEY in model.metadata
        if model.options.keys().isdisjoint(_PREPROCESSING) and (picture or is_seeded_for_ours):
            # The model takes a prepared picture, so these options can only be meant to prepare it.
            preparation = {name: given.pop(name) for name in _PREPROCESSING if name in given}
        given, notes = options_for(model, [Path(file) for file in (prototxt, caffemodel) if file], given)
    plan = plan_conversion(prototxt, caffemodel, Options.of(**given))

    if source is None or picture:
        plan = _resized(plan, _fixed_shapes(model, plan)) if model else plan
        arrays = seeded_inputs(plan) | (_picture_for(plan, picture, preparation) if picture or preparation else {})
    else:
        stored = read_arrays(source)
        with located("the arrays given" if isinstance(source, Mapping) else source):
            arrays = inputs_in(stored, plan.net)
            plan = _resized(plan, {name: values.shape for name, values in arrays.items()})

    saved = None if against is None else blobs_in(stored if inputs is None else read_arrays(against), plan.net)
    if caffe_python is not None:
        saved = pycaffe_blobs(caffe_python, plan, arrays)
    report = validate_plan(plan, arrays, onnx=onnx, saved=saved, rtol=rtol, atol=atol, provider=provider)
    assumptions = [note for note in notes_of(plan.net) if not any(d.meaning in note.text for d in report.dialects)]
    return replace(report, notes=[*assumptions, *notes, *report.notes])


def validate_plan(
    plan: Plan,
    inputs: Mapping[str, Array] | None = None,
    *,
    onnx: PathLike | None = None,
    saved: Mapping[str, Array] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    provider: str = "cpu",
) -> Report:
    """As `validate`, for inputs of the plan's shapes and blobs `saved` under their names in Caffe."""
    with file_errors(tempfile.gettempdir(), "write"), tempfile.TemporaryDirectory(prefix="caffe2onnx-") as folder:
        if onnx is None:
            onnx = Path(folder, "model.onnx")
            build_model(plan).save(onnx)
        arrays = seeded_inputs(plan) if inputs is None else {name: np.asarray(inputs[name], FLOAT) for name in inputs}
        return judge(plan, OnnxFile(Path(onnx), provider), arrays, saved=saved, rtol=rtol, atol=atol)


def _holds_arrays(path: PathLike) -> bool:
    """An .npy file is then refused with advice on arrays, rather than as no picture."""
    return Path(path).suffix.lower() in (".npz", ".npy")


def _fixed_shapes(model: OnnxFile, plan: Plan) -> dict[str, tuple[int, ...]]:
    """A model that records no options still declares the sizes that it was converted at."""
    if OPTIONS_KEY in model.metadata or plan.options.input_shapes:
        return {}
    shapes = {name: item.shape for name, item in model.inputs.items() if name in plan.net.inputs}
    return {
        name: tuple(fixed or own for fixed, own in zip(shape, plan.net.inputs[name], strict=True))
        for name, shape in shapes.items()
        if len(shape) == len(plan.net.inputs[name])
    }


def _resized(plan: Plan, shapes: Mapping[str, tuple[int, ...]]) -> Plan:
    """The plan for inputs of these shapes."""
    if all(plan.net.inputs[name] == shape for name, shape in shapes.items()):
        return plan
    options = replace(plan.options, input_shapes={**plan.options.input_shapes, **_in_caffe(plan.net, shapes)})
    resized = plan_conversion(plan.prototxt, plan.caffemodel, options)
    for name, shape in shapes.items():
        if resized.net.inputs[name] != shape:
            raise Error(f"expected an input of shape {list(resized.net.inputs[name])}, found {list(shape)}")
    return resized


def _in_caffe(net: Net, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    """A uint8 picture has its channels last, and an int32 input is none of Caffe's."""
    pictures = {name for name, kind in net.input_types.items() if kind == "uint8"}
    return {
        name: (*shape[:1], *shape[-1:], *shape[1:-1]) if name in pictures else shape
        for name, shape in shapes.items()
        if name in pictures or name not in net.input_types
    }


def _picture_for(plan: Plan, path: PathLike | None, preparation: Mapping[str, Any]) -> dict[str, Array]:
    """For the first input that has four axes. Without a path, the picture is made up."""
    inputs = plan.net.inputs
    name = next((name for name in inputs if len(inputs[name]) == 4), next(iter(inputs), ""))
    picture = read_picture(path) if path else seeded_picture()
    with located(path or plan.prototxt):
        values = picture_input(picture, inputs.get(name, ()), uint8_nhwc=plan.options.uint8_nhwc, **preparation)
    return {name: np.asarray(values, FLOAT)}
