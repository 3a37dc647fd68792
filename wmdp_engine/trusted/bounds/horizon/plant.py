"""The check of a plant over a horizon: the shaped bracket and the slopes, going backward.

There is a shape v_t for each step, and one for the end. With E[c + β·v_{t+1}] − v_t as the cost of
step t, and the final cost less v_N as the last, a policy's value is its old one less v_t.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds import plant_check
from wmdp_engine.trusted.bounds.bracket import best_of
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.bounds.horizon.anchors import Anchoring, AnchorsWitness
from wmdp_engine.trusted.bounds.horizon.backward import Ranges, joined
from wmdp_engine.trusted.bounds.horizon.formulas import Sums
from wmdp_engine.trusted.bounds.horizon.slopes import StepSlopes, StepSlopesWitness
from wmdp_engine.trusted.bounds.shaped import (
    Bounded,
    mode_gaps,
    residuals_of,
    stops_less,
)
from wmdp_engine.trusted.bounds.sides import Sides
from wmdp_engine.trusted.bounds.witness import Arrays, Parts, SegmentsWitness
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.certificate import Method
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.by_step import final_plant
from wmdp_engine.trusted.models.plants.choices import Choices, Residuals
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.rounding import Side, shifted


class ShapesWitness(NamedTuple):
    shapes: Vector
    """Steps and the end × nodes."""


@dataclass
class PlantHorizonWitness(Arrays):
    """As a `PlantWitness`, with the step as the first axis of each array."""

    PARTS: ClassVar[Parts] = {
        "segments": (SegmentsWitness, ("centres", "offsets")),
        "shaped": (ShapesWitness, ("shapes",)),
        "supplied": (ShapesWitness, ("supplied_shapes",)),
        "slopes": (StepSlopesWitness, ("slope_centres", "slope_offsets", "feedbacks")),
        "anchors": (AnchorsWitness, ("anchors", "anchored_steps")),
    }

    segments: SegmentsWitness
    shaped: ShapesWitness
    supplied: ShapesWitness | None = None
    slopes: StepSlopesWitness | None = None
    anchors: AnchorsWitness | None = None


class Relative:
    """One side of a bound on J − v, at the earliest step that has been backed up so far."""

    def __init__(self, model: Staged[Plant], witness: ShapesWitness, side: Side) -> None:
        self.shapes, self.side = witness.shapes, side
        if self.shapes.ndim != 2 or len(self.shapes) != model.criterion.steps + 1:
            raise WitnessError("the witness needs a shape for each step, and one for the end")
        plant = final_plant(model.first, model.end, model.final_stops)
        idle = {a.name: Interval.point([[a.span[0]]]) for a in plant.system.model.action}
        last = self.shapes[-1]
        self._settle(plant, last, residuals_of(Choices(plant, idle), last, side, 0 * last).costs)

    def back_up(self, step: int, choices: Choices) -> Bounded:
        """Gives the step's backups, with the next step's values."""
        shape, later = self.shapes[step], self.values
        residuals = residuals_of(choices, shape, self.side, self.shapes[step + 1])
        self._settle(choices.plant, shape, best_of(residuals, later, self.side, choices.allowed[1]))
        return Bounded(residuals, later)

    def _settle(self, plant: Plant, shape: Vector, going_on: Vector) -> None:
        stops = stops_less(plant, plant.stops, shape)
        self.going_on = going_on
        self.values: Vector = stops.applied(going_on, self.side) if stops else going_on


def check_plant_horizon(model: Staged[Plant], witness: PlantHorizonWitness) -> Findings:
    """Raises a WitnessError if the witness proves nothing."""
    steps = model.criterion.steps
    if isinstance(model.criterion, Probability):
        raise WitnessError("a probability has no shape")
    if witness.policy.shape != (model.grid.size,) or {len(x) for x in witness.segments} != {steps}:
        raise WitnessError("the policy and its segments are needed for each step")
    backed, modes = _Steps(model, witness), witness.policy.reshape(steps, -1)
    policies = [backed.back_up(step, modes[step]) for step in reversed(range(steps))]
    kept = {name: joined(arrays) for name, arrays in backed.kept.items()}
    by_state: dict[Method, Vector | Unavailable] = {
        "paired": backed.slopes.unavailable or kept["paired"],
        "bracket": kept["bracket"],
    }
    return Findings.of(
        model,
        model.exported(policies[::-1]),
        backed.ranges.costs,
        by_state,
        backed.sums.bounds(),
        Interval(kept["lower"], kept["upper"]),
        kept["least"],
        (kept["lower"], kept["learned"]) if model.supplied else None,
        backed.ranges.by_cell(),
    )


class _Steps:
    def __init__(self, model: Staged[Plant], witness: PlantHorizonWitness) -> None:
        self._anchoring = Anchoring(model, witness.anchors)
        self.model, self.witness = (model := self._anchoring.model), witness
        self.kept: dict[str, list[Vector]] = defaultdict(list)
        self.ranges, self.sums = Ranges(model), Sums(model.final, model.criterion.beta)
        self.slopes = StepSlopes(model, witness.slopes)
        self._low, self._high = (Relative(model, witness.shaped, side) for side in Side)
        if bool(model.supplied) != bool(witness.supplied):
            raise WitnessError("the witness needs shapes for a supplied policy, and no other")
        self._own = [Relative(model, witness.supplied, s) for s in Side] if witness.supplied else []
        self._loss, self._by_slopes = np.zeros((2, model.first.grid.size))

    def back_up(self, step: int, modes: Indices) -> Policy:
        """Keeps the step's figures, and gives its certified policy."""
        plant = self.model.at(step)
        cut = SegmentsWitness(*(each[step] for each in self.witness.segments))
        segments = plant_check.segments_of(plant, cut)
        every = Choices(plant, segments.boxes())
        certified, points = (
            plant_check.learned_choices(plant, segments, modes),
            segments.points(modes),
        )
        low, own = self._low.back_up(step, every), self._high.back_up(step, certified)
        found = Sides.of(plant, self._low.shapes[step], self._low.going_on, self._high.going_on)
        gaps = None
        if self.model.supplied:
            supplied = self.model.supplied(step)
            certified, points = plant_check.supplied_choices(plant, supplied), supplied.exported
            _, own = (each.back_up(step, certified) for each in self._own)
            found = found.beside(self._own[0].shapes[step], *(each.going_on for each in self._own))
        elif segments.modes.size > 1:
            gaps = mode_gaps(low, own, every.allowed[1], segments.modes.size)
        loss = found.loss
        if gaps is not None and not segments.ranged:
            rivals = plant_check.rivals(gaps, modes)
            loss = np.minimum(loss, _added(own.residuals, rivals, self._loss))
        if (worse := self.slopes.back_up(step, certified.boxes, modes, gaps)) is not None:
            # Against listed numbers relaxed to their range, the next step's loss must be against
            # that optimum too. The bracket's is against the listed ones', and may be less.
            relaxed = len(plant.system.layout.ranged) > len(segments.ranged)
            later = self._by_slopes if relaxed else np.minimum(self._by_slopes, self._loss)
            self._by_slopes = _added(own.residuals, worse, later)
        self._loss = loss
        ends = [each.residuals.cost_range for each in (low, own)]
        cheapest, dearest = min(end[0] for end in ends), max(end[1] for end in ends)
        least, most = self._anchoring.add(step)
        self.ranges.add(
            float(shifted(cheapest, -least, Side.LOWER)),
            float(shifted(dearest, most, Side.UPPER)),
            plant.stops,
        )
        self.sums.back_up(
            plant.regularity, plant.stops, plant_check.listed_mask(plant, certified.boxes)
        )
        lower, upper = map(self._anchoring.restored, found.values, Side)
        figures = {"lower": lower, "upper": upper, "least": found.least}
        if found.learned:
            figures["learned"] = self._anchoring.restored(found.learned[1], Side.UPPER)
        for name, array in (figures | {"bracket": loss, "paired": self._by_slopes}).items():
            self.kept[name].append(array)
        return plant.exported(points)


def _added(own: Residuals, disadvantage: Vector, later: Vector) -> Vector:
    """A bound on the loss, from one on π's disadvantage and one on the next step's loss."""
    return np.asarray(replace(own, costs=disadvantage).q(later, Side.UPPER))
