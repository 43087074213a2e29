"""Times trained models end to end: our default conversion in onnxruntime, beside OpenCV 4 and OpenVINO."""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import runtimes
from timing import INPUTS, Contestant, Feed, Row, Run, median_times, print_table, ratio, shown

import caffe2onnx

# MTCNN's first stage scans whole pictures; its recorded input is a single window.
SIZES = {"mtcnn-pnet": (1, 3, 240, 320)}


def feeds_of(folder: Path) -> list[Feed]:
    """The recorded picture, rolled by a different distance each time."""
    with np.load(folder / "io.npz") as recorded:
        (key,) = (key for key in recorded if key.startswith("in/"))
        picture = recorded[key].astype(np.float32)
    picture = np.resize(picture, SIZES.get(folder.name, picture.shape))
    return [{key.removeprefix("in/"): np.roll(picture, (at, 3 * at), axis=(2, 3))} for at in range(INPUTS)]


def converted(folder: Path, feed: Feed, **options: bool) -> onnx.ModelProto:
    shapes = {name: array.shape for name, array in feed.items()}
    return caffe2onnx.convert(folder / "deploy.prototxt", folder / "weights.caffemodel", input_shapes=shapes, **options)


def opencv_forms(folder: Path, feed: Feed, threads: int) -> list[Run]:
    """None where OpenCV 4 is absent or cannot run the Caffe files."""
    if not runtimes.has_opencv_4():
        return []
    import cv2

    # OpenCV has the arithmetic of Upsample under another name.
    text = (folder / "deploy.prototxt").read_text().replace('"Upsample"', '"Resize"')
    text = re.sub(r"upsample_param\s*{\s*scale:", "resize_param { interpolation: nearest zoom_factor:", text)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        run = runtimes.in_opencv("caffe", text, (folder / "weights.caffemodel").read_bytes(), threads)
        run(feed)
    except cv2.error:
        return []
    return [run]


def timed_cells(contestants: list[list[Run]], feeds: list[Feed], threads: int) -> Row:
    """Ours comes first, and each other time is followed by its ratio to ours."""
    ours, *others = median_times([Contestant(forms, feeds) for forms in contestants], threads)
    return [
        shown(ours),
        *(f"{shown(time)} ({ratio(time, ours)})" if np.isfinite(time) else "absent" for time in others),
    ]


def row(folder: Path) -> Row:
    feeds = feeds_of(folder)
    default, portable = converted(folder, feeds[0]), converted(folder, feeds[0], portable=True)

    def contestants(threads: int) -> list[list[Run]]:
        openvino = [runtimes.in_openvino(portable, threads)] if runtimes.has_openvino() else []
        return [[runtimes.in_onnxruntime(default, threads)], opencv_forms(folder, feeds[0], threads), openvino]

    unoptimized = [runtimes.in_onnxruntime(converted(folder, feeds[0], optimize=False))]
    one_thread = timed_cells([*contestants(1), unoptimized], feeds, threads=1)
    two_threads = timed_cells(contestants(2), feeds, threads=2)
    (picture,) = feeds[0].values()
    return [folder.name, "x".join(map(str, picture.shape)), *one_thread, *two_threads]


def rows(folders: list[Path]) -> Iterator[Row]:
    one_thread = ["Ours", "OpenCV 4", "OpenVINO", "`--no-optimize`"]
    yield ["Model", "Input", *one_thread, "Ours, two threads", "OpenCV 4, two", "OpenVINO, two"]
    yield from map(row, folders)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder of models, as for `caffe2onnx zoo check --models-dir`")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="such as 'mtcnn-*'")
    arguments = parser.parse_args()
    print("Times in milliseconds.\n")
    print_table(rows(sorted(path.parent for path in arguments.models.glob(f"{arguments.only}/io.npz"))))
