"""The descendants of SSD, which differ in their priors and in their detections at once."""

from collections.abc import Callable

from caffe2onnx.caffe.dialects import Dialect, Question
from caffe2onnx.caffe.net import Net
from caffe2onnx.caffe.schema import Schema


def _sstd_layer(net: Net) -> str | None:
    has_factor = any(layer.mask_resize_param.has("factor_height", "factor_width") for layer in net.layers)
    return "only that fork's MaskResize has factors" if has_factor else None


def _is_old(schema: Schema) -> bool:
    return bool(schema.field_at("prior_box_param")) and not schema.field_at("prior_box_param.step")


def _has_field(path: str) -> Callable[[Schema], bool]:
    return lambda schema: bool(schema.field_at(path))


WHICH_SSD = Question(
    [
        Dialect("ssd", "PriorBox truncates sizes and clips only when told to; detections are not clipped"),
        Dialect(
            "old-ssd",
            "SSD before June 2016, and RRC: fractional sizes, priors clipped by default, detections clipped",
            in_schema=_is_old,
        ),
        Dialect(
            "opencv-priors",
            "OpenCV's PriorBox: fractional sizes, clipped by default, img_size ignored",
            in_schema=_has_field("prior_box_param.offset_h"),
        ),
        Dialect(
            "cambricon-priors",
            "as ssd, but priors are clipped by default",
            in_schema=_has_field("top_mlu_dtype"),
            fork="Cambricon",
        ),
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
            in_schema=_has_field("detection_output_param.use_polygon"),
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
