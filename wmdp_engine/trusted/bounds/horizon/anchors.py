"""Taking from each step's cost a function h(w) of the noise alone.

While no run stops and the noise has one law, every policy pays the same E[h], so the loss does not
change. With h the noise's cost at a typical post, the *anchor*, the error in the noise's law
mostly cancels: a battery's bill is uncertain, but what a policy does to it is not.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.expressions import Expression, Interval
from wmdp_engine.trusted.expressions.builder import Builder
from wmdp_engine.trusted.expressions.program import Step
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.layout import Part
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.rounding import Side, shifted, sum_error


class AnchorsWitness(NamedTuple):
    posts: Vector
    """Steps × posts, in the layout's order."""
    used: Vector
    """For each step, whether it has an anchor."""


class Anchored(NamedTuple):
    plant: Plant
    taken: tuple[float, float]
    """Bounds on E[h], as a cost."""


def can_anchor(part: Part) -> bool:
    """Its noise enters the cost alone, and is not `given` a state that a policy might choose."""
    return not part.images and not any(name.startswith("`given") for name in part.posts)


def anchored(plant: Plant, posts: Vector) -> Anchored:
    layout, values = plant.system.layout, iter(posts.tolist())
    if posts.dtype != np.float64 or posts.ndim != 1 or posts.size < len(layout.posts):
        raise WitnessError("an anchor needs a number for each post")
    parts, ends = [], []
    for part, stage in zip(layout.parts, plant.noise_stages, strict=True):
        anchor = {name: next(values) for name in part.posts}
        less = [_negated_at(term, anchor) for term in part.costs if can_anchor(part)]
        parts.append(part._replace(costs=[*part.costs, *less]))
        if less:
            alone = replace(stage, posts=[], costs=less)
            ends.append([alone.majorant(np.zeros(1), side).item() for side in Side])
    # Each row holds upper bounds on E[h] and on E[−h].
    (most, negated), lost = (
        np.sum(ends or [[0.0, 0.0]], axis=0),
        sum_error(len(ends)) * np.abs(ends).sum(),
    )
    system = replace(plant.system, layout=replace(layout, parts=parts))
    return Anchored(replace(plant, system=system), (-float(negated + lost), float(most + lost)))


class Anchoring:
    """A horizon's model less each step's h, and what that takes from each step's value."""

    def __init__(self, model: Staged[Plant], witness: AnchorsWitness | None) -> None:
        self._whole, self._witness = model, witness
        if witness and (model.first.stops or model.final_stops):
            raise WitnessError("runs that stop do not all pay the same noise, so have no anchor")
        if witness and {len(each) for each in witness} != {model.criterion.steps}:
            raise WitnessError("the anchors are needed for each step")
        self._built = lru_cache(1)(lambda step, posts: anchored(model.at(step), np.array(posts)))
        self.model = replace(model, at=lambda step: self.at(step).plant)
        self.total = Interval.point(0.0)
        """Σ β^t·E[h], from the earliest step that has been added."""

    def at(self, step: int) -> Anchored:
        plant = self._whole.at(step)
        if not (self._witness and self._witness.used[step]):
            return Anchored(plant, (0.0, 0.0))
        shared = 0 if plant is self._whole.first else step
        return self._built(shared, tuple(self._witness.posts[step].tolist()))

    def add(self, step: int) -> tuple[float, float]:
        """The step before those so far. Gives its own E[h]."""
        taken, beta = self.at(step).taken, self._whole.criterion.beta
        sides = zip(taken, self.total, Side, strict=True)
        self.total = Interval(
            *(shifted(now, side * beta * later, side) for now, later, side in sides)
        )
        return taken

    def restored(self, values: Vector, side: Side) -> Vector:
        """A bound on the true value, from one on the value less h."""
        return (
            shifted(values, side * self.total[side is Side.UPPER], side)
            if self._witness
            else values
        )


def _negated_at(term: Expression, posts: dict[str, float]) -> Expression:
    build = Builder()

    def apply(step: Step, args: list[int]) -> int:
        if step.op == "name" and step.value in posts:
            return build.number(posts[step.value])
        return build.add(step.op, *args, value=step.value)

    return build.finish(build.add("negative", term.run(apply)), term)
