"""The bracket on a model whose probabilities are each known to within a fifth.

The answer is two vectors: the least cost in the kindest model, and the cost of the nominal
optimal policy in the harshest. wmdp must find that policy; the peers are given it.
"""

from functools import partial
from itertools import repeat
from typing import Any, cast

import numpy as np
import stormpy
from scipy import sparse

from benchmarks.peers import storm
from benchmarks.peers.models import random_sparse
from benchmarks.peers.race import TOLERANCE, Contender, Contest, Runs
from wmdp_engine.choosing.recipes import choose
from wmdp_engine.parsing import parse_problem
from wmdp_engine.search.fixed_point import Iteration, Operator, choices_of
from wmdp_engine.search.nominal import solve_model
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.bracket import value_bound
from wmdp_engine.trusted.documents.samples import TABLE, Samples
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.build import build
from wmdp_engine.trusted.rounding import Side

DISCOUNT, LOW, HIGH = 0.95, 0.8, 1.2


def contest(states: int) -> Contest:
    model = random_sparse(states, DISCOUNT)
    abstraction = _abstraction(sparse.csr_array(model.transitions), model.costs)
    transitions, costs = abstraction.nominal.transitions, model.costs
    policy = solve_model(abstraction.nominal, DISCOUNT, TOLERANCE).policy
    rows = np.flatnonzero(abstraction.chosen(policy))
    sides = [(transitions, costs, -1), (transitions[rows], costs.ravel()[rows, None], 1)]

    def plain(tolerance: float) -> Vector:
        return np.array([_value_iteration(*side, tolerance) for side in sides])

    return Contest(
        Contender("wmdp", "", lambda: repeat(partial(_bracket, abstraction))),
        [
            Contender("Storm", "robust value iteration", partial(_storm, sides)),
            Contender("numpy", "robust value iteration", lambda: repeat(partial(plain, TOLERANCE))),
        ],
        plain(TOLERANCE / 100),
    )


def _abstraction(transitions: sparse.csr_array, costs: Vector) -> Abstraction:
    entries, actions = transitions.tocoo(), costs.shape[1]
    model = {"type": "finite", "table": {"file": "given"}}
    criterion = {"type": "discounted", "discount": DISCOUNT}
    problem = parse_problem({"model": model, "criterion": criterion})
    columns = {
        "state": entries.row // actions,
        "action": entries.row % actions,
        "next_state": entries.col,
        "lower": LOW * entries.data,
        "upper": np.minimum(HIGH * entries.data, 1),
        "cost": costs.ravel()[entries.row],
    }
    tables = {TABLE: Samples({name: column * 1.0 for name, column in columns.items()})}
    return cast(Abstraction, build(problem, tables, choose(problem, tables)))


def _bracket(model: Abstraction) -> list[Vector]:
    """The engine's search and its check, at the tolerance of this comparison."""
    best, bounds = solve_model(model.nominal, DISCOUNT, TOLERANCE), []
    for side, among in (
        (Side.LOWER, model.allowed_somewhere),
        (Side.UPPER, model.chosen(best.policy)),
    ):
        iteration = Iteration(Operator(model.backups, side, choices_of(among), DISCOUNT, True))
        witness = iteration.settle(best.relative, lambda *_: 0.9 * TOLERANCE * (1 - DISCOUNT))
        bounds.append(value_bound(model, witness, side, among, None))
    return bounds


def _value_iteration(
    matrix: sparse.csr_array, costs: Vector, sign: int, tolerance: float
) -> Vector:
    """Vectorised over all rows, and stopped on the span of the change."""
    listed = np.arange(np.diff(matrix.indptr).max()) < np.diff(matrix.indptr)[:, None]
    targets, shares = np.zeros(listed.shape, np.int64), np.zeros(listed.shape)
    targets[listed], shares[listed] = matrix.indices, matrix.data
    v, horizon = np.zeros(len(costs)), DISCOUNT / (1 - DISCOUNT)
    while True:
        following = v[targets]
        order = np.argsort(-sign * following, axis=1)
        following, share = (np.take_along_axis(x, order, axis=1) for x in (following, shares))
        room = (HIGH - LOW) * share
        poured = np.clip(1 - LOW - (np.cumsum(room, axis=1) - room), 0, room)
        expected = ((LOW * share + poured) * following).sum(axis=1).reshape(costs.shape)
        change = (costs + DISCOUNT * expected).min(axis=1) - v
        v = v + change
        if np.ptp(change) * horizon <= 2 * tolerance:
            return np.asarray(v + (change.max() + change.min()) / 2 * horizon)


def _storm(sides: list[tuple[sparse.csr_array, Vector, int]]) -> Runs:
    def prepared(transitions: sparse.csr_array, costs: Vector, sign: int) -> Any:
        matrix, costs = storm.with_end(transitions, costs, DISCOUNT)
        ending = matrix.indices == len(costs) - 1
        low, high = (np.where(ending, 1, factor) * matrix.data for factor in (LOW, HIGH))
        entries = list(map(stormpy.Interval, low.tolist(), high.tolist()))
        modes = stormpy.UncertaintyResolutionMode
        return partial(
            stormpy.model_checking,
            storm.build(matrix, entries, costs, stormpy.Interval),
            stormpy.parse_properties('Rmin=? [F "end"]')[0],
            uncertainty_resolution_mode=modes.MAXIMIZE if sign > 0 else modes.MINIMIZE,
            environment=storm.environment("VALUE_ITERATION", TOLERANCE * (1 - DISCOUNT)),
        )

    checks = [prepared(*side) for side in sides]
    return repeat(lambda: [check().get_finite_value_vector()[:-1] for check in checks])
