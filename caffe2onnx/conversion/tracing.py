"""A trial conversion at the declared sizes. It finds the shapes, binds the weights, and settles the dialects."""

from dataclasses import dataclass, replace

from caffe2onnx.caffe.dialects import open_questions
from caffe2onnx.caffe.net import Layer, Net, Note
from caffe2onnx.conversion.lowering import graph_inputs, lower_layer
from caffe2onnx.conversion.unsupported import is_supported
from caffe2onnx.errors import Error, ShapeError
from caffe2onnx.graph.builder import Builder
from caffe2onnx.layers.registry import Registry, registered_type


@dataclass
class Trace:
    """Goes on past a layer that fails, with whatever does not depend on it."""

    net: Net
    failures: dict[Layer, Error]

    def checked(self) -> Net:
        """The net, if nothing that its outputs need has failed."""
        for layer in self.net.needed_for(self.net.outputs):
            if layer in self.failures:
                raise self.failures[layer].at(self.net.place(layer))
        return self.net

    @property
    def misfits(self) -> int:
        return sum(isinstance(error, ShapeError) for error in self.failures.values())


def trace(net: Net, registry: Registry) -> Trace:
    """Where the default dialect leaves shapes that do not fit, and exactly one other makes them fit, takes that."""
    best = _attempt(net, registry)
    for question in open_questions(net) if best.misfits else ():
        candidates = [dialect for dialect in question.answers if dialect.shows_in_shapes]
        attempts = {d: _attempt(replace(best.net, dialects=best.net.dialects | {d.name}), registry) for d in candidates}
        better = [d for d, attempt in attempts.items() if _is_better(attempt, best)]
        if len(better) == 1:
            best = attempts[better[0]]
            best.net.notes.append(Note(f"inferred the dialect {better[0].name} from the shapes: {better[0].meaning}"))
    return best


def _is_better(attempt: Trace, best: Trace) -> bool:
    return attempt.net.shapes.keys() > best.net.shapes.keys()


def _attempt(net: Net, registry: Registry) -> Trace:
    layers = [replace(layer, dialects=net.dialects, notes=list(layer.notes)) for layer in net.layers]
    g, failures = Builder(), {}
    blobs = graph_inputs(g, net)
    for layer in layers:
        if not is_supported(layer, registry):
            failures[layer] = Error("its type is not supported")
        elif all(bottom in blobs for bottom in layer.bottoms):
            try:
                blobs.update(lower_layer(g, layer, registry[registered_type(layer)], blobs))
            except Error as error:
                failures[layer] = error
    shapes = {name: value.shape for name, value in blobs.items()}
    return Trace(replace(net, layers=layers, shapes=shapes, notes=list(net.notes)), failures)
