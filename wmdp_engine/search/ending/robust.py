"""The policy with the best guarantee, and both bounds, from backups alone.

Less slack gives tighter bounds and a slower search. It falls tenfold at a time, until what it
still costs is a small part of the bracket's width.
"""

from dataclasses import dataclass

import numpy as np

from wmdp_engine.search.ending.bracket import Bracket, proof_of
from wmdp_engine.search.ending.learned import likeliest_policy
from wmdp_engine.search.ending.recursion import Recursion
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.ending import advancing, may_enter
from wmdp_engine.trusted.criteria import Eventually
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed
from wmdp_engine.trusted.models.finite.build import IntervalAbstraction
from wmdp_engine.trusted.rounding import Side

# As shares of a value's scale. The last leaves room for an auditor whose last bits differ.
SLACKS = (1e-5, 1e-6, 1e-7, 1e-8, 1e-9)
# On a grid of a continuous state, a probability is no longer narrowed by amounts this small.
NEGLIGIBLE = 1e-5
# A step must end, or get nearer to an end, with this chance under every law.
LEAST_PROGRESS = 1e-9
# Stands for the cost of never ending, as a multiple of the dearest cost that is guaranteed.
CEILING = 1e3


@dataclass
class _Bound:
    recursion: Recursion
    lingers: bool
    """Whether loops favour this side, so that its fixed point must be approached from inside."""
    best: Vector | None
    """The tightest vector that meets the inequality."""
    policy: Indices
    guess: Vector | None = None
    guessed_policy: Indices | None = None
    looping: bool = True
    """Whether it may have a free loop, in which a value that is too loose would stay so."""

    def tighten(self, slack: float, inside: Vector, scale: float) -> None:
        recursion = self.recursion
        if recursion.spent:
            return
        if not (self.lingers and (self.looping or self.best is None)):
            assert self.best is not None
            self._keep(recursion.approach(self.best, slack)[0], slack)
            return
        recursion.forbid_loops()
        self.guess = recursion.approach(inside if self.guess is None else self.guess, -slack)[0]
        self.guessed_policy = recursion.policy
        self.looping = recursion.allow_loops(self.guess, 1e-2 * scale)
        self._keep(recursion.approach(self.guess, slack)[0], slack)

    def _keep(self, v: Vector, slack: float) -> None:
        """Where two vectors meet the inequality, so does the tighter in each cell."""
        recursion = self.recursion
        found = recursion.secured(v, slack)
        if found is None and self.best is not None:
            found = recursion.secured(recursion.descend(self.best, slack), slack)
        if found is not None:
            better = np.True_ if self.best is None else recursion.side * (found - self.best) < 0
            self.best = found if self.best is None else np.where(better, found, self.best)
            self.policy = np.where(better, recursion.policy, self.policy)


def robust_bracket(model: Bracketed, rivals: Mask, own: Mask, choosing: bool) -> Bracket:
    """The lower bound is over `rivals`. The upper is for the best of `own`, or else its worst."""
    if isinstance(model.criterion, Eventually):
        return _probability(model, model.criterion, rivals, own, choosing)
    return _total(model, rivals, own, choosing)


def _probability(
    model: Bracketed, criterion: Eventually, rivals: Mask, own: Mask, choosing: bool
) -> Bracket:
    limits, bounds = criterion.value_range(0.0, 0.0), []
    for side, among, worst in zip(Side, (rivals, own), limits, strict=True):
        recursion = Recursion(model, side, among, choosing, limits)
        trivial = recursion.finish(np.full(model.grid.size, worst))
        bounds.append(_Bound(recursion, worst != criterion.undecided, trivial, recursion.policy))
    lower, upper = bounds
    low, high = _narrowed(model, lower, upper, 1.0, np.ones(model.grid.size, bool))
    assert low is not None
    # Where nothing is guaranteed any action will do, so take a hopeful one. With few data, the
    # best case of every action is sure success, and only the learned model tells them apart.
    free, hopeful = high >= limits[1], (lower if lower.lingers else upper).guessed_policy
    assert hopeful is not None and model.stops is not None
    if choosing and isinstance(model, Abstraction) and (free & ~model.stops.surely).any():
        hopeful = likeliest_policy(model, criterion, own)
    free &= own[np.arange(len(own)), hopeful]
    policy, none = np.where(free, hopeful, upper.policy), np.zeros_like(free)
    short = lower.recursion.cut_short or upper.recursion.cut_short
    return Bracket(proof_of(low), proof_of(high), policy, (low + high) / 2, none, none, short)


def _total(model: Bracketed, rivals: Mask, own: Mask, choosing: bool) -> Bracket:
    size = model.grid.size
    ranks = _trapped(model, rivals).astype(float)
    ending, safe = _sure_to_end(model, own, choosing)
    held = np.where(ending, np.nan, 0.0)
    steps, policy = _steps(model, safe, choosing, held)
    if steps is None or not ending[model.start_cells].all():
        zeros = np.zeros(size)
        unproved = proof_of(zeros, standing=2 * ranks - 1), proof_of(zeros, standing=zeros - 1)
        return Bracket(*unproved, policy, zeros, zeros > 0, ~ending)
    scale = float(np.abs(model.cost_range).max()) or 1.0
    high = _dearest(model, safe, steps, scale)
    ceiling = CEILING * max(float(high.max()), scale) if not ending.all() else np.inf
    inside = np.where(ending, high, ceiling)
    lower, gaining = _lower_total(model, rivals, ranks > 0, inside, ceiling, scale)
    safe = np.where(gaining[:, None] & choosing, model.chosen(policy), safe)
    upper = _Bound(Recursion(model, Side.UPPER, safe, choosing, held=held), False, high, policy)
    low, best = _narrowed(model, lower, upper, scale, ending & ~gaining, inside)
    unproved_below = gaining
    if low is None:
        low, unproved_below = np.zeros(size), np.ones(size, bool)
    taken = model.chosen(upper.policy) if choosing else safe
    going = ending & ~(model.stops.surely if model.stops else np.False_)
    if advancing(model, best, np.flatnonzero(taken & going[:, None])).all():
        high, steps, policy = best, best, upper.policy
    elif (longer := _steps(model, taken, False, held)[0]) is not None:
        high, steps, policy = best, longer, upper.policy
    return Bracket(
        proof_of(low, standing=np.where(ranks > 0, 1.0, -1.0 * unproved_below)),
        proof_of(high, steps=steps, standing=ending - 1.0),
        policy,
        np.where(ending, np.where(gaining, high, (low + high) / 2), np.inf),
        gaining,
        ~ending,
        lower.recursion.cut_short or upper.recursion.cut_short,
    )


def _narrowed(
    model: Bracketed,
    lower: _Bound,
    upper: _Bound,
    scale: float,
    finite: Mask,
    inside: Vector | None = None,
) -> tuple[Vector | None, Vector]:
    """Go down the slacks. The side that lingers starts from the other."""
    first, second = (upper, lower) if lower.lingers else (lower, upper)
    watched = [cells[finite[cells]] for cells in (model.start_cells, np.arange(finite.size))]
    last = np.full(len(watched), np.inf)
    enough = NEGLIGIBLE if model.grid.continuous and inside is None else 0.0
    for share in SLACKS:
        assert first.best is not None and upper.best is not None
        slack = max(share * scale, SLACKS[-1] * float(np.abs(upper.best).max()))
        first.tighten(slack, first.best, scale)
        start = first.best if inside is None else np.where(finite, first.best, inside)
        second.tighten(slack, start, scale)
        if lower.best is None:
            continue
        widths = np.array([(upper.best - lower.best)[at].sum() / max(at.size, 1) for at in watched])
        # Two trivial bounds may only mean that the slack is still too dear.
        opened = widths[0] < 0.99 * scale or inside is not None
        # A tenth of the slack is left, and so about a ninth of what the last round gained.
        settled = (last - widths <= np.maximum(0.2 * widths, 9 * enough)) & (
            slack <= np.maximum(1e-3 * widths, enough)
        )
        # The ends of an interval model's value are its answer, so it takes every slack.
        settled &= not isinstance(model, IntervalAbstraction)
        if opened and (settled | (widths == 0)).all():
            break
        last = widths
    assert upper.best is not None
    return lower.best, upper.best


def _payoffs(model: Bracketed) -> tuple[float, float]:
    """The range of what a run pays as it stops. Beyond a range, that is 0."""
    if (stops := model.stops) is None:
        return 0.0, 0.0
    low, high = (end[stops.possibly] for end in stops.payoff)
    return float(low.min(initial=0.0)), float(high.max(initial=0.0))


def _dearest(model: Bracketed, among: Mask, steps: Vector, scale: float) -> Vector:
    """A first upper bound: each step at the dearest cost, and then the dearest payoff."""
    dearest = model.backups.q(np.zeros(steps.size), Side.UPPER, np.flatnonzero(among)).max(
        initial=0
    )
    return model.stopped(5 * (dearest + scale / 100) * steps + _payoffs(model)[1], Side.UPPER)


def _lower_total(
    model: Bracketed, rivals: Mask, trapped: Mask, inside: Vector, ceiling: float, scale: float
) -> tuple[_Bound, Mask]:
    """With the cells that may reach a loop which gains: their values fall without end."""
    gaining, policy = np.zeros(model.grid.size, bool), rivals.argmax(axis=1)
    going = rivals & ~(trapped | (model.stops.surely if model.stops else False))[:, None]
    held = np.where(trapped, ceiling, np.nan)
    if (model.motion().least_costs[going.ravel()] >= 0).all():
        floor = _payoffs(model)[0]
        recursion = Recursion(model, Side.LOWER, rivals, False, (floor, ceiling), held)
        return _Bound(recursion, True, recursion.finish(np.full(held.size, floor)), policy), gaining
    while True:
        recursion = Recursion(model, Side.LOWER, rivals, False, (-np.inf, ceiling), held)
        slack = SLACKS[0] * scale
        guess, near = recursion.approach(inside, -slack)
        fall = guess - recursion.sweep(guess, -slack)
        if near or not fall.max() > slack / 2:
            return _Bound(recursion, True, None, policy, guess), gaining
        gaining = _leading_to(model, going, gaining | (fall >= fall.max() / 2))
        held = np.where(gaining, 0.0, held)


def _leading_to(model: Bracketed, among: Mask, cells: Mask) -> Mask:
    """These cells, and those from which the rows of the mask may get to them."""
    cells = cells.copy()
    while True:
        rows = np.flatnonzero(among & ~cells[:, None])
        rows = rows[may_enter(model.motion(), cells, rows)]
        if not rows.size:
            return cells
        cells[rows // among.shape[1]] = True


def _trapped(model: Bracketed, among: Mask) -> Mask:
    """The cells from which no policy can end, under any law."""
    trapped = ~model.stops.possibly if model.stops else np.ones(len(among), bool)
    while (rows := np.flatnonzero(among & trapped[:, None])).size:
        leaving = model.motion().extreme(trapped.astype(float), Side.LOWER, rows) < 1
        if not leaving.any():
            break
        trapped[rows[leaving] // among.shape[1]] = False
    return trapped


def _sure_to_end(model: Bracketed, among: Mask, choosing: bool) -> tuple[Mask, Mask]:
    """The cells from which the best, or the worst, policy surely ends, and the rows that stay."""
    motion, alive, safe = model.motion(), np.ones(len(among), bool), among.copy()
    while True:
        ending = model.stops.surely.copy() if model.stops else ~alive
        while (rows := np.flatnonzero(safe & (alive & ~ending)[:, None])).size:
            nearer = np.zeros(among.shape, bool)
            staying = motion.q((~ending).astype(float), Side.UPPER, rows)
            nearer.flat[rows] = staying < 1 - LEAST_PROGRESS
            fresh = nearer.any(axis=1) if choosing else (nearer == among).all(axis=1)
            if not fresh.any():
                break
            ending |= fresh
        if (ending == alive).all():
            return ending, safe
        alive, rows = ending, np.flatnonzero(safe)
        safe.flat[rows] = ~may_enter(motion, ~alive, rows)


def _steps(
    model: Bracketed, among: Mask, choosing: bool, held: Vector
) -> tuple[Vector | None, Indices]:
    """τ, which falls by a quarter in each step, and the policy that it is for."""
    limits, held = (0.0, np.inf), np.where(model.stops.surely if model.stops else False, 0.0, held)
    recursion = Recursion(model, Side.UPPER, among, choosing, limits, held, model.motion())
    steps, near = recursion.approach(np.zeros(held.size), 1.0)
    return recursion.secured(steps, 1.0) if near else None, recursion.policy
