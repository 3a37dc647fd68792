"""Shrink the Bellman residual, by the method that suits the model."""

import math
import zlib
from collections import Counter

from wmdp_engine.search.nominal.bellman import Bellman
from wmdp_engine.search.nominal.chain import Chain
from wmdp_engine.search.nominal.descent import descend
from wmdp_engine.search.nominal.linear import Equations, Solver
from wmdp_engine.trusted.arrays import Vector

# Undiscounted chains are singular. Each step pulls towards an anchor with this weight instead.
ANCHOR_WEIGHT = 1e-10
_MOST_ROUNDS = 100


def settle(bellman: Bellman, goal: float) -> None:
    """Bring `bellman.radius` within the goal, or as near as it will go."""
    equations = Equations(bellman.rows, bellman.discount, bellman.pinned)
    chain = Chain(bellman.rows, bellman.discount)
    sweep(bellman, chain, goal, patient=False)
    if not (bellman.settled(goal) or equations.banded(bellman.pairs)):
        descend(bellman, goal)
        sweep(bellman, chain, goal, patient=True)
    iterate_policies(bellman, equations, goal)


def sweep(bellman: Bellman, chain: Chain, goal: float, patient: bool) -> None:
    """Modified policy iteration, while the chain mixes fast or, if `patient`, the policy moves."""
    for _ in range(_MOST_ROUNDS):
        if bellman.settled(goal):
            return
        # It is no use to evaluate a policy well while much of it is about to change.
        shrink = max(0.2 * bellman.switches / bellman.states, 1e-5, 0.5 * goal / bellman.span)
        chain.follow(bellman.pairs)
        centre = 0.0 if bellman.pinned else bellman.middle
        step, slow = chain.accumulate(bellman.residual - centre, shrink, patient)
        bellman.move_to(bellman.relative + step)
        if slow and not (patient and bellman.switches):
            return


def iterate_policies(bellman: Bellman, equations: Equations, goal: float) -> None:
    """Policy iteration, as Newton's method on the residual.

    With β = 1 it solves Th − h = weight·(h − anchor) + constant, which is a discounted problem,
    and then moves the anchor to h. Each such round is worth 1/weight sweeps.
    """
    weight = ANCHOR_WEIGHT if bellman.discount == 1 else 0.0
    leak = 1 - bellman.discount + weight
    anchor, anchored_span = bellman.relative, math.inf
    visits: Counter[int] = Counter()
    least, solver = math.inf, None
    while not bellman.settled(goal):
        residual = bellman.residual
        if weight:
            residual = residual - weight * (bellman.relative - anchor)
            if residual.max() - residual.min() <= max(bellman.span / 100, bellman.rounding):
                if bellman.span > 0.9 * anchored_span:
                    return
                anchor, anchored_span, residual = bellman.relative, bellman.span, bellman.residual
        # In exact arithmetic no policy comes back, so one that does shows the rounding floor.
        if bellman.span < 0.9 * least:
            least = bellman.span
            visits.clear()
        policy = zlib.crc32(bellman.pairs.data)
        visits[policy] += 1
        if visits[policy] > 4:
            return
        if solver is None or bellman.switches:
            solver = equations.solver(bellman.pairs, leak)
        step = solver(residual) if bellman.pinned else _centred_step(solver, residual, leak)
        bellman.move_to(bellman.relative + step)


def _centred_step(solver: Solver, residual: Vector, leak: float) -> Vector:
    """The step, less a constant that would swamp its digits."""
    step = solver(residual)
    low, high = step.min(), step.max()
    if abs(low) > 1e3 * (high - low):
        return solver(residual - leak * low)
    return step
