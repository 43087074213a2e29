"""PriorBox in all its variants. Each is only another table of the boxes in one cell."""

import itertools
import math
from collections.abc import Iterator, Sequence

from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Layer
from caffe2onnx.caffe.traits import Traits
from caffe2onnx.errors import Error
from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import Size, Value
from caffe2onnx.graph.operators.prior_box import CellBox, Clip, prior_box
from caffe2onnx.layers.checks import fixed, require_axes, require_positive
from caffe2onnx.layers.registry import LITERAL, RECORDED, converts
from caffe2onnx.layers.ssd_dialects import WHICH_SSD

# Shift in x and y, then width and height, in pixels.
Box = tuple[float, float, float, float]
_MOST_BOXES_PER_CELL = 2**16
_FACEBOXES_SHIFTS = {32: (-16, -8, 0, 8), 64: (-16, 0)}
_FORK_SIGNS: dict[str | int, str] = {
    "prior_box_param.denser_prior_boxes": "TextBoxes++",
    "prior_box_param.reduce_boxes": "chuanqi305/ssd",
    "prior_box_param.offset_h": "OpenCV",
    "prior_box_param.fixed_size": "OpenVINO",
}


@converts(
    "PriorBox",
    origin="SSD, FaceBoxes, TextBoxes, SSTD, chuanqi305/ssd, OpenCV, OpenVINO",
    limits="`scale_all_sizes: false` pins the image's height",
    checked_against=f"{RECORDED}; OpenCV's fields against OpenCV 4, and the other forks' against {LITERAL}",
    precision="either",
    traits=Traits(questions=[WHICH_SSD], fork_signs=_FORK_SIGNS),
)
def priors(g: Builder, layer: Layer, feature: Value, image: Value) -> Value:
    param = layer.prior_box_param
    require_axes(image)
    # Only OpenCV reads these fields in a PriorBox.
    is_opencv = "opencv-priors" in layer.dialects or param.has("width", "height", "offset_h", "offset_w")
    is_openvino = param.has("fixed_size", "fixed_ratio", "density", "scale_all_sizes")
    is_old = bool(layer.dialects & {"old-ssd", "textboxes"})
    if is_old and param.has("step", "step_h", "step_w", "offset", "img_size", "img_h", "img_w"):
        raise Error("writes step, offset or img_size, which came after the SSD of this dialect", "use --dialect ssd.")
    unit = 1 if param.scale_all_sizes else fixed(image, 2)
    is_automatic = not param.scale_all_sizes and param.step == -1
    step = [unit / fixed(feature, 2)] * 2 if is_automatic else [unit * step for step in _step(param)]
    if not all(map(math.isfinite, [*param.min_size, *param.max_size, *param.density, *param.aspect_ratio])):
        raise Error("a size, ratio or density is not finite")

    if param.has("width", "height"):
        boxes = _listed_boxes(param)
    elif "sstd" in layer.dialects:
        boxes = list(_sstd_boxes(param))
    else:
        keeps_fractions = is_opencv or is_openvino or is_old
        boxes = list(_sized_boxes(layer, [unit * size if keeps_fractions else int(size) for size in param.min_size]))
    offsets = _offsets(layer, 0.5 if is_openvino and not all(step) else param.offset)
    clip = Clip.ALL if param.get("clip", is_opencv or is_old or "cambricon-priors" in layer.dialects) else Clip.NONE
    table = [CellBox(*offset, *box, clip or Clip.OUTWARD) for box in _dense_boxes(param) for offset in offsets]
    table += [CellBox(*offset, *box, clip) for box in boxes for offset in offsets]
    size = g.sizes(image)[2:] if is_opencv else _image_size(g, param, image)
    return _priors(g, param, feature, size, table, step)


@converts("PriorBoxClustered", origin="OpenVINO toolbox", precision="either")
def clustered_priors(g: Builder, layer: Layer, feature: Value, image: Value) -> Value:
    param = layer.prior_box_param
    require_axes(image)
    table = [CellBox(param.offset, param.offset, *box, Clip(param.clip)) for box in _listed_boxes(param)]
    return _priors(g, param, feature, _image_size(g, param, image), table, _step(param))


def _priors(
    g: Builder, param: Message, feature: Value, image: Sequence[Size], table: list[CellBox], step: list[float]
) -> Value:
    require_axes(feature)
    if not table:
        raise Error("describes no box", "give min_size, or width and height.")
    if len(param.variance) not in (0, 1, 4) or not all(variance > 0 for variance in param.variance):
        raise Error(f"variance is {param.variance}; expected one or four positive values")
    if not all(map(math.isfinite, itertools.chain(step, *table))):
        raise Error("a size, step or offset is not finite")
    return prior_box(g, g.sizes(feature)[2:], image, table, step, ((param.variance or [0.1]) * 4)[:4])


def _pair(param: Message, both: str, stem: str) -> list[float] | None:
    """(height, width) from one field for both, or from one for each."""
    if param.has(f"{stem}_h", f"{stem}_w"):
        if param.has(both):
            raise Error(f"gives both {both} and {stem}_h or {stem}_w", "keep one of them.")
        names = [f"{stem}_h", f"{stem}_w"]
    elif param.get(both):
        names = [both, both]
    else:
        return None
    require_positive(**{name: getattr(param, name) for name in names})
    return [getattr(param, name) for name in names]


def _step(param: Message) -> list[float]:
    return _pair(param, "step", "step") or [0.0, 0.0]


def _image_size(g: Builder, param: Message, image: Value) -> Sequence[Size]:
    given = _pair(param, "img_size", "img")
    return [int(size) for size in given] if given else g.sizes(image)[2:]


def _offsets(layer: Layer, offset: float) -> list[tuple[float, float]]:
    param = layer.prior_box_param
    if param.has("offset_h", "offset_w"):
        if len(param.offset_h) != len(param.offset_w) or param.has("offset"):
            raise Error("offset_h and offset_w come in pairs, and in place of offset")
        return list(zip(param.offset_w, param.offset_h, strict=True))
    if "textboxes" in layer.dialects or param.denser_prior_boxes:
        return [(offset, offset), (offset, 1.0)]
    return [(offset, offset)]


def _ratios(param: Message) -> list[float]:
    """Without 1, and without repeats."""
    ratios = [1.0]
    for ratio in param.aspect_ratio:
        require_positive(aspect_ratio=ratio)
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if param.flip else [ratio]
        _require_few(len(ratios) * 64)
    return ratios[1:]


def _require_few(count: float) -> None:
    if count > _MOST_BOXES_PER_CELL:
        raise Error("describes far more boxes in a cell than any detector has")


def _stretched(size: float, ratio: float, x: float = 0, y: float = 0) -> Box:
    return (x, y, size * math.sqrt(ratio), size / math.sqrt(ratio))


def _listed_boxes(param: Message) -> list[Box]:
    if len(param.width) != len(param.height) or param.has("min_size", "max_size", "aspect_ratio"):
        raise Error("width and height come in pairs, and in place of min_size, max_size and aspect_ratio")
    return [(0, 0, width, height) for width, height in zip(param.width, param.height, strict=True)]


def _sized_boxes(layer: Layer, sizes: list[float]) -> Iterator[Box]:
    param, ratios = layer.prior_box_param, _ratios(layer.prior_box_param)
    if len(param.max_size) not in (0, len(sizes)):
        raise Error(f"has {len(param.max_size)} max_size values for {len(sizes)} min_size values")
    _require_few(len(sizes) * (len(ratios) + 1))
    for at, size in enumerate(sizes):
        require_positive(min_size=param.min_size[at])
        if "faceboxes" in layer.dialects:
            shifts = _FACEBOXES_SHIFTS.get(int(size), (0,))
            yield from ((x, y, size - 1, size - 1) for y in shifts for x in shifts)
        else:
            yield _stretched(size / 2 if param.reduce_boxes else size, 1)
        if param.max_size:
            larger = param.max_size[at]
            if not larger > param.min_size[at]:
                raise Error(f"max_size {larger:g} must be greater than min_size {param.min_size[at]:g}")
            yield _stretched(math.sqrt(size * (int(larger) if isinstance(size, int) else larger)), 1)
        if param.scale_all_sizes:
            yield from (_stretched(size, ratio) for ratio in ratios)
    if sizes and not param.scale_all_sizes:
        yield from (_stretched(sizes[0], ratio) for ratio in ratios)


def _sstd_boxes(param: Message) -> Iterator[Box]:
    """All the wide boxes of a size come before its flipped ones, and a ratio's inverse is no repeat of it."""
    ratios = _ratios(param.changed(flip=False))
    if len(param.max_size) not in (0, len(param.min_size)):
        raise Error(f"has {len(param.max_size)} max_size values for {len(param.min_size)} min_size values")
    _require_few(len(param.min_size) * (len(ratios) + 1))
    for at, size in enumerate(param.min_size):
        require_positive(min_size=size)
        yield _stretched(size, 1)
        if param.max_size:
            require_positive(max_size=param.max_size[at])
            yield _stretched(math.sqrt(size * int(param.max_size[at])), 1)
        yield from ((0, 0, size * ratio, size) for ratio in ratios)
        if param.flip:
            yield from ((0, 0, size, size * ratio) for ratio in ratios)


def _dense_boxes(param: Message) -> Iterator[Box]:
    """OpenVINO's: a grid of density x density boxes that spans the box's own size."""
    if len(param.density) != len(param.fixed_size):
        raise Error(f"has {len(param.density)} density values for {len(param.fixed_size)} fixed_size values")
    ratios = param.fixed_ratio or [1.0, *_ratios(param)]
    _require_few(sum(density**2 for density in param.density) * len(ratios))
    for size, density in zip(param.fixed_size, param.density, strict=True):
        require_positive(fixed_size=size, density=density // 1, fixed_ratio=min(ratios))
        spacing = size // int(density)
        shifts = [spacing / 2 + index * spacing - size // 2 for index in range(int(density))]
        for at, ratio in enumerate(ratios):
            # Only the plain square has its size truncated.
            side = size // 1 if at == 0 and not param.fixed_ratio else size
            yield from (_stretched(side, ratio, x, y) for y in shifts for x in shifts)
