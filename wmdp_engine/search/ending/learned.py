"""The learned model's best policy, and what a policy costs there. Neither is a guarantee."""

import numpy as np

from wmdp_engine.search.ending.graph import Graph
from wmdp_engine.search.ending.system import System
from wmdp_engine.search.nominal.criteria import solve_model, with_outside
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.criteria import Eventually
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.rounding import Side

PRECISION = 1e-10
# Of the policies with nearly the best chance, this discount takes one that does not wait.
HURRY = 1 - 1e-4


def likeliest_policy(model: Abstraction, criterion: Eventually, among: Mask) -> Indices:
    """It avoids a pair that a log never visits, which stays put in the learned model."""
    assert model.stops is not None
    if isinstance(model, LogAbstraction):
        visited = among & (model.visits > 0).reshape(among.shape)
        among = np.where(visited.any(axis=1, keepdims=True), visited, among)
    laws = with_outside(model.nominal).transitions
    paid = np.append(model.stopped(np.full(len(among), criterion.undecided), Side.UPPER), 0.0)
    costs = (laws @ (paid - criterion.undecided)).reshape(-1, among.shape[1])
    costs[:-1][~among] = np.inf
    ended = np.append(model.stops.surely, True)
    return solve_model(FiniteModel(laws, costs), HURRY, 1e-6, ended).policy[:-1]


def learned_cost(model: Abstraction, table: Indices, otherwise: Vector) -> Vector:
    """`otherwise` serves in a cell that a set cuts, and for a total that is never complete."""
    assert model.stops is not None
    rows, nominal = np.flatnonzero(model.chosen(table)), model.nominal
    chain = with_outside(FiniteModel(nominal.transitions[rows], nominal.costs.ravel()[rows, None]))
    chain.transitions.eliminate_zeros()
    graph, ends = Graph(chain.transitions), np.append(model.stops.possibly, True)
    drawn = graph.attractor(~ends[:, None], ends)
    costs, inside = chain.costs[:, 0], drawn.ranks > 0
    if isinstance(criterion := model.criterion, Eventually):
        costs, otherwise = 0 * costs, np.where(ends[:-1], otherwise, criterion.undecided)
    values = np.append(
        model.stopped(np.where(np.isfinite(otherwise), otherwise, 0.0), Side.UPPER), 0.0
    )
    values[inside] = 0.0
    system = System.of(graph, ~ends[:, None], inside, drawn)
    leaving = (costs + chain.transitions @ values)[system.rows] / system.moving
    values += system.spread(system.solve(leaving, np.zeros(system.size), 0.0, PRECISION)[0])
    return np.where(inside[:-1] & np.isfinite(otherwise), values[:-1], otherwise)
