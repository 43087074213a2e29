"""--set LAYER.field=value: changes a parameter without editing the file."""

from collections.abc import Iterator, Mapping
from typing import Any

from caffe2onnx.caffe import text_format
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.schema import Field, schema
from caffe2onnx.caffe.unknown_fields import refuse_unknown_fields
from caffe2onnx.errors import Error, did_you_mean, located, quoted

# Other types' blocks are their own name in snake case.
_BLOCKS = {
    "Deconvolution": "convolution_param",
    "Normalize": "norm_param",
    "LSTM": "recurrent_param",
    "RNN": "recurrent_param",
    "Python": "proposal_param",
}


def apply_overrides(layers: list[Message], overrides: Mapping[str, Any]) -> None:
    for key, value in overrides.items():
        with located(f"--set {quoted(key)}"):
            name, chosen = _chosen(layers, key)
            for layer in chosen:
                _set(layer, key[len(name) + 1 :].split("."), value)


def _chosen(layers: list[Message], key: str) -> tuple[str, list[Message]]:
    """The layers of the name that the key starts with, which may hold dots itself; or else those of that type."""
    for field in ("name", "type"):
        prefixes = {layer.get(field, "") for layer in layers}
        if prefix := max((prefix for prefix in prefixes if key.startswith(f"{prefix}.")), key=len, default=None):
            return prefix, [layer for layer in layers if layer.get(field) == prefix]
    hint = did_you_mean(key.partition(".")[0], (layer.name for layer in layers))
    raise Error("expected LAYER.field, and found no such layer", hint)


def _set(layer: Message, wanted: list[str], value: Any) -> None:
    paths = list(_paths(layer))
    matches = [(is_written, len(path), path) for path, is_written in paths if path[-len(wanted) :] == wanted]
    if wanted[0] in layer.fields:
        path = wanted
    elif matches:
        # What the file wrote comes first. Next, SSD's nms_param.top_k outranks OpenCV's bare top_k.
        path = max(matches)[2]
    else:
        hint = did_you_mean(wanted[-1], (path[-1] for path, _ in paths))
        raise Error(f"a {layer.type} layer has no field {quoted('.'.join(wanted))}", hint)
    holder = layer
    for name in path[:-1]:
        blocks = holder.all(name) or ([holder.block(name)] if name in holder.fields else [])
        if len(blocks) != 1 or not isinstance(blocks[0], Message):
            raise Error(f"{quoted(name)} is not one block of {holder.type_name}")
        holder = blocks[0]
    field = holder.fields.get(path[-1])
    if field is None and not holder.has(path[-1]):
        raise Error(f"{holder.type_name} has no field {quoted(path[-1])}", did_you_mean(path[-1], holder.fields))
    holder.values.pop(path[-1], None)
    holder.unknown = [entry for entry in holder.unknown if entry.name != path[-1]]
    try:
        for entry in _entries(path[-1], value, field):
            holder.add(entry)
    except Error as error:
        raise Error(error.reason.partition(": ")[2], error.hint) from None
    if field is not None and field.type in schema().enums:
        refuse_unknown_fields(holder)


def _entries(name: str, value: Any, field: Field | None) -> list[text_format.Entry]:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if field is not None and field.type == "string":
        return [
            text_format.Entry(name, item, is_string=True) for item in (text.split(",") if field.repeated else [text])
        ]
    return text_format.parse(f"{name}: [{text.strip('[]')}]")


def _paths(layer: Message) -> Iterator[tuple[list[str], bool]]:
    """The fields of the blocks that the layer writes or that its type reads, and whether each is written."""
    own = _BLOCKS.get(layer.type)
    for name in layer.fields:
        if name.endswith("_param") and (
            layer.has(name) or name == own or name[:-6].replace("_", "") == layer.type.lower()
        ):
            yield from _leaves(getattr(layer, name), [name])
    for entry in layer.unknown:
        if isinstance(entry.value, list):
            yield from (([entry.name, inner.name], True) for inner in entry.value)


def _leaves(block: Message, path: list[str]) -> Iterator[tuple[list[str], bool]]:
    for name, field in block.fields.items():
        if field.type not in schema().messages or field.repeated:
            yield [*path, name], block.has(name)
        elif field.type != "FillerParameter" or block.has(name):
            yield from _leaves(getattr(block, name), [*path, name])
    yield from (([*path, entry.name], True) for entry in block.unknown)
