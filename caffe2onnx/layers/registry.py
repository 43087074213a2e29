"""Which function converts which layer type, for the built-in layers and for plugins alike."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from caffe2onnx.caffe.net import Layer
from caffe2onnx.errors import Error, quoted

F = TypeVar("F", bound=Callable[..., Any])
Precision = Literal["half", "either", "full"]
RECORDED = "recorded results"
LITERAL = "a literal loop from its fork's source"
INTERNAL = "caffe2onnx"
"""As an origin: a layer that the converter itself adds to a net."""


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

    @property
    def is_built_in(self) -> bool:
        return self.function.__module__.startswith("caffe2onnx.layers.")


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
) -> Callable[[F], F]:
    """Registers `function(g, layer, *bottoms)`, which returns the layer's top or a list of its tops.

    A Python layer's type is "Python:module.Class". `origin`, `limits` and `checked_against` fill the page of layers.
    With --fp16, a "half" layer computes in float16, and an "either" layer does if all its bottoms are float16.
    `reference(layer, *arrays)` is a plugin's layer in NumPy, for `validate`.
    `replace` lets a plugin give a built-in type the meaning that it has in another fork.
    """

    def register(function: F) -> F:
        bottoms = list(inspect.signature(function).parameters.values())[2:]
        named = [bottom for bottom in bottoms if bottom.kind is not bottom.VAR_POSITIONAL]
        fewest = sum(bottom.default is bottom.empty for bottom in named)
        most = len(named) if len(named) == len(bottoms) else None
        registry = _current.get()
        for name in types:
            if name in registry and not replace:
                raise Error(f"the type {quoted(name)} already has a converter", "pass replace=True to take its place.")
            registry[name] = Converter(
                function, types, fewest, most, origin, limits, checked_against, precision, reference
            )
        return function

    return register


@contextmanager
def extended_registry() -> Iterator[Registry]:
    """A copy that takes what is registered meanwhile, so that one conversion's plugins do not reach the next."""
    token = _current.set(dict(_EVERYWHERE))
    try:
        yield _current.get()
    finally:
        _current.reset(token)


def registered_type(layer: Layer) -> str:
    return f"Python:{layer.python_param.module}.{layer.python_param.layer}" if layer.type == "Python" else layer.type
