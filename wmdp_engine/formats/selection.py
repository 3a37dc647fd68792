"""The columns that a model needs, from a problem's `Data`.

Each file goes through the same steps: pair consecutive rows, keep those that pass `where`, then
read or derive the columns. Rows of two files are never paired.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from wmdp_engine.formats.cells import Cells
from wmdp_engine.formats.formulas import Formulas
from wmdp_engine.formats.needs import Need, align_labels, check_values, joined_labels
from wmdp_engine.formats.readers.table import Request, Table
from wmdp_engine.formats.readers.typed import read_inline
from wmdp_engine.formats.sources import Sources
from wmdp_engine.formats.tables import read_table
from wmdp_engine.formats.text import listed, quoted
from wmdp_engine.refusals import worded
from wmdp_engine.trusted.arrays import Columns, Indices, Mask, Vector
from wmdp_engine.trusted.documents.certificate import DataUse
from wmdp_engine.trusted.documents.parts import Constants, Data, Variable
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, parse

__all__ = ["Ended", "Need", "Selection", "available", "inline_digest", "select"]

MAX_REPEATS = 10**12


@dataclass(frozen=True)
class Disorder:
    """Rows that were paired, or looked back from, against the order of their dates."""

    finding: str
    fields: dict[str, Any]
    """What to add to `Data` to mend it, such as its `time`."""


@dataclass(frozen=True)
class Selection:
    columns: Columns
    """float64, but for labels. Optional needs that the data lack are left out."""
    repeats: Indices | None
    """Positive: rows seen 0 times are dropped."""
    episodes: Indices | None
    """A number for each episode. Each file starts new ones."""
    uses: list[DataUse]
    filter_reads: frozenset[str]
    """The needed names that depend on a column which `where` reads."""
    place: Callable[[int], str]
    """Names a selected row as its user sees it."""
    seen: Columns = field(default_factory=dict)
    """The model's other states that the data hold, unchecked: NaN where a cell cannot be read."""
    date: Callable[[int], str] | None = None
    """A selected row's date or time in ISO form, if the data have one, with or without `time`."""
    date_column: str | None = None
    disorder: Disorder | None = None
    warnings: list[str] = field(default_factory=list)
    held_out: "Selection | None" = None
    """The rows of the backtest, in order. No other field, nor `uses`, counts them."""


@dataclass(frozen=True)
class Ended:
    """Finds the rows that start where a run has already stopped. Nothing else is read of them."""

    reads: Sequence[str]
    holds: Callable[[Columns], Mask]


def select(
    data: Data,
    needs: Sequence[Need],
    sources: Sources,
    place: str,
    constants: Constants | None = None,
    successors: Sequence[str] = (),
    ended: Ended | None = None,
) -> Selection:
    """The needs, and `next_<name>` for each of `successors`: as given, or from the next row."""
    query = _Query.of(data, needs, place, successors)
    parts, uses = [], []
    compared: dict[tuple[str, str], bool] = {}
    for digest, cells in _tables(data, query.request(), sources, place):
        formulas = Formulas(cells, constants or {}, query.declared, compared)
        parts.append(_Part(query, formulas).select(ended))
        uses.append(DataUse(dataset=digest, rows_used=parts[-1].size))
        del cells, formulas
        pa.default_memory_pool().release_unused()
    for (name, word), seen in compared.items():
        if not seen:
            raise ProblemError(
                f"{place}: column {quoted(name)} never holds {quoted(word)}; correct the "
                "spelling, or remove the comparison"
            )
    if not any(part.size for part in parts):
        raise ProblemError(
            f"{place}: no rows are left; check `where`, `episode` and `repeats`, or add data"
            + (", from states at which a run goes on" if ended and ended.reads else "")
        )
    return _joined(parts, uses, query)


def available(data: Data, names: Sequence[str], sources: Sources) -> set[str]:
    """Those of the names that every file has, or that `derive` gives."""
    request = Request(frozenset(names) | _Query.of(data, [], "data", ()).read, header_only=True)
    found = set(names)
    for _, cells in _tables(data, request, sources, "data"):
        found = {name for name in found if name in data.derive or cells.find(name) is not None}
    return found


def inline_digest(columns: Mapping[str, Sequence[Any]]) -> str:
    """What stands for a data set's id where the table is inline."""
    return hashlib.sha256(json.dumps(columns, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class _Query:
    data: Data
    needs: dict[str, Need]
    successors: dict[str, str]
    """`next_<name>` → name."""
    where: Expression | None
    derive: dict[str, Expression]

    @classmethod
    def of(
        cls, data: Data, needs: Sequence[Need], place: str, successors: Sequence[str]
    ) -> "_Query":
        by_name = {need.name: need for need in needs}
        following = {f"next_{name}": name for name in successors}
        by_name |= {key: replace(by_name[name], name=key) for key, name in following.items()}
        if by_name and (unused := [name for name in data.derive if name not in by_name]):
            raise ProblemError(
                f"{place}.derive: the model does not use {quoted(unused[0])}; remove it, or "
                f"rename it to one of {listed(by_name)}"
            )
        with worded():
            where = parse(data.where, f"{place}.where") if data.where else None
            derive = {
                name: parse(text, f"{place}.derive.{name}") for name, text in data.derive.items()
            }
        return cls(data, by_name, following, where, derive)

    @property
    def declared(self) -> dict[str, tuple[str, ...]]:
        plain = (need for need in self.needs.values() if need.name not in self.derive)
        return {need.name: need.names for need in plain if need.names}

    @property
    def read(self) -> frozenset[str]:
        """The names that `Data` itself mentions."""
        expressions = filter(None, [self.where, *self.derive.values()])
        named = frozenset(filter(None, [self.data.episode, self.data.repeats]))
        return named.union(*(expression.names for expression in expressions))

    def request(self) -> Request:
        present = {name.removeprefix("next_") for name in self.read} if self.successors else set()
        return Request(self.read | present | (self.needs.keys() - self.derive.keys()))


def _tables(
    data: Data, request: Request, sources: Sources, place: str
) -> Iterator[tuple[str, Cells]]:
    """Each with its SHA-256, and one at a time, so that only one is in memory."""
    request, decimal = replace(request, sheet=data.sheet), data.decimal

    def read(content: bytes, name: str, digest: str | None = None) -> tuple[str, Cells]:
        try:
            cells = Cells(read_table(content, request), name, request.names, decimal)
        except ProblemError as error:
            raise type(error)(f"{name}: {error.detail}") from None
        return digest or hashlib.sha256(content).hexdigest(), cells

    ids = data.dataset_ids
    if len(set(ids)) < len(ids):
        raise ProblemError(f"{place}.dataset lists a data set twice; list each once")
    for id in ids:
        yield read(sources.dataset(id), f"{place} (data set {id[:12]})", id)
    if data.file is not None:
        yield read(sources.file(data.file), f"{place} ({data.file})")
    if data.columns is not None:
        cells = Cells(read_inline(data.columns, request), place, request.names, decimal)
        yield inline_digest(data.columns), cells


@dataclass(frozen=True)
class _Rows:
    """What one file gives."""

    columns: Columns
    repeats: Indices | None
    episodes: Indices | None
    filter_reads: frozenset[str]
    rows: Indices
    layout: Table
    place: str

    @property
    def size(self) -> int:
        return int(self.rows.size)


class _Part:
    def __init__(self, query: _Query, formulas: Formulas) -> None:
        self.query, self.formulas, self.cells = query, formulas, formulas.cells
        self.paired = self._paired_names()

    def select(self, ended: Ended | None) -> _Rows:
        query, table = self.query, self.cells.table
        rows = np.arange(table.size, dtype=np.int32)
        following = self._following(rows) if self.paired else rows
        if self.paired:
            rows, self.formulas.following = rows[following >= 0], following
        if query.where:
            rows = rows[self.formulas.evaluate(query.where, rows) != 0]
        if table.ends_in_total and rows.size and following[rows].max() == table.size - 1:
            raise ProblemError(
                f"{self.cells.row_place(table.size - 1)} looks like a total, not a sample; "
                "remove it, or leave it out with `where`"
            )
        if ended and ended.reads:
            states = {name: self._column(query.needs[name], rows) for name in ended.reads}
            rows = rows[~ended.holds(states)]
        repeats = None
        if query.data.repeats:
            count = Variable(name="repeats", min=0, max=MAX_REPEATS, integer=True)
            repeats = self._column(Need(query.data.repeats, count), rows).astype(np.int64)
            rows, repeats = rows[repeats > 0], repeats[repeats > 0]
        columns = {}
        for name, need in query.needs.items():
            source = query.needs[self.paired.get(name, name)]
            if not need.optional or self._has(source.name):
                columns[name] = self._column(source, rows if source is need else following[rows])
        episodes = self._episodes(rows) if query.data.episode else None
        reads, layout = self._filter_reads(columns), replace(table, columns={})
        return _Rows(columns, repeats, episodes, reads, rows, layout, self.cells.place)

    def _has(self, name: str) -> bool:
        return name in self.query.derive or self.cells.find(name) is not None

    def _paired_names(self) -> dict[str, str]:
        """The successors that must come from the next row: all of them, or none."""
        successors = {
            key: name
            for key, name in self.query.successors.items()
            if self._has(name) or not self.query.needs[name].optional
        }
        given = [key for key in successors if self._has(key)]
        missing = {key: name for key, name in successors.items() if key not in given}
        if given and missing:
            raise ProblemError(
                f"{self.cells.place} has {listed(given)} but no {listed(missing)}; add it, or "
                "give no next_ columns so that consecutive rows are paired"
            )
        if missing and self.query.data.repeats:
            raise ProblemError(
                f"{self.cells.place}: `repeats` cannot count the rows of a trajectory; "
                f"add {listed(missing)}, or remove `repeats`"
            )
        return missing

    def _episodes(self, rows: Indices) -> Indices:
        column = self.cells.require(self.query.data.episode or "", "which `episode` names")
        return self.cells.groups(column, rows)

    def _following(self, rows: Indices) -> Indices:
        """The next row of each row's episode, or -1. Episodes may be interleaved."""
        following = np.full_like(rows, -1)
        if not self.query.data.episode:
            following[:-1] = rows[1:]
            return following
        episodes = self._episodes(rows)
        order = np.argsort(episodes, kind="stable")
        same = episodes[order[:-1]] == episodes[order[1:]]
        following[order[:-1][same]] = order[1:][same]
        return following

    def _column(self, need: Need, rows: Indices) -> Vector:
        if need.name in self.query.derive:
            values = self.formulas.evaluate(self.query.derive[need.name], rows, need.names)
        else:
            column = self.cells.require(need.name, "which the problem needs", derivable=True)
            if need.names:
                values = self.cells.positions(column, rows, need.names)
            elif need.label and not need.variable:
                values = self.cells.labels(column, rows)
            else:
                values = self.cells.numbers(column, rows)
        check_values(need, values, lambda index: self.cells.row_place(rows[index]))
        if need.label and need.names:
            return np.array(need.names)[values.astype(np.intp)]
        return np.require(values, requirements=["C", "W"])

    def _filter_reads(self, columns: Columns) -> frozenset[str]:
        if self.query.where is None:
            return frozenset()
        read = set(self.formulas.columns(self.query.where).values())

        def sources(name: str) -> set[tuple[int | None, bool]]:
            if name in self.paired:
                return {(column, True) for column, _ in sources(self.paired[name])}
            if name in self.query.derive:
                return set(self.formulas.columns(self.query.derive[name]).values())
            return {(self.cells.find(name), False)}

        return frozenset(name for name in columns if sources(name) & read)


def _joined(parts: list[_Rows], uses: list[DataUse], query: _Query) -> Selection:
    starts = np.cumsum([0] + [part.size for part in parts])
    origins = [(part.place, part.layout, part.rows) for part in parts]

    def place(index: int) -> str:
        which = int(np.searchsorted(starts, index, side="right")) - 1
        name, layout, rows = origins[which]
        return f"{name}, row {layout.row_number(rows[index - starts[which]])}"

    columns = parts[0].columns
    repeats, episodes = parts[0].repeats, parts[0].episodes
    if len(parts) > 1:
        for part in parts:
            if odd := part.columns.keys() ^ columns.keys():
                raise ProblemError(
                    f"only one of {parts[0].place} and {part.place} has {listed(sorted(odd))}; "
                    "give them the same columns"
                )
        columns = {name: joined_labels([part.columns[name] for part in parts]) for name in columns}
        counts = [part.repeats for part in parts if part.repeats is not None]
        repeats = np.concatenate(counts) if counts else None
        episodes = _distinct_episodes(parts)
    for need in query.needs.values():
        if need.label:
            align_labels(columns, need, place)
    reads = frozenset[str]().union(*(part.filter_reads for part in parts))
    return Selection(columns, repeats, episodes, uses, reads, place)


def _distinct_episodes(parts: list[_Rows]) -> Indices:
    numbered, first = [], 0
    for part in parts:
        own = np.zeros(part.size, dtype=int) if part.episodes is None else part.episodes
        numbered.append(own + first)
        first += int(own.max(initial=0)) + 1
    return np.concatenate(numbered)
