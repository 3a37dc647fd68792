"""Choosing each step's anchor, where one narrows the bracket."""

import numpy as np

from wmdp_engine.choosing.plant_sizes import uncertain
from wmdp_engine.search.plants.interpolation import interpolated
from wmdp_engine.search.plants.staged_draft import StagedDraft
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.horizon.anchors import AnchorsWitness, anchored, can_anchor
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.staged import model_varies
from wmdp_engine.trusted.rounding import Side

# An anchor widens the value's own interval a little, so it must cut the loss's to this share.
WORTHWHILE = 0.6


def anchors_for(draft: StagedDraft) -> AnchorsWitness | None:
    staged, steps = draft.staged, draft.staged.criterion.steps
    if draft.plant.stops or not uncertain(draft.plant.system.model):
        return None
    varies = model_varies(staged.problem)
    found = [_anchor(draft, step if varies else None) for step in range(steps if varies else 1)]
    posts = np.zeros((len(found), max(len(each) for each, _ in found)))
    for row, (each, _) in zip(posts, found, strict=True):
        row[: len(each)] = each
    used = np.array([worth for _, worth in found])
    copies = 1 if varies else steps
    return AnchorsWitness(posts.repeat(copies, 0), used.repeat(copies)) if used.any() else None


def _anchor(draft: StagedDraft, step: int | None) -> tuple[Vector, bool]:
    """The median of each post at this step or, for None, at any; and whether it is worth using."""
    plant, visited = draft.staged.at(step or 0), draft.runs.visited
    if not any(map(can_anchor, plant.system.layout.parts)):
        return np.zeros(0), False
    times = visited[STEP]
    rows = times >= 0 if step is None else times == np.clip(step, times.min(), times.max())
    taken = draft.at(step or 0).posts({name: x[rows] for name, x in visited.items()})
    posts = [np.nan_to_num(np.broadcast_to(x, rows.sum())) for x in taken]
    anchor = np.array([np.sort(x)[x.size // 2] for x in posts])
    try:
        return anchor, _width(anchored(plant, anchor).plant, posts) < WORTHWHILE * _width(
            plant, posts
        )
    except ProblemError:  # the medians of several posts may be a point that the plant never takes
        return anchor, False


def _width(plant: Plant, posts: list[Vector]) -> float:
    """Of the expected cost of the noise that can be anchored, at the posts that runs took."""
    width = 0.0
    for part, stage in zip(plant.system.layout.parts, plant.noise_stages, strict=True):
        if can_anchor(part):
            spread = np.add(*(stage.majorant(np.zeros(1), side)[..., 0] for side in Side))
            own = [posts[plant.post_axes.index(axis)] for axis in stage.posts]
            width += np.quantile(interpolated(stage.posts, spread, own) if own else spread, 0.9)
    return float(width)
