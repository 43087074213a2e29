"""The operators stated plainly in NumPy, stage by stage as Caffe, OpenCV and Paddle have them."""

import numpy as np

from kernels.nodes import LOGISTIC, SOFTMAX

f32 = np.float32


def prior_box(grid, image, variances, *, boxes, clip, step):
    table = f32(boxes).reshape(-1, 3, 2)
    pixels = f32(image[::-1])
    steps = np.where(f32(step[::-1]) > 0, f32(step[::-1]), pixels / f32(grid[::-1]))
    cells = f32([(column, row) for row in range(grid[0]) for column in range(grid[1])])
    centres = (cells[:, None] + table[:, 0]) * steps + table[:, 1]
    low, high = (centres - table[:, 2] / 2) / pixels, (centres + table[:, 2] / 2) / pixels
    rule = np.array(clip)[:, None]
    low = np.select([rule == 1, rule == 2], [low.clip(0, 1), low.clip(0, None)], low)
    high = np.select([rule == 1, rule == 2], [high.clip(0, 1), high.clip(None, 1)], high)
    corners = np.concatenate([low, high], axis=2).ravel().astype(variances.dtype)
    return [np.stack([corners, np.resize(variances, corners.size)])[None]]


def _overlaps(box, others):
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=(sides > 0).all(axis=1))


def _survivors(boxes, scores, least_score, threshold, eta=1.0, top_k=-1):
    ranked = [at for at in np.argsort(-scores, kind="stable") if scores[at] > f32(least_score)]
    kept, threshold = [], f32(threshold)
    for at in ranked[:top_k] if top_k >= 0 else ranked:
        if (_overlaps(boxes[at], boxes[kept]) <= threshold).all():
            kept.append(at)
            if threshold > 0.5:
                threshold *= f32(eta)
    return kept


def decoded(priors, offsets, code_type):
    sizes = priors[:, 2:] - priors[:, :2]
    if code_type != 2:
        return priors + offsets * (np.tile(sizes, 2) if code_type == 3 else 1)
    centres = offsets[:, :2] * sizes + (priors[:, :2] + priors[:, 2:]) / 2
    halves = np.exp(offsets[:, 2:]) * sizes / 2
    return np.hstack([centres - halves, centres + halves])


def detection_output(locations, scores, priors, **given):
    rows = []
    for image in range(len(scores)):
        corners, variances = priors[image % len(priors)].reshape(2, -1, 4)
        offsets = locations[image].reshape(len(corners), -1, 4)
        if not given["variance_encoded_in_target"]:
            offsets = offsets * variances[:, None]
        found = []
        for label, column in enumerate(scores[image].reshape(-1, given["num_classes"]).T):
            if label != given["background_label_id"]:
                boxes = decoded(corners, offsets[:, 0 if given["share_location"] else label], given["code_type"])
                boxes = boxes.clip(0, 1) if given["clip"] == 2 else boxes
                limits = [given[name] for name in ("confidence_threshold", "nms_threshold", "eta", "top_k")]
                found += [(image, label, column[at], *boxes[at]) for at in _survivors(boxes, column, *limits)]
        if given["keep_top_k"] >= 0:
            found = sorted(found, key=lambda row: -row[2])[: given["keep_top_k"]]
        rows += sorted(found, key=lambda row: row[1])
    if not rows:
        return [f32([[[[image] + [-1] * 6 for image in range(len(scores))]]])]
    result = f32([[rows]])
    if given["clip"]:
        result[..., 3:] = result[..., 3:].clip(0, 1)
    return [result]


def _activated(x, given):
    """[N, A, H, W, 5 + K], in double precision."""
    values = np.moveaxis(x.reshape(len(x), -1, 5 + given["classes"], *x.shape[2:]), 2, -1).astype(np.float64)
    if given["new_coords"]:
        return values
    squashed = [0, 1, 4, *(range(5, values.shape[-1]) if given["class_activation"] == LOGISTIC else ())]
    values[..., squashed] = 1 / (1 + np.exp(-values[..., squashed]))
    if given["class_activation"] == SOFTMAX:
        values[..., 5:] = np.exp(values[..., 5:]) / np.exp(values[..., 5:]).sum(axis=-1, keepdims=True)
    return values


def _with_boxes(values, norm, given):
    height, width = values.shape[2:4]
    cells = np.stack(np.meshgrid(range(width), range(height)), axis=-1)
    values[..., :2] = (cells + (values[..., :2] - 0.5) * given["scale_x_y"] + 0.5) / (width, height)
    growth = 4 * values[..., 2:4] ** 2 if given["new_coords"] else np.exp(values[..., 2:4])
    values[..., 2:4] = growth * np.reshape(given["anchors"], (-1, 1, 1, 2)) / norm[::-1]
    return values


def _corners(values):
    return np.concatenate([values[..., :2] - values[..., 2:4] / 2, values[..., :2] + values[..., 2:4] / 2], axis=-1)


def region(x, norm, **given):
    values = _activated(x, given)
    if not given["decode"]:
        return [np.moveaxis(values, -1, 2).reshape(x.shape)]
    rows = np.moveaxis(_with_boxes(values, norm, given), 1, 3).reshape(len(x), -1, values.shape[-1])
    weights = rows[..., 4:5]
    if given["classfix"] == -1:
        weights = np.where(weights < (given["thresh"] if given["new_coords"] else 0.5), 0, weights)
    scores = weights * rows[..., 5:]
    rows[..., 5:] = np.where(scores > given["thresh"], scores, 0)
    for image in rows if given["nms_threshold"] else ():
        for column in image[:, 5:].T:
            kept = _survivors(_corners(image), f32(column), given["thresh"], given["nms_threshold"])
            column[np.setdiff1d(range(len(column)), kept)] = 0
    return [rows]


def yolo_box(x, image_size, **given):
    norm = np.array(x.shape[2:]) * given["downsample_ratio"]
    rows = _with_boxes(_activated(x, given), norm, given).reshape(len(x), -1, 5 + given["classes"])
    pixels = image_size[:, None, ::-1]
    boxes = _corners(rows) * np.tile(pixels, 2)
    if given["clip_bbox"]:
        boxes = np.concatenate([np.maximum(boxes[..., :2], 0), np.minimum(boxes[..., 2:], pixels - 1)], axis=-1)
    confident = rows[..., 4:5] >= given["conf_thresh"]
    return [boxes * confident, rows[..., 4:5] * rows[..., 5:] * confident]


def run(node):
    operators = {"PriorBox": prior_box, "DetectionOutput": detection_output, "Region": region, "YoloBox": yolo_box}
    return operators[node.op](*node.inputs, **node.attributes)
