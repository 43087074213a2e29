"""Arrays whose values stay in their file until they are needed, and then pass through memory in small pieces."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
FLOAT = np.dtype(np.float32)
# Small enough to stay in the processor's cache between being read, checked and written.
CHUNK_ELEMENTS = 2**17


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: tuple[int, ...]
    read: Callable[[int, int], Array]
    """The values from one flat position up to another."""
    dtype: np.dtype[Any] = FLOAT

    @classmethod
    def of(cls, values: ArrayLike, dtype: DTypeLike | None = None) -> "Tensor":
        array = np.asarray(values, dtype)
        flat = array.reshape(-1)
        return cls(array.shape, lambda start, stop: flat[start:stop], array.dtype)

    @classmethod
    def full(cls, shape: Sequence[int], value: float) -> "Tensor":
        return cls(tuple(shape), lambda start, stop: np.full(stop - start, value, FLOAT))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def array(self) -> Array:
        return self.read(0, self.size).reshape(self.shape)

    def chunks(self) -> Iterator[Array]:
        row = math.prod(self.shape[1:])
        step = CHUNK_ELEMENTS - CHUNK_ELEMENTS % row if 0 < row <= CHUNK_ELEMENTS else CHUNK_ELEMENTS
        for start in range(0, self.size, step):
            yield self.read(start, min(start + step, self.size))

    def reshape(self, *shape: int) -> "Tensor":
        return self if shape == self.shape else Tensor(shape, self.read, self.dtype)

    def map(self, function: Callable[[Array], Array], dtype: DTypeLike | None = None) -> "Tensor":
        """Applies an elementwise function."""
        return Tensor(self.shape, lambda start, stop: function(self.read(start, stop)), np.dtype(dtype or self.dtype))

    def times(self, factor: Array) -> "Tensor":
        """Multiplies by an array that broadcasts to this shape."""
        factors = np.broadcast_to(factor.astype(self.dtype), self.shape)
        row = math.prod(self.shape[1:])

        def read(start: int, stop: int) -> Array:
            first, last = start // row, -(-stop // row)
            rows = self.read(first * row, last * row).reshape(-1, *self.shape[1:]) * factors[first:last]
            return np.asarray(rows).reshape(-1)[start - first * row : stop - first * row]

        return replace(self, read=read)
