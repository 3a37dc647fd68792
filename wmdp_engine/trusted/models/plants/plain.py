"""A plant on plain cells: all that a bracket needs, with no model of each cell, action and bin.

The expectation of v is bounded once over each cell of the posts, and a row takes the extreme of
that over its box of posts. A range of actions gives each cell these options, in this order:

- even *points*, which a policy may take;
- closed *segments*, which cover the range, and so count for the optimum alone;
- all that a supplied policy may do in the cell.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.criteria import Criterion, Probability, Total
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.recipe import PlantRecipe
from wmdp_engine.trusted.errors import ProblemError, Unavailable
from wmdp_engine.trusted.expressions import Env, Interval, Spans, enclose_open
from wmdp_engine.trusted.models.abstraction import Bracketed, Coupling, Motion, Supplied
from wmdp_engine.trusted.models.moving import Moving
from wmdp_engine.trusted.models.pairs import as_cost, even_edges, pair_spans
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.choices import Choices
from wmdp_engine.trusted.models.plants.reach import Reach
from wmdp_engine.trusted.models.plants.stage import Stage
from wmdp_engine.trusted.models.plants.supplied import Deployed
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.rounding import Side, backup_error, sum_down
from wmdp_engine.trusted.space.grid import Axis, Grid


@dataclass(frozen=True)
class PlainBackups:
    """With no discount."""

    plant: Plant
    boxes: Reach
    places: Indices
    """Each row's box."""
    costs: Interval | None = None
    least_costs: Vector | None = None

    @property
    def row_work(self) -> float:
        return 8 + 2 * 3.0 ** len(self.boxes.axes) * len(self.boxes.first[0]) / len(self.places)

    @property
    def call_work(self) -> float:
        """That of the stages, which is the same for any rows."""
        posts = math.prod(axis.size for axis in self.boxes.axes)
        return 3e6 + posts * sum(
            60.0 if s.has_one_band else 10.0 * s.bins for s in self.plant.stages
        )

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        ahead = self._read(
            self.plant.quickly_ahead(side * v, self.plant.shrinking_first), rows, side
        )
        if self.costs is None:
            return ahead
        cost = (self.costs.hi if side is Side.UPPER else self.costs.lo)[_all(rows)]
        return np.asarray(cost + ahead + side * backup_error(0, np.abs(cost), v))

    def largest(self, v: Vector, rows: Indices | None) -> Vector:
        return self._read(self.plant.through(v.reshape(self.plant.grid.shape), Stage.largest), rows)

    def _read(self, posts: Vector, rows: Indices | None, sign: int = 1) -> Vector:
        places = self.places[_all(rows)]
        if 2 * places.size < self.boxes.first.shape[1]:
            return sign * self.boxes.take(places).largest(posts)
        return _gathered(sign * self.boxes.largest(posts), places)


@compiled
def _gathered(table: Vector, places: Indices) -> Vector:
    result = np.empty(places.size)
    for row in range(places.size):
        result[row] = table[np.uint32(places[row])]
    return result


def _all(rows: Indices | None) -> Indices | slice:
    return slice(None) if rows is None else rows


@dataclass(frozen=True, kw_only=True)
class PlainPlant(Bracketed):
    """Its `actions` are the options that are points."""

    backups: PlainBackups
    choices: Choices
    deployed: Deployed | None
    """What the last option stands for, if it is a supplied policy's."""

    @property
    def plant(self) -> Plant:
        return self.choices.plant

    def motion(self) -> Motion:
        free, least = replace(self.backups, costs=None), self.backups.least_costs
        return Moving(free, free.largest, np.zeros(free.places.size) if least is None else least)

    def coupling(self) -> Coupling | Unavailable:
        return Unavailable("on continuous states or actions, it needs runs that do not stop")

    def exported(self, table: Indices) -> Policy:
        if self.deployed is None or table.max() < self.actions.size:
            return super().exported(table)
        own, listed = table >= self.actions.size, np.minimum(table, self.actions.size - 1)
        return self.plant.exported(
            {
                name: np.where(own, self.deployed.exported[name], values[listed])
                for name, values in self.actions.centres().items()
            }
        )

    def supplying(self, policy: Deployed) -> Supplied:
        """Its own option or, if all actions are listed, those within its boxes."""
        if policy is self.deployed:
            table = np.full(self.grid.size, self.choices.shape[1] - 1)
            mask = self.chosen(table)
        else:
            table, mask = self.actions.locate(policy.exported), np.ones(self.choices.shape, bool)
            for name, values in self.actions.centres().items():
                mask &= (policy.boxes[name].lo <= values) & (values <= policy.boxes[name].hi)
        if (barred := mask & ~self.allowed_everywhere).any():
            raise ProblemError(
                f"policy: it may choose {self.describe(int(barred.argmax()))}, which is not "
                "allowed; change the policy there, or set `cells` to put an edge at the limit"
            )
        return Supplied(mask, table)

    def describe(self, row: int) -> str:
        return f"({self.choices.describe(*divmod(row, self.choices.shape[1]))})"


def on_plain_cells(criterion: Criterion) -> bool:
    """Whether a plant is bounded through this view."""
    return isinstance(criterion, Probability | Total)


def plain_view(plant: Plant, deployed: Deployed | None = None) -> PlainPlant:
    """For a probability, or for total cost, with the user's own policy if there is one."""
    own = deployed if plant.system.layout.ranged else None
    points, boxes = _options(plant, own)
    choices = Choices(plant, boxes)
    (everywhere, somewhere), options = choices.allowed, np.arange(choices.shape[1])
    if (stuck := ~everywhere[:, : points.size].any(axis=1)).any():
        raise ProblemError(
            f"model.allowed: no action is allowed at {plant.grid.describe(int(stuck.argmax()))}; "
            "allow one in the whole cell, or set `cells` to put an edge at the limit"
        )
    backups, cost_range = PlainBackups(plant, *choices.landing()), (0.0, 0.0)
    if not isinstance(plant.criterion, Probability):
        flat = np.zeros([axis.nodes.size for axis in plant.grid.axes])
        low, high = (choices.residuals(flat, side) for side in Side)
        least = np.fmax(low.costs, _least_costs(choices))
        backups = replace(backups, costs=Interval(low.costs, high.costs), least_costs=least)
        cost_range = low.cost_range
    view = PlainPlant(
        criterion=plant.criterion,
        grid=plant.grid,
        actions=points,
        maximise=plant.maximise,
        start=plant.start,
        start_weights=plant.start_weights,
        stops=plant.stops,
        backups=backups,
        allowed_everywhere=everywhere
        & ((options < points.size) | (options == options[-1]) & bool(own)),
        allowed_somewhere=somewhere,
        cost_range=cost_range,
        choices=choices,
        deployed=own,
    )
    return replace(view, supplied=view.supplying(deployed)) if deployed else view


def _least_costs(choices: Choices) -> Vector:
    """An expected cost is at least the sum of its parts' least values, which keeps a 0 exact."""
    plant = choices.plant
    env: Spans = {**pair_spans(plant.grid, Grid(())), **choices.boxes}
    steady = enclose_open(plant.system.layout.steady_cost, env).closure
    least = np.where(choices.needed, as_cost(plant.system.model, steady).lo, 0.0).ravel()
    for stage in plant.stages:
        least = sum_down(least, np.array(stage.cost_range[0]))
    return least


def _options(plant: Plant, deployed: Deployed | None) -> tuple[Grid, Env]:
    """The points, and the boxes of all options."""
    recipe, points, segments = plant.recipe.plant or PlantRecipe(), [], []
    for action in plant.system.model.action:
        if not action.ranged:
            points.append(Axis.of_variable(action))
            segments.append(points[-1])
            continue
        count = max(recipe.points.get(action.name, 2), 2)
        points.append(Axis.of_variable(action.model_copy(update={"points": count})))
        edges = even_edges(action, recipe.segments.get(action.name, 1))
        segments.append(Axis.of_edges(action.name, edges))
    grids = [Grid(tuple(points)), Grid(tuple(segments))]
    parts = [
        {
            a.name: Interval(a.low[at][None], a.high[at][None])
            for a, at in zip(g.axes, g.positions, strict=True)
        }
        for g in (grids if grids[1].continuous else grids[:1])
    ]
    parts += [deployed.boxes] if deployed else []
    cells = plant.grid.size if deployed else 1

    def side_by_side(ends: tuple[Vector, ...]) -> Vector:
        return np.hstack([np.broadcast_to(end, (cells, end.shape[1])) for end in ends])

    return grids[0], {
        name: Interval(*map(side_by_side, zip(*(part[name] for part in parts), strict=True)))
        for name in grids[0].names
    }
