"""Finding the table among a title, blank rows and totals, in a CSV file or a worksheet."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmdp_engine.formats.readers.table import FIRST_CELLS, ReadAs, Request, Table, check_size
from wmdp_engine.formats.text import column_key
from wmdp_engine.trusted.arrays import Indices, Mask
from wmdp_engine.trusted.errors import ProblemError

HEAD_ROWS = 200
NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
TOTAL = re.compile(r"((grand |sub)?totals?|totale|totaal|sum|summe|gesamt|合计|合計)\b", re.I)

Row = Sequence[str]


def filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def header_names(row: Row) -> list[str]:
    names = [" ".join(cell.split()) for cell in row]
    # numpy's savetxt writes its header as a comment.
    return [names[0].removeprefix("# "), *names[1:]] if names else []


def matches(row: Row, request: Request) -> int:
    return len(request.keys & set(map(column_key, header_names(row)))) if request.keys else 0


def find_header(head: Sequence[Row], request: Request) -> int:
    """The first row with the most needed names or, failing that, the most words."""

    def likeness(index: int) -> tuple[int, int, bool]:
        words = sum(not NUMBER.fullmatch(cell) for cell in filled(head[index]))
        below = filled(head[index + 1]) if index + 1 < len(head) else []
        # Only what follows tells a lone name from a title.
        heads_numbers = words == 1 and any(map(NUMBER.fullmatch, below))
        return matches(head[index], request), words, heads_numbers

    candidates = [index for index, row in enumerate(head) if filled(row)]
    if not candidates:
        raise ProblemError("the file is empty; export it again")
    found = max(candidates, key=likeness)
    if matches(head[found], request):
        return found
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
    header: list[str],
    batches: Iterable[pa.RecordBatch],
    request: Request,
    read_as: ReadAs,
    left_out: Sequence[int] = (),
) -> Table:
    """The table from the text below its header, without blank rows.

    `left_out` are the blank rows that the batches lack, complete once they are read.
    """
    batches = iter(batches)
    first = list(islice(batches, 1))
    dates = request.date_positions(
        header, lambda at: first[0].column(at)[:FIRST_CELLS].to_pylist() if first else []
    )
    chunks: dict[int, list[pa.Array]] = {
        at: [] for at in sorted({*request.positions(header), *dates})
    }
    blanks, seen = [np.zeros(0, dtype=int)], 0
    last_rows: list[dict[str, str]] = []
    for batch in chain(first, batches):
        check_size(seen + batch.num_rows, len(header))
        blank = _blank_rows(batch)
        blanks.append(seen + np.flatnonzero(blank))
        seen += batch.num_rows
        kept = batch.filter(~blank) if blank.any() else batch
        last_rows = [*last_rows, *kept.slice(max(0, kept.num_rows - 2)).to_pylist()][-2:]
        for position, column in chunks.items():
            column.append(kept.column(position))
    size = seen - sum(map(len, blanks))
    skipped = _merged(np.concatenate(blanks), np.array(left_out, dtype=int))
    return Table(
        header,
        {position: pa.chunked_array(column, pa.string()) for position, column in chunks.items()},
        size,
        read_as.model_copy(update={"blank_rows": skipped.size}),
        skipped,
        _ends_in_total([list(row.values()) for row in last_rows]),
        dates,
    )


def _blank_rows(batch: pa.RecordBatch) -> Mask:
    blank = np.ones(batch.num_rows, dtype=bool)
    for column in batch.columns:
        lengths = pc.binary_length(pc.utf8_trim_whitespace(column))
        blank &= lengths.to_numpy() == 0
        if not blank.any():
            break
    return blank


def _merged(among_read: Indices, left_out: Indices) -> Indices:
    shift = np.searchsorted(left_out - np.arange(left_out.size), among_read, side="right")
    return np.sort(np.concatenate([among_read + shift, left_out]))


def _ends_in_total(last_rows: Sequence[Row]) -> bool:
    labelled = [bool(TOTAL.match(filled(row)[0])) for row in last_rows if filled(row)]
    return labelled == [False, True]
