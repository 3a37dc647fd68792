"""The shaped `bracket` of a plant's total cost.

Along a run that ends, the terms in v of the residuals telescope. So with the residuals as costs,
and −v as what a run pays where it stops, each policy that ends has its old value less v.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.ending import EndingWitness, check_ending
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.bounds.shaped import residuals_of, stops_less, with_shape
from wmdp_engine.trusted.bounds.witness import Parts
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.plants.plain import PlainPlant
from wmdp_engine.trusted.rounding import Side


class Shape(NamedTuple):
    nodes: Vector
    """v."""


@dataclass
class ShapedEnding(EndingWitness):
    """Its proofs are of J − v."""

    PARTS: ClassVar[Parts] = EndingWitness.PARTS | {"shape": (Shape, ("shape",))}

    shape: Shape | None = None


def shaped_view(view: PlainPlant, shape: Vector) -> PlainPlant:
    """What a run pays in a cell that surely stops is charged to the step that leads there."""
    stops, needed = stops_less(view.plant, view.stops, shape), view.choices.needed.ravel()
    assert stops is not None
    low, high = (
        replace(
            view.backups, costs=Interval.point(residuals_of(view.choices, shape, side).costs)
        ).q(np.where(stops.surely, paid, 0.0), side)
        for side, paid in zip(Side, stops.payoff, strict=True)
    )
    payoff = Interval(*(np.where(stops.surely, 0.0, paid) for paid in stops.payoff))
    cheapest, dearest = view.cost_range
    return replace(
        view,
        backups=replace(view.backups, costs=Interval(low, high), least_costs=low),
        stops=stops._replace(payoff=payoff),
        cost_range=(low[needed].min(initial=cheapest), high[needed].max(initial=dearest)),
    )


def check_shaped_total(view: PlainPlant, witness: ShapedEnding) -> Findings:
    assert witness.shape is not None
    shape = witness.shape.nodes
    found = check_ending(shaped_view(view, shape), witness)

    def restored(*ends: Vector) -> tuple[Vector, Vector]:
        with np.errstate(invalid="ignore"):
            low, high = (
                np.where(np.isinf(end), end, with_shape(view.plant, shape, end, side))
                for end, side in zip(ends, Side, strict=True)
            )
        return low, high

    lower, upper = restored(found.lower, found.upper)
    learned = found.learned and restored(*found.learned)
    return replace(found, lower=lower, upper=upper, learned=learned)
