"""Opens every size that a net allows.

Where a layer cannot take an open size, as an InnerProduct cannot, its bottoms are reshaped to their declared size on
that axis. So every input that fits there works, as in Caffe, and any other is an error at run time.
"""

from collections.abc import Mapping

from caffe2onnx.caffe.net import Layer, Net
from caffe2onnx.conversion.lowering import lower_layer
from caffe2onnx.errors import Error
from caffe2onnx.graph.builder import Builder
from caffe2onnx.graph.model import Dim, Graph, Value
from caffe2onnx.layers.checks import must_match, shown
from caffe2onnx.layers.registry import Converter


class Pinning:
    def __init__(self, net: Net) -> None:
        self._net = net
        self._pins_batch = self._pins_picture = False

    def lower_layer(
        self, g: Builder, layer: Layer, converter: Converter, blobs: Mapping[str, Value], fp16: bool
    ) -> tuple[dict[str, Value], Layer]:
        bottoms = {name: blobs[name] for name in layer.bottoms}
        open_axes = {axis for x in bottoms.values() for axis, size in enumerate(x.shape) if isinstance(size, str)}
        pinned = self._fewest_pins(layer, converter, bottoms, open_axes)
        self._pins_batch |= 0 in pinned
        self._pins_picture |= bool(pinned - {0}) and pinned >= open_axes - {0}
        g.scope = layer.name or layer.type
        for name, x in bottoms.items():
            shape = self._shape(name, x, pinned)
            if shape != x.shape:
                # A Reshape alone would take any shape of as many values.
                must_match(g, x.shape, shape, f"a bottom of shape {shown(shape)}")
                bottoms[name] = g.reshape(x, [n if isinstance(n, int) else g.size(x, at) for at, n in enumerate(shape)])
        return lower_layer(g, layer, converter, bottoms, fp16)

    def declare_inputs(self, graph: Graph) -> None:
        """Sizes that a layer pins are declared, since OpenCV's model classes take their default size from there."""
        for x in graph.inputs:
            axes = {axis for axis in range(x.rank) if (self._pins_picture if axis else self._pins_batch)}
            x.shape = self._shape(x.name, x, axes)

    def _fewest_pins(
        self, layer: Layer, converter: Converter, bottoms: Mapping[str, Value], axes: set[int]
    ) -> set[int]:
        def converts_with(pinned: set[int]) -> bool:
            trial = Builder()
            values = {name: trial.value(name, self._shape(name, x, pinned), x.dtype) for name, x in bottoms.items()}
            try:
                lower_layer(trial, layer, converter, values)
            except Error:
                return False
            return True

        if not axes or converts_with(set()):
            return set()
        pinned = set(axes)
        for axis in sorted(axes):
            if converts_with(pinned - {axis}):
                pinned.remove(axis)
        return pinned

    def _shape(self, blob: str, x: Value, pinned: set[int]) -> tuple[Dim, ...]:
        """A size that depends on the data has no declared value, and stays open."""
        pairs = enumerate(zip(x.shape, self._net.shapes[blob], strict=True))
        return tuple(known if axis in pinned and isinstance(known, int) else size for axis, (size, known) in pairs)
