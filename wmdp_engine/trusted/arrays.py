"""Names for array types, and arrays as `.npy` bytes."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

# numpy's stubs lose the dtype through most operations, so these name the intent alone.
Vector = NDArray[Any]
Indices = NDArray[Any]
Mask = NDArray[Any]
Columns = dict[str, NDArray[Any]]

EPSILON = 2.0**-52


def to_npy(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


def from_npy(content: bytes) -> NDArray[Any]:
    """A read-only view of the bytes, so that a forged header cannot allocate."""
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError("not version 1.0 of the .npy format")
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if fortran_order or dtype.kind not in "biufU":
        raise ValueError("not a C-ordered array of numbers or text")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape)
