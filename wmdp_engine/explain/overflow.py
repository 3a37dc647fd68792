"""How often the certified policy takes `next` beyond a range that has no `outside`."""

from collections.abc import Iterator, Mapping

import numpy as np

from wmdp_engine.choosing.acting import actor
from wmdp_engine.choosing.simulation import Move, is_beyond, landed, moves
from wmdp_engine.explain.stated import Stated
from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.expressions import Expression, Interval, enclose, evaluate
from wmdp_engine.trusted.models.build import fits_in
from wmdp_engine.trusted.models.dynamics.build import DynamicsAbstraction
from wmdp_engine.trusted.models.pairs import next_expressions
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.plain import PlainPlant
from wmdp_engine.trusted.models.staged import model_varies
from wmdp_engine.trusted.models.stops import stop_conditions
from wmdp_engine.trusted.space.grid import Axis, Grid

WARNED_FROM = 0.005
# A slow drift takes long to reach the end of a range.
MOST_STEPS, MOST_TIMED_STEPS = 400, 2000
ROUNDING = 1e-12


def overflows_of(problem: Problem, claims: Stated) -> dict[str, float]:
    """The share of the steps, for each state that may go beyond its range."""
    model, built, policy = problem.model, claims.model.one_step, claims.found.policy
    built = built.plant if isinstance(built, PlainPlant) else built
    if not (isinstance(model, Dynamics) and isinstance(built, Plant | DynamicsAbstraction)):
        return {}
    variables = *model.state, *model.action, *model.noise, *model.unknowns
    spans = {variable.name: Interval(*map(np.array, variable.span)) for variable in variables}
    unspoken = [
        state
        for state, expression in zip(model.state, next_expressions(model).values(), strict=True)
        for low, high in [enclose(expression, spans)]
        if state.outside is None
        and (model_varies(problem) or not (state.span[0] <= low and high <= state.span[1]))
    ]
    if not unspoken:
        return {}
    noise = built.system.noise if isinstance(built, Plant) else built.backups.noise
    most = MOST_TIMED_STEPS if problem.criterion.steps else MOST_STEPS
    axes = [axis for axis in built.grid.axes if axis.name in {state.name for state in unspoken}]
    ends = [] if model_varies(problem) else list(stop_conditions(model, problem.criterion))
    unpaid = model.final_cost is None and model.final_reward is None
    beyond, total = np.zeros(len(axes)), 1e-100
    for move in moves(claims.model, model, noise, fits_in(built), actor(model, policy), most):
        total += move.weights.sum()
        if unpaid and move.step + 1 == problem.criterion.steps:
            break  # nothing reads the last state
        weights = move.weights
        for condition, _ in ends:
            weights = weights * ~_ends_either_way(condition, move, built.grid)
        beyond += [weights @ _clearly_beyond(axis, move.ahead[axis.name]) for axis in axes]
    return {axis.name: float(each / total) for axis, each in zip(axes, beyond, strict=True)}


def _ends_either_way(condition: Expression, move: Move, grid: Grid) -> Mask:
    """Where a run is over, whether or not the range holds its state back."""
    held = {axis.name: landed(axis, move.ahead[axis.name]) for axis in grid.axes}
    with np.errstate(all="ignore"):
        truths = [np.abs(evaluate(condition, state)) > 0 for state in (held, move.ahead)]
    return np.asarray(truths[0] & truths[1])


def _clearly_beyond(axis: Axis, values: Vector) -> Mask:
    low, high = axis.low[0], axis.high[-1]
    excess = np.abs(values - np.clip(values, low, high))
    return np.asarray(is_beyond(axis, values) & (excess > ROUNDING * max(-low, high)))


def overflow_warnings(overflows: Mapping[str, float]) -> Iterator[str]:
    for name, chance in overflows.items():
        if chance >= WARNED_FROM:
            yield (
                f"under this policy the next '{name}' goes beyond its range in about "
                f"{chance:.1%} of steps, and the bounds are for a plant that stops it there; "
                'widen the range or, if it does saturate, give the state "outside": "saturate"'
            )
