"""Parquet files."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from wmdp_engine.formats.readers.table import FIRST_CELLS, Hints, ReadAs, Request, Table, check_size
from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.errors import ProblemError

DELTA_ROWS_AT_ONCE = 256
NUMBER_BYTES, NAME_BYTES = 16, 64
# Arrow cannot read text in these encodings into a dictionary.
DELTAS = frozenset({"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"})


def read_parquet(content: bytes, request: Request) -> Table:
    try:
        file = pyarrow.parquet.ParquetFile(pa.py_buffer(content))
        header, metadata = file.schema_arrow.names, file.metadata
        check_size(metadata.num_rows, len(header))
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        request.check_unpacked(sum(group.total_byte_size for group in groups), "the unpacked table")
        dates = request.date_positions(header, lambda at: _first_cells(file, header[at], request))
        positions = sorted({*request.positions(header), *dates})
        names = [header[position] for position in positions]
        if len(set(names)) < len(names):
            raise ProblemError("two of the needed columns have the same name; rename one")
        request.check_repeated(_fixed_bytes(file, names), "the unpacked table")
        loaded = _columns(content, file, names, request)
        for cells in loaded.values():
            if len(cells) != metadata.num_rows:
                raise pa.ArrowInvalid(
                    f"it declares {metadata.num_rows} rows, and holds {len(cells)}"
                )
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ProblemError(f"the Parquet file is damaged ({error}); export it again") from None
    columns = {position: loaded[header[position]] for position in positions}
    read_as = ReadAs(format="parquet", decimal=".")
    return Table(header, columns, metadata.num_rows, read_as, hints=Hints.unlabelled(), dates=dates)


def _columns(
    content: bytes, file: pyarrow.parquet.ParquetFile, names: Sequence[str], request: Request
) -> dict[str, pa.ChunkedArray]:
    columns = {name: _from_deltas(file, name, request) for name in names if _in_deltas(file, name)}
    others = [name for name in names if name not in columns]
    # Text stays in its dictionary, where a repeated value is stored once.
    file = pyarrow.parquet.ParquetFile(pa.py_buffer(content), read_dictionary=others)
    loaded = file.read(others, use_threads=False)
    loaded.validate(full=True)
    for name in others:
        columns[name] = loaded[name]
        request.check_repeated(sum(map(_spelled_bytes, loaded[name].chunks)), _repeats(name))
    return columns


def _in_deltas(file: pyarrow.parquet.ParquetFile, name: str) -> bool:
    return any(DELTAS.intersection(chunk.encodings) for chunk, _ in _chunks(file, [name]))


def _from_deltas(file: pyarrow.parquet.ParquetFile, name: str, request: Request) -> pa.ChunkedArray:
    """A value may repeat all of the one before at no cost, so they are measured as they come."""
    parts, size = [], 0
    for batch in file.iter_batches(DELTA_ROWS_AT_ONCE, columns=[name], use_threads=False):
        cells = batch[0]
        request.check_unpacked(size := size + cells.nbytes, _repeats(name))
        cells.validate(full=True)
        parts.append(cells)
    return pa.chunked_array(parts, file.schema_arrow.field(name).type)


def _repeats(name: str) -> str:
    return f"the text that column {quoted(name)} repeats"


def _chunks(file: pyarrow.parquet.ParquetFile, names: Sequence[str]) -> Iterator[tuple[Any, Any]]:
    """The stored parts of these columns, each with its column's description."""
    for index in range(file.metadata.num_columns):
        column = file.schema.column(index)
        if column.path in names or column.path.partition(".")[0] in names:
            for group in range(file.metadata.num_row_groups):
                yield file.metadata.row_group(group).column(index), column


def _fixed_bytes(file: pyarrow.parquet.ParquetFile, names: Sequence[str]) -> int:
    """Of lists and long values of one length. The limit on cells bounds plain numbers."""
    return sum(
        chunk.num_values * max(4, column.length)
        for chunk, column in _chunks(file, names)
        if column.length > NUMBER_BYTES or column.max_repetition_level
    )


def _spelled_bytes(cells: pa.Array) -> int:
    """Of long text. A constant column of names is honest, and the limit on rows bounds it."""
    if not pa.types.is_dictionary(cells.type):
        return 0
    lengths = pc.binary_length(cells.dictionary)
    if (pc.max(lengths).as_py() or 0) <= NAME_BYTES:
        return 0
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
