"""Layers that divide by a measure of the values around them."""

from caffe2onnx.caffe.binding import POSITIVE, Weight, take_weights
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Layer
from caffe2onnx.caffe.traits import ELEMENTWISE, Traits, always
from caffe2onnx.errors import Error, quoted
from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import Value
from caffe2onnx.layers.checks import axis_of, fixed, require_axes
from caffe2onnx.layers.layout import with_four_axes
from caffe2onnx.layers.registry import LITERAL, RECORDED, converts


@converts("LRN", traits=Traits(keeps_shape=True, is_unsafe_in_place=always))
def local_response_normalization(g: Builder, layer: Layer, x: Value) -> Value:
    param = layer.lrn_param
    size, reach = param.local_size, param.local_size // 2
    require_axes(x)
    if size % 2 == 0:
        raise Error(f"local_size is {size}; expected an odd number")
    if param.norm_region == "WITHIN_CHANNEL":
        # Caffe ignores k here.
        mean = g.AveragePool(x * x, kernel_shape=[size, size], pads=[reach] * 4, count_include_pad=1)
        return x * g.Pow(mean * param.alpha + 1.0, -param.beta)
    if param.alpha > 0 and param.beta > 0:
        return g.LRN(x, size=size, alpha=param.alpha, beta=param.beta, bias=param.k)
    # onnxruntime's LRN takes no other values.
    squares = g.reshape(x * x, [g.size(x, 0), 1, g.size(x, 1), g.count(x, 2)])
    mean = g.AveragePool(squares, kernel_shape=[size, 1], pads=[reach, 0] * 2, count_include_pad=1)
    return x * g.Pow(g.reshape(mean, g.sizes(x)) * param.alpha + param.k, -param.beta)


@converts("MVN", traits=ELEMENTWISE)
def mean_variance_normalization(g: Builder, layer: Layer, x: Value) -> Value:
    param = layer.mvn_param
    axes = range(1 if param.across_channels else 2, x.rank)
    top = x - g.reduce("Mean", x, axes)
    if param.normalize_variance:
        top = top / (g.Sqrt(g.reduce("Mean", top * top, axes)) + float(param.eps))
    return with_four_axes(g, top)


@converts(
    "Normalize",
    origin="SSD, happynear",
    checked_against=f"{RECORDED}; happynear's against {LITERAL}",
    traits=Traits(
        blocks=["norm_param"],
        fork_signs={"normalize_param.normalize_type": "happynear", "normalize_param.bp_norm": "happynear"},
    ),
)
def normalize(g: Builder, layer: Layer, x: Value) -> Value | list[Value]:
    if layer.message.has("normalize_param") or len(layer.tops) == 2:
        return _without_weights(g, layer, x)
    if not (layer.message.has("norm_param") or layer.stored or layer.random_weights):
        layer.note("has neither norm_param nor weights, so it is happynear's Normalize, over the channels")
        return _without_weights(g, layer, x)
    return scaled_to_unit_length(g, layer, layer.norm_param, x)


def scaled_to_unit_length(g: Builder, layer: Layer, param: Message, x: Value) -> Value:
    channels = [] if param.channel_shared else [fixed(x, 1)]
    (factor,) = take_weights(layer, Weight(channels, param.get("scale_filler"), random_range=POSITIVE))
    axes = range(axis_of(x, 1), x.rank if param.across_spatial else 2)
    length = g.Sqrt(g.reduce("Sum", x * x, axes) + param.eps)
    return x / length * g.weights(factor.reshape(factor.size, *[1] * (x.rank - 2)), "scale")


def _without_weights(g: Builder, layer: Layer, x: Value) -> list[Value]:
    kind, channels = layer.normalize_param.normalize_type, [axis_of(x, 1)]
    if kind not in ("L1", "L2"):
        raise Error(f'normalize_type is {quoted(kind)}; expected "L1" or "L2"')
    norm = g.reduce("Sum", x * x if kind == "L2" else g.Abs(x), channels) + 1e-6
    norm = g.Sqrt(norm) if kind == "L2" else norm
    return [with_four_axes(g, top) for top in (x / norm, norm)][: len(layer.tops)]
