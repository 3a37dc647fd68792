"""Larger data sets that a pilot makes plausible, and where new rows of a log should go."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.documents.certificate import Allocation
from wmdp_engine.trusted.documents.samples import NEXT, Samples
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.plain import PlainPlant

MOST_SAMPLES = 10**12
MOST_LISTED = 1000
BORROWED_ROWS = 8
# A small pilot is spread over this many rows, as its few values would pass for ties.
DISTINCT_ROWS = 8000
# A log's advice adds this share of rows, for the pairs that matter most.
URGENT_SHARE = 0.3


@dataclass(frozen=True)
class Population:
    samples: Samples
    scale: Vector
    """How much each count weighs."""
    copies: int = 1
    """How many neighbouring rows stand for each one of the pilot."""

    @classmethod
    def of(cls, samples: Samples, model: Frame, rng: np.random.Generator) -> Self:
        """A pair that a log never visited borrows steps from other rows with its action."""
        ones, model = np.ones(samples.rows), model.one_step
        model = model.plant if isinstance(model, PlainPlant) else model
        if isinstance(model, Plant) and not model.system.fits and samples.rows < DISTINCT_ROWS:
            copies = -(-DISTINCT_ROWS // samples.rows)
            columns = {name: column.repeat(copies) for name, column in samples.columns.items()}
            for noise in model.system.model.sampled_noise:
                if not noise.continuous or samples.repeats is not None:
                    continue
                # A censored record is a stock's level, which no neighbour may blur.
                flags = samples.columns[noise.censored] if noise.censored else np.zeros(ones.size)
                if (exact := flags == 0).any():
                    own = _smoothed(samples.columns[noise.name][exact], copies, rng)
                    columns[noise.name][exact.repeat(copies)] = own
            return cls(Samples(columns, samples.counts.repeat(copies)), ones.repeat(copies), copies)
        if not isinstance(model, LogAbstraction):
            return cls(samples, ones)
        unvisited = np.flatnonzero((model.visits == 0) & model.needed)
        each = BORROWED_ROWS if unvisited.size < 10**5 else 1
        cells, actions = np.divmod(np.repeat(unvisited, each), model.actions.size)
        taken = model.actions.locate(samples.columns)
        order = np.argsort(taken, kind="stable")
        first, stop = (np.searchsorted(taken[order], actions, side) for side in ("left", "right"))
        never = first == stop
        lenders = order[
            rng.integers(np.where(never, 0, first), np.where(never, samples.rows, stop))
        ]
        made = {name: column[lenders] for name, column in samples.columns.items()}
        for axis, at in zip(model.grid.axes, model.grid.positions, strict=True):
            here, ahead = axis.centres[at[cells]], made[NEXT + axis.name]
            ahead = ahead if axis.named else here + ahead - made[axis.name]
            made |= {axis.name: here, NEXT + axis.name: axis.centres[axis.locate(ahead)]}
        made |= {name: values[actions] for name, values in model.actions.centres().items()}
        columns = {name: np.append(column, made[name]) for name, column in samples.columns.items()}
        counts = np.append(samples.counts, np.ones(cells.size, np.int64))
        weight = np.full(cells.size, _typical_visits(model.visits) / each)
        return cls(Samples(columns, counts), np.append(ones, weight))

    def draw(self, n: int, rng: np.random.Generator) -> Samples:
        """From a law with Dirichlet weights: the pilot's own law would be overconfident."""
        weights = (
            rng.standard_gamma(self.samples.counts[:: self.copies]).repeat(self.copies) * self.scale
        )
        return self.samples.repeated(rng.multinomial(n, weights / weights.sum()))

    def expected(self, n: int) -> Samples:
        weights = self.samples.counts * self.scale
        return self.samples.repeated(np.ceil(n * weights / weights.sum()).astype(np.int64))


def allocation(model: LogAbstraction, importance: Vector, more: int) -> list[Allocation]:
    """The new rows go as the trials drew them, but for the urgent share."""
    usual = np.where(model.visits > 0, model.visits, _typical_visits(model.visits))
    usual = usual * model.needed
    # A width that falls as 1/√n is cut most by draws in proportion to this power.
    urgent = (importance * np.sqrt(model.visits + 1.0)) ** (2 / 3)
    shares = usual / usual.sum() + URGENT_SHARE * urgent / max(urgent.sum(), 1e-300)
    draws = np.ceil(more * shares / shares.sum())
    ranked = np.lexsort((-draws, -importance))
    return [
        Allocation(
            state=model.grid.labels(row // model.actions.size),
            action=model.actions.labels(row % model.actions.size),
            samples=int(draws[row]),
            visits=int(model.visits[row]),
        )
        for row in ranked[draws[ranked] > 0][:MOST_LISTED]
    ]


def _smoothed(values: Vector, copies: int, rng: np.random.Generator) -> Vector:
    """Each value becomes several, up to halfway to its neighbours. Ties stay ties."""
    order = np.argsort(values)
    ranks = np.argsort(order).repeat(copies) + rng.uniform(-0.5, 0.5, values.size * copies)
    return np.asarray(np.interp(ranks, np.arange(values.size), values[order]))


def _typical_visits(visits: Vector) -> float:
    return float(np.median(visits[visits > 0]))
