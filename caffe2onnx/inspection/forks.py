"""Which forks of Caffe a net's types and fields point to."""

import re
from collections.abc import Iterator

from caffe2onnx.caffe.net import Layer, Net
from caffe2onnx.layers.registry import INTERNAL, Registry, registered_type

_BY_FIELD = {
    "convolution_param": {"hole": "DeepLab", "hole_h": "DeepLab", "tf_pad": "chuanqi305/ssd", "relu": "Intel"},
    "pooling_param": {"ceil_mode": "BVLC with ceil_mode", "avg_include_pad": "Intel"},
    "dropout_param": {"scale_train": "Fast R-CNN", "sample_weights_test": "SegNet"},
    "batch_norm_param": {"scale_bias": "NVCaffe", "scale_filler": "NVCaffe", "use_weight_bias": "Intel"},
    "bn_param": {"bn_mode": "SegNet", "shift_filler": "SegNet", "slope_filler": "PSPNet"},
    "normalize_param": {"normalize_type": "happynear", "bp_norm": "happynear"},
    "prior_box_param": {
        "denser_prior_boxes": "TextBoxes++",
        "reduce_boxes": "chuanqi305/ssd",
        "offset_h": "OpenCV",
        "fixed_size": "OpenVINO",
    },
    "region_param": {"anchors": "darknet2caffe", "num_box": "Tengine", "side": "sokeeffe"},
    "region_loss_param": {"num_classes": "zhang-xin", "num_class": "zhangnju"},
}
_BY_BOTTOMS = {("Upsample", 2): "SegNet", ("DetectionOutput", 4): "RefineDet", ("DetectionOutput", 5): "RefineDet"}
_BY_DIALECT = {
    "faceboxes": "FaceBoxes",
    "textboxes": "TextBoxes",
    "auto-crop": "HED",
    "darknet-pooling": "darknet2caffe",
}


def forks_of(net: Net, registry: Registry) -> dict[str, list[str]]:
    """Each fork with its evidence. Empty for a net that BVLC Caffe can run."""
    found = [pair for layer in net.layers for pair in _evidence(layer, registry)]
    found += [(fork, f"dialect {dialect}") for dialect, fork in _BY_DIALECT.items() if dialect in net.dialects]
    forks: dict[str, list[str]] = {}
    for fork, evidence in dict.fromkeys(found):
        forks.setdefault(fork, []).append(evidence)
    return forks


def _evidence(layer: Layer, registry: Registry) -> Iterator[tuple[str, str]]:
    by_field = [
        (fork, name)
        for block, fields in _BY_FIELD.items()
        for name, fork in fields.items()
        if layer.message.has(block) and getattr(layer, block).has(name)
    ]
    converter = registry.get(registered_type(layer))
    if by_field:
        yield from by_field
    elif fork := _BY_BOTTOMS.get((layer.type, len(layer.bottoms))):
        yield fork, f"{layer.type} with {len(layer.bottoms)} bottoms"
    elif converter is None or not converter.is_built_in:
        yield "unknown", registered_type(layer)
    elif (first := re.split(r"[,;]| \(", converter.origin)[0]) not in ("BVLC", INTERNAL):
        yield first, registered_type(layer)
