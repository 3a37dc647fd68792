"""The cells and actions of a model with variables, and expressions over their pairs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.documents.models import Dynamics, Transitions
from wmdp_engine.trusted.documents.objective import Criterion
from wmdp_engine.trusted.documents.parts import StateVariable, Variable
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Env, Expression, Interval, Span, bind, enclose
from wmdp_engine.trusted.models.abstraction import Stops
from wmdp_engine.trusted.models.stops import going_on, stops_of
from wmdp_engine.trusted.rounding import LARGEST_COST
from wmdp_engine.trusted.space.grid import Axis, Grid

Model = Dynamics | Transitions


def bound(
    model: Model, text: str, place: str, *groups: Iterable[Variable], result: Variable | None = None
) -> Expression:
    """An expression of the model's constants and of these variables."""
    names = {variable.name: variable.names for group in groups for variable in group}
    return bind(text, place, names, model.constants, result.names if result else None)


def allowed_expression(model: Model) -> Expression:
    return bound(model, f"{model.allowed or 1}", "model.allowed", model.state, model.action)


def cost_expression(model: Model) -> Expression | None:
    """The cost or the reward, unless it is a logged column."""
    field = "cost" if model.reward is None else "reward"
    text, noise = getattr(model, field), model.noise if isinstance(model, Dynamics) else []
    if not isinstance(text, str):
        return None
    return bound(model, text, f"model.{field}", model.state, model.action, noise)


def next_expressions(model: Dynamics) -> dict[str, Expression]:
    groups = model.state, model.action, model.noise, model.unknowns
    return {
        state.name: bound(
            model,
            model.next.get(state.name, f"`{state.name}`"),
            f"model.next.{state.name}",
            *groups,
            result=state,
        )
        for state in model.state
    }


def as_cost(model: Model, payoff: Interval) -> Interval:
    return payoff if model.reward is None else Interval(-payoff.hi, -payoff.lo)


def even_edges(variable: Variable, cells: int) -> Vector:
    """Equal cells, whose edges are the round numbers that a user expects."""
    low, high = variable.span
    steps = np.arange(cells + 1)
    edges = np.clip((low * (cells - steps) + high * steps) / cells, low, high)
    edges[[0, -1]] = low, high
    return np.unique(edges)


def action_grid(model: Model) -> Grid:
    """Of the actions that are listed."""
    return Grid(tuple(Axis.of_variable(each) for each in model.action if not each.ranged))


def state_grid(model: Model, edges: Mapping[str, Iterable[float]]) -> Grid:
    return Grid(tuple(_axis(variable, edges) for variable in model.state))


def _axis(variable: StateVariable, edges: Mapping[str, Iterable[float]]) -> Axis:
    if not variable.continuous:
        return Axis.of_variable(variable, variable.weight)
    cuts = np.array(edges[variable.name], dtype=float)
    axis = Axis.of_edges(variable.name, cuts, variable.weight, variable.outside == "wrap")
    rising = (axis.low < axis.high) & (axis.owned_low <= axis.owned_high)
    if (cuts[0], cuts[-1]) != variable.span or not rising.all():
        raise ProblemError(f"the cell edges of '{variable.name}' do not rise across its range")
    return axis


@dataclass(frozen=True)
class Pairs:
    """In an `Env`, states vary along the last axis but one, and actions along the last."""

    grid: Grid
    actions: Grid
    everywhere: Mask
    somewhere: Mask
    stops: Stops | None

    @classmethod
    def of(cls, model: Model, edges: Mapping[str, Iterable[float]], objective: Criterion) -> Self:
        """An action is allowed everywhere in a cell if the enclosure of `allowed` leaves 0 out.

        Where a run surely stops, any action will do.
        """
        grid, actions = state_grid(model, edges), action_grid(model)
        truth = enclose(allowed_expression(model), pair_env(grid, actions, "owned_high"))
        low, high = (np.broadcast_to(end, (grid.size, actions.size)) for end in truth)
        stops = stops_of(model, objective, grid)
        over = ~going_on(stops, grid)[:, None]
        everywhere, somewhere = (low > 0) | (high < 0), (low != 0) | (high != 0)
        pairs = cls(grid, actions, everywhere | over, somewhere | over, stops)
        pairs.require_defined(truth, "model.allowed")
        if (stuck := ~pairs.everywhere.any(axis=1)).any():
            remedy = "allow one there"
            if grid.continuous:
                remedy = "allow one in the whole cell, or set `cells` to put an edge at the limit"
            raise ProblemError(
                f"model.allowed: no action is allowed at {grid.describe(int(stuck.argmax()))}; "
                f"{remedy}"
            )
        return pairs

    @property
    def shape(self) -> tuple[int, int]:
        return self.grid.size, self.actions.size

    @property
    def size(self) -> int:
        return self.grid.size * self.actions.size

    @cached_property
    def needed(self) -> Mask:
        """The pairs that a run may take."""
        return self.somewhere & going_on(self.stops, self.grid)[:, None]

    def boxes(self) -> dict[str, Span]:
        return pair_spans(self.grid, self.actions)

    def centres(self) -> Env:
        return pair_env(self.grid, self.actions, "centres")

    def first_where(self, mask: Mask) -> str | None:
        """Names a needed pair at which the mask, with any axes in front, holds."""
        if not mask.any():
            return None
        found = mask.any(axis=tuple(range(max(mask.ndim - 2, 0)))) & self.needed
        cell, action = divmod(int(found.argmax()), self.actions.size)
        names = f"{self.grid.describe(cell)}, {self.actions.describe(action)}"
        return names if found.any() else None

    def require_defined(self, values: Interval, place: str) -> None:
        if where := self.first_where(np.isnan(values.lo) | np.isnan(values.hi)):
            raise ProblemError(
                f"{place} is undefined at {where}; look for a division by 0, a root or logarithm "
                "of a negative number or an index outside its list, or rule it out with `allowed`"
            )

    def cost_range(self, least: Vector, most: Vector) -> tuple[float, float]:
        """From each row's, over the pairs that are needed."""
        needed = self.needed.ravel()
        return (float(least[needed].min()), float(most[needed].max())) if needed.any() else (0, 0)

    def finite_cost(self, cost: Interval, place: str) -> Interval:
        """With 0 in place of what only pairs that are never needed can give."""
        self.require_defined(cost, place)
        unbounded = ~(np.maximum(-cost.lo, cost.hi) < LARGEST_COST)
        if where := self.first_where(unbounded):
            raise ProblemError(
                f"{place} has no bound at {where}; give the noise a `min` and `max`, or limit "
                "the expression with min() or clip()"
            )
        return (
            Interval(*(np.where(unbounded, 0.0, end) for end in cost)) if unbounded.any() else cost
        )


def pair_env(grid: Grid, actions: Grid, high: str, low: str | None = None) -> Env:
    """Each cell between two of its axes' arrays, and each action."""
    low = low or high.replace("high", "low")
    env = {name: Interval.point(values[None, :]) for name, values in actions.centres().items()}
    for axis, at in zip(grid.axes, grid.positions, strict=True):
        env[axis.name] = Interval(getattr(axis, low)[at, None], getattr(axis, high)[at, None])
    return env


def pair_spans(grid: Grid, actions: Grid) -> dict[str, Span]:
    """The real states that each cell owns, and each action."""
    env = {name: Span(x[None, :], x[None, :]) for name, x in actions.centres().items()}
    places = zip(grid.axes, grid.positions, strict=True)
    return env | {axis.name: axis.span(at[:, None]) for axis, at in places}
