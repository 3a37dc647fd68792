"""A plant: its noise and its fits, laid out in stages on a grid of states and one of posts."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Columns, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.recipe import PlantRecipe, Recipe
from wmdp_engine.trusted.documents.samples import Samples
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.expressions import Interval, bind
from wmdp_engine.trusted.expressions.builder import Builder
from wmdp_engine.trusted.models.abstraction import Frame, Regularity
from wmdp_engine.trusted.models.context import Context
from wmdp_engine.trusted.models.dynamics.build import learned
from wmdp_engine.trusted.models.dynamics.equations import Equations
from wmdp_engine.trusted.models.dynamics.nominal import nominal_model
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.models.dynamics.regularity import regularity_of
from wmdp_engine.trusted.models.pairs import Pairs, action_grid, state_grid
from wmdp_engine.trusted.models.plants.jumps import JumpStage
from wmdp_engine.trusted.models.plants.layout import Layout
from wmdp_engine.trusted.models.plants.products import Product
from wmdp_engine.trusted.models.plants.stage import Stage
from wmdp_engine.trusted.models.plants.supplied import Deployed
from wmdp_engine.trusted.models.stops import VALUES_JUMP, padding_of, stops_of
from wmdp_engine.trusted.noise.blocks import NoiseBlock, given_grid
from wmdp_engine.trusted.noise.known import KnownLaw
from wmdp_engine.trusted.noise.whole import Noise
from wmdp_engine.trusted.noise.within_bins import Within, anywhere, by_law
from wmdp_engine.trusted.rounding import Side, sum_error
from wmdp_engine.trusted.space.grid import Axis, Grid
from wmdp_engine.trusted.space.padding import Padding
from wmdp_engine.trusted.uncertainty.bands import Band


@dataclass(frozen=True)
class System:
    """All that the data say. It is fixed before any grid, so grids may be chosen from it freely."""

    model: Dynamics
    context: Context
    noise: Noise
    fits: Mapping[str, Fit]
    layout: Layout
    within: Mapping[str, Within]

    @classmethod
    def of(cls, model: Dynamics, samples: Samples, context: Context) -> Self:
        recipe, choices = context.recipe, context.recipe.plant or PlantRecipe()
        noise, fits = learned(model, state_grid(model, recipe.edges), samples, context)
        within = {n: anywhere(b.bins[n], b.points[n]) for b in noise.blocks for n in b.bins}
        bins = {name: each for block in noise.blocks for name, each in block.bins.items()}
        for variable in model.noise:
            law = variable.distribution and not variable.radius and KnownLaw.of(variable)
            if law and law.variable.continuous:
                name = variable.name
                within[name] = by_law(law, bins[name], within[name].point, choices.mean_steps)
        return cls(
            model,
            context,
            noise,
            fits,
            Layout.of(model, fits, choices.relaxed, recipe.resolution),
            within,
        )


@dataclass(frozen=True, kw_only=True)
class Plant(Frame):
    system: System
    recipe: Recipe
    supplied: Deployed | None = None

    @classmethod
    def of(cls, system: System, recipe: Recipe) -> Self:
        """Only the recipe's grids may differ from those that the system was learned with."""
        model, grid = system.model, state_grid(system.model, recipe.edges)
        return cls(
            criterion=system.context.criterion,
            grid=grid,
            stops=stops_of(model, system.context.objective, grid),
            actions=action_grid(model),
            maximise=model.reward is not None,
            system=system,
            recipe=recipe,
        )

    @cached_property
    def padding(self) -> Padding:
        """Next values land on its axes, so those are the stages' states."""
        return padding_of(self.system.model, self.grid)

    @cached_property
    def stages(self) -> list[Stage]:
        """`model_error` comes first, as it is the last thing that happens to a state."""
        system, cuts = self.system, (self.recipe.plant or PlantRecipe()).posts
        axes, noise = {axis.name: axis for axis in self.padding.grid.axes}, system.noise
        given = given_grid(self.grid, [name for block in noise.blocks for name in block.given])
        kind = JumpStage if self.recipe.plant and self.recipe.plant.jumps_inside else Stage
        stages, number = list(self._error_stages()), 0
        for part in system.layout.parts:
            posts = []
            for post in part.posts.values():
                assert post.axis is not None
                posts.append(_cut(post.axis, cuts.get(str(number), [])))
                number += 1
            own = replace(
                noise,
                blocks=[noise.blocks[block] for block in part.blocks],
                block_classes=[noise.block_classes[block] for block in part.blocks],
            )
            within = {name: system.within[name] for block in own.blocks for name in block.bins}
            states, images = [axes[name] for name in part.images], list(part.images.values())
            stages.append(kind(states, posts, images, part.costs, self.sign, own, within, given))
        return stages

    @property
    def noise_stages(self) -> list[Stage]:
        """Those of the layout's parts, without the stages of `model_error`."""
        return self.stages[len(self.stages) - len(self.system.layout.parts) :]

    @property
    def sign(self) -> int:
        return -1 if self.maximise else 1

    @cached_property
    def post_axes(self) -> list[Axis]:
        """In the order of the layout's posts."""
        layout, axes = self.system.layout, {axis.name: axis for axis in self.padding.grid.axes}
        return [
            *(axis for stage in self.noise_stages for axis in stage.posts),
            *(axes[n] for n in layout.direct),
        ]

    def through(
        self,
        array: Vector,
        apply: Callable[[Stage, Vector], Vector],
        first: Stage | None = None,
        order: Sequence[Stage] | None = None,
    ) -> Vector:
        """An array on the states' axes, taken through every stage to the posts' axes.

        Beyond a range that stops it is 0, but a node array keeps the value at a continuous end.
        """
        held, array = list(self.padding.grid.axes), self.padding.around(array)
        for stage in sorted(order or self.stages, key=lambda each: each is not first):
            rest = [axis for axis in held if axis not in stage.states]
            array = array.transpose([held.index(axis) for axis in (*stage.states, *rest)])
            own, others = array.shape[: len(stage.states)], array.shape[len(stage.states) :]
            result = apply(stage, array.reshape(*own, -1))
            array = np.broadcast_to(result, (*result.shape[:-1], int(np.prod(others))))
            array = array.reshape((*result.shape[:-1], *others))
            held = [*stage.posts, *rest]
        return array.transpose([held.index(axis) for axis in self.post_axes])

    def along(self, stage: Stage, cells: Vector) -> Vector:
        """A cell array on the states, as `through` would hand it to this stage if it came first."""
        order = [self.grid.axes.index(axis) for axis in stage.states]
        moved = np.moveaxis(cells.reshape(self.grid.shape), order, range(len(order)))
        return moved.reshape(*moved.shape[: len(order)], -1)

    def ahead(self, cells: Vector) -> Vector:
        """Cell array on the posts: at least E[v(cell of x′)]."""
        return self.through(cells.reshape(self.grid.shape), Stage.ahead)

    def quickly_ahead(self, cells: Vector, order: Sequence[Stage] | None = None) -> Vector:
        """By matrix products where there can be. In its own order, never tighter than `ahead`."""

        def apply(stage: Stage, each: Vector) -> Vector:
            return self._products.get(stage, stage).ahead(each)

        return self.through(cells.reshape(self.grid.shape), apply, order=order)

    @cached_property
    def shrinking_first(self) -> list[Stage]:
        """The noises are independent, so any order of theirs gives a bound. This is the fastest."""
        errors = len(self.stages) - len(self.system.layout.parts)

        def growth(stage: Stage) -> float:
            return math.prod(a.size for a in stage.posts) / math.prod(a.size for a in stage.states)

        return [*self.stages[:errors], *sorted(self.stages[errors:], key=growth)]

    @cached_property
    def _products(self) -> dict[Stage, Product]:
        return {stage: Product.of(stage) for stage in self.stages if stage.has_one_band}

    def majorant(self, nodes: Vector, side: Side) -> Vector:
        """Node array on the posts: nowhere below side·E[c₁ + β·v(x′)]."""
        discounted = side * self.criterion.beta * nodes
        lost = sum_error() * float(np.abs(nodes).max())
        return np.asarray(
            self.through(discounted, lambda stage, each: stage.majorant(each, side)) + lost
        )

    def exported(self, points: Columns) -> Policy:
        """The policy that takes these values of the actions in each cell."""
        names = [action.name for action in self.system.model.action]
        listed = {axis.name: axis for axis in self.actions.axes}
        if len(names) == len(listed):
            return self.grid.policy(self.actions, self.actions.locate(points))
        taken = np.column_stack([points[name] + 0.0 for name in names])
        held, table = np.unique(taken, axis=0, return_inverse=True)
        columns = [
            [*map(listed[n].label, listed[n].locate(x))] if n in listed else x.tolist()
            for n, x in zip(names, held.T, strict=True)
        ]
        actions = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        return Policy([axis.exported() for axis in self.grid.axes], actions, table)

    @cached_property
    def regularity(self) -> Regularity | Unavailable:
        system, model = self.system, self.system.model
        if self.stops:
            return VALUES_JUMP
        if any(action.ranged for action in model.action):
            return Unavailable("the formulas need listed actions")
        if any(axis.wraps for axis in self.grid.axes):
            return Unavailable("the formulas need states that do not `wrap`")
        if not (self.recipe.plant and self.recipe.plant.formulas):
            return Unavailable("on this many cells the formulas cost far more than they can give")
        pairs = Pairs.of(model, self.recipe.edges, system.context.objective)
        noise = system.noise.on(self.grid)
        nominal, rounding = nominal_model(
            Equations.of(model, pairs, system.fits, system.context), noise
        )
        return regularity_of(
            model, pairs, noise, system.fits, nominal, rounding, self.recipe.resolution
        )

    def _error_stages(self) -> Iterator[Stage]:
        """An error is a noise with one bin, of which nothing more is known."""
        for axis in self.padding.grid.axes:
            error = self.system.model.model_errors[axis.name]
            if error and not axis.continuous:
                error = _listed_error(axis, error)
            if not error:
                continue
            build, bins = Builder(), Interval(np.array([-error]), np.array([error]))
            moved = build.add(
                "+", build.add("name", value=axis.name), build.add("name", value="`error")
            )
            image = build.finish(moved, bind("0", "model.model_error", {}))
            zero, one = np.zeros(1, np.int64), np.ones((1, 1))
            block = NoiseBlock(
                {"`error": bins}, (), [Band(zero, zero, one[0])], one, {}, {}, one, {}
            )
            within = {"`error": anywhere(bins, np.zeros(1))}
            yield Stage(
                [axis], [axis], [image], [], 1, Noise([block], zero, [zero]), within, Grid(())
            )


def _listed_error(axis: Axis, error: float) -> float:
    """What an error adds to an image, which already reaches the listed values on both sides."""
    gaps, reach = np.diff(axis.low), error + axis.tolerance
    if reach < gaps.min(initial=np.inf):
        return 0.0
    return reach // 1 if (gaps == 1).all() else error


def _cut(axis: Axis, cuts: Sequence[float]) -> Axis:
    """Each stage gets an axis of its own, even for a post that another shares."""
    if not axis.continuous:
        return replace(axis)
    inner = [cut for cut in cuts if axis.low[0] < cut < axis.high[-1]]
    edges, counts = np.unique([axis.low[0], *inner, axis.high[-1]], return_counts=True)
    twice = (counts > 1) & (np.nextafter(edges, np.inf) < np.append(edges[1:], -np.inf))
    return Axis.of_edges(axis.name, edges.repeat(1 + twice))
