"""One call of a custom operator as plain data. Needs only NumPy, as the GPU check does."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parents[1] / "conformance" / "ops"
NONE, SOFTMAX, LOGISTIC = range(3)


@dataclass(frozen=True)
class Node:
    op: str
    inputs: list
    attributes: dict

    def with_attributes(self, **changes):
        """None removes an attribute."""
        merged = self.attributes | changes
        return replace(self, attributes={name: value for name, value in merged.items() if value is not None})

    def with_input(self, index, array):
        return replace(self, inputs=[array if at == index else old for at, old in enumerate(self.inputs)])

    @property
    def output_types(self):
        if self.op == "PriorBox":
            return [self.inputs[2].dtype]
        return [np.dtype(np.float32)] * (2 if self.op == "YoloBox" else 1)

    def __repr__(self):
        return f"{self.op}({', '.join(str(list(array.shape)) for array in self.inputs)}, {self.attributes})"


def size(height, width):
    return np.array([height, width], np.int64)


def recorded_nodes():
    """Yields the name, node and outputs of each case recorded from OpenCV's Region or Paddle's yolo_box."""
    for path in sorted(RECORDED.glob("*.npz")):
        with np.load(path) as stored:
            given = json.loads(str(stored["attrs"]))
            if given["op"] == "Region":
                x = stored["in/data"]
                yield path.stem, _region(x, given), [stored["out/out"].reshape(len(x), -1, 5 + given["classes"])]
            elif given["op"] == "yolo_box":
                node = _yolo_box(stored["in/x"], stored["in/img_size"], given)
                yield path.stem, node, [stored["out/boxes"], stored["out/scores"]]


def _region(x, given):
    same = ("classes", "classfix", "new_coords", "thresh", "nms_threshold", "scale_x_y")
    attributes = {name: given[name] for name in same}
    attributes |= {"anchors": given["biases"], "class_activation": SOFTMAX if given["softmax"] else LOGISTIC}
    return Node("Region", [x, size(given["norm_height"], given["norm_width"])], attributes)


def _yolo_box(x, image_size, given):
    attributes = {name: given[name] for name in ("conf_thresh", "downsample_ratio", "clip_bbox", "scale_x_y")}
    attributes |= {"anchors": [float(side) for side in given["anchors"]], "classes": given["class_num"]}
    return Node("YoloBox", [x, image_size], attributes)
