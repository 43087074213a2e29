"""From a prototxt, or a caffemodel that holds its own definition, to a Net."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from caffe2onnx import limits
from caffe2onnx.caffe import text_format
from caffe2onnx.caffe.file_kinds import is_caffemodel, swapped_arguments
from caffe2onnx.caffe.fork_schema import with_fork_defaults
from caffe2onnx.caffe.inputs import Input, split_inputs
from caffe2onnx.caffe.layer_names import first_tops, with_layer_names
from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.message_views import lenient
from caffe2onnx.caffe.net import Net, Note
from caffe2onnx.caffe.overrides import with_overrides
from caffe2onnx.caffe.schema import Schema
from caffe2onnx.caffe.stored_definition import read_stored_definition
from caffe2onnx.caffe.training import in_test_time_form, is_for_training, layers_at_test_time, without_scoring
from caffe2onnx.caffe.traits import TraitsOf
from caffe2onnx.caffe.unknown_fields import refuse_unknown_fields
from caffe2onnx.caffe.upgrade import upgraded_layers
from caffe2onnx.caffe.wiring import wire
from caffe2onnx.errors import Error, did_you_mean, listed, located, quoted
from caffe2onnx.files import FileState, read_text
from caffe2onnx.options import Options

_TI_QUANTIZATION = (
    '"quantize: true" is ignored: the model gives the floating-point result, as TI\'s Caffe does on its first pass. '
    "On later passes that fork rounds, to ranges that it learns from the inputs so far"
)


@dataclass(frozen=True)
class Draft:
    """A wired net that has no weights or input shapes yet, so that it can be refused or shown without them."""

    net: Net
    inputs: list[Input]
    caffemodel: Path | None
    is_v1: bool
    state: FileState
    """Of the file that defines it, from before it was read."""
    fork: Schema | None


def read_draft(
    definition: Path, caffemodel: Path | None, options: Options, traits_of: TraitsOf, fork: Schema | None
) -> Draft:
    is_stored = is_caffemodel(definition)
    state = FileState.of(definition)
    if is_stored and caffemodel is not None:
        raise swapped_arguments(definition)
    message, notes = (
        read_stored_definition(definition, traits_of, fork) if is_stored else (_read_prototxt(definition), [])
    )
    if message.quantize:
        notes.append(Note(_TI_QUANTIZATION, is_warning=True))
    with located(definition):
        layers = _test_time_layers(message, options, traits_of)
        layers, defaults = with_fork_defaults(layers, fork, traits_of) if fork else (layers, [])
        inputs, layers = split_inputs(message, layers, traits_of)
    deployed, changes = in_test_time_form(layers, inputs, traits_of)
    empty = Net(
        message.name, str(definition), {item.name: () for item in inputs}, [], [], [*notes, *defaults, *changes]
    )
    empty = replace(empty, header_fields=frozenset(entry.name for entry in message.entries))
    net, last_states = wire(empty, deployed, traits_of)
    if is_for_training(layers, inputs, traits_of):
        net = without_scoring(net, inputs)
    if options.target == "opencv":
        last_states = {**last_states, **first_tops(net)}
    with located(definition):
        if options.outputs:
            net = replace(net, inputs=empty.inputs, outputs=_chosen_outputs(net, options.outputs, last_states))
        if not net.outputs:
            raise Error("nothing is left to output", "name a blob with --outputs, or check --stage and --level.")
    if options.target == "opencv":
        net = with_layer_names(net, options.outputs)
    return Draft(net, inputs, definition if is_stored else caffemodel, bool(message.layers), state, fork)


def _read_prototxt(path: Path) -> Message:
    text = read_text(path)
    with located(path):
        entries = text_format.parse(text)
        _refuse_too_many(sum(entry.name in ("layer", "layers") for entry in entries))
        message = Message.parse("NetParameter", entries)
        _refuse_solver(lenient(message))
        refuse_unknown_fields(message.without("layer", "layers"))
    return message


def _refuse_solver(message: Message) -> None:
    if message.has("base_lr", "lr_policy", "max_iter", "net", "train_net"):
        net = message.get("net") or message.get("train_net")
        raise Error(
            "expected a net, found a solver file",
            f"convert the deploy prototxt, or the net that it names{f', {quoted(str(net))}' if net else ''}.",
        )


def _refuse_too_many(layers: int) -> None:
    if layers > limits.LAYERS:
        raise Error(f"defines {layers:,} layers, past the limit of {limits.LAYERS:,}")


def _test_time_layers(definition: Message, options: Options, traits_of: TraitsOf) -> list[Message]:
    layers = upgraded_layers(definition)
    if not layers:
        raise Error("defines no layers", "expected a Caffe prototxt.")
    _refuse_too_many(len(layers))
    layers = with_overrides(layers, options.overrides, traits_of)
    # On loading a file Caffe adds to the stages that it states, but overwrites its level.
    stages = {*definition.state.stage, *options.stages}
    return layers_at_test_time(layers, definition.input, stages, options.level or 0, traits_of)


def _chosen_outputs(net: Net, wanted: Sequence[str], last_states: Mapping[str, str]) -> list[str]:
    blobs = {*net.inputs, *net.producers()}
    outputs = list(dict.fromkeys(last_states.get(name, name) for name in wanted))
    for name in outputs:
        if name not in blobs:
            tops = next((layer.tops for layer in net.layers if layer.name == name), None)
            hint = f"that layer writes {listed(tops)}." if tops else did_you_mean(name, blobs)
            raise Error(f"--outputs: there is no blob {quoted(name)}", hint)
    return outputs
