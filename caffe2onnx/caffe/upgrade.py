"""V0 and V1 `layers` rewritten as today's `layer`, as Caffe does on loading."""

from dataclasses import replace

from caffe2onnx.caffe.message import Message
from caffe2onnx.errors import Error, quoted

# Every other V1 type is its enum name in CamelCase.
_V1_TYPES = {
    "ABSVAL": "AbsVal",
    "ARGMAX": "ArgMax",
    "BN": "BN",
    "BNLL": "BNLL",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "IM2COL": "Im2col",
    "LRN": "LRN",
    "MVN": "MVN",
    "PRELU": "PReLU",
    "RELU": "ReLU",
    "RELU6": "ReLU6",
    "ROIPOOLING": "ROIPooling",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}
_V0_TYPES = {"conv": "CONVOLUTION", "pool": "POOLING", "innerproduct": "INNER_PRODUCT", "images": "IMAGE_DATA"}
_V0_BLOCKS = {
    "Convolution": "convolution_param",
    "Pooling": "pooling_param",
    "InnerProduct": "inner_product_param",
    "LRN": "lrn_param",
    "Dropout": "dropout_param",
    "Concat": "concat_param",
    "Data": "data_param",
    "ImageData": "image_data_param",
}
_V0_FIELDS = {"kernelsize": "kernel_size", "biasterm": "bias_term", "batchsize": "batch_size", "cropsize": "crop_size"}


def upgraded_layers(definition: Message) -> list[Message]:
    if definition.layer and definition.layers:
        raise Error(
            f'line {definition.layers[0].line}: "layers" (the old layout) and "layer" are mixed, which Caffe refuses',
            "write every layer in one layout.",
        )
    if definition.layer:
        return list(definition.layer)
    return [_from_v0(old) if old.has("layer") else _from_v1(old) for old in _without_padding(definition.layers)]


def _type_name(constant: str) -> str:
    if not constant.isupper():
        return constant
    return _V1_TYPES.get(constant) or constant.title().replace("_", "")


def _from_v1(old: Message) -> Message:
    layer = Message("LayerParameter")
    layer.line = old.line
    layer.values = {name: value for name, value in old.values.items() if name in layer.fields}
    layer.values["type"] = _type_name(old.type)
    layer.values["param"] = [Message("ParamSpec", name=name) for name in old.param]
    for spec, mode in zip(layer.param, old.blob_share_mode, strict=False):
        spec.values["share_mode"] = mode
    # The forks' types and blocks are not in the V1 schema.
    for entry in old.unknown:
        if entry.name == "type":
            layer.values["type"] = _type_name(str(entry.value))
        else:
            layer.add(replace(entry))
    return layer


def _from_v0(old: Message) -> Message:
    inner = old.layer
    layer = _from_v1(old)
    layer.values.update(name=inner.name, type=_type_name(_V0_TYPES.get(inner.type, inner.type.upper())))
    layer.unknown += inner.unknown
    if inner.blobs:
        layer.values["blobs"] = inner.blobs
    if layer.type in _V0_BLOCKS:
        block = layer.block(_V0_BLOCKS[layer.type])
        for name, value in inner.values.items():
            if field := block.fields.get(_V0_FIELDS.get(name, name)):
                block.values[field.name] = [value] if field.repeated else value
    return layer


def _without_padding(layers: list[Message]) -> list[Message]:
    """V0 pads in a layer of its own, which becomes the `pad` of the convolution or pooling that reads it."""
    paddings: dict[str, Message] = {}
    kept = []
    for old in layers:
        if old.layer.type == "padding" and len(old.bottom) == len(old.top) == 1:
            paddings[old.top[0]] = old
            continue
        for padding in [paddings[bottom] for bottom in old.bottom if bottom in paddings]:
            if old.layer.type not in ("conv", "pool") or len(old.bottom) != 1:
                raise Error(
                    f'line {old.line}: only "conv" and "pool" can read the padded blob {quoted(padding.top[0])}'
                )
            old.layer.values["pad"] = padding.layer.pad
            old.values["bottom"] = padding.bottom
        for top in old.top:
            paddings.pop(top, None)
        kept.append(old)
    return kept
