"""caffe2onnx validate"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from caffe2onnx.cli.flags import FILE, conversion_flags
from caffe2onnx.cli.terminal import say, say_json, say_table, show_notes

if TYPE_CHECKING:
    from caffe2onnx.validation.report import Check, Report

_TOLERANCE = click.FloatRange(min=0)
_MOST_ROWS = 12


@click.command("validate")
@click.argument("prototxt", type=FILE)
@click.argument("caffemodel", type=FILE, required=False)
@click.option("--onnx", type=FILE, help="The model to check.  [default: a fresh conversion]")
@click.option("--input", "inputs", type=FILE, help="A picture or an .npz of inputs.  [default: made up from a seed]")
@click.option("--against", type=FILE, help="Compare with the blobs that this .npz holds, saved from Caffe.")
@click.option("--caffe-python", type=FILE, help="Compare with pycaffe, run by this Python interpreter.")
@click.option("--rtol", type=_TOLERANCE, help="Relative tolerance.  [default: 1e-4, or 1e-2 for a float16 model]")
@click.option("--atol", type=_TOLERANCE, help="Absolute tolerance.  [default: rtol times the blob's largest value]")
@click.option("--provider", type=click.Choice(["cpu", "cuda"]), default="cpu", help="Where the model runs.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@conversion_flags
def command(prototxt: Path, caffemodel: Path | None, as_json: bool, **flags: Any) -> None:
    """Check that a conversion gives Caffe's numbers.

    Each layer and the final outputs are compared with a forward pass in NumPy. With --onnx, the options that the model
    was converted with are read from it.
    """
    if flags["against"] and flags["caffe_python"]:
        raise click.UsageError("--against and --caffe-python are two references; give one of them.")

    from caffe2onnx.validation.api import validate

    report = validate(prototxt, caffemodel, **flags)
    if as_json:
        say_json(report.to_dict())
    else:
        show_report(report)
    click.get_current_context().exit(0 if report.passed else 1)


def show_report(report: "Report") -> None:
    say(f"the model {report.summary}", *(("passed  ", "green") if report.passed else ("FAILED  ", "red")))
    needed = [check.comparison.rtol_needed for check in report.checks if check.comparison and check.status == "failed"]
    atol = "rtol times each blob's largest value" if report.atol is None else f"{report.atol:g}"
    enough = f"; --rtol {max(filter(None, needed)) * 1.06:.1e} alone would pass" if needed and all(needed) else ""
    say(f"rtol {report.rtol:g}, atol {atol}{enough}", "limits  ")
    assumed = [f"{dialect.name}: {dialect.meaning}" for dialect in report.dialects]
    say("\n".join(assumed) or "none assumed: the known forks read this net alike", "dialect ")
    show_notes(report.notes)
    click.echo()
    _show_table(report.checks)


def _show_table(checks: list["Check"]) -> None:
    """In the net's order: the outputs, the first failures, and then the blobs nearest to failing."""

    def urgency(at: int) -> tuple[bool, bool, float]:
        check = checks[at]
        needed = check.comparison.rtol_needed if check.comparison and check.comparison.passed else 0
        return not check.is_output, check.status == "passed", -(needed or 0)

    count = _MOST_ROWS + sum(check.is_output for check in checks)
    shown = sorted(sorted(range(len(checks)), key=urgency)[:count])
    say_table([["layer", "type", "blob", "error", "rtol needed", "result"], *(_row(checks[at]) for at in shown)])
    if len(checks) > count:
        say(f"and {len(checks) - count} more; --json lists them all")


def _row(check: "Check") -> list[str]:
    found = check.comparison
    numbers = ["-" if x is None else f"{x:.1e}" for x in ((found.error, found.rtol_needed) if found else (None, None))]
    return [
        check.layer.name,
        check.layer.type,
        check.blob,
        *numbers,
        check.status + " (final output)" * check.is_output,
    ]
