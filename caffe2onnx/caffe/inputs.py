"""A net's inputs: the header's two forms, Input layers, and the data layers of a training prototxt."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from caffe2onnx import limits
from caffe2onnx.caffe.c3d_upgrade import is_c3d_1_0
from caffe2onnx.caffe.cuts import blobs_before, cut_before
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.message_views import lenient
from caffe2onnx.caffe.net import Layer, Net, Note, Shape
from caffe2onnx.caffe.traits import Traits, TraitsOf
from caffe2onnx.errors import Error, did_you_mean, listed, quoted

UNKNOWN_CHANNELS = -1
SOURCE_BLOCKS = ("data_param", "image_data_param", "window_data_param")


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape | None
    layer: Message | None = None
    """The data layer that it replaces."""


def is_data_layer(layer: Message, traits: Traits) -> bool:
    return not layer.bottom and (traits.role == "data" or layer.type == "Python")


def split_inputs(definition: Message, layers: list[Message], traits_of: TraitsOf) -> tuple[list[Input], list[Message]]:
    """The inputs, and the layers that compute something."""
    # Caffe drops an `input` that has no shape, which leaves its name free for a layer.
    sources = {top for layer in layers if not layer.bottom for top in layer.top}
    inputs = [item for item in _header_inputs(definition) if item.shape is not None or item.name not in sources]
    # Benchmark nets have nothing but DummyData, which pycaffe's users then fill.
    has_source = any(layer.type == "Input" or is_data_layer(layer, traits_of(layer)) for layer in layers)
    dummies_are_inputs = not inputs and not has_source
    computing = []
    for layer in layers:
        is_random = any(filler.type != "constant" for filler in layer.dummy_data_param.data_filler)
        if layer.type == "Input":
            inputs += _one_per_top(layer, [tuple(shape.dim) for shape in layer.input_param.shape], None)
        elif layer.type == "DummyData" and (dummies_are_inputs or is_random):
            inputs += _one_per_top(layer, dummy_shapes(layer), layer)
        elif is_data_layer(layer, traits := traits_of(layer)):
            inputs += [
                Input(top, traits.top_shape(layer, top) if traits.top_shape else None, layer) for top in layer.top
            ]
        else:
            computing.append(layer)
    seen = set()
    for item in inputs:
        if item.name in seen:
            raise Error(f"input {quoted(item.name)} is declared twice")
        seen.add(item.name)
    return inputs, computing


def dummy_shapes(layer: Message) -> list[Shape]:
    param = layer.dummy_data_param
    legacy = [param.num, param.channels, param.height, param.width]
    if not any(legacy):
        return [tuple(shape.dim) for shape in param.shape]
    if any(len(sizes) not in (1, len(layer.top)) for sizes in legacy):
        raise Error(f"line {layer.line}: num, channels, height and width are each needed once, or once for each top")
    return [tuple(sizes[at % len(sizes)] for sizes in legacy) for at in range(len(layer.top))]


def with_input_shapes(net: Net, inputs: list[Input], given: Mapping[str, Sequence[int]]) -> Net:
    """In `given`, an empty name stands for the first input. An input that is unused and has no shape is left out."""
    by_name = {item.name: item for item in inputs}
    given = _with_first_named(inputs, given)
    if unknown := [name for name in given if name not in by_name]:
        hint = did_you_mean(unknown[0], by_name)
        raise Error(f"there is no input {quoted(unknown[0])}; the inputs are {listed(by_name)}", hint)
    placeholders = _region_placeholders(net, [item for item in inputs if item.name not in given])
    given = {**given, **placeholders}
    _refuse_unstated(net, _unstated(net, inputs, given))
    shapes, notes = {}, [_placeholder_note(name, shape) for name, shape in placeholders.items()]
    for item in (by_name[name] for name in net.inputs):
        shape = given.get(item.name, item.shape)
        if shape is None:
            continue
        if item.name not in given and item.layer and shape[1:2] == (UNKNOWN_CHANNELS,):
            channels = _channels_from_weights(net, item.name)
            if channels is None:
                notes.append(Note(f"input {quoted(item.name)}: nothing states its channels, so 3 are assumed"))
            shape = (shape[0], 3 if channels is None else channels, *shape[2:])
        shapes[item.name] = _checked(item.name, shape)
        if item.layer:
            notes += _data_layer_notes(item.layer, item.name, shapes[item.name])
    return replace(net, inputs=shapes).noting(*notes)


def cut_with_shapes(
    net: Net, layers: Collection[Layer], inputs: list[Input], given: Mapping[str, Sequence[int]]
) -> str | None:
    """The flags for a cut before these layers, and for each input that it would still lack a shape for."""
    cut = cut_before(net, layers)
    if cut is None:
        return None
    before = replace(net, outputs=blobs_before(net, layers))
    known = {**_region_placeholders(net, inputs), **_with_first_named(inputs, given)}
    return f"{cut} {_shape_flags([item.name for item in _unstated(before, inputs, known)])}".rstrip()


def _with_first_named(inputs: list[Input], given: Mapping[str, Sequence[int]]) -> dict[str, Sequence[int]]:
    first = inputs[0].name if inputs else ""
    return {name or first: shape for name, shape in given.items()}


def _unstated(net: Net, inputs: list[Input], given: Collection[str]) -> list[Input]:
    needed = net.cut().inputs
    return [item for item in inputs if item.name in needed and item.shape is None and item.name not in given]


def _region_placeholders(net: Net, inputs: list[Input]) -> dict[str, Shape]:
    """The R-CNN family's scripts reshape the input of regions before each pass, so a file may state anything."""
    widths = {
        layer.bottoms[1]: layer.traits.region_width(layer)
        for layer in net.layers
        if layer.traits.region_width and len(layer.bottoms) > 1
    }
    shapes: dict[str, Shape] = {}
    for item in inputs:
        stated = item.shape or ()
        if item.name in widths and (min(stated, default=0) < 1 or math.prod(stated[1:]) != widths[item.name]):
            shapes[item.name] = (max(stated[0], 1) if len(stated) > 1 else 1, widths[item.name])
    return shapes


def _placeholder_note(name: str, shape: Shape) -> Note:
    return Note(
        f"input {quoted(name)} holds regions, so it has the shape {list(shape)} in place of the file's placeholder; "
        "--input-shape or --dynamic batch lets it hold another number of them"
    )


def _refuse_unstated(net: Net, unstated: list[Input]) -> None:
    if not unstated:
        return
    layers = {item.layer.name if item.layer else None for item in unstated}
    source = f"data layer {quoted(name)}" if len(layers) == 1 and (name := layers.pop() or "") else "the file"
    names = [item.name for item in unstated]
    raise Error(f"{source} does not state the shape of {listed(names)}", _shape_or_cut(net, unstated))


def _shape_or_cut(net: Net, unstated: list[Input]) -> str:
    """A data layer's later tops are labels, which a deployed net should not need."""
    names = [item.name for item in unstated]
    labels = [item.name for item in unstated if item.layer and item.name != item.layer.top[0]]
    cut = cut_before(net, [layer for layer in net.layers if set(labels) & set(layer.bottoms)]) if labels else None
    if cut is None:
        return _give_shape(*names)
    others = [name for name in names if name not in labels]
    first = f"if only training needs {listed(labels)}, convert what comes before with {cut}"
    return f"{first} {_shape_flags(others)}".rstrip() + f"\nOr {_give_shape(*names)}"


def _give_shape(*names: str) -> str:
    return f"give {'it' if len(names) == 1 else 'them'} with {_shape_flags(names)}"


def _shape_flags(names: Sequence[str]) -> str:
    return " ".join(f"--input-shape {quoted(name)[1:-1]}:N,C,H,W" for name in names[:8])


def _checked(name: str, shape: Sequence[int]) -> Shape:
    if not all(isinstance(size, Integral) and size > 0 for size in shape):
        raise Error(f"input {quoted(name)} has shape {list(shape)}; expected positive sizes", _give_shape(name))
    sizes = tuple(map(int, shape))
    if len(sizes) > limits.AXES or math.prod(sizes) > limits.ELEMENTS:
        raise Error(f"input {quoted(name)} is past Caffe's limit of {limits.AXES} axes and {limits.ELEMENTS:,} values")
    return sizes


def _header_inputs(definition: Message) -> list[Input]:
    names, sizes = definition.input, definition.input_dim
    shapes = [tuple(shape.dim) for shape in definition.input_shape]
    # Caffe prefers input_shape, and ignores whole shapes that are left over.
    axes, word = (5, "five") if is_c3d_1_0(definition) else (4, "four")
    if sizes and not shapes and (len(sizes) < axes * len(names) or len(sizes) % axes):
        raise Error(f"expected {word} input_dim values for each input, found {len(sizes)} for {len(names)}")
    if shapes and len(shapes) < len(names):
        raise Error(f"expected one input_shape for each input, found {len(shapes)} for {len(names)}")
    shapes = shapes or [tuple(sizes[at : at + axes]) for at in range(0, len(sizes), axes)]
    return [Input(name, shapes[at] if shapes else None) for at, name in enumerate(names)]


def _one_per_top(layer: Message, shapes: list[Shape], replaced: Message | None) -> list[Input]:
    if len(shapes) not in (0, 1, len(layer.top)):
        raise Error(f"line {layer.line}: layer {quoted(layer.name)} has {len(shapes)} shapes for {len(layer.top)} tops")
    return [Input(top, shapes[at % len(shapes)] if shapes else None, replaced) for at, top in enumerate(layer.top)]


def _channels_from_weights(net: Net, name: str) -> int | None:
    """A database's pictures have whatever channels the first convolution takes."""
    same_channels = {name}
    for layer in net.layers:
        if not same_channels.intersection(layer.bottoms):
            continue
        if layer.traits.input_channels and (channels := layer.traits.input_channels(layer)) is not None:
            return channels
        if layer.traits.keeps_shape:
            same_channels.update(layer.tops)
    return None


def _data_layer_notes(layer: Message, name: str, shape: Shape) -> list[Note]:
    place = f"layer {quoted(layer.name)} ({layer.type})"
    notes = [Note(f"{place}: its top {quoted(name)} became an input of shape {list(shape)}")]
    flags = []
    for block in (layer.transform_param, *(lenient(getattr(layer, source)) for source in SOURCE_BLOCKS)):
        if mean := ",".join(f"{value:g}" for value in block.get("mean_value", [])) or block.get("mean_file"):
            flags.append(f"--mean {mean}")
        if block.scale != 1:
            flags.append(f"--scale {block.scale:g}")
    if flags and name == layer.top[0]:
        notes.append(Note(f"{place}: its preprocessing is not copied; it amounts to {' '.join(flags)}", True))
    return notes
