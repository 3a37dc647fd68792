"""A stage's expectation over cells as one matrix product, where a single band holds its noise.

Each of the band's windows is read over the hull of its bins' boxes, which is never tighter than
`Stage.ahead`. Equal hulls are merged, so the work no longer grows with the number of bins. Their
weights are multiples of 2⁻⁴⁰, and add up exactly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.conventions import NEGLIGIBLE_TAILS
from wmdp_engine.trusted.models.plants.reach import Reach, Tree, extended
from wmdp_engine.trusted.models.plants.stage import Stage
from wmdp_engine.trusted.parallel import in_threads
from wmdp_engine.trusted.rounding import backup_error
from wmdp_engine.trusted.space.boxes import Windows
from wmdp_engine.trusted.uncertainty.bands import Band

# From this share of entries on, a dense product is the faster.
DENSE_FROM = 0.1
# Columns are taken few enough at a time that the hulls' values stay in the processor's cache.
CHUNK_ENTRIES = 2**18


@dataclass(frozen=True)
class Product:
    stage: Stage
    hulls: Reach
    weights: sparse.csr_array | Vector
    """Posts × hulls."""
    terms: int
    stray: float
    """The weight of the unbounded tails, if it is so small that they may as well lead anywhere."""

    @classmethod
    def of(cls, stage: Stage) -> Self:
        (block,), (reach, boxes) = stage.noise.blocks, stage.landing
        band, (bins, *_) = block.sets[0], block.bins.values()
        assert stage.has_one_band and isinstance(band, Band)
        tails = np.isinf(bins.lo[band.first]) | np.isinf(bins.hi[band.last])
        tails &= band.weights[tails].sum() < NEGLIGIBLE_TAILS
        stray = float(band.weights[tails].sum())
        band = Band(band.first[~tails], band.last[~tails], band.weights[~tails])
        windows, boxes = Windows(band.first, band.last), boxes.reshape(stage.bins, -1)
        count = boxes.shape[1]
        first, last = np.empty((2, len(reach.axes), band.weights.size * count), np.int32)
        for axis in range(len(reach.axes)):
            first[axis] = -windows.maxima(-reach.first[axis][boxes]).ravel()
            last[axis] = windows.maxima(reach.last[axis][boxes]).ravel()
        hulls, places = Reach(reach.axes, first, last).without_repeats()
        entries = band.weights.repeat(count), (np.tile(np.arange(count), band.weights.size), places)
        weights = sparse.csr_array(entries, shape=(count, hulls.first.shape[1]))
        dense = weights.nnz > DENSE_FROM * count * hulls.first.shape[1]
        terms = int(np.diff(weights.indptr).max())
        return cls(stage, hulls, weights.toarray() if dense else weights, terms + 1, stray)

    def ahead(self, cells: Vector) -> Vector:
        result = np.empty((self.weights.shape[0], cells.shape[-1]))
        width, lost = (
            max(16, CHUNK_ENTRIES // self.weights.shape[1]),
            backup_error(self.terms, 0.0, cells),
        )

        def fill(start: int) -> None:
            some = np.ascontiguousarray(
                extended(self.stage.states, cells[..., start : start + width])
            )
            anywhere = some.max(axis=tuple(range(some.ndim - 1)))
            table = self._line.maxima(some) if self._line else self.hulls.maxima(Tree(some))
            result[:, start : start + width] = self.weights @ table + (self.stray * anywhere + lost)

        in_threads(fill, range(0, cells.shape[-1], width))
        return result.reshape(*(axis.size for axis in self.stage.posts), -1)

    @cached_property
    def _line(self) -> Windows | None:
        """The hulls again, if they are on one axis."""
        return Windows(*self.hulls.first, *self.hulls.last) if len(self.hulls.axes) == 1 else None
