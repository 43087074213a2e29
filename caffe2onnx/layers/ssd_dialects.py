"""The descendants of SSD, which differ in their priors and in their detections at once."""

from caffe2onnx.caffe.dialects import Dialect, Question
from caffe2onnx.caffe.net import Net


def _sstd_layer(net: Net) -> str | None:
    has_factor = any(layer.mask_resize_param.has("factor_height", "factor_width") for layer in net.layers)
    return "only that fork's MaskResize has factors" if has_factor else None


WHICH_SSD = Question(
    [
        Dialect("ssd", "PriorBox truncates sizes and clips only when told to; detections are not clipped"),
        Dialect("old-ssd", "SSD before June 2016: fractional sizes, priors clipped by default, detections clipped"),
        Dialect("opencv-priors", "OpenCV's PriorBox: fractional sizes, clipped by default, img_size ignored"),
        Dialect("faceboxes", "FaceBoxes' dense priors for sizes 32 and 64", shows_in_shapes=True, fork="FaceBoxes"),
        Dialect(
            "textboxes",
            "as old-ssd, with each prior repeated half a cell lower",
            shows_in_shapes=True,
            fork="TextBoxes",
        ),
        Dialect(
            "textboxes++",
            "as ssd, but DetectionOutput's use_polygon is true unless it is written",
            shows_in_shapes=True,
            fork="TextBoxes++",
        ),
        Dialect(
            "sstd",
            "SSTD's PriorBox: fractional sizes, and a ratio lengthens one side without shortening the other",
            shows_in_shapes=True,
            evidence=_sstd_layer,
            fork="SSTD",
        ),
    ],
    concerns=lambda layer: len(layer.bottoms) > 1,
)
