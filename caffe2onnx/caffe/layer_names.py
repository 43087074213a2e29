"""Outputs as OpenCV 4 knew them: a layer's first top went by the layer's name, and a blob's own name meant nothing."""

from collections.abc import Sequence
from dataclasses import replace

from caffe2onnx.caffe.net import Net, Note
from caffe2onnx.errors import quoted


def first_tops(net: Net) -> dict[str, str]:
    """By the name of each layer. For one that works in place, it is the blob as that layer leaves it."""
    layers = (layer for layer in net.layers if layer.name and layer.tops and not layer.is_alias)
    return {layer.name: layer.tops[0] for layer in layers if layer.name not in net.inputs}


def with_layer_names(net: Net, asked: Sequence[str]) -> Net:
    """Names each output after its layer. Where --outputs has `asked` for a blob instead, that name stays."""
    tops = {name: top for name, top in first_tops(net).items() if top in net.outputs and (name in asked or not asked)}
    names = {top: name for name, top in tops.items()}
    if len({names.get(blob, blob) for blob in net.outputs}) < len(net.outputs):
        # A layer is named like another output.
        names = {top: name for top, name in names.items() if name not in net.outputs}
    notes = [
        Note(f"the output {quoted(name)} is what that layer writes, as in OpenCV 4, and not the blob's last state")
        for top, name in names.items()
        if top.startswith(f"{name}@")
    ]
    return replace(net, output_names=names).noting(*notes)
