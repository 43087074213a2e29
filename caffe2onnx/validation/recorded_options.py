"""The options for converting an existing model again: those that it records, with their files found."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from caffe2onnx.caffe.net import Note
from caffe2onnx.conversion.preprocessing import MEAN_LAYER
from caffe2onnx.errors import Error, listed, quoted
from caffe2onnx.metadata import CHECKSUM_KEY, OPTIONS_KEY, checksum_of
from caffe2onnx.validation.onnx_file import OnnxFile


def options_for(model: OnnxFile, files: Sequence[Path], given: Mapping[str, Any]) -> tuple[dict[str, Any], list[Note]]:
    """`given` outranks the record. `files` are the Caffe model's; what the record names is looked for beside them."""
    recorded, notes = model.options, _provenance(model, files[0])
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


def _provenance(model: OnnxFile, prototxt: Path) -> list[Note]:
    if OPTIONS_KEY not in model.metadata:
        return [Note("the model does not record how it was converted; give any options that it was made with")]
    if model.metadata.get(CHECKSUM_KEY) != checksum_of(prototxt):
        return [Note(f"the model was converted from a file that differs from {prototxt}")]
    return []
