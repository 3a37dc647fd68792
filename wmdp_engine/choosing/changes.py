"""Testing a log for a change of plant.

One stretch of the log is compared with the rest at like states and actions, so a change of
controller is not taken for one. Each contrast is held against Bernstein's bound, with a variance
that comes from the same rows. So on a plant that does not change, a test finds something with
probability at most `level` in large samples; `benchmarks/doubts.py` measures it in small ones.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wmdp_engine.choosing.bets import Aspect, Groups, classes_of, numbered
from wmdp_engine.choosing.subsets import Subset, period_of
from wmdp_engine.trusted.arrays import Indices, Vector

_PERIODS = 16
_ROWS_IN_A_CELL = 24
_ENOUGH_ROWS = 2**16
_MOST_ACTIONS = 8


@dataclass(frozen=True)
class Outcome:
    values: Vector
    slope: float
    """The most that its law moves for a unit of distance between continuous states."""
    whole_law: bool = True
    """False if `slope` holds for its mean alone."""


@dataclass(frozen=True)
class Change:
    period: Subset
    index: int
    """Which outcome, or which feature."""
    amount: float
    """How much higher it is in the period than outside."""
    aspect: Aspect = "size"
    like: int | None = None
    """If it shows under one action, a row that takes it."""


def find_change(
    discrete: Indices, places: Vector, actions: Indices, outcomes: Sequence[Outcome], level: float
) -> Change | None:
    """`discrete` numbers each row's discrete state, and `places` holds its continuous ones."""
    count = actions.size
    rows = np.arange(count)
    if count > _ENOUGH_ROWS:
        rows = np.sort(np.random.default_rng(count).choice(count, _ENOUGH_ROWS, replace=False))
    cells = _cells(classes_of([discrete[rows], actions[rows]]), places[rows])
    # A cell's last outcome may be why the run never came back, so it is no fair sample.
    fair = np.ones(rows.size, bool)
    fair[rows.size - 1 - np.unique(cells[::-1], return_index=True)[1]] = False
    fair &= np.bincount(cells)[cells] > 2
    if not fair.any():
        return None
    rows, groups = rows[fair], Groups(numbered(cells[fair]))
    stretches = _Stretches(count)
    distances = sum(
        (np.abs(axis - groups.mean(axis)) for axis in places[rows].T), np.zeros(rows.size)
    )
    visits = stretches.sums(np.ones(rows.size), rows, groups.labels)
    shares = visits / groups.sizes[:, None]
    weights = visits * (1 - shares)
    reach = stretches.sums(distances, rows, groups.labels)
    reach = (1 - shares) * reach + shares * (np.bincount(groups.labels, distances)[:, None] - reach)
    examples = np.empty(groups.sizes.size, np.int64)
    examples[groups.labels] = rows
    likes, parts = zip(*_parts(examples, discrete, places, actions), strict=True)
    members = np.array(parts, dtype=float)
    hurdles = stretches.hurdles(level / (2 * len(outcomes) * len(parts)))

    best, found = 0.0, None
    for index, outcome in enumerate(outcomes):
        size = outcome.values[rows] - groups.mean(outcome.values[rows])
        scores: dict[Aspect, Vector] = {"size": size, "spread": abs(size) - groups.mean(abs(size))}
        for aspect, score in list(scores.items())[: 1 + outcome.whole_law]:
            if (largest := float(np.abs(score).max())) <= 1e-9 * np.abs(outcome.values).max():
                continue
            totals = members @ stretches.sums(score, rows, groups.labels)
            variances = np.bincount(groups.labels, score**2) / (groups.sizes - 1)
            excess = (np.abs(totals) - outcome.slope * (members @ reach)).clip(0)
            margins = _evidence(excess, (members * variances) @ weights, largest) - hurdles
            part, at = np.unravel_index(margins.argmax(), margins.shape)
            if margins[part, at] > best:
                amount = float(totals[part, at] / (members[part] @ weights[:, at]))
                best = margins[part, at]
                found = Change(stretches.period(int(at)), index, amount, aspect, likes[part])
    return found


def find_changed_parameter(residuals: Vector, features: Vector, level: float) -> Change | None:
    """Whether one stretch asks for another value of a parameter. The fit is by least squares."""
    count, rows = residuals.size, np.arange(residuals.size)
    if count < 4 * _PERIODS + len(features):
        return None
    stretches, none = _Stretches(count), np.zeros(count, np.int64)
    hurdles, basis = stretches.hurdles(level / len(features)), _basis(features)

    def summed(values: Vector) -> Vector:
        return np.asarray(stretches.sums(values, rows, none)[0])

    best, found = 0.0, None
    for index, feature in enumerate(features):
        # Only what the other features cannot stand in for speaks of this parameter.
        own = without_fit(feature, np.delete(features, index, axis=0))
        if not (largest := float(np.abs(own * residuals).max())):
            continue
        squares = summed(own**2) + 1e-300
        free = (squares - sum(summed(own * each) ** 2 for each in basis)).clip(1e-9 * squares)
        scatter = summed((own * residuals) ** 2)
        rest = (((own * residuals) ** 2).sum() - scatter) / np.maximum(own @ own - squares, 1e-300)
        variance = np.maximum(np.maximum(scatter / squares, rest), residuals.var())
        totals = summed(own * residuals)
        margins = _evidence(np.abs(totals), variance * free, largest) - hurdles
        if margins[at := int(margins.argmax())] > best:
            best, found = margins[at], Change(stretches.period(at), index, totals[at] / free[at])
    return found


def without_fit(values: Vector, features: Vector) -> Vector:
    """What least squares on the rows of `features` leaves over."""
    basis = _basis(features)
    return np.asarray(values - (basis @ values) @ basis)


def _basis(features: Vector) -> Vector:
    if not len(features):
        return features
    scaled = features / (np.abs(features).max(axis=1, keepdims=True) + 1e-300)
    _, sizes, basis = np.linalg.svd(scaled, full_matrices=False)
    return np.asarray(basis[sizes > 1e-10 * sizes[0]])


def _evidence(excess: Vector, variance: Vector, largest: float) -> Vector:
    return np.asarray(excess**2 / (2 * (variance + largest * excess / 3) + 1e-300))


class _Stretches:
    """Every run of whole periods. One that reaches the end is the same contrast as its rest."""

    def __init__(self, count: int) -> None:
        self._edges = np.unique(np.linspace(0, count, _PERIODS + 1).astype(np.int64))
        self._firsts, self._lasts = np.triu_indices(self._edges.size - 1, 1)

    def period(self, index: int) -> Subset:
        return period_of(self._edges[self._firsts[index]], self._edges[self._lasts[index]])

    def hurdles(self, level: float) -> Vector:
        """Half of the level goes to lasting changes, and there are two directions."""
        lasting = self._firsts == 0
        return np.asarray(np.log(4 * np.where(lasting, lasting.sum(), (~lasting).sum()) / level))

    def sums(self, values: Vector, rows: Indices, labels: Indices) -> Vector:
        """By label and stretch."""
        width = self._edges.size
        places = labels * width + self._edges.searchsorted(rows, "right")
        table = np.bincount(places, values, (labels.max() + 1) * width).reshape(-1, width)
        totals = table.cumsum(axis=1)
        return np.asarray(totals[:, self._lasts] - totals[:, self._firsts])


def _cells(classes: Indices, places: Vector) -> Indices:
    """The classes, cut on each continuous axis."""
    if not (axes := places.shape[1]):
        return classes
    cuts = math.ceil((classes.size / (classes.max() + 1) / _ROWS_IN_A_CELL) ** (1 / axes))
    shares = np.arange(1, cuts) / cuts
    return classes_of([classes, *(np.quantile(x, shares).searchsorted(x) for x in places.T)])


def _parts(
    examples: Indices, discrete: Indices, places: Vector, actions: Indices
) -> Iterator[tuple[int | None, Vector]]:
    """Sets of cells in which a change may go one way, though it cancels over them all."""
    yield None, np.ones(examples.size, bool)
    taken, first = np.unique(actions[examples], return_index=True)
    axes = [discrete[examples], *places[examples].T]
    if taken.size > _MOST_ACTIONS:
        axes.append(actions[examples])
    elif taken.size > 1:
        for action, cell in zip(taken, first, strict=True):
            yield int(examples[cell]), actions[examples] == action
    for axis in axes:
        if (high := axis > axis.mean()).any():
            yield from ((None, high), (None, ~high))
