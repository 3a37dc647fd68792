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
    low, high = (residuals_of(view.choices, shape, side).costs for side in Side)
    backups = replace(view.backups, costs=Interval(low, high), least_costs=low)
    return replace(view, backups=backups, stops=stops_less(view.plant, view.stops, shape))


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
