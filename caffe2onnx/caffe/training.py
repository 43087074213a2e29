"""Takes out what only training needs: losses, accuracy, evaluation, and the labels that feed them."""

import re
from collections.abc import Collection

from caffe2onnx.caffe.inputs import Input, is_data_layer
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Layer, Net, Note
from caffe2onnx.caffe.rules import is_included
from caffe2onnx.errors import quoted
from caffe2onnx.names import Names

_SCORING_TYPE = re.compile(
    r"Loss|Accuracy|Evaluate$|^(EvalDetection|Yolov3|YoloSeg|BoxAnnotatorOHEM|HDF5Output|MatWrite)$"
)
# NVIDIA's DetectNet scores itself in Python layers, and the R-CNN family makes its labels in one.
_SCORING_PYTHON = re.compile(r"Loss|Accuracy|^(ScoreDetections|mAP|ClusterGroundtruth|AnchorTargetLayer)$")
_LEARNT_TYPE = re.compile(r"onvolution|InnerProduct|LSTM|Lstm|RNN|Embed")


def is_scoring(layer: Message) -> bool:
    if layer.type == "Python":
        return any(layer.loss_weight) or bool(_SCORING_PYTHON.search(layer.python_param.layer)) or not layer.top
    return bool(_SCORING_TYPE.search(layer.type)) or (not layer.top and layer.type != "Silence")


def layers_at_test_time(layers: list[Message], inputs: list[str], stages: Collection[str], level: int) -> list[Message]:
    """A file made for training alone also lends its data layer, and the loss that shows what its priors are."""
    tested = [layer for layer in layers if is_included(layer, stages, level)]
    written = {*inputs, *(top for layer in tested for top in layer.top if top not in layer.bottom)}
    detects = any(layer.type == "DetectionOutput" for layer in tested)

    def is_lent(layer: Message) -> bool:
        is_source = is_data_layer(layer) or layer.type == "DummyData"
        is_wanted = (is_source or (layer.type == "MultiBoxLoss" and not detects)) and written.isdisjoint(layer.top)
        if not (is_wanted and is_included(layer, stages, level, "TRAIN")):
            return False
        written.update(layer.top)
        return True

    return [layer for layer in layers if is_included(layer, stages, level) or is_lent(layer)]


def detach_losses(net: Net, layers: list[Message]) -> None:
    """Gives some training layers their test-time form, and lets losses do without labels that nothing writes."""
    written = set(net.inputs)
    for layer in layers:
        if layer.type == "SoftmaxWithLoss" and layer.bottom:
            # Its optional second top already holds the probabilities.
            top = layer.top[-1] if layer.top else f"{layer.name}/prob"
            layer.values.update(type="Softmax", bottom=layer.bottom[:1], top=[top])
            place = f"layer {quoted(layer.name)} (SoftmaxWithLoss)"
            net.notes.append(Note(f"{place}: became Softmax, so {quoted(top)} holds probabilities"))
        elif layer.type == "Python" and layer.python_param.layer == "ProposalTargetLayer" and layer.top:
            layer.values.update(type="Split", bottom=layer.bottom[:1], top=layer.top[:1])
            place = f"layer {quoted(layer.name)} (Python)"
            net.notes.append(Note(f"{place}: passes every proposal on, since it samples them only for training"))
        elif is_scoring(layer) or (layer.type == "Silence" and net.notes):
            layer.values["bottom"] = [bottom for bottom in layer.bottom if bottom in written]
        written.update(layer.top)


def remove_scoring(net: Net, inputs: list[Input]) -> None:
    """What a removed layer scored becomes an output, unless something else reads it."""
    kept, removed = _split_off_scoring(net.layers)
    net.notes += [Note(f"{layer}: removed, since it only serves training or saves results") for layer in removed]
    if not net.notes and not any(item.layer for item in inputs):
        return
    net.layers = kept
    net.outputs = _predictions(net, inputs, removed)
    for loss in removed:
        if loss.type == "MultiBoxLoss":
            _keep_count_of_priors(net, loss)
    net.inputs = net.cut().inputs


def _split_off_scoring(layers: list[Layer]) -> tuple[list[Layer], list[Layer]]:
    scores: set[str] = set()
    kept, removed = [], []
    for layer in layers:
        if not layer.is_alias and (is_scoring(layer.message) or scores.intersection(layer.bottoms)):
            scores.update(layer.tops)
            removed.append(layer)
        else:
            kept.append(layer)
    return kept, removed


def _predictions(net: Net, inputs: list[Input], removed: list[Layer]) -> list[str]:
    """Labels pass through layers too. What tells a prediction from them is that something learnt went into it."""
    learnt = _downstream(net, {top for layer in net.layers if _LEARNT_TYPE.search(layer.type) for top in layer.tops})
    pictures = {item.name for item in inputs if not item.layer or (not learnt and item.name == item.layer.top[0])}
    constants = {top for layer in net.layers if not layer.bottoms for top in layer.tops}
    results = (learnt | _downstream(net, pictures | constants)) - net.inputs.keys()
    scored = []
    for layer in removed:
        if layer.python_param.layer == "AnchorTargetLayer":
            continue
        predictions = [name for name in layer.bottoms if name in learnt]
        scored += layer.bottoms[:3] if layer.type == "MultiBoxLoss" else predictions or layer.bottoms[:1]
    feeding = {name for layer in net.needed_for(results.intersection(net.outputs)) for name in layer.bottoms}
    outputs = [name for name in dict.fromkeys([*net.outputs, *scored]) if name in results and name not in feeding]
    silenced = [name for layer in net.layers if layer.type == "Silence" for name in layer.bottoms if name in learnt]
    return outputs or silenced


def _downstream(net: Net, blobs: set[str]) -> set[str]:
    reached = set(blobs)
    for layer in net.layers:
        if reached.intersection(layer.bottoms):
            reached.update(layer.tops)
    return reached


def _keep_count_of_priors(net: Net, loss: Layer) -> None:
    """Without DetectionOutput, only the loss shows how many priors the net was trained with, and so whose they are."""
    classes = loss.multibox_loss_param.get("num_classes")
    if len(loss.bottoms) < 3 or not isinstance(classes, int):
        return
    scores, priors = loss.bottoms[1:3]
    producer = net.producers().get(priors)
    if producer is None or producer.type == "PriorCount" or priors in net.readers() or scores not in net.producers():
        return
    uncounted = Names([*net.inputs, *net.producers()]).fresh(f"{priors}@{producer.name}")
    producer.tops[producer.tops.index(priors)] = uncounted
    param = Message("DetectionOutputParameter", num_classes=classes)
    message = Message("LayerParameter", detection_output_param=param)
    net.layers.append(Layer(loss.name, "PriorCount", [uncounted, scores], [priors], message))
