"""A table's columns by name, and their cells as numbers, named values or text."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmdp_engine.formats import numbers
from wmdp_engine.formats.dates import look_like_clocks
from wmdp_engine.formats.export import safe_cell
from wmdp_engine.formats.readers.table import FIRST_CELLS, UNSAVED, Mark, Table, column_letters
from wmdp_engine.formats.summaries import summary_rows
from wmdp_engine.formats.text import column_key, listed, quoted
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.conventions import LARGEST_NUMBER
from wmdp_engine.trusted.documents.policy import folded
from wmdp_engine.trusted.errors import ProblemError

MAX_LABEL_LENGTH = 200
REMEDY = "correct it, or leave the row out with `where`"

RowNamer = Callable[[int], str]


@dataclass(frozen=True)
class Coded:
    """Text, as each row's index into the distinct `words`. An empty cell is ''."""

    codes: Indices
    words: list[str]


@dataclass
class Cells:
    """Only the rows asked for must hold good cells; a fault names the first bad one."""

    table: Table
    place: str
    wanted: frozenset[str]
    decimal: Mark | None = None
    _numbers: dict[int, Vector] = field(default_factory=dict)
    _coded: dict[int, Coded] = field(default_factory=dict)

    def find(self, name: str) -> int | None:
        """The column of this name or, failing that, the one that differs in case and spaces."""
        header = self.table.header
        found = [i for i in self.table.columns if header[i] == name] or [
            i
            for i in self.table.columns
            if column_key(header[i]) == column_key(name) and header[i] not in self.wanted
        ]
        if len(found) > 1:
            raise ProblemError(
                f"{self.place}: columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{quoted(name)}; rename one"
            )
        return found[0] if found else None

    def require(self, name: str, why: str, derivable: bool = False) -> int:
        if (column := self.find(name)) is None:
            remedy = "name one of them in `derive`" if derivable else "use one of them"
            raise ProblemError(
                f"{self.place} has no column {quoted(name)}, {why}; its columns are "
                f"{listed(filter(None, self.table.header))}: add it, or {remedy}"
            )
        return column

    def row_place(self, row: int) -> str:
        return self.row_namer()(row)

    def row_namer(self) -> RowNamer:
        """It does not keep the cells in memory."""
        place, layout = self.place, replace(self.table, columns={}, hints=None)
        return lambda row: f"{place}, row {layout.row_number(row)}"

    def origin(self, rows: Indices) -> Indices:
        """The file that each row is from, counted from 0."""
        return np.zeros_like(rows)

    @cached_property
    def totals(self) -> list[int]:
        """The rows that sum up others, as totals and averages do."""
        table = self.table
        if table.hints is None:
            return []
        with np.errstate(all="ignore"):
            found = summary_rows(table.hints, list(self._numeric_columns()), table.size)
        return [int(row) for row in np.union1d(found, table.summing)]

    def total_label(self, row: int) -> tuple[str, str]:
        """The column and the cell that call the row a total, or empty text."""
        hints = self.table.hints
        if hints is None or (at := np.searchsorted(hints.rows, row)) == hints.rows.size:
            return "", ""
        label = hints.labels[int(at)].as_py() if hints.rows[at] == row else ""
        return self.table.header[hints.columns[at]] if label else "", label

    def total_fault(self, row: int) -> ProblemError:
        column, label = self.total_label(row)
        why, remedy = "it sums up or averages other rows", "remove it"
        if label:
            why = f"it is labelled {quoted(label)}"
        if column:
            remedy += f", or leave it out with `where`, by its cell in {quoted(column)}"
        return ProblemError(
            f"{self.row_place(row)} looks like a total, not a sample: {why}; {remedy}"
        )

    @property
    def errors(self) -> dict[int, Indices]:
        return self.table.errors

    def error_fault(self, column: int, row: int) -> ProblemError:
        shown = self.table.columns[column][int(row)].as_py()
        what, remedy = f"the error {shown[:20]}", "correct it"
        if shown == UNSAVED:
            what = "a formula with no saved value"
            remedy = "open the workbook in a spreadsheet program, recalculate and save it"
        return ProblemError(
            f"{self.row_place(row)}: cell {column_letters(column)}{self.table.row_number(row)} in "
            f"column {quoted(self.table.header[column])} holds {what}; {remedy}, or leave such "
            f"rows out with `where`, as those that equal {quoted(shown)}"
        )

    def fault(self, column: int, row: int, expected: str, remedy: str = REMEDY) -> ProblemError:
        cell = self.table.columns[column][int(row)].as_py()
        what = "is empty" if cell is None or not str(cell).strip() else f"holds {quoted(cell)}"
        name = quoted(self.table.header[column])
        return ProblemError(
            f"{self.row_place(row)}: column {name} {what}, but needs {expected}; {remedy}"
        )

    def any_numbers(self, column: int) -> Vector:
        """The whole column, with NaN for each cell that is no number."""
        if column not in self._numbers:
            self._numbers[column] = self._all_numbers(column)
        return self._numbers[column]

    def is_text(self, column: int) -> bool:
        return bool(np.isnan(self.any_numbers(column)).all())

    def numbers(self, column: int, rows: Indices) -> Vector:
        values = self.any_numbers(column)[rows]
        if not -LARGEST_NUMBER <= values.min(initial=0) <= values.max(initial=0) <= LARGEST_NUMBER:
            first = (np.abs(values) <= LARGEST_NUMBER).argmin()
            size = "" if np.isnan(values[first]) else f" within ±{LARGEST_NUMBER:g}"
            raise self.fault(column, rows[first], f"a number{size}")
        values += 0.0  # -0 is 0
        return values

    def positions(self, column: int, rows: Indices, names: Sequence[str]) -> Vector:
        """Each cell's position among a named variable's values."""
        coded = self.coded(column)
        positions = respelled(coded.words, names)[coded.codes[rows]]
        if (positions < 0).any():
            raise self.fault(column, rows[positions.argmin()], f"one of {listed(names)}")
        return positions.astype(float)

    def labels(self, column: int, rows: Indices) -> Vector:
        """Numbers if every cell is one, else text. A code such as 007 is text."""
        cells = self.table.columns[column]
        if pa.types.is_integer(cells.type) and not cells.null_count:
            # A million labels are slow to spell out, and these are all plain.
            values = self.numbers(column, rows)
            if max(values.max(initial=0), -values.min(initial=0)) < 1e15:
                return values
        coded = self._filled(column, rows, REMEDY)
        used = np.flatnonzero(np.bincount(coded.codes))
        words = pa.array(coded.words, pa.string()).take(used)
        if numbers.matching(words, numbers.PLAIN_LABEL).all():
            return self.numbers(column, rows)
        if (long := np.array([len(word) > MAX_LABEL_LENGTH for word in coded.words]))[used].any():
            expected = f"at most {MAX_LABEL_LENGTH} characters"
            raise self.fault(column, rows[long[coded.codes].argmax()], expected)
        return np.array(words.to_pylist())[np.searchsorted(used, coded.codes)]

    def text(self, column: int) -> pa.Array:
        try:
            return self.table.columns[column].cast(pa.string()).combine_chunks()
        except (pa.ArrowException, UnicodeError):
            raise self._odd_type(column) from None

    def clocks_after(self, column: int) -> pa.Array | None:
        """The next column, if it holds times of day."""
        if column + 1 not in self.table.dates:
            return None
        text = self.text(column + 1)
        return text if look_like_clocks(text[:FIRST_CELLS].to_pylist()) else None

    def groups(self, column: int, rows: Indices | None = None) -> Indices:
        """Equal numbers for cells that differ only in letter case and spaces.

        The `rows`, if given, must be filled.
        """
        remedy = "fill it in, or remove the row"
        coded = self.coded(column) if rows is None else self._filled(column, rows, remedy)
        groups: dict[str, int] = {}
        merged = [groups.setdefault(folded(word), len(groups)) for word in coded.words]
        return np.array(merged, dtype=np.int32)[coded.codes]

    def coded(self, column: int) -> Coded:
        if column not in self._coded:
            self._coded[column] = self._all_coded(column)
        return self._coded[column]

    def _numeric_columns(self) -> Iterator[Vector]:
        """Judged by their ends, since a long column of text is slow to try."""
        for column, cells in self.table.columns.items():
            # A column that is not read as numbers may hold anything.
            with suppress(ProblemError, pa.ArrowException, UnicodeError):
                ends = cells[:FIRST_CELLS].chunks + cells[-FIRST_CELLS:].chunks
                text = pa.concat_arrays([each.cast(pa.string()) for each in ends])
                if numbers.matching(text, numbers.LIKE_A_NUMBER).any():
                    yield self.any_numbers(column)

    def _filled(self, column: int, rows: Indices, remedy: str) -> Coded:
        coded = self.coded(column)
        codes = coded.codes[rows]
        if "" in coded.words and (empty := codes == coded.words.index("")).any():
            raise self.fault(column, rows[empty.argmax()], "a number or a name", remedy)
        return Coded(codes, coded.words)

    def _odd_type(self, column: int) -> ProblemError:
        return ProblemError(
            f"{self.place}: column {quoted(self.table.header[column])} is of type "
            f"{self.table.columns[column].type}; give one number or name in each cell"
        )

    def _all_coded(self, column: int) -> Coded:
        cells = self.table.columns[column]
        try:
            encoded = cells.dictionary_encode().unify_dictionaries().combine_chunks()
            distinct = pc.cast(encoded.dictionary, pa.string()).to_pylist()
        except (pa.ArrowException, UnicodeError):
            raise self._odd_type(column) from None
        if pa.types.is_timestamp(cells.type):
            distinct = [word.rstrip("0").removesuffix(" 00:00:00.") if "." in word
                        else word.removesuffix(" 00:00:00") for word in distinct]  # fmt: skip
        words: dict[str, int] = {}
        tidy = (unicodedata.normalize("NFC", " ".join(word.split())) for word in distinct)
        merged = [words.setdefault(word, len(words)) for word in tidy]
        if encoded.null_count:
            merged.append(words.setdefault("", len(words)))
        indices = pc.fill_null(encoded.indices.cast(pa.int32()), len(distinct)).to_numpy()
        return Coded(np.array(merged, dtype=np.int32)[indices], list(words))

    def _all_numbers(self, column: int) -> Vector:
        cells = self.table.columns[column]
        kind, types = cells.type, pa.types
        if types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind):
            return np.asarray(cells.cast(pa.float64(), safe=False))
        if types.is_decimal(kind):
            cells = cells.cast(pa.string())
        elif not types.is_string(kind):
            coded = self.coded(column)
            return self._text_numbers(column, pa.array(coded.words, pa.string()))[coded.codes]
        return self._text_numbers(column, cells)

    def _text_numbers(self, column: int, text: pa.Array) -> Vector:
        read_as = self.table.read_as
        shown = self.decimal or read_as.decimal
        if shown != "," and (values := numbers.plain_numbers(text)) is not None:
            if shown is None and not self._settles_point(text):
                self._check_unambiguous(column, text)
            return values
        values = numbers.numbers(text, self._mark(column, text))
        if read_as.format == "xlsx" and np.isnan(values).any():  # true numbers have a point
            values = np.where(np.isnan(values), numbers.numbers(text, "."), values)
        if np.isnan(values).any():
            words = pc.utf8_lower(pc.utf8_trim_whitespace(text))
            truths = np.asarray(pc.index_in(words, pa.array(["false", "true"])), dtype=float)
            values = np.where(np.isnan(values), truths, values)
        return values

    def _settles_point(self, text: pa.Array) -> bool:
        return "." in numbers.shown_marks(text[:1000]) or "." in numbers.shown_marks(text)

    def _mark(self, column: int, text: pa.Array) -> Mark:
        read_as = self.table.read_as
        if self.decimal or read_as.format not in ("csv", "xlsx"):
            return self.decimal or "."
        marks = numbers.shown_marks(text[:1000]) or numbers.shown_marks(text)
        if len(marks) == 1:
            return marks[0]
        if not marks and read_as.decimal is None:
            self._check_unambiguous(column, text)
        return read_as.decimal or "."

    def _check_unambiguous(self, column: int, text: pa.Array) -> None:
        if (unclear := numbers.either_way(text)).any():
            row = int(unclear.argmax())
            cell = text[row].as_py().strip()
            raise ProblemError(
                f"{self.row_place(row)}: {cell} in column {quoted(self.table.header[column])} "
                f"could be {cell.replace(',', '.')} or {cell.replace(',', '').replace('.', '')}; "
                'give the decimal mark, as "decimal": "." or "decimal": ","'
            )


def respelled(words: Sequence[str], names: Sequence[str]) -> Indices:
    """The position of each word among the names, or -1. Names that fold alike need exactness."""
    exact = {safe_cell(name): i for i, name in enumerate(names)}
    exact |= {name: i for i, name in enumerate(names)}
    loose: dict[str, int] = {}
    for position, name in enumerate(names):
        for key in {folded(name), folded(safe_cell(name))}:
            loose[key] = -1 if key in loose else position
    return np.array([exact.get(word, loose.get(folded(word), -1)) for word in words], dtype=int)
