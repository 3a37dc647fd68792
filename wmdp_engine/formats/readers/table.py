"""What a reader is asked for, and what it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from wmdp_engine.formats.dates import look_like_clocks, look_like_dates
from wmdp_engine.formats.sources import MAX_FILE_BYTES, too_many_bytes
from wmdp_engine.formats.text import column_key
from wmdp_engine.trusted.arrays import Indices, Mask
from wmdp_engine.trusted.errors import TooLargeError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 500_000_000
FIRST_CELLS = 20
MOST_DATE_COLUMNS = 4
# A table whose rows differ at all packs less tightly. A small one may pack as tightly as it likes.
MAX_EXPANSION = 200
SPARE_BYTES = 2**26
MAX_ROWS_PER_BYTE = 100
SPARE_ROWS = 12_000_000
# What a workbook's formula reads as, if no value was saved with it.
UNSAVED = "#UNSAVED"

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
    """A space for columns that are aligned by spaces."""
    decimal: Mark | None = None
    """The decimal mark. Null if the first rows do not show it."""
    header_row: int | None = None
    """Counted from 1. The rows above it are a title."""
    blank_rows: int = 0
    """How many were skipped."""
    unit_rows: list[int] = []
    """The rows under the header that were skipped as units."""
    note_rows: list[int] = []
    """The rows under the table that were skipped as notes."""
    sheet: str | None = None
    sheets: list[str] | None = None

    @property
    def rows_above(self) -> int:
        return (self.header_row or 0) + len(self.unit_rows)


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
    packed_bytes: int = MAX_FILE_BYTES
    """The file's own size, to which the work of reading it must stay in proportion."""
    stored: bool = False
    """It was accepted once, perhaps under other limits, so it may be packed however tightly."""

    def most_unpacked(self, spare: int = SPARE_BYTES) -> int:
        if self.stored:
            return self.max_bytes
        return min(self.max_bytes, max(spare, MAX_EXPANSION * self.packed_bytes))

    def check_unpacked(self, size: int, what: str, spare: int = SPARE_BYTES) -> None:
        limit = self.most_unpacked(spare)
        if size > limit == self.max_bytes:
            raise too_many_bytes(what, limit)
        if size > limit:
            raise TooLargeError(
                f"{what} is over {limit / 2**20:.0f} MB, and over {MAX_EXPANSION} times its "
                "packed size; remove what is repeated, or save the table as uncompressed CSV"
            )

    def check_repeated(self, size: int, what: str, spare: int = SPARE_BYTES) -> None:
        """For values that the file holds once, and that many cells share."""
        if not self.stored:
            self.check_unpacked(size, what, spare)

    def check_rows(self, rows: int) -> None:
        if rows > (limit := max(SPARE_ROWS, MAX_ROWS_PER_BYTE * self.packed_bytes)):
            raise TooLargeError(
                f"the file packs over {limit:,} rows into {self.packed_bytes:,} bytes; save it "
                "uncompressed or as Parquet, or count equal rows with `repeats`"
            )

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
class Hints:
    """Rows that may sum up others, in order."""

    rows: Indices
    columns: Indices
    labels: pa.Array
    """The cell, in that column, with a word such as "total". Empty if the row has none."""
    misplaced: Mask
    """Whether the row lacks the date or the number that the others start with."""

    @classmethod
    def unlabelled(cls, rows: Sequence[int] | Indices = ()) -> "Hints":
        rows = np.array(rows, dtype=int)
        return cls(rows, np.zeros_like(rows), pa.repeat("", rows.size), np.ones(rows.size, bool))

    @classmethod
    def joined(cls, parts: Sequence["Hints"]) -> "Hints":
        rows = np.concatenate([part.rows for part in parts])
        order = np.argsort(rows, kind="stable")
        return cls(
            rows[order],
            np.concatenate([part.columns for part in parts])[order],
            pa.concat_arrays([part.labels for part in parts]).take(order),
            np.concatenate([part.misplaced for part in parts])[order],
        )


@dataclass(frozen=True)
class Table:
    header: list[str]
    columns: dict[int, pa.ChunkedArray]
    """The requested ones, by their position in the header."""
    size: int
    read_as: ReadAs
    skipped: Indices = field(default_factory=lambda: np.zeros(0, dtype=int))
    """Where the blank rows were, counted from 0 below the header and its units."""
    hints: Hints | None = None
    """None where no row can be a summary."""
    dates: list[int] = field(default_factory=list)
    """The columns that start with dates or their times of day, if they were asked for."""
    summing: Indices = field(default_factory=lambda: np.zeros(0, dtype=int))
    """The rows in which a workbook's formula sums up a requested column."""
    errors: dict[int, Indices] = field(default_factory=dict)
    """For each needed column of a workbook, the rows with an error or an unsaved formula."""
    remarks: list[str] = field(default_factory=list)
    """What was skipped, for whoever relies on the table."""

    def row_number(self, row: int) -> int:
        """As a spreadsheet shows it."""
        rows_before_each_blank = self.skipped - np.arange(self.skipped.size)
        blanks = int(np.searchsorted(rows_before_each_blank, row, side="right"))
        return self.read_as.rows_above + int(row) + blanks + 1

    def rows_at(self, numbers: Sequence[int]) -> Indices:
        """The rows with these numbers in a spreadsheet, but for those that were skipped."""
        below = np.setdiff1d(np.array(numbers, int) - self.read_as.rows_above - 1, self.skipped)
        rows = below - np.searchsorted(self.skipped, below)
        return np.asarray(rows[(below >= 0) & (rows < self.size)])


def column_letters(position: int) -> str:
    before, last = divmod(position, 26)
    return (column_letters(before - 1) if before > 0 else "") + chr(ord("A") + last)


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
