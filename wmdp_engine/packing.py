"""Writing the files that go with a certificate. `trusted.documents.archive` reads them."""

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.witness import EXACT, Arrays, Compared
from wmdp_engine.trusted.documents.archive import COLUMNS, PRICING, RECIPE, WITNESS, Exhibit
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables


def to_npy(array: Vector) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


def witness_arrays(witness: Arrays) -> dict[str, Vector]:
    arrays = {"policy": witness.policy}
    for field, (_, names) in witness.PARTS.items():
        arrays |= zip(names, getattr(witness, field) or (), strict=False)
    inner = witness_arrays(witness.exact) if isinstance(witness, Compared) and witness.exact else {}
    return arrays | {EXACT + name: array for name, array in inner.items()}


def to_json(document: Any) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def problem_file(problem: Problem, datasets: Mapping[tuple[str, ...], list[str]]) -> bytes:
    """With defaults filled in, and each table named by the digests of its files."""
    document = problem.model_dump(mode="json")
    for path, digests in datasets.items():
        data = document
        for field in path:
            data = data[field]
        data.update(dataset=digests, columns=None, file=None)
    return to_json(document)


def exhibit_files(folder: str, exhibit: Exhibit) -> dict[str, bytes]:
    return witness_files(exhibit.arrays, folder) | {
        folder + PRICING: to_json(exhibit.pricing.model_dump())
    }


def witness_files(arrays: Mapping[str, Vector], folder: str = "") -> dict[str, bytes]:
    return {f"{folder}{WITNESS}{name}.npy": to_npy(array) for name, array in arrays.items()}


def pack(tables: Tables, recipe: Recipe, witness: Arrays) -> dict[str, bytes]:
    files = witness_files(witness_arrays(witness))

    def stored(array: Vector) -> str:
        # Users' names stay out of paths.
        name = f"columns/{sum(name.startswith('columns/') for name in files)}.npy"
        files[name] = to_npy(_narrowed(array))
        return name

    index = {
        place: {
            "columns": {name: stored(column) for name, column in samples.columns.items()},
            "repeats": None if samples.repeats is None else stored(samples.repeats),
        }
        for place, samples in tables.items()
    }
    return files | {COLUMNS: to_json(index), RECIPE: to_json(recipe.model_dump())}


def _narrowed(array: Vector) -> Vector:
    """Whole numbers in the smallest type that holds them."""
    if (
        array.dtype.kind == "U"
        or not (size := max(float(array.max()), -float(array.min()))) < 2**31
    ):
        return array
    narrow = array.astype(np.min_scalar_type(-int(size) - 1))
    return narrow if np.array_equal(narrow, array) else array
