"""Times trained detectors end to end in onnxruntime with the library, beside OpenCV 4's Caffe importer."""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from timing import Row, best_times, print_table, ratio, shown

import caffe2onnx

# Imported last, once caffe2onnx has turned its telemetry off.
import onnxruntime  # isort: skip

# MTCNN's first stage scans whole pictures; its recorded input is a single window.
SIZES = {"mtcnn-pnet": (1, 3, 240, 320)}
DETECTORS = ("*-ssd", "ultraface-*", "yolo*", "mtcnn-*", "pcn-*")


def opencv_net(folder: Path) -> cv2.dnn.Net:
    # OpenCV has the arithmetic of Upsample under another name.
    text = (folder / "deploy.prototxt").read_text().replace('"Upsample"', '"Resize"')
    text = re.sub(r"upsample_param\s*{\s*scale:", "resize_param { interpolation: nearest zoom_factor:", text)
    files = (text.encode(), (folder / "weights.caffemodel").read_bytes())
    return cv2.dnn.readNetFromCaffe(*(np.frombuffer(content, np.uint8) for content in files))


def row(folder: Path, threads: int) -> Row:
    with np.load(folder / "io.npz") as recorded:
        ((name, picture),) = [(key[3:], recorded[key].astype(np.float32)) for key in recorded if key.startswith("in/")]
    picture = np.resize(picture, SIZES.get(folder.name, picture.shape))
    model = caffe2onnx.convert(
        folder / "deploy.prototxt", folder / "weights.caffemodel", input_shapes={name: picture.shape}
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin through OpenCV's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session, net = caffe2onnx.session(model, options, provider="cpu"), opencv_net(folder)
    outputs = net.getUnconnectedOutLayersNames()

    def opencv() -> object:
        net.setInput(picture)
        return net.forward(outputs)

    ours, theirs = best_times([[lambda: session.run(None, {name: picture})], [opencv]])
    return [folder.name, "x".join(map(str, picture.shape[2:])), shown(ours), shown(theirs), ratio(theirs, ours)]


def rows(models: Path, threads: int) -> Iterator[Row]:
    yield ["Model", "Input", "Ours, ms", "OpenCV 4, ms", "Against OpenCV"]
    for pattern in DETECTORS:
        yield from (row(folder, threads) for folder in sorted(models.glob(pattern)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder of models, as for `caffe2onnx zoo check --models-dir`")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    cv2.setNumThreads(arguments.threads)
    print_table(rows(arguments.models, arguments.threads))
