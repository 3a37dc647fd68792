"""The whole noise of a model: which set each variable gets, and expectations over all of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, Self

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.documents.recipe import Budget, Recipe, Resolution
from wmdp_engine.trusted.documents.samples import Samples
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Env, Interval
from wmdp_engine.trusted.noise.blocks import NoiseBlock, given_grid
from wmdp_engine.trusted.noise.censoring import guessed
from wmdp_engine.trusted.noise.draws import Draws
from wmdp_engine.trusted.noise.drift import drifting_block
from wmdp_engine.trusted.noise.joint import joint_block, margined_block, zoomed
from wmdp_engine.trusted.noise.known import KnownLaw
from wmdp_engine.trusted.noise.sampled import (
    fixed_bins,
    quantile_block,
    rank_block,
    takes_few_values,
    threshold_block,
)
from wmdp_engine.trusted.space.grid import Grid
from wmdp_engine.trusted.uncertainty.balls import BinnedBall
from wmdp_engine.trusted.uncertainty.intervals import Intervals
from wmdp_engine.trusted.uncertainty.margins import WithMargins

Kind = Literal["known", "thresholds", "ranks", "joint"]
EFFORT: dict[type, int] = {BinnedBall: 15, Intervals: 6, WithMargins: 10}


def noise_groups(model: Dynamics) -> list[list[NoiseVariable]]:
    """The variables that must be learned together."""
    if model.independent_noise or len(model.noise) < 2:
        return [[variable] for variable in model.noise]
    if len(model.sampled_noise) < len(model.noise):
        raise ProblemError(
            "model.noise: a `distribution` says nothing of how that variable goes with the "
            "others; declare `independent_noise`, or give samples of them all"
        )
    return [list(model.noise)]


def kind_of(group: Sequence[NoiseVariable], resolution: Resolution) -> Kind:
    if group[0].distribution:
        return "known"
    if len(group) > 1 or group[0].names:
        return "joint"
    return "thresholds" if takes_few_values(group[0], resolution) else "ranks"


def has_fixed_sample(group: Sequence[NoiseVariable], recipe: Recipe) -> bool:
    """Whether the intervals take each class's number of samples to be independent of the noise."""
    settled = all(each.drift is None and {*each.givens} <= {*recipe.calendar} for each in group)
    return settled and not recipe.any_time


def statement_of(group: Sequence[NoiseVariable]) -> str:
    return "the law of " + ", ".join(variable.name for variable in group)


def _sampled_block(
    group: Sequence[NoiseVariable], draws: Draws, recipe: Recipe, budget: Budget
) -> NoiseBlock:
    """Any of these is sound, so the recipe may pick one by what it holds."""
    first, risk, resolution = group[0], budget.spend(statement_of(group)), recipe.resolution
    if len(group) > 1 and statement_of([first]) in recipe.shares:
        cells, shares = zip(*(zoomed(each, draws, recipe) for each in group), strict=True)
        margins = [
            _sampled_block([each], draws, recipe, budget)
            if each.names or each.name in recipe.levels
            else threshold_block(
                each, own, draws, share * budget.spend(statement_of([each])), recipe.atoms
            )
            for each, own, share in zip(group, cells, shares, strict=True)
        ]
        return margined_block(group, margins, cells, draws, risk * math.prod(shares))
    joint = kind_of(group, resolution) == "joint"
    if not joint and first.drift is not None:
        return drifting_block(first, draws, risk, recipe)
    if not joint and first.name in recipe.levels:
        return quantile_block(first, draws, risk, recipe)
    if not joint and first.name in recipe.ranks:
        return rank_block(first, draws, risk, recipe)
    bins = [
        fixed_bins(each, recipe.bins.get(each.name, resolution.few_values), resolution)
        for each in group
    ]
    if joint:
        return joint_block(group, bins, draws, risk)
    return threshold_block(first, bins[0], draws, risk, recipe.atoms)


@dataclass(frozen=True)
class Noise:
    """Independent blocks. A joint bin is one bin of each, with the last varying fastest."""

    blocks: Sequence[NoiseBlock]
    cell_classes: Indices
    """Each cell's class, over every variable that some block is `given`."""
    block_classes: Sequence[Indices]
    """For each block, its own class in each of those."""

    @classmethod
    def learn(
        cls,
        model: Dynamics,
        grid: Grid,
        samples: Samples,
        values: Mapping[str, Interval],
        recipe: Recipe,
        budget: Budget,
    ) -> Self:
        """`values` holds each sampled variable's draws, and `samples` what they are `given`."""
        blocks = []
        for group in noise_groups(model):
            if (first := group[0]).distribution:
                cuts = np.array(recipe.cuts[first.name], dtype=float)
                blocks.append(KnownLaw.of(first).block(cuts, recipe.atoms, recipe.resolution))
                continue
            given = given_grid(grid, [name for variable in group for name in variable.givens])
            classes = np.broadcast_to(given.locate(samples.columns), samples.rows)
            any_time = not has_fixed_sample(group, recipe)
            draws = Draws(values, samples.counts, classes, given.size, tuple(given.names), any_time)
            guesses = {each.name: guessed(each, draws) for each in group if each.censored}
            blocks.append(_sampled_block(group, replace(draws, guesses=guesses), recipe, budget))
        joint = given_grid(grid, [name for block in blocks for name in block.given])
        own = [
            np.broadcast_to(given_grid(grid, block.given).locate(joint.centres()), joint.size)
            for block in blocks
        ]
        return cls(blocks, np.zeros(1, np.int64), own).on(grid)

    def on(self, grid: Grid) -> Self:
        """The same noise, on other cells."""
        joint = given_grid(grid, [name for block in self.blocks for name in block.given])
        return replace(self, cell_classes=np.broadcast_to(joint.locate(grid.centres()), grid.size))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(block.size for block in self.blocks)

    @property
    def atom_shape(self) -> tuple[int, ...]:
        return tuple(block.weights.shape[1] for block in self.blocks)

    @property
    def terms(self) -> int:
        """At least the length of the longest sum in an expectation."""
        return sum(4 * block.size + 4 for block in self.blocks)

    @property
    def effort(self) -> float:
        """An expectation's work, against that over a band."""
        return max((EFFORT.get(type(block.sets[0]), 1) for block in self.blocks), default=1)

    def bins(self) -> Env:
        return self.spread_out([block.bins for block in self.blocks])

    def atoms(self) -> Env:
        return self.spread_out(
            [{n: Interval.point(x) for n, x in block.atoms.items()} for block in self.blocks]
        )

    def atom_weights(self) -> Vector:
        """The nominal law, as joint atoms × cells."""
        laws = [b.weights[own].T for b, own in zip(self.blocks, self.block_classes, strict=True)]
        start = np.ones((1, int(self.cell_classes.max()) + 1))
        joint = reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), laws, start)
        return joint[:, self.cell_classes] if start.size > 1 else joint

    def upper(self, g: Vector, joint_class: int) -> Vector:
        """The largest expectation of each column of g, one block at a time.

        Each step may pick its law anew for each bin of the later blocks, which only adds laws.
        """
        for block, own in zip(self.blocks, self.block_classes, strict=True):
            g = block.sets[own[joint_class]].upper(g.reshape(block.size, -1))
        return g.ravel()

    def spread_out(self, by_block: Sequence[Mapping[str, Interval]]) -> Env:
        """Each block on an axis of its own, in front of the cells and the actions."""
        env: Env = {}
        for index, variables in enumerate(by_block):
            shape = (-1,) + (1,) * (len(by_block) + 1 - index)
            env |= {
                n: Interval(x.lo.reshape(shape), x.hi.reshape(shape)) for n, x in variables.items()
            }
        return env


def by_bin(array: Vector, joint: tuple[int, ...], pairs: tuple[int, int]) -> tuple[Vector, Indices]:
    """An array over the blocks that it uses, as own bins × rows, with each joint bin's own bin."""
    own = ((1,) * (len(joint) + 2 - array.ndim) + array.shape)[:-2]
    flat = np.broadcast_to(array, own + pairs).reshape(math.prod(own), -1)
    bins = np.broadcast_to(np.arange(len(flat)).reshape(own), joint).ravel()
    return np.require(flat, requirements=["C", "W"]), bins.astype(np.int64)
