"""Region-proposal layers: anchors at every cell, moved by predicted deltas, clipped to the image, best first."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Layer
from caffe2onnx.caffe.param_str import numeric_settings
from caffe2onnx.errors import Error, ShapeError
from caffe2onnx.graph.builder import END, Builder
from caffe2onnx.graph.model import Value
from caffe2onnx.graph.operators.detection_output import LOWEST
from caffe2onnx.graph.operators.suppression import survivors
from caffe2onnx.layers.checks import can_match, fixed, require_axes, require_positive, shown
from caffe2onnx.layers.registry import LITERAL, converts
from caffe2onnx.tensor import FLOAT, Array

_ONE_IMAGE = "one image at a time"
_CTPN_HEIGHTS = (11, 16, 23, 33, 48, 68, 97, 139, 198, 283)


class _Candidates(NamedTuple):
    """By row, column and anchor."""

    boxes: Value
    scores: Value
    image_info: Value
    """The image's height and width, then its scale."""


@converts(
    "Python:rpn.proposal_layer.ProposalLayer",
    origin="py-faster-rcnn, PVANET",
    limits=f"{_ONE_IMAGE}; the limits that its configuration file holds are `proposal_param`'s fields, for `--set`",
)
def python_proposals(g: Builder, layer: Layer, scores: Value, deltas: Value, image_info: Value) -> list[Value]:
    param = _python_settings(layer)
    _note_limits(layer, param, "py-faster-rcnn", "pre_nms_topn", "nms_thresh", "post_nms_topn", "min_size")
    found = _decoded(g, _anchors(param, round), param.feat_stride, scores, deltas, image_info)
    is_large = _is_large(g, found, g.slice(found.image_info, 0, 2, 3) * float(param.min_size))
    order = _best(g, g.Where(is_large, found.scores, LOWEST), param.pre_nms_topn)
    order = _unsuppressed(g, param, found.boxes, order, g.Gather(is_large, order, axis=0))
    return _tops(g, layer, found.boxes, g.Unsqueeze(found.scores, [1]), order)


@converts(
    "Python:SSH.layers.proposal_layer.ProposalLayer",
    origin="SSH",
    limits=f"{_ONE_IMAGE}; `--set LAYER.pre_nms_topn` stands for N_DETS_PER_MODULE, and ANCHOR_MIN_SIZE is 0",
    checked_against=LITERAL,
)
def ssh_proposals(g: Builder, layer: Layer, scores: Value, deltas: Value, image_info: Value) -> list[Value]:
    if layer.proposal_param.has("min_size", "nms_thresh", "post_nms_topn"):
        raise Error("neither drops small boxes nor suppresses at test time", "its one limit is pre_nms_topn.")
    param = _python_settings(layer)
    param.values.setdefault("pre_nms_topn", 1000)
    _note_limits(layer, param, "SSH", "pre_nms_topn")
    found = _decoded(g, _anchors(param, round), param.feat_stride, scores, deltas, image_info)
    return _tops(g, layer, found.boxes, g.Unsqueeze(found.scores, [1]), _best(g, found.scores, param.pre_nms_topn))


@converts(
    "Proposal",
    origin="PVANET, mini-caffe",
    limits=f"{_ONE_IMAGE}; `scale` multiplies `base_size`, whereas happynear's is in pixels",
    checked_against=f"OpenCV 4, and {LITERAL}",
)
def proposals(g: Builder, layer: Layer, scores: Value, deltas: Value, image_info: Value) -> list[Value]:
    param = layer.proposal_param
    if not (param.ratio and param.scale):
        raise Error("describes no anchor", "give ratio and scale.")
    require_positive(pre_nms_topn=param.pre_nms_topn, post_nms_topn=param.post_nms_topn)
    tell = layer.warn if max(param.scale) > 64 else layer.note
    tell("scale multiplies base_size, as in PVANET, mini-caffe and OpenCV; in happynear's fork it is in pixels")
    found = _decoded(g, _anchors(param, _round_as_c), param.feat_stride, scores, deltas, image_info)
    # PVANET has a scale for the height and one for the width, and mini-caffe one for both.
    scale = g.Gather(found.image_info, [3, 2] if found.image_info.shape[0] != 3 else [2], axis=0)
    # A small box stays, with a score of 0.
    ranked = found.scores * g.cast(_is_large(g, found, scale * float(param.min_size)))
    order = _best(g, ranked, param.pre_nms_topn)
    return _tops(g, layer, found.boxes, ranked, _unsuppressed(g, param, found.boxes, order, g.GreaterOrEqual(order, 0)))


@converts("Python:layers.text_proposal_layer.ProposalLayer", origin="CTPN", limits=_ONE_IMAGE, checked_against=LITERAL)
def text_proposals(g: Builder, layer: Layer, scores: Value, deltas: Value, image_info: Value) -> list[Value]:
    """Every anchor, unsorted. They are 16 wide, and only their vertical centre and their height are predicted."""
    stride = _python_settings(layer, takes_anchors=False).feat_stride
    # Its anchors are integers, and it halves their sizes as Python 2 does.
    anchors = np.trunc([[-0.5, 7.5 - height // 2, 15.5, 7.5 + height // 2] for height in _CTPN_HEIGHTS])
    scores, deltas, image_info = _by_anchor(g, len(anchors), 2, scores, deltas, image_info)
    left, top, right, bottom = g.op("Split", _on_grid(g, anchors, stride, deltas), [1] * 4, axis=3, outputs=4)
    height = g.Exp(g.slice(deltas, 3, 1, 2)) * (bottom - top + 1.0)
    top = g.slice(deltas, 3, 0, 1) * (bottom - top + 1.0) + (top + bottom) * 0.5 - height * 0.5
    return [_clipped(g, g.Concat(left, top, right, top + height, axis=3), image_info), g.Unsqueeze(scores, [1])]


def _python_settings(layer: Layer, takes_anchors: bool = True) -> Message:
    """param_str as a proposal_param, under whatever --set wrote in the layer's own."""
    written = numeric_settings(
        layer, ["feat_stride", *["base_size"] * takes_anchors], ["scales", "ratios"] * takes_anchors, ["num_classes"]
    )
    if not takes_anchors and layer.proposal_param.values.keys() - {"feat_stride"}:
        raise Error("has no setting but feat_stride")
    param = Message(
        "ProposalParameter", ratio=written.pop("ratios", [0.5, 1, 2]), scale=written.pop("scales", [8, 16, 32])
    )
    param.values.update({**written, **layer.proposal_param.values})
    if not param.has("feat_stride"):
        raise Error("param_str does not give feat_stride", "give it with --set LAYER.feat_stride=16")
    return param


def _note_limits(layer: Layer, param: Message, fork: str, *names: str) -> None:
    if assumed := [f"{name} {getattr(param, name):g}" for name in names if not layer.proposal_param.has(name)]:
        layer.note(f"no file of the model holds its limits; assumed {fork}'s {', '.join(assumed)} (--set changes them)")


def _round_as_c(number: float) -> int:
    return math.floor(number + 0.5)


def _anchors(param: Message, rounded: Callable[[float], int]) -> Array:
    """Corners around the centre of the first cell, with the ratios as the outer loop."""
    if not all(1e-9 < number < 1e9 for number in [*param.ratio, *param.scale, param.base_size]):
        raise Error("base_size, each ratio and each scale must be positive and finite")
    widths = [rounded(math.sqrt(param.base_size**2 / ratio)) for ratio in param.ratio]
    shapes = [(width, rounded(width * ratio)) for width, ratio in zip(widths, param.ratio, strict=True)]
    halves = (np.array(shapes)[:, None] * np.array(param.scale)[:, None] - 1).reshape(-1, 2) / 2
    corners: Array = np.hstack([-halves, halves]) + (param.base_size - 1) / 2
    return corners


def _by_anchor(g: Builder, anchors: int, each: int, scores: Value, deltas: Value, info: Value) -> list[Value]:
    """The foreground scores as a vector, the deltas as [rows, columns, anchors, each], and the image's information."""
    require_axes(scores)
    if fixed(scores, 0) != 1:
        raise ShapeError(f"takes {_ONE_IMAGE}, but its scores have shape {shown(scores.shape)}")
    if fixed(scores, 1) != 2 * anchors or not can_match(deltas.shape, [1, each * anchors, *scores.shape[2:]]):
        raise ShapeError(
            f"{anchors} anchors need {2 * anchors} channels of scores and {each * anchors} of deltas on one grid, "
            f"but the bottoms have shapes {shown(scores.shape)} and {shown(deltas.shape)}",
            "if its owner changed the anchors in code, state them with --set LAYER.scale=... and LAYER.ratio=...",
        )
    info = g.reshape(info, [g.count(info)])
    if fixed(info, 0) < 3:
        raise ShapeError(
            f"expected the image's height, width and scale in its third bottom, found {info.shape[0]} values"
        )
    foreground = g.reshape(g.transpose(g.slice(scores, 1, anchors), 0, 2, 3, 1), [g.count(deltas, 2) * anchors])
    return [foreground, g.reshape(g.transpose(deltas, 0, 2, 3, 1), [*g.sizes(deltas)[2:], anchors, each]), info]


def _on_grid(g: Builder, anchors: Array, stride: float, like: Value) -> Value:
    """[rows, columns, anchors, 4]."""
    down, across = (g.arange(g.size(like, axis), FLOAT) * float(stride) for axis in (0, 1))
    first_row = g.Unsqueeze(across, [1, 2]) * np.array([1.0, 0, 1, 0]) + anchors
    return g.Unsqueeze(down, [1, 2, 3]) * np.array([0, 1.0, 0, 1]) + first_row


def _decoded(g: Builder, anchors: Array, stride: float, scores: Value, deltas: Value, info: Value) -> _Candidates:
    scores, deltas, info = _by_anchor(g, len(anchors), 4, scores, deltas, info)
    sizes = anchors[:, 2:] - anchors[:, :2] + 1
    centres = g.slice(_on_grid(g, anchors, stride, deltas), 3, 0, 2) + sizes / 2
    centres, halves = g.slice(deltas, 3, 0, 2) * sizes + centres, g.Exp(g.slice(deltas, 3, 2, 4)) * (sizes / 2)
    return _Candidates(_clipped(g, g.Concat(centres - halves, centres + halves, axis=3), info), scores, info)


def _clipped(g: Builder, boxes: Value, image_info: Value) -> Value:
    last = g.Gather(image_info, [1, 0, 1, 0], axis=0) - 1.0
    return g.Relu(g.Min(g.reshape(boxes, [g.count(boxes, 0, 3), 4]), last))


def _is_large(g: Builder, found: _Candidates, smallest: Value) -> Value:
    fits = g.GreaterOrEqual(g.slice(found.boxes, 1, 2, 4) - g.slice(found.boxes, 1, 0, 2) + 1.0, smallest)
    return g.Gather(fits, 0, axis=1) & g.Gather(fits, 1, axis=1)


def _best(g: Builder, scores: Value, most: int) -> Value:
    """Indices, best first. A limit of 0 is none."""
    return g.top_k(scores, g.smaller(g.size(scores, 0), most or END))[1]


def _unsuppressed(g: Builder, param: Message, boxes: Value, order: Value, is_candidate: Value) -> Value:
    if not 0 <= param.nms_thresh <= 1:
        raise Error(f"nms_thresh is {param.nms_thresh:g}; expected a value from 0 to 1")
    # A box includes its last pixel.
    boxes = g.Unsqueeze(g.Gather(boxes, order, axis=0) + np.array([0, 0, 1.0, 1.0]), [0])
    kept = survivors(g, boxes, g.Unsqueeze(is_candidate, [0]), param.nms_thresh, param.post_nms_topn or END)
    return g.Gather(order, g.Gather(kept, 2, axis=1), axis=0)


def _tops(g: Builder, layer: Layer, boxes: Value, scores: Value, order: Value) -> list[Value]:
    rois = g.Gather(g.pad(boxes, [1], [0]), order, axis=0)
    return [rois, g.Gather(scores, order, axis=0)][: max(len(layer.tops), 1)]
