"""Named arrays, from `.npz` or HDF5 files or from Python."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from wmdp_engine.formats.sources import MAX_FILE_BYTES, ZIP_FAULTS, read_unpacked
from wmdp_engine.formats.text import listed, quoted
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

HDF5 = b"\x89HDF"
MAX_NUMBERS = 4 * MAX_FILE_BYTES // 8
FilePath = str | PathLike[str]


class Arrays(dict[str, Any]):
    """By the format's names."""

    others: Sequence[str] = ()
    """The source's names that were not asked for."""


def load_arrays(
    source: FilePath | Mapping[str, Any],
    required: Sequence[str],
    optional: Sequence[str] = (),
    stored_as: Mapping[str, str] | None = None,
) -> Arrays:
    """The arrays of these names. `stored_as` gives the names that differ in the source."""
    with opened(source) as archive:
        return pick_arrays(archive, source, required, optional, stored_as or {})


def pick_arrays(
    archive: Any,
    source: object,
    required: Sequence[str],
    optional: Sequence[str],
    stored_as: Mapping[str, str],
) -> Arrays:
    """As `load_arrays`, from a source that is open."""
    stored = {name: name for name in (*required, *optional)}
    if unknown := [name for name in stored_as if name not in stored]:
        raise ProblemError(f"the format has no array {listed(unknown)}; it has {listed(stored)}")
    # An array that was given another meaning loses that of its own name.
    stored = {name: name for name in stored if name in required or name not in stored_as.values()}
    stored |= stored_as
    in_file = isinstance(source, str | PathLike)
    for name in (*required, *stored_as):
        if stored[name] not in archive:
            raise ProblemError(
                f"{source if in_file else 'the source'} has no array "
                f"{quoted(stored[name])}, only {listed(archive)}; say which is meant, as in "
                f"--array {name}=NAME"
            )
    present = {name: key for name, key in stored.items() if key in archive}
    if in_file:
        check_size(sum(_size(archive, key) for key in present.values()))
    found = Arrays(
        {
            name: _read(archive[key], key) if in_file else archive[key]
            for name, key in present.items()
        }
    )
    found.others = [str(key) for key in archive if key not in present.values()]
    return found


def _read(entry: Any, name: str) -> Any:
    if isinstance(entry, Mapping):
        return {key: _read(part, f"{name}/{key}") for key, part in entry.items()}
    return as_numbers(entry, name)


@contextmanager
def opened(source: FilePath | Mapping[str, Any]) -> Iterator[Any]:
    """A mapping of arrays. A file's are read only when they are used."""
    if not isinstance(source, str | PathLike):
        yield source
        return
    content = read_unpacked(Path(source))
    if not content.startswith((HDF5, b"PK")):
        raise ProblemError(f"{source} is neither .npz nor HDF5; save the arrays with numpy.savez")
    remedy = "it is damaged or cut short, so save or copy it again"
    try:
        if content.startswith(HDF5):
            import h5py  # slow to load, and most formats do without it

            archive = h5py.File(io.BytesIO(content))
        else:
            remedy = (
                "save plain arrays of numbers with numpy.savez, and make a sparse matrix dense "
                "first or import it from Python"
            )
            archive = np.load(io.BytesIO(content), allow_pickle=False)
        with archive:
            yield archive
    except ProblemError:
        raise
    except (*ZIP_FAULTS, KeyError, MemoryError, SyntaxError, TokenError, TypeError) as error:
        raise ProblemError(f"cannot read {source} ({error}); {remedy}") from None


def _size(archive: Any, key: str) -> int:
    """How many numbers an array will take, without unpacking it."""
    if not hasattr(archive, "zip"):
        return stored_size(leaves(archive[key]))
    with archive.zip.open(key if key in archive.zip.namelist() else f"{key}.npy") as stream:
        short = np.lib.format.read_magic(stream) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
        shape, _, kind = read(stream)
    return stored_size([np.broadcast_to(np.empty((), kind), shape)])


def stored_size(arrays: Iterable[Any]) -> int:
    return sum(math.prod(each.shape or ()) * -(-each.dtype.itemsize // 8) for each in arrays)


def check_size(numbers: int) -> None:
    if numbers > MAX_NUMBERS:
        raise TooLargeError(
            f"the arrays unpack to over {8 * MAX_NUMBERS // 2**30} GB, at 8 bytes a number; keep "
            "fewer steps of a log, or import a model from Python, as sparse matrices"
        )


def leaves(entry: Any) -> list[Any]:
    """The arrays of a Dict space by name, or of a Tuple space in order."""
    if isinstance(entry, Mapping):
        # Minari names a tuple's parts _index_0, _index_1 and so on.
        keys = sorted(entry, key=lambda key: (len(key) if key.startswith("_index_") else 0, key))
        return [leaf for key in keys for leaf in leaves(entry[key])]
    if isinstance(entry, tuple) and entry and not np.isscalar(entry[0]):
        return [leaf for part in entry for leaf in leaves(part)]
    return [entry]


def as_numbers(values: Any, name: str) -> Vector:
    try:
        if isinstance(values, Mapping):
            raise TypeError
        return np.asarray(values.toarray() if hasattr(values, "toarray") else values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise ProblemError(f"{name} must be a rectangular array of numbers") from None


def as_indices(values: Any, name: str) -> Vector:
    numbers = as_numbers(values, name)
    if not ((numbers >= 0) & (numbers < 2**53) & (numbers == np.floor(numbers))).all():
        raise ProblemError(f"{name} must hold whole numbers from 0 up")
    return numbers.astype(np.int64)
