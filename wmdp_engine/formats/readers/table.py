"""What a reader is asked for, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from wmdp_engine.formats.dates import look_like_clocks, look_like_dates
from wmdp_engine.formats.sources import MAX_FILE_BYTES
from wmdp_engine.formats.text import column_key
from wmdp_engine.trusted.arrays import Indices
from wmdp_engine.trusted.errors import TooLargeError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 500_000_000
FIRST_CELLS = 20
MOST_DATE_COLUMNS = 4

Mark = Literal[".", ","]


class ReadAs(BaseModel):
    """How a file was read. A problem's column names can still pick another header or sheet."""

    model_config = ConfigDict(
        use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )

    format: Literal["csv", "xlsx", "parquet", "jsonl", "inline"]
    compression: Literal["gzip"] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: Mark | None = None
    """The decimal mark. Null if the first rows do not show it."""
    header_row: int | None = None
    """Counted from 1. The rows above it are a title."""
    blank_rows: int = 0
    """How many were skipped."""
    sheet: str | None = None
    sheets: list[str] | None = None


@dataclass(frozen=True)
class Request:
    """The columns to load. Their names also identify the header row and the sheet."""

    names: frozenset[str] = frozenset()
    sheet: str | None = None
    max_bytes: int = MAX_FILE_BYTES
    header_only: bool = False
    """The reader may skip the rows."""
    optional: frozenset[str] = frozenset()
    """Loaded too, where one column has the name, but with no say in the header or the sheet."""
    dates: bool = False
    """Whether to load the columns of dates too, each with the times of day that follow it."""

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(column_key, self.names))

    def positions(self, header: list[str]) -> list[int]:
        keys = list(map(column_key, header))
        optional = {key for key in map(column_key, self.optional) if keys.count(key) == 1}
        return [position for position, key in enumerate(keys) if key in self.keys | optional]

    def date_positions(
        self, header: list[str], first_cells: Callable[[int], list[object]]
    ) -> list[int]:
        if not self.dates:
            return []
        keys = list(map(column_key, header))
        alone = [position for position, key in enumerate(keys) if keys.count(key) == 1]
        found = (position for position in alone if look_like_dates(first_cells(position)))
        dates = list(islice(found, MOST_DATE_COLUMNS))
        after = (at + 1 for at in dates if at + 1 in alone)
        return dates + [at for at in after if look_like_clocks(first_cells(at))]


@dataclass(frozen=True)
class Table:
    header: list[str]
    columns: dict[int, pa.ChunkedArray]
    """The requested ones, by their position in the header."""
    size: int
    read_as: ReadAs
    skipped: Indices = field(default_factory=lambda: np.zeros(0, dtype=int))
    """Where the blank rows were, counted from 0 below the header."""
    ends_in_total: bool = False
    dates: list[int] = field(default_factory=list)
    """The columns that start with dates or their times of day, if they were asked for."""

    def row_number(self, row: int) -> int:
        """As a spreadsheet shows it."""
        rows_before_each_blank = self.skipped - np.arange(self.skipped.size)
        blanks = int(np.searchsorted(rows_before_each_blank, row, side="right"))
        return (self.read_as.header_row or 0) + int(row) + blanks + 1


def check_size(rows: int, columns: int) -> None:
    for count, limit, unit in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise TooLargeError(
                f"the table has over {limit:,} {unit}; drop what the problem does not need"
            )
