"""CSV with commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from wmdp_engine.formats.numbers import shown_marks
from wmdp_engine.formats.readers import layout
from wmdp_engine.formats.readers.table import Mark, ReadAs, Request, Table, check_size
from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.errors import ProblemError

DELIMITERS = ",;\t|"
HEAD_BYTES = 2**20
# Follows the last row, so that a quote which is never closed cannot swallow rows unseen.
END = "\x1e"


@dataclass(frozen=True)
class _Reading:
    """The first rows, split by one delimiter."""

    delimiter: str
    head: list[list[str]]
    header: int
    body_offset: int

    @property
    def body(self) -> list[list[str]]:
        return [row for row in self.head[self.header + 1 :] if layout.filled(row)]

    @property
    def names(self) -> list[str]:
        """Made as wide as the rows, where only one of the two ends in a delimiter."""
        names = layout.header_names(self.head[self.header])
        if not self.body:
            return names
        width = Counter(map(len, self.body)).most_common(1)[0][0]
        if any(names[width:]) or any(layout.filled(row[len(names) :]) for row in self.body):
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
    head = utf8[:HEAD_BYTES].decode(errors="ignore")
    readings = [reading for mark in DELIMITERS if (reading := _split(head, mark, request))]
    if not readings:
        raise ProblemError("the file has no rows at its start; export it again")
    reading = max(readings, key=lambda reading: reading.likeness(request))
    layout.check_title(reading.head, reading.header)
    names = reading.names
    check_size(0, len(names))
    read_as = ReadAs(
        format="csv",
        encoding=encoding,
        delimiter=reading.delimiter if len(names) > 1 else None,
        decimal=reading.decimal,
        header_row=reading.header + 1,
    )
    if request.header_only:
        return layout.collect(names, [], request, read_as)
    body = _Body(reading, len(names))
    batches = body.batches(memoryview(utf8)[reading.body_offset :])
    return layout.collect(names, batches, request, read_as, body.left_out)


def _split(head: str, delimiter: str, request: Request) -> _Reading | None:
    stream = io.StringIO(head, newline="")
    reader = csv.reader(iter(stream.readline, ""), delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):  # an overlong field, which the whole reading names
        for row in islice(reader, layout.HEAD_ROWS):
            rows.append(row)
            ends.append(stream.tell())
    if not any(map(layout.filled, rows)):
        return None
    header = layout.find_header(rows, request)
    return _Reading(delimiter, rows, header, len(head[: ends[header]].encode()))


class _Body:
    """The rows below the header, as text."""

    def __init__(self, reading: _Reading, width: int) -> None:
        self.delimiter, self.header_row, self.width = reading.delimiter, reading.header + 1, width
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
        elif re.fullmatch(rf'[\s"\x1a{re.escape(self.delimiter)}]*', row.text):
            self.left_out.append(row.number - 1)
        else:
            self.fault = (
                f"row {self.header_row + row.number} has {row.actual_columns} cells, but row "
                f"{self.header_row} names {self.width} columns: {quoted(row.text)}; correct or "
                f"remove the row, and put quotes around a cell that holds {self.delimiter!r}"
            )
        return "error" if self.fault else "skip"

    def _open_quote(self, row: int) -> str:
        number = self.header_row + len(self.left_out) + row
        return f"row {number} is too long, or opens a quote that it never closes; correct it"
