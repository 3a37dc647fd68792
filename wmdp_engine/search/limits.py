"""Finding a cheap policy whose guaranteed measures meet their limits.

A small linear program mixes the policies tried so far, and its multipliers price the next one. A
deterministic policy jumps as the prices change, so the best mixture is then rounded: its policies
share out the cells, and single cells switch while that is cheaper and still meets the limits.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy

from wmdp_engine.trusted.arrays import Indices, Vector

# Until a mixture meets the limits, a limit's unit is priced at these multiples of the cost's.
FORCES = (3.0, 100.0, 1e4, 1e7)
# A guess at the multipliers is tried at these multiples, until a policy meets the limits.
AROUND_A_GUESS = (0.85, 1.2, 1.7, 3.0)
# Of policies that miss the limits by the same amount to this share, the cheapest is kept.
ALIKE = 1e-3
# How many packs of moves a knapsack keeps in hand.
PACKS = 2048


class Trial(NamedTuple):
    points: Vector
    """The policy, with a row for each cell."""
    cost: float
    excess: Vector
    """For each limit, how far the guaranteed end lies beyond it."""

    @property
    def met(self) -> bool:
        return bool((self.excess <= 0).all())


class Effort(NamedTuple):
    prices: int
    """How many multipliers may be tried."""
    switches: int
    """How many policies may be tried in rounding."""
    relaxations: int
    """How many multipliers may be tried for the bound."""
    tolerance: float
    """The share of the limits' cost that is worth another multiplier."""


class Family(Protocol):
    """The policies of one model. Costs and measures are means for one step."""

    def best(self, multipliers: Vector) -> Vector:
        """A good policy for the cost plus these multiples of the measures."""

    def tried(self, points: Vector) -> Trial: ...

    def mixed(self, policies: Vector, shares: Vector) -> Vector:
        """A deterministic policy that acts much as this mixture does."""

    def moves(self) -> list[tuple[Any, ...]]:
        """Each cell with each action that it allows, if there are few enough to try them all."""


class Choice(NamedTuple):
    trial: Trial
    multipliers: Vector
    """What the limits are worth or, if no mixture meets them, which of them stand in the way."""


class _Mixture(NamedTuple):
    shares: Vector
    multipliers: Vector
    value: float


def search_limits(
    family: Family,
    free: Trial,
    units: tuple[float, Vector],
    effort: Effort,
    guess: Vector | None = None,
) -> Choice:
    """`free` is best with no limits. `units` are typical sizes of the cost and of each measure."""
    if free.met:
        return Choice(free, np.zeros(free.excess.size))
    search = _Search(family, [free], *units, effort)
    for factor in AROUND_A_GUESS if guess is not None and guess.any() else ():
        search.price(factor * np.asarray(guess))
        if search.priced[-1][1].met:
            break
    return search.chosen()


@dataclass
class _Search:
    family: Family
    trials: list[Trial]
    cost_unit: float
    units: Vector
    effort: Effort
    known: dict[bytes, Trial] = field(default_factory=dict)
    priced: list[tuple[Vector, Trial]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.known[self.trials[0].points.tobytes()] = self.trials[0]

    def chosen(self) -> Choice:
        self._approach(lambda: self._safest().value <= 0)
        if (cheapest := self._cheapest()) is None:
            return Choice(self._best(), self._safest().multipliers / self.units)
        for _ in range(self.effort.prices):
            new, saved = self.price(cheapest.multipliers), cheapest.value - self.trials[0].cost
            gain = new and cheapest.value - new.cost - cheapest.multipliers @ new.excess
            cheapest = self._cheapest() or cheapest
            if gain is None or gain <= self.effort.tolerance * abs(saved):
                break
        self._approach(lambda: self._best().met, 2)
        self._bisect()
        cheapest = self._cheapest() or cheapest
        self._round(cheapest)
        return Choice(self._best(), cheapest.multipliers)

    def price(self, multipliers: Vector) -> Trial | None:
        """None if the policy is not new."""
        points = self.family.best(multipliers)
        new = points.tobytes() not in self.known
        self.priced.append((multipliers, self._tried(points)))
        self.trials += [self._tried(points)] * new
        return self.trials[-1] if new else None

    def _bisect(self) -> None:
        """The program's prices can stall, as `best` may not see all that a guarantee charges."""
        best = self._best()
        met = [prices for prices, trial in self.priced if trial is best and best.met]
        if not met:
            return
        high = min(met, key=lambda prices: prices @ self.units)
        lower = [p for p, t in self.priced if not t.met and p @ self.units < high @ self.units]
        low = max(lower, key=lambda prices: prices @ self.units, default=high / 16)
        for _ in range(self.effort.prices // 2):
            cheapest, ratio = self._cheapest(), (high @ self.units) / (low @ self.units or 1e-300)
            if cheapest is None or ratio < 1.02 or self._near(cheapest):
                return
            middle = low + (high - low) / (1 + min(ratio, 1e4) ** 0.5)
            self.price(middle)
            low, high = (low, middle) if self.priced[-1][1].met else (middle, high)

    def _near(self, cheapest: _Mixture) -> bool:
        """Whether the best policy is about as cheap as the best mixture."""
        best, saved = self._best(), abs(cheapest.value - self.trials[0].cost)
        return best.met and best.cost <= cheapest.value + self.effort.tolerance * saved

    def _approach(self, done: Callable[[], bool], forces: int = len(FORCES)) -> None:
        """Prices the limits that are missed most, ever higher."""
        for force in FORCES[:forces]:
            for _ in range(1 if self.units.size == 1 else self.effort.prices // 2):
                if done():
                    return
                safest = self._safest()
                self.price(force * self.cost_unit * safest.multipliers / self.units)
                if self._safest().value > safest.value - ALIKE * abs(safest.value):
                    break

    def _tried(self, points: Vector) -> Trial:
        if (key := points.tobytes()) not in self.known:
            self.known[key] = self.family.tried(points)
        return self.known[key]

    def _best(self) -> Trial:
        misses = [(max((t.excess / self.units).max(), 0.0), t) for t in self.known.values()]
        least = min(miss for miss, _ in misses)
        return min((t for miss, t in misses if miss <= least * (1 + ALIKE)), key=lambda t: t.cost)

    def _cheapest(self) -> _Mixture | None:
        """None unless some mixture meets the limits."""
        costs = np.array([each.cost for each in self.trials])
        unit, excess = float(np.ptp(costs)) or 1.0, self._excess()
        ones = np.ones((1, costs.size))
        found = scipy.optimize.linprog(
            (costs - costs.min()) / unit, excess, np.zeros(len(excess)), ones, [1]
        )
        if not found.success:
            return None
        multipliers = np.maximum(-found.ineqlin.marginals, 0.0) * unit / self.units
        return _Mixture(found.x, multipliers, float(found.x @ costs))

    def _safest(self) -> _Mixture:
        """The mixture whose worst excess is least."""
        excess, last = self._excess(), np.append(np.zeros(len(self.trials)), 1.0)
        rows = np.column_stack([excess, -np.ones(len(excess))])
        bounds = [(0, None)] * len(self.trials) + [(None, None)]
        found = scipy.optimize.linprog(last, rows, np.zeros(len(rows)), [1 - last], [1], bounds)
        shares = found.x[:-1]
        return _Mixture(shares, -found.ineqlin.marginals, float((excess @ shares).max()))

    def _excess(self) -> Vector:
        return np.array([np.clip(each.excess / self.units, -1e9, 1e9) for each in self.trials]).T

    def _round(self, cheapest: _Mixture) -> None:
        trials, most = self.trials, len(self.known) + self.effort.switches
        support = [trials[at] for at in np.flatnonzero(cheapest.shares > 1e-9)]
        bold, safe = min(support, key=lambda each: each.cost), self._best()
        pure = [np.array([each is one for each in trials], float) for one in (bold, safe)]
        path = np.array([pure[0], cheapest.shares, pure[1] if safe.met else self._safest().shares])
        used = np.flatnonzero(path.any(axis=0))
        policies = np.array([trials[at].points for at in used])
        cells = np.flatnonzero((policies != policies[0]).any(axis=(0, 2)))
        low, high = 0.0, 2.0
        for _ in range(min(self.effort.switches, 3 + cells.size.bit_length())):
            if self._near(cheapest):
                return
            middle = (low + high) / 2
            shares = np.array([np.interp(middle, (0, 1, 2), each) for each in path.T[used]])
            points = self.family.mixed(policies, shares)
            low, high = (low, middle) if self._tried(points).met else (middle, high)
        moves = {(cell, *action) for cell in cells[:most] for action in policies[:, cell]}
        if len(moves) <= 3 * self.effort.switches:
            self._switch(sorted(moves | set(self.family.moves())), most)

    def _switch(self, moves: list[tuple[Any, ...]], most: int) -> None:
        """Tries each move alone, and then those that would be best together if they added up."""
        best = None
        while best is not self._best():
            best = self._best()
            open_moves = [move for move in moves if tuple(best.points[move[0]]) != move[1:]]
            open_moves = open_moves[: max(most - len(self.known), 0)]
            singles = [self._tried(_moved(best.points, [move])) for move in open_moves]
            for count in (len(singles), 3, 2) if len(singles) > 1 else ():
                chosen = self._packed(best, singles, [move[0] for move in open_moves], count)
                self._tried(_moved(best.points, [open_moves[at] for at in chosen]))

    def _packed(self, base: Trial, singles: list[Trial], cells: list[int], count: int) -> Indices:
        """A knapsack of at most `count` moves, with one for a cell at most."""
        costs = np.array([each.cost - base.cost for each in singles])
        excess = np.array([(each.excess - base.excess) / self.units for each in singles]).T
        return knapsack(costs, excess, -base.excess / self.units, np.array(cells), count)


def knapsack(costs: Vector, excess: Vector, room: Vector, cells: Indices, count: int) -> Indices:
    """The cheapest moves found whose `excess` (limits × moves) fits the room, or none.

    Packs grow cell by cell, and those that are best at the linear program's prices go on. scipy's
    `milp` would serve, but it can print to standard output.
    """
    costs, groups = costs / (np.abs(costs).max() or 1.0), np.unique(cells)[:, None] == cells
    rows = np.vstack([excess, np.ones(cells.size)])
    room = np.append(room, count)
    found = scipy.optimize.linprog(
        costs, np.vstack([rows, groups]), np.append(room, np.ones(len(groups)))
    )
    if not found.success:
        return np.zeros(0, np.int64)
    priced = costs - found.ineqlin.marginals[: len(rows)] @ rows
    packs, scores = np.zeros((1, cells.size), bool), np.zeros(1)
    for moves in map(np.flatnonzero, groups):
        growing = np.flatnonzero(packs.sum(axis=1) < count)
        grown = packs[growing].repeat(moves.size, axis=0)
        grown[np.arange(len(grown)), np.tile(moves, growing.size)] = True
        scores = np.append(scores, scores[growing, None] + priced[moves])
        kept = np.argsort(scores, kind="stable")[:PACKS]
        packs, scores = np.vstack([packs, grown])[kept], scores[kept]
    packs = packs[(packs @ rows.T <= room).all(axis=1)]
    return np.flatnonzero(packs[(packs @ costs).argmin()] if len(packs) else [])


def _moved(points: Vector, moves: list[tuple[Any, ...]]) -> Vector:
    points = points.copy()
    for cell, *action in moves:
        points[cell] = action
    return points
