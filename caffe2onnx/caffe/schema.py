"""proto/caffe.proto as plain data, read without protoc."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

_DEFINITION = re.compile(
    r"(?P<kind>message|enum) (?P<block>\w+) \{"
    r"|(?P<label>optional|repeated|required) (?P<type>[\w.]+) (?P<field>\w+) = (?P<number>\d+)"
    r'(?: \[default = "?(?P<default>[^\]"]*))?'
    r"|(?P<constant>\w+) = (?P<value>\d+);"
    r"|\}"
)


@dataclass(frozen=True)
class Field:
    name: str
    number: int
    type: str
    """A scalar type, or the full name of a message or an enum."""
    repeated: bool
    default: str | None


@dataclass
class Schema:
    messages: dict[str, dict[str, Field]] = field(default_factory=dict)
    enums: dict[str, dict[str, int]] = field(default_factory=dict)


@cache
def schema() -> Schema:
    package = Path(__file__).parents[1]
    # A wheel carries proto/ inside the package; a checkout has it alongside.
    folder = package / "proto" if (package / "proto" / "caffe.proto").exists() else package.parent / "proto"
    return _parse((folder / "caffe.proto").read_text(encoding="utf-8"))


def _parse(text: str) -> Schema:
    result = Schema()
    open_blocks: list[str] = []
    for match in _DEFINITION.finditer(re.sub(r"//.*", "", text)):
        scope = ".".join(open_blocks)
        if match["block"]:
            open_blocks.append(match["block"])
            (result.messages if match["kind"] == "message" else result.enums)[".".join(open_blocks)] = {}
        elif match["field"]:
            nested = f"{scope}.{match['type']}"
            result.messages[scope][match["field"]] = Field(
                match["field"],
                int(match["number"]),
                nested if nested in result.enums else match["type"],
                match["label"] == "repeated",
                match["default"],
            )
        elif match["constant"]:
            result.enums[scope][match["constant"]] = int(match["value"])
        else:
            open_blocks.pop()
    return result
