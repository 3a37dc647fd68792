"""Reading the files that go with a certificate. docs/bundle.md specifies them."""

import hashlib
import io
import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.documents.recipe import Pricing
from wmdp_engine.trusted.documents.samples import Samples, Tables

PROBLEM, RECIPE, POLICY = "problem.json", "recipe.json", "policy.json"
COLUMNS = "columns/index.json"
WITNESS, DECISIONS = "witness/", "decisions/"
PRICING = "pricing.json"
BACKTEST_PAID, BACKTEST_TIMES = "backtest/paid.npy", "backtest/times.npy"


class Exhibit(NamedTuple):
    """The evidence for the same problem with another cost. Each has a folder of its own."""

    pricing: Pricing
    arrays: Mapping[str, Vector]


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def from_npy(content: bytes) -> Vector:
    """A read-only view of the bytes, so that a forged header cannot allocate."""
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError("not version 1.0 of the .npy format")
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if fortran_order or dtype.kind not in "biufU":
        raise ValueError("not a C-ordered array of numbers or text")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape)


def arrays_in(files: Mapping[str, bytes], folder: str) -> dict[str, Vector]:
    return {
        name.removeprefix(folder).removesuffix(".npy"): from_npy(content).copy()
        for name, content in files.items()
        if name.startswith(folder)
    }


def exhibit_in(files: Mapping[str, bytes], folder: str) -> Exhibit:
    pricing = Pricing.model_validate(json.loads(files[folder + PRICING]))
    return Exhibit(pricing, arrays_in(files, folder + WITNESS))


def tables_in(files: Mapping[str, bytes]) -> Tables:
    tables = {}
    for place, entry in json.loads(files[COLUMNS]).items():
        columns = {name: _column(files[file]) for name, file in entry["columns"].items()}
        repeats = _column(files[entry["repeats"]]).astype(np.int64) if entry["repeats"] else None
        tables[place] = samples = Samples(columns, repeats)
        if {c.size for c in (*columns.values(), samples.counts)} != {samples.rows}:
            raise ValueError(f"the columns of {place} differ in length")
        # Counts are added up in floats, which must stay exact.
        if samples.counts.min() < 1 or samples.counts.sum(dtype=float) > 2**52:
            raise ValueError(f"the repeats of {place} are not positive, or are too many")
    return tables


def _column(content: bytes) -> Vector:
    array = from_npy(content)
    if array.ndim != 1 or not (array.dtype.kind == "U" or np.isfinite(array).all()):
        raise ValueError("a column is not a list of finite numbers")
    return array if array.dtype.kind == "U" else array.astype(np.float64, copy=False)
