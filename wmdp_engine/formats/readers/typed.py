"""Tables whose cells carry their own types: JSON Lines and inline columns."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from wmdp_engine.formats.readers.lines import check_lines, content_end, count_lines
from wmdp_engine.formats.readers.table import (
    FIRST_CELLS,
    MAX_EXPANSION,
    SPARE_BYTES,
    Hints,
    ReadAs,
    Request,
    Table,
    check_size,
)
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

HEAD_LINES = 1000
HEAD_BYTES = 2**21
# A line that Python must parse takes as long as this many bytes do in bulk.
SLOW_LINE_BYTES = 200


def read_json_lines(utf8: bytes, encoding: str, request: Request) -> Table:
    if b"\r" in utf8:
        utf8 = utf8.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    end = content_end(utf8, 0)
    check_lines(utf8, 0, end, request)
    utf8, trailing = utf8[:end], count_lines(utf8, end)
    examples: dict[str, Any] = {}
    head = utf8 if request.stored else utf8[: utf8.find(b"\n", HEAD_BYTES) + 1 or end]
    for first in filter(None, islice(_records(head), HEAD_LINES)):
        examples |= {key: value for key, value in first.items() if examples.get(key) is None}
    header = [key.encode(errors="replace").decode() for key in examples]
    lines = count_lines(utf8)
    check_size(lines, len(header))
    dates = request.date_positions(header, lambda at: [examples.get(header[at])])
    positions = sorted({*request.positions(header), *dates})
    fields = [header[position] for position in positions]
    read_as = ReadAs(format="jsonl", encoding=encoding, decimal=".", blank_rows=trailing)
    loaded = _uniform_lines(utf8, {field: examples.get(field) for field in fields})
    if loaded is not None and loaded.num_rows == lines:
        columns = dict(zip(positions, loaded.columns, strict=True))
        return Table(header, columns, lines, read_as, hints=Hints.unlabelled(), dates=dates)
    # Blank lines, mixed types or a fault: go line by line, which can name the place.
    work = max(8 * len(utf8), SLOW_LINE_BYTES * lines)
    if not request.stored and work > max(SPARE_BYTES, 10 * MAX_EXPANSION * request.packed_bytes):
        raise TooLargeError(
            f"the file packs {lines:,} lines too tightly for some to be blank, damaged or of "
            "another type than the rest; correct those, or send it uncompressed"
        )
    cells: list[list[Any]] = [[] for _ in fields]
    skipped: list[int] = []
    for index, record in enumerate(_records(utf8)):
        if record is None:
            skipped.append(index)
            continue
        for field, column in zip(fields, cells, strict=True):
            column.append(record.get(field))
    columns = dict(zip(positions, map(_column, cells), strict=True))
    read_as.blank_rows += len(skipped)
    blank = np.array(skipped, dtype=int)
    return Table(header, columns, lines - blank.size, read_as, blank, Hints.unlabelled(), dates)


def read_inline(columns: Mapping[str, Sequence[Any]], request: Request) -> Table:
    header = list(columns)
    size = len(columns[header[0]]) if header else 0
    dates = request.date_positions(header, lambda at: list(columns[header[at]][:FIRST_CELLS]))
    loaded = {i: _column(columns[header[i]]) for i in sorted({*request.positions(header), *dates})}
    return Table(header, loaded, size, ReadAs(format="inline", decimal="."), dates=dates)


def _records(utf8: bytes) -> Iterator[dict[str, Any] | None]:
    for number, line in enumerate(io.BytesIO(utf8), 1):
        if not line.strip():
            yield None
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise ProblemError(
                f"row {number} is not a whole JSON object; write one object on each line"
            )
        yield record


def _uniform_lines(utf8: bytes, examples: Mapping[str, Any]) -> pa.Table | None:
    types = {str: pa.string(), bool: pa.bool_()}
    schema = pa.schema((key, types.get(type(cell), pa.float64())) for key, cell in examples.items())
    try:
        return pyarrow.json.read_json(
            pa.py_buffer(utf8),
            pyarrow.json.ReadOptions(use_threads=False),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
    except pa.ArrowException:
        return None


def _column(cells: Sequence[Any]) -> pa.ChunkedArray:
    try:
        return pa.chunked_array([pa.array(cells)])
    except (pa.ArrowException, OverflowError, UnicodeError):
        texts = (None if cell is None else str(cell).encode(errors="replace") for cell in cells)
        return pa.chunked_array([pa.array(texts, pa.string())])
