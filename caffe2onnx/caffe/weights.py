"""Hands stored blobs to the net's layers: by layer name, then by shared parameter name, then from --blob."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from caffe2onnx.caffe.caffemodel import StoredLayer
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Blob, Layer, Net
from caffe2onnx.errors import Error, did_you_mean, file_errors, located, quoted
from caffe2onnx.files import PathLike
from caffe2onnx.tensor import FLOAT, Array, Tensor


def attach_weights(net: Net, stored: list[StoredLayer], supplied: Mapping[str, PathLike | ArrayLike]) -> None:
    namesakes: dict[str, list[Layer]] = defaultdict(list)
    for layer in net.layers:
        if not layer.is_alias:
            namesakes[layer.name].append(layer)
            layer.stored = dict(enumerate(map(_written_blob, layer.message.blobs)))
    loaded = _load(namesakes, stored)
    for key, value in supplied.items():
        with located(f"--blob {quoted(key)}"):
            name, _, index = key.rpartition(":")
            if name not in namesakes or not (index.isascii() and index.isdecimal() and len(index) < 4):
                raise Error("expected LAYER:INDEX, with a layer of this net", did_you_mean(name or key, namesakes))
            layer = namesakes[name][0]
            layer.stored[int(index)] = Blob(Tensor.of(read_array(value)), origin="user")
            loaded.append(layer)
    _share(net, loaded)


def read_array(source: PathLike | ArrayLike) -> Array:
    """Finite float32 values from an .npy file, an array or a number."""
    try:
        if isinstance(source, str | os.PathLike):
            with file_errors(source):
                source = np.lib.format.open_memmap(Path(source), mode="r")
        with np.errstate(over="ignore"):
            values = np.asarray(source).astype(FLOAT, casting="same_kind")
    except (ValueError, TypeError, SyntaxError):
        raise Error("expected numbers, or an .npy file of numbers") from None
    if not np.isfinite(values).all():
        raise Error("expected finite numbers, found NaN or infinity")
    return values


def _load(namesakes: Mapping[str, list[Layer]], stored: list[StoredLayer]) -> list[Layer]:
    """The layers that received blobs, in the order in which they did."""
    repeats, met = Counter(item.name for item in stored), Counter[str]()
    loaded = []
    for item in stored:
        layers = namesakes.get(item.name)
        met[item.name] += 1
        if not layers or not item.blobs:
            continue
        # Caffe gives every stored layer of a name to the first layer of that name. Where both files repeat the name
        # equally often, that would leave the later layers untrained, so they are paired in order.
        position = met[item.name] - 1 if repeats[item.name] == len(layers) else 0
        layer = layers[position]
        if position and not any(spec.name for spec in layer.message.param):
            layer.warn(
                "repeats a name, and takes the stored layer at the same position; Caffe would load it no weights"
            )
        layer.stored = dict(enumerate(item.blobs))
        loaded.append(layer)
    return loaded


def _share(net: Net, loaded: list[Layer]) -> None:
    """Blobs with one parameter name share storage, so the last one loaded wins."""
    shared = {
        spec.name: layer.stored[index]
        for layer in [*net.layers, *loaded]
        for index, spec in enumerate(layer.message.param)
        if spec.name and index in layer.stored
    }
    permissive = {spec.name for layer in net.layers for spec in layer.message.param if spec.share_mode == "PERMISSIVE"}
    for layer in net.layers:
        for index, spec in enumerate(layer.message.param):
            if blob := shared.get(spec.name):
                layer.stored[index] = replace(blob, origin="permissive share") if spec.name in permissive else blob


def _written_blob(blob: Message) -> Blob:
    is_legacy = blob.has("num", "channels", "height", "width")
    shape = [blob.num, blob.channels, blob.height, blob.width] if is_legacy else blob.shape.dim
    values = Tensor.of(blob.double_data or blob.data, FLOAT)
    if values.size != math.prod(shape) or min(shape, default=0) < 0:
        return Blob(values, f"the blob on line {blob.line} has shape {shape} but holds {values.size} values")
    return Blob(values.reshape(*shape))
