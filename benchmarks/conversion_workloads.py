"""Nets with seeded weights for the conversion benchmark. Each function returns a prototxt and a caffemodel."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from nets import layer, stored_layer

# A layer's text, its name, and the shapes of its blobs.
Layer = tuple[str, str, list[tuple[int, ...]]]


def write_vgg16(folder: Path, seed: int) -> list[Path]:
    def layers() -> Iterator[Layer]:
        bottom, channels = "data", 3
        for stage, (count, outputs) in enumerate([(2, 64), (2, 128), (3, 256), (3, 512), (3, 512)], 1):
            for name in (f"conv{stage}_{index + 1}" for index in range(count)):
                yield from (_convolution(name, bottom, channels, outputs), _in_place(name, "ReLU"))
                bottom, channels = name, outputs
            yield layer(f"pool{stage}", "Pooling", bottom, "pooling_param { kernel_size: 2 stride: 2 }"), "", []
            bottom = f"pool{stage}"
        yield from (_dense("fc6", bottom, 25088, 4096), _in_place("fc6", "ReLU"))
        yield from (_dense("fc7", "fc6", 4096, 4096), _in_place("fc7", "ReLU"), _dense("fc8", "fc7", 4096, 1000))
        yield layer("prob", "Softmax", "fc8"), "", []

    return _write(folder / "vgg16", (1, 3, 224, 224), layers(), seed)


def write_past_two_gib(folder: Path, seed: int) -> list[Path]:
    names = ["data", *(f"fc{index}" for index in range(9))]
    layers = (_dense(name, names[at], 8192, 8192) for at, name in enumerate(names[1:]))
    return _write(folder / "large", (1, 8192, 1, 1), layers, seed)


def write_chain(folder: Path, seed: int, layers: int) -> list[Path]:
    def blocks() -> Iterator[Layer]:
        names = ["data", *(f"conv{index}" for index in range(layers // 4))]
        for at, name in enumerate(names[1:]):
            yield _convolution(name, names[at], 8, 8)
            yield from (_in_place(name, "BatchNorm", (8,), (8,), (1,)), _in_place(name, "Scale", (8,)))
            yield _in_place(name, "ReLU")

    return _write(folder / f"chain{layers}", (1, 8, 16, 16), blocks(), seed)


def _convolution(name: str, bottom: str, channels: int, outputs: int) -> Layer:
    params = f"convolution_param {{ num_output: {outputs} kernel_size: 3 pad: 1 }}"
    return layer(name, "Convolution", bottom, params), name, [(outputs, channels, 3, 3), (outputs,)]


def _dense(name: str, bottom: str, inputs: int, outputs: int) -> Layer:
    params = f"inner_product_param {{ num_output: {outputs} }}"
    return layer(name, "InnerProduct", bottom, params), name, [(outputs, inputs), (outputs,)]


def _in_place(blob: str, layer_type: str, *shapes: tuple[int, ...]) -> Layer:
    return layer(f"{blob}_{layer_type}", layer_type, blob, tops=blob), f"{blob}_{layer_type}", list(shapes)


def _write(stem: Path, shape: tuple[int, ...], layers: Iterable[Layer], seed: int) -> list[Path]:
    prototxt, caffemodel = stem.with_suffix(".prototxt"), stem.with_suffix(".caffemodel")
    random = np.random.default_rng(seed)
    with prototxt.open("w") as definition, caffemodel.open("wb") as weights:
        definition.write('input: "data"\n' + "".join(f"input_dim: {size}\n" for size in shape))
        for text, name, shapes in layers:
            definition.write(text)
            if shapes:
                weights.write(stored_layer(name, [random.random(size, np.float32) for size in shapes]))
    return [prototxt, caffemodel]
