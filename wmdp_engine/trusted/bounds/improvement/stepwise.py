"""The improvement as a sum over the baseline's steps.

Let g(x) = Q^π(x, b) − Q^π(x, π): what it costs to take b's action once, and then go back to π.
Then I = g + β·E[I(x′)] under b, so I is what b pays if each step costs g.

- Where both policies take the same action, g is 0, however little is known of that action.
- If no action matters after its own step, g = E[c(x, b, w) − c(x, π, w)] under one noise, and the
  error in the noise's law mostly cancels. A difference of gains is then the long-run mean of g.
- Otherwise π's own bracket bounds both values of Q^π. That is not for average cost.
"""

import math
from dataclasses import replace

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.bracket import best_of
from wmdp_engine.trusted.bounds.improvement.runs import Run, Sum, difference, intersection
from wmdp_engine.trusted.criteria import Discounted, Endless, Horizon, Probability
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.expressions import Env, Expression, Interval, enclose, gradient
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.by_step import dynamics_at
from wmdp_engine.trusted.models.dynamics.build import DynamicsAbstraction
from wmdp_engine.trusted.models.pairs import as_cost, cost_expression, next_expressions, pair_env
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.sums import chained, size
from wmdp_engine.trusted.models.plants.supplied import Deployed
from wmdp_engine.trusted.models.stops import going_on
from wmdp_engine.trusted.noise.whole import Noise
from wmdp_engine.trusted.rounding import LARGEST_COST, Side, sum_error
from wmdp_engine.trusted.space.grid import Grid

CHUNK_ENTRIES = 2**17


def agreeing(step: int, certified: Run, baseline: Run) -> Mask:
    """The cells in which both surely take one and the same action, or neither acts."""
    built = baseline.at(step)
    if not isinstance(built, Abstraction | Plant):
        return np.zeros(built.grid.size, bool)
    ours, theirs = (_boxes(run, step) for run in (certified, baseline))
    same = [(x.lo == theirs[n].hi) & (x.hi == theirs[n].lo) for n, x in ours.items()]
    return np.asarray(np.all(same, axis=0).ravel() | ~going_on(built.stops, built.grid))


def by_brackets(certified: Run, baseline: Run) -> Sum | None:
    valued = isinstance(baseline.model.criterion, Discounted | Horizon)
    if not (valued and isinstance(baseline.at(0), Abstraction)):
        return None

    def gap(step: int) -> Interval:
        built, later = baseline.at(step), certified.later(step)
        assert isinstance(built, Abstraction)
        theirs, ours = (
            Interval(
                *(best_of(built.backups, v, s, mask) for v, s in zip(later, Side, strict=True))
            )
            for mask in (baseline.listed(step).mask, certified.listed(step).mask)
        )
        same = agreeing(step, certified, baseline)
        return Interval(*(np.where(same, 0.0, end) for end in difference(theirs, ours)))

    return Sum(baseline, [gap(step) for step in baseline.steps])


def noise_paid(problem: Problem, run: Run) -> Noise | None:
    """The noise that the cost reads, if no action matters after its own step."""
    model, built, criterion = problem.model, run.at(0), run.model.criterion
    summed = isinstance(criterion, Endless | Horizon) and not isinstance(criterion, Probability)
    if not (summed and isinstance(built, Plant | DynamicsAbstraction)):
        return None
    assert isinstance(model, Dynamics)
    read: set[str] = set()
    moving = any(model.model_errors.values())  # an error may depend on the action
    for step in run.steps:
        at = dynamics_at(problem, step)
        read |= _cost(at).names
        names = set[str]().union(*(each.names for each in next_expressions(at).values()))
        moving |= any(action.name in names for action in model.action)
    final = model.final_cost is not None or model.final_reward is not None
    if moving and (problem.criterion.steps != 1 or final):
        return None
    noise = (built.system.noise if isinstance(built, Plant) else built.backups.noise).on(built.grid)
    kept = [at for at, block in enumerate(noise.blocks) if block.bins.keys() & read]
    return replace(
        noise,
        blocks=[noise.blocks[at] for at in kept],
        block_classes=[noise.block_classes[at] for at in kept],
    )


def cells_needed(problem: Problem, run: Run) -> Indices:
    """A single step is taken from the start states alone."""
    every = np.arange(run.at(0).grid.size)
    return run.model.start_cells if problem.criterion.steps == 1 else every


def by_same_noise(problem: Problem, certified: Run, baseline: Run) -> Sum | None:
    if (noise := noise_paid(problem, baseline)) is None:
        return None
    needed, width = cells_needed(problem, baseline), max(1, CHUNK_ENTRIES // math.prod(noise.shape))

    def gap(step: int) -> Interval:
        model, grid = dynamics_at(problem, step), baseline.at(step).grid
        same = agreeing(step, certified, baseline)
        low, high = np.where(same, 0.0, -np.inf), np.where(same, 0.0, np.inf)
        whole = pair_env(grid, Grid(()), "high"), _boxes(baseline, step), _boxes(certified, step)
        for law in np.unique(noise.cell_classes[needed]):
            members = needed[(noise.cell_classes[needed] == law) & ~same[needed]]
            for start in range(0, members.size, width):
                cells = members[start : start + width]
                states, theirs, ours = (
                    {n: Interval(x.lo[cells], x.hi[cells]) for n, x in env.items()} for env in whole
                )
                with np.errstate(invalid="ignore", over="ignore"):
                    apart = as_cost(
                        model, _apart(_cost(model), states | noise.bins(), theirs, ours)
                    )
                low[cells] = -_expected(noise, -apart.lo, cells.size, law)
                high[cells] = _expected(noise, apart.hi, cells.size, law)
        return Interval(low, high)

    return Sum(baseline, [gap(step) for step in baseline.steps])


def _apart(cost: Expression, shared: Env, theirs: Env, ours: Env) -> Interval:
    """Holds c(x, b, w) − c(x, π, w) over boxes, for one and the same x and w.

    Three forms do: the plain difference; the mean-value form of the difference in x and w, in
    which equal slopes cancel; and the quotients in the actions, times how far apart those are.
    """
    wide = [name for name, x in shared.items() if name in cost.names and (x.lo < x.hi).any()]
    (first, first_slopes), (second, second_slopes) = (
        gradient(cost, shared | actions, wide) for actions in (theirs, ours)
    )
    centre = shared | {
        name: Interval.point(np.clip(np.nan_to_num(sum(shared[name]) / 2), *shared[name]))
        for name in wide
    }
    slopes = map(difference, first_slopes, second_slopes)
    around = chained(
        difference(*(enclose(cost, centre | each, strict=True) for each in (theirs, ours))),
        zip(slopes, (difference(shared[name], centre[name]) for name in wide), strict=True),
    )
    between = {
        name: Interval(np.minimum(x.lo, theirs[name].lo), np.maximum(x.hi, theirs[name].hi))
        for name, x in ours.items()
    }
    moves = [difference(theirs[name], x) for name, x in ours.items()]
    quotients = gradient(cost, shared | between, list(ours))[1]
    along = chained(Interval.point(0.0), zip(quotients, moves, strict=True))
    return intersection(difference(first, second), around, along)


def _expected(noise: Noise, values: Vector, cells: int, law: int) -> Vector:
    """At least each cell's expectation. It is ∞ where some bin has no bound."""
    g = np.broadcast_to(values, (*noise.shape, cells, 1)).reshape(-1, cells)
    largest = size(Interval(g, g)).max(axis=0)
    bounded = largest < LARGEST_COST
    mean = noise.upper(np.require(np.where(bounded, g, 0.0), requirements=["C", "W"]), law)
    return np.where(bounded, mean + 3 * sum_error(noise.terms) * largest, np.inf)


def _boxes(run: Run, step: int) -> Env:
    """All that the policy may do in each cell."""
    if isinstance(policy := run.policy(step), Deployed):
        return policy.boxes
    return {
        name: Interval(
            np.where(policy.mask, x, np.inf).min(axis=1, keepdims=True),
            np.where(policy.mask, x, -np.inf).max(axis=1, keepdims=True),
        )
        for name, x in run.at(step).actions.centres().items()
    }


def _cost(model: Dynamics) -> Expression:
    cost = cost_expression(model)
    assert cost is not None
    return cost
