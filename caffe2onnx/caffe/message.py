"""Parsed entries seen through the schema: typed fields with Caffe's defaults, and whatever else the file wrote."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from caffe2onnx.caffe.schema import Field, schema
from caffe2onnx.caffe.text_format import Entry
from caffe2onnx.errors import Error, quoted

_INTEGER = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]{1,16})|0([0-7]{1,22})|(0|[1-9][0-9]{0,19}))")
_REAL = re.compile(r"([-+]?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?)f?|([-+]?(?:inf|infinity|nan))", re.I | re.ASCII)
_BOOLEANS = {"true": True, "True": True, "t": True, "1": True, "false": False, "False": False, "f": False, "0": False}
_RANGES = {"int32": range(-(2**31), 2**31), "uint32": range(2**32), "int64": range(-(2**63), 2**63)}
_EXPECTED = {"string": "text in quotes", "bool": "true or false", "float": "a number", "uint32": "a whole number >= 0"}
_PLACEHOLDER = re.compile(r"[$%@]|^[A-Z][A-Z_0-9]+$")


class Message:
    """`message.field` is the value, a list for a repeated field, or the default. An enum is its name.

    Fields that the schema lacks wait in `unknown`. Reading one, which only a plugin does, takes it off that list.
    """

    def __init__(self, type_name: str, **values: Any) -> None:
        self.type_name = type_name
        self.line = 0
        self.values = values
        self.unknown: list[Entry] = []

    @classmethod
    def parse(cls, type_name: str, entries: list[Entry], line: int = 0) -> "Message":
        message = cls(type_name)
        message.line = line
        for entry in entries:
            message.add(entry)
        return message

    @property
    def fields(self) -> dict[str, Field]:
        return schema().messages.get(self.type_name, {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in self.values:
            return self.values[name]
        if field := self.fields.get(name):
            if field.repeated:
                return []
            return Message(field.type) if field.type in schema().messages else _default(field)
        if found := self.all(name):
            return found[0] if len(found) == 1 else found
        if name.endswith("_param"):
            return Message(name)
        raise AttributeError(f"{self.type_name} has no field {name}")

    def has(self, *names: str) -> bool:
        """Whether the file wrote any of these fields."""
        return any(name in self.values for name in names) or any(entry.name in names for entry in self.unknown)

    def get(self, name: str, default: Any = None) -> Any:
        """The field if the file wrote it, or else `default`."""
        return getattr(self, name) if self.has(name) else default

    def all(self, name: str) -> list[Any]:
        """Every value that the file wrote for a field, as a list."""
        if name not in self.fields and (entries := [entry for entry in self.unknown if entry.name == name]):
            self.unknown = [entry for entry in self.unknown if entry.name != name]
            found = [_untyped(entry) for entry in entries]
            self.values[name] = found[0] if len(found) == 1 else found
        value = self.values.get(name, [])
        return value if isinstance(value, list) else [value]

    def block(self, name: str) -> "Message":
        """A nested message that can be changed, created if the file did not write it."""
        block: Message = self.values.setdefault(name, getattr(self, name))
        return block

    def add(self, entry: Entry) -> None:
        field = self.fields.get(entry.name)
        value = None if field is None else _typed(field, entry)
        if field is None or value is None:
            self.unknown.append(entry)
        elif field.repeated:
            self.values.setdefault(entry.name, []).append(value)
        elif self.values.setdefault(entry.name, value) != value:
            raise Error(f"line {entry.line}: {quoted(entry.name)} is given twice, with different values", "remove one.")

    def unknown_fields(self, path: str = "") -> Iterator[tuple[str, "Message", Entry]]:
        """Each entry that was not understood, at any depth, with its dotted path and the message that holds it."""
        for entry in self.unknown:
            yield path + entry.name, self, entry
        for name, value in self.values.items():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Message):
                    yield from item.unknown_fields(f"{path}{name}.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.values, self.unknown) == (other.values, other.unknown)

    def __repr__(self) -> str:
        return f"{self.type_name}({self.values})"


@cache
def _default(field: Field) -> Any:
    if field.type in schema().enums:
        return field.default or next(iter(schema().enums[field.type]))
    if field.type in ("string", "bytes"):
        return field.default or ""
    return _scalar(field.type, field.default or "0")


def _typed(field: Field, entry: Entry) -> Any:
    """None for an enum value that the schema lacks: like an unknown field, it matters only on a layer that runs."""
    value: Any = None
    if field.type in schema().messages:
        if isinstance(entry.value, list):
            return Message.parse(field.type, entry.value, entry.line)
    elif isinstance(entry.value, str):
        if constants := schema().enums.get(field.type):
            return next((name for name, number in constants.items() if entry.value in (name, str(number))), None)
        if field.type in ("string", "bytes"):
            value = entry.value if entry.is_string else None
        elif not entry.is_string:
            value = _scalar(field.type, entry.value)
    if value is not None:
        return value
    expected = "a block in braces" if field.type in schema().messages else _EXPECTED.get(field.type, "a whole number")
    found = "a block" if isinstance(entry.value, list) else ("the text " * entry.is_string) + quoted(entry.value)
    is_template = isinstance(entry.value, list) or (field.type != "string" and _PLACEHOLDER.search(entry.value))
    raise Error(
        f"line {entry.line}: {quoted(entry.name)} takes {expected}, found {found}",
        "if this file is a template, fill in its placeholders." if is_template else None,
    )


def _scalar(type_name: str, text: str) -> bool | int | float | None:
    if type_name == "bool":
        return _BOOLEANS.get(text)
    if type_name in _RANGES:
        if not (match := _INTEGER.fullmatch(text)):
            return None
        sign, hexadecimal, octal, decimal = match.groups()
        number = int(sign + (hexadecimal or octal or decimal), 16 if hexadecimal else 8 if octal else 10)
        return number if number in _RANGES[type_name] else None
    if not (match := _REAL.fullmatch(text)):
        return None
    real = float(match[1] or match[2])
    with np.errstate(over="ignore"):
        return float(np.float32(real)) if type_name == "float" else real


def _untyped(entry: Entry) -> Any:
    if isinstance(entry.value, list):
        return Message.parse(entry.name, entry.value, entry.line)
    guesses = () if entry.is_string else (_scalar(type_name, entry.value) for type_name in ("int64", "double", "bool"))
    return next((guess for guess in guesses if guess is not None), entry.value)
