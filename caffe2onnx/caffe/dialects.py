"""Where forks give one spelling different meanings. Each dialect is one answer to one such question."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from caffe2onnx.caffe.net import Layer, Net
from caffe2onnx.errors import Error, did_you_mean, quoted


@dataclass(frozen=True)
class Dialect:
    name: str
    meaning: str
    shows_in_shapes: bool = False


@dataclass(frozen=True)
class Question:
    concerns: Callable[[Layer], bool]
    answers: tuple[Dialect, ...]
    """The first is the default."""


def _is_lone_zoom(layer: Layer) -> bool:
    return (
        layer.type == "Interp" and layer.interp_param.has("zoom_factor") and not layer.interp_param.has("shrink_factor")
    )


def _is_odd_pooling(layer: Layer) -> bool:
    overlap = layer.pooling_param.kernel_size - layer.pooling_param.stride
    return bool(layer.type == "Pooling" and overlap == 1 and layer.pooling_param.stride == 1)


QUESTIONS = (
    Question(
        lambda layer: layer.type == "Crop" and not layer.crop_param.values,
        (
            Dialect("bvlc-crop", "a Crop without parameters starts at offset 0"),
            Dialect("auto-crop", "a Crop without parameters aligns its two bottoms, as in HED and the first FCNs"),
        ),
    ),
    Question(
        lambda layer: layer.type in ("PriorBox", "DetectionOutput") and len(layer.bottoms) > 1,
        (
            Dialect("ssd", "PriorBox truncates sizes and clips only when told to; detections are not clipped"),
            Dialect("old-ssd", "SSD before June 2016: fractional sizes, priors clipped by default, detections clipped"),
            Dialect("opencv-priors", "OpenCV's PriorBox: fractional sizes, clipped by default, img_size ignored"),
            Dialect("faceboxes", "FaceBoxes' dense priors for sizes 32 and 64", shows_in_shapes=True),
            Dialect("textboxes", "as old-ssd, with each prior repeated half a cell lower", shows_in_shapes=True),
        ),
    ),
    Question(
        _is_lone_zoom,
        (
            Dialect("deeplab-zoom", "Interp's zoom_factor f turns a size E into (E - 1) * f + 1"),
            Dialect("plain-zoom", "Interp's zoom_factor f turns a size E into E * f", shows_in_shapes=True),
        ),
    ),
    Question(
        lambda layer: layer.type == "Reorg",
        (
            Dialect("darknet-reorg", "Reorg shuffles as Darknet does"),
            Dialect("space-to-depth-reorg", "Reorg is a true space-to-depth, with the block offset outermost"),
            Dialect("ncnn-reorg", "Reorg is a space-to-depth with the channel outermost"),
        ),
    ),
    Question(
        lambda layer: layer.type == "BN" and has_stored_statistics(layer),
        (
            Dialect("bn-variance", "BN's fourth blob is the variance"),
            Dialect("bn-inverse-std", "BN's fourth blob is the inverse of the standard deviation"),
        ),
    ),
    Question(
        _is_odd_pooling,
        (
            Dialect("caffe-pooling", "Pooling sizes are Caffe's"),
            Dialect("darknet-pooling", "a 2x2 Pooling with stride 1 keeps its size, as in tiny YOLO", True),
        ),
    ),
)
DIALECTS = {dialect.name: dialect for question in QUESTIONS for dialect in question.answers}


def has_stored_statistics(bn: Layer) -> bool:
    """Whether a BN layer is PSPNet's, with four blobs, and not SegNet's, with two."""
    if bn.stored:
        return len(bn.stored) > 2
    return bool(bn.bn_param.has("slope_filler", "bias_filler", "momentum", "eps", "frozen"))


def chosen_dialects(names: Iterable[str]) -> frozenset[str]:
    chosen = frozenset(names)
    for name in sorted(chosen - DIALECTS.keys()):
        raise Error(f"unknown dialect {quoted(name)}; there are {', '.join(DIALECTS)}", did_you_mean(name, DIALECTS))
    for question in QUESTIONS:
        if len(rivals := [answer.name for answer in question.answers if answer.name in chosen]) > 1:
            raise Error(f"the dialects {' and '.join(rivals)} contradict each other", "choose one of them.")
    return chosen


def questions_raised(net: Net) -> list[Question]:
    return [question for question in QUESTIONS if any(map(question.concerns, net.layers))]


def open_questions(net: Net) -> list[Question]:
    return [q for q in questions_raised(net) if not any(answer.name in net.dialects for answer in q.answers)]
