"""The files that go with a certificate: its problem, parsed columns, recipe and witness."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from wmdp_engine.trusted.arrays import Vector, from_npy, to_npy
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.documents.request import Problem, parse_problem
from wmdp_engine.trusted.documents.samples import Samples, Tables

PROBLEM, RECIPE, POLICY = "problem.json", "recipe.json", "policy.json"
COLUMNS = "columns/index.json"
WITNESS = "witness/"


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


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


def pack(tables: Tables, recipe: Recipe, witness: Witness) -> dict[str, bytes]:
    files = {f"{WITNESS}{name}.npy": to_npy(array) for name, array in witness.arrays().items()}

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


def unpack(files: Mapping[str, bytes]) -> tuple[Problem, Tables, Recipe, Witness]:
    tables = {}
    for place, entry in json.loads(files[COLUMNS]).items():
        columns = {name: _column(files[file]) for name, file in entry["columns"].items()}
        repeats = _column(files[entry["repeats"]]).astype(np.int64) if entry["repeats"] else None
        tables[place] = samples = Samples(columns, repeats)
        if {c.size for c in (*columns.values(), samples.counts)} != {samples.rows}:
            raise ValueError(f"the columns of {place} differ in length")
        if samples.counts.min() < 1:
            raise ValueError(f"the repeats of {place} are not positive")
    arrays = {
        name.removeprefix(WITNESS).removesuffix(".npy"): from_npy(content).copy()
        for name, content in files.items()
        if name.startswith(WITNESS)
    }
    problem = parse_problem(json.loads(files[PROBLEM]))
    return problem, tables, Recipe.model_validate_json(files[RECIPE]), Witness.from_arrays(arrays)


def _narrowed(array: Vector) -> Vector:
    """Whole numbers in the smallest type that holds them."""
    if array.dtype.kind == "U" or not (size := float(np.abs(array).max())) < 2**31:
        return array
    narrow = array.astype(np.min_scalar_type(-int(size) - 1))
    return narrow if np.array_equal(narrow, array) else array


def _column(content: bytes) -> Vector:
    array = from_npy(content)
    if array.ndim != 1 or not (array.dtype.kind == "U" or np.isfinite(array).all()):
        raise ValueError("a column is not a list of finite numbers")
    return array if array.dtype.kind == "U" else array.astype(np.float64, copy=False)
