"""Writes the PyTorch detector as SSD Caffe's deploy.prototxt and weights.caffemodel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from drawing import INPUT_SIZE, LABELS
from network import PIXEL_SCALE, PIXEL_SHIFT, VARIANCES, Block, Detector, Head
from torch import Tensor, nn

NET_NAME = "shapes-ssd"
PROTOTXT = Path(__file__).with_name("deploy.prototxt")
WEIGHTS = Path(__file__).with_name("weights.caffemodel")


@dataclass
class Layer:
    name: str
    type: str
    bottoms: Sequence[str]
    params: str = ""
    blobs: Sequence[Tensor] = ()
    in_place: bool = False

    def text(self) -> str:
        bottoms = "".join(f' bottom: "{bottom}"' for bottom in self.bottoms)
        top = self.bottoms[0] if self.in_place else self.name
        lines = [f'layer {{ name: "{self.name}" type: "{self.type}"{bottoms} top: "{top}"', *self.params.splitlines()]
        return "\n        ".join(lines) + " }\n"


def convolution(name: str, bottom: str, conv: nn.Conv2d) -> Layer:
    geometry = f"kernel_size: {conv.kernel_size[0]} stride: {conv.stride[0]} pad: {conv.padding[0]}"
    bias = " bias_term: false" if conv.bias is None else ""
    params = f"convolution_param {{ num_output: {conv.out_channels} {geometry}{bias} }}"
    return Layer(name, "Convolution", [bottom], params, list(conv.parameters()))


def block_layers(name: str, bottom: str, block: Block) -> Iterator[Layer]:
    if block.pools:
        yield Layer(f"{bottom}_pool", "Pooling", [bottom], "pooling_param { pool: MAX kernel_size: 2 stride: 2 }")
        bottom = f"{bottom}_pool"
    yield convolution(name, bottom, block.conv)
    norm = block.norm.state_dict()
    # Caffe divides the mean and the variance by the third blob.
    statistics = [norm["running_mean"], norm["running_var"], torch.ones(1)]
    yield Layer(f"{name}_bn", "BatchNorm", [name], blobs=statistics, in_place=True)
    affine = [norm["weight"], norm["bias"]]
    yield Layer(f"{name}_scale", "Scale", [name], "scale_param { bias_term: true }", affine, in_place=True)
    yield Layer(f"{name}_relu", "ReLU", [name], in_place=True)


def head_layers(head: Head) -> Iterator[Layer]:
    bottom = head.source
    if head.gain is not None:
        params = "norm_param { across_spatial: false channel_shared: false }"
        yield Layer(f"{bottom}_norm", "Normalize", [bottom], params, [head.gain])
        bottom = f"{bottom}_norm"
    for name, conv in (f"{head.source}_loc", head.loc), (f"{head.source}_conf", head.conf):
        yield convolution(name, bottom, conv)
        yield Layer(f"{name}_perm", "Permute", [name], "permute_param { order: 0 order: 2 order: 3 order: 1 }")
        yield Layer(f"{name}_flat", "Flatten", [f"{name}_perm"], "flatten_param { axis: 1 }")
    sizes = f"min_size: {head.grid.min_size} max_size: {head.grid.max_size} step: {head.grid.step}"
    variances = " ".join(f"variance: {variance}" for variance in VARIANCES)
    params = f"prior_box_param {{ {sizes} offset: 0.5 flip: false clip: false\n  {variances} }}"
    yield Layer(f"{head.source}_priorbox", "PriorBox", [bottom, "data"], params)


def detection_layers(heads: Sequence[Head]) -> Iterator[Layer]:
    for name, suffix, axis in ("loc", "loc_flat", 1), ("conf", "conf_flat", 1), ("priorbox", "priorbox", 2):
        yield Layer(name, "Concat", [f"{head.source}_{suffix}" for head in heads], f"concat_param {{ axis: {axis} }}")
    params = f"reshape_param {{ shape {{ dim: 0 dim: -1 dim: {len(LABELS)} }} }}"
    yield Layer("conf_reshape", "Reshape", ["conf"], params)
    yield Layer("conf_softmax", "Softmax", ["conf_reshape"], "softmax_param { axis: 2 }")
    yield Layer("conf_flat", "Flatten", ["conf_softmax"], "flatten_param { axis: 1 }")
    params = (
        f"detection_output_param {{ num_classes: {len(LABELS)} background_label_id: 0 share_location: true\n"
        "  code_type: CENTER_SIZE confidence_threshold: 0.25 keep_top_k: 50\n"
        "  nms_param { nms_threshold: 0.45 top_k: 100 } }"
    )
    yield Layer("detection_out", "DetectionOutput", ["loc", "conf_flat", "priorbox"], params)


def layer_groups(detector: Detector) -> Iterator[list[Layer]]:
    """The net's layers, one list for each paragraph of the prototxt."""
    shape = f"input_param {{ shape {{ dim: 1 dim: 3 dim: {INPUT_SIZE} dim: {INPUT_SIZE} }} }}"
    scaling = f"power_param {{ scale: {PIXEL_SCALE} shift: {PIXEL_SHIFT} }}"
    yield [Layer("data", "Input", [], shape), Layer("data_scaled", "Power", ["data"], scaling)]
    bottom = "data_scaled"
    for name, block in detector.blocks.items():
        yield list(block_layers(name, bottom, block))
        bottom = name
    for head in detector.heads:
        yield list(head_layers(head))
    yield list(detection_layers(detector.heads))


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number: int, payload: bytes) -> bytes:
    """A length-delimited protobuf field, the only kind that these weights need."""
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def blob_message(blob: Tensor) -> bytes:
    """BlobProto: data = 5, shape = 7. BlobShape: dim = 1."""
    data = blob.detach().numpy().astype("<f4").tobytes()
    return field(5, data) + field(7, field(1, b"".join(map(varint, blob.shape))))


def layer_message(layer: Layer) -> bytes:
    """LayerParameter: name = 1, type = 2, blobs = 7."""
    blobs = b"".join(field(7, blob_message(blob)) for blob in layer.blobs)
    return field(1, layer.name.encode()) + field(2, layer.type.encode()) + blobs


def write_caffe_files(detector: Detector) -> None:
    groups = list(layer_groups(detector))
    header = f'# Finds circles, squares and triangles. The input is BGR, from 0 to 255.\nname: "{NET_NAME}"\n'
    PROTOTXT.write_text("\n".join([header, *("".join(layer.text() for layer in group) for group in groups)]))
    # NetParameter: name = 1, layer = 100.
    layers = (field(100, layer_message(layer)) for group in groups for layer in group if layer.blobs)
    WEIGHTS.write_bytes(field(1, NET_NAME.encode()) + b"".join(layers))
