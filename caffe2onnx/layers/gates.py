"""One value for each channel of each image, which OpenCV 4 spreads over a blob where BVLC Caffe refuses to."""

from caffe2onnx.caffe.net import Layer
from caffe2onnx.graph.model import Value
from caffe2onnx.layers.checks import can_match


def is_gate_of(gate: Value, x: Value) -> bool:
    """Whether `gate` is [N, C, 1, 1] for an `x` of [N, C, H, W] that has more than one position."""
    plane = gate.shape[2:]
    is_one_position = bool(plane) and all(size == 1 for size in plane)
    return is_one_position and gate.rank == x.rank and plane != x.shape[2:] and can_match(gate.shape[:2], x.shape[:2])


def warn_of_gate(layer: Layer) -> None:
    layer.warn("spreads a bottom of shape [N, C, 1, 1] over the other, as OpenCV 4 does; BVLC Caffe refuses that")
