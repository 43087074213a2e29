"""Runs a node through custom_ops/tests/harness.cc, which needs no onnxruntime."""

import ctypes

import numpy as np

TYPE_CODES = {"float32": 1, "int32": 6, "int64": 7, "float16": 10}
SIZES = ctypes.POINTER(ctypes.c_int64)
NEW_OUTPUT = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, SIZES)


class KernelError(Exception):
    pass


class _Array(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("sizes", SIZES),
        ("data", ctypes.c_void_p),
    )


def _describe(named_arrays):
    described = [
        _Array(
            name.encode(),
            TYPE_CODES[array.dtype.name],
            array.ndim,
            (ctypes.c_int64 * array.ndim)(*array.shape),
            array.ctypes.data,
        )
        for name, array in named_arrays
    ]
    return (_Array * len(described))(*described)


def _as_stored(attribute):
    values = np.atleast_1d(attribute)
    return values.astype(np.float32 if values.dtype.kind == "f" else np.int64)


class Harness:
    """A device is "cpu" or "cuda"."""

    def __init__(self, path):
        self._library = ctypes.CDLL(str(path))

    def run(self, node, device):
        outputs = []

        @NEW_OUTPUT
        def new_output(rank, sizes):
            outputs.append(np.empty(sizes[:rank], node.output_types[len(outputs)]))
            return outputs[-1].ctypes.data

        _call(self._library.RunNode, [node], device, new_output)
        return outputs

    def seconds(self, nodes, device, runs):
        """The time of each run. The runs take the nodes in turn, which may differ only in their inputs."""
        seconds = (ctypes.c_double * runs)()
        _call(self._library.TimeNode, nodes, device, len(nodes), runs, seconds)
        return list(seconds)


def _call(function, nodes, device, *arguments):
    attributes = [(name, _as_stored(value)) for name, value in nodes[0].attributes.items()]
    inputs = [("", np.asarray(array, order="C")) for node in nodes for array in node.inputs]
    function.restype = ctypes.c_char_p
    error = function(
        nodes[0].op.encode(), device == "cuda", _describe(attributes), len(attributes), _describe(inputs), *arguments
    )
    if error:
        raise KernelError(error.decode())
