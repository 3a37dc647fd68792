"""Several files as one table, so that a series can run on from one to the next."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from wmdp_engine.formats.cells import REMEDY, Cells, Coded, RowNamer
from wmdp_engine.formats.readers.table import Request, Table
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.errors import ProblemError


class JoinedCells(Cells):
    """It has the wanted columns that every file has. Each file keeps its own way with numbers."""

    def __init__(self, files: Sequence[Cells], request: Request, place: str) -> None:
        self.files = files
        self.starts = np.cumsum([0] + [file.table.size for file in files])
        found = {
            name: [file.find(name) for file in files]
            for name in sorted(request.names | request.optional)
        }
        for name, columns in found.items():
            if name in request.names and len({column is None for column in columns}) > 1:
                files[columns.index(None)].require(name, "which another of the data sets has")
        self._columns = [
            [c for c in each if c is not None] for each in found.values() if None not in each
        ]
        header = [name for name, columns in found.items() if None not in columns]
        texts = {
            index: pa.chunked_array([f.text(c) for f, c in zip(files, columns, strict=True)])
            for index, columns in enumerate(self._columns)
        }
        remarks = [
            f"data set {number} of the list: {remark}"
            for number, file in enumerate(files, 1)
            for remark in file.table.remarks
        ]
        table = Table(header, texts, int(self.starts[-1]), files[0].table.read_as, remarks=remarks)
        super().__init__(table, place, files[0].wanted)

    def origin(self, rows: Indices) -> Indices:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def require(self, name: str, why: str, derivable: bool = False) -> int:
        self.files[0].require(name, why, derivable)
        return super().require(name, why, derivable)

    @cached_property
    def totals(self) -> list[int]:
        starts = self.starts.tolist()
        return [row + starts[i] for i, file in enumerate(self.files) for row in file.totals]

    def total_label(self, row: int) -> tuple[str, str]:
        file, own = self._own_row(row)
        return self.files[file].total_label(own)

    @property
    def errors(self) -> dict[int, Indices]:
        found = {}
        for column, owns in enumerate(self._columns):
            parts = zip(self.files, owns, self.starts[:-1], strict=True)
            if rows := [file.errors[own] + at for file, own, at in parts if own in file.errors]:
                found[column] = np.concatenate(rows)
        return found

    def error_fault(self, column: int, row: int) -> ProblemError:
        file, own = self._own_row(row)
        return self.files[file].error_fault(self._columns[column][file], own)

    def row_namer(self) -> RowNamer:
        namers, starts = [file.row_namer() for file in self.files], self.starts

        def name(row: int) -> str:
            file = int(np.searchsorted(starts, row, side="right")) - 1
            return namers[file](row - starts[file])

        return name

    def fault(self, column: int, row: int, expected: str, remedy: str = REMEDY) -> ProblemError:
        file, own = self._own_row(row)
        return self.files[file].fault(self._columns[column][file], own, expected, remedy)

    def clocks_after(self, column: int) -> pa.Array | None:
        pairs = zip(self.files, self._columns[column], strict=True)
        clocks = [file.clocks_after(own) for file, own in pairs]
        return None if any(each is None for each in clocks) else pa.concat_arrays(clocks)

    def _own_row(self, row: int) -> tuple[int, int]:
        file = int(self.origin(np.array(row)))
        return file, row - self.starts[file]

    def _all_numbers(self, column: int) -> Vector:
        pairs = zip(self.files, self._columns[column], strict=True)
        return np.concatenate([file.any_numbers(own) for file, own in pairs])

    def _all_coded(self, column: int) -> Coded:
        words: dict[str, int] = {}
        codes = []
        for file, own in zip(self.files, self._columns[column], strict=True):
            coded = file.coded(own)
            merged = [words.setdefault(word, len(words)) for word in coded.words]
            codes.append(np.array(merged, dtype=np.int32)[coded.codes])
        return Coded(np.concatenate(codes), list(words))
