"""The `bracket`: bounds on the optimum and on a policy's cost, from any two vectors.

With a = min(min over actions of Qlo(l) − l) and b = max(max over π's actions of Qhi(u) − u):

    discounted   J* ≥ l + a/(1−β)         J^π ≤ u + b/(1−β)
    average      g* ≥ a                   g^π ≤ b
    total        J* ≥ l + min(a, 0)·τ     J^π ≤ u + max(b, 0)·τ

For total cost, l, u and τ are 0 on terminal states, and τ ≥ 1 + E[τ] under every action elsewhere.
"""

import numpy as np

from wmdp_engine.trusted.arrays import EPSILON, Mask, Vector
from wmdp_engine.trusted.models.abstraction import Abstraction, Backups, Side


class WitnessError(ValueError):
    """A witness that proves nothing."""


def backed_up(backups: Backups, v: Vector, side: Side, among: Mask) -> Vector:
    """Q as cells × actions; outside the mask, the value that the side's extreme ignores."""
    if 4 * np.count_nonzero(among) > 3 * among.size:
        return np.where(among, backups.q(v, side).reshape(among.shape), -side * np.inf)
    q = np.full(among.shape, -side * np.inf)
    q[among] = backups.q(v, side, np.flatnonzero(among))
    return q


def value_bound(
    model: Abstraction, v: Vector, side: Side, among: Mask, steps: Vector | None
) -> Vector:
    """LOWER: no policy within the mask costs less. UPPER: none costs more."""
    excess = (side * backed_up(model.backups, v, side, among)).max(axis=1) - side * v
    if model.criterion.type == "total":
        assert model.terminal is not None and steps is not None
        if v[model.terminal].any():
            raise WitnessError("a witness of total cost must be 0 on terminal states")
        excess = np.where(model.terminal, 0.0, excess)
    worst = float(excess.max())
    if not np.isfinite(worst):
        raise WitnessError("the witness overflows")
    shift = worst * (model.criterion.horizon if steps is None else steps)
    base = np.zeros_like(v) if model.criterion.type == "average" else v
    return np.asarray(base + side * (shift + 8 * EPSILON * (np.abs(base) + np.abs(shift))))


def require_steps(model: Abstraction, steps: Vector) -> None:
    """That τ bounds the expected number of steps under every policy."""
    assert model.terminal is not None and model.step_backups is not None
    needed = backed_up(model.step_backups, steps, Side.UPPER, model.allowed_somewhere).max(axis=1)
    holds = np.where(model.terminal, steps == 0, (steps >= 0) & (needed <= steps))
    if not holds.all():
        raise WitnessError("τ does not bound the number of steps to a terminal state")
