"""Choosing the couples of states to keep for the `paired` bound, and finding their values."""

from collections.abc import Sequence

import numpy as np

from wmdp_engine.search.fixed_point import ENTRY_WORK, MAX_WORK, Iteration, Operator
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.horizon.paired import CouplesWitness
from wmdp_engine.trusted.bounds.paired import PairedWitness
from wmdp_engine.trusted.bounds.race import CoupleGraph, Kept, Race
from wmdp_engine.trusted.criteria import Endless
from wmdp_engine.trusted.rounding import Side

# Couples × actions, and branches × bins of noise.
MAX_CHOICES = 5 * 10**6
MAX_ENTRIES = 2 * 10**7
MAX_ROUNDS = 500
# The same, over all the steps of a horizon.
HORIZON_ENTRIES = 10**8


def search_couples(
    criterion: Endless,
    race: Race,
    guess: tuple[Vector, Vector],
    bracket: tuple[Vector, Vector],
    sweeps: int,
    stopped: Mask | None = None,
) -> tuple[PairedWitness | None, bool]:
    """The witness, if the budget allows one, and whether the search was cut short.

    `guess` has the nominal values of π and of its rival, and `bracket` their checked bounds,
    which took this many `sweeps` to find: a slower system affords fewer couples.
    """
    discounted, horizon = criterion.ranks_states, criterion.horizon
    couples = reachable_couples(race, sweeps, whole=not discounted)
    if couples is None:
        return None, False
    ahead = None if stopped is None else Kept(race, couples, stopped)
    graph = CoupleGraph(race, couples, bracket if discounted else None, ahead)
    if not (graph.closed or discounted):
        return None, False
    x, y = np.divmod(couples, race.cells)
    diagonal = np.searchsorted(couples, race.diagonal)
    scale = float(np.ptp(guess[0]) + np.ptp(guess[1]))

    def tolerance(values: Vector, change: Vector) -> float:
        loss = change.max() * horizon + (values[diagonal].max() if discounted else 0.0)
        return max(1e-3 * abs(float(loss)) / horizon, 1e-11 * scale)

    operator = Operator(
        graph,
        Side.UPPER,
        graph.choices,
        criterion.beta,
        graph.closed and not ahead,
        only=graph.only,
    )
    iteration = Iteration(operator)
    values = iteration.settle(guess[0][x] - guess[1][y], tolerance)
    return PairedWitness(couples, values), iteration.capped


def couples_by_step(races: Sequence[Race]) -> CouplesWitness | None:
    """Forward from each step's diagonal, as far as the work budget goes."""
    kept, reached = [], np.zeros((2, 0), np.int64)
    for step, race in enumerate(races):
        bins, actions = len(race.coupling.successors), race.rival.shape[1]
        affordable = HORIZON_ENTRIES / len(races)
        most_couples = min(MAX_CHOICES, affordable / 4) / actions
        most_branches = min(MAX_ENTRIES, affordable) / bins
        diagonal = np.unique(race.diagonal)
        others = _absent(np.unique(race.key(*reached)), diagonal)
        others = _nearest(race, others, most_couples / max(others.size, 1))
        while (branches := race.branches(_joined(diagonal, others))[0]).size > most_branches:
            if not others.size:
                return None
            others = _nearest(race, others, 0.9 * most_branches / branches.size)
        kept.append(step * race.cells**2 + others)
        if step + 1 < len(races):
            steps = race.steps(branches)
            reached = np.stack([steps.x, steps.y])
    return CouplesWitness(np.concatenate(kept))


def reachable_couples(race: Race, sweeps: int, whole: bool = False) -> Indices | None:
    """Outward from the diagonal under any noise, as far as the work budget goes.

    With `whole`, nothing is returned unless that is all the way.
    """
    bins, actions = len(race.coupling.successors), race.rival.shape[1]
    affordable = MAX_WORK / (3 * sweeps)
    most_couples = min(MAX_CHOICES / actions, affordable / (ENTRY_WORK + bins))
    most_branches = MAX_ENTRIES / bins
    kept = branches = np.zeros(0, np.int64)
    frontier = np.unique(race.diagonal)
    for _ in range(MAX_ROUNDS):
        fresh = _absent(race.branches(frontier)[0], branches)
        if branches.size + fresh.size > most_branches:
            share = (most_branches - branches.size) / fresh.size
            return (
                _joined(kept, _nearest(race, frontier, share)) if kept.size and not whole else None
            )
        kept, branches = _joined(kept, frontier), _joined(branches, fresh)
        if not fresh.size:
            break
        steps = race.steps(fresh)
        frontier = _absent(np.unique(race.key(steps.x, steps.y)), kept)
        if frontier.size > max(most_couples - kept.size, 0):
            if whole:
                return None
            frontier = _nearest(race, frontier, (most_couples - kept.size) / frontier.size)
        if not frontier.size:
            break
    return kept


def _absent(keys: Indices, rising: Indices) -> Indices:
    return np.asarray(keys[np.searchsorted(rising, keys) == np.searchsorted(rising, keys, "right")])


def _joined(rising: Indices, others: Indices) -> Indices:
    return np.insert(rising, np.searchsorted(rising, others), others)


def _nearest(race: Race, couples: Indices, share: float) -> Indices:
    """The share of the couples that lies closest to the diagonal."""
    x, y = (
        np.unravel_index(end, race.coupling.boxes.grid_shape)
        for end in np.divmod(couples, race.cells)
    )
    apart = np.abs(np.subtract(x, y)).sum(axis=0)
    return np.sort(couples[np.argsort(apart, kind="stable")[: max(0, int(share * couples.size))]])
