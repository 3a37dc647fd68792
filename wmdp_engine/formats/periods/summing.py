"""Picks the rows with `where`, and gives the formulas on their sums."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from wmdp_engine.formats import dates
from wmdp_engine.formats.clauses import conditions
from wmdp_engine.formats.dates import Times
from wmdp_engine.formats.formulas import Formulas
from wmdp_engine.formats.non_samples import refuse_totals
from wmdp_engine.formats.operands import Values
from wmdp_engine.formats.ordering import check_timed
from wmdp_engine.formats.periods.calendar import Calendar
from wmdp_engine.formats.periods.cells import PeriodCells, comparable
from wmdp_engine.formats.periods.coverage import Coverage
from wmdp_engine.formats.periods.roles import Roles
from wmdp_engine.formats.periods.zeros import is_sparse, suspect_zeros
from wmdp_engine.formats.text import counted, listed, quoted
from wmdp_engine.formats.timeline import Timeline
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression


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


def summed(formulas: Formulas) -> Periods:
    return _Summing(formulas).periods()


class _Summing:
    def __init__(self, formulas: Formulas) -> None:
        self.formulas, self.scope, self.cells = formulas, formulas.scope, formulas.cells
        self.query, self.per = formulas.query, formulas.query.data.per or ""
        self.time = self.cells.require(self.query.data.time or "", "which `time` names")
        self.times = formulas.times_of(self.time)
        if not self.times.dated:
            raise ProblemError(
                f"{self.cells.place}: `per` needs dates, and {quoted(self.query.data.time)} holds "
                "plain numbers; name a column of dates in `time`, or remove `per`. If they are a "
                "spreadsheet's numbers for days, format them as dates and export it again"
            )
        if self.per == "hour" and not (self.times.local % dates.DAY > 0).any():
            raise ProblemError(
                f"{self.cells.place}: {quoted(self.query.data.time)} has no times of day, so rows "
                "cannot be summed by the hour; put them in it or in the next column, or use days"
            )
        self.roles = Roles(self.scope, self.time)
        self.findings: list[str] = []

    def periods(self) -> Periods:
        clauses = conditions(self.query.where) if self.query.where else []
        later = [each for each in clauses if self.roles.needs_sums(each)]
        early = [each for each in clauses if each not in later]
        check_timed(self.formulas, early)
        calendar = self.calendar = self._calendar()
        of_time = [each for each in early if self.roles.reads_time_alone(each)]
        kept = np.ones(calendar.size, dtype=bool)
        coverage = Coverage(self.roles, calendar, self.times, of_time)
        self.sparse = is_sparse(calendar)
        # `rows` pass every condition. `picked` are summed, in the periods that are left out too.
        rows = picked = calendar.rows
        passing, picking = [], []
        for index, clause in enumerate(early):
            values = self.formulas.values(clause)
            rows = rows[self.formulas.checked(values, clause.place, rows) != 0]
            passing.append(passes := np.abs(values.numbers) > 0)
            if clause in of_time:
                shut = ~replace(coverage, clauses=[clause]).open()
                picked = picked[passes[picked] | shut[calendar.of_row[picked]]]
            elif self._decides_whole_periods(clause, values.numbers):
                left_out = calendar.count(calendar.rows, values.numbers[calendar.rows] == 0) > 0
                self._say_left_out(clause, left_out)
                kept &= ~left_out
            else:
                picked = picked[passes[picked]]
                picking.append(index)
        self._check_picked(rows)
        filled = calendar.count(rows) > 0
        kept &= np.isin(calendar.episodes, calendar.episodes[filled]) & (filled | coverage.open())
        for index in picking:
            others = np.all([each for i, each in enumerate(passing) if i != index], axis=0)
            self._say_emptied(early[index], passing[index], others, kept)
        cut_short = coverage.partial(kept)
        if (partial := np.flatnonzero(cut_short)).size:
            kept[partial] = False
            self.findings.append(
                f"the data cover only a part of {counted(partial.size, self.per)}, left out for "
                f"that reason: {listed(partial, 4, calendar.times.text)}."
            )
        self.findings += suspect_zeros(calendar, kept, filled, self.query.data.time or "")
        return Periods(
            self._on_periods(picked, cut_short | coverage.cut_by_the_file()),
            calendar.times,
            np.flatnonzero(kept),
            later,
            self.findings,
        )

    def _calendar(self) -> Calendar:
        episodes = self.formulas.timeline.episodes
        episodes = np.zeros(self.times.instant.size, dtype=int) if episodes is None else episodes
        return Calendar(self.per, self.times, episodes, self.cells.place)

    def _check_picked(self, rows: Indices) -> None:
        if name := self.query.data.episode:
            self.cells.groups(self.cells.require(name, "which `episode` names"), rows)
        refuse_totals(self.formulas, rows)
        files, count = self.cells.origin(rows), self.calendar.starts.size
        if not files.any():
            return
        owners = files * count + self.calendar.episodes[self.calendar.of_row[rows]]
        labels, owners = np.unique(owners, return_inverse=True)
        starts, ends = np.full(labels.size, np.inf), np.full(labels.size, -np.inf)
        np.minimum.at(starts, owners, self.times.local[rows])
        np.maximum.at(ends, owners, self.times.local[rows])
        spans = sorted(zip(labels % count, starts, ends, strict=True))
        for (episode, _, end), (other, start, _) in pairwise(spans):
            if episode == other and start <= end:
                self.findings.append(
                    f"two data sets both cover {dates.iso(start)}, and "
                    "their rows are summed. If the exports overlap, remove the rows that repeat."
                )
                break

    def _decides_whole_periods(self, clause: Expression, numbers: Vector) -> bool:
        """Whether it is about the period, as a holiday is, and not about the row, as a product is.

        The file tells: no period then has both a row that passes and one that fails. A sparse
        till cannot tell, as its periods seldom have two rows.
        """
        if self.sparse and set(self._tested(clause)) - {self.roles.episode}:
            return False
        truth = np.sign(np.abs(numbers))
        values = [truth, *(comparable(self.cells, column) for column in self._tested(clause))]
        return not any(self.calendar.shared(each, self.calendar.rows)[1].any() for each in values)

    def _tested(self, clause: Expression) -> list[int]:
        return sorted({read.column for read in self.scope.reads(clause)} - {self.time})

    def _say_emptied(self, clause: Expression, passes: Mask, others: Mask, kept: Mask) -> None:
        """Among the rows that the other conditions keep, it may be about whole periods."""
        calendar = self.calendar
        rows = calendar.rows[np.broadcast_to(others, passes.shape)[calendar.rows]]
        truth, mixed = calendar.shared(passes * 1.0, rows)
        if not mixed.any() and (emptied := int((kept & (truth == 0)).sum())):
            names = [self.cells.table.header[column] for column in self._tested(clause)]
            self.findings.append(
                f"`where` keeps no row of {counted(emptied, self.per)} by {listed(names)}, and "
                f"those count as 0. To leave a {self.per} out instead, name its date in `where`."
            )

    def _say_left_out(self, clause: Expression, left_out: Mask) -> None:
        names = [self.cells.table.header[column] for column in self._tested(clause)]
        if left_out.any() and names and self.query.data.episode not in names:
            self.findings.append(
                f"{listed(names)} never changes within a {self.per}, so "
                f"`where` leaves out {counted(int(left_out.sum()), 'whole ' + self.per)} by it, "
                "which do not count as 0."
            )

    def _on_periods(self, picked: Indices, partial: Mask) -> Formulas:
        calendar = self.calendar
        cells = PeriodCells(self.cells, calendar, picked, self.roles)
        episodes = None if self.formulas.timeline.episodes is None else calendar.episodes
        formulas = Formulas(
            replace(self.scope, cells=cells),
            # With no time, a part of a period is never looked back at as if it were whole.
            Timeline(calendar.size, episodes, np.where(partial, np.nan, calendar.times.instant)),
            self.formulas.compared,
            {self.time: calendar.times},
        )
        by_row = self.roles.by_row(cells.amounts, cells.varies)
        for name in sorted(self.query.derive, key=lambda name: name not in by_row):
            need = self.query.needs.get(name)
            if name in by_row:
                formulas.derived[name, False] = self._by_row(name, cells, bool(need and need.flag))
            elif need and need.flag:
                found = formulas.named(name, None)
                numbers = np.where(calendar.count(picked) > 0, found.numbers, 0)
                formulas.derived[name, False] = replace(found, numbers=numbers)
        return formulas

    def _by_row(self, name: str, cells: PeriodCells, flag: bool) -> Values:
        values, picked = self.formulas.named(name, None), cells.picked

        def fault(period: int) -> ProblemError:
            rows = picked[self.calendar.of_row[picked] == period]
            return values.fault(rows[np.abs(values.numbers[rows]).argmax()])

        if flag:
            return Values(cells.any_of(values.numbers), fault)
        return Values(self.calendar.count(picked, values.numbers[picked]), fault)
