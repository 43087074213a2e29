"""Runs a traced Net, layer by layer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from caffe2onnx.caffe.net import Layer, Net
from caffe2onnx.conversion.plugins import plugin_faults
from caffe2onnx.errors import Error, located
from caffe2onnx.layers.plugin_view import for_plugin
from caffe2onnx.layers.registry import Registry, registered_type
from caffe2onnx.reference.registry import REFERENCES
from caffe2onnx.tensor import FLOAT, Array


def forward(net: Net, inputs: Mapping[str, ArrayLike], registry: Registry | None = None) -> dict[str, Array]:
    """Every blob, in float32. `net` and `registry` are a Plan's; the registry is needed only for plugins' layers."""
    blobs = {name: np.asarray(inputs[name], FLOAT) for name in net.inputs}
    for layer in net.layers:
        with located(net.place(layer)):
            blobs.update(zip(layer.tops, run_layer(layer, [blobs[b] for b in layer.bottoms], registry), strict=True))
    return blobs


def reference_for(layer: Layer, registry: Registry | None) -> Callable[..., Any] | None:
    converter = (registry or {}).get(registered_type(layer))
    return converter.reference if converter and not converter.is_built_in else REFERENCES.get(registered_type(layer))


def run_layer(layer: Layer, bottoms: Sequence[Array], registry: Registry | None = None) -> list[Array]:
    function = reference_for(layer, registry)
    if function is None:
        raise Error("has no NumPy reference", "in its plugin, pass reference=FUNCTION to @converts.")
    # Caffe lets infinities and NaN through in silence.
    with np.errstate(all="ignore"):
        if registry is None or function in REFERENCES.values():
            return _as_tops(layer, function(layer, *bottoms))
        view = for_plugin(layer, registry[registered_type(layer)], read=set())
        with plugin_faults(function.__code__.co_filename):
            return _as_tops(layer, function(view, *(bottom.copy() for bottom in bottoms)))


def _as_tops(layer: Layer, result: Any) -> list[Array]:
    tops = list(result) if isinstance(result, list | tuple) else [result]
    if len(tops) != len(layer.tops):
        raise Error(f"its NumPy reference returned {len(tops)} arrays for {len(layer.tops)} tops")
    return [np.asarray(top, FLOAT) for top in tops]
