"""Faster R-CNN's and R-FCN's layers. A region is (image, left, top, right, bottom), in inclusive pixels."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Layer
from caffe2onnx.caffe.param_str import numeric_settings
from caffe2onnx.reference.boxes import best_first, corners_of, survivors
from caffe2onnx.reference.registry import computes
from caffe2onnx.reference.selection import items_at
from caffe2onnx.tensor import FLOAT, Array


@computes("ROIPooling")
def roi_pooling(layer: Layer, x: Array, rois: Array) -> Array:
    param = layer.roi_pooling_param
    top = np.zeros((len(rois), x.shape[1], param.pooled_h, param.pooled_w), FLOAT)
    for pooled, roi in zip(top, rois.reshape(-1, 5), strict=True):
        planes, corners = items_at(x, roi[0]), _rounded(roi[1:] * np.float32(param.spatial_scale))
        sizes = np.maximum(corners[2:] - corners[:2] + 1, 1)
        rows = _bins(_steps(sizes[1], param.pooled_h), x.shape[2], corners[1])
        columns = _bins(_steps(sizes[0], param.pooled_w), x.shape[3], corners[0])
        for (i, down), (j, across) in itertools.product(rows, columns):
            pooled[:, i, j] = planes[:, down, across].max(axis=(1, 2))
    return top


@computes("PSROIPooling")
def position_sensitive_roi_pooling(layer: Layer, x: Array, rois: Array) -> Array:
    param, side = layer.psroi_pooling_param, layer.psroi_pooling_param.group_size
    top = np.zeros((len(rois), param.output_dim, side, side), FLOAT)
    for pooled, roi in zip(top, rois.reshape(-1, 5), strict=True):
        planes = items_at(x, roi[0]).reshape(-1, side, side, *x.shape[2:])
        corners = (_rounded(roi[1:]) + np.array([0, 0, 1, 1], FLOAT)) * np.float32(param.spatial_scale)
        sizes = np.maximum(corners[2:] - corners[:2], 0.1)
        rows = _bins(_steps(sizes[1], side) + corners[1], x.shape[2])
        columns = _bins(_steps(sizes[0], side) + corners[0], x.shape[3])
        for (i, down), (j, across) in itertools.product(rows, columns):
            pooled[:, i, j] = planes[:, i, j, down, across].mean(axis=(1, 2))
    return top


@computes("Python:rpn.proposal_layer.ProposalLayer")
def python_proposals(layer: Layer, scores: Array, deltas: Array, image_info: Array) -> list[Array]:
    param = python_settings(layer)
    boxes, foreground = moved_anchors(python_anchors(param), param.feat_stride, scores, deltas, image_info)
    order = np.flatnonzero((boxes[:, 2:] - boxes[:, :2] + 1).min(axis=1) >= param.min_size * image_info.flat[2])
    order = order[best_first(foreground[order])][: param.pre_nms_topn or None]
    order = order[survivors(boxes[order], param.nms_thresh, pixel=1, most=param.post_nms_topn or -1)]
    return [np.insert(boxes[order], 0, 0, axis=1), foreground[order, None]][: len(layer.tops)]


def python_settings(layer: Layer, defaults: Mapping[str, Any] | None = None) -> Message:
    """proposal_param outranks param_str, and that outranks `defaults` and py-faster-rcnn's own."""
    written = numeric_settings(layer, ["feat_stride", "base_size"], ["scales", "ratios"], ["num_classes"])
    values = {"ratio": [0.5, 1, 2], "scale": [8, 16, 32], **(defaults or {})}
    values.update({name.removesuffix("s"): value for name, value in written.items()}, **layer.proposal_param.values)
    return Message("ProposalParameter", **values)


def python_anchors(param: Message) -> Array:
    ratios = np.array(param.ratio)
    widths = np.round(np.sqrt(param.base_size**2 / ratios))
    shapes = np.column_stack([widths, np.round(widths * ratios)])
    sizes = np.array([shape * scale for shape in shapes for scale in param.scale])
    return corners_of(np.full_like(sizes, (param.base_size - 1) / 2), sizes - 1)


def moved_anchors(anchors: Array, stride: float, scores: Array, deltas: Array, info: Array) -> tuple[Array, Array]:
    """Boxes clipped to the image, and their foreground scores, by row, column and anchor."""
    down, across = np.indices(scores.shape[2:]).reshape(2, -1) * stride
    placed = (np.column_stack([across, down, across, down])[:, None] + anchors).reshape(-1, 4).astype(FLOAT)
    moves = np.moveaxis(deltas[0], 0, -1).reshape(-1, 4)
    sizes = placed[:, 2:] - placed[:, :2] + 1
    boxes = corners_of(moves[:, :2] * sizes + (placed[:, :2] + sizes / 2), np.exp(moves[:, 2:]) * sizes)
    foreground = np.moveaxis(scores[0, len(anchors) :], 0, -1).reshape(-1)
    return np.maximum(np.minimum(boxes, info.flat[[1, 0, 1, 0]] - 1), 0), foreground


def _rounded(values: Array) -> Array:
    """As in C: halves go away from zero."""
    return np.asarray(np.trunc(values.astype(np.float64) + np.copysign(0.5, values)), FLOAT)


def _steps(size: np.float32, count: int) -> Array:
    """In float32, as in Caffe, since an edge may round across a whole number."""
    return np.asarray(np.arange(count + 1, dtype=FLOAT) * (size / np.float32(count)))


def _bins(edges: Array, limit: int, start: float = 0) -> list[tuple[int, slice]]:
    """The bins that are not empty, each with its number."""
    starts, stops = (np.floor(edges[:-1]) + start).clip(0, limit), (np.ceil(edges[1:]) + start).clip(0, limit)
    return [(at, slice(int(starts[at]), int(stops[at]))) for at in range(len(starts)) if starts[at] < stops[at]]
