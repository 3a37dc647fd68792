"""A problem that holds arrays, data frames and paths, as JSON and as files to upload."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from pydantic import BaseModel

from wmdp_engine.formats.sources import read_file
from wmdp_engine.trusted.documents.parts import Data
from wmdp_engine.trusted.errors import ProblemError

TABLE_PLACES = (
    ("model", "data"),
    ("model", "table"),
    ("model", "reference", "table"),
    ("policy", "table"),
    ("baseline", "table"),
)


def table_bytes(table: Any, folder: Path = Path()) -> bytes:
    """A path's or bytes' own content. Anything else that has named columns becomes Parquet."""
    if isinstance(table, bytes):
        return table
    if isinstance(table, str | os.PathLike):
        return read_file(folder / table)
    if isinstance(table, np.ndarray) and table.dtype.names:
        table = {name: table[name] for name in table.dtype.names}
    sink = pa.BufferOutputStream()
    try:
        pyarrow.parquet.write_table(pa.table(table), sink)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise ProblemError(
            f"cannot make a table of this {type(table).__name__} ({error}); give a path, a data "
            "frame, or a dict of equally long columns that each hold one type"
        ) from None
    return bytes(sink.getvalue())


def plain_problem(
    problem: Mapping[str, Any] | BaseModel, store: Callable[[Any], str]
) -> dict[str, Any]:
    """The problem in JSON's types, with each local table swapped for the id that `store` gives."""

    def convert(part: Any, place: tuple[str, ...]) -> Any:
        if isinstance(part, BaseModel):
            part = part.model_dump(exclude_unset=True)
        if place in TABLE_PLACES and part is not None:
            fields, table = _split(part)
            return plain_value(fields if table is None else fields | {"dataset": store(table)})
        if isinstance(part, Mapping):
            return {key: convert(value, (*place, key)) for key, value in part.items()}
        return plain_value(part)

    return dict(convert(problem, ()))


def plain_value(value: Any) -> Any:
    """With lists for arrays and tuples, and Python's numbers for numpy's."""
    if isinstance(value, Mapping):
        return {key: plain_value(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain_value(entry) for entry in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _split(data: Any) -> tuple[dict[str, Any], Any]:
    """The fields of `Data` that stay in the request, and the table to store, if any."""
    if not isinstance(data, Mapping) or (data and data.keys().isdisjoint(Data.model_fields)):
        return {}, data
    fields = {name: value for name, value in data.items() if value is not None}
    if len(fields.keys() & {"file", "columns", "dataset"}) != 1:
        return fields, None
    columns = fields.get("columns", {})
    if isinstance(columns, Mapping) and all(isinstance(c, list) for c in columns.values()):
        return fields, fields.pop("file", None)
    return fields, fields.pop("columns")
