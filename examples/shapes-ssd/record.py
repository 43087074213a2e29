"""Runs the Caffe files in OpenCV: writes the sample with its recorded result, and measures precision and recall."""

from pathlib import Path

import cv2
import numpy as np
import torch
from boxes import overlaps
from caffe_files import PROTOTXT, WEIGHTS
from drawing import INPUT_SIZE, LABELS, Picture, Shape, random_picture, resize, sample_picture
from numpy.typing import ArrayLike, NDArray

FOLDER = Path(__file__).parent
HELD_OUT_SEED = 1
HELD_OUT_PICTURES = 1_000
MIN_SCORE = 0.5
MIN_OVERLAP = 0.5


def detect(net: cv2.dnn.Net, picture: Picture) -> NDArray[np.float32]:
    """Rows of image, label, score and box, without OpenCV's zero padding, in Caffe's order."""
    net.setInput(cv2.dnn.blobFromImage(picture))
    rows: NDArray[np.float32] = np.asarray(net.forward("detection_out"), np.float32)[0, 0]
    rows = rows[rows[:, 2] > 0]
    return rows[np.lexsort((-rows[:, 2], rows[:, 1]))]


def record_sample(net: cv2.dnn.Net) -> None:
    sample = sample_picture()
    picture = resize(sample, INPUT_SIZE)
    rows = detect(net, picture)
    (FOLDER / "labels.txt").write_text("".join(f"{name}\n" for name in LABELS))
    cv2.imwrite(str(FOLDER / "sample.png"), sample, [cv2.IMWRITE_PNG_COMPRESSION, 9])
    arrays: dict[str, ArrayLike] = {"in/data": picture.transpose(2, 0, 1)[None], "out/detection_out": rows[None, None]}
    np.savez_compressed(FOLDER / "io.npz", allow_pickle=False, **arrays)
    for _, label, score, *box in rows:
        print(f"{LABELS[int(label)]:8} {score:.4f} {np.round(box, 3)}")


def count_hits(rows: NDArray[np.float32], shapes: list[Shape]) -> int:
    """The number of shapes found. A detection counts for one shape at most, and a shape counts once."""
    overlap = overlaps(torch.from_numpy(rows[:, 3:]), torch.tensor([shape.box() for shape in shapes])).numpy()
    overlap *= rows[:, 1:2] == [shape.label for shape in shapes]
    return len({row.argmax() for row in overlap if row.max() >= MIN_OVERLAP})


def measure(net: cv2.dnn.Net) -> None:
    rng = np.random.default_rng(HELD_OUT_SEED)
    hits = detections = drawn = 0
    for _ in range(HELD_OUT_PICTURES):
        picture, shapes = random_picture(rng)
        rows = detect(net, picture)
        rows = rows[rows[:, 2] > MIN_SCORE]
        hits += count_hits(rows, shapes)
        detections += len(rows)
        drawn += len(shapes)
    print(f"precision {hits / detections:.2%} ({hits} of {detections}), recall {hits / drawn:.2%} ({hits} of {drawn})")


def main() -> None:
    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromCaffe(str(PROTOTXT), str(WEIGHTS))
    record_sample(net)
    measure(net)


if __name__ == "__main__":
    main()
