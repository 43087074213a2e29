"""--plugin: the user's own converters. This is the only code that a conversion ever loads."""

import runpy
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from caffe2onnx.caffe.schema import Schema
from caffe2onnx.errors import Error, file_errors, located
from caffe2onnx.files import PathLike
from caffe2onnx.layers.registry import Registry, extended_registry


def registry_with(plugins: Iterable[PathLike], schema: Schema | None = None) -> Registry:
    """`schema` gives the plugins' fields their types."""
    with extended_registry() as registry:
        for path in map(Path, plugins):
            with file_errors(path):
                path.stat()
            with located(path), plugin_faults(str(path)):
                runpy.run_path(str(path), run_name="caffe2onnx_plugin")
    if schema is None:
        return registry
    return {name: item if item.is_built_in else replace(item, schema=schema) for name, item in registry.items()}


@contextmanager
def plugin_faults(filename: str) -> Iterator[None]:
    """A mistake in a plugin is bad input like any other, and is reported with its line."""
    try:
        yield
    except Error:
        raise
    except Exception as fault:
        lines = [frame.lineno for frame in traceback.extract_tb(fault.__traceback__) if frame.filename == filename]
        where = f" on line {lines[-1]} of {Path(filename).name}" if lines else ""
        raise Error(f"the plugin raised {type(fault).__name__}{where}: {fault}") from None
