"""`wmdp_engine.solve`, and every method of the peers that could be the fastest."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, product, repeat
from typing import Any

import mdpsolver
import numpy as np
import quantecon
import stormpy
from scipy import sparse

from benchmarks.peers import storm
from benchmarks.peers.models import Model
from benchmarks.peers.race import TOLERANCE, Contender, Contest, Runs
from wmdp_engine import solve
from wmdp_engine.trusted.arrays import Vector


def contest(make: Callable[[], Model]) -> Contest:
    model = make()
    return Contest(_ours(model), list(_peers(model)), _true_values(model))


def _true_values(model: Model) -> Vector:
    """Our answer at a tighter tolerance, proved by a Bellman residual in plain numpy."""
    relative = solve(model.transitions, model.costs, model.discount, TOLERANCE / 100).relative
    discount = model.discount or 1.0
    following = (model.transitions @ relative).reshape(model.costs.shape)
    residual = (model.costs + discount * following).min(axis=1) - relative
    horizon = 1 / (1 - discount) if model.discount else 1.0
    if np.ptp(residual) * horizon > TOLERANCE / 10:
        raise ArithmeticError("the reference values are not accurate enough to judge by")
    return (relative if model.discount else 0 * relative) + np.median(residual) * horizon


def _ours(model: Model) -> Contender:
    def run() -> Vector:
        solution = solve(model.transitions, model.costs, model.discount, TOLERANCE)
        if not solution.converged:
            raise ArithmeticError(f"the error bound is {solution.error_bound}")
        return solution.values

    return Contender("wmdp", "solve", lambda: repeat(run))


def _peers(model: Model) -> Iterator[Contender]:
    if model.discount:
        for steps in (20, 5, 100):
            yield Contender(
                "QuantEcon", f"mpi, k = {steps}", partial(_quantecon, model, "mpi", steps)
            )
        yield Contender("QuantEcon", "pi", partial(_quantecon, model, "pi", 0))
    for algorithm, parallel in product(("vi", "mpi", "pi"), (False, True)):
        runs = partial(_mdpsolver, model, algorithm, "standard", parallel)
        yield Contender("mdpsolver", algorithm + ", parallel" * parallel, runs)
    if not model.discount:
        yield Contender(
            "Storm", "long-run average", partial(_storm, model, "VALUE_ITERATION", False)
        )
        return
    for algorithm in ("mpi", "vi"):
        yield Contender(
            "mdpsolver", f"{algorithm}, gs", partial(_mdpsolver, model, algorithm, "gs", False)
        )
    yield Contender("Storm", "discounting", partial(_storm, model, "VALUE_ITERATION", False))
    for method in (
        "VALUE_ITERATION",
        "TOPOLOGICAL",
        "OPTIMISTIC_VALUE_ITERATION",
        "SOUND_VALUE_ITERATION",
        "POLICY_ITERATION",
    ):
        yield Contender(
            "Storm", method.lower().replace("_", " "), partial(_storm, model, method, True)
        )


def _quantecon(model: Model, method: str, steps: int) -> Runs:
    def prepared(transitions: Any, costs: Vector) -> Callable[[], Vector]:
        states, actions = np.divmod(np.arange(costs.size), costs.shape[1])
        problem = quantecon.markov.DiscreteDP(
            -costs.ravel(), transitions, model.discount, states, actions
        )
        # Its values are within half of epsilon.
        return lambda: -problem.solve(method, epsilon=2 * TOLERANCE, max_iter=10**7, k=steps).v

    compiling = np.full((4, 2), 0.5)
    if sparse.issparse(model.transitions):
        compiling = sparse.csr_array(compiling)
    prepared(compiling, np.eye(2))()
    return repeat(prepared(model.transitions, model.costs))


def _mdpsolver(model: Model, algorithm: str, update: str, parallel: bool) -> Runs:
    matrix, actions = sparse.csr_array(model.transitions), model.costs.shape[1]

    def nested(entries: Vector) -> list[list[list[float]]]:
        rows = [entries[first:last].tolist() for first, last in pairwise(matrix.indptr)]
        return [rows[first : first + actions] for first in range(0, len(rows), actions)]

    def run(problem: Any) -> Vector:
        criterion = "discounted" if model.discount else "average"
        problem.solve(algorithm, TOLERANCE, update, criterion, parallel=parallel)
        values = -np.array(problem.getValueVector())
        if model.discount:
            return values
        # It returns a bias, from which one state's backup gives the gain.
        return np.min(model.costs[0] + matrix[:actions] @ values) - values[:1]

    lists = {"tranMatProbs": nested(matrix.data), "tranMatColumns": nested(matrix.indices)}
    while True:
        # A model that has been solved starts its next run from that solution.
        problem = mdpsolver.model()
        problem.mdp(model.discount or 0.5, (-model.costs).tolist(), **lists)
        yield partial(run, problem)


def _storm(model: Model, method: str, as_total_cost: bool) -> Runs:
    matrix, costs, discount = sparse.csr_array(model.transitions), model.costs, model.discount
    formula = f"Rmin=? [Cdiscount={discount}]" if discount else "Rmin=? [LRA]"
    if discount and as_total_cost:
        (matrix, costs), formula = storm.with_end(matrix, costs, discount), 'Rmin=? [F "end"]'
    # The plain iterations stop on the size of a step, which is 1 − β times their error.
    share = 0.9
    if discount and as_total_cost and not method.startswith(("OPTIMISTIC", "SOUND")):
        share = 1 - discount
    check = partial(
        stormpy.model_checking,
        storm.build(matrix, matrix.data.tolist(), costs),
        stormpy.parse_properties(formula)[0],
        environment=storm.environment(method, TOLERANCE * share),
    )
    return repeat(lambda: check().get_finite_value_vector()[: len(model.costs)])
