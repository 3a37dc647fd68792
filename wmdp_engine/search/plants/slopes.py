"""Proposing the segments, feedbacks and rounds of the `paired` bound on continuous states."""

from typing import Any

import numpy as np
import scipy

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.slopes import Slopes, has_kink

MOST_ROUNDS, PROGRESS = 80, 0.97
SMOOTHING = 9


def feedbacks_for(slopes: Slopes) -> Vector:
    """The policy's own slope, and the feedback that best cancels a state's effect on the posts."""
    segments, grid, count = slopes.segments, slopes.plant.grid, len(slopes.moved)
    centres = segments.centres.reshape(*grid.shape, *segments.centres.shape[1:])
    own = np.zeros((*segments.centres.shape[:2], count, len(segments.ranged)))
    for index, axis in enumerate(slopes.moved):
        if axis.size > 1:
            along = grid.axes.index(axis)
            moves, widths = (
                scipy.ndimage.uniform_filter1d(
                    np.gradient(each, axis=at), SMOOTHING, at, mode="nearest"
                )
                for each, at in ((centres, along), (axis.centres, 0))
            )
            moves = moves / widths.reshape(-1, *[1] * (centres.ndim - along - 1))
            own[:, :, index] = moves.reshape(segments.centres.shape)
    if not slopes.posts or not count:
        return own[None]
    middle: Any = (..., *[segments.shape[-1] // 2] * len(segments.ranged))
    effects = {
        at: [np.broadcast_to((s.lo + s.hi) / 2, segments.shape)[middle] for s in each]
        for at, each in slopes.posts.items()
    }
    # A post that only a cost reads leaves no trace in the next state, so one try ignores those.
    plant = slopes.plant
    idle = [axis for stage in plant.stages if not stage.states for axis in stage.posts]
    moving = [each for at, each in effects.items() if plant.post_axes[at] not in idle]
    groups = [[*effects.values()], *([moving] if idle and moving else [])]
    tries = [own, *(_cancelling(np.array(group), count) for group in groups)]
    if any(
        map(
            has_kink,
            [plant.system.layout.steady_cost, *(p.expression for p in plant.system.layout.posts)],
        )
    ):
        # Only an exact feedback stays on a kink, and those of limits are whole numbers.
        tries.append(np.round(own))
    # In few digits, so that a bundle packs them small.
    return np.stack(tries).astype(np.float16).astype(float).clip(-6e4, 6e4)


def _cancelling(effects: Vector, count: int) -> Vector:
    """By least squares, from each post's slopes in `count` states and then in the ranges."""
    of_states, of_ranges = np.split(np.moveaxis(effects, (0, 1), (2, 3)), [count], axis=3)
    gram = of_ranges.swapaxes(2, 3) @ of_ranges
    gram += (1e-9 * np.abs(gram).max() + 1e-100) * np.eye(gram.shape[-1])
    return np.asarray(-np.linalg.solve(gram, of_ranges.swapaxes(2, 3) @ of_states).swapaxes(2, 3))


def narrowed(slopes: Slopes, feedbacks: Vector, weights: Vector) -> int:
    """Run rounds until the brackets, weighted by cell, stop shrinking. Gives how many it ran."""
    last = np.inf
    for rounds in range(1, MOST_ROUNDS + 1):
        slopes.narrow(feedbacks)
        width = sum(float(weights @ (high - low)) for low, high in slopes.brackets)
        if not width < PROGRESS * last or not width:
            return rounds
        last = width
    return MOST_ROUNDS
