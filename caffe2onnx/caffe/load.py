"""From a prototxt, or a caffemodel that holds its own definition, to a Net."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from caffe2onnx import limits
from caffe2onnx.caffe import text_format
from caffe2onnx.caffe.automatic_crop import settle_crops
from caffe2onnx.caffe.caffemodel import read_caffemodel
from caffe2onnx.caffe.dialects import chosen_dialects
from caffe2onnx.caffe.file_kinds import is_caffemodel, swapped_arguments
from caffe2onnx.caffe.inputs import Input, settle_input_shapes, split_inputs
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.net import Net, Note
from caffe2onnx.caffe.overrides import apply_overrides
from caffe2onnx.caffe.stored_definition import read_stored_definition
from caffe2onnx.caffe.training import detach_losses, layers_at_test_time, remove_scoring
from caffe2onnx.caffe.unknown_fields import refuse_unknown_fields
from caffe2onnx.caffe.upgrade import upgraded_layers
from caffe2onnx.caffe.weights import attach_weights
from caffe2onnx.caffe.wiring import wire
from caffe2onnx.errors import Error, did_you_mean, listed, located, quoted
from caffe2onnx.files import read_text
from caffe2onnx.options import Options


@dataclass
class Draft:
    """A wired net that has no weights or input shapes yet, so that it can be refused or shown without them."""

    net: Net
    inputs: list[Input]
    caffemodel: Path | None
    options: Options
    is_v1: bool

    def attach_weights(self) -> None:
        attach_weights(self.net, read_caffemodel(self.caffemodel) if self.caffemodel else [], self.options.blobs)

    def settle_sizes(self) -> None:
        """After the weights, from which a data layer's channels may follow."""
        with located(self.net.source):
            settle_input_shapes(self.net, self.inputs, self.options.input_shapes)
        settle_crops(self.net, self.is_v1)


def read_draft(definition: Path, caffemodel: Path | None, options: Options) -> Draft:
    if is_caffemodel(definition):
        if caffemodel is not None:
            raise swapped_arguments(definition)
        (message, notes), caffemodel = read_stored_definition(definition), definition
    else:
        message, notes = _read_prototxt(definition), []
    net = Net(message.name, str(definition), {}, [], [], dialects=chosen_dialects(options.dialects))
    with located(definition):
        inputs, layers = split_inputs(message, _test_time_layers(message, options))
    net.inputs = {item.name: () for item in inputs}
    detach_losses(net, layers)
    last_states = wire(net, layers)
    all_inputs = dict(net.inputs)
    remove_scoring(net, inputs)
    with located(definition):
        if options.outputs:
            net.inputs, net.outputs = all_inputs, _chosen_outputs(net, options.outputs, last_states)
        if not net.outputs:
            raise Error("nothing is left to output", "name a blob with --outputs, or check --stage and --level.")
    if options.random_weights:
        net.notes.append(Note("weights that no file gives are random: the results mean nothing", is_warning=True))
    for layer in net.layers:
        layer.random_weights = options.random_weights
    net.notes[:0] = notes
    return Draft(net, inputs, caffemodel, options, is_v1=bool(message.layers))


def _read_prototxt(path: Path) -> Message:
    text = read_text(path)
    with located(path):
        entries = text_format.parse(text)
        _refuse_too_many(sum(entry.name in ("layer", "layers") for entry in entries))
        message = Message.parse("NetParameter", entries)
        if message.has("base_lr", "lr_policy", "max_iter", "net", "train_net"):
            net = message.get("net") or message.get("train_net")
            raise Error(
                "expected a net, found a solver file",
                f"convert the deploy prototxt, or the net that it names{f', {quoted(str(net))}' if net else ''}.",
            )
        header = Message("NetParameter", state=message.state)
        header.unknown = message.unknown
        refuse_unknown_fields(header)
    return message


def _refuse_too_many(layers: int) -> None:
    if layers > limits.LAYERS:
        raise Error(f"defines {layers:,} layers, past the limit of {limits.LAYERS:,}")


def _test_time_layers(definition: Message, options: Options) -> list[Message]:
    layers = upgraded_layers(definition)
    if not layers:
        raise Error("defines no layers", "expected a Caffe prototxt.")
    _refuse_too_many(len(layers))
    apply_overrides(layers, options.overrides)
    # On loading a file Caffe adds to the stages that it states, but overwrites its level.
    stages = {*definition.state.stage, *options.stages}
    return layers_at_test_time(layers, definition.input, stages, options.level or 0)


def _chosen_outputs(net: Net, wanted: Sequence[str], last_states: Mapping[str, str]) -> list[str]:
    blobs = {*net.inputs, *net.producers()}
    outputs = list(dict.fromkeys(last_states.get(name, name) for name in wanted))
    for name in outputs:
        if name not in blobs:
            tops = next((layer.tops for layer in net.layers if layer.name == name), None)
            hint = f"that layer writes {listed(tops)}." if tops else did_you_mean(name, blobs)
            raise Error(f"--outputs: there is no blob {quoted(name)}", hint)
    return outputs
