"""One independent part of the noise: it takes a function of some states to one of some posts.

For a function H of those states, the stage bounds the largest expectation of

    φ(m, w) = c₁(m, w) + H(g(m, w))

over the noise's set of laws. The other axes of H ride along as columns. Expectation is monotone,
and the stages' noises are independent, so applying them in turn bounds the whole.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import (
    Env,
    Expression,
    Interval,
    Span,
    enclose,
    enclose_open,
    gradient,
)
from wmdp_engine.trusted.models.plants.reach import (
    Points,
    Reach,
    Tree,
    cell_maxima,
    cell_slopes,
    extended,
    node_maxima,
)
from wmdp_engine.trusted.models.plants.sums import chained, collapsed, negated, product, size
from wmdp_engine.trusted.noise.whole import Noise
from wmdp_engine.trusted.noise.within_bins import Within
from wmdp_engine.trusted.parallel import in_threads
from wmdp_engine.trusted.rounding import LARGEST_COST, Side, backup_error, up
from wmdp_engine.trusted.space.grid import Axis, Grid
from wmdp_engine.trusted.uncertainty.bands import Band

CHUNK_ENTRIES = 2**17

Outcome = Callable[[Indices], Vector]
"""For some places, each being bin · posts + post: a value for each column."""


@dataclass(frozen=True, eq=False)
class Stage:
    states: Sequence[Axis]
    posts: Sequence[Axis]
    images: Sequence[Expression]
    """g, for each state."""
    costs: Sequence[Expression]
    """The terms of c₁, in the user's sign."""
    sign: int
    """−1 for rewards."""
    noise: Noise
    within: Mapping[str, Within]
    given: Grid
    """The states that some noise is `given`. Those that this noise is given are among its posts."""

    def ahead(self, cells: Vector) -> Vector:
        """Cell array → cell array, with no cost: the extreme of H over each image."""
        if not self.states:
            return np.broadcast_to(cells, (*self._shape(nodes=False), cells.size))
        reach, boxes = self.landing
        table = reach.maxima(Tree(extended(self.states, cells)))
        return self._expected(lambda places: table[boxes[places]], table, nodes=False)

    def largest(self, cells: Vector) -> Vector:
        """Cell array → cell array: exactly the largest value that any noise can lead to."""
        table = self._hulls.maxima(Tree(extended(self.states, cells)))
        return table.reshape(*self._shape(nodes=False), -1)

    def majorant(self, nodes: Vector, side: Side) -> Vector:
        """Node array → node array whose function is nowhere below E[side·c₁ + H(g)].

        It is the expectation at the nodes, with each bin at one point, plus what that leaves out.
        """
        columns = nodes.shape[-1]
        if not self.states and columns > 1:
            # This noise enters the cost alone, so H comes out of the expectation.
            paid = self.majorant(np.zeros(1), side)
            return np.asarray(paid + nodes + backup_error(0, np.abs(paid), nodes))
        flat, (points, jumps, cost) = nodes.reshape(-1, columns), self.at_nodes
        slopes = {j: cell_slopes(self.states, nodes, j) for j in self._continuous}
        paid = (cost.hi if side * self.sign > 0 else -cost.lo) + jumps * float(np.ptp(nodes))
        for index, slope in slopes.items():
            paid = paid + product(points.radii[index], float(size(slope).max()))
        values = self._expected(
            lambda places: points.values(flat, places) + paid[places, None],
            flat,
            True,
            size(cost).max(),
        )
        values += points.error(flat) + node_maxima(self.posts, self._bend(nodes, slopes))
        if self.posts and self.posts[0].wraps:
            values[[0, -1]] = np.maximum(values[0], values[-1])
        return values

    def steepest(self, post: Axis, slopes: Mapping[int, Interval], side: Side) -> Vector:
        """Cell array: at least side × each difference quotient of E[φ] in this post.

        `slopes` has those of H, as cell arrays, along each state that the post can move.
        """
        (reach, boxes), (_, cost), (_, images) = self.reach, self._cost, self._images
        ranges = {j: self._ranges(reach, slope, j) for j, slope in slopes.items()}

        own = cost[post.name] if self.sign > 0 else negated(cost[post.name])
        moves = [images[j][post.name] for j in ranges]

        def steepest(places: Indices, at: Indices) -> Vector:
            start, *factors = (
                Interval(*(end[places, None] for end in each)) if each.lo.ndim else each
                for each in (own, *moves)
            )
            read = [Interval(low[at], high[at]) for low, high in ranges.values()]
            total = chained(start, zip(factors, read, strict=True))
            return np.broadcast_to(
                total.hi if side is Side.UPPER else -total.lo, (at.size, columns)
            )

        def outcome(places: Indices) -> Vector:
            return steepest(places, boxes[places]) if table is None else table[boxes[places]]

        sizes = [
            self.cost_slope(post),
            *(self.image_slope(j, post) * size(r).max() for j, r in ranges.items()),
        ]
        columns = max((r.lo.shape[1] for r in ranges.values()), default=1)
        # Where the noise is additive, the result depends on the box alone.
        every = np.arange(reach.first.shape[1])
        table = None if any(each.lo.ndim for each in (own, *moves)) else steepest(every, every)
        return self._expected(outcome, np.full((1, columns), sum(sizes)), nodes=False)

    def cost_slope(self, post: Axis) -> float:
        return float(size(self._cost[1][post.name]).max())

    def image_slope(self, state: int, post: Axis) -> float:
        return float(size(self._images[1][state][post.name]).max())

    @property
    def cost_range(self) -> tuple[float, float]:
        low, high = float(self._cost[0].lo.min()), float(self._cost[0].hi.max())
        return (low, high) if self.sign > 0 else (-high, -low)

    @property
    def bins(self) -> int:
        return math.prod(self.noise.shape)

    @property
    def has_one_band(self) -> bool:
        block, *others = self.noise.blocks
        return not others and len(block.sets) == 1 and isinstance(block.sets[0], Band)

    def _env(self, nodes: bool) -> Env:
        """The posts' cells beside the bins, or their nodes beside the bins' points."""
        env, sizes = {}, self._shape(nodes)
        for axis, at in zip(
            self.posts, np.unravel_index(np.arange(math.prod(sizes)), sizes or 1), strict=False
        ):
            exact = nodes and axis.continuous
            env[axis.name] = (
                Interval.point(axis.nodes[at]) if exact else Interval(axis.low[at], axis.high[at])
            )
        points = [
            {n: Interval.point(self.within[n].point) for n in b.bins} for b in self.noise.blocks
        ]
        return env | (self.noise.spread_out(points) if nodes else self.noise.bins())

    def _classes_at(self, nodes: bool) -> Indices:
        """Which law the noise has at each post."""
        env, count = self._env(nodes), math.prod(self._shape(nodes))
        held = {
            a.name: env[f"`given {a.name}"].lo if f"`given {a.name}" in env else a.low[:1]
            for a in self.given.axes
        }
        return np.broadcast_to(self.given.locate(held), count)

    def _flat(self, values: Vector, nodes: bool = False) -> Vector:
        return np.broadcast_to(
            values, (*self.noise.shape, 1, math.prod(self._shape(nodes)))
        ).ravel()

    def _shape(self, nodes: bool) -> tuple[int, ...]:
        return tuple(axis.nodes.size if nodes else axis.size for axis in self.posts)

    @property
    def _continuous(self) -> list[int]:
        return [index for index, axis in enumerate(self.states) if axis.continuous]

    def _expected(
        self, outcome: Outcome, read: Vector, nodes: bool, cost_size: float = 0.0
    ) -> Vector:
        """`read` has the outcomes' columns, and entries as large as those that they are made of."""
        classes, columns = self.classes[nodes], read.shape[-1]
        result, starts = np.empty((classes.size, columns)), classes.size * np.arange(self.bins)
        width = max(1, CHUNK_ENTRIES // (self.bins * columns))

        def fill(posts: Indices) -> None:
            g = outcome((starts[:, None] + posts).ravel())
            g = np.broadcast_to(np.fmin(g, LARGEST_COST**2), (len(g), columns)).reshape(
                self.bins, -1
            )
            result[posts] = self.noise.upper(
                np.require(g, requirements=["C", "W"]), classes[posts[0]]
            ).reshape(-1, columns)

        groups = [np.flatnonzero(classes == each) for each in np.unique(classes)]
        in_threads(fill, [g[at : at + width] for g in groups for at in range(0, g.size, width)])
        result += backup_error(self.noise.terms, cost_size, read)
        return result.reshape(*self._shape(nodes), columns)

    def _bend(self, nodes: Vector, slopes: Mapping[int, Interval]) -> Vector:
        """Cell array: how far E[φ] can be above the interpolant of its values at nodes and points.

        In each bin that is at most φ's range over the cell and the bin. Where nothing jumps, it is
        also at most a linear form in the widths and sizes of H's slopes, which `_weights` holds.
        """
        (reach, boxes), (constant, weights) = self.reach, self._weights
        low, high = self._ranges(
            reach, Interval(-cell_maxima(self.states, -nodes), cell_maxima(self.states, nodes))
        )
        span, cost_span = high - low, self._cost[0].hi - self._cost[0].lo
        ranges = [self._ranges(reach, slope, j) for j, slope in slopes.items()]
        tables = [table for each in ranges for table in (each.hi - each.lo, size(each))]

        def outcome(places: Indices) -> Vector:
            at, smooth = boxes[places], constant[places, None]
            with np.errstate(invalid="ignore"):
                for weight, table in zip(weights, tables, strict=True):
                    smooth = smooth + weight[places, None] * table[at]
            return np.asarray(up(np.fmin(smooth, span[at] + cost_span[places, None])))

        return self._expected(outcome, span, False, float(cost_span.max()))

    def _ranges(self, reach: Reach, cells: Interval, slope_along: int | None = None) -> Interval:
        both = extended(self.states, np.concatenate([-cells.lo, cells.hi], axis=-1), slope_along)
        lowest, highest = np.split(reach.maxima(Tree(both)), 2, axis=1)
        return Interval(-lowest, highest)

    @cached_property
    def _weights(self) -> tuple[Vector, list[Vector]]:
        """A chord misses by at most the cell's width times a quarter of its slopes' width.

        A bin misses by the terms of `within_bins`. The slope of φ is ∂c₁ + Σ ∂g·∂H, and a product's
        width is at most |a|·width(b) + width(a)·|b|.
        """
        env = self._env(nodes=False)
        # For each post and noise: what multiplies the size of φ's slope in it, and what its width.
        factors: dict[str, tuple[Vector, Vector]] = {
            a.name: (np.zeros(()), (env[a.name].hi - env[a.name].lo) / 4)
            for a in self.posts
            if a.continuous
        }
        within = [{n: Interval(*self.within[n][1:]) for n in b.bins} for b in self.noise.blocks]
        factors |= self.noise.spread_out(within)

        def weighed(slopes: Mapping[str, Interval]) -> tuple[Vector, Vector]:
            of_width = of_size = self._flat(np.zeros(()))
            for name, (per_size, per_width) in factors.items():
                large, wide = size(slopes[name]), slopes[name].hi - slopes[name].lo
                of_width = of_width + product(large, self._flat(per_width))
                of_size = (
                    of_size
                    + product(large, self._flat(per_size))
                    + product(wide, self._flat(per_width))
                )
            return of_width, of_size

        reach, boxes = self.reach
        constant = np.where(reach.jumps[boxes], np.inf, weighed(self._cost[1])[1])
        return constant, [each for j in self._continuous for each in weighed(self._images[1][j])]

    def _sloped(self, expression: Expression) -> tuple[Interval, dict[str, Interval]]:
        names = [*(axis.name for axis in self.posts if axis.continuous), *self.within]
        value, slopes = gradient(expression, self._env(nodes=False), names)
        _require_defined(value, expression)
        value, *slopes = (
            Interval(self._flat(low), self._flat(high)) for low, high in (value, *slopes)
        )
        return value, dict(zip(names, map(collapsed, slopes), strict=True))

    @cached_property
    def _images(self) -> tuple[list[Interval], list[dict[str, Interval]]]:
        found = [self._sloped(image) for image in self.images]
        return [value for value, _ in found], [slopes for _, slopes in found]

    @cached_property
    def _cost(self) -> tuple[Interval, dict[str, Interval]]:
        terms, names = (
            [self._sloped(each) for each in self.costs],
            [*(a.name for a in self.posts), *self.within],
        )
        total = self._summed([value for value, _ in terms], False)
        if not size(total).max() < LARGEST_COST:
            raise ProblemError(
                f"{self.costs[0].place} has no bound; give the noise a `min` and `max`, or limit "
                "the expression with min() or clip()"
            )
        return total, {
            n: collapsed(self._summed([s[n] for _, s in terms if n in s], False)) for n in names
        }

    def _summed(self, terms: Sequence[Interval], nodes: bool) -> Interval:
        total = chained(Interval.point(0.0), [(Interval.point(1.0), term) for term in terms])
        return Interval(*(end if end.ndim else self._flat(end, nodes) for end in total))

    @cached_property
    def reach(self) -> tuple[Reach, Indices]:
        """The distinct boxes of next cells, and which one each bin and post leads to."""
        return Reach.of(
            self.states, self._images[0], (self.bins * self.classes[False].size,)
        ).without_repeats()

    @cached_property
    def landing(self) -> tuple[Reach, Indices]:
        """The same, from the values that each post's cell owns, and not from its closure."""
        env: dict[str, Span | Interval] = {**self._env(nodes=False)}
        sizes, images = self._shape(nodes=False), []
        places = np.unravel_index(np.arange(math.prod(sizes)), sizes or 1)
        env |= {axis.name: axis.span(at) for axis, at in zip(self.posts, places, strict=False)}
        for expression in self.images:
            images.append(enclose_open(expression, env))
            _require_defined(images[-1].closure, expression)
        reach, boxes = Reach.distinct(self.states, images)
        return reach, self._flat(boxes)

    @cached_property
    def _hulls(self) -> Reach:
        """For each post's cell, a box around those of all bins."""
        reach, boxes = self.landing[0], self.landing[1].reshape(self.bins, -1)
        first, last = reach.first[:, boxes].min(axis=1), reach.last[:, boxes].max(axis=1)
        return Reach(self.states, np.ascontiguousarray(first), np.ascontiguousarray(last))

    @cached_property
    def at_nodes(self) -> tuple[Points, Vector, Interval]:
        """For each bin's point and post's node: the image, whether it is ambiguous, and c₁."""
        env, shape = self._env(nodes=True), (self.bins * self.classes[True].size,)

        def enclosed(expression: Expression) -> Interval:
            value = enclose(expression, env)
            _require_defined(value, expression)
            return Interval(self._flat(value.lo, True), self._flat(value.hi, True))

        images = [enclosed(image) for image in self.images]
        reach = Reach.of(self.states, images, shape)
        return (
            Points.of(reach, images, shape),
            reach.jumps,
            self._summed([*map(enclosed, self.costs)], True),
        )

    @cached_property
    def classes(self) -> tuple[Indices, Indices]:
        """At the posts' cells, and at their nodes."""
        return self._classes_at(nodes=False), self._classes_at(nodes=True)


def _require_defined(value: Interval, expression: Expression) -> None:
    if np.isnan(value.lo).any() or np.isnan(value.hi).any():
        raise ProblemError(
            f"{expression.place} is undefined for some noise; look for a division by 0, a root or "
            "logarithm of a negative number or an index outside its list"
        )
