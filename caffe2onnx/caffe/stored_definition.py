"""The net's definition as Caffe saves it inside a caffemodel, for people who have lost the prototxt.

Fields have only numbers there. Those on which the forks disagree are kept as unknown, and so refused if they matter.
"""

import struct
from collections.abc import Iterator
from pathlib import Path

from caffe2onnx import limits
from caffe2onnx.caffe import wire
from caffe2onnx.caffe.caffemodel import mapped
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.schema import Field, schema
from caffe2onnx.caffe.text_format import Entry, decode_name
from caffe2onnx.errors import Error

_FIRST_FORK_NUMBER = 2001
_CONTESTED = {"PoolingParameter": {13}, "ConvolutionParameter": {17}}
# From here on, a layer's block is trusted only on the type that BVLC or SSD gave the number to.
_FIRST_CONTESTED_BLOCK = 137
_OWNERS = {
    "scale_param": ["Scale"],
    "recurrent_param": ["LSTM", "RNN"],
    "norm_param": ["Normalize"],
    "prior_box_param": ["PriorBox"],
}
_REAL_FORMATS = {"float": "<f", "double": "<d"}


def read_stored_definition(path: Path) -> Message:
    with mapped(path) as data:
        return Message.parse("NetParameter", _entries(data, 0, len(data), "NetParameter"))


def _entries(data: wire.Buffer, start: int, stop: int, type_name: str) -> list[Entry]:
    by_number = {field.number: field for field in schema().messages[type_name].values()}
    entries: list[Entry] = []
    layer_type = ""
    for item in wire.fields(data, start, stop):
        field = by_number.get(item.number)
        if field is None or not _is_trusted(type_name, field, layer_type) or not _has_kind(field, item):
            entries.append(Entry(f"#{item.number}", ""))
        elif field.type != "BlobProto":
            for entry in _values(data, item, field):
                entries.append(entry)
                if len(entries) > 4 * limits.LAYERS:
                    raise Error(f"a {type_name} has more than the limit of {4 * limits.LAYERS:,} fields")
            if field.name == "type":
                layer_type = str(entries[-1].value)
    if type_name == "ConvolutionParameter" and any(entry.name == "axis" and entry.value != "1" for entry in entries):
        # yjxiong's fork keeps its dilation under this number.
        entries.append(Entry("#16", ""))
    return entries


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
            yield Entry(field.name, repr(struct.unpack_from(layout, data, at)[0]))
    else:
        for number in wire.integers(data, item):
            yield Entry(field.name, str(number))
