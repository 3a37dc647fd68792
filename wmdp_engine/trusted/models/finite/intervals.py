"""A finite model whose table gives each probability between `lower` and `upper`.

The truth is any law within a row's intervals. For such a law p, any function g and any level λ,

    Σ p·g = λ + Σ p·(g − λ) ≤ λ + Σ upper·(g − λ)⁺ − Σ lower·(λ − g)⁺.

So the backup is a bound whichever level is taken. It is attained at the level down to which the
mass that the lower ends leave over can be poured, from the largest g.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.conventions import RESCALE_WITHIN
from wmdp_engine.trusted.documents.samples import LOWER, UPPER, Samples
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.finite.kernel import Entries, Kernel, Names, kernel_of, listed_in
from wmdp_engine.trusted.models.finite.motion import largest_reached
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.rounding import SMALLEST_NORMAL, Side, backup_error, sum_error, well_up

# Lower ends are added up exactly in units of 10⁻¹², as decimals.
UNITS = 1e12


@dataclass(frozen=True)
class IntervalBackups:
    """Row r has the entries from `starts[r]` to `starts[r + 1]`, none that is known to be 0."""

    discount: float
    starts: Indices
    targets: Indices
    low: Vector
    high: Vector
    costs: Vector
    """Of each entry."""

    @property
    def row_work(self) -> float:
        return 4 * self.targets.size / (self.starts.size - 1)

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        rows, signed = self._listed(rows), side * self.discount * v
        ends = self.starts, self.targets, self.low, self.high, self.costs
        means, sizes = _largest_means(*ends, float(side), signed, rows)
        lost = self._shares[rows] * sizes + backup_error(0, self._cost_sizes[rows], v)
        lost += SMALLEST_NORMAL * (v.any() | (self._cost_sizes[rows] > 0))  # for any underflow
        return np.asarray(side * (means + lost))

    def extreme(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        signed = side * np.asarray(v, float)
        return side * largest_reached(self._short_starts, self.targets, signed, self._listed(rows))

    def by_row(self, combine: np.ufunc, values: Vector) -> Vector:
        """Over each row's entries, and 0 for a row with none."""
        filled, found = np.diff(self.starts) > 0, np.zeros(self.starts.size - 1)
        found[filled] = combine.reduceat(values, self.starts[:-1][filled])
        return found

    def _listed(self, rows: Indices | None) -> Indices:
        return np.arange(self.starts.size - 1) if rows is None else rows.astype(np.int64)

    @cached_property
    def _short_starts(self) -> Indices:
        """Of the type that `largest_reached` is already compiled for."""
        return self.starts.astype(np.uint32)

    @cached_property
    def _shares(self) -> Vector:
        return np.asarray(sum_error(np.diff(self.starts) + 1.0))

    @cached_property
    def _cost_sizes(self) -> Vector:
        return self.by_row(np.maximum, np.abs(self.costs))


@dataclass(frozen=True)
class IntervalMotion(IntervalBackups):
    least_costs: Vector

    @classmethod
    def of(cls, paid: IntervalBackups, states: int) -> "IntervalMotion":
        least = np.maximum(
            paid.q(np.zeros(states), Side.LOWER), paid.by_row(np.minimum, paid.costs)
        )
        return cls(1.0, paid.starts, paid.targets, paid.low, paid.high, 0 * paid.costs, least)


def has_intervals(table: Samples | None) -> bool:
    return table is not None and LOWER in table.columns


def read_intervals(
    table: Samples, names: Names, discount: float, place: str
) -> tuple[Kernel, IntervalBackups]:
    """With a nominal law: the table's `probability`, or else one share of every interval."""
    # Computed ends that should meet may cross by their rounding.
    ends = table.columns[LOWER], table.columns[UPPER]
    low, high = np.minimum(*ends) * table.counts, np.maximum(*ends) * table.counts
    listed = listed_in(table, names, f"{place}.table", low)
    going = ~np.repeat(names.terminal, len(names.actions))
    live = np.flatnonzero(going[listed.row])
    row, low, high = listed.row[live], low[live], high[live]
    _require_ordered(listed, live, table, names, place)
    least, most = (np.bincount(row, end, going.size) for end in (low, high))
    _require_a_law(least, most, listed.available & going, names, place)
    kept = _possible(row, np.minimum(*ends)[live], high, table.counts[live])
    missed = np.where(listed.available & going, np.clip(1.0, least, most), 1.0)
    # Ends that miss 1 by a little stand for the law that they are proportional to.
    low, high = low / np.maximum(least, 1)[row], high / np.minimum(most, 1)[row]
    chance = np.zeros(listed.row.size)
    if "probability" in table.columns:
        chance = table.columns["probability"] * table.counts
    else:
        least, room = (np.bincount(row, each, going.size) for each in (low, high - low))
        share = np.divide(1 - least, room, out=np.zeros(room.size), where=room > 1e-300)
        chance[live] = low + np.clip(share, 0.0, 1.0)[row] * (high - low)
    kernel = kernel_of(replace(listed, chance=chance), "reward" in table.columns, names, place)
    kernel = replace(kernel, sums=np.where(missed == 1, kernel.sums, missed))

    # The margin holds the decimals that were written, and a law whose sum is exactly 1.
    margin = sum_error(np.bincount(row, minlength=going.size))[row]
    loops = np.flatnonzero(~going)
    costs = listed.cost[live] * (-1 if kernel.maximise else 1)
    row, target, low, high, costs = (
        np.append(each[kept], np.broadcast_to(at_an_end, loops.size))
        for each, at_an_end in (
            (row, loops),
            (listed.target[live], loops // len(names.actions)),
            (low * (1 - margin), 1.0),
            (high * (1 + margin), 1.0),
            (costs, 0.0),
        )
    )
    order = np.argsort(row, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(row, minlength=going.size)))
    entries = target[order].astype(np.uint32), low[order], high[order], costs[order]
    return kernel, IntervalBackups(discount, starts, *entries)


def _possible(row: Indices, low: Vector, high: Vector, counts: Indices) -> Mask:
    """Lower ends that sum to 1 leave nothing for a transition whose own is 0.

    One with a tiny upper end stays, since 1 less so little may have been rounded to 1.
    """
    units = np.round(low * UNITS)
    units -= units / UNITS > low
    full = np.bincount(row, units * counts)[row] >= UNITS
    return np.asarray((high > 0) & ~(full & (low == 0) & (high > 1 / UNITS)))


def _require_ordered(
    listed: Entries, live: Indices, table: Samples, names: Names, place: str
) -> None:
    low, high = table.columns[LOWER][live], table.columns[UPPER][live]
    middle = table.columns.get("probability", table.columns[LOWER])[live]
    ordered = (low >= 0) & (low <= well_up(middle)) & (middle <= well_up(high))
    ordered &= high <= 1 + RESCALE_WITHIN
    if not ordered.all():
        at = int(ordered.argmin())
        given = "probability" in table.columns
        raise ProblemError(
            f"{place}: {names.pair(listed.row[live[at]])} leads to state "
            f"{names.states[listed.target[live[at]]]!r} with a probability "
            f"{f'of {middle[at]:.10g}, ' * given}from {low[at]:.10g} to {high[at]:.10g}; make "
            f"0 ≤ `{LOWER}` ≤ {'`probability` ≤ ' * given}`{UPPER}` ≤ 1"
            + ", or rename those two columns if they hold something else"
            * given
        )


def _require_a_law(least: Vector, most: Vector, active: Mask, names: Names, place: str) -> None:
    for end, sums, beyond, limit in (
        (LOWER, least, least - 1, "at most"),
        (UPPER, most, 1 - most, "at least"),
    ):
        if (wrong := active & ~(beyond <= well_up(RESCALE_WITHIN))).any():
            row = int(wrong.argmax())
            raise ProblemError(
                f"{place}: the `{end}` probabilities of {names.pair(row)} sum to "
                f"{sums[row]:.10g}, so no law fits them; make them sum to {limit} 1"
            )


@compiled
def _largest_means(
    starts: Indices,
    targets: Indices,
    low: Vector,
    high: Vector,
    costs: Vector,
    sign: float,
    v: Vector,
    rows: Indices,
) -> tuple[Vector, Vector]:
    """For g = sign·cost + v in each row: the bound, and the total size of its terms."""
    means, sizes, longest = np.zeros(rows.size), np.zeros(rows.size), 0
    for row in rows:
        longest = max(longest, starts[row + 1] - starts[row])
    g, undecided, room = np.empty(longest), np.empty(longest), np.empty(longest)
    for index in range(rows.size):
        begin = starts[rows[index]]
        length, spare, level = starts[rows[index] + 1] - begin, 1.0, 0.0
        for j in range(length):
            g[j] = undecided[j] = sign * costs[begin + j] + v[targets[begin + j]]
            room[j] = high[begin + j] - low[begin + j]
            spare -= low[begin + j]
        # Quickselect: each round keeps the entries on the side of its guess where the mass ends.
        left = length
        while left:
            level, above, equal = undecided[left // 2], 0.0, 0.0
            for j in range(left):
                above += room[j] * (undecided[j] > level)
                equal += room[j] * (undecided[j] == level)
            if above <= spare <= above + equal:
                break
            higher, kept = spare < above, 0
            for j in range(left):
                if undecided[j] > level if higher else undecided[j] < level:
                    undecided[kept], room[kept] = undecided[j], room[j]
                    kept += 1
            left, spare = kept, spare if higher else spare - above - equal
        total, size = level, abs(level)
        for j in range(length):
            term = (g[j] - level) * (high[begin + j] if g[j] > level else low[begin + j])
            total += term
            size += abs(term)
        means[index], sizes[index] = total, size
    return means, sizes
