"""Fast R-CNN's and R-FCN's poolings. A region is (image, left, top, right, bottom), in inclusive pixels."""

import itertools

import numpy as np

from caffe2onnx.caffe.net import Layer
from caffe2onnx.reference.registry import computes
from caffe2onnx.reference.selection import items_at
from caffe2onnx.tensor import FLOAT, Array


@computes("ROIPooling")
def roi_pooling(layer: Layer, x: Array, rois: Array) -> Array:
    param = layer.roi_pooling_param
    top = np.zeros((len(rois), x.shape[1], param.pooled_h, param.pooled_w), FLOAT)
    for pooled, roi in zip(top, rois.reshape(-1, 5), strict=True):
        planes = items_at(x, roi[0])
        corners = rounded(widened(roi, param.pad_ratio) * np.float32(param.spatial_scale))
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
        corners = (rounded(roi[1:]) + np.array([0, 0, 1, 1], FLOAT)) * np.float32(param.spatial_scale)
        sizes = np.maximum(corners[2:] - corners[:2], 0.1)
        rows = _bins(_steps(sizes[1], side) + corners[1], x.shape[2])
        columns = _bins(_steps(sizes[0], side) + corners[0], x.shape[3])
        for (i, down), (j, across) in itertools.product(rows, columns):
            pooled[:, i, j] = planes[:, i, j, down, across].mean(axis=(1, 2))
    return top


def widened(roi: Array, pad_ratio: float) -> Array:
    """The region's corners, moved out as MS-CNN does for context."""
    margin = (roi[3:] - roi[1:3] + 1) * np.float32(pad_ratio)
    return np.concatenate([roi[1:3] - margin, roi[3:] + margin])


def rounded(values: Array) -> Array:
    """As in C: halves go away from zero."""
    return np.asarray(np.trunc(values.astype(np.float64) + np.copysign(0.5, values)), FLOAT)


def _steps(size: np.float32, count: int) -> Array:
    """In float32, as in Caffe, since an edge may round across a whole number."""
    return np.asarray(np.arange(count + 1, dtype=FLOAT) * (size / np.float32(count)))


def _bins(edges: Array, limit: int, start: float = 0) -> list[tuple[int, slice]]:
    """The bins that are not empty, each with its number."""
    starts, stops = (np.floor(edges[:-1]) + start).clip(0, limit), (np.ceil(edges[1:]) + start).clip(0, limit)
    return [(at, slice(int(starts[at]), int(stops[at]))) for at in range(len(starts)) if starts[at] < stops[at]]
