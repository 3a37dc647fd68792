"""Estimates of what holds a bracket up: which pairs, and how much of it is the grid."""

from dataclasses import replace

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.bracket import backed_up
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.models.abstraction import Abstraction, Backups
from wmdp_engine.trusted.models.dynamics.build import DynamicsAbstraction
from wmdp_engine.trusted.models.dynamics.equations import enclosed
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.uncertainty.bands import Band

MOST_STEPS = 100


def pair_importance(model: Abstraction, witness: Witness, table: Indices) -> Vector:
    """For each row, the width of its backup times how often either side of the bracket takes it."""
    optimistic = backed_up(
        model.backups, witness.bracket.lower, Side.LOWER, model.allowed_somewhere
    )
    importance = np.zeros(model.allowed_somewhere.size)
    for actions, v in (
        (optimistic.argmin(axis=1), witness.bracket.lower),
        (table, witness.bracket.upper),
    ):
        rows = np.flatnonzero(model.chosen(actions))
        importance[rows] += _occupancy(model, rows) * _widths(model.backups, v, rows)
    return importance


def grid_share(model: Abstraction, witness: Witness, table: Indices) -> float | None:
    """The share of the bracket that would stay if the noise or the kernel were known."""
    if not model.grid.continuous:
        return None
    rows = np.flatnonzero(model.chosen(table))
    weights = _occupancy(model, rows)
    grid, whole = (
        float(weights @ _widths(backups, witness.bracket.upper, rows))
        for backups in (_without_sampling_error(model), model.backups)
    )
    return min(grid / whole, 1.0) if whole > 0 else 1.0


def _without_sampling_error(model: Abstraction) -> Backups:
    if isinstance(model, LogAbstraction):
        kernel = model.nominal.transitions
        sets = replace(model.backups.sets, upper=lambda v, chosen: (kernel @ v)[chosen])
        return replace(model.backups, sets=sets, shares=None)
    assert isinstance(model, DynamicsAbstraction)
    noise, fits = model.backups.noise, model.equations.fits
    blocks = [replace(b, sets=[_one_law(law) for law in b.masses]) for b in noise.blocks]
    noise = replace(noise, blocks=blocks)
    if not fits:
        return replace(model.backups, noise=noise)
    sure = {name: replace(fit, whitening=0 * fit.whitening) for name, fit in fits.items()}
    return enclosed(replace(model.equations, fits=sure), noise)[1]


def _one_law(weights: Vector) -> Band:
    return Band.merged(np.arange(weights.size), np.arange(weights.size), weights)


def _widths(backups: Backups, v: Vector, rows: Indices) -> Vector:
    return np.asarray(backups.q(v, Side.UPPER, rows) - backups.q(v, Side.LOWER, rows))


def _occupancy(model: Abstraction, rows: Indices) -> Vector:
    chain, discount = model.nominal.transitions[rows].T, model.criterion.beta
    law = np.zeros(model.grid.size)
    law[model.start_cells] = 1 / model.start_cells.size
    total = law.copy()
    for _ in range(MOST_STEPS):
        law = discount * (chain @ law)
        total += law
    return np.asarray(total / total.sum())
