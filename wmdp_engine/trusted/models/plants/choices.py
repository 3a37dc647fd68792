"""What may be done in each cell, as boxes of actions, and the one-step bounds of each box.

A row is cell · options + option. For a node array v, the *residual* of a state and an action is

    r(x, u) = E[c(x, u, w) + β·v(x′)] − v(x).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import (
    Env,
    Interval,
    Span,
    Spans,
    enclose,
    enclose_open,
    gradient,
)
from wmdp_engine.trusted.models.pairs import allowed_expression, as_cost, pair_env, pair_spans
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.layout import Post, parameters
from wmdp_engine.trusted.models.plants.reach import (
    Points,
    Reach,
    Tree,
    cell_maxima,
    cell_slopes,
    extended,
)
from wmdp_engine.trusted.models.plants.sums import chained, collapsed, negated, product, size
from wmdp_engine.trusted.models.stops import going_on
from wmdp_engine.trusted.parallel import in_threads
from wmdp_engine.trusted.rounding import LARGEST_COST, Side, backup_error, sum_error, up
from wmdp_engine.trusted.space.grid import Axis, Grid

CHUNK_ROWS = 2**16
Result = TypeVar("Result")


class Local(NamedTuple):
    """c₀ and the posts over some rows' boxes, with their slopes in some variables."""

    cost: Interval
    cost_slopes: list[Interval]
    posts: list[Interval]
    post_slopes: list[list[Interval]]
    reach: Reach


@dataclass(frozen=True, eq=False)
class Choices:
    plant: Plant
    boxes: Env
    """For each action variable, arrays that broadcast to cells × options."""

    @cached_property
    def shape(self) -> tuple[int, int]:
        shapes = (end.shape for box in self.boxes.values() for end in box)
        cells, options = np.broadcast_shapes((self.plant.grid.size, 1), *shapes)
        return cells, options

    @cached_property
    def allowed(self) -> tuple[Mask, Mask]:
        """Where every state and action of a row is allowed, and where some may be.

        Where a run surely stops, any action will do.
        """
        truth = enclose(
            allowed_expression(self.plant.system.model),
            pair_env(self.plant.grid, Grid(()), "owned_high") | self.boxes,
        )
        (low, high), over = truth, np.broadcast_to(~self._going_on, self.shape)
        self._require(~np.isnan(low + high) | over, "model.allowed is undefined", slice(None))
        return (low > 0) | (high < 0) | over, (low != 0) | (high != 0) | over

    @cached_property
    def needed(self) -> Mask:
        """The rows that a run may take. Nothing is demanded of the others."""
        return self.allowed[1] & self._going_on

    @property
    def _going_on(self) -> Mask:
        return going_on(self.plant.stops, self.plant.grid)[:, None]

    def landing(self) -> tuple[Reach, Indices]:
        """The distinct boxes of posts, and each row's, from the states that its cell owns."""
        plant, (cells, options), images = self.plant, self.shape, []
        spread = (*plant.grid.shape, -1)
        env: dict[str, Span | Interval] = {**plant.grid.spans(1)}
        for name, box in self.boxes.items():
            env[name] = Interval(*(e.reshape(spread) if len(e) > 1 else e[0] for e in box))
        for post, axis in zip(plant.system.layout.posts, plant.post_axes, strict=True):
            image = _owned_image(post, axis, env)
            if (undefined := np.isnan(image.lo + image.hi)).any():
                rows = np.broadcast_to(undefined, (*plant.grid.shape, options)).reshape(cells, -1)
                failure = f"{post.expression.place} is undefined"
                self._require(~(rows & self.needed), failure, slice(None))
                low, high = (np.where(undefined, axis.low[0], end) for end in image.closure)
                image = image._replace(lo=low, hi=high)
            images.append(image)
        reach, places = Reach.distinct(plant.post_axes, images)
        return reach, np.broadcast_to(places, (*plant.grid.shape, options)).ravel()

    def residuals(self, nodes: Vector, side: Side, later: Vector | None = None) -> "Residuals":
        """Bounds r over each row, by the better of its plain enclosure and its mean-value form.

        With G the majorant on the posts, side·r ≤ side·c₀ + G(m) − side·v. That is known at the
        row's centre, and the chain rule bounds its slopes over the row. Near an optimum they are
        as small as the row, so the error is of second order. Under a horizon, v(x′) is `later`.
        """
        plant, axes, states = self.plant, self.plant.post_axes, self.plant.grid.axes
        ahead = plant.majorant(nodes if later is None else later, side)[..., None]
        own = side * nodes[..., None]
        smooth = [index for index, axis in enumerate(axes) if axis.continuous]
        columns = [extended(axes, cell_maxima(axes, ahead))]
        for index in smooth:
            low, high = cell_slopes(axes, ahead, index)
            columns += [extended(axes, -low, index), extended(axes, high, index)]
        tree, flat = Tree(np.concatenate(columns, axis=-1)), ahead.reshape(-1, 1)
        falls = {
            a.name: negated(cell_slopes(states, own, i))
            for i, a in enumerate(states)
            if a.continuous
        }
        names = [*falls, *(name for name, box in self.boxes.items() if (box.lo < box.hi).any())]
        least = -cell_maxima(states, -own).reshape(-1, 1)
        centres = [Interval.point((low + high)[:, 0] / 2) for low, high in self._states.values()]
        at_cells = Points.of(Reach.of(states, centres, least.shape[:1]), centres, least.shape[:1])
        middle = at_cells.values(own.reshape(-1, 1)) - at_cells.error(own)
        scale = float(np.abs(ahead).max() + np.abs(own).max())

        def bounded(cells: slice) -> tuple[Vector, Interval, Reach]:
            env, shape = self.env(cells), (least[cells].size, self.shape[1])
            cost, cost_slopes, posts, post_slopes, reach = local = self.local(cells, env, names)
            found = np.moveaxis(reach.maxima(tree).reshape(*shape, -1), -1, 0)
            rises = {a: Interval(-found[2 * k + 1], found[2 * k + 2]) for k, a in enumerate(smooth)}
            centre = self._centres(env)
            images = [
                Interval(*(np.clip(end, *box) for end in _image(post, centre)))
                for post, box in zip(plant.system.layout.posts, posts, strict=True)
            ]
            points = Points.of(reach, images, shape)
            paid = enclose(plant.system.layout.steady_cost, centre)
            steady = paid.hi if side * plant.sign > 0 else -paid.lo
            value = steady + points.values(flat).reshape(shape) - middle[cells] + points.error(flat)
            reaches = [product(size(rises[a]), points.radii[a].reshape(shape)) for a in smooth]
            for index, name in enumerate(names):
                start = cost_slopes[index] if side is Side.UPPER else negated(cost_slopes[index])
                factors = [(post_slopes[a][index], rises[a]) for a in smooth]
                if name in falls:
                    factors.append(
                        (
                            Interval.point(1.0),
                            Interval(*(e.reshape(-1, 1)[cells] for e in falls[name])),
                        )
                    )
                radius = np.maximum(centre[name].lo - env[name].lo, env[name].hi - centre[name].lo)
                reaches.append(product(size(chained(start, factors)), radius))
            rough = np.where(
                reach.jumps.reshape(shape) | ~np.isfinite(sum(i.hi - i.lo for i in images)),
                np.inf,
                0.0,
            )
            cost, landing = self._owned(cells, local)
            most = found[0] if landing is reach else landing.maxima(tree)[:, 0].reshape(shape)
            plain = (cost.hi if side is Side.UPPER else -cost.lo) + most - least[cells]
            best = np.fmin(plain, value + up(sum(reaches, rough)))
            return best + sum_error() * (scale + size(cost) + np.abs(best)), cost, landing

        bounds, costs, reaches = zip(*self.in_chunks(bounded), strict=True)
        needed = self.needed if self.needed.any() else self.allowed[1]
        low, high = (np.concatenate(ends)[needed] for ends in zip(*costs, strict=True))
        ranges = np.array([(low.min(), high.max()), *(stage.cost_range for stage in plant.stages)])
        lost = sum_error(len(ranges)) * float(np.abs(ranges).sum())
        cost_range = float(ranges[:, 0].sum()) - lost, float(ranges[:, 1].sum()) + lost
        return Residuals(
            plant, side * np.concatenate(bounds).ravel(), Reach.joined(reaches), cost_range
        )

    def _owned(self, cells: slice, local: Local) -> tuple[Interval, Reach]:
        """c₀ and the posts' boxes again, without the edges that the cells do not own.

        That can matter only where something jumps, or a post's box ends right on an edge.
        """
        plant, (cost, _, posts, _, reach), needed = self.plant, local, self.needed[cells]
        spans = {n: Span(*(e[cells] for e in span)) for n, span in self._spans.items()}
        env: Spans = {**self.env(cells), **spans}
        if any(np.isinf(size(each)).any() for each in local.cost_slopes):
            paid = enclose_open(plant.system.layout.steady_cost, env).closure
            low, high = as_cost(plant.system.model, paid)
            cost = Interval(
                np.where(needed, np.fmax(low, cost.lo), 0.0),
                np.where(needed, np.fmin(high, cost.hi), 0.0),
            )
        jumps = any(np.isinf(size(each)).any() for own in local.post_slopes for each in own)
        if jumps or any(map(_on_edges, plant.post_axes, posts)):
            both = zip(plant.system.layout.posts, plant.post_axes, strict=True)
            reach = Reach.of(
                plant.post_axes, [_owned_image(*each, env) for each in both], needed.shape
            )
        return cost, reach

    def env(self, cells: slice) -> Env:
        """The closed cells, and their boxes of actions."""
        whole = self._states | self.boxes
        return {
            n: Interval(*(e[cells] if len(e) > 1 else e for e in box)) for n, box in whole.items()
        }

    def local(self, cells: slice, env: Env, names: Sequence[str]) -> Local:
        """In the sign of costs. A row that is never needed costs 0, and may lead anywhere."""
        plant, layout, somewhere = self.plant, self.plant.system.layout, self.needed[cells]
        cost, cost_slopes = gradient(layout.steady_cost, env, names)
        if plant.maximise:
            cost, cost_slopes = negated(cost), [*map(negated, cost_slopes)]
        place, bounded = layout.steady_cost.place, size(cost) < LARGEST_COST
        self._require(~np.isnan(size(cost)) | ~somewhere, f"{place} is undefined", cells)
        self._require(bounded | ~somewhere, f"{place} has no bound", cells)
        cost = Interval(*(np.where(bounded & somewhere, end, 0.0) for end in cost))
        images, post_slopes = [], []
        for post, axis in zip(layout.posts, plant.post_axes, strict=True):
            image, slopes = gradient(post.expression, env | parameters(post.fit), names)
            image = _image(post, env) if post.fit else image
            self._require(
                ~np.isnan(size(image)) | ~somewhere, f"{post.expression.place} is undefined", cells
            )
            if post.axis is not None:
                # The true post is on its axis, however loosely this box encloses it.
                image = Interval(*(np.clip(end, axis.low[0], axis.high[-1]) for end in image))
            images.append(image)
            post_slopes.append([*map(collapsed, slopes)])
        return Local(
            cost,
            [*map(collapsed, cost_slopes)],
            images,
            post_slopes,
            Reach.of(plant.post_axes, images, somewhere.shape),
        )

    def in_chunks(self, work: Callable[[slice], Result]) -> list[Result]:
        step = max(1, CHUNK_ROWS // self.shape[1])
        _ = self.needed, self._states, self._spans  # found once, before the threads ask

        def quietly(start: int) -> Result:
            # ∞ − ∞ and 0 × ∞ mark a jump, and each is dealt with where it can arise.
            with np.errstate(invalid="ignore", over="ignore"):
                return work(slice(start, start + step))

        return in_threads(quietly, range(0, self.shape[0], step))

    def describe(self, cell: int, option: int) -> str:
        actions = []
        for action in self.plant.system.model.action:
            low, high = (
                np.broadcast_to(end, self.shape)[cell, option] for end in self.boxes[action.name]
            )
            value = repr(action.names[int(low)]) if action.names else f"{low / 2 + high / 2:.6g}"
            actions.append(f"{action.name} = {value}")
        return ", ".join([self.plant.grid.describe(cell), *actions])

    def _centres(self, env: Env) -> Env:
        """A point of each row. Between listed actions, a post may be off its axis."""
        whole = {action.name for action in self.plant.system.layout.ranged}
        points = {name: (low + high) / 2 for name, (low, high) in env.items()}
        for axis in self.plant.actions.axes:
            if axis.name not in whole:
                points[axis.name] = axis.low[axis.locate(points[axis.name])]
        return {name: Interval.point(x) for name, x in points.items()}

    @cached_property
    def _states(self) -> Env:
        return pair_env(self.plant.grid, Grid(()), "high")

    @cached_property
    def _spans(self) -> dict[str, Span]:
        return pair_spans(self.plant.grid, Grid(()))

    def _require(self, holds: Mask, failure: str, cells: slice) -> None:
        if not holds.all():
            cell, option = np.unravel_index(holds.argmin(), holds.shape)
            where = self.describe(int(cell) + (cells.start or 0), int(option))
            raise ProblemError(
                f"{failure} at {where}; look for a division by 0, a root or logarithm of a "
                "negative number or an index outside its list, and use clip() or `allowed`"
            )


@dataclass(frozen=True)
class Residuals:
    """The backups of one side, with the rows' residuals as their costs."""

    plant: Plant
    costs: Vector
    reach: Reach
    cost_range: tuple[float, float]
    """Of the true cost, over the rows that are allowed."""

    @property
    def row_work(self) -> float:
        return 10.0 * 2.0 ** len(self.reach.axes)

    def q(self, v: Vector, side: Side, rows: Indices | None = None) -> Vector:
        reach, costs = (
            (self.reach, self.costs) if rows is None else (self.reach.take(rows), self.costs[rows])
        )
        ahead = self.plant.criterion.beta * reach.largest(self.plant.ahead(side * v))
        return np.asarray(costs + side * (ahead + backup_error(0, np.abs(costs), v)))


def _image(post: Post, env: Env) -> Interval:
    """A fitted post is its value at the estimate, give or take the fit's spread."""
    if post.fit is None:
        return enclose(post.expression, env)
    low, high = enclose(
        post.expression, env | {n: Interval.point(x) for n, x in post.fit.estimate.items()}
    )
    spread = post.fit.spread(env)
    return Interval(np.nextafter(low - spread, -np.inf), np.nextafter(high + spread, np.inf))


def _owned_image(post: Post, axis: Axis, env: Spans) -> Span:
    """The true post is on its axis, so the image is clipped to it, which closes such an end."""
    if post.fit:
        image = Span(*_image(post, {name: Interval(*each[:2]) for name, each in env.items()}))
    else:
        image = enclose_open(post.expression, env)
    if post.axis is None:
        return image
    low, high = (np.clip(end, axis.low[0], axis.high[-1]) for end in image.closure)
    return Span(low, high, image.open_lo & (low == image.lo), image.open_hi & (high == image.hi))


def _on_edges(axis: Axis, image: Interval) -> bool:
    if not axis.continuous:
        return False
    return bool(axis.closed) or bool((axis.low[axis.locate(image.hi)] == image.hi).any())
