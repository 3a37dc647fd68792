"""Refuting a declared drift, and proposing one.

Under a drift r, and for any increasing g, the mean of g(w − r) given the past is at most that of
g(w) under the average law; likewise from below. So over rows that were picked before their noise
was drawn, the excess of the one over the other is at most a martingale. The test holds it against
a Gaussian tail, with the larger of its observed and its expected variance. A censored value counts
on whichever side speaks for the drift, so it does not matter what decided the limit.

g and the rows' thresholds come from the ranks of the same samples. So the chance of a false alarm
is at most `level` in large samples; `benchmarks/doubts.py` measures it in small ones.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from functools import cached_property

import numpy as np

from wmdp_engine.choosing import subsets
from wmdp_engine.choosing.bets import Groups, Series
from wmdp_engine.choosing.subsets import State, Subset
from wmdp_engine.trusted.arrays import Vector

QUARTILES = (0.25, 0.5, 0.75)

_FEWEST_ROWS = 16
# The ranks that each g tells apart. The two halves show a change of spread.
_WINDOWS = ((0.0, 1.0), (0.0, 0.4), (0.6, 1.0))
_ENOUGH_ROWS = 2**17
_STRETCH = 2**11
# Any seed but those that people simulate with.
_SEED = 0x5EED_D1F7


@dataclass(frozen=True)
class Shift:
    """A subset's quartile lies this far above that of all rows."""

    subset: Subset
    quartile: float
    amount: float


class Shifts:
    """How far the law on some subsets of the rows lies from that on them all."""

    def __init__(self, series: Series, states: Sequence[State], level: float) -> None:
        rows = np.arange(series.size)
        self._rows = rows = rows[rows // _STRETCH % -(-rows.size // _ENOUGH_ROWS) == 0]
        self._series = series = series.at(rows)
        self._states = [State(s.name, s.values[rows], s.ordered, s.levels) for s in states]
        self._level, self._groups = level, series.groups
        self._low = series.values + series.whole * np.random.default_rng(_SEED).random(rows.size)
        censored = series.censored
        self._high = self._low if censored is None else np.where(censored, np.inf, self._low)

    def beyond(self, drift: float) -> list[Shift]:
        """The subsets that lie significantly further than `drift` away, the clearest first."""
        found = []
        excesses = list(self._excesses(drift))
        for share, subset in self._subsets:
            hurdle = math.log(len(excesses) / (share * self._level))
            evidence, sign = max((each.evidence(subset), each.sign) for each in excesses)
            if evidence > hurdle:
                found.append((evidence - hurdle, self._shift(subset, sign)))
        return [shift for _, shift in sorted(found, key=lambda each: -each[0])]

    def proposal(self, declared: float = 0.0) -> float:
        """The largest shift in the quartiles of the broad subsets and of those that stand out, or
        more if that would be refuted."""
        broad = [s for _, s in self._subsets if s.rows.size >= self._rows.size // 5]
        seen = [self._shift(subset, sign) for subset in broad for sign in (1, -1)]
        sizes = [abs(shift.amount) for shift in (*seen, *self.beyond(declared))]
        floor = 1e-3 * float(np.ptp(self._low))
        drift = two_digits(max(*sizes, 1.1 * declared, floor))
        while self.beyond(drift):
            drift = two_digits(1.1 * drift)
        return drift

    @cached_property
    def _subsets(self) -> list[tuple[float, Subset]]:
        """Each with its share of the level."""
        series, lag = self._series, subsets.strongest_lag(self._series)
        families = [(0.08, list(subsets.periods(series.size, 2**k))) for k in range(1, 6)]
        families.append((0.15, list(subsets.subsets_after(series, 1))))
        families.append((0.1, list(subsets.subsets_after_runs(series))))
        if lag > 1:  # these shares add up to 0.1 over all the lags that might have been chosen
            families.append((0.1 / (lag * (lag - 1)), list(subsets.subsets_after(series, lag))))
        families += [(0.25 / len(self._states), list(subsets.subsets_at(s))) for s in self._states]
        return [
            (share / len(family), subset)
            for share, family in families
            for subset in family
            if subset.rows.size >= _FEWEST_ROWS
        ]

    def _excesses(self, drift: float) -> Iterator["_Excess"]:
        lowered, raised = self._ranks(self._low - drift), self._ranks(self._high + drift)
        low, high, ceiling = self._ranks(self._low), self._ranks(self._high), self._ceiling(lowered)
        windows: list[tuple[Vector | float, Vector | float]] = [*_WINDOWS]
        if ceiling is not None:
            windows += [(0.0, ceiling), (0.6 * ceiling, ceiling)]
        for ends in windows:
            yield _Excess(1, lowered.clip(*ends), high.clip(*ends), self._groups)
            yield _Excess(-1, raised.clip(*ends), low.clip(*ends), self._groups)

    def _ranks(self, values: Vector) -> Vector:
        """Among the recorded values of the row's class, from 0 to 1."""
        ranks = np.empty(values.size)
        for rows in self._groups.members():
            known, own = np.sort(self._low[rows]), values[rows]
            places = known.searchsorted(own, "left") + known.searchsorted(own, "right")
            ranks[rows] = places / (2 * rows.size)
        return ranks

    def _ceiling(self, ranks: Vector) -> Vector | None:
        """For each row, a rank below which few of its class are censored."""
        if (censored := self._series.censored) is None:
            return None
        ceiling = np.ones(ranks.size)
        for rows in self._groups.members():
            hidden, few = np.sort(ranks[rows[censored[rows]]]), math.isqrt(rows.size) // 2
            ceiling[rows] = hidden[few] if hidden.size > few else 1.0
        return ceiling

    @cached_property
    def _centred(self) -> tuple[Vector, Vector]:
        """Both ends of each value, with the classes laid over each other."""
        centres = self._groups.mean(self._low)
        return self._low - centres, self._high - centres

    @cached_property
    def _whole_quartiles(self) -> list[Vector]:
        return [_quartiles(end) for end in self._centred]

    def _shift(self, subset: Subset, sign: int) -> Shift:
        """The largest in one direction that the censored values leave beyond doubt."""
        own = _quartiles(self._centred[sign < 0][subset.rows])
        gaps = (sign * (own - self._whole_quartiles[sign > 0])).clip(0)
        among_all = replace(subset, rows=self._rows[subset.rows])
        return Shift(among_all, QUARTILES[gaps.argmax()], sign * float(gaps.max()))


class _Excess:
    """A score of the shifted values on a subset, against the same score on all rows."""

    def __init__(self, sign: int, shifted: Vector, plain: Vector, groups: Groups) -> None:
        centres, self.sign, self._groups = groups.mean(plain), sign, groups
        self._shifted, self._plain = sign * (shifted - centres), sign * (plain - centres)
        self._squares = np.bincount(groups.labels, self._plain**2)

    def evidence(self, subset: Subset) -> float:
        """Minus the logarithm of the Gaussian bound on the chance of so large an excess."""
        shifted, labels = self._shifted[subset.rows], self._groups.labels[subset.rows]
        if (total := float(shifted.sum())) <= 1e-9 * shifted.size:
            return 0.0
        sizes = self._groups.sizes
        shares = np.bincount(labels, minlength=sizes.size) / sizes
        observed = shifted @ (shifted - 2 * shares[labels] * self._plain[subset.rows])
        observed += shares**2 @ self._squares
        expected = (shares * (1 - shares)) @ (self._squares * sizes / np.maximum(sizes - 1, 1))
        return total**2 / (2 * float(max(observed, expected, 1e-12)))


def _quartiles(values: Vector) -> Vector:
    return np.asarray(np.quantile(values, QUARTILES, method="inverted_cdf"))


def two_digits(number: float, rounding: str = ROUND_CEILING) -> float:
    """For a number that a patch proposes."""
    return float(Context(2, rounding).create_decimal(f"{number:.9g}"))
