"""Made-up inputs, each of the kind that the layers reading it expect."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from PIL import Image

from caffe2onnx.caffe.net import Layer, Net, Shape
from caffe2onnx.conversion.plan import Plan
from caffe2onnx.reference.running import run_layer
from caffe2onnx.tensor import FLOAT, Array
from caffe2onnx.validation.decisions import is_proposal

_RESHAPING = ("Split", "Reshape", "Flatten", "Permute", "Slice", "Tile")
_LINEAR = ("Convolution", "BatchNorm", "BN", "Scale", "Bias")
_USUAL_PICTURE = (480, 640)


def seeded_inputs(plan: Plan) -> dict[str, Array]:
    net, options, random = plan.net, plan.options, np.random.default_rng(0)
    takes_pixels = options.mean is not None or options.scale is not None
    needs_positive = any(x.type == "Log" or (x.type == "Power" and x.power_param.power % 1) for x in net.layers)
    inputs, readers = {}, net.readers()
    for name, shape in net.inputs.items():
        special = (made_up_bottom(net, layer, at, shape, random) for layer, at in _uses(readers, name))
        values = next((values for values in special if values is not None), None)
        if values is not None:
            inputs[name] = values
        elif net.input_types.get(name) == "uint8":
            inputs[name] = np.moveaxis(_pixels((shape[0], shape[3], *shape[1:3]), random), 1, 3)
        elif takes_pixels and not inputs:
            inputs[name] = _pixels(shape, random)
        elif _is_picture(net, readers, name):
            # These values lie within the range of every usual preprocessing.
            faint = np.asarray(_pixels(shape, random) / 255, FLOAT)
            inputs[name] = 255 * faint - 128 if _needs_larger_pixels(plan, name, faint) else faint
        else:
            inputs[name] = 1 + _texture(shape, random) / 2 if needs_positive else _texture(shape, random)
    return {name: np.asarray(values, FLOAT) for name, values in inputs.items()}


def seeded_picture() -> Image.Image:
    pixels = _pixels((1, 3, *_USUAL_PICTURE), np.random.default_rng(0))
    return Image.fromarray(pixels[0].transpose(1, 2, 0).astype(np.uint8))


def _uses(readers: dict[str, list[Layer]], blob: str) -> Iterator[tuple[Layer, int]]:
    """The layers that read the blob's values, each with the position of that bottom."""
    waiting = [blob]
    while waiting:
        name = waiting.pop()
        for layer in readers.get(name, []):
            if layer.type in _RESHAPING:
                waiting += layer.tops
            else:
                yield layer, layer.bottoms.index(name)


def _is_picture(net: Net, readers: dict[str, list[Layer]], name: str) -> bool:
    shape = net.inputs[name]
    return len(shape) == 4 and shape[1] in (1, 3) and any(layer.blobs for layer, _ in _uses(readers, name))


def _needs_larger_pixels(plan: Plan, name: str, picture: Array) -> bool:
    """Whether the first linear layers give little but their biases, as when they were trained on pixels up to 255."""
    lit, dark = picture, np.zeros_like(picture)
    for layer in plan.net.layers:
        if list(layer.bottoms) == [name] and layer.type in _LINEAR and plan.registry[layer.type].is_built_in:
            (name,), (lit,), (dark,) = layer.tops, run_layer(layer, [lit]), run_layer(layer, [dark])
    return bool(np.abs(lit - dark).max() < np.abs(dark).max() / 10)


def _texture(shape: Shape, random: Generator) -> Array:
    """Values from -1 to 1. A picture has patches of every size, since a net's first poolings flatten plain noise."""
    total, cell = random.uniform(-1, 1, shape), 2
    while len(shape) == 4 and cell < max(shape[2:]):
        patches = random.uniform(-1, 1, (*shape[:2], shape[2] // cell + 1, shape[3] // cell + 1))
        total += patches[:, :, np.arange(shape[2])[:, None] // cell, np.arange(shape[3]) // cell]
        cell *= 2
    return np.asarray(total if cell == 2 else np.tanh(total / math.sqrt(math.log2(cell)) * 1.5))


def _pixels(shape: Shape, random: Generator) -> Array:
    return np.round(127.5 + 127.5 * _texture(shape, random))


def made_up_bottom(net: Net, layer: Layer, at: int, shape: Shape, random: Generator) -> Array | None:
    """The values for a bottom that holds indices, flags, sizes or boxes."""
    first = [size if isinstance(size, int) else 1 for size in net.shapes[layer.bottoms[0]]]
    match layer.type, at:
        case "Embed", 0:
            return random.integers(layer.embed_param.input_dim, size=shape)
        case "BatchReindex", 1:
            return random.integers(first[0], size=shape)
        case "Filter", _ if at == len(layer.bottoms) - 1:
            return np.resize([1, 0, 1], shape)
        case "LSTM" | "RNN" | "Lstm", 1:
            continues = random.random(shape) < 0.85
            continues[:1] = False
            return continues
        case "Upsample", 1:
            places = run_layer(layer, [np.zeros((1, 1, *first[2:]), FLOAT)] * 2)[0].size
            return np.resize(random.permutation(places), shape)
        case "ROIPooling" | "PSROIPooling", 1:
            scale = (layer.roi_pooling_param if layer.type == "ROIPooling" else layer.psroi_pooling_param).spatial_scale
            corners = _boxes(math.prod(shape) // 5, random) * np.tile(first[:1:-1], 2) / scale
            return np.resize(np.column_stack([random.integers(first[0], size=len(corners)), corners]), shape)
        case "DetectionOutput" | "DetectionOutputExtended", 2:
            corners = _boxes(math.prod(shape[2:]) // 4, random)
            return np.resize([corners, np.broadcast_to([0.1, 0.1, 0.2, 0.2], corners.shape)], shape)
        case "DetectionOutput", 1 | 3:
            return random.random(shape)
        case ("YoloDetectionOutput" | "Yolov3DetectionOutput", _) | ("Region", 0):
            # Wide enough for some scores to pass a threshold.
            return random.normal(0, 1.5, shape)
        case "YoloBox", 1:
            return np.resize(_USUAL_PICTURE, shape)
        case _, 2 if is_proposal(layer):
            picture = next((x[2:] for x in net.inputs.values() if len(x) == 4 and x[1] in (1, 3) and x != shape), None)
            return np.resize([*(picture or np.multiply(first[2:], 16)), 1, 1, 1, 1], shape)
        case _, 0 if is_proposal(layer):
            return random.random(shape)
    return None


def _boxes(count: int, random: Generator) -> Array:
    """Corners within the unit square."""
    return np.sort(random.random((count, 2, 2)), axis=1).reshape(count, 4)
