"""caffe2onnx convert"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from caffe2onnx.cli.flags import FILE, conversion_flags
from caffe2onnx.cli.output_file import OUTPUT_FILE
from caffe2onnx.cli.terminal import count_text, progress_bar, say, shape_text, show_notes, size_text
from caffe2onnx.cli.topics import CommandWithTopics
from caffe2onnx.cli.validate import show_report
from caffe2onnx.errors import printable
from caffe2onnx.files import is_stream

if TYPE_CHECKING:
    from caffe2onnx.conversion.model import Model


@click.command("convert", cls=CommandWithTopics)
@click.argument("prototxt", type=FILE)
@click.argument("caffemodel", type=FILE, required=False)
@click.option("-o", "--output", type=OUTPUT_FILE, help="Where to write.  [default: the weights' stem + .onnx, here]")
@click.option("--validate", is_flag=True, help="Then check the model as the command validate does.")
@conversion_flags
def command(prototxt: Path, caffemodel: Path | None, output: Path | None, validate: bool, **flags: Any) -> None:
    """Convert a Caffe model to ONNX.

    A caffemodel that holds its own definition can be given alone.
    """
    from caffe2onnx.conversion.plan import plan_conversion
    from caffe2onnx.options import Options

    plan = plan_conversion(prototxt, caffemodel, Options.of(**flags))

    # A refusal need not wait for onnx to be imported.
    from caffe2onnx.conversion.model import build_model

    model = build_model(plan)
    output = output or Path(f"{(caffemodel or prototxt).stem}.onnx")
    with progress_bar(f"writing {output.name}") as progress:
        sizes = model.save(output, progress)
    _summarise(model, sizes)
    if validate:
        from caffe2onnx.validation.api import validate_plan

        # A stream cannot be read back, but converting again gives the same bytes.
        report = validate_plan(plan, onnx=None if is_stream(output) else output)
        click.echo()
        show_report(report)
        click.get_current_context().exit(0 if report.passed else 1)


def _summarise(model: "Model", sizes: dict[Path, int]) -> None:
    show_notes(model.notes)
    folded = f", {count_text(model.folded, 'layer')} folded" * bool(model.folded)
    nodes = count_text(len(model.graph.nodes), "node")
    files = " and ".join(f"{path} ({size_text(size)})" for path, size in sizes.items())
    say(f"{files}: opset {model.plan.options.opset}, {nodes}{folded}", "wrote   ", "green")
    for label, values in (("input   ", model.graph.inputs), ("output  ", model.graph.outputs)):
        for value in values:
            say(printable(f"{value.name} {shape_text(value.shape)} {value.dtype}"), label)
    path = next(iter(sizes))
    say(f"caffe2onnx run {path} PICTURE, or in Python caffe2onnx.session({str(path)!r})", "run     ")
    if model.custom_operators:
        say(
            f"it has the custom operators {', '.join(model.custom_operators)}. onnxruntime runs them as it is, and "
            "faster with our library\n(caffe2onnx library). For any other runtime, convert with --portable.",
            "        ",
        )
