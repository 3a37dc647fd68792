"""Bounding a policy's cost or one of its measures, with the exhibit that an auditor checks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from wmdp_engine.choosing.simulation import Runs
from wmdp_engine.search.evaluation import evaluator
from wmdp_engine.search.plants.grids import Draft, cuts_of
from wmdp_engine.search.plants.staged_draft import StagedDraft
from wmdp_engine.solving import KEPT_OUTCOMES
from wmdp_engine.solving.plants import KEPT_CELLS
from wmdp_engine.trusted.arrays import Columns, Mask, Vector
from wmdp_engine.trusted.bounds.evaluation import End, policy_end
from wmdp_engine.trusted.bounds.limits import per_step, step_weights
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.archive import Exhibit
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.recipe import PlantRecipe, Pricing
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Interval, evaluate
from wmdp_engine.trusted.models.abstraction import Bracketed, Frame
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.priced import Case, Weights
from wmdp_engine.trusted.models.repriced import place_of
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.models.whole import staged_plant
from wmdp_engine.trusted.rounding import Side

# A measure often jumps in a post, so with one state its posts stay fine however few the cells.
LEAST_POSTS = 300


class Reading(NamedTuple):
    """For each cell. The ends are padded, as all that a certificate states."""

    values: Interval
    means: Interval
    """The same, for one step."""
    estimate: Vector
    step_range: tuple[float, float]
    exhibit: Exhibit


@dataclass(frozen=True)
class Posts:
    """Where a plant's closed loop goes, so that the posts of any cost can be fine there."""

    runs: Runs
    effort: float
    share: float
    """What one step may take of the effort."""

    @classmethod
    def under(cls, draft: Draft, policy: Policy, effort: float) -> "Posts":
        return cls(draft.runs_under(actions_in(draft.plant, policy)), effort, draft.share_of_effort)

    def cuts(self, model: Frame) -> dict[str, list[float]]:
        """A step of a horizon gets its own if its posts have other ranges."""
        first = model.one_step
        assert isinstance(first, Plant)
        found = self._cuts(first, slice(None))
        if isinstance(model, Staged):
            steps, ranges = self.runs.visited[STEP], _ranges(first)
            for step in range(1, model.criterion.steps):
                if _ranges(plant := model.at(step)) != ranges:
                    own = self._cuts(plant, steps == np.clip(step, steps.min(), steps.max()))
                    found |= {f"{step}:{number}": cuts for number, cuts in own.items()}
        return found

    def _cuts(self, plant: Plant, rows: Mask | slice) -> dict[str, list[float]]:
        visited = {name: each[rows] for name, each in self.runs.visited.items()}
        posts = [
            evaluate(post.expression, visited | (post.fit.estimate if post.fit else {}))
            for post in plant.system.layout.posts
        ]
        axes = [axis for axis in plant.grid.axes if axis.continuous]
        cells = {axis.name: max(axis.size, LEAST_POSTS * (len(axes) == 1)) for axis in axes}
        return cuts_of(
            plant, posts, self.runs.weights[rows] + 1e-12, cells, self.effort * self.share
        )


def _ranges(plant: Plant) -> list[Any]:
    return [
        post.axis and (post.axis.low[0], post.axis.high[-1]) for post in plant.system.layout.posts
    ]


def actions_in(plant: Plant, policy: Policy) -> Columns:
    """For each cell, as numbers."""
    found = {}
    for action in plant.system.model.action:
        labels = [each[action.name] for each in policy.actions]
        held = [action.names.index(each) for each in labels] if action.names else labels
        found[action.name] = np.array(held, float)[policy.table]
    return found


def priced(
    case: Case, weights: Weights, own: bool, posts: Posts | None
) -> tuple[Frame, PlantRecipe | None]:
    """`Case.priced`, and for a plant the posts that were chosen for that cost."""
    if case.recipe.plant is None or posts is None:
        return keeping(case.priced(weights, own)), None
    changes = {"posts": {}, "formulas": False, "jumps_inside": True}
    bare = case.recipe.plant.model_copy(update=changes | ({} if own else {"relaxed": False}))
    model = with_posts(case, case.on(bare).priced(weights, own), posts)
    assert isinstance(model.one_step, Plant)
    return model, model.one_step.recipe.plant


def with_posts(case: Case, model: Frame, posts: Posts) -> Frame:
    first = model.one_step
    assert isinstance(first, Plant) and first.recipe.plant is not None
    chosen = first.recipe.plant.model_copy(update={"posts": posts.cuts(model)})
    first = replace(first, recipe=case.on(chosen).recipe)
    if not isinstance(model, Staged):
        return first
    kept = max(1, KEPT_CELLS // max(first.grid.size, 200))
    return staged_plant(model.problem, case.tables, first, kept)


def draft_of(model: Frame, last: Draft | None) -> Draft:
    if isinstance(model, Staged):
        return StagedDraft.over(model)
    assert isinstance(model, Plant)
    return Draft.of(model, last)


def keeping(model: Frame) -> Frame:
    """There are many passes over a horizon's steps, so their models are kept if they fit."""
    if not isinstance(model, Staged) or isinstance(model.first, Plant):
        return model
    size = model.first.allowed_somewhere.size * model.first.backups.row_work
    kept = lru_cache(max(1, int(KEPT_OUTCOMES // (size + 1))))
    return replace(model, at=kept(model.at), supplied=model.supplied and kept(model.supplied))


@contextmanager
def about(measure: str) -> Iterator[None]:
    """A measure is built as a cost, but its mistakes are its own."""
    try:
        yield
    except ProblemError as error:
        raise type(error)(error.detail.replace("model.cost", place_of(measure))) from None


def read_measure(case: Case, name: str, posts: Posts | None) -> Reading:
    """Under the case's supplied policy."""
    with about(name):
        return _read(*priced(case, {name: 1.0}, False, posts))


def read_cost(case: Case, posts: Posts | None) -> Reading:
    return _read(*priced(case, {}, True, posts))


def _read(model: Frame, plant: PlantRecipe | None) -> Reading:
    search = evaluator(model)
    sides = [search.arrays(side) for side in Side]
    ends = [policy_end(model, arrays, side) for arrays, side in zip(sides, Side, strict=True)]
    pads = [side * _pad(model, sides[at], ends[at]) for at, side in enumerate(Side)]
    steps, both = step_weights(model), list(zip(ends, Side, pads, strict=True))
    return Reading(
        Interval(*(end.values + pad * steps for end, _, pad in both)),
        Interval(*(per_step(model, end, side) + pad for end, side, pad in both)),
        search.estimate,
        ends[0].cost_range,
        Exhibit(Pricing(plant=plant), sides[0] | sides[1]),
    )


def stated_end(model: Frame, arrays: Mapping[str, Vector], side: Side) -> float:
    """The end that a certificate would state over the start states."""
    end = policy_end(model, arrays, side)
    means = per_step(model, end, side) + side * _pad(model, arrays, end)
    return side * model.headline(side * within(means, end.cost_range))


def within(means: Vector, ends: tuple[float, float]) -> Vector:
    """Padding stops at the end of a measure's range, if that is whole and so has no rounding."""
    least, most = (
        end if end % 1 == 0 else side * np.inf for end, side in zip(ends, Side, strict=True)
    )
    return np.asarray(np.clip(means, least, most))


def _pad(model: Frame, arrays: Mapping[str, Vector], end: End) -> float:
    """For one step: what an auditor's last bits can move. An end of exactly 0 has no last bits."""
    size = float(np.abs(end.values / step_weights(model)).max())
    spread = float(sum(np.ptp(each) for each in arrays.values())) if arrays else np.ptp(end.values)
    if isinstance(model.one_step, Bracketed) and model.one_step.certain:
        return float(1e-13 * spread + 1e-12 * size)
    return float(1e-10 * spread + 1e-9 * size + 1e-10 * np.ptp(end.cost_range) * (size > 0))
