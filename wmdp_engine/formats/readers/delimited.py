"""CSV with commas, semicolons, tabs or bars, and columns that are aligned by spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from wmdp_engine.formats.numbers import shown_marks
from wmdp_engine.formats.readers import aligned, layout, lines
from wmdp_engine.formats.readers.margins import MOST_NOTE_ROWS, Pattern, Row, as_prose, filled
from wmdp_engine.formats.readers.table import MAX_COLUMNS, Mark, ReadAs, Request, Table, check_size
from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.errors import ProblemError

DELIMITERS = ",;\t|"
HEAD_BYTES = 2**20
TAIL_BYTES = 2**16
# Follows the last row, so that a quote which is never closed cannot swallow rows unseen.
END = "\x1e"


@dataclass(frozen=True)
class _Reading:
    """The first rows, split by one delimiter."""

    delimiter: str
    head: list[list[str]]
    header: int
    ends: list[int]
    """Where each row ends, in bytes."""
    spaced: bool = False

    @cached_property
    def body(self) -> list[list[str]]:
        return [row for row in self.head[self.header + 1 :] if filled(row)]

    @cached_property
    def names(self) -> list[str]:
        """Made as wide as the rows, where only one of the two ends in a delimiter."""
        names = layout.header_names(self.head[self.header])
        if not self.body:
            return names
        # Notes may outnumber the rows of a short table, but they come last.
        widths = Counter(map(len, self.body))
        width = (
            len(self.body[0]) if len(self.body[0]) == len(names) else widths.most_common(1)[0][0]
        )
        if self.spaced:
            return names[1:] if names[0] == "#" and len(names) > width else names
        if any(names[width:]) or any(filled(row[len(names) :]) for row in self.body):
            return names
        return (names + [""] * width)[:width]

    def likeness(self, request: Request) -> tuple[int, bool, float, int]:
        width = len(self.names)
        regular = sum(len(row) == width for row in self.body) / len(self.body) if self.body else 1
        found = layout.matches(self.head[self.header], request)
        return found, width > 1 and regular > 0, regular, width

    @property
    def decimal(self) -> Mark | None:
        if self.delimiter == "," and not any("," in cell for row in self.body for cell in row):
            return "."
        marks = shown_marks(pa.array([cell for row in self.body for cell in row], pa.string()))
        return marks[0] if len(marks) == 1 else None


def read_delimited(utf8: bytes, encoding: str, request: Request) -> Table:
    reading = _best_reading(next(lines.pieces(utf8, 0, len(utf8)))[:HEAD_BYTES], request)
    layout.check_title(reading.head, reading.header)
    names = reading.names
    check_size(0, len(names))
    pattern = Pattern(names, reading.head[reading.header + 1 :])
    read_as = ReadAs(
        format="csv",
        encoding=encoding,
        delimiter=" " if reading.spaced else reading.delimiter if len(names) > 1 else None,
        decimal=reading.decimal,
        header_row=reading.header + 1,
        unit_rows=layout.unit_rows(pattern, reading.header + 1),
    )
    if request.header_only:
        return layout.collect(pattern, [], request, read_as)
    start, delimiter = reading.ends[read_as.rows_above - 1], reading.delimiter.encode()
    end = lines.content_end(utf8, start, delimiter)
    lines.check_lines(utf8, start, end, request, delimiter, len(names))
    blank_below = lines.count_lines(utf8, end)
    original = utf8
    if reading.spaced:
        utf8 = aligned.with_delimiter(utf8[:end], reading.delimiter)
        end = len(utf8)
    notes, length = _notes(utf8[max(start, end - TAIL_BYTES) : end], reading, pattern)
    body = _Body(reading, read_as.rows_above)
    batches = body.batches(memoryview(utf8)[start : end - length])
    table = layout.collect(pattern, batches, request, read_as, body.left_out)
    if reading.delimiter == aligned.SPACES:
        _check_alignment(original, table)
    layout.report_notes(table, notes)
    table.read_as.blank_rows += blank_below
    return table


def _check_alignment(utf8: bytes, table: Table) -> None:
    above = utf8[:HEAD_BYTES].splitlines(keepends=True)[: table.read_as.rows_above]
    header = above[-1 - len(table.read_as.unit_rows)]
    for line in islice(aligned.shifted_rows(utf8, header, sum(map(len, above))), 1):
        if line < table.size + table.skipped.size:
            raise ProblemError(
                f"row {len(above) + line + 1} has a cell that is not under its name; "
                + aligned.REMEDY
            )


def _best_reading(head: bytes, request: Request) -> _Reading:
    readings = [reading for mark in DELIMITERS if (reading := _split(head, mark, request))]
    if not readings:
        raise ProblemError(
            "the file starts with blank rows or an overlong cell, and no table; export it again"
        )
    best = max(readings, key=lambda reading: reading.likeness(request))
    found, several, regular, _ = best.likeness(request)
    if several and regular > 0.5 and (found or not (request.keys or best.header)):
        return best
    # Cells hold spaces too, so spaces part them only where no delimiter does as well.
    for mark in (aligned.GAPS, aligned.SPACES):
        spaced = _split(aligned.with_delimiter(head, mark), mark, request, spaced=True)
        if spaced and _fits_better(spaced, best, request):
            best = spaced
    return best


def _fits_better(spaced: _Reading, other: _Reading, request: Request) -> bool:
    found, several, regular, _ = spaced.likeness(request)
    theirs = other.likeness(request)
    numbered = [any(map(layout.NUMBER.fullmatch, row)) for row in spaced.head]
    if not several or sum(numbered[spaced.header :]) <= sum(numbered[: spaced.header]):
        return False
    better = (found, several, regular, -spaced.header) > (*theirs[:3], -other.header)
    return better and (found > theirs[0] or regular > 0.5)


def _split(head: bytes, delimiter: str, request: Request, spaced: bool = False) -> _Reading | None:
    stream = io.StringIO(head.decode(errors="ignore"), newline="")
    sizes: list[int] = []

    def measured(line: str) -> str:
        sizes.append(len(line.encode()))
        return line

    reader = csv.reader(map(measured, stream), delimiter=delimiter, skipinitialspace=not spaced)
    rows, ends = [], [0]
    with suppress(csv.Error):  # an overlong field, which the whole reading names
        for row in islice(reader, layout.HEAD_ROWS):
            if spaced and row and re.match(r"#[^\W\d]", row[0]) and "/" not in row[0]:
                row[0] = f"# {row[0][1:]}"
            rows.append(row[: MAX_COLUMNS + 1])
            ends.append(ends[-1] + sum(sizes))
            sizes.clear()
    if not any(map(filled, rows)):
        return None
    return _Reading(delimiter, rows, layout.find_header(rows, request), ends[1:], spaced)


def _notes(tail: bytes, reading: _Reading, pattern: Pattern) -> tuple[list[Row], int]:
    """The last rows, if they are notes, and their length in bytes."""
    last = tail.splitlines(keepends=True)[-MOST_NOTE_ROWS:]
    texts = (line.decode(errors="ignore").rstrip("\r\n") for line in last)
    rows: list[Row] = [next(csv.reader([text], delimiter=reading.delimiter)) for text in texts]
    if reading.spaced:
        rows = list(map(as_prose, rows))
    start = pattern.notes_start(rows)
    notes = b"".join(last[start:])
    # An odd quote closes a cell that runs over several lines.
    return ([], 0) if notes.count(b'"') % 2 else (rows[start:], len(notes))


class _Body:
    """The rows below the header, as text."""

    def __init__(self, reading: _Reading, rows_above: int) -> None:
        delimiter = reading.delimiter
        self.delimiter, self.width = delimiter, len(reading.names)
        self.rows_above, self.header_row = rows_above, reading.header + 1
        self.remedy = (
            aligned.REMEDY
            if reading.spaced
            else f"correct or remove the row, and put quotes around a cell that holds {delimiter!r}"
        )
        self.blank = re.compile(rf'[\s"\x1a\xa0{re.escape(delimiter)}]*', re.ASCII)
        self.left_out: list[int] = []
        self.fault: str | None = None
        self.ended = False
        self.rows = 0

    def batches(self, body: memoryview) -> Iterator[pa.RecordBatch]:
        names = [str(position) for position in range(self.width)]
        newline = b"" if bytes(body[-1:]) in (b"", b"\n", b"\r") else b"\n"
        last_line = (END + self.delimiter * self.width + "\n").encode()
        try:
            for batch in pyarrow.csv.open_csv(
                pa.py_buffer(b"".join([body, newline, last_line])),
                # One thread numbers the rows. A blank line fills every column, hence the size.
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    column_names=names,
                    block_size=max(2**16, min(2**21, 2**25 // self.width)),
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=self._irregular_row,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ):
                self.rows += batch.num_rows
                yield batch
        except pa.ArrowInvalid:
            raise ProblemError(self.fault or self._open_quote(self.rows + 1)) from None
        if not self.ended:
            raise ProblemError(self._open_quote(self.rows))

    def _irregular_row(self, row: pyarrow.csv.InvalidRow) -> str:
        if row.text.startswith(END):
            self.ended = True
        elif END in row.text:
            self.fault = self._open_quote(row.number - len(self.left_out))
        elif self.blank.fullmatch(row.text):
            self.left_out.append(row.number - 1)
        else:
            self.fault = (
                f"row {self.rows_above + row.number} has {row.actual_columns} cells, but row "
                f"{self.header_row} names {self.width} columns: {quoted(row.text)}; {self.remedy}"
            )
        return "error" if self.fault else "skip"

    def _open_quote(self, row: int) -> str:
        number = self.rows_above + len(self.left_out) + row
        return f"row {number} is too long, or opens a quote that it never closes; correct it"
