"""Named arrays, from `.npz` or HDF5 files or from Python."""

import importlib
import io
import math
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from wmdp_engine.formats.sources import MAX_FILE_BYTES, ZIP_FAULTS, read_unpacked, too_many_bytes
from wmdp_engine.formats.text import listed, quoted
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.errors import ProblemError


def load_arrays(
    path: str | PathLike[str],
    required: Sequence[str],
    optional: Sequence[str] = (),
    stored_as: Mapping[str, str] | None = None,
) -> dict[str, Vector]:
    """The arrays of these names. `stored_as` gives the names that differ in the file."""
    stored = {name: name for name in (*required, *optional)}
    if unknown := [name for name in stored_as or {} if name not in stored]:
        raise ProblemError(f"the format has no array {listed(unknown)}; it has {listed(stored)}")
    stored |= stored_as or {}
    content = read_unpacked(Path(path))
    try:
        with _open(content, path) as archive:
            for name in (*required, *(stored_as or {})):
                if stored[name] not in archive:
                    raise ProblemError(
                        f"{path} has no array {quoted(stored[name])}, only {listed(archive)}; "
                        f"say which is meant, as in --array {name}=NAME"
                    )
            return {name: _read(archive, key) for name, key in stored.items() if key in archive}
    except ProblemError:
        raise
    except (*ZIP_FAULTS, MemoryError, SyntaxError, TokenError, TypeError) as error:
        raise ProblemError(
            f"cannot read {path} ({error}); save plain arrays of numbers with numpy.savez, and "
            "make a sparse matrix dense first or import it from Python"
        ) from None


def _open(content: bytes, path: object) -> Any:
    if content.startswith(b"\x89HDF"):
        try:
            return importlib.import_module("h5py").File(io.BytesIO(content))
        except ImportError:
            raise ProblemError(f"{path} is HDF5; install h5py beside wmdp to read it") from None
    if not content.startswith(b"PK"):
        raise ProblemError(f"{path} is neither .npz nor HDF5; save the arrays with numpy.savez")
    archive = np.load(io.BytesIO(content), allow_pickle=False)
    if sum(member.file_size for member in archive.zip.infolist()) > 4 * MAX_FILE_BYTES:
        raise too_many_bytes(f"{path}, unpacked,", 4 * MAX_FILE_BYTES)
    return archive


def _read(archive: Any, key: str) -> Vector:
    entry = archive[key]
    if math.prod(getattr(entry, "shape", ())) * 8 > 4 * MAX_FILE_BYTES:
        raise too_many_bytes(f"the array {quoted(key)}", 4 * MAX_FILE_BYTES)
    return as_numbers(entry, key)


def as_numbers(values: Any, name: str) -> Vector:
    try:
        return np.asarray(values.toarray() if hasattr(values, "toarray") else values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise ProblemError(f"{name} must be a rectangular array of numbers") from None


def as_indices(values: Any, name: str) -> Vector:
    numbers = as_numbers(values, name)
    if not ((numbers >= 0) & (numbers < 2**53) & (numbers == np.floor(numbers))).all():
        raise ProblemError(f"{name} must hold whole numbers from 0 up")
    return numbers.astype(np.int64)
