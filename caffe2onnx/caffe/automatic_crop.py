"""Before 2016, Crop had no parameters and worked its offsets out from the layers in front of it."""

from dataclasses import dataclass
from fractions import Fraction

from caffe2onnx.caffe.net import Layer, Net, Note
from caffe2onnx.caffe.windows import convolution_window, pooling_window
from caffe2onnx.errors import Error, located

_POINTWISE = frozenset(
    """AbsVal BNLL BatchNorm Bias BN Concat Dropout ELU Eltwise Exp LRN Log MVN PReLU Power ReLU Scale SharedMemory
    Sigmoid Slice Softmax Split TanH Threshold""".split()
)


@dataclass(frozen=True)
class _Position:
    """Where the input's coordinate x lies in a blob: scale * x + shift, on each of the two axes."""

    origin: str
    scale: tuple[Fraction, ...] = (Fraction(1), Fraction(1))
    shift: tuple[Fraction, ...] = (Fraction(0), Fraction(0))
    is_overpadded: bool = False


def settle_crops(net: Net, is_v1: bool) -> None:
    """Writes the offsets out under the dialect auto-crop, and otherwise refuses a net that was clearly made for it."""
    crops = {layer for layer in net.needed_for(net.outputs) if layer.type == "Crop" and not layer.crop_param.values}
    if not crops or "bvlc-crop" in net.dialects:
        return
    if is_v1 and "auto-crop" not in net.dialects:
        net.dialects |= {"auto-crop"}
        net.notes.append(Note("inferred the dialect auto-crop: only those forks have the type CROP"))
    positions = {name: _Position(name) for name in net.inputs}
    for layer in net.layers:
        with located(net.place(layer)):
            bottoms = [positions[bottom] for bottom in layer.bottoms]
            if layer in crops and len(bottoms) == 2:
                _settle(layer, bottoms[0], _offsets(*bottoms), "auto-crop" in net.dialects)
            moved = _through(layer, bottoms[0]) if bottoms else None
            positions.update({top: moved or _Position(top) for top in layer.tops})


def _settle(crop: Layer, source: _Position, offsets: list[int] | None, is_automatic: bool) -> None:
    if is_automatic:
        if offsets is None:
            raise Error("its bottoms cannot be aligned by a whole offset", "state one with --set LAYER.offset=N.")
        crop.message.block("crop_param").values["offset"] = offsets
        crop.note(f"aligning its bottoms gives the offsets {offsets}")
    elif offsets and any(offsets):
        if source.is_overpadded:
            raise Error(
                f"has no parameters, which means offset 0 in BVLC Caffe; but the wide padding before it suggests a "
                f"fork that aligns the bottoms, at the offsets {offsets}",
                "choose with --dialect auto-crop (HED and the first FCNs) or --dialect bvlc-crop.",
            )
        crop.warn(f"crops at offset 0, as in BVLC Caffe; --dialect auto-crop would align its bottoms at {offsets}")


def _offsets(source: _Position, target: _Position) -> list[int] | None:
    offsets = [ours - theirs for ours, theirs in zip(source.shift, target.shift, strict=True)]
    if (source.origin, source.scale) != (target.origin, target.scale):
        return None
    return [int(offset) for offset in offsets] if all(o >= 0 and o.denominator == 1 for o in offsets) else None


def _through(layer: Layer, at: _Position) -> _Position | None:
    if layer.type in _POINTWISE:
        return at
    if layer.type == "Crop":
        offsets = ((layer.crop_param.offset or [0]) * 2)[-2:]
        moved = tuple(shift - offset for shift, offset in zip(at.shift, offsets, strict=True))
        return _Position(at.origin, at.scale, moved, at.is_overpadded)
    try:
        if layer.type in ("Convolution", "Deconvolution"):
            window = convolution_window(layer.convolution_param, axes=2)
        elif layer.type == "Pooling":
            window = pooling_window(layer.pooling_param)
        else:
            return None
    except Error:
        return None
    scales, shifts = [], []
    for scale, shift, extent, stride, pad in zip(
        at.scale, at.shift, window.extent, window.stride, window.pad, strict=True
    ):
        centre = Fraction(extent - 1, 2) - pad
        is_transposed = layer.type == "Deconvolution"
        scales.append(scale * stride if is_transposed else scale / stride)
        shifts.append(shift * stride + centre if is_transposed else (shift - centre) / stride)
    is_overpadded = any(pad >= extent + 2 for pad, extent in zip(window.pad, window.extent, strict=True))
    return _Position(at.origin, tuple(scales), tuple(shifts), at.is_overpadded or is_overpadded)
