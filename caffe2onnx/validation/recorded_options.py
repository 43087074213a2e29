"""The options that an existing model was converted with, as its metadata records them."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from caffe2onnx.caffe.net import Note
from caffe2onnx.conversion.model import CHECKSUM_KEY, OPTIONS_KEY, checksum_of
from caffe2onnx.conversion.preprocessing import MEAN_LAYER
from caffe2onnx.errors import Error, listed, quoted
from caffe2onnx.options import Options
from caffe2onnx.validation.onnx_file import OnnxFile

# These change the form of a model, and not what it computes.
_FORM = ("portable", "dynamic", "fp16", "opset", "optimize")
# Each option's type in JSON. A container holds its items' type; an option that is not listed is a switch.
_TYPES: dict[str, Any] = {
    "input_shapes": {str: [int]},
    "overrides": {str: object},
    "blobs": {str: str | list | int | float},
    "level": int,
    "mean": str | list | int | float,
    "scale": list | int | float,
    **dict.fromkeys(("yolo_cfg", "yolo_format"), str),
    **{name: [str] for name in ("outputs", "stages", "dialects", "plugins")},
}


def recorded_options(model: OnnxFile) -> dict[str, Any]:
    """Those that are not the default, and that bear on the result."""
    defaults = json.loads(Options().to_json())
    try:
        stored = json.loads(model.metadata.get(OPTIONS_KEY, "{}")).items()
        recorded = {name: value for name, value in stored if name not in _FORM and value != defaults.get(name)}
        if unknown := recorded.keys() - {field.name for field in fields(Options)}:
            raise Error(f"{model.path}: was converted with the unknown option {listed(unknown)}", "update caffe2onnx.")
        if all(_has_type(value, _TYPES.get(name, bool)) for name, value in recorded.items()):
            return recorded
    except (ValueError, AttributeError, RecursionError):
        pass
    raise Error(f"{model.path}: its metadata {OPTIONS_KEY} is damaged", "convert the model again.")


def options_for(model: OnnxFile, files: Sequence[Path], given: Mapping[str, Any]) -> tuple[dict[str, Any], list[Note]]:
    """`given` outranks the record. `files` are the Caffe model's; what the record names is looked for beside them."""
    recorded, notes = recorded_options(model), _provenance(model, files[0])
    taken = {name: value for name, value in recorded.items() if name not in given or isinstance(value, dict)}
    if taken:
        notes.append(Note(f"took these options from the model: {json.dumps(taken, ensure_ascii=False)}"))
    if "plugins" in taken:
        raise Error(
            f"{model.path}: was converted with the plugin {listed(map(str, taken['plugins']))}",
            "code is never loaded because a model names it; give it with --plugin.",
        )
    folders = [model.path.parent, *(file.parent for file in files)]

    def found(value: Any, flag: str) -> Any:
        if not isinstance(value, str):
            return value
        if path := next(filter(os.path.isfile, (folder / Path(value).name for folder in folders)), None):
            return path
        if flag == "--mean" and (negative := model.addend(MEAN_LAYER)) is not None:
            notes.append(Note("took the mean from the model itself, so it is not checked; --mean would give it"))
            return -negative
        raise Error(
            f"{model.path}: was converted with {flag} {quoted(value)}, which is not beside it or the Caffe files",
            f"give it again with {flag}.",
        )

    for name in taken.keys() & {"mean", "yolo_cfg"}:
        taken[name] = found(taken[name], f"--{name.replace('_', '-')}")
    if "blobs" in taken:
        wanted = taken["blobs"].keys() - given.get("blobs", {}).keys()
        taken["blobs"] = {key: found(taken["blobs"][key], "--blob") for key in wanted}
    merged = {name: {**value, **given.get(name, {})} for name, value in taken.items() if isinstance(value, dict)}
    return {**taken, **given, **merged}, notes


def _has_type(value: Any, expected: Any) -> bool:
    if isinstance(expected, list):
        return isinstance(value, list) and all(_has_type(item, expected[0]) for item in value)
    if isinstance(expected, dict):
        return isinstance(value, dict) and all(_has_type(item, expected[str]) for item in value.values())
    return isinstance(value, expected)


def _provenance(model: OnnxFile, prototxt: Path) -> list[Note]:
    if OPTIONS_KEY not in model.metadata:
        return [Note("the model does not record how it was converted; give any options that it was made with")]
    if model.metadata.get(CHECKSUM_KEY) != checksum_of(prototxt):
        return [Note(f"the model was converted from a file that differs from {prototxt}")]
    return []
