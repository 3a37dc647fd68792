"""Runs of the learned equations under a policy. They give estimates, never bounds."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Columns, Indices, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import evaluate
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.models.pairs import next_expressions
from wmdp_engine.trusted.noise.whole import Noise
from wmdp_engine.trusted.space.grid import Axis

RUNS, MOST_STEPS = 1000, 40


class Runs(NamedTuple):
    """Each array has an entry for every step of every run."""

    visited: Columns
    """The states, and the actions taken."""
    beyond: Columns
    """For each state, where its `next` lay beyond its range."""
    weights: Vector
    """How much each step counts under the criterion. They sum to 1."""


def simulate(
    frame: Frame,
    model: Dynamics,
    noise: Noise,
    fits: Mapping[str, Fit],
    act: Callable[[Indices], Columns],
) -> Runs:
    """From the start states. `act` gives the actions of some cells."""
    rng, grid, beta = np.random.default_rng(0), frame.grid, frame.criterion.beta
    steps = MOST_STEPS if beta == 1 else int(np.clip(3 / (1 - beta), 1, MOST_STEPS))
    classes, equations, fitted = (
        noise.on(grid).cell_classes,
        next_expressions(model),
        estimates(fits),
    )
    laws = [
        block.masses.cumsum(axis=1) + np.arange(len(block.masses))[:, None]
        for block in noise.blocks
    ]
    state, records, beyond = _starts(frame, rng), [], []
    for _ in range(steps):
        cells = np.broadcast_to(grid.locate(state), RUNS)
        env = state | act(cells)
        records.append(dict(env))
        for block, own, law in zip(noise.blocks, noise.block_classes, laws, strict=True):
            at = np.searchsorted(law.ravel(), own[classes[cells]] + rng.random(RUNS))
            env |= {name: points[at % block.size] for name, points in block.points.items()}
        ahead = {
            n: np.broadcast_to(evaluate(each, env | fitted.get(n, {})), RUNS)
            for n, each in equations.items()
        }
        beyond.append(
            {
                a.name: (ahead[a.name] < a.low[0] - a.tolerance)
                | (ahead[a.name] > a.high[-1] + a.tolerance)
                for a in grid.axes
            }
        )
        for axis in grid.axes:
            if not (axis.continuous or axis.name in fits or model.model_errors[axis.name]):
                _require_listed(axis, ahead[axis.name])
        state = {axis.name: landed(axis, ahead[axis.name]) for axis in grid.axes}
    weights = beta ** np.arange(steps)
    # The later half of each run stands for all the steps that follow too.
    weights[steps // 2 :] += (10 * steps if beta == 1 else beta**steps / (1 - beta)) / (
        steps - steps // 2
    )
    visited, left = (
        {name: np.concatenate([each[name] for each in rows]) for name in rows[0]}
        for rows in (records, beyond)
    )
    return Runs(visited, left, np.repeat(weights / weights.sum() / RUNS, RUNS))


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
    if frame.start is None:
        return {
            a.name: rng.uniform(a.low[0], a.high[-1], RUNS)
            if a.continuous
            else rng.choice(a.low, RUNS)
            for a in frame.grid.axes
        }
    places = np.unravel_index(rng.choice(frame.start, RUNS), frame.grid.shape)
    return {axis.name: axis.centres[at] for axis, at in zip(frame.grid.axes, places, strict=True)}
