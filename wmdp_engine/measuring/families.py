"""The policies of each kind of model, as the search under limits sees them."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from wmdp_engine.choosing.plant_sizes import uncertain
from wmdp_engine.measuring.gauges import (
    Posts,
    about,
    actions_in,
    draft_of,
    keeping,
    priced,
    stated_end,
    with_posts,
)
from wmdp_engine.search.evaluation import (
    evaluator,
    final_estimate,
    stopped_estimate,
)
from wmdp_engine.search.fixed_point import CALL_WORK
from wmdp_engine.search.limits import Effort, Trial
from wmdp_engine.search.plants.grids import Draft
from wmdp_engine.search.plants.proposing import greedy_cells
from wmdp_engine.search.plants.staged_draft import StagedDraft
from wmdp_engine.search.plants.surrogate import actions_of
from wmdp_engine.search.witness import nominal_solution
from wmdp_engine.trusted.arrays import Columns, Indices, Vector
from wmdp_engine.trusted.bounds.bracket import backed_up
from wmdp_engine.trusted.bounds.evaluation import policy_end
from wmdp_engine.trusted.bounds.limits import step_weights, weights_of
from wmdp_engine.trusted.bounds.measures import limited
from wmdp_engine.trusted.criteria import Average
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed, Frame, Supplied
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.choices import Choices
from wmdp_engine.trusted.models.plants.supplied import Deployed
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.rounding import Side

# Budgets in the unit of `fixed_point`, and the sweeps of a typical evaluation.
ROUNDING_WORK, RELAXING_WORK, SWEEPS = 4e9, 1e9, 60
# With more cells than this over all its steps, a plant gets fewer tries.
SMALL_PLANT = 8000
GOLDEN = (5**0.5 - 1) / 2


class Policies(ABC):
    """`case` has no supplied policy, and `model` has its own cost."""

    def __init__(self, case: Case, model: Frame, posts: Posts | None) -> None:
        self.case, self.model, self.posts = case, keeping(model), posts
        self.names = limited(case.problem)
        self.measures = [case.problem.measures[name] for name in self.names]
        self.sides = [Side(measure.sign) for measure in self.measures]
        self.limits = np.array([measure.limit for measure in self.measures], float)
        self.gauges: list[Frame] = []
        for name in self.names:
            with about(name):
                self.gauges.append(priced(case, {name: 1.0}, False, posts)[0])
        # A log's estimates are poor where it is thin, so there the guarantee is what to lower.
        self.guarded = isinstance(model.one_step, LogAbstraction)
        self.vectors: list[dict[str, Vector]] = []
        """The arrays of the last trial's measures and, if guarded, of its cost."""

    @abstractmethod
    def best(self, multipliers: Vector) -> Vector: ...

    @abstractmethod
    def following(self, model: Frame, points: Vector) -> Frame: ...

    @abstractmethod
    def points_of(self, policy: Policy) -> Vector: ...

    @abstractmethod
    def policy_of(self, points: Vector) -> Policy: ...

    @property
    @abstractmethod
    def effort(self) -> Effort: ...

    def moves(self) -> list[tuple[Any, ...]]:
        return []

    def mixed(self, policies: Vector, shares: Vector) -> Vector:
        """The cells in which they differ go to each policy, by its share."""
        cells, points = (
            np.flatnonzero((policies != policies[0]).any(axis=(0, 2))),
            policies[0].copy(),
        )
        draws = (0.5 + np.arange(cells.size)) / max(cells.size, 1)
        # Discrete states are dealt out evenly. A continuous one needs runs of cells, since the
        # guarantee takes the worst of any neighbours.
        draws = draws if self.model.grid.continuous else (0.5 + GOLDEN * np.arange(cells.size)) % 1
        points[cells] = policies[np.searchsorted(shares.cumsum()[:-1], draws), cells]
        return np.asarray(points)

    def look_at(self, policy: Policy) -> None:
        """Sets `posts` as they are in a trial of this policy."""
        return

    def named(self, multipliers: Vector) -> dict[str, float]:
        return dict(zip(self.names, map(float, multipliers), strict=True))

    def units(self, free: Trial, spread: float) -> tuple[float, Vector]:
        """Typical sizes of the cost, whose range is this wide, and of each measure."""
        sizes = np.maximum(np.abs(free.excess), np.abs(self.limits))
        return max(abs(free.cost), 0.01 * spread) or 1.0, np.where(sizes > 0, sizes, 1.0)

    def tried(self, points: Vector) -> Trial:
        ends, self.vectors = [], []
        for name, gauge, side in zip(self.names, self.gauges, self.sides, strict=True):
            model = self.following(gauge, points)
            with about(name):
                self.vectors.append(evaluator(model).arrays(side))
            ends.append(stated_end(model, self.vectors[-1], side))
        own = self.following(self.model, points)
        if self.guarded:
            self.vectors.append(evaluator(own).arrays(Side.UPPER))
            values = policy_end(own, self.vectors[-1], Side.UPPER).values
        else:
            values = evaluator(own).estimate
        means = (values / step_weights(own))[own.start_cells]
        cost = float(np.average(means, weights=own.start_weights))
        return Trial(points, cost, self.sides * (np.array(ends) - self.limits))


def policies_of(case: Case, model: Frame, posts: Posts | None, draft: Draft | None) -> Policies:
    if draft is not None:
        return OnPlant(case, model, posts, draft)
    return (_ByStep if isinstance(model, Staged) else _OnCells)(case, model, posts)


class _Listed(Policies):
    """A policy is the number of each cell's action."""

    def points_of(self, policy: Policy) -> Vector:
        return policy.table.astype(np.int64)[:, None]

    def policy_of(self, points: Vector) -> Policy:
        return self.model.grid.policy(self.model.actions, points[:, 0])

    def moves(self) -> list[tuple[Any, ...]]:
        model = self.model
        if model.grid.size * (model.actions.size - 1) > self.effort.switches / 2:
            return []
        steps = (
            map(model.at, range(model.criterion.steps)) if isinstance(model, Staged) else [model]
        )
        allowed = [each.allowed_everywhere for each in steps if isinstance(each, Bracketed)]
        return list(zip(*np.nonzero(np.concatenate(allowed)), strict=True))

    @cached_property
    def effort(self) -> Effort:
        first = self.model.one_step
        assert isinstance(first, Bracketed)
        sweeps = self.case.problem.criterion.steps or SWEEPS
        work = sweeps * (first.grid.size * first.backups.row_work + CALL_WORK) * len(self.names)
        switches = int(np.clip(ROUNDING_WORK / work, 8, 150))
        pairs = first.allowed_somewhere.size * first.backups.row_work
        relaxations = int(np.clip(RELAXING_WORK / (sweeps * pairs), 2, 7))
        tolerance = 1e-9 if first.certain else 1e-4
        return Effort(20 + 10 * len(self.names), switches, relaxations, tolerance)


class _OnCells(_Listed):
    model: Abstraction

    def following(self, model: Frame, points: Vector) -> Frame:
        assert isinstance(model, Bracketed)
        return replace(model, supplied=Supplied(model.chosen(points[:, 0]), points[:, 0]))

    def best(self, multipliers: Vector) -> Vector:
        model = self.model
        costs = self._charges(model, Side.UPPER, -1) if self.guarded else model.nominal.costs
        for at in np.flatnonzero(multipliers).tolist():
            gauge, side = self.gauges[at], self.sides[at]
            assert isinstance(gauge, Abstraction)
            costs = costs + multipliers[at] * self._charges(gauge, side, at)
        solution = nominal_solution(model, FiniteModel(model.nominal.transitions, costs))
        return solution.policy.astype(np.int64)[:, None]

    def _charges(self, gauge: Abstraction, side: Side, at: int) -> Vector:
        """Costs under which the learned model gives the last trial its guaranteed end.

        So a pair is also charged for how little is known of it.
        """
        model, v = self.model, self.vectors[at][side.name.lower()]
        allowed = model.allowed_everywhere
        ahead = (model.nominal.transitions @ v).reshape(allowed.shape)
        charges = side * (backed_up(gauge.backups, v, side, allowed) - model.criterion.beta * ahead)
        return np.where(allowed, charges, np.inf)


class _ByStep(_Listed):
    def following(self, model: Frame, points: Vector) -> Frame:
        assert isinstance(model, Staged)
        tables = points.reshape(model.criterion.steps, -1)
        return replace(model, supplied=lambda k: Supplied(model.first.chosen(tables[k]), tables[k]))

    def best(self, multipliers: Vector) -> Vector:
        """Backward, with each measure's guaranteed end beside the cost."""
        parts = [(1.0, self.model, Side.UPPER)]
        parts += [
            each for each in zip(multipliers, self.gauges, self.sides, strict=True) if each[0]
        ]
        staged = [model for _, model, _ in parts if isinstance(model, Staged)]
        later, tables = [final_estimate(model) for model in staged], []
        for step in reversed(range(staged[0].criterion.steps)):
            models = [model.at(step) for model in staged]
            allowed, own = models[0].allowed_everywhere, models[0]
            backed = []
            for model, v, (_, _, side) in zip(models, later, parts, strict=True):
                if model is own and isinstance(own, Abstraction) and not self.guarded:
                    ahead = (own.nominal.transitions @ v).reshape(allowed.shape)
                    q = own.nominal.costs + own.criterion.beta * ahead
                else:
                    q = backed_up(model.backups, v, side, allowed)
                backed.append(np.where(allowed, q, 0.0))
            total = sum(
                weight * side * q for (weight, _, side), q in zip(parts, backed, strict=True)
            )
            table: Indices = np.where(allowed, total, np.inf).argmin(axis=1)
            later = [stopped_estimate(own, q[np.arange(table.size), table]) for q in backed]
            tables.append(table)
        return np.concatenate(tables[::-1]).astype(np.int64)[:, None]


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
