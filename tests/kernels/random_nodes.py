"""Seeded valid nodes, rich in ties, and the damage that turns them into a fuzzer's input."""

import numpy as np

from kernels.nodes import Node, size


def _pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _flag(rng):
    return int(rng.integers(2))


def prior_box(rng):
    rows = int(rng.integers(1, 7))
    columns = [rng.uniform(low, high, (rows, 2)) for low, high in ((0, 1), (-40, 40), (1, 200))]
    attributes = {
        "boxes": np.hstack(columns).ravel().tolist(),
        "clip": rng.integers(3, size=rows).tolist(),
        "step": [_pick(rng, 0.0, 8.0, 31.5), _pick(rng, 0.0, 16.0)],
    }
    variances = rng.uniform(0.05, 0.3, 4).astype(_pick(rng, np.float32, np.float16))
    return Node("PriorBox", [size(*rng.integers(1, 12, 2)), size(*rng.integers(20, 300, 2)), variances], attributes)


def detection_output(rng, priors=None, classes=None):
    images = int(rng.integers(1, 4))
    priors = priors or _pick(rng, 1, 7, 33, 130, 300, 700)
    classes = classes or _pick(rng, 1, 2, 3, 5, 21 if priors < 200 else 4)
    shared = _flag(rng)
    sets = _pick(rng, 1, images)
    # A small spread crowds the boxes, so that most are suppressed and the search has to widen.
    centres = 0.5 + _pick(rng, 0.02, 0.2, 0.5) * rng.uniform(-1, 1, (sets, priors, 2))
    halves = rng.uniform(0.03, 0.25, (sets, priors, 2))
    corners = np.concatenate([centres - halves, centres + halves], axis=2)
    prior_values = np.stack([corners, rng.uniform(0.05, 0.2, corners.shape)], axis=1).reshape(sets, 2, -1)
    locations = rng.normal(0, _pick(rng, 0.1, 1), (images, priors * (1 if shared else classes) * 4))
    levels = _pick(rng, 1, 4, 50, 10**6)
    scores = rng.integers(levels + 1, size=(images, priors, classes)) / levels - _pick(rng, 0, 0, 0.5)
    scores = scores * rng.choice([1, 1, 0.25], classes) * rng.choice([1, 1, 1, 0], (images, 1, 1))
    attributes = {
        "num_classes": classes,
        "share_location": shared,
        "background_label_id": _pick(rng, 0, 0, -1, classes - 1, classes + 3),
        "code_type": _pick(rng, 1, 2, 3),
        "variance_encoded_in_target": _flag(rng),
        "top_k": _pick(rng, -1, -1, 1, 5, 40, 400),
        "keep_top_k": _pick(rng, -1, -1, 1, 10, 10, 60, 200),
        "clip": int(rng.integers(3)),
        "confidence_threshold": _pick(rng, -3e38, 0.0, 0.01, 0.25, 0.9),
        "nms_threshold": _pick(rng, 0.0, 0.3, 0.45, 0.7, 0.95, 1.0),
        "eta": _pick(rng, 1.0, 1.0, 0.9, 0.999),
    }
    inputs = [array.astype(np.float32) for array in (locations, scores.reshape(images, -1), prior_values)]
    return Node("DetectionOutput", inputs, attributes)


def large_detection_output(rng):
    """More priors than the GPU holds in shared memory, or more classes than a block has threads."""
    return detection_output(rng, *_pick(rng, (2500, 2), (2500, 3), (6, 300)))


def _head(rng, classes=None, grid=None):
    anchors, new_coords = int(rng.integers(1, 4)), _pick(rng, 0, 0, 1)
    classes = classes or _pick(rng, 1, 2, 7, 20)
    shape = (rng.integers(1, 3), anchors * (5 + classes), *(grid or rng.integers(1, 15, 2)))
    x = rng.uniform(0, 1, shape) if new_coords else rng.normal(0, 1.5, shape)
    attributes = {
        "anchors": rng.uniform(0.5, 6, 2 * anchors).tolist(),
        "classes": classes,
        "class_activation": _pick(rng, 0, 1, 2),
        "new_coords": new_coords,
        "scale_x_y": _pick(rng, 1.0, 1.2, 2.0),
    }
    return x.astype(np.float32), attributes


def region(rng, classes=None, grid=None):
    x, attributes = _head(rng, classes, grid)
    attributes |= {
        "decode": _pick(rng, 0, 1, 1, 1),
        "classfix": _pick(rng, 0, -1),
        "thresh": _pick(rng, 0.0, 0.01, 0.2, 0.6, 0.97),
        "nms_threshold": _pick(rng, 0.0, 0.1, 0.4),
    }
    return Node("Region", [x, size(*x.shape[2:]) * _pick(rng, 1, 8)], attributes)


def large_region(rng):
    return region(rng, 2, (29, 37)).with_attributes(decode=1, nms_threshold=0.4, thresh=0.01)


def yolo_box(rng):
    x, attributes = _head(rng)
    attributes |= {
        "downsample_ratio": _pick(rng, 1, 8, 32),
        "clip_bbox": _flag(rng),
        "conf_thresh": _pick(rng, 0.0, 0.3, 0.9),
    }
    return Node("YoloBox", [x, rng.integers(30, 700, (len(x), 2), np.int32)], attributes)


MAKERS = (prior_box, detection_output, region, yolo_box)

ODD_FLOATS = (np.nan, np.inf, -np.inf, 0.0, -0.0, -1.0, 3e38, -3e38, 1e-45, 90.0, -110.0)
ODD_INTS = (0, 1, -1, -2, 3, 2**31 - 1, 2**31, -(2**31), 2**32 + 1, 2**63 - 1, -(2**63))


def damaged(rng, node):
    """The node with one to three of its values, shapes or attributes made extreme or wrong."""
    for _ in range(rng.integers(1, 4)):
        node = _pick(rng, _odd_values, _odd_values, _odd_shape, _empty_axis, _odd_attribute)(rng, node)
    return node


def _odd_values(rng, node):
    index = rng.integers(len(node.inputs))
    return node.with_input(index, with_odd_values(rng, node.inputs[index]))


def with_odd_values(rng, array):
    array = array.copy()
    odd = np.array(ODD_FLOATS if array.dtype.kind == "f" else ODD_INTS)
    chosen = rng.random(array.shape) < _pick(rng, 0.02, 0.3, 1)
    with np.errstate(over="ignore"):
        array[chosen] = rng.choice(rng.choice(odd, _pick(rng, 1, 5)), chosen.sum()).astype(array.dtype)
    return array


def _odd_shape(rng, node):
    index = rng.integers(len(node.inputs))
    array = node.inputs[index]
    nudged = [max(0, side + rng.integers(-1, 2)) for side in array.shape]
    shape = _pick(rng, (), (array.size,), (*array.shape, 1), array.shape[::-1], nudged, (0, 2**40), (2**31 - 1, 0))
    values = np.resize(array, int(np.prod(shape)))
    return node.with_input(index, values.reshape(shape))


def _empty_axis(rng, node):
    """Empties the same axis of every input that has it, which often leaves the shapes consistent."""
    axis = _pick(rng, 0, -1)
    for index, array in enumerate(node.inputs):
        if array.ndim > 1 and (axis == 0 or array.dtype.kind == "f"):
            node = node.with_input(index, array[:0] if axis == 0 else array[..., :0])
    return node


def _odd_attribute(rng, node):
    name = _pick(rng, *node.attributes)
    old = node.attributes[name]
    odd = _pick(rng, *(ODD_FLOATS if isinstance(old[0] if isinstance(old, list) else old, float) else ODD_INTS))
    if isinstance(old, list):
        odd = _pick(rng, [odd, *old[1:]], [*old, odd], old * 2)
    return node.with_attributes(**{name: _pick(rng, odd, odd, odd, None)})
