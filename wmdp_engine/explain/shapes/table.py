"""One action variable's value in each cell of a policy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from wmdp_engine.explain.shapes.cells import Choices
from wmdp_engine.explain.shapes.phrases import joined, shortened
from wmdp_engine.explain.shapes.variables import Lever, Scale
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.models import Finite
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SAMPLED_CELLS = 4000


@dataclass(frozen=True, eq=False)
class Table:
    lever: Lever
    scales: tuple[Scale, ...]
    values: Vector
    """With a dimension for each scale, and NaN where no action is taken."""
    at_limit: Mask
    """Where `allowed` admits nothing larger."""
    forced: Mask
    """Where it admits nothing else."""

    @cached_property
    def live(self) -> Mask:
        return ~np.isnan(self.values)

    @cached_property
    def span(self) -> tuple[float, float]:
        return float(np.nanmin(self.values)), float(np.nanmax(self.values))

    @property
    def is_numeric(self) -> bool:
        return self.lever.labels is None and all(scale.is_quantity for scale in self.scales)

    @cached_property
    def sample(self) -> tuple[Indices, ...]:
        """Cells from which to guess a shape. Every claim is then checked on all of them."""
        cells = np.flatnonzero(self.live)
        if cells.size > SAMPLED_CELLS:
            cells = cells[np.random.default_rng(0).integers(cells.size, size=SAMPLED_CELLS)]
        return np.unravel_index(cells, self.values.shape)

    def weighted(self, weights: Vector) -> tuple[Vector, Vector]:
        """A weighted sum of the state at each cell's centre, and how far it moves in the cell."""
        middle, reach = np.zeros(()), np.zeros(())
        for weight, scale in zip(weights, self.scales, strict=True):
            middle = np.add.outer(middle, weight * scale.centres)
            reach = np.add.outer(reach, abs(weight) * (scale.high - scale.low) / 2)
        return middle, reach

    def at(self, axis: int, cell: int) -> Self:
        index: Any = (slice(None),) * axis + (cell, ...)
        return self._without(axis, self.values[index], self.at_limit[index], self.forced[index])

    def where_free(self) -> Self:
        return replace(self, values=np.where(self.forced, np.nan, self.values))

    def reduced(self) -> Self:
        """Without the variables on which the action does not depend."""
        table = self
        for axis in sorted(range(len(self.scales)), key=lambda k: self.scales[k].is_quantity):
            table = table._dropping(table.scales.index(self.scales[axis]))
        return table

    def _dropping(self, axis: int) -> Self:
        lines = np.moveaxis(self.values, axis, 0)
        if (np.abs(lines[0] - lines[-1]) > 0).any():
            return self
        least = np.asarray(np.fmin.reduce(lines))
        if (lines > least).any():
            return self
        masks = (np.asarray((mask | ~self.live).all(axis)) for mask in (self.at_limit, self.forced))
        return self._without(axis, least, *masks)

    def _without(self, axis: int, *arrays: Vector) -> Self:
        return type(self)(self.lever, self.scales[:axis] + self.scales[axis + 1 :], *arrays)

    def place(self, cell: int) -> str:
        places = zip(self.scales, np.unravel_index(cell, self.values.shape), strict=True)
        return joined([f"{s.name} is {s.stretch(int(at), int(at))}" for s, at in places])


def tables_of(
    problem: Problem, policy: Policy, ended: Mask, choices: Choices | None
) -> Iterator[Table]:
    scales, orders = zip(*(_scale(problem, axis) for axis in policy.axes), strict=True)
    if sum(scale.is_quantity for scale in scales) > 1:
        scales = tuple(replace(scale, alone=False) for scale in scales)

    def arranged(array: Vector) -> Vector:
        array = np.broadcast_to(array, policy.shape)
        for axis, order in enumerate(orders):
            array = array if order is None else array.take(order, axis)
        return array

    for name in policy.actions[0]:
        lever, held = _lever(problem, policy, name)
        values = np.where(ended, np.nan, held[policy.table]).reshape(policy.shape)
        limits = (values >= choices.largest[name], choices.forced) if choices else np.zeros(2, bool)
        yield Table(lever, scales, *map(arranged, (values, *limits)))


def _scale(problem: Problem, axis: dict[str, Any]) -> tuple[Scale, Indices | None]:
    """With the order that makes its numbers rise, as a finite model's need not."""
    name = shortened(axis["name"])
    if "edges" in axis:
        edges = np.array(axis["edges"], float)
        return Scale(name, edges[:-1], edges[1:], continuous=True), None
    labels, calendar = axis["values"], _calendar_function(problem, axis["name"])
    places = np.arange(len(labels), dtype=float)
    if str in set(map(type, labels)):
        return Scale(name, places, places, labels=labels), None
    if calendar == "weekday" and set(labels) <= set(range(7)):
        days = [WEEKDAYS[int(day)] for day in labels]
        return Scale(name, places, places, labels=days, calendar=True, quote=""), None
    values = np.array(labels, float)
    order = None if (np.diff(values) > 0).all() else values.argsort()
    values = values if order is None else values[order]
    step = bool(problem.criterion.steps) and name == STEP
    return Scale(name, values, values, calendar=step or bool(calendar), is_step=step), order


def _calendar_function(problem: Problem, name: str) -> str | None:
    data = None if isinstance(problem.model, Finite) else problem.model.data
    if data is None or name not in data.derive:
        return None
    call = re.fullmatch(r"\s*(weekday|hour|month)\s*\(\s*(\w+|`[^`]*`)\s*\)\s*", data.derive[name])
    return call[1] if call else None


def _lever(problem: Problem, policy: Policy, name: str) -> tuple[Lever, Vector]:
    """With its value in each of the policy's actions."""
    taken = [action[name] for action in policy.actions]
    if str in set(map(type, taken)):
        places = {label: place for place, label in enumerate(dict.fromkeys(taken))}
        held = np.array([places[label] for label in taken], float)
        return Lever(shortened(name), list(places), 0, False), held
    held, model = np.array(taken, float), problem.model
    ranged = not isinstance(model, Finite) and any(a.ranged for a in model.action if a.name == name)
    gaps = np.zeros(0) if ranged else np.diff(np.unique(held))
    orders = list(filter(_is_an_order, policy.actions[0])) == [name]
    even = gaps.size and np.allclose(gaps, gaps[0], rtol=1e-9, atol=0)
    return Lever(shortened(name), None, float(f"{gaps[0]:.12g}") if even else 0, orders), held


def _is_an_order(name: str) -> bool:
    words = set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    words -= {"qty", "quantity", "amount", "size", "units", "to"}
    return words in ({"order"}, {"orders"}, {"ordered"}, {"reorder"})
