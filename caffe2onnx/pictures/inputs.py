"""A picture as a net's input, prepared the way Caffe and OpenCV prepare it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from caffe2onnx.conversion.preprocessing import mean_for, scale_for
from caffe2onnx.errors import Error, located
from caffe2onnx.files import PathLike
from caffe2onnx.options import Options
from caffe2onnx.tensor import FLOAT, Array

OpenShape = Sequence[int | str | None]
"""A shape as onnxruntime reports it: whatever is not a number is left open."""


def picture_input(
    picture: Image.Image,
    shape: OpenShape,
    *,
    mean: PathLike | ArrayLike | None = None,
    mean_per_channel: bool = False,
    scale: float | Sequence[float] | None = None,
    swap_rb: bool = False,
    uint8_nhwc: bool = False,
) -> Array:
    """The picture for an input of this shape: BGR (RGB with `swap_rb`) or grey, stretched to fit, in every batch item.

    An open height or width becomes the picture's own. With `uint8_nhwc` both `shape` and the result are [N, H, W, C].
    """
    batch, channels, height, width = _sizes(picture, shape, uint8_nhwc)
    pixels = np.atleast_3d(np.asarray(picture.convert("L" if channels == 1 else "RGB")))
    pixels = _resized(pixels if swap_rb else pixels[..., ::-1], height, width)
    if uint8_nhwc:
        if mean is not None or scale is not None:
            raise Error("a uint8 input cannot take a mean or a scale", "give --mean and --scale to convert instead.")
        return np.repeat(pixels[None], batch, axis=0)
    planes = pixels.transpose(2, 0, 1).astype(FLOAT)
    options = Options(mean=mean, mean_per_channel=mean_per_channel, scale=scale)
    if mean is not None:
        with located("--mean"):
            values = mean_for((batch, *planes.shape), options)
        planes -= values if values.ndim == 3 else values[:, None, None]
    if scale is not None:
        with located("--scale"):
            planes *= scale_for((batch, *planes.shape), options)[:, None, None]
    return np.repeat(planes[None], batch, axis=0)


def step_text(step: str, value: Any) -> str:
    """A keyword of `picture_input`, as its flag would be written."""
    flag = f"--{step.replace('_', '-')}"
    if isinstance(value, bool):
        return flag
    if isinstance(value, str | Path):
        return f"{flag} {Path(value).name}"
    return f"{flag} {','.join(f'{number:g}' for number in np.ravel(value))}"


def _sizes(picture: Image.Image, shape: OpenShape, channels_last: bool) -> list[int]:
    if len(shape) == 4:
        ordered = [shape[axis] for axis in (0, 3, 1, 2)] if channels_last else shape
        own = (1, 3, picture.height, picture.width)
        sizes = [size if isinstance(size, int) else default for size, default in zip(ordered, own, strict=True)]
        if sizes[1] in (1, 3) and min(sizes) > 0:
            return sizes
    layout = "[N, H, W, 1 or 3]" if channels_last else "[N, 1 or 3, H, W]"
    raise Error(f"a picture needs an input of shape {layout}, not {list(shape)}")


def _resized(pixels: Array, height: int, width: int) -> Array:
    """cv2.resize's bilinear, which nets were trained with. Pillow's blurs a picture as it shrinks it."""
    for axis, size in enumerate((height, width)):
        old = pixels.shape[axis]
        source = ((np.arange(size) + 0.5) * old / size - 0.5).clip(0, old - 1)
        low = source.astype(np.intp)
        weight = (source - low).astype(FLOAT).reshape(-1, *[1] * (2 - axis))
        pixels = pixels.take(low, axis) * (1 - weight) + pixels.take(np.minimum(low + 1, old - 1), axis) * weight
    return np.asarray(pixels + 0.5, np.uint8)
