"""The rows of one table: ordered, paired, filtered, and then read or derived."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wmdp_engine.formats import dates
from wmdp_engine.formats.cells import Cells, RowNamer, respelled
from wmdp_engine.formats.clauses import conditions
from wmdp_engine.formats.date_columns import read_times
from wmdp_engine.formats.dates import Times
from wmdp_engine.formats.disorder import DateColumn, Disorder
from wmdp_engine.formats.formulas import Formulas
from wmdp_engine.formats.needs import Need, check_values
from wmdp_engine.formats.periods import summed, untimed
from wmdp_engine.formats.query import Query
from wmdp_engine.formats.scope import Scope
from wmdp_engine.formats.text import counted, listed, quoted
from wmdp_engine.formats.timeline import GAP, Timeline, duration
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
        self.warnings: list[str] = []
        self.times, known = None, {}
        if data.time:
            column = cells.require(data.time, "which `time` names")
            self.times = known[column] = read_times(cells, column, data.day_first)
        self.scope = Scope(query, cells, bool(self.paired))
        instants = self.times.instant if self.times else None
        timeline = Timeline(cells.table.size, self._episodes(), instants)
        self.formulas = Formulas(self.scope, timeline, compared, known)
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
            warning = found.warning(rows, self.cells.place, may_sum=not query.successors)
            self.warnings += filter(None, [warning])
        return Rows(
            columns,
            seen,
            repeats,
            None if self.timeline.episodes is None else self.timeline.episodes[rows],
            self._filter_reads(columns),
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
        timeline, reads_others = self.timeline, bool(self.paired or depth)
        if self.times:
            self._check_timed(rows[np.isnan(self.times.instant[rows])])
            rows = rows[~np.isnan(self.times.instant[rows])]
        if self.times and reads_others:
            self._refuse_repeats(rows, reads_others)
        if self.paired:
            rows = rows[timeline.following[rows] >= 0]
        if depth:
            rows = self._with_history(rows, depth)
        for condition in self.where:
            rows = rows[self.formulas.evaluate(condition, rows) != 0]
        for total in self.cells.totals:
            if (rows == total).any() or (self.paired and (timeline.following[rows] == total).any()):
                raise self.cells.total_fault(total)
        if self.times and reads_others:
            self.warnings += self._pace(self.times, rows)
        elif self.times:
            self._refuse_repeats(rows, reads_others)
        return rows

    def _check_timed(self, rows: Indices) -> None:
        """Rows with no time are refused, unless `where` leaves them out."""
        if rows.size and self.query.where:
            for condition in conditions(self.query.where):
                rows = rows[self.formulas.values(condition).numbers[rows] != 0]
        if rows.size and rows[0] in self.cells.totals:
            raise self.cells.total_fault(rows[0])
        if rows.size:
            raise untimed(self.formulas, int(rows[0]))

    def _refuse_repeats(self, rows: Indices, reads_others: bool) -> None:
        assert self.times is not None
        episodes = self.timeline.episodes
        own = Timeline(
            rows.size, None if episodes is None else episodes[rows], self.times.instant[rows]
        )
        if not (repeated := own.steps == 0).any():
            return
        first, second = rows[own.order[repeated.argmax() :][:2]]
        remedy = "name the column that tells the series apart in `episode`"
        if self.times.dated:
            remedy = f"sum the rows of each period with `per`, or {remedy}"
        if reads_others and self.where:
            remedy += ". Rows look at their neighbours before `where` leaves any out"
        if repeated.sum() * 100 < rows.size and self.times.dated and _at_night(self.times, first):
            remedy += (
                ". If the clocks went back then, write the times with their offsets, or in UTC"
            )
        raise ProblemError(
            f"{self.cells.row_place(second)}: {quoted(self.query.data.time)} is "
            f"{self.times.text(second)}, as in {self.cells.row_place(first)}; {remedy}"
        )

    def _with_history(self, rows: Indices, depth: int) -> Indices:
        history, unit = self.timeline.history[rows], self.query.data.per or "row"
        if rows.size and history.max() < depth:
            remedy = "look less far back, or add data"
            if self.times and (self.timeline.same_episode & ~self.timeline.linked).any():
                remedy += (
                    ". No row looks across a gap in `time`: `per` fills the gaps, and `where` can "
                    "then leave those periods out"
                )
            raise ProblemError(
                f"{self.cells.place}: `lag` and `mean_before` need {counted(depth, unit)} of "
                f"history, and no {unit} has over {history.max():,}; {remedy}"
            )
        if short := int((history < depth).sum()):
            self.warnings.append(
                f"In {self.cells.place}, `lag` and `mean_before` look {depth:,} back, which leaves "
                f"out {counted(short, unit)} with too little history."
            )
        return rows[history >= depth]

    def _pace(self, times: Times, rows: Indices) -> list[str]:
        """Says where rows were not joined, and where those that were are unevenly spaced."""
        timeline, found = self.timeline, []
        name, order = quoted(self.query.data.time), timeline.order
        if (gaps := timeline.steps > GAP * timeline.usual).any():
            step = int(gaps.argmax())
            found.append(
                f"In {self.cells.place}, {name} has {counted(int(gaps.sum()), 'gap')}, the first "
                f"from {times.text(order[step])} to {times.text(order[step + 1])}, where the usual "
                f"step is {duration(timeline.usual[step], times.dated)}. No row reads across one."
            )
        used = timeline.steps[timeline.position[rows] - (not self.paired)]
        if used.size and used.max() > 2 * used.min():
            found.append(
                f"In {self.cells.place}, the steps of {name} run from "
                f"{duration(used.min(), times.dated)} to {duration(used.max(), times.dated)}, and "
                "each counts as one step of the model. Keep one length with `where`."
            )
        return found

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

    def _filter_reads(self, columns: Columns) -> frozenset[str]:
        """The needed names whose own cells, in the row or the next, `where` reads too."""
        scope, query = self.scope, self.query
        if query.where is None:
            return frozenset()
        read = {each[:2] for each in scope.reads(query.where) if each.offset >= 0}
        settled = {(column, 0) for column in scope.columns_of(query.known)}

        def own_cells(name: str) -> set[tuple[int, int]]:
            source = scope.source(self.paired.get(name, name))
            if source is None:
                return set()
            offset = int(name in self.paired)
            whole, fresh = (
                {
                    each[:2]
                    for each in scope.behind(source, offset, known)
                    if each.offset >= 0 and not each.calendar
                }
                for known in (frozenset(), query.known - {name})
            )
            # Noise that is computed from states alone makes those states its outcome.
            return fresh - settled if offset else (fresh - settled or fresh or whole)

        return frozenset(name for name in columns if own_cells(name) & read)


def _at_night(times: Times, row: int) -> bool:
    return bool(1 <= dates.calendar("hour", times.local[row]) <= 3)
