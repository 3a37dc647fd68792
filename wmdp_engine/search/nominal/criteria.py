"""Solve a finite model under any of the three criteria."""

import numpy as np
from scipy import sparse

from wmdp_engine.search.nominal.average import solve_average
from wmdp_engine.search.nominal.bellman import Bellman
from wmdp_engine.search.nominal.components import end_components
from wmdp_engine.search.nominal.iteration import settle
from wmdp_engine.search.nominal.rows import Rows
from wmdp_engine.search.nominal.solution import Solution
from wmdp_engine.search.nominal.total import solve_total
from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.rounding import EPSILON


def solve_model(
    model: FiniteModel,
    discount: float | None,
    tolerance: float,
    terminal: Mask | None = None,
    start: Vector | None = None,
) -> Solution:
    """The optimal values and a policy. No discount means average cost, and 1 total cost.

    The model is trusted: each available row sums to 1, to within rounding. `start` is a guess
    at `relative`. A tolerance that floats cannot reach gives the best that they can.
    """
    if terminal is None:
        terminal = np.zeros(model.states, bool)
    elif terminal.any():
        model = _absorbing(model, terminal)
    rows = Rows.from_sparse(model.transitions)
    if discount is None:
        solution = solve_average(rows, model.costs, tolerance, start)
    elif discount == 1:
        _require_an_end(model, terminal)
        solution = solve_total(rows, model.costs, terminal, tolerance, start)
    else:
        solution = solve_discounted(rows, model.costs, discount, tolerance, start)
    solution.values[terminal] = 0.0
    return solution


def solve_discounted(
    rows: Rows, costs: Vector, discount: float, tolerance: float, start: Vector | None
) -> Solution:
    bellman = Bellman(rows, costs, discount, start)
    settle(bellman, 0.99 * tolerance * (1 - discount))
    values = bellman.relative + bellman.middle / (1 - discount)
    error = bellman.radius / (1 - discount) * (1 + 4 * EPSILON)
    return Solution(values, bellman.relative, bellman.policy, error, error <= tolerance)


def with_outside(nominal: FiniteModel) -> FiniteModel:
    """With a last state, which takes what each row lacks of 1."""
    lacking = np.maximum(1 - nominal.transitions.sum(axis=1), 0.0)[:, None]
    blocks = [[nominal.transitions, lacking], [None, np.ones((nominal.actions, 1))]]
    costs = np.vstack([nominal.costs, np.zeros(nominal.actions)])
    return FiniteModel(sparse.block_array(blocks, format="csr"), costs)


def _absorbing(model: FiniteModel, terminal: Mask) -> FiniteModel:
    """The model with each terminal state looping at cost 0, under the actions that it allows."""
    stopped = np.repeat(terminal, model.actions)
    pairs = np.flatnonzero(stopped)
    costs = np.where(terminal[:, None] & np.isfinite(model.costs), 0.0, model.costs)
    costs[terminal & np.isinf(costs).all(axis=1)] = 0.0
    if (model.transitions[pairs, pairs // model.actions] == 1).all():
        return FiniteModel(model.transitions, costs)
    loops = sparse.csr_array(
        (np.ones(pairs.size), (pairs, pairs // model.actions)), shape=model.transitions.shape
    )
    return FiniteModel(sparse.diags_array(1.0 - stopped).tocsr() @ model.transitions + loops, costs)


def _require_an_end(model: FiniteModel, terminal: Mask) -> None:
    endless = (end_components(model)[0] >= 0) & ~terminal
    if endless.any():
        raise ProblemError(
            f"state {endless.argmax()} can loop for ever, so its total cost has no bound; "
            "make it terminal, or use the discounted or the average criterion"
        )
