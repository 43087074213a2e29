"""Which function converts which layer type, for the built-in layers and for plugins alike."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, TypeVar

from caffe2onnx.caffe.dialects import Question
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Layer
from caffe2onnx.caffe.schema import Schema, common_schema
from caffe2onnx.caffe.traits import Traits
from caffe2onnx.errors import Error, quoted
from caffe2onnx.layers.data import data_traits
from caffe2onnx.layers.made_up import PROPOSES
from caffe2onnx.layers.training import training_traits

F = TypeVar("F", bound=Callable[..., Any])
Precision = Literal["half", "either", "full"]
RECORDED = "recorded results"
LITERAL = "a literal loop from its fork's source"
INTERNAL = "caffe2onnx"
"""As an origin: a layer that the converter itself adds to a net."""
_LEARNING_TYPE = re.compile(r"onvolution|InnerProduct|LSTM|Lstm|RNN|Embed")


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Any]
    types: tuple[str, ...]
    fewest_bottoms: int
    most_bottoms: int | None
    origin: str
    limits: str
    checked_against: str
    precision: Precision
    reference: Callable[..., Any] | None
    traits: Traits | None
    schema: Schema = field(default_factory=common_schema)
    """For a plugin: the schema that gives its layer's fields their types."""

    @property
    def is_built_in(self) -> bool:
        return self.function.__module__.startswith("caffe2onnx.layers.")

    @property
    def is_rare(self) -> bool:
        """Any release may add such a type, so a plugin takes its place without asking."""
        return self.function.__module__.startswith("caffe2onnx.layers.forks.")


Registry = dict[str, Converter]
_EVERYWHERE: Registry = {}
_current: ContextVar[Registry] = ContextVar("registry", default=_EVERYWHERE)


def converts(
    *types: str,
    origin: str = "BVLC",
    limits: str = "",
    checked_against: str = RECORDED,
    precision: Precision = "full",
    reference: Callable[..., Any] | None = None,
    replace: bool = False,
    traits: Traits | None = None,
) -> Callable[[F], F]:
    """Registers `function(g, layer, *bottoms)`, which returns the layer's top or a list of its tops.

    A Python layer's type is "Python:module.Class". `origin`, `limits` and `checked_against` fill the page of layers.
    With --fp16, a "half" layer computes in float16, and an "either" layer does if all its bottoms are float16.
    `reference(layer, *arrays)` is a plugin's layer in NumPy, for `validate`.
    `replace` lets a plugin give a built-in type the meaning that it has in another fork.
    `traits` is all that the rest of the converter knows about the type.
    """

    def register(function: F) -> F:
        bottoms = list(inspect.signature(function).parameters.values())[2:]
        named = [bottom for bottom in bottoms if bottom.kind is not bottom.VAR_POSITIONAL]
        fewest = sum(bottom.default is bottom.empty for bottom in named)
        most = len(named) if len(named) == len(bottoms) else None
        registry = _current.get()
        for name in types:
            new = Converter(
                function, types, fewest, most, origin, limits, checked_against, precision, reference, traits
            )
            registry[name] = _in_place_of(registry[name], new, name, replace) if name in registry else new
        return function

    return register


def _in_place_of(old: Converter, new: Converter, name: str, may_replace: bool) -> Converter:
    if old.is_rare and not new.is_built_in:
        return new
    if not may_replace:
        raise Error(f"the type {quoted(name)} already has a converter", "pass replace=True to take its place.")
    if new.traits or not old.traits:
        return new
    # The type is still read as before, but its arithmetic is no longer ours to fold.
    return dataclasses.replace(new, traits=dataclasses.replace(old.traits, channel_affine=None, rescaled=None))


@contextmanager
def extended_registry() -> Iterator[Registry]:
    """A copy that takes what is registered meanwhile, so that one conversion's plugins do not reach the next."""
    token = _current.set(dict(_EVERYWHERE))
    try:
        yield _current.get()
    finally:
        _current.reset(token)


def registered_type(layer: Layer | Message) -> str:
    return f"Python:{layer.python_param.module}.{layer.python_param.layer}" if layer.type == "Python" else layer.type


def traits_in(registry: Registry, layer: Message) -> Traits:
    """Those that its converter declares, or else those that the name of its type suggests."""
    converter = registry.get(registered_type(layer))
    if converter and converter.traits:
        return converter.traits
    return training_traits(layer) or data_traits(layer) or _traits_by_name(layer.type, registered_type(layer))


@cache
def _traits_by_name(layer_type: str, with_class: str) -> Traits:
    if with_class.endswith(("Proposal", "ProposalLayer")):
        return PROPOSES
    # A Python layer has no block of its own, and --set may put the settings of a proposal layer in this one.
    blocks = ["proposal_param"] if layer_type == "Python" else []
    learns = bool(_LEARNING_TYPE.search(layer_type))
    return Traits(blocks=blocks, learns=learns, decision="rows" if "DetectionOutput" in layer_type else "none")


def all_questions() -> list[Question]:
    """The common layers' come first."""
    converters = sorted(_EVERYWHERE.values(), key=lambda converter: converter.is_rare)
    return list(dict.fromkeys(question for c in converters if c.traits for question in c.traits.questions))
