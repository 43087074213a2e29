"""Connects layers by their blobs' names, giving each state of a blob that is changed in place a name of its own."""

from dataclasses import dataclass

from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import SHARED_MEMORY, Layer, Net
from caffe2onnx.errors import Error, did_you_mean, quoted
from caffe2onnx.names import Names

# In BVLC Caffe these overwrite values that they have yet to read; other forks take care not to.
_UNSAFE_IN_PLACE = frozenset(
    "ArgMax Concat Convolution Deconvolution Eltwise Embed Im2col InnerProduct LRN Permute Pooling Reduction".split()
)


@dataclass(eq=False)
class _State:
    blob: str
    writer: str
    is_read: bool = False
    name: str = ""


@dataclass
class _Memory:
    """Shared by a blob and its reshaped or split views, so that writing through one changes them all."""

    last_written: _State | None = None


@dataclass
class _Blob:
    state: _State
    memory: _Memory
    seen: _State | None = None


def wire(net: Net, messages: list[Message]) -> dict[str, str]:
    """Fills in the net's layers and outputs. Returns the name of each blob's last state."""
    wiring = _Wiring(net)
    for message in messages:
        wiring.add(Layer(message.name, message.type, [], [], message))
    return wiring.finish()


class _Wiring:
    def __init__(self, net: Net) -> None:
        self._net = net
        self._blobs = {name: _Blob(_State(name, "", name=name), _Memory()) for name in net.inputs}
        self._unread = dict.fromkeys(net.inputs)
        self._steps: list[tuple[Layer, list[_State], list[_State]]] = []

    def add(self, layer: Layer) -> None:
        bottoms, tops = layer.message.bottom, layer.message.top
        for bottom in bottoms:
            if bottom not in self._blobs:
                raise Error(
                    f"{self._net.place(layer)}: bottom {quoted(bottom)} is no input, and no earlier layer writes it",
                    did_you_mean(bottom, self._blobs) or "declare it as an input, or check --stage and --level.",
                )
        read = [self._current(bottom) for bottom in bottoms]
        written = [self._write(layer, top, in_place=bottoms[at : at + 1] == [top]) for at, top in enumerate(tops)]
        for state in read:
            state.is_read = True
            self._unread.pop(state.blob, None)
        self._unread.update(dict.fromkeys(tops))
        self._steps.append((layer, read, written))

    def finish(self) -> dict[str, str]:
        last = {name: self._current(name) for name in self._blobs}
        names = Names(self._blobs)
        for layer, read, written in self._steps:
            for state in written:
                keeps_name = last[state.blob] is state and state.blob not in self._net.inputs
                state.name = state.blob if keeps_name else names.fresh(f"{state.blob}@{state.writer}")
            layer.bottoms, layer.tops = [state.name for state in read], [state.name for state in written]
            self._net.layers.append(layer)
        self._net.outputs = [last[name].name for name in self._unread]
        return {name: state.name for name, state in last.items()}

    def _write(self, layer: Layer, top: str, in_place: bool) -> _State:
        state = _State(top, layer.name)
        if not top or (top in self._blobs and not in_place):
            raise Error(
                f"{self._net.place(layer)}: top {quoted(top)} is {'already written' if top else 'not a name'}",
                "rename it; a layer works in place only when a top is named like the bottom at its position.",
            )
        if _shares_memory(layer):
            source = self._blobs[layer.message.bottom[0]]
            self._blobs[top] = _Blob(state, source.memory, source.seen)
        elif in_place and not self._blobs[top].state.is_read:
            memory = self._blobs[top].memory
            memory.last_written = state
            self._blobs[top] = _Blob(state, memory, state)
        else:
            self._blobs[top] = _Blob(state, _Memory())
        is_unsafe = layer.type in _UNSAFE_IN_PLACE and layer.eltwise_param.operation != "PROD"
        if in_place and is_unsafe and not _shares_memory(layer):
            layer.warn("works in place, where BVLC Caffe overwrites its own input; converted as if it did not")
        return state

    def _current(self, name: str) -> _State:
        blob = self._blobs[name]
        written = blob.memory.last_written
        if written is not None and written is not blob.seen:
            state = _State(name, written.writer)
            self._steps.append((Layer(written.writer, SHARED_MEMORY, [], []), [written, blob.state], [state]))
            blob.state, blob.seen = state, written
        return blob.state


def _shares_memory(layer: Layer) -> bool:
    if len(layer.message.bottom) != 1:
        return False
    if layer.type == "Permute":
        return bool(layer.permute_param.order == list(range(len(layer.permute_param.order))))
    if layer.type == "Slice":
        return len(layer.message.top) == 1
    return layer.type in ("Split", "Reshape", "Flatten", "Concat")
