"""The parts of a plant's witness that are found in the same way at any step of any criterion."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from wmdp_engine.choosing.plant_sizes import dimensions, rungs_for, uncertain
from wmdp_engine.choosing.simulation import Runs
from wmdp_engine.search.plants.interpolation import interpolated
from wmdp_engine.search.plants.surrogate import Greedy, Surrogate, around_nodes
from wmdp_engine.trusted.arrays import Columns, Vector
from wmdp_engine.trusted.bounds.witness import Arrays
from wmdp_engine.trusted.documents.parts import ActionVariable
from wmdp_engine.trusted.errors import ProblemError, Unavailable
from wmdp_engine.trusted.models.dynamics.regularity import Slopes as Constants
from wmdp_engine.trusted.models.pairs import pair_env
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.space.grid import Grid

NOISE_IS_KNOWN = Unavailable("the noise is known, so the shaped bracket is already of second order")


class PlantProposal(NamedTuple):
    witness: Arrays
    estimate: Vector
    learned_estimate: Vector
    warnings: list[str]
    no_slopes: str | None
    """Why the witness has none."""
    grid_share: float
    """An estimate of the bracket's share that would stay if the noise were known."""


def greedy_cells(surrogate: Surrogate, ahead: Vector) -> Greedy:
    """At each cell's centre, among the actions that the whole cell allows."""
    plant = surrogate.plant
    cells = pair_env(plant.grid, Grid(()), "owned_high")
    greedy = surrogate.greedy(ahead, plant.grid.centres(), plant.actions, surrogate.ranged, cells)
    if not (allowed := greedy.allowed | (plant.stops.surely if plant.stops else False)).all():
        raise ProblemError(
            f"model.allowed: no action is allowed at {plant.grid.describe(int(allowed.argmin()))}; "
            "allow one in the whole cell, or set `cells` to put an edge at the limit"
        )
    return greedy


def relaxed_modes(plant: Plant) -> Grid:
    """What stays listed once listed numbers are relaxed to their range."""
    return Grid(tuple(axis for axis in plant.actions.axes if axis.size == 1))


def cell_weights(grid: Grid, runs: Runs) -> Vector:
    cells = np.broadcast_to(grid.locate(runs.visited), runs.weights.shape)
    return np.bincount(cells, runs.weights, grid.size)


def offsets_for(
    grid: Grid, ranged: Sequence[ActionVariable], centres: Vector, weights: Vector, effort: float
) -> Vector:
    """Even near the centre, at the action's step from cell to cell, and then geometric."""
    rungs = rungs_for(len(ranged), centres.shape[0] * centres.shape[1], effort)
    offsets, steps = np.zeros((len(ranged), rungs)), np.arange(1, rungs + 2)
    for index, action in enumerate(ranged):
        table, width = centres[..., index].mean(axis=1).reshape(grid.shape), np.ptp(action.span)
        moves = [
            np.gradient(table, axis=at)
            for at, a in enumerate(grid.axes)
            if a.continuous and a.size > 1
        ]
        typical = sum(float(weights @ np.abs(each).ravel()) for each in moves)
        finest = np.clip(typical, width / 3000, width / (rungs + 1) / 1.5)
        rate = scipy.optimize.brentq(
            lambda b, ratio=width / finest: np.sinh(b * steps[-1]) / np.sinh(b) - ratio,
            1e-6,
            300 / steps[-1],
        )
        offsets[index] = finest * np.sinh(rate * steps[:-1]) / np.sinh(rate)
    return offsets


def has_jumps(plant: Plant) -> bool:
    """Where the equations jump, the plain bracket can beat the shaped one."""
    system = plant.system
    constants = Constants.of(system.model, system.fits, plant.recipe.resolution)
    smooth = [v.name for v in (*system.model.state, *system.model.noise) if v.continuous]
    return dimensions(system.model) < 3 and (
        plant.stops is not None
        or any(np.isinf(constants.cost[n] + constants.kernel[n]) for n in smooth)
    )


def at_nodes(surrogate: Surrogate, actions: Columns) -> Columns:
    """A range's action is the mean over the node's cells; a listed one is one cell's."""
    grid, ranged = surrogate.plant.grid, {action.name for action in surrogate.ranged}
    return {
        name: around_nodes(
            grid,
            values.reshape(grid.shape),
            (lambda a, b: (a + b) / 2) if name in ranged else (lambda _, after: after),
        ).ravel()
        for name, values in actions.items()
    }


def at_centres(grid: Grid, shape: Vector) -> Vector:
    return interpolated(grid.axes, shape, list(grid.centres().values()))


def grid_part(
    surrogate: Surrogate,
    shapes: tuple[Vector, Vector],
    actions: Columns,
    residuals: Vector,
    weights: Vector,
) -> tuple[float, float]:
    """How far the upper residual lies above what the data's part gives, and above the estimate.

    The shapes are those of this step and the next.
    """
    plant, (shape, later) = surrogate.plant, shapes
    env, here = plant.grid.centres() | actions, at_centres(plant.grid, shape)
    robust = plant.majorant(surrogate.alive * later, Side.UPPER)
    grid, whole = (
        float(weights @ np.nan_to_num(residuals - surrogate.q(each, env) + here))
        for each in (robust, surrogate.ahead(later))
    )
    return grid, whole


def grid_share(plant: Plant, parts: Iterable[tuple[float, float]]) -> float:
    """From the `grid_part` of some steps."""
    if not uncertain(plant.system.model):
        return 1.0
    grid, whole = np.sum(list(parts), axis=0)
    return float(np.clip(grid / whole, 0, 1)) if whole > 0 else 1.0
