"""Lists every layer that has no converter, and where the net could be cut to do without them."""

from caffe2onnx.caffe.net import Layer, Net
from caffe2onnx.errors import Error, did_you_mean, listed, printable, quoted
from caffe2onnx.layers.registry import INTERNAL, Registry, registered_type

_MOST_TYPES = 30


def is_supported(layer: Layer, registry: Registry) -> bool:
    converter = registry.get(registered_type(layer))
    # The converter's own types have no line in any file.
    return converter is not None and not (converter.origin == INTERNAL and layer.message.line)


def refuse_unsupported(net: Net, registry: Registry) -> None:
    layers = net.needed_for(net.outputs)
    by_type: dict[str, list[Layer]] = {}
    for layer in layers:
        if not is_supported(layer, registry):
            by_type.setdefault(registered_type(layer), []).append(layer)
    if not by_type:
        return
    lines = [f"{net.source}: {len(by_type)} layer type{'s are' if len(by_type) > 1 else ' is'} not supported:"]
    public = [name for name, converter in registry.items() if converter.origin != INTERNAL]
    for name, group in list(by_type.items())[:_MOST_TYPES]:
        line = f" (line {group[0].message.line})" if group[0].message.line else ""
        guess = None if name.startswith("Python:") else did_you_mean(name, public)
        where = f"  {quoted(name)} in {listed((layer.name for layer in group), 4)}{line}"
        lines.append(f"{where}; {guess}" if guess else where)
    cut = _last_supported_blobs(net, layers, {layer for group in by_type.values() for layer in group})
    way_out = f"convert what comes before with --outputs {printable(','.join(cut))} or " if 0 < len(cut) <= 12 else ""
    raise Error("\n".join(lines), f"{way_out}add the missing types with --plugin.")


def _last_supported_blobs(net: Net, layers: list[Layer], unsupported: set[Layer]) -> list[str]:
    lost: set[str] = set()
    edge: list[str] = []
    for layer in layers:
        if layer in unsupported or lost.intersection(layer.bottoms):
            edge += layer.bottoms
            lost.update(layer.tops)
    return [name for name in dict.fromkeys([*edge, *net.outputs]) if name not in lost and name not in net.inputs]
