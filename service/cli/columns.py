"""A user's table with all its columns, and what each of them seems to hold."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from wmdp_engine.formats.cells import Cells
from wmdp_engine.formats.readers.table import Mark, Request
from wmdp_engine.formats.sources import read_file
from wmdp_engine.formats.summaries import names_a_total
from wmdp_engine.formats.tables import read_table
from wmdp_engine.formats.text import column_key
from wmdp_engine.trusted.documents.policy import folded
from wmdp_engine.trusted.errors import ProblemError

_NOT_SALES = re.compile(
    r"(day|week ?day|day of week|week|month|year|hour|time|date|id|no|nr|index|unnamed.*|#|"
    r"temp|temperature|rain|price|unit price|revenue|turnover)"
)


def read_cells(
    path: Path, names: Iterable[str] = (), sheet: str | None = None, decimal: Mark | None = None
) -> Cells:
    """The `names` help to find the header, and the sheet."""
    content = read_file(path)
    try:
        header = read_table(content, Request(frozenset(names), sheet, header_only=True)).header
        request = Request(frozenset(filter(None, header)), sheet)
        return Cells(read_table(content, request), str(path), frozenset(), decimal)
    except ProblemError as error:
        raise type(error)(f"{path}: {error.detail}") from None


def named_columns(cells: Cells) -> dict[str, int]:
    header = cells.table.header
    return {
        header[column]: cells.require(header[column], "") for column in sorted(cells.table.columns)
    }


def holds_numbers(cells: Cells, column: int) -> bool:
    """Most of its filled cells do. A stray word is then an error to report, by its row."""
    coded = cells.coded(column)
    filled = np.array([bool(word) for word in coded.words])[coded.codes]
    return bool(filled.any() and np.isfinite(cells.any_numbers(column)[filled]).mean() > 0.5)


def holds_sales(cells: Cells, column: int) -> bool:
    """Numbers that are neither a flag of 0 and 1, a total, nor a well-known other quantity."""
    name = column_key(cells.table.header[column])
    if _NOT_SALES.fullmatch(name) or names_a_total(name) or not holds_numbers(cells, column):
        return False
    values = np.delete(cells.any_numbers(column), cells.totals)
    return not np.isin(values[np.isfinite(values)], (0, 1)).all()


def distinct_values(cells: Cells, column: int) -> list[str]:
    """In alphabetical order. Spellings that differ in letter case alone count as one."""
    coded = cells.coded(column)
    codes = np.delete(coded.codes, cells.totals)
    counts = np.bincount(codes, minlength=len(coded.words))
    commonest: dict[str, str] = {}
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        commonest.setdefault(folded(coded.words[code]), coded.words[code])
    return [commonest[key] for key in sorted(commonest) if key]
