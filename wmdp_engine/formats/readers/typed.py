"""Tables whose cells carry their own types: Parquet, JSON Lines and inline columns."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet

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
from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

HEAD_LINES = 1000
HEAD_BYTES = 2**21
# A line that Python must parse takes as long as this many bytes do in bulk.
SLOW_LINE_BYTES = 200


def read_parquet(content: bytes, request: Request) -> Table:
    try:
        file = pyarrow.parquet.ParquetFile(pa.py_buffer(content))
        header, metadata = file.schema_arrow.names, file.metadata
        check_size(metadata.num_rows, len(header))
        request.check_rows(metadata.num_rows)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        request.check_unpacked(sum(group.total_byte_size for group in groups), "the unpacked table")
        dates = request.date_positions(header, lambda at: _first_cells(file, header[at], request))
        positions = sorted({*request.positions(header), *dates})
        names = [header[position] for position in positions]
        if len(set(names)) < len(names):
            raise ProblemError("two of the needed columns have the same name; rename one")
        request.check_unpacked(_decoded_bytes(file, names), "the unpacked table")
        # Text stays in its dictionary, where a repeated value is stored once.
        file = pyarrow.parquet.ParquetFile(pa.py_buffer(content), read_dictionary=names)
        loaded = file.read(names, use_threads=False)
        loaded.validate(full=True)
        for name in names:
            what = f"the text that column {quoted(name)} repeats"
            request.check_unpacked(sum(map(_spelled_bytes, loaded[name].chunks)), what)
        if names and loaded.num_rows != metadata.num_rows:
            raise pa.ArrowInvalid(
                f"it declares {metadata.num_rows} rows, and holds {loaded.num_rows}"
            )
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ProblemError(f"the Parquet file is damaged ({error}); export it again") from None
    columns = {position: loaded[header[position]] for position in positions}
    read_as = ReadAs(format="parquet", decimal=".")
    return Table(header, columns, metadata.num_rows, read_as, hints=Hints.unlabelled(), dates=dates)


def _chunks(file: pyarrow.parquet.ParquetFile, names: Sequence[str]) -> Iterator[tuple[Any, Any]]:
    """The stored parts of these columns, each with its column's description."""
    for index in range(file.metadata.num_columns):
        column = file.schema.column(index)
        if column.path in names or column.path.partition(".")[0] in names:
            for group in range(file.metadata.num_row_groups):
                yield file.metadata.row_group(group).column(index), column


def _decoded_bytes(file: pyarrow.parquet.ParquetFile, names: Sequence[str]) -> int:
    """At least: a run of equal values is stored as one."""
    return sum(chunk.num_values * max(4, column.length) for chunk, column in _chunks(file, names))


def _spelled_bytes(cells: pa.Array) -> int:
    if not pa.types.is_dictionary(cells.type):
        return 0
    lengths = pc.binary_length(cells.dictionary)
    return int(pc.sum(lengths.take(cells.indices)).as_py() or 0)


def _first_cells(file: pyarrow.parquet.ParquetFile, name: str, request: Request) -> list[object]:
    """As text, since Python's own times are coarser than Arrow's."""
    kind = file.schema_arrow.field(name).type
    if pa.types.is_nested(kind) or pa.types.is_floating(kind):
        return []
    # One value may be as long as all that is stored.
    longest = max((chunk.total_uncompressed_size for chunk, _ in _chunks(file, [name])), default=0)
    count = max(1, min(FIRST_CELLS, request.most_unpacked() // (4 * longest + 1)))
    try:
        first = islice(file.iter_batches(count, columns=[name], use_threads=False), 1)
        return [cell for batch in first for cell in batch[0].cast(pa.string()).to_pylist()]
    except (pa.ArrowException, UnicodeError):  # a column that is not needed may hold anything
        return []


def read_json_lines(utf8: bytes, encoding: str, request: Request) -> Table:
    if b"\r" in utf8:
        utf8 = utf8.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    end = content_end(utf8, 0)
    check_lines(utf8, 0, end, request)
    utf8, trailing = utf8[:end], count_lines(utf8, end)
    examples: dict[str, Any] = {}
    head = utf8[: utf8.find(b"\n", HEAD_BYTES) + 1 or end]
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
    if work > max(SPARE_BYTES, 10 * MAX_EXPANSION * request.stored_bytes):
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
