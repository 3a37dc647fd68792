"""What the search under limits needs of any kind of model: to price, mix and try policies."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from wmdp_engine.measuring.gauges import (
    Posts,
    about,
    keeping,
    priced,
    stated_end,
)
from wmdp_engine.search.evaluation import (
    evaluator,
)
from wmdp_engine.search.limits import Effort, Trial
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.evaluation import policy_end
from wmdp_engine.trusted.bounds.limits import step_weights
from wmdp_engine.trusted.bounds.measures import limited
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.finite.build import IntervalAbstraction
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.rounding import Side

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
        self.guarded = isinstance(model.one_step, LogAbstraction | IntervalAbstraction)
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
