"""Parsed entries seen through a schema: typed fields with Caffe's defaults, and whatever else the file wrote."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

from caffe2onnx.caffe.scalars import default_of, typed
from caffe2onnx.caffe.schema import Field, Schema, schema
from caffe2onnx.caffe.text_format import Entry
from caffe2onnx.errors import Error, quoted


class Message:
    """`message.field` is the value, a list for a repeated field, or the default. An enum is its name.

    A message never changes. Naming a field that the schema lacks is a bug, and raises AttributeError.
    """

    type_name: str
    schema: Schema
    values: Mapping[str, Any]
    """The fields that are written, with a tuple for a repeated one."""
    line: int = 0
    entries: Sequence[Entry] = ()
    """As the file wrote them, except for the fields that were changed since."""
    unknown: Sequence[Entry] = ()
    """The entries that the schema does not explain."""
    faults: Mapping[str, Error] = MappingProxyType({})
    """Why a rare field is among those. It is an error only if a built-in converter gets the layer."""

    def __init__(self, type_name: str, **values: Any) -> None:
        vars(self).update(type_name=type_name, schema=schema(), values=_frozen(values))
        self._require(*values)

    @classmethod
    def parse(cls, type_name: str, entries: Sequence[Entry], line: int = 0, by: Schema | None = None) -> "Message":
        by = by or schema()
        fields = by.messages.get(type_name, {})
        values, unknown, faults = {}, [], {}
        for name, written in _by_name(entries).items():
            field = fields.get(name)
            try:
                found = _read_field(field, written, by, fields) if field else None
            except Error as error:
                if not (field and field.is_rare):
                    raise
                found, faults[name] = None, error
            if found is None:
                unknown += written
            else:
                values.update(found)
        message = Message.__new__(Message)
        vars(message).update(type_name=type_name, schema=by, values=MappingProxyType(values), line=line)
        vars(message).update(entries=tuple(entries), unknown=tuple(unknown), faults=MappingProxyType(faults))
        return message

    @property
    def fields(self) -> Mapping[str, Field]:
        return self.schema.messages.get(self.type_name, {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in self.values:
            value = self.values[name]
            return list(value) if isinstance(value, tuple) else value
        self._require(name)
        field = self.fields[name]
        if field.repeated:
            return []
        if field.type in self.schema.messages:
            return Message.parse(field.type, (), by=self.schema)
        return default_of(field, self.schema)

    def has(self, *names: str) -> bool:
        """Whether the file wrote any of these fields."""
        self._require(*names)
        return any(name in self.values for name in names) or any(entry.name in names for entry in self.unknown)

    def get(self, name: str, default: Any = None) -> Any:
        """The field if the file wrote it, or else `default`."""
        return getattr(self, name) if self.has(name) else default

    def all(self, name: str) -> list[Any]:
        """Every value that the file wrote for a field, as a list."""
        value = self.get(name, [])
        return value if isinstance(value, list) else [value]

    def changed(self, **values: Any) -> Self:
        """A copy with these fields set."""
        self._require(*values)
        rest = self.without(*values)
        return rest._copy(values=_frozen({**rest.values, **values}))

    def without(self, *names: str) -> Self:
        """A copy in which these fields are not written."""
        return self._copy(
            values=_frozen({name: value for name, value in self.values.items() if name not in names}),
            entries=tuple(entry for entry in self.entries if entry.name not in names),
            unknown=tuple(entry for entry in self.unknown if entry.name not in names),
        )

    def rewritten(self, entries: Sequence[Entry]) -> "Message":
        """The message that a file with these entries, on the same line, would give."""
        return Message.parse(self.type_name, entries, self.line, self.schema)

    def read_by(self, other: Schema) -> "Message":
        """The same message under another schema. What `changed` set stays as it is."""
        message = Message.parse(self.type_name, self.entries, self.line, other)
        written = {entry.name for entry in self.entries}
        kept = {name: value for name, value in self.values.items() if name not in written and name in message.fields}
        return message.changed(**kept)

    def blocks(self, path: str = "") -> Iterator[tuple[str, "Message"]]:
        """This message and those inside it, each with the dotted path that leads to its fields."""
        yield path, self
        for name, value in self.values.items():
            if self.fields[name].type in self.schema.messages:
                for block in value if isinstance(value, tuple) else [value]:
                    yield from block.blocks(f"{path}{name}.")

    def _require(self, *names: str) -> None:
        fields = self.fields
        for name in names:
            if name not in fields:
                raise AttributeError(f"{self.type_name} has no field {name}")

    def _copy(self, **attributes: Any) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **attributes)
        return copy

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a message never changes; make a copy with changed({name}=...)")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.values, self.unknown) == (other.values, other.unknown)

    def __repr__(self) -> str:
        return f"{self.type_name}({dict(self.values)})"


def _frozen(values: Mapping[str, Any]) -> Mapping[str, Any]:
    return MappingProxyType({name: tuple(item) if isinstance(item, list) else item for name, item in values.items()})


def _by_name(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.name, []).append(entry)
    return groups


def _read_field(field: Field, written: list[Entry], by: Schema, fields: Mapping[str, Field]) -> dict[str, Any] | None:
    """The value under its field's name, or None if an enum lacks one of the constants."""
    values = [
        Message.parse(field.type, entry.value, entry.line, by)
        if field.type in by.messages and isinstance(entry.value, list)
        else typed(field, entry, by)
        for entry in written
    ]
    if any(value is None for value in values):
        return None
    if field.repeated:
        return {field.name: tuple(values)}
    other = next((entry for entry, value in zip(written[1:], values[1:], strict=True) if value != values[0]), None)
    if other is None:
        return {field.name: values[0]}
    # Some forks take a list where BVLC takes one value. The schema then has a second field, NAME_list.
    if f"{field.name}_list" in fields:
        return {f"{field.name}_list": tuple(values)}
    raise Error(f"line {other.line}: {quoted(field.name)} is given twice, with different values", "remove one.")
