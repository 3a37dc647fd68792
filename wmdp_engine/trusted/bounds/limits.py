"""Measures as means for one step, and the loss against the policies that meet limits on them.

Turn signs so that each limit reads m ≤ M. Let H be the weight of all steps, so that H·m is a
value. For λ ≥ 0, let L be the value under the cost c + λm, and L* its optimum. Any policy σ, even
one that is randomised or remembers its past, has J^σ = L^σ − λH·m^σ. So if m^σ ≤ B at a state,

    J^σ ≥ L* − λH·B     and     J^π − J^σ ≤ (L^π − L*) + λH·(B − m^π).

The *level* B is M, or π's own guaranteed end where that is higher. So π is always among the
rivals, and so is every policy that meets the limits.

With `start_weights` a limit is on the mean over the start states, so B is π's end plus the room
that its mean leaves. The mean of B is then at least M, and both inequalities hold in the mean.
A rival may exceed B at one state and make up for it at another, so only one λ may serve them all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.evaluation import End
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.criteria import Endless, Horizon
from wmdp_engine.trusted.documents.certificate import Bound
from wmdp_engine.trusted.documents.objective import Measure
from wmdp_engine.trusted.errors import ProblemError, WitnessError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.rounding import Side, shifted, sum_error, up

Status = Literal["met", "missed", "undecided"]
Means = Mapping[str, Interval]
"""Each measure's mean for one step, from each cell."""


class Relaxed(NamedTuple):
    """The check of the problem with its limits priced into the cost."""

    multipliers: Mapping[str, float]
    found: Findings


class Beside(NamedTuple):
    """A supplied policy's own cost, and the cost and the measures of a learned one."""

    own: Interval
    cost: Interval
    means: Means


def step_weights(model: Frame) -> Vector:
    """H for each cell. Under a horizon, it counts the steps that remain."""
    criterion = model.criterion
    if isinstance(criterion, Endless):
        return np.full(model.grid.size, criterion.horizon)
    if not isinstance(criterion, Horizon):
        raise WitnessError("this criterion has no mean for one step")
    remaining = np.cumsum(criterion.discount ** np.arange(criterion.steps))[::-1]
    weights = remaining.repeat(model.grid.size // criterion.steps)
    if model.start_weights is not None and np.ptp(model.start_cells // model.one_step.grid.size):
        raise ProblemError(
            "measures: with `start_weights`, every entry of `start` must have the same `step`"
        )
    return weights


def _lost(model: Frame) -> float:
    """The share by which H, times a sum over the measures, can be off."""
    return float(sum_error(getattr(model.criterion, "steps", 0) + 32))


def per_step(model: Frame, end: End, side: Side) -> Vector:
    mean = end.values / step_weights(model)
    return np.asarray(np.clip(mean + side * _lost(model) * np.abs(mean), *end.cost_range))


def over_starts(model: Frame, means: Interval) -> tuple[float, float]:
    """An interval that holds at every start state or, with weights, for their mean."""
    return 0.0 - model.headline(-means.lo), model.headline(means.hi)


def signed(measure: Measure, means: Interval) -> tuple[Interval, float]:
    """The means and the limit, such that the limit is an upper one."""
    assert measure.limit is not None
    turned = means if measure.sign > 0 else Interval(-means.hi, -means.lo)
    return turned, measure.sign * measure.limit


def status_of(model: Frame, measure: Measure, means: Interval) -> Status | None:
    """A limit is missed if it is so at some start state or, with weights, in the mean."""
    if measure.limit is None:
        return None
    (low, high), limit = signed(measure, means)
    if model.headline(high) <= limit:
        return "met"
    return "missed" if model.headline(low, Side.LOWER) > limit else "undecided"


def weights_of(
    measures: Mapping[str, Measure], multipliers: Mapping[str, float]
) -> dict[str, float]:
    if any(measures[name].limit is None for name in multipliers):
        raise WitnessError("a measure with no limit has a multiplier")
    return {name: measures[name].sign * each for name, each in multipliers.items() if each}


def proves_infeasible(model: Frame, measures: Mapping[str, Measure], relaxed: Relaxed) -> bool:
    """`relaxed` is for the cost λm alone, of which a policy that met the limits has λM at most."""
    weights = weights_of(measures, relaxed.multipliers)
    allowed = _charged(model, [(weight, measures[name].limit) for name, weight in weights.items()])
    return model.headline(shifted(relaxed.found.lower, allowed, Side.LOWER), Side.LOWER) > 0


def under_limits(
    model: Frame,
    measures: Mapping[str, Measure],
    means: Means,
    free: Findings,
    relaxations: Sequence[Relaxed],
    beside: Beside | None,
) -> Findings:
    """`free` is the check with no limits, against whose optimum no loss is smaller."""
    each = [_relaxed(model, measures, means, free.upper, relaxed) for relaxed in relaxations]
    lowers, losses = [free.lower, *(one.lower for one in each)], [free.loss]
    losses += [one.loss for one in each]
    counted = slice(None) if model.start_weights is None else slice(-1, None)
    offers = [bound for one in each for bound in one.bounds]
    least = np.zeros(model.grid.size)
    if beside and all(
        status_of(model, measure, beside.means[name]) == "met"
        for name, measure in measures.items()
        if measure.limit is not None
    ):
        behind = shifted(beside.own.lo, beside.cost.hi, Side.LOWER)
        # With weights, that policy is a rival in the mean alone.
        least += behind if model.start_weights is None else model.headline(behind, Side.LOWER)
    return replace(
        free,
        lower=np.max(lowers[counted], axis=0),
        loss=np.min(losses[counted], axis=0),
        least_loss=np.maximum(least, 0.0),
        bounds=[_best(bound, offers) for bound in free.bounds],
        learned=beside and (beside.cost.lo, beside.cost.hi),
    )


class _Bounds(NamedTuple):
    lower: Vector
    loss: Vector
    bounds: list[Bound]


def _relaxed(
    model: Frame, measures: Mapping[str, Measure], means: Means, upper: Vector, relaxed: Relaxed
) -> _Bounds:
    levels, rooms, found = [], [], relaxed.found
    for name, weight in weights_of(measures, relaxed.multipliers).items():
        (low, high), limit = signed(measures[name], means[name])
        if model.start_weights is None:
            level = np.maximum(high, limit)
        else:
            room = up(max(limit - model.headline(high, Side.LOWER), 0.0))
            level = shifted(high, room, Side.UPPER)
        levels.append((abs(weight), level))
        rooms.append((abs(weight), level - low))
    lower, slack = shifted(found.lower, _charged(model, levels), Side.LOWER), _charged(model, rooms)
    direct = np.maximum(shifted(upper, -lower, Side.UPPER), 0.0)
    bounds = [Bound(method="bracket", loss_bound=model.headline(direct))]
    for bound in found.bounds:
        if bound.method in ("bracket", "paired") and bound.loss_bound is not None:
            total = up(bound.loss_bound + model.headline(slack))
            bounds.append(Bound(method=bound.method, loss_bound=total))
    return _Bounds(lower, np.minimum(direct, up(found.loss + slack)), bounds)


def _charged(model: Frame, terms: Sequence[tuple[float, Vector | float | None]]) -> Vector:
    """At least H·Σ weight·amount."""
    products = [weight * np.asarray(amount, float) for weight, amount in terms]
    total = sum(products) + _lost(model) * sum(np.abs(each) for each in products)
    return np.asarray(step_weights(model) * total)


def _best(bound: Bound, offers: Sequence[Bound]) -> Bound:
    """Relaxations are built on a `reference` where there is one, so their bracket is `exact`."""
    method = "bracket" if bound.method == "exact" else bound.method
    rivals = [bound, *(each for each in offers if each.method == method)]
    best = min(rivals, key=lambda each: np.inf if each.loss_bound is None else each.loss_bound)
    return best.model_copy(update={"method": bound.method})
