"""Runs of the learned equations under a policy. They give estimates, never bounds."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Columns, Indices, Mask, Vector
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.criteria import Horizon
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, evaluate
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.models.pairs import next_expressions
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.noise.whole import Noise
from wmdp_engine.trusted.space.grid import Axis

RUNS, MOST_STEPS, MOST_TIMED_STEPS = 1000, 40, 200


class Runs(NamedTuple):
    """Each array has an entry for every step of every run."""

    visited: Columns
    """The states, the actions taken and, under a horizon, the step."""
    weights: Vector
    """How much each step counts under the criterion. They sum to 1."""


class Move(NamedTuple):
    """One step of every run."""

    step: int
    visited: Columns
    ahead: Columns
    """Each state's `next`, as it is written."""
    weights: Vector
    """0 for a run that has stopped, or is yet to start."""


def simulate(
    frame: Frame,
    model: Dynamics,
    noise: Noise,
    fits: Mapping[str, Fit],
    act: Callable[[Indices], Columns],
) -> Runs:
    """From the start states, until they stop. `act` gives the actions of the frame's cells."""
    most = MOST_TIMED_STEPS if isinstance(frame.criterion, Horizon) else MOST_STEPS
    made = list(moves(frame, model, noise, fits, act, most))
    visited = {name: np.concatenate([m.visited[name] for m in made]) for name in made[0].visited}
    # Every run may have stopped at once.
    weights = np.concatenate([move.weights for move in made]) + 1e-100
    return Runs(visited, weights / weights.sum())


def moves(
    frame: Frame,
    model: Dynamics,
    noise: Noise,
    fits: Mapping[str, Fit],
    act: Callable[[Indices], Columns],
    most_steps: int,
) -> Iterator[Move]:
    rng, grid = np.random.default_rng(0), frame.one_step.grid
    classes, equations = noise.on(grid).cell_classes, next_expressions(model)
    laws = [
        block.masses.cumsum(axis=1) + np.arange(len(block.masses))[:, None]
        for block in noise.blocks
    ]
    state, fitted = _starts(frame, rng), estimates(fits)
    timed = isinstance(frame, Staged)
    joins = state.pop(STEP) if timed else np.zeros(RUNS)
    alive, stops, first = np.ones(RUNS, bool), frame.stops, int(joins.min())
    for step, weight in enumerate(_step_weights(frame, first, most_steps), first):
        if isinstance(frame, Staged):
            equations, stops = _equations_at(frame, step), frame.at(step).stops
        cells = np.broadcast_to(grid.locate(state), RUNS)
        env = state | act(cells + timed * step * grid.size)
        visited = env | ({STEP: np.full(RUNS, step)} if timed else {})
        for block, own, law in zip(noise.blocks, noise.block_classes, laws, strict=True):
            at = np.searchsorted(law.ravel(), own[classes[cells]] + rng.random(RUNS))
            env |= {name: points[at % block.size] for name, points in block.points.items()}
        ahead = {
            n: np.broadcast_to(evaluate(each, env | fitted.get(n, {})), RUNS)
            for n, each in equations.items()
        }
        alive &= ~(stops.surely[cells] & (joins <= step)) if stops else True
        moving = alive & (joins <= step)
        for axis, variable in zip(grid.axes, model.state, strict=True):
            if variable.outside == "stop":
                alive &= ~(moving & is_beyond(axis, ahead[axis.name]))
            if not (axis.continuous or axis.name in fits or model.model_errors[axis.name]):
                _require_listed(axis, ahead[axis.name][moving])
        state = {
            a.name: np.where(moving, landed(a, ahead[a.name]), state[a.name]) for a in grid.axes
        }
        yield Move(step, visited, ahead, weight * moving)


def _step_weights(frame: Frame, first: int, most: int) -> Vector:
    beta = frame.criterion.beta
    if isinstance(frame.criterion, Horizon):
        return np.asarray(beta ** np.arange(min(frame.criterion.steps - first, most)))
    steps = most if beta == 1 else int(np.clip(3 / (1 - beta), 1, most))
    weights = beta ** np.arange(steps)
    # The later half of each run stands for all the steps that follow too.
    rest = 10 * steps if beta == 1 else beta**steps / (1 - beta)
    weights[steps // 2 :] += rest / (steps - steps // 2)
    return np.asarray(weights)


def _equations_at(frame: Staged[Any], step: int) -> dict[str, Expression]:
    model = frame.problem.at(step).model
    assert isinstance(model, Dynamics)
    return next_expressions(model)


def is_beyond(axis: Axis, values: Vector) -> Mask:
    low, high = axis.low[0] - axis.tolerance, axis.high[-1] + axis.tolerance
    return np.asarray((values < low) | (values > high))


def estimates(fits: Mapping[str, Fit]) -> dict[str, dict[str, float]]:
    return {name: fit.estimate for name, fit in fits.items()}


def landed(axis: Axis, values: Vector) -> Vector:
    """Where these next values end up on the axis."""
    low, high = axis.low[0], axis.high[-1]
    values = np.nan_to_num(values, nan=low)
    if not axis.continuous:
        return np.asarray(axis.low[axis.locate(values)])
    return np.clip(low + (values - low) % (high - low) if axis.wraps else values, low, high)


def _require_listed(axis: Axis, values: Vector) -> None:
    values = np.clip(values[~np.isnan(values)], axis.low[0], axis.low[-1])
    if (unlisted := ~axis.lists(values)).any():
        raise ProblemError(
            f"model.next.{axis.name} gives a value that '{axis.name}' does not take, such as "
            f"{values[unlisted][0]:.6g}; use round(), floor() or ceil(), or make it continuous"
        )


def _starts(frame: Frame, rng: np.random.Generator) -> Columns:
    """Evenly over the start cells or, if all are, over the ranges."""
    grid = frame.one_step.grid
    if frame.start is None or (frame.start_weights is None and frame.start.size == grid.size):
        first = {} if grid is frame.grid else {STEP: np.zeros(RUNS)}
        return first | {
            a.name: rng.uniform(a.low[0], a.high[-1], RUNS)
            if a.continuous
            else rng.choice(a.low, RUNS)
            for a in grid.axes
        }
    chances = (
        None if frame.start_weights is None else frame.start_weights / frame.start_weights.sum()
    )
    places = np.unravel_index(rng.choice(frame.start, RUNS, p=chances), frame.grid.shape)
    return {axis.name: axis.centres[at] for axis, at in zip(frame.grid.axes, places, strict=True)}
