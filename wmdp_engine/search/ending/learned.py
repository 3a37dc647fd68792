"""What a policy costs in the learned model, as an estimate."""

import numpy as np

from wmdp_engine.search.ending.graph import Graph
from wmdp_engine.search.ending.system import System
from wmdp_engine.search.nominal.criteria import with_outside
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.criteria import Eventually
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.rounding import Side

PRECISION = 1e-10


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
