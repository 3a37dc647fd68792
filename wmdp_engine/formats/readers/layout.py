"""Finding the table among a title, blank rows and notes, in a CSV file or a worksheet."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmdp_engine.formats.readers.hints import hints_in, without_frequent
from wmdp_engine.formats.readers.margins import Pattern, Row, filled, is_unit
from wmdp_engine.formats.readers.table import FIRST_CELLS, Hints, ReadAs, Request, Table, check_size
from wmdp_engine.formats.text import column_key, listed, quoted
from wmdp_engine.trusted.arrays import Indices, Mask
from wmdp_engine.trusted.errors import ProblemError

HEAD_ROWS = 200
MANY_HINTS = 100_000
NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")


def header_names(row: Row) -> list[str]:
    names = [" ".join(cell.split()) for cell in row]
    # numpy's savetxt writes its header as a comment.
    return [names[0].removeprefix("# "), *names[1:]] if names else []


def matches(row: Row, request: Request) -> int:
    return len(request.keys & set(map(column_key, header_names(row)))) if request.keys else 0


def find_header(head: Sequence[Row], request: Request) -> int:
    """The first row with the most needed names or, failing that, the most words."""

    numbered = [i for i, row in enumerate(head) if any(map(NUMBER.fullmatch, row))]

    def likeness(index: int) -> tuple[int, bool, int, bool, bool]:
        words = sum(not NUMBER.fullmatch(cell) for cell in filled(head[index]))
        below = filled(head[index + 1]) if index + 1 < len(head) else []
        # Only what follows tells a lone name from a title.
        heads_numbers = words == 1 and any(map(NUMBER.fullmatch, below))
        found = matches(head[index], request)
        # A legend under the table has the names too, and a title may have as many words.
        over_numbers = bool(numbered) and index < numbered[-1]
        no_legend = over_numbers and (found > 0 or len(numbered) > 2)
        return found, no_legend, words, heads_numbers, over_numbers and bool(below)

    candidates = [index for index, row in enumerate(head) if filled(row)]
    if not candidates:
        raise ProblemError("the file is empty; export it again")
    found = max(candidates, key=likeness)
    if matches(head[found], request):
        return found
    if found - 1 in candidates and all(map(is_unit, filled(head[found]))):
        found -= len(filled(head[found - 1])) >= len(filled(head[found])) == 1
    # Without a name to go by, a word such as n/a among the numbers is no header.
    return candidates[0] if _data_above(head, found) else found


def check_title(head: Sequence[Row], header: int) -> None:
    if _data_above(head, header):
        raise ProblemError(
            f"the column names are in row {header + 1}, below rows that look like data; "
            "move the names to the top, or remove those rows"
        )


def _data_above(head: Sequence[Row], header: int) -> bool:
    """Whether rows above the header have numbers just where the first one below it has."""

    def shape(row: Row) -> list[tuple[int, bool]]:
        return [(i, bool(NUMBER.fullmatch(cell))) for i, cell in enumerate(row) if cell.strip()]

    below = next((shape(row) for row in head[header + 1 :] if filled(row)), [])
    alike = sum(shape(row) == below for row in head[:header])
    # A title may hold a year, or a line or two such as "Rows,765".
    return any(number for _, number in below) and alike > (2 if len(below) <= 2 else 0)


def collect(
    pattern: Pattern,
    batches: Iterable[pa.RecordBatch],
    request: Request,
    read_as: ReadAs,
    left_out: Sequence[int] = (),
) -> Table:
    """The table from the text below its header and units, without blank rows.

    `left_out` are the blank rows that the batches lack, complete once they are read.
    """
    header, batches = list(pattern.header), iter(batches)
    first = list(islice(batches, 1))
    dates = request.date_positions(
        header, lambda at: first[0].column(at)[:FIRST_CELLS].to_pylist() if first else []
    )
    chunks: dict[int, list[pa.Array]] = {
        at: [] for at in sorted({*request.positions(header), *dates})
    }
    blanks, hints, seen, size = [np.zeros(0, dtype=int)], [Hints.unlabelled()], 0, 0
    for batch in chain(first, batches):
        check_size(seen + batch.num_rows, len(header))
        blank = _blank_rows(batch)
        blanks.append(seen + np.flatnonzero(blank))
        kept = batch.filter(~blank) if blank.any() else batch
        if chunks:
            found = hints_in(kept, pattern, size, max(chunks))
            flooded = sum(each.rows.size for each in hints) > MANY_HINTS
            hints.append(without_frequent(found) if flooded else found)
        seen, size = seen + batch.num_rows, size + kept.num_rows
        for position, column in chunks.items():
            column.append(kept.column(position))
    skipped = _merged(np.concatenate(blanks), np.array(left_out, dtype=int))
    table = Table(
        header,
        {position: pa.chunked_array(column, pa.string()) for position, column in chunks.items()},
        size,
        read_as,
        skipped,
        Hints.joined(hints),
        dates,
    )
    if pattern.single and skipped.size and size:
        table = _with_empty_cells(table)
    read_as.blank_rows = table.skipped.size
    for number, row in zip(read_as.unit_rows, pattern.body, strict=False):
        table.remarks.append(f"row {number} was skipped as units: {listed(filled(row), 4)}.")
    return table


def unit_rows(pattern: Pattern, header_row: int) -> list[int]:
    return [header_row + 1 + index for index in range(pattern.unit_rows())]


def report_notes(table: Table, notes: Sequence[Row]) -> None:
    """`notes` are the rows that follow those which were collected."""
    first = table.read_as.rows_above + table.size + table.skipped.size + 1
    rows = table.read_as.note_rows = [first + i for i, row in enumerate(notes) if filled(row)]
    table.read_as.blank_rows += len(notes) - len(rows)
    if rows:
        which = f"rows {first} to {rows[-1]} were" if rows[1:] else f"row {first} was"
        start = quoted(" ".join(filled(notes[0])))
        table.remarks.append(f"{which} skipped as notes under the table, starting with {start}.")


def _with_empty_cells(table: Table) -> Table:
    """In one column, a blank row between values is an empty cell, unless all are spaced so."""
    is_value = np.ones(table.size + table.skipped.size, dtype=bool)
    is_value[table.skipped] = False
    values = np.flatnonzero(is_value)
    steps = np.diff(values)
    step = int(steps.min()) if steps.size else 1
    if 2 * (steps == step).sum() <= steps.size or (steps.size < 3 and values[0] != step - 1):
        step = 1
    anchors = np.append(-1, values)
    is_cell, amid = is_value.copy(), table.skipped[table.skipped < values[-1]]
    is_cell[amid[(amid - anchors[np.searchsorted(anchors, amid) - 1]) % step == 0]] = True
    if not (empty := ~is_value[is_cell]).any():
        return table
    sources = pa.array(np.cumsum(~empty) - 1, mask=empty)
    hints = table.hints and replace(table.hints, rows=np.flatnonzero(~empty)[table.hints.rows])
    return replace(
        table,
        columns={at: pc.fill_null(cells.take(sources), "") for at, cells in table.columns.items()},
        size=empty.size,
        skipped=np.flatnonzero(~is_cell),
        hints=hints,
    )


def _blank_rows(batch: pa.RecordBatch) -> Mask:
    blank = np.ones(batch.num_rows, dtype=bool)
    for column in batch.columns:
        empty = pc.or_(pc.utf8_is_space(column), pc.equal(pc.binary_length(column), 0))
        blank &= empty.to_numpy(zero_copy_only=False)
        if not blank.any():
            break
    return blank


def _merged(among_read: Indices, left_out: Indices) -> Indices:
    shift = np.searchsorted(left_out - np.arange(left_out.size), among_read, side="right")
    return np.sort(np.concatenate([among_read + shift, left_out]))
