"""`per`: a table with one row for each hour, day, week or month."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from wmdp_engine.formats import dates
from wmdp_engine.formats.cells import REMEDY, Cells, Coded, RowNamer
from wmdp_engine.formats.clauses import conditions
from wmdp_engine.formats.dates import DAY, HOUR, Times
from wmdp_engine.formats.formulas import Formulas, Values
from wmdp_engine.formats.period_roles import Roles
from wmdp_engine.formats.readers.table import Table
from wmdp_engine.formats.text import counted, listed, quoted
from wmdp_engine.formats.timeline import Timeline
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.errors import ProblemError, TooLargeError
from wmdp_engine.trusted.expressions import Expression
from wmdp_engine.trusted.expressions.syntax import CALENDAR

MOST_PERIODS = 2_000_000
# Fewer empty periods in a row, or at one time of the week or day, may well be chance.
TELLING = 8
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass(frozen=True)
class Periods:
    formulas: Formulas
    """On every period, so that `lag` counts those that `where` leaves out too."""
    times: Times
    rows: Indices
    """The periods that are kept so far."""
    where: list[Expression]
    """The conditions that are yet to be applied to them."""
    warnings: list[str]


def untimed(formulas: Formulas, row: int) -> ProblemError:
    cells, data = formulas.cells, formulas.query.data
    column = cells.require(data.time or "", "which `time` names")
    times, expected = formulas.times_of(column), dates.EXPECTED
    if data.day_first is not None:
        expected += f", with the {'day' if data.day_first else 'month'} first as `day_first` says"
    return cells.fault(column, row, expected if times.dated else "a number")


def summed(formulas: Formulas) -> Periods:
    return _Summing(formulas).periods()


class _Calendar:
    """Every period from each episode's first row to its last, one episode after another."""

    def __init__(self, per: str, times: Times, episodes: Indices, place: str) -> None:
        self.per, timed = per, ~np.isnan(times.instant)
        self.rows = np.flatnonzero(timed)
        local, episodes = times.local[timed], episodes[timed]
        offsets = np.round(local - times.instant[timed])
        # When the clocks change an hour repeats or is skipped, so hours are counted in one zone.
        zone = offsets[0] if per == "hour" else 0
        numbers = self.number(times.instant[timed] + zone if per == "hour" else local)
        labels, episodes = np.unique(episodes, return_inverse=True)
        first, last = np.full(labels.size, numbers.max()), np.full(labels.size, numbers.min())
        np.minimum.at(first, episodes, numbers)
        np.maximum.at(last, episodes, numbers)
        sizes = last - first + 1
        if sizes.sum() > MOST_PERIODS:
            raise TooLargeError(
                f"{place}: from {dates.iso(local.min())} to {dates.iso(local.max())} there are "
                f"over {MOST_PERIODS:,} {per}s; correct any stray date, or choose a longer `per`"
            )
        self.size, self.ends = int(sizes.sum()), np.cumsum(sizes)
        self.starts = self.ends - sizes
        self.episodes = np.repeat(np.arange(labels.size), sizes)
        self.numbers = np.arange(self.size) + (first - self.starts)[self.episodes]
        self.of_row = np.full(timed.size, -1)
        self.of_row[timed] = numbers + (self.starts - first)[episodes]
        self.example = np.full(self.size, -1)
        self.example[self.of_row[self.rows[::-1]]] = self.rows[::-1]
        self.latest = np.maximum.accumulate(np.where(self.example >= 0, np.arange(self.size), 0))
        start = self.start(self.numbers)
        self.times = Times(start, start, day_first=times.day_first)
        if per == "hour":
            offset = np.round(times.local - times.instant)[self.example[self.latest]]
            self.times = replace(self.times, instant=start - zone, local=start - zone + offset)

    def number(self, local: Vector) -> Indices:
        if self.per == "month":
            return dates.months(local)
        # Weeks start on Monday, and 1 January 1970 was a Thursday.
        shifted = local + 3 * DAY * (self.per == "week")
        return (shifted // self._length).astype(np.int64)

    def start(self, numbers: Indices) -> Vector:
        if self.per == "month":
            return numbers.astype("M8[M]").astype("M8[s]").astype(np.int64).astype(float)
        return numbers * float(self._length) - 3 * DAY * (self.per == "week")

    def count(self, rows: Indices, weights: Vector | Mask | None = None) -> Vector:
        return np.bincount(self.of_row[rows], weights, self.size).astype(float)

    def shared(self, values: Vector, rows: Indices) -> tuple[Vector, Mask]:
        """The value that each period's rows have in common, if any, and where they differ."""
        low, high = np.full(self.size, np.nan), np.full(self.size, np.nan)
        np.fmin.at(low, self.of_row[rows], values[rows])
        np.fmax.at(high, self.of_row[rows], values[rows])
        return np.where(low == high, low, np.nan), low < high

    @property
    def _length(self) -> int:
        return {"hour": HOUR, "day": DAY, "week": 7 * DAY}[self.per]


class _PeriodCells(Cells):
    """Amounts are summed. Any other column has the value that a period's rows share."""

    def __init__(self, rows: Cells, calendar: _Calendar, picked: Indices, roles: Roles) -> None:
        self.rows, self.calendar, self.picked, self.roles = rows, calendar, picked, roles
        # A day on which only other products were sold still shows whether it was a holiday.
        unpicked = calendar.count(picked)[calendar.of_row[calendar.rows]] == 0
        self.telling = np.union1d(picked, calendar.rows[unpicked])
        self.amounts = set(roles.amounts)
        self.amounts |= {each for each in roles.looked_back if self.varies(each)}
        table = Table(rows.table.header, rows.table.columns, calendar.size, rows.table.read_as)
        super().__init__(table, rows.place, rows.wanted)

    def varies(self, column: int) -> bool:
        return bool(self.calendar.shared(_comparable(self.rows, column), self.picked)[1].any())

    def origin(self, rows: Indices) -> Indices:
        return self.rows.origin(self.calendar.example[self.calendar.latest[rows]])

    def row_namer(self) -> RowNamer:
        place, per, times = self.place, self.calendar.per, self.calendar.times
        return lambda row: f"{place}, the {per} of {times.text(row)}"

    def text(self, column: int) -> pa.Array:
        coded = self.coded(column)
        return pa.array(coded.words, pa.string()).take(coded.codes)

    def labels(self, column: int, rows: Indices) -> Vector:
        raise ProblemError(f"{self.place}: `per` cannot sum a table of states; remove it")

    def fault(self, column: int, row: int, expected: str, remedy: str = REMEDY) -> ProblemError:
        rows = self.picked if column in self.amounts else self.telling
        rows, name = rows[self.calendar.of_row[rows] == row], quoted(self.table.header[column])
        if column in self.amounts and rows.size:
            worst = rows[np.abs(self.rows.any_numbers(column)[rows]).argmax()]
            return self.rows.fault(column, worst, expected, remedy)
        if not rows.size:
            return ProblemError(
                f"{self.row_place(row)} has no row, so {name} is not known there; add a row, "
                "derive it from the date, or leave the period out with `where`"
            )
        if self.calendar.shared(_comparable(self.rows, column), rows)[1].any():
            return ProblemError(
                f"{self.row_place(row)} has several values of {name}, which is no amount to sum; "
                "pick the rows of one with `where`, or choose a shorter `per`"
            )
        return self.rows.fault(column, rows[0], expected, remedy)

    def _all_numbers(self, column: int) -> Vector:
        values = self.rows.any_numbers(column)
        if column in self.roles.flags:
            return self.any_of(values)
        if column in self.amounts:
            return self.calendar.count(self.picked, values[self.picked])
        return self.calendar.shared(values, self.telling)[0]

    def any_of(self, values: Vector) -> Vector:
        found = np.zeros(self.calendar.size)
        with np.errstate(invalid="ignore"):
            np.maximum.at(found, self.calendar.of_row[self.picked], values[self.picked])
        return found

    def _all_coded(self, column: int) -> Coded:
        coded = self.rows.coded(column)
        words = list(dict.fromkeys([*coded.words, ""]))
        if column in self.amounts:
            sums, codes = np.unique(self.any_numbers(column), return_inverse=True)
            return Coded(codes, ["" if np.isnan(each) else f"{each:.15g}" for each in sums])
        groups = self.calendar.shared(_comparable(self.rows, column), self.telling)[0]
        filled = self.telling[coded.codes[self.telling] != words.index("")]
        codes = np.full(self.calendar.size, words.index(""))
        codes[self.calendar.of_row[filled]] = coded.codes[filled]
        return Coded(np.where(np.isnan(groups), words.index(""), codes), words)


def _comparable(cells: Cells, column: int) -> Vector:
    """Equal numbers for cells that say the same, and NaN for empty ones."""
    coded = cells.coded(column)
    return np.where(
        np.array([not word for word in coded.words])[coded.codes], np.nan, cells.groups(column)
    )


class _Summing:
    def __init__(self, formulas: Formulas) -> None:
        self.formulas, self.scope, self.cells = formulas, formulas.scope, formulas.cells
        self.query, self.per = formulas.query, formulas.query.data.per or ""
        self.time = self.cells.require(self.query.data.time or "", "which `time` names")
        self.times = formulas.times_of(self.time)
        if not self.times.dated:
            raise ProblemError(
                f"{self.cells.place}: `per` needs dates, and {quoted(self.query.data.time)} holds "
                "plain numbers; name a column of dates in `time`, or remove `per`"
            )
        self.roles = Roles(self.scope, self.time)
        self.warnings: list[str] = []

    def periods(self) -> Periods:
        clauses = conditions(self.query.where) if self.query.where else []
        later = [each for each in clauses if self.roles.needs_sums(each)]
        early = [each for each in clauses if each not in later]
        calendar = self.calendar = self._calendar(early)
        of_time = [each for each in early if self.roles.reads_time_alone(each)]
        whole = [each for each in early if self._decides_whole_periods(each)]
        kept, rows = np.ones(calendar.size, dtype=bool), calendar.rows
        for clause in early:
            passes = self.formulas.evaluate(clause, rows) != 0
            if clause in whole:
                left_out = calendar.count(rows[~passes]) > 0
                kept &= ~left_out
                if clause not in of_time:
                    self._say_left_out(clause, left_out)
            rows = rows[passes]
        self._check_picked(rows)
        picked = calendar.rows
        for clause in (each for each in early if each not in whole):
            picked = picked[np.abs(self.formulas.values(clause).numbers[picked]) > 0]
        filled = calendar.count(rows) > 0
        kept &= np.isin(calendar.episodes, calendar.episodes[filled])
        kept &= filled | self._open(of_time)
        kept &= ~self._partial(of_time, kept)
        self._say_empty(kept, filled)
        formulas = self._on_periods(picked)
        return Periods(formulas, calendar.times, np.flatnonzero(kept), later, self.warnings)

    def _calendar(self, clauses: list[Expression]) -> _Calendar:
        lost = np.flatnonzero(np.isnan(self.times.instant))
        for clause in clauses:
            lost = lost[self.formulas.values(clause).numbers[lost] != 0]
        if lost.size or np.isnan(self.times.instant).all():
            raise untimed(self.formulas, int(lost[0]) if lost.size else 0)
        episodes = self.formulas.timeline.episodes
        episodes = np.zeros(self.times.instant.size, dtype=int) if episodes is None else episodes
        return _Calendar(self.per, self.times, episodes, self.cells.place)

    def _check_picked(self, rows: Indices) -> None:
        if name := self.query.data.episode:
            self.cells.groups(self.cells.require(name, "which `episode` names"), rows)
        for total in set(self.cells.totals).intersection(rows[np.isin(rows, self.cells.totals)]):
            raise self.cells.total_fault(total)
        files = self.cells.origin(rows)
        spans = sorted(
            (own.min(), own.max())
            for own in (self.times.local[rows[files == f]] for f in np.unique(files))
        )
        for (_, end), (start, _) in pairwise(spans):
            if start <= end and not name:
                self.warnings.append(
                    f"In {self.cells.place}, two data sets both cover {dates.iso(start)}, and "
                    "their rows are summed. If the exports overlap, remove the rows that repeat."
                )
                break

    def _decides_whole_periods(self, clause: Expression) -> bool:
        """Whether it is about the period, as a holiday is, and not about the row, as a product is.

        The file tells: no period then has both a row that passes and one that fails.
        """
        truth = np.sign(np.abs(self.formulas.values(clause).numbers))
        if self.roles.reads_time_alone(clause):
            return not self.calendar.shared(truth, self.calendar.rows)[1].any()
        columns = {read.column for read in self.scope.reads(clause)} - {self.time}
        values = [truth, *(_comparable(self.cells, column) for column in columns)]
        return not any(self.calendar.shared(each, self.calendar.rows)[1].any() for each in values)

    def _passing(self, clauses: list[Expression], moments: Times) -> Mask:
        """Whether a row at each of these moments would pass conditions on the time."""
        size, table = moments.local.size, self.cells.table
        cells = Cells(replace(table, size=size), self.cells.place, self.cells.wanted)
        probe = Formulas(
            replace(self.scope, cells=cells), Timeline(size), times={self.time: moments}
        )
        passing = np.ones(size, dtype=bool)
        for clause in clauses:
            passing &= probe.values(clause).numbers != 0
        return passing

    def _moments(self, periods: Indices, step: int) -> tuple[Indices, Times]:
        """Moments a step apart throughout the periods, and the index of each one's period."""
        calendar = self.calendar
        lengths = calendar.start(calendar.numbers[periods] + 1) - calendar.start(
            calendar.numbers[periods]
        )
        counts = np.maximum(lengths // step, 1).astype(int)
        own = np.repeat(np.arange(periods.size), counts)
        later = step * (np.arange(own.size) - (np.cumsum(counts) - counts)[own])
        start = calendar.times.at(periods[own])
        return own, replace(start, instant=start.instant + later, local=start.local + later)

    def _open(self, clauses: list[Expression]) -> Mask:
        """The periods in which the conditions on the time would let some row pass."""
        if not clauses:
            return np.ones(self.calendar.size, dtype=bool)
        _, first, same = np.unique(self.calendar.numbers, return_index=True, return_inverse=True)
        own, moments = self._moments(first, HOUR if (self.times.local % DAY > 0).any() else DAY)
        return np.asarray(np.bincount(own, self._passing(clauses, moments))[same] > 0)

    def _partial(self, clauses: list[Expression], kept: Mask) -> Mask:
        """The first and last periods, where the data or a date in `where` cover only a part."""
        calendar, partial = self.calendar, np.zeros(self.calendar.size, dtype=bool)
        periods = np.flatnonzero(kept)
        changes = np.diff(calendar.episodes[periods], prepend=-1, append=-1) != 0
        ends = periods[changes[:-1] | changes[1:]]
        step = DAY if self.per in ("week", "month") else 1
        at = self.times.local[calendar.rows] // step * step
        low, high = np.full(calendar.size, np.nan), np.full(calendar.size, np.nan)
        np.fmin.at(low, calendar.of_row[calendar.rows], at)
        np.fmax.at(high, calendar.of_row[calendar.rows], at)
        if not ends.size or not (low < high).any():
            return partial
        if step == DAY:
            own, days = self._moments(ends, DAY)
            episodes = calendar.episodes[ends][own]
            first, last = low[calendar.starts][episodes], high[calendar.ends - 1][episodes]
            weekly = [each for each in clauses if self.roles.uses(each, CALENDAR)]
            limits = [each for each in clauses if each not in weekly and self.roles.orders(each)]
            noon = replace(days, instant=days.instant + DAY / 2, local=days.local + DAY / 2)
            covered = (first <= days.local) & (days.local <= last)
            covered &= self._passing(limits, days) | self._passing(limits, noon)
            opened = self._passing(weekly, days) | self._passing(weekly, noon)
            opened &= np.isin(dates.calendar("weekday", days.local), dates.calendar("weekday", at))
            partial[ends] = np.bincount(own, opened & ~covered) > 0
        else:
            # Only a logger's even rows show that a day was cut short. A till's cannot.
            counts, outer = (
                calendar.count(calendar.rows),
                np.union1d(calendar.starts, calendar.ends - 1),
            )
            inner = np.delete(counts, outer)
            spans = np.delete(high - low, outer)
            if inner.size and np.median(spans) > 0 and (inner == np.median(inner)).mean() > 0.9:
                partial[outer] = kept[outer] & (counts[outer] < np.median(inner))
        if partial.any():
            starts = listed(np.flatnonzero(partial), 4, calendar.times.text)
            self.warnings.append(
                f"In {self.cells.place}, the data cover only a part of "
                f"{counted(int(partial.sum()), self.per)}, left out for that reason: {starts}."
            )
        return partial

    def _say_left_out(self, clause: Expression, left_out: Mask) -> None:
        columns = {read.column for read in self.scope.reads(clause)} - {self.time}
        names = [self.cells.table.header[column] for column in sorted(columns)]
        if left_out.any() and names and self.query.data.episode not in names:
            self.warnings.append(
                f"In {self.cells.place}, {listed(names)} never changes within a {self.per}, so "
                f"`where` leaves out {counted(int(left_out.sum()), 'whole ' + self.per)} by it, "
                "which do not count as 0."
            )

    def _say_empty(self, kept: Mask, filled: Mask) -> None:
        """Zeros that look like a closed shop, or a product that was not on sale."""
        periods, times, time = np.flatnonzero(kept), self.calendar.times, self.query.data.time
        empty = ~filled[periods]
        function = {"day": "weekday", "hour": "hour"}.get(self.per)
        if function and empty.any():
            slots = dates.calendar(function, times.local[periods]).astype(int)
            counts, rate = np.bincount(slots), empty.mean()
            never = np.flatnonzero((np.bincount(slots, ~empty) == 0) & (counts >= TELLING))
            if never.size and (never.size > 1 or rate ** counts[never[0]] < 1e-3):
                show: Callable[[int], str] = (
                    WEEKDAYS.__getitem__ if self.per == "day" else "{}:00".format
                )
                self.warnings.append(
                    f"In {self.cells.place}, there is never a row for {listed(never, 24, show)}, "
                    "which counts as 0 each time. If those are closed, leave them out, as in "
                    f"`where: {function}({time}) != {never[0]}`."
                )
                periods, empty = periods[~np.isin(slots, never)], empty[~np.isin(slots, never)]
        if not empty.any():
            return
        runs = np.cumsum(~empty | (np.diff(self.calendar.episodes[periods], prepend=-1) != 0))
        lengths = np.bincount(runs, empty)
        longest = periods[empty & (runs == lengths.argmax())]
        rate = (empty.sum() - longest.size + 1) / (empty.size - longest.size + 2)
        if longest.size >= TELLING and empty.size * rate**longest.size < 1e-3:
            self.warnings.append(
                f"In {self.cells.place}, the {counted(longest.size, self.per)} from "
                f"{times.text(longest[0])} to {times.text(longest[-1])} have no row, and count as "
                "0. If nothing was on sale or recorded then, leave them out with `where`."
            )

    def _on_periods(self, picked: Indices) -> Formulas:
        calendar = self.calendar
        cells = _PeriodCells(self.cells, calendar, picked, self.roles)
        episodes = None if self.formulas.timeline.episodes is None else calendar.episodes
        formulas = Formulas(
            replace(self.scope, cells=cells),
            Timeline(calendar.size, episodes, calendar.times.instant),
            self.formulas.compared,
            {self.time: calendar.times},
        )
        for name in self.query.derive:
            need = self.query.needs.get(name)
            if self.roles.is_by_row(name, cells.amounts, cells.varies):
                formulas.derived[name, False] = self._by_row(name, cells, bool(need and need.flag))
            elif need and need.flag:
                found = formulas.named(name, None)
                numbers = np.where(calendar.count(picked) > 0, found.numbers, 0)
                formulas.derived[name, False] = replace(found, numbers=numbers)
        return formulas

    def _by_row(self, name: str, cells: _PeriodCells, flag: bool) -> Values:
        values, picked = self.formulas.named(name, None), cells.picked

        def fault(period: int) -> ProblemError:
            rows = picked[self.calendar.of_row[picked] == period]
            return values.fault(rows[np.abs(values.numbers[rows]).argmax()])

        if flag:
            return Values(cells.any_of(values.numbers), fault)
        return Values(self.calendar.count(picked, values.numbers[picked]), fault)
