"""The rows of one table: ordered, paired, filtered, and then read or derived."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wmdp_engine.formats.cells import Cells, RowNamer, respelled
from wmdp_engine.formats.clauses import conditions
from wmdp_engine.formats.date_columns import read_times
from wmdp_engine.formats.dates import Times
from wmdp_engine.formats.disorder import DateColumn, Disorder
from wmdp_engine.formats.formulas import Formulas
from wmdp_engine.formats.needs import Need, check_values
from wmdp_engine.formats.non_samples import refuse_error_cells, refuse_totals
from wmdp_engine.formats.ordering import check_timed, refuse_repeats, short_history, uneven_steps
from wmdp_engine.formats.outcomes import filter_reads
from wmdp_engine.formats.periods.summing import summed
from wmdp_engine.formats.query import Query
from wmdp_engine.formats.scope import Scope
from wmdp_engine.formats.text import listed
from wmdp_engine.formats.timeline import Timeline
from wmdp_engine.trusted.arrays import Columns, Indices, Mask, Vector
from wmdp_engine.trusted.conventions import LARGEST_NUMBER
from wmdp_engine.trusted.documents.parts import Variable
from wmdp_engine.trusted.errors import ProblemError

MAX_REPEATS = 10**12


@dataclass(frozen=True)
class Ended:
    """Finds the rows that start where a run has already stopped. Nothing else is read of them."""

    reads: Sequence[str]
    holds: Callable[[Columns], Mask]


@dataclass(frozen=True)
class Rows:
    """What one table gives."""

    columns: Columns
    seen: Columns
    repeats: Indices | None
    episodes: Indices | None
    filter_reads: frozenset[str]
    rows: Indices
    following: Indices | None
    """Where rows are paired, the row that each leads to."""
    files: Indices
    row_place: RowNamer
    place: str
    times: Times | None
    date_column: str | None
    disorder: Disorder | None
    warnings: list[str]

    @property
    def size(self) -> int:
        return int(self.rows.size)


class Reading:
    def __init__(self, query: Query, cells: Cells, compared: dict[tuple[str, str], bool]) -> None:
        self.query, self.cells, data = query, cells, query.data
        self.paired, self.advanced = self._successors()
        self.warnings = list(cells.table.remarks)
        self.times, known = None, {}
        if data.time:
            column = cells.require(data.time, "which `time` names")
            self.times = known[column] = read_times(cells, column, data.day_first, clocks=True)
        self.scope = Scope(query, cells, bool(self.paired))
        instants = self.times.instant if self.times else None
        timeline = Timeline(cells.table.size, self._episodes(), instants)
        self.formulas = Formulas(self.scope, timeline, compared, known)
        refuse_error_cells(self.formulas)
        self.rows = np.arange(timeline.size, dtype=np.int32)
        self.where = [query.where] if query.where else []
        if data.per:
            periods = summed(self.formulas)
            self.formulas, self.rows, self.where = periods.formulas, periods.rows, periods.where
            self.cells, self.times = self.formulas.cells, periods.times
            self.warnings += periods.warnings
        self.timeline = self.formulas.timeline

    def select(self, ended: Ended | None) -> Rows:
        query, data = self.query, self.query.data
        depth = max(map(self.scope.depth, query.expressions), default=0)
        rows = self._filtered(self._ordered(), depth)
        if ended and ended.reads:
            states = {name: self._column(query.needs[name], rows) for name in ended.reads}
            rows = rows[~ended.holds(states)]
        repeats = None
        if data.repeats:
            count = Variable(name="repeats", min=0, max=MAX_REPEATS, integer=True)
            repeats = self._column(Need(data.repeats, count), rows).astype(np.int64)
            rows, repeats = rows[repeats > 0], repeats[repeats > 0]
        following = self.timeline.following[rows] if self.paired else None
        columns = {}
        for name, need in query.needs.items():
            source = query.needs[(self.paired | self.advanced).get(name, name)]
            if not need.optional or self._has(source.name):
                at = rows if following is None or source is need else following
                columns[name] = self._column(source, at, then=name in self.advanced)
        seen = {
            name: self._seen(need)[rows] for name, need in query.also.items() if self._has(name)
        }
        if data.episode and not data.per:
            self.cells.groups(self.cells.require(data.episode, "which `episode` names"), rows)
        times, date_column, disorder = self.times, data.time, None
        if not times and (found := DateColumn.find(self.cells, self.timeline, data.day_first)):
            times, date_column = found.times, found.name
            disorder = found.disorder(rows, bool(self.paired), depth)
            warning = found.warning(rows, may_sum=not query.successors)
            self.warnings += filter(None, [warning])
        return Rows(
            columns,
            seen,
            repeats,
            None if self.timeline.episodes is None else self.timeline.episodes[rows],
            filter_reads(self.scope, columns, self.paired),
            rows,
            following,
            self.cells.origin(rows),
            self.cells.row_namer(),
            self.cells.place,
            times.at(rows) if times else None,
            date_column,
            disorder,
            self.warnings,
        )

    def _has(self, name: str) -> bool:
        return name in self.query.derive or self.cells.find(name) is not None

    def _successors(self) -> tuple[dict[str, str], dict[str, str]]:
        """Those that come from the next row, and those that follow from other next_ columns."""
        query = self.query
        successors = {
            key: name
            for key, name in query.successors.items()
            if self._has(name) or not query.needs[name].optional
        }
        given = [key for key in successors if self._has(key)]
        missing = {key: name for key, name in successors.items() if key not in given}
        if given and missing:
            scope = Scope(query, self.cells, paired=False)
            lagged = (
                name in query.derive and scope.depth(query.derive[name])
                for name in missing.values()
            )
            if all(lagged):
                return {}, missing
            raise ProblemError(
                f"{self.cells.place} has {listed(given)} but no {listed(missing)}; add it, or "
                "give no next_ columns so that consecutive rows are paired"
            )
        if missing and query.data.repeats:
            raise ProblemError(
                f"{self.cells.place}: `repeats` cannot count the rows of a trajectory; "
                f"add {listed(missing)}, or remove `repeats`"
            )
        return missing, {}

    def _episodes(self) -> Indices | None:
        """Episodes may be interleaved. Files that count time from their own zero share none."""
        rows, episodes = np.arange(self.cells.table.size), None
        if name := self.query.data.episode:
            column = self.cells.require(name, "which `episode` names")
            episodes = self.cells.groups(column, rows if self.paired else None)
        if self.times and not self.times.dated and (files := self.cells.origin(rows)).any():
            return files if episodes is None else files * (int(episodes.max()) + 1) + episodes
        return episodes

    def _ordered(self) -> Indices:
        """Dates order all the rows. Plain numbers may start again in each episode."""
        if self.times is None:
            return self.rows
        if self.times.dated:
            return self.rows[np.argsort(self.times.instant[self.rows], kind="stable")]
        return self.timeline.order

    def _filtered(self, rows: Indices, depth: int) -> Indices:
        formulas, times, timeline = self.formulas, self.times, self.timeline
        reads_others = bool(self.paired or depth)
        if times:
            check_timed(formulas, [part for each in self.where for part in conditions(each)])
            rows = rows[~np.isnan(times.instant[rows])]
        if times and reads_others:
            refuse_repeats(formulas, times, rows, filtered=False)
        if self.paired:
            rows = rows[timeline.following[rows] >= 0]
        if depth:
            self.warnings += short_history(formulas, rows, depth)
            rows = rows[timeline.history[rows] >= depth]
        for condition in self.where:
            rows = rows[formulas.evaluate(condition, rows) != 0]
        refuse_totals(formulas, rows, bool(self.paired), depth)
        if times and reads_others:
            self.warnings += uneven_steps(formulas, times, rows)
        elif times:
            refuse_repeats(formulas, times, rows, filtered=True)
        return rows

    def _column(self, need: Need, rows: Indices, then: bool = False) -> Vector:
        if need.name in self.query.derive:
            found, place = (
                self.formulas.named(need.name, need.names, then),
                self.query.derive[need.name].place,
            )
            values = self.formulas.checked(found, place, rows, need.names)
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

    def _seen(self, need: Need) -> Vector:
        source = self.scope.source(need.name)
        assert source is not None
        if isinstance(source, str):
            values = self.formulas.named(source, need.names).numbers
        else:
            try:
                values = self._any_values(source, need)
            except ProblemError:  # a column that is not needed may hold anything
                values = np.full(self.timeline.size, np.nan)
        good = values < len(need.names) if need.names else np.abs(values) <= LARGEST_NUMBER
        return np.where(good, values, np.nan)

    def _any_values(self, column: int, need: Need) -> Vector:
        if not need.names:
            return self.cells.any_numbers(column)
        coded = self.cells.coded(column)
        positions = respelled(coded.words, need.names)[coded.codes]
        return np.where(positions < 0, np.nan, positions)
