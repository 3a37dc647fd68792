"""Which cells of a policy's grid a report draws: a line or a plane through one state."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.web.numbers import label
from wmdp_engine.formats.export import is_timed
from wmdp_engine.trusted.documents.models import NO_ACTION
from wmdp_engine.trusted.documents.policy import Policy

Array = NDArray[Any]


@dataclass(frozen=True)
class Scale:
    """A variable laid along a line, in rising order."""

    name: str
    order: Array
    """Which cell, or value, stands at each place."""
    centres: Array
    edges: Array
    names: list[str] | None
    continuous: bool

    @classmethod
    def of(cls, axis: Mapping[str, Any]) -> "Scale":
        """From an axis of a policy."""
        if "edges" in axis:
            edges = np.asarray(axis["edges"], dtype=float)
            centres = (edges[:-1] + edges[1:]) / 2
            return cls(axis["name"], np.arange(centres.size), centres, edges, None, True)
        values = axis["values"]
        named = any(isinstance(value, str) for value in values)
        places = np.arange(len(values), dtype=float) if named else np.asarray(values, dtype=float)
        order = np.argsort(places)
        centres = places[order]
        gaps = np.diff(centres) if centres.size > 1 else np.ones(1)
        edges = np.r_[
            centres[0] - gaps[0] / 2, centres + np.r_[gaps[: order.size - 1], gaps[-1]] / 2
        ]
        names = [label(value) for value in values] if named else None
        return cls(axis["name"], order, centres, edges, names, False)

    @property
    def size(self) -> int:
        return int(self.order.size)

    def groups(self, most: int) -> tuple[Array, Array]:
        """The first place and the edges of at most `most` runs of neighbouring places."""
        firsts = np.arange(0, self.size, -(-self.size // most))
        return firsts, self.edges[np.r_[firsts, self.size]]


@dataclass(frozen=True)
class View:
    scales: list[Scale]
    cells: Array
    """The cell at each place, with a dimension for each scale."""
    held: str
    """The values of the other state variables."""


def view(policy: Policy, through: int, dimensions: int) -> View:
    """Along the state variables that have the most cells, and through the given cell."""
    return _along(policy, through, _longest(policy)[:dimensions])


def over_time(policy: Policy, through: int) -> View | None:
    """Along a horizon's steps, and the state variable that has the most cells if any varies."""
    if not is_timed(policy) or policy.shape[0] == 1:
        return None
    longest = _longest(policy)[0]
    return _along(policy, through, [0, longest] if policy.shape[longest] > 1 else [0])


def dimensions(policy: Policy) -> int:
    """Of a view of one step."""
    return 2 if sum(policy.shape[axis] > 1 for axis in _longest(policy)) > 1 else 1


def _longest(policy: Policy) -> list[int]:
    return sorted(range(is_timed(policy), len(policy.shape)), key=lambda axis: -policy.shape[axis])


def _along(policy: Policy, through: int, axes: list[int]) -> View:
    shown = {axis: Scale.of(policy.axes[axis]) for axis in axes}
    places: list[Any] = list(np.unravel_index(through, policy.shape))
    for axis, indices in zip(shown, np.ix_(*(s.order for s in shown.values())), strict=True):
        places[axis] = indices
    held = describe(policy, through, without=shown)
    return View(list(shown.values()), np.asarray(np.ravel_multi_index(places, policy.shape)), held)


def has_input(policy: Policy) -> bool:
    return policy.actions != [{NO_ACTION.name: 0}]


def worst_cell(policy: Policy, losses: Array, start: Sequence[Mapping[str, Any]] | None) -> int:
    """The start state's cell in which the loss bound is largest."""
    if start is None:
        return int(losses[: losses.size // policy.shape[0] if is_timed(policy) else None].argmax())
    return max((policy.locate(state)[0] for state in start), key=lambda cell: float(losses[cell]))


def coordinates(policy: Policy, cell: int) -> list[str]:
    """A cell's value, or range of values, in each state variable."""
    at = np.unravel_index(cell, policy.shape)
    return [_value(axis, int(place)) for axis, place in zip(policy.axes, at, strict=True)]


def describe(policy: Policy, cell: int, without: Container[int] = ()) -> str:
    named = zip(policy.axes, coordinates(policy, cell), strict=True)
    return ", ".join(
        f"{axis['name']} {'from' if 'edges' in axis else '='} {value}"
        for number, (axis, value) in enumerate(named)
        if number not in without
    )


def _value(axis: Mapping[str, Any], place: int) -> str:
    if "edges" in axis:
        return f"{label(axis['edges'][place])} to {label(axis['edges'][place + 1])}"
    return label(axis["values"][place])
