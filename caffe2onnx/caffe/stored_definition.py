"""The net's definition as Caffe saves it inside a caffemodel, for people who have lost the prototxt.

Fields have only numbers there. Those on which the forks disagree are kept as unknown, and so refused if they matter.
"""

import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from caffe2onnx import limits
from caffe2onnx.caffe import wire
from caffe2onnx.caffe.caffemodel import opened
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Note
from caffe2onnx.caffe.schema import Field, schema
from caffe2onnx.caffe.text_format import Entry, decode_name
from caffe2onnx.errors import Error

_FIRST_FORK_NUMBER = 2001
_CONTESTED = {"PoolingParameter": {13}, "ConvolutionParameter": {17}, "UpsampleParameter": {8}, "InterpParameter": {7}}
# From here on, a layer's block is trusted only on the type that BVLC or SSD gave the number to.
_FIRST_CONTESTED_BLOCK = 137
_OWNERS = {
    "scale_param": ["Scale"],
    "recurrent_param": ["LSTM", "RNN"],
    "norm_param": ["Normalize"],
    "prior_box_param": ["PriorBox"],
}
# The forks that have these types number the block differently, but agree on the fields that they have in it.
_FORK_BLOCKS = {
    "Upsample": ("upsample_param", {137, 147, 149, 150, 300, 2203}),
    "Interp": ("interp_param", {143, 205, 217, 308, 2210}),
    "ShuffleChannel": ("shuffle_channel_param", {145, 164, 212, 224, 307}),
    "Reorg": ("reorg_param", {147, 148, 149, 159, 201}),
    "ROIPooling": ("roi_pooling_param", {150, 154, 204, 208, 2201, 8266711}),
    "PSROIPooling": ("psroi_pooling_param", {149, 153, 207, 220, 10001, 10002}),
}
# NVCaffe writes each layer's precisions here, as plain numbers where other forks have blocks.
_PRECISION_HINTS = range(145, 149)
_REAL_FORMATS = {"float": "<f", "double": "<d"}


def read_stored_definition(path: Path) -> tuple[Message, list[Note]]:
    """Caffe saves the net that it was training, after applying the rules, and marks each layer with that phase."""
    with opened(path) as data:
        definition = Message.parse("NetParameter", _entries(data, 0, data.size, "NetParameter"))
    if not any(layer.top for layer in [*definition.layer, *definition.layers]):
        raise Error(f"{path}: holds weights, but not the net's definition", "give its prototxt before it.")
    notes = [Note("the definition is the one stored in the caffemodel")]
    for layer in [*definition.layer, *definition.layers]:
        if layer.get("phase") == "TRAIN" and layer.batch_norm_param.get("use_global_stats") is False:
            del layer.batch_norm_param.values["use_global_stats"]
            notes[1:] = [Note("its BatchNorm layers were saved in training, and now use their stored statistics")]
        for name in ("include", "exclude", "phase"):
            layer.values.pop(name, None)
    return definition, notes


def _entries(data: wire.Buffer, start: int, stop: int, type_name: str) -> list[Entry]:
    by_number = {field.number: field for field in schema().messages[type_name].values()}
    entries: list[Entry] = []
    layer_type = ""
    for item in wire.fields(data, start, stop):
        if type_name == "LayerParameter" and item.number in _PRECISION_HINTS and item.kind == wire.VARINT:
            continue
        field = _trusted_field(type_name, by_number.get(item.number), item.number, layer_type)
        if field is None or not _has_kind(field, item):
            entries.append(Entry(f"#{item.number}", ""))
        elif field.type != "BlobProto":
            for entry in _values(data, item, field):
                entries.append(entry)
                if len(entries) > limits.FIELDS:
                    raise Error(f"a {type_name} has more than the limit of {limits.FIELDS:,} fields")
            if field.name == "type":
                layer_type = str(entries[-1].value)
    if type_name == "ConvolutionParameter" and any(entry.name == "axis" and entry.value != "1" for entry in entries):
        # yjxiong's fork keeps its dilation under this number.
        entries.append(Entry("#16", ""))
    return entries


def _trusted_field(type_name: str, field: Field | None, number: int, layer_type: str) -> Field | None:
    block, numbers = _FORK_BLOCKS.get(layer_type, ("", set()))
    if type_name == "LayerParameter" and number in numbers:
        return schema().messages[type_name][block]
    if field and (type_name, field.name) == ("UpsampleParameter", "scale"):
        # Only the text format lets one field serve the forks' integers and MNN's float.
        return replace(field, type="int32")
    return field if field and _is_trusted(type_name, field, layer_type) else None


def _is_trusted(type_name: str, field: Field, layer_type: str) -> bool:
    if field.number >= _FIRST_FORK_NUMBER or field.number in _CONTESTED.get(type_name, ()):
        return False
    if type_name != "LayerParameter" or field.number < _FIRST_CONTESTED_BLOCK:
        return True
    if field.name in _OWNERS:
        return layer_type in _OWNERS[field.name]
    return field.name.removesuffix("_param").replace("_", "") == layer_type.lower()


def _has_kind(field: Field, item: wire.WireField) -> bool:
    if field.type in schema().messages or field.type in ("string", "bytes"):
        return item.kind == wire.DELIMITED
    plain = {"float": wire.FIXED32, "double": wire.FIXED64}.get(field.type, wire.VARINT)
    return item.kind == plain or (field.repeated and item.kind == wire.DELIMITED)


def _values(data: wire.Buffer, item: wire.WireField, field: Field) -> Iterator[Entry]:
    if field.type in schema().messages:
        yield Entry(field.name, _entries(data, item.start, item.stop, field.type))
    elif field.type in ("string", "bytes"):
        yield Entry(field.name, decode_name(data[item.start : item.stop]), is_string=True)
    elif layout := _REAL_FORMATS.get(field.type):
        width = struct.calcsize(layout)
        for at in range(item.start, item.stop - width + 1, item.stride or width):
            yield Entry(field.name, repr(struct.unpack(layout, data[at : at + width])[0]))
    else:
        for number in wire.integers(data, item):
            yield Entry(field.name, str(number))
