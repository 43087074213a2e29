"""Rewrites of a traced Net that leave its outputs as they are."""

import copy
from collections import Counter
from dataclasses import replace

import numpy as np

from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Blob, Layer, Net
from caffe2onnx.layers.affine import ChannelAffine, channel_affine
from caffe2onnx.layers.registry import Registry, registered_type
from caffe2onnx.tensor import FLOAT, Array, Tensor

_CONVOLUTIONS = ("Convolution", "DepthwiseConvolution", "ConvolutionDepthwise", "Deconvolution")


def fold_affine_layers(net: Net, registry: Registry) -> tuple[Net, int]:
    """Convolution -> BatchNorm -> Scale  becomes  Convolution; and without the Convolution, one Scale.

    Likewise for Deconvolution and InnerProduct, and for BN and Bias. Also returns the number of layers folded away.
    """
    readers = net.readers()
    storage = Counter(blob.read for layer in net.layers for blob in layer.blobs)

    def affine_of(layer: Layer) -> ChannelAffine | None:
        is_ours = registry[registered_type(layer)].is_built_in and layer.bottoms
        affine = channel_affine(layer, net.shapes[layer.bottoms[0]]) if is_ours else None
        # SegNet's BN may add axes.
        return affine if affine and net.shapes[layer.tops[0]] == net.shapes[layer.bottoms[0]] else None

    def only_reader(layer: Layer) -> Layer | None:
        found = readers.get(layer.tops[0], []) if len(layer.tops) == 1 else []
        return found[0] if len(found) == 1 and layer.tops[0] not in net.outputs else None

    folded: set[Layer] = set()
    layers = []
    for layer in net.layers:
        if layer in folded:
            continue
        is_shared = any(storage[blob.read] > 1 for blob in layer.blobs)
        absorbs = registry[registered_type(layer)].is_built_in and _is_linear_in_channels(layer, net) and not is_shared
        total, last = None if absorbs else affine_of(layer), layer
        while (absorbs or total) and (reader := only_reader(last)) and (affine := affine_of(reader)):
            total, last = total.then(affine) if total else affine, reader
            folded.add(reader)
        if total and last is not layer:
            layer = replace(_rescaled(layer, total) if absorbs else _as_scale(layer, total), tops=last.tops)
        layers.append(layer)
    return replace(net, layers=layers), len(folded)


def _is_linear_in_channels(layer: Layer, net: Net) -> bool:
    if layer.type not in (*_CONVOLUTIONS, "InnerProduct") or len(layer.bottoms) != 1:
        return False
    param = layer.inner_product_param if layer.type == "InnerProduct" else layer.convolution_param
    is_plain = not param.get("relu") and not param.get("normalize")
    return bool(param.axis % len(net.shapes[layer.bottoms[0]]) == 1 and is_plain)


def _rescaled(layer: Layer, affine: ChannelAffine) -> Layer:
    weights, *bias = layer.blobs
    spatial = [1] * (len(weights.shape) - 2)
    if layer.type == "Deconvolution":
        groups = layer.convolution_param.group
        factor = np.repeat(affine.factor.reshape(groups, -1, *spatial), weights.shape[0] // groups, axis=0)
    elif layer.type == "InnerProduct" and layer.inner_product_param.transpose:
        factor = affine.factor
    else:
        factor = affine.factor.reshape(-1, 1, *spatial)
    message = copy.deepcopy(layer.message)
    message.block("inner_product_param" if layer.type == "InnerProduct" else "convolution_param").values[
        "bias_term"
    ] = True
    shift = affine.shift + affine.factor * (bias[0].array() if bias else 0)
    return replace(layer, message=message, stored={0: Blob(weights.times(factor)), 1: _blob(shift)})


def _as_scale(layer: Layer, affine: ChannelAffine) -> Layer:
    message = Message("LayerParameter", scale_param=Message("ScaleParameter", bias_term=True))
    message.line = layer.message.line
    return replace(layer, type="Scale", message=message, stored={0: _blob(affine.factor), 1: _blob(affine.shift)})


def _blob(values: Array) -> Blob:
    return Blob(Tensor.of(values, FLOAT))
