"""The seeded inputs of the kernel benchmarks. Needs only NumPy, as the GPU check does."""

import numpy as np

from kernels.nodes import LOGISTIC, SOFTMAX, Node, size

SSD_SIZES = ((8732, 21), (24564, 81))
YOLO_V2_ANCHORS = [1.08, 1.19, 3.42, 4.41, 6.63, 11.38, 9.42, 5.11, 16.62, 10.52]
YOLO_V3_ANCHORS = [1.25, 1.625, 2.0, 3.75, 4.125, 2.875]


def detection(priors: int, classes: int, images: int = 1, seed: int = 0) -> Node:
    """SSD's usual settings, on scores that mostly favour the background."""
    rng = np.random.default_rng(seed)
    logits = 1.5 * rng.standard_normal((images, priors, classes), np.float32)
    logits[..., 0] += 7 + np.log(classes / 21)
    scores = np.exp(logits)
    scores /= scores.sum(axis=2, keepdims=True)
    centres, halves = rng.uniform(0, 1, (priors, 2)), rng.uniform(0.05, 0.5, (priors, 2)) / 2
    corners = np.hstack([centres - halves, centres + halves]).ravel()
    prior_values = np.array([[corners, np.tile([0.1, 0.1, 0.2, 0.2], priors)]], np.float32)
    locations = rng.standard_normal((images, priors * 4), np.float32)
    attributes = {
        "num_classes": classes,
        "code_type": 2,
        "confidence_threshold": 0.01,
        "top_k": 400,
        "keep_top_k": 200,
        "nms_threshold": 0.45,
    }
    return Node("DetectionOutput", [locations, scores.reshape(images, -1), prior_values], attributes)


def region(grid: tuple[int, int], anchors: list[float], classes: int, seed: int, **attributes: float) -> Node:
    """The anchors are in cells, so a larger grid has more boxes but no more overlaps for each."""
    x = np.random.default_rng(seed).standard_normal((1, len(anchors) // 2 * (5 + classes), *grid), np.float32)
    return Node("Region", [x, size(*grid)], {"anchors": anchors, "classes": classes} | attributes)


def regions(seed: int = 0) -> dict[str, Node]:
    v2 = region((13, 13), YOLO_V2_ANCHORS, 20, seed, class_activation=SOFTMAX, thresh=0.2, nms_threshold=0.4)
    v3 = region((52, 52), YOLO_V3_ANCHORS, 80, seed, class_activation=LOGISTIC, thresh=0.2, nms_threshold=0.0)
    # A trained net is sure that nearly every cell is empty.
    sparse = v2.inputs[0].copy()
    sparse[:, 4::25] = 2 * sparse[:, 4::25] - 6
    return {
        "13x13x5x20, softmax, suppression, `thresh` 0.001": v2.with_attributes(thresh=0.001),
        "13x13x5x20, softmax, suppression, `thresh` 0.2": v2,
        "13x13x5x20, softmax, suppression, `thresh` 0.2, objectness N(-6, 2)": v2.with_input(0, sparse),
        "52x52x3x80, logistic, `thresh` 0.2": v3,
    }


def crowded_regions(grid: tuple[int, int], seed: int) -> dict[str, Node]:
    """Nearly every score passes the threshold, and few boxes overlap."""
    settings = {"class_activation": SOFTMAX, "thresh": 0.001, "nms_threshold": 0.4}
    return {
        "YOLOv2 anchors, 20 classes": region(grid, YOLO_V2_ANCHORS, 20, seed, **settings),
        "YOLOv2 anchors, 1 class": region(grid, YOLO_V2_ANCHORS, 1, seed, **settings),
        "anchors of half a cell, 20 classes": region(grid, [0.5] * 10, 20, seed, **settings),
    }


def prior_box(side: int) -> Node:
    """The four boxes of SSD's first feature map."""
    sides = [(30, 30), (42.4, 42.4), (42.4, 21.2), (21.2, 42.4)]
    boxes = [float(value) for box in sides for value in (0.5, 0.5, 0, 0, *box)]
    variances = np.array([0.1, 0.1, 0.2, 0.2], np.float32)
    return Node("PriorBox", [size(side, side), size(8 * side, 8 * side), variances], {"boxes": boxes})
