"""Which periods the conditions on the time leave open, and which the data cover only in part."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from wmdp_engine.formats import dates
from wmdp_engine.formats.cells import Cells
from wmdp_engine.formats.dates import DAY, HOUR, Times
from wmdp_engine.formats.formulas import Formulas
from wmdp_engine.formats.operands import ORDERINGS
from wmdp_engine.formats.periods.calendar import Calendar
from wmdp_engine.formats.periods.roles import Roles
from wmdp_engine.formats.timeline import Timeline
from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression

# A logger has the same number of rows in at least this share of its periods.
EVEN = 0.9


@dataclass(frozen=True)
class Coverage:
    roles: Roles
    calendar: Calendar
    times: Times
    """Those of the rows."""
    clauses: list[Expression]
    """The conditions of `where` that read the time alone."""

    def open(self) -> Mask:
        """The periods in which the conditions would let some row pass."""
        if not self.clauses:
            return np.ones(self.calendar.size, dtype=bool)
        return self._somewhere(lambda moments: self._passing(self.clauses, moments))

    def partial(self, kept: Mask) -> Mask:
        calendar = self.calendar
        coarse = calendar.per in ("week", "month")
        stamps = self.times.local // DAY * DAY if coarse else self.times.local
        low, high = calendar.extremes(stamps, calendar.rows)
        if not kept.any() or not (low < high).any():  # each row stands for its whole period
            return np.zeros_like(kept)
        if coarse:
            return self._lacking_days(kept, low[calendar.starts], high[calendar.ends - 1])
        # Only a logger's even rows show that a day was cut short. A till's cannot.
        counts, outer = calendar.count(calendar.rows), np.zeros_like(kept)
        outer[calendar.starts] = outer[calendar.ends - 1] = True
        inner = counts[~outer]
        if inner.size < 3 or (inner == np.median(inner)).mean() < EVEN:
            return np.zeros_like(kept)
        return np.asarray(kept & outer & (counts < np.median(inner)))

    def cut_by_the_file(self) -> Mask:
        """Even where `where` leaves such a period out, a later one may look back at it."""
        return replace(self, clauses=self._cyclic).partial(np.ones(self.calendar.size, dtype=bool))

    @property
    def _grain(self) -> int:
        return HOUR if (self.times.local % DAY > 0).any() else DAY

    @property
    def _cyclic(self) -> list[Expression]:
        """The conditions that take the same out of every week."""
        return [each for each in self.clauses if self.roles.uses(each, ("weekday", "hour"))]

    def _somewhere(self, holds: Callable[[Times], Mask]) -> Mask:
        _, first, same = np.unique(self.calendar.numbers, return_index=True, return_inverse=True)
        own, moments = self.calendar.moments(first, self._grain)
        return np.asarray(np.bincount(own, holds(moments))[same] > 0)

    def _due(self, moments: Times) -> Mask:
        """Whether a whole period would cover these moments."""
        weekdays = np.unique(dates.calendar("weekday", self.times.local))
        usual = np.isin(dates.calendar("weekday", moments.local), weekdays)
        return self._passing(self._cyclic, moments) & usual

    def _lacking_days(self, kept: Mask, first_days: Vector, last_days: Vector) -> Mask:
        """The periods that the file's ends, or a range of dates in `where`, cut short."""
        calendar, cyclic, ranges = self.calendar, self._cyclic, (*ORDERINGS, "month")
        limits = [c for c in self.clauses if c not in cyclic and self.roles.uses(c, ranges)]
        partial = self._somewhere(lambda at: self._due(at) & ~self._passing(limits, at))
        ends = np.union1d(calendar.starts, calendar.ends - 1)
        own, moments = calendar.moments(ends, self._grain)
        days, episodes = moments.local // DAY * DAY, calendar.episodes[ends][own]
        covered = (first_days[episodes] <= days) & (days <= last_days[episodes])
        partial[ends] |= np.bincount(own, self._due(moments) & ~covered) > 0
        return partial & kept

    def _passing(self, clauses: list[Expression], moments: Times) -> Mask:
        """Whether a row at each of these moments would pass."""
        scope, time, size = self.roles.scope, self.roles.time, moments.local.size
        # As a word, a moment is neither empty nor a label such as Total.
        columns = scope.cells.table.columns | {time: pa.chunked_array([pa.repeat("?", size)])}
        table = replace(scope.cells.table, columns=columns, size=size)
        cells = Cells(table, scope.cells.place, scope.cells.wanted)
        probe = Formulas(replace(scope, cells=cells), Timeline(size), times={time: moments})
        passing = np.ones(size, dtype=bool)
        for clause in clauses:
            try:
                passing &= probe.values(clause).numbers != 0
            except ProblemError:  # it held for the rows, so it takes the time for a number
                raise ProblemError(
                    f"{clause.place} must also judge the periods that have no row; under `per`, "
                    "compare the time with a date in quotes, as in date >= '2024-01-31'"
                ) from None
        return passing
