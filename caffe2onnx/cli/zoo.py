"""caffe2onnx zoo list, fetch and check"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from caffe2onnx.cli.flags import FILE
from caffe2onnx.cli.output_file import OUTPUT_FILE
from caffe2onnx.cli.terminal import progress_bar, say, say_json, say_table, show_warning
from caffe2onnx.errors import Error, file_errors

if TYPE_CHECKING:
    from caffe2onnx.zoo.manifest import Entry
    from caffe2onnx.zoo.reports import Outcome

_COLOURS = {"passed": "green", "ready": "green", "skipped": "yellow", "failed": "red"}


def _shard(_: click.Context, __: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise click.BadParameter("expected I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


names_argument = click.argument("names", nargs=-1)
manifest_flag = click.option("--manifest", type=FILE, help="A models.yaml of your own, in place of the built-in one.")
models_dir_flag = click.option("--models-dir", type=FILE, metavar="DIR", help="Look first in DIR/NAME for each model.")
shard_flag = click.option(
    "--shard", default="1/1", metavar="I/N", callback=_shard, help="Take every Nth model, starting with the Ith."
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


@click.group("zoo")
def command() -> None:
    """List, download and check known models, or your own."""


@command.command("list")
@names_argument
@manifest_flag
@models_dir_flag
@json_flag
def list_models(names: tuple[str, ...], manifest: Path | None, models_dir: Path | None, as_json: bool) -> None:
    """Show the models, and which of them are at hand."""
    from caffe2onnx.pictures import step_text
    from caffe2onnx.zoo.store import Store

    store = Store(models_dir, offline=True)
    found = [(entry, store.find(entry)) for entry in _entries(manifest, names)]
    if as_json:
        say_json({"models": [entry.to_json(folder) for entry, folder in found]})
        return
    rows = [["name", "files", "description", "preprocessing", "licence"]]
    for entry, folder in found:
        state = "present" if folder else "to fetch" if entry.is_downloadable else "no URL"
        flags = " ".join(step_text(step, value) for step, value in entry.preprocessing.items() if value is not False)
        rows.append([entry.name, state, entry.description, flags, entry.licence])
    say_table(rows)


@command.command("fetch")
@names_argument
@manifest_flag
@models_dir_flag
@shard_flag
def fetch(names: tuple[str, ...], manifest: Path | None, models_dir: Path | None, shard: tuple[int, int]) -> None:
    """Download the named models, or all, into the cache, and print each one's folder."""
    from caffe2onnx.zoo.store import Absent, Store

    store, entries = Store(models_dir, progress=progress_bar), _entries(manifest, names, shard)
    failures = 0
    for entry in entries:
        try:
            status, text = "ready", str(store.obtain(entry))
        except Error as error:
            is_expected = isinstance(error, Absent) and not (entry.is_downloadable or names)
            status, text = "skipped" if is_expected else "failed", str(error)
        failures += status == "failed"
        _show(status, entry.name, text, entries)
    if failures:
        raise Error(f"{failures} of {len(entries)} could not be fetched")


@command.command("check")
@names_argument
@manifest_flag
@models_dir_flag
@click.option("--offline", is_flag=True, help="Download nothing: skip the models that are not at hand.")
@shard_flag
@click.option("--plugin", "plugins", type=FILE, metavar="FILE.py", multiple=True, help="Your own converters.")
@click.option("--junit", type=OUTPUT_FILE, help="Also write a JUnit XML report.")
@json_flag
def check(
    names: tuple[str, ...],
    manifest: Path | None,
    models_dir: Path | None,
    offline: bool,
    shard: tuple[int, int],
    plugins: tuple[Path, ...],
    junit: Path | None,
    as_json: bool,
) -> None:
    """Convert the named models, or all, and compare them with the NumPy reference and with recorded values.

    Fails if any model does, or if none could be checked.
    """
    from caffe2onnx.files import atomic_write, refuse_to_overwrite
    from caffe2onnx.zoo import reports
    from caffe2onnx.zoo.check import check_model
    from caffe2onnx.zoo.store import Store

    store, entries = Store(models_dir, offline, progress_bar), _entries(manifest, names, shard)
    if junit:
        models = [file for entry in entries if (folder := store.find(entry)) for file in entry.files_read(folder)]
        refuse_to_overwrite(junit, [_manifest(manifest), *plugins, *models])
        with file_errors(junit, "write"):
            junit.parent.mkdir(parents=True, exist_ok=True)
    outcomes: list[Outcome] = []
    for entry in entries:
        outcomes.append(outcome := check_model(entry, store, plugins))
        if not as_json:
            _show(outcome.status, outcome.name, outcome.message, entries)
            for warning in outcome.warnings:
                show_warning(f"{outcome.name}: {warning}")
    if as_json:
        say_json(reports.to_json(outcomes))
    else:
        say(", ".join(f"{reports.count(outcomes, status)} {status}" for status in reports.STATUSES))
    if junit:
        with atomic_write(junit) as file:
            file.write(reports.to_junit(outcomes))
    if reports.count(outcomes, "skipped") == len(outcomes):
        raise Error("no model was checked", "get the files with `zoo fetch`, or name their folder with --models-dir.")
    if not reports.all_is_well(outcomes):
        raise click.exceptions.Exit(1)


def _manifest(given: Path | None) -> Path:
    from caffe2onnx.zoo.manifest import default_manifest

    return given or default_manifest()


def _entries(manifest: Path | None, names: tuple[str, ...], shard: tuple[int, int] = (1, 1)) -> "list[Entry]":
    from caffe2onnx.zoo.manifest import read_manifest, select

    return select(read_manifest(_manifest(manifest)), names, shard)


def _show(status: str, name: str, text: str, entries: "list[Entry]") -> None:
    width = max(len(entry.name) for entry in entries)
    say(f"{name:{width}}  {text}", f"{status:8}", _COLOURS[status])
