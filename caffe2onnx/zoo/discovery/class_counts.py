"""How many names a model's labels may have."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from caffe2onnx.caffe.net import Layer, Net
from caffe2onnx.conversion.darknet_cfg import read_heads
from caffe2onnx.errors import Error
from caffe2onnx.results.findings import may_count_classes
from caffe2onnx.zoo.discovery.outline import Outline


@dataclass(frozen=True)
class ClassCounts:
    likely: set[int]
    doubtful: set[int]
    """The lengths of raw vectors, which are as often landmarks or an embedding."""


def class_counts(net: Net | None, outline: Outline | None, cfgs: Sequence[Path]) -> ClassCounts:
    """`net` is None if the model does not convert. `cfgs` lie beside its weights."""
    detected = outline.detected_classes if outline else set()
    last_width = set(list(outline.widths.values())[-1:]) - {1} if outline else set()
    if net is None:
        return ClassCounts(detected or last_width, set())
    if certain := detected or _softmax_sizes(net) or _darknet_classes(net, cfgs):
        return ClassCounts(certain, set())
    shapes = [net.shapes[name] for name in net.outputs]
    channels = {shape[1] for shape in shapes if len(shape) > 1 and isinstance(shape[1], int)}
    lengths = {shape[1] for shape in shapes if len(shape) > 1 and set(shape[2:]) <= {1}}
    counts = (channels | last_width) - {1}
    doubtful = {count for count in counts if count in lengths and not may_count_classes(count)}
    return ClassCounts(counts - doubtful, doubtful)


def _softmax_sizes(net: Net) -> set[int]:
    producers, sizes = net.producers(), set()
    for output in net.outputs:
        layer = producers.get(output)
        while layer and _keeps_the_classes(layer):
            layer = producers.get(layer.bottoms[0])
        if layer and layer.type == "Softmax":
            sizes.add(net.shapes[layer.tops[0]][layer.softmax_param.axis])
    return {size for size in sizes if isinstance(size, int) and size > 1}


def _keeps_the_classes(layer: Layer) -> bool:
    """It only moves the values of its one bottom, or chooses among them as ArgMax does."""
    return len(layer.bottoms) == 1 and (layer.traits.rearranges or layer.traits.decision == "exact")


def _darknet_classes(net: Net, cfgs: Sequence[Path]) -> set[int]:
    """Of the heads that have as many channels as an output."""
    channels = {net.shapes[name][1] for name in net.outputs if len(net.shapes[name]) == 4}
    counts = set()
    for cfg in cfgs:
        try:
            heads = [head.param for head in read_heads(cfg, {})]
        except Error:
            continue
        counts |= {head.classes for head in heads if len(head.mask) * (head.coords + 1 + head.classes) in channels}
    return counts
