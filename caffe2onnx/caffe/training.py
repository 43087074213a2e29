"""Takes out what only training needs: losses, accuracy, evaluation, and the labels that feed them."""

import re

from caffe2onnx.caffe.inputs import Input
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Net, Note
from caffe2onnx.errors import quoted

_SCORING_TYPE = re.compile(r"Loss|Accuracy|Evaluate$|^EvalDetection$|^Yolov3$|^YoloSeg$|^HDF5Output$|^MatWrite$")
# NVIDIA's DetectNet scores itself in Python layers.
_SCORING_PYTHON = re.compile(r"Loss|Accuracy|^ScoreDetections$|^mAP$|^ClusterGroundtruth$")
_LEARNT_TYPE = re.compile(r"onvolution|InnerProduct|LSTM|RNN|Embed")


def is_scoring(layer: Message) -> bool:
    if layer.type == "Python":
        return any(layer.loss_weight) or bool(_SCORING_PYTHON.search(layer.python_param.layer)) or not layer.top
    return bool(_SCORING_TYPE.search(layer.type)) or (not layer.top and layer.type != "Silence")


def detach_losses(net: Net, layers: list[Message]) -> None:
    """Turns SoftmaxWithLoss into Softmax, and lets other losses do without labels that the file never declares."""
    written = set(net.inputs)
    for layer in layers:
        if layer.type == "SoftmaxWithLoss" and layer.bottom:
            # Its optional second top already holds the probabilities.
            top = layer.top[-1] if layer.top else f"{layer.name}/prob"
            layer.values.update(type="Softmax", bottom=layer.bottom[:1], top=[top])
            place = f"layer {quoted(layer.name)} (SoftmaxWithLoss)"
            net.notes.append(Note(f"{place}: became Softmax, so {quoted(top)} holds probabilities"))
        elif is_scoring(layer):
            layer.values["bottom"] = [bottom for bottom in layer.bottom if bottom in written]
        written.update(layer.top)


def remove_scoring(net: Net, inputs: list[Input]) -> None:
    """What a removed layer scored becomes an output, unless something else reads it."""
    from_pictures = {item.name for item in inputs if not item.layer or item.name == item.layer.top[0]}
    learnt: set[str] = set()
    scores: set[str] = set()
    scored: list[str] = []
    kept = []
    for layer in net.layers:
        if layer.type != "SharedMemory" and (is_scoring(layer.message) or scores.intersection(layer.bottoms)):
            scores.update(layer.tops)
            predictions = layer.bottoms[:3] if layer.type == "MultiBoxLoss" else learnt.intersection(layer.bottoms)
            scored += [bottom for bottom in layer.bottoms if bottom in predictions] or layer.bottoms[:1]
            net.notes.append(Note(f"{layer}: removed, since it only scores or saves the net's results"))
            continue
        kept.append(layer)
        if from_pictures.intersection(layer.bottoms) or not layer.bottoms:
            from_pictures.update(layer.tops)
        if layer.type != "Python" and (learnt.intersection(layer.bottoms) or _LEARNT_TYPE.search(layer.type)):
            learnt.update(layer.tops)
    if not net.notes and not any(item.layer for item in inputs):
        return
    net.layers = kept
    candidates = [*net.outputs, *scored]
    net.outputs = [name for name in net.outputs if name in from_pictures and name not in net.inputs]
    feeding = {bottom for layer in net.needed_for(net.outputs) for bottom in layer.bottoms}
    net.outputs = [
        name
        for name in dict.fromkeys(candidates)
        if name in from_pictures and name not in net.inputs and name not in feeding
    ]
    net.inputs = net.cut().inputs
