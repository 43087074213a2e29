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


def _describe(arrays):
    described = [
        _Array(
            name.encode(),
            TYPE_CODES[array.dtype.name],
            array.ndim,
            (ctypes.c_int64 * array.ndim)(*array.shape),
            array.ctypes.data,
        )
        for name, array in arrays.items()
    ]
    return (_Array * len(described))(*described)


def _as_stored(attribute):
    values = np.atleast_1d(attribute)
    return values.astype(np.float32 if values.dtype.kind == "f" else np.int64)


class Harness:
    def __init__(self, path):
        self._run_node = ctypes.CDLL(str(path)).RunNode
        self._run_node.restype = ctypes.c_char_p

    def run(self, node, device, runs=1):
        """The outputs on "cpu" or "cuda", and the seconds that the fastest run took."""
        inputs = {str(at): np.asarray(array, order="C") for at, array in enumerate(node.inputs)}
        attributes = {name: _as_stored(value) for name, value in node.attributes.items()}
        outputs, seconds = [], ctypes.c_double()

        @NEW_OUTPUT
        def new_output(rank, sizes):
            outputs.append(np.empty(sizes[:rank], node.output_types[len(outputs)]))
            return outputs[-1].ctypes.data

        arrays = _describe(inputs), _describe(attributes), len(attributes)
        if error := self._run_node(
            node.op.encode(), device == "cuda", *arrays, runs, ctypes.byref(seconds), new_output
        ):
            raise KernelError(error.decode())
        return outputs, seconds.value
