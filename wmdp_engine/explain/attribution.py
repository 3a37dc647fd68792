"""Estimates of what holds a bracket up: which pairs, and how much of it is the grid."""

from dataclasses import replace

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.bracket import backed_up
from wmdp_engine.trusted.bounds.claims import Claims
from wmdp_engine.trusted.bounds.witness import Arrays, Witness
from wmdp_engine.trusted.models.abstraction import Abstraction, Backups
from wmdp_engine.trusted.models.dynamics.build import DynamicsAbstraction
from wmdp_engine.trusted.models.dynamics.equations import enclosed
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.models.stops import going_on
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.uncertainty.bands import Band

MOST_STEPS = 100


def log_importance(claims: Claims, witness: Arrays) -> Vector | None:
    """None unless the model is a log. Under a horizon it is that of the first step's policy."""
    model, found = claims.model.one_step, claims.found
    if not isinstance(model, LogAbstraction):
        return None
    # Gains are the same in every state, so they show nothing of what a row risks.
    vectors = witness.bracket if isinstance(witness, Witness) else (found.lower, found.upper)
    lower, upper = (np.nan_to_num(v[: model.grid.size], posinf=0, neginf=0) for v in vectors)
    return _importance(model, lower, upper, found.policy.table[: model.grid.size])


def _importance(model: Abstraction, lower: Vector, upper: Vector, table: Indices) -> Vector:
    """For each row, the width of its backup times how often either side of the bracket takes it."""
    optimistic = backed_up(model.backups, lower, Side.LOWER, model.allowed_somewhere)
    importance = np.zeros(model.allowed_somewhere.size)
    for actions, v in ((optimistic.argmin(axis=1), lower), (table, upper)):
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
        kernel, inner = model.nominal.transitions, model.backups.padding.inner_cells
        sets = replace(model.backups.sets, upper=lambda v, chosen: (kernel @ v[inner])[chosen])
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
    alive = going_on(model.stops, model.grid)
    total = alive * law + 1e-100
    for _ in range(min(getattr(model.criterion, "steps", MOST_STEPS), MOST_STEPS)):
        law = alive * discount * (chain @ (alive * law))
        total += law
    return np.asarray(total / total.sum())
