"""Reachability and expected cost, against Storm's sound methods.

wmdp's time covers the search, the policy and the check of both bounds. Storm gives values alone.
The last state of each model is its goal. With a probability, the one before it is a trap.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import repeat

import numpy as np
import stormpy
from scipy import sparse

from benchmarks.peers import storm
from benchmarks.peers.models import Model, kernel, queue, slippery_grid
from benchmarks.peers.race import TOLERANCE, Contender, Contest, Runs
from wmdp_engine.choosing.learn import enumerated
from wmdp_engine.parsing import parse_problem
from wmdp_engine.search.witness import search
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.kinds import check_any
from wmdp_engine.trusted.documents.samples import TABLE, Samples
from wmdp_engine.trusted.models.abstraction import Abstraction

METHODS = (
    "TOPOLOGICAL",
    "OPTIMISTIC_VALUE_ITERATION",
    "SOUND_VALUE_ITERATION",
    "INTERVAL_ITERATION",
    "POLICY_ITERATION",
)


def _ending(moves: sparse.csr_array, costs: Vector, won: Vector, lost: Vector | None) -> Model:
    """Each row ends with these chances, in one or two new states, and otherwise moves."""
    ends = np.column_stack([won] if lost is None else [lost, won])
    going = sparse.diags_array(1 - ends.sum(axis=1)) @ moves
    resting = np.eye(ends.shape[1]).repeat(costs.shape[1], axis=0)
    matrix = sparse.block_array([[going, ends], [None, resting]], format="csr")
    matrix.eliminate_zeros()
    costs = np.vstack([costs, np.zeros((ends.shape[1], costs.shape[1]))])
    return Model(matrix.sorted_indices(), costs, None)


def grid(side: int, risky: bool) -> Model:
    """Five goals. If `risky`, a step from a cell fails with a chance of up to 0.4%."""
    model = slippery_grid(side, 1.0, shuffled=True)
    won = (model.costs == 0).ravel() * 1.0
    lost = np.random.default_rng(4).uniform(0, 0.004, side**2).repeat(4) * (1 - won)
    return _ending(model.transitions, model.costs, won, lost if risky else None)


def scattered(states: int, risky: bool) -> Model:
    """4 actions with 4 successors anywhere. One state in ten may end the run."""
    rng = np.random.default_rng(5)
    targets = rng.integers(states, size=(states, 4, 4))
    moves = kernel(targets, rng.dirichlet(np.ones(4), (states, 4)), states)
    won, lost = rng.uniform(0, 0.1, (2, 4 * states)) * (rng.random(states) < 0.1).repeat(4)
    return _ending(moves, rng.random((states, 4)), won, lost if risky else None)


def staged(stages: int, width: int) -> Model:
    """Like a protocol: each step goes to the next stage, or retries among four states."""
    rng, states = np.random.default_rng(6), stages * width
    here = np.arange(states)[:, None, None]
    onward = (here // width + 1) % stages * width + rng.integers(width, size=(states, 2, 2))
    retry = here // 4 * 4 + rng.integers(4, size=(states, 2, 1))
    moves = kernel(np.dstack([onward, retry]), rng.dirichlet([3, 3, 1], (states, 2)), states)
    won = (here.ravel() >= states - width).repeat(2) * 1.0
    return _ending(moves, np.ones((states, 2)), won, rng.uniform(0, 0.01, won.size) * (1 - won))


def backlog(states: int) -> Model:
    """The cost of emptying a queue."""
    model = queue(states, None)
    costs = (model.costs - model.costs[:, :1] + 0.2) / states
    return _ending(model.transitions, costs, (np.arange(states) == 0).repeat(5) * 1.0, None)


MODELS: dict[str, tuple[Callable[[], Model], str]] = {
    "reach, grid": (partial(grid, 320, True), "Pmax"),
    "reach, random": (partial(scattered, 100_000, True), "Pmax"),
    "reach, stages": (partial(staged, 200, 2000), "Pmin"),
    "cost, grid": (partial(grid, 320, False), "Rmin"),
    "cost, random": (partial(scattered, 100_000, False), "Rmin"),
    "cost, queue": (partial(backlog, 100_000), "Rmin"),
}


def contest(make: Callable[[], Model], query: str) -> Contest:
    model = make()
    run = partial(_values, _abstraction(model, query))
    peers = [
        Contender("Storm", method.lower().replace("_", " "), partial(_storm, model, query, method))
        for method in METHODS
    ]
    return Contest(Contender("wmdp", "", lambda: repeat(run)), peers, run())


def _abstraction(model: Model, query: str) -> Abstraction:
    entries, (states, actions) = sparse.coo_array(model.transitions), model.costs.shape
    columns = {
        "state": entries.row // actions,
        "action": entries.row % actions,
        "next_state": entries.col,
        "probability": entries.data,
        "cost": model.costs.ravel()[entries.row],
    }
    criterion = {"type": "probability", "reach": [states - 1], "minimize": query == "Pmin"}
    problem = {
        "model": {"type": "finite", "table": {"file": "given"}, "terminal": [states - 1]},
        "criterion": {"type": "total"} if query == "Rmin" else criterion,
    }
    table = Samples({name: column.astype(float) for name, column in columns.items()})
    return enumerated(parse_problem(problem), {TABLE: table})[1]


def _values(built: Abstraction) -> Vector:
    # A copy has none of the last run's caches.
    model = replace(built)
    found = check_any(model, search(model).witness)
    if not (width := (found.upper - found.lower).max()) <= TOLERANCE / 10:
        raise ArithmeticError(f"the bracket is {width} wide")
    return np.abs(found.upper)


def _storm(model: Model, query: str, method: str) -> Runs:
    matrix, settings = sparse.csr_array(model.transitions), storm.environment(method, TOLERANCE)
    settings.solver().force_soundness = True
    check = partial(
        stormpy.model_checking,
        storm.build(matrix, matrix.data.tolist(), model.costs),
        stormpy.parse_properties(f'{query}=? [F "end"]')[0],
        environment=settings,
    )
    return repeat(lambda: check().get_finite_value_vector())
