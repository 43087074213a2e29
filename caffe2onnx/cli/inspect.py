"""caffe2onnx inspect"""

from pathlib import Path
from typing import Any

import click

from caffe2onnx.cli.flags import FILE, net_flags
from caffe2onnx.cli.terminal import count_text, say, say_json, say_table, shape_text
from caffe2onnx.errors import listed, printable


@click.command("inspect")
@click.argument("prototxt", type=FILE)
@click.argument("caffemodel", type=FILE, required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@net_flags
def command(prototxt: Path, caffemodel: Path | None, as_json: bool, **flags: Any) -> None:
    """Show a net's layers, shapes and fork, and what would stop its conversion."""
    from caffe2onnx.inspection.report import inspect_net
    from caffe2onnx.options import Options

    report = inspect_net(prototxt, caffemodel, Options.of(**flags))
    if as_json:
        say_json(report)
        return
    say_table([["layer", "type", "tops", "shape", "parameters"], *map(_row, report["layers"])], right_aligned={4})
    click.echo()
    for label in ("input", "output"):
        for name, shape in report[f"{label}s"].items():
            say(printable(f"{name} {shape_text(shape)}"), f"{label:12}")
    say(
        f"{count_text(len(report['layers']), 'layer')}, {count_text(report['parameters'], 'parameter')}", "size        "
    )
    evidence = [f"{fork} ({', '.join(signs)})" for fork, signs in report["fork_evidence"].items()]
    say(printable("; ".join(evidence) or report["fork"]), "fork        ")
    for note in report["notes"]:
        say(note, "note        ")
    if report["unsupported"]:
        say(listed(report["unsupported"], most=100), "unsupported ", "red")
    for problem in report["problems"]:
        say("\n".join(filter(None, [problem["reason"], problem["hint"]])), "problem     ", "red")
    say("yes" if report["convertible"] else "no", "convertible ", "green" if report["convertible"] else "red")


def _row(layer: dict[str, Any]) -> list[str]:
    return [
        layer["name"],
        layer["type"] if layer["supported"] else f"{layer['type']} (unsupported)",
        ", ".join(layer["tops"]),
        ", ".join(map(shape_text, layer["shapes"])),
        f"{layer['parameters']:,}" if layer["parameters"] else "",
    ]
