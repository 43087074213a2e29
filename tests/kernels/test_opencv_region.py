"""Region's corners that no recorded case covers, against OpenCV 4 itself."""

import numpy as np
import pytest

from cases import assert_matches
from kernels.nodes import LOGISTIC, SOFTMAX, Node, size
from kernels.sessions import run

cv2 = pytest.importorskip("cv2")
pytestmark = pytest.mark.skipif(not hasattr(cv2.dnn, "readNetFromDarknet"), reason="OpenCV 5 reads no Darknet files")

ANCHORS = [1.5, 2.0, 3.0, 2.5]


def opencv_region(section, x, given):
    fields = "".join(f"{name}={value}\n" for name, value in given.items())
    cfg = (
        f"[net]\nchannels={x.shape[1]}\nheight={x.shape[2]}\nwidth={x.shape[3]}\n"
        f"[{section}]\nanchors={','.join(map(str, ANCHORS))}\nnum=2\nmask=0,1\nsoftmax=1\n{fields}"
    )
    net = cv2.dnn.readNetFromDarknet(np.frombuffer(cfg.encode(), np.uint8))
    net.setInput(x)
    return net.forward()


@pytest.mark.parametrize(
    ("section", "given", "empty_boxes"),
    [
        ("region", {"classfix": -1, "thresh": 0.05}, False),
        ("region", {"classfix": 1, "thresh": 0.05}, False),
        ("region", {"thresh": 0.05}, True),
        ("yolo", {"new_coords": 1, "scale_x_y": 2.0, "thresh": 0.1}, False),
        ("yolo", {"new_coords": 1, "thresh": 0.1}, True),
    ],
)
def test_matches_opencv(section, given, empty_boxes):
    given = given | {"classes": 3, "nms_threshold": 0.4}
    x = np.random.default_rng(0).normal(0, 1, (2, 16, 9, 11)).astype(np.float32)
    if empty_boxes:
        x[:, 2, ::2] = 0 if section == "yolo" else -200
    attributes = given | {"anchors": ANCHORS, "class_activation": SOFTMAX if section == "region" else LOGISTIC}
    [got] = run(Node("Region", [x, size(9, 11)], attributes))
    assert_matches(got, opencv_region(section, x, given))
