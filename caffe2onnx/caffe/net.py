"""A Caffe net as plain data: layers in order, each blob written once, weights still in their file."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from caffe2onnx.caffe.message import Message
from caffe2onnx.errors import quoted
from caffe2onnx.tensor import Tensor

Shape = tuple[int, ...]
SHARED_MEMORY = "SharedMemory"
"""The type of the layers that carry a change made in place over to a blob's other views."""


@dataclass(frozen=True)
class Blob:
    """Weights as a file gave them, before they are held against what their layer expects."""

    tensor: Tensor
    fault: str | None = None
    origin: Literal["file", "permissive share", "user"] = "file"


@dataclass(frozen=True)
class Note:
    text: str
    is_warning: bool = False


@dataclass(eq=False)
class Layer:
    """`layer.relu_param` and the like read the layer's message."""

    name: str
    type: str
    bottoms: list[str]
    tops: list[str]
    message: Message = field(default_factory=lambda: Message("LayerParameter"))
    stored: dict[int, Blob] = field(default_factory=dict)
    blobs: list[Tensor] = field(default_factory=list)
    """The weights in the shapes that Caffe gives them. Set when the net is traced."""
    random_weights: bool = False
    dialects: frozenset[str] = frozenset()
    notes: list[Note] = field(default_factory=list)

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_param"):
            return getattr(self.message, name)
        raise AttributeError(name)

    def __str__(self) -> str:
        return f"layer {quoted(self.name)} ({quoted(self.type)[1:-1]})"

    @property
    def is_training(self) -> bool:
        """A layer's own `phase` overrides the net's, which is always TEST."""
        return bool(self.message.get("phase") == "TRAIN")

    @property
    def is_alias(self) -> bool:
        """Added in wiring, under the name of the layer that worked in place. It is no layer of the user's."""
        return self.type == SHARED_MEMORY

    def note(self, text: str) -> None:
        """Adds a line to the conversion's summary."""
        self.notes.append(Note(text))

    def warn(self, text: str) -> None:
        self.notes.append(Note(text, is_warning=True))


@dataclass
class Net:
    """A blob that layers change in place has one name for each state; the last state keeps Caffe's name."""

    name: str
    source: str
    """The file that defines it, for messages."""
    inputs: dict[str, Shape]
    layers: list[Layer]
    outputs: list[str]
    notes: list[Note] = field(default_factory=list)
    dialects: frozenset[str] = frozenset()
    input_types: dict[str, str] = field(default_factory=dict)
    """For inputs that are not float32: "uint8" for pictures with their channels last, or "int32"."""
    shapes: dict[str, tuple[int | str, ...]] = field(default_factory=dict)
    """Set when the net is traced. A size that depends on the data is a name."""

    def place(self, layer: Layer) -> str:
        line = f"line {layer.message.line}: " if layer.message.line else ""
        return f"{self.source}: {line}{layer}"

    def producers(self) -> dict[str, Layer]:
        return {top: layer for layer in self.layers for top in layer.tops}

    def readers(self) -> dict[str, list[Layer]]:
        readers: dict[str, list[Layer]] = {}
        for layer in self.layers:
            for bottom in layer.bottoms:
                readers.setdefault(bottom, []).append(layer)
        return readers

    def needed_for(self, blobs: Iterable[str]) -> list[Layer]:
        wanted, needed = set(blobs), []
        for layer in reversed(self.layers):
            if wanted.intersection(layer.tops):
                wanted.update(layer.bottoms)
                needed.append(layer)
        return needed[::-1]

    def cut(self, keep_inputs: Collection[str] = ()) -> "Net":
        """Without the layers and inputs that no output depends on."""
        layers = self.needed_for(self.outputs)
        used = {bottom for layer in layers for bottom in layer.bottoms}.union(self.outputs, keep_inputs)
        return replace(self, layers=layers, inputs={name: self.inputs[name] for name in self.inputs if name in used})
