"""A plant's policies, as the search under limits sees them."""

from dataclasses import replace

import numpy as np

from wmdp_engine.choosing.plant_sizes import uncertain
from wmdp_engine.measuring.gauges import (
    Posts,
    actions_in,
    draft_of,
    priced,
    with_posts,
)
from wmdp_engine.measuring.policies import Policies
from wmdp_engine.search.limits import Effort, Trial
from wmdp_engine.search.plants.grids import Draft
from wmdp_engine.search.plants.proposing import greedy_cells
from wmdp_engine.search.plants.staged_draft import StagedDraft
from wmdp_engine.search.plants.surrogate import actions_of
from wmdp_engine.trusted.arrays import Columns, Vector
from wmdp_engine.trusted.bounds.limits import weights_of
from wmdp_engine.trusted.criteria import Average
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.choices import Choices
from wmdp_engine.trusted.models.plants.supplied import Deployed
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.models.staged import Staged

# With more cells than this over all its steps, a plant gets fewer tries.
SMALL_PLANT = 8000


class OnPlant(Policies):
    """A policy is the value of each action variable in each cell."""

    def __init__(self, case: Case, model: Frame, posts: Posts | None, draft: Draft) -> None:
        super().__init__(case, model, posts)
        self._frame = self.draft = draft
        """The solution at the last multipliers."""
        assert isinstance(model.one_step, Plant)
        self._plant = model.one_step
        self._actions = [action.name for action in self._plant.system.model.action]

    @property
    def effort(self) -> Effort:
        model, small = self.model, self.model.grid.size <= SMALL_PLANT
        prices, switches, relaxations = (10, 6, 3) if small else (7, 3, 2)
        # With a known law and one optimum to bound, the policy's own multipliers are the best.
        one = model.start_weights is not None or model.start_cells.size == 1
        if not uncertain(self._plant.system.model) and (
            one or isinstance(model.criterion, Average)
        ):
            relaxations = 1
        return Effort(prices * len(self.names), switches, relaxations, 0.01)

    def best(self, multipliers: Vector) -> Vector:
        weights = weights_of(self.case.problem.measures, self.named(multipliers))
        draft = self.draft = draft_of(priced(self.case, weights, True, self.posts)[0], self.draft)
        surrogate = draft.surrogate
        if isinstance(draft, StagedDraft):
            greedy = draft.greedy
        else:
            greedy = [greedy_cells(surrogate, surrogate.ahead(draft.solution.shape))]
        steps = [actions_of(each, draft.plant.actions, surrogate.ranged) for each in greedy]
        return np.vstack([np.column_stack([each[n] for n in self._actions]) for each in steps])

    def tried(self, points: Vector) -> Trial:
        """A measure may jump in a post, so the posts must be fine just where this policy goes."""
        self.look_at(self.policy_of(points))
        return super().tried(points)

    def mixed(self, policies: Vector, shares: Vector) -> Vector:
        """Ranges of actions take the weighted mean, where that is allowed."""
        points, model = super().mixed(policies, shares), self._plant.system.model
        ranged = np.array([action.ranged for action in model.action])
        alike = (policies == policies[0])[..., ~ranged].all(axis=(0, 2))
        mean = np.clip(
            np.tensordot(shares, policies, 1), policies.min(axis=0), policies.max(axis=0)
        )
        mean = np.where(alike[:, None] & ranged, mean, points)
        for step, (own, each) in enumerate(
            zip(self._by_step(mean), self._by_step(points), strict=True)
        ):
            plant = self.model.at(step) if isinstance(self.model, Staged) else self._plant
            allowed = Choices(plant, _boxes(own)).allowed[0][:, 0]
            for name in own:
                own[name][~allowed] = each[name][~allowed]
        return mean

    def look_at(self, policy: Policy) -> None:
        assert self.posts is not None
        self.posts = Posts.under(self._frame, policy, self.posts.effort)

    def following(self, model: Frame, points: Vector) -> Frame:
        assert self.posts is not None
        model = with_posts(self.case, model, self.posts)
        steps = [Deployed(_boxes(each), each) for each in self._by_step(points)]
        if isinstance(model, Staged):
            return replace(model, supplied=steps.__getitem__)
        assert isinstance(model, Plant)
        return replace(model, supplied=steps[0])

    def points_of(self, policy: Policy) -> Vector:
        return np.column_stack(list(actions_in(self._plant, policy).values()))

    def policy_of(self, points: Vector) -> Policy:
        policies = [self._plant.exported(each) for each in self._by_step(points)]
        return self.model.exported(policies) if isinstance(self.model, Staged) else policies[0]

    def _by_step(self, points: Vector) -> list[Columns]:
        steps = points.reshape(-1, self._plant.grid.size, len(self._actions))
        return [dict(zip(self._actions, each.T, strict=True)) for each in steps]


def _boxes(actions: Columns) -> dict[str, Interval]:
    return {name: Interval.point(each[:, None]) for name, each in actions.items()}
