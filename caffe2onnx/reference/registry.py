"""Which function computes which layer type."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
REFERENCES: dict[str, Callable[..., Any]] = {}


def computes(*types: str) -> Callable[[F], F]:
    """Registers `function(layer, *bottoms)`, which returns the layer's top or a list of its tops.

    Bottoms are float32 arrays, which the function must leave unchanged; tops are rounded to float32 for it.
    The layer has been traced, so its parameters are valid and `layer.blobs` holds its weights.
    """

    def register(function: F) -> F:
        for name in types:
            if REFERENCES.setdefault(name, function) is not function:
                raise ValueError(f"the type {name} already has a reference")
        return function

    return register
