"""onnxruntime sessions with the custom-op library registered."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import onnxruntime

from caffe2onnx.errors import Error, file_errors
from caffe2onnx.files import PathLike
from caffe2onnx.library import LibraryNotBuilt, library_path

if TYPE_CHECKING:
    import onnx

PROVIDERS = ("auto", "cpu", "cuda")
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_FATAL_ONLY = 4
# onnxruntime refuses options on which the library was registered twice.
_registered: WeakSet[onnxruntime.SessionOptions] = WeakSet()


def session(
    model: "onnx.ModelProto | bytes | PathLike",
    sess_options: onnxruntime.SessionOptions | None = None,
    *,
    provider: str = "auto",
    library: bool = True,
    **keywords: Any,
) -> onnxruntime.InferenceSession:
    """An InferenceSession, on the GPU if there is one. Further keywords, such as `providers`, are onnxruntime's.

    Where the library was not built, or `library` is false, the operators' function bodies run in place of its kernels.
    """
    options = sess_options or onnxruntime.SessionOptions()
    if isinstance(model, str | os.PathLike):
        source, place = _file_source(Path(model), options), f"{model}: "
    else:
        source, place = model if isinstance(model, bytes) else model.SerializeToString(), ""
    if "providers" not in keywords:
        keywords["providers"] = _providers(provider)
    with runtime_errors(f"{place}onnxruntime cannot load the model"):
        if library and options not in _registered:
            with suppress(LibraryNotBuilt):
                options.register_custom_ops_library(library_path())
                _registered.add(options)
        result = onnxruntime.InferenceSession(source, options, **keywords)
    if provider == "cuda" and _CUDA not in result.get_providers():
        raise Error(
            "onnxruntime could not start its CUDA provider", "install the CUDA and cuDNN libraries that it needs."
        )
    return result


def quiet_options() -> onnxruntime.SessionOptions:
    """Whatever onnxruntime would log about a failure is also in its exception."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    return options


def find_data_beside(path: Path, options: onnxruntime.SessionOptions) -> None:
    """A model that is given as bytes does not know where its external weights are."""
    folder = os.fsencode(path.absolute().parent)
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)


@contextmanager
def runtime_errors(what: str) -> Iterator[None]:
    """onnxruntime's exceptions share no base class but Exception."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise Error(f"{what}: {str(error).strip()}") from None


def has_gpu() -> bool:
    """Asks the driver, since a failed attempt at the CUDA provider prints a page of errors."""
    if _CUDA not in onnxruntime.get_available_providers():
        return False
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return bool(driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value)


def _file_source(path: Path, options: onnxruntime.SessionOptions) -> str | bytes:
    """onnxruntime takes only a path that is UTF-8, which a name in GBK, say, is not."""
    with file_errors(path), path.open("rb") as file:
        try:
            return os.fsencode(path).decode()
        except UnicodeDecodeError:
            find_data_beside(path, options)
            return file.read()


def _providers(provider: str) -> list[Any]:
    if provider not in PROVIDERS:
        raise Error(f"provider is {provider!r}; expected one of {', '.join(PROVIDERS)}")
    if provider != "cpu" and has_gpu():
        # TF32 keeps only 10 bits of each factor, which is far from Caffe's numbers.
        return [(_CUDA, {"use_tf32": "0"}), _CPU]
    if provider == "cuda":
        raise Error("there is no CUDA device that onnxruntime can use", "use the provider cpu.")
    return [_CPU]
