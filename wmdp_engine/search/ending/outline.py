"""Reduce an exact finite model to the states whose values need arithmetic."""

from dataclasses import dataclass

import numpy as np

from wmdp_engine.search.ending.bracket import proof_of
from wmdp_engine.search.ending.graph import Attractor, Graph
from wmdp_engine.search.nominal import solve_model
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.ending import Proof, may_enter
from wmdp_engine.trusted.criteria import Eventually
from wmdp_engine.trusted.models.finite.build import FiniteAbstraction
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.rounding import Side

# A loop whose mean cost is within this share of its costs' size is taken to cancel.
CANCELS_WITHIN = 1e-9


@dataclass(frozen=True, kw_only=True)
class Outline:
    inside: Mask
    """The states that are left to solve, under the rows `among`. `drawn` leads them out."""
    among: Mask
    drawn: Attractor
    values: Vector
    """Those of the other states, and a start for these."""
    dear: bool = False
    """Whether values may lie far above that start."""
    merged: Indices | None = None
    """A label that the states of each free loop share."""
    potential: Vector | None = None
    """In a loop whose costs cancel, their partial sums; elsewhere NaN."""
    policy: Indices
    """It is optimal outside, and gets to `ends` wherever it must."""
    hurry: tuple[Mask, Attractor] | None = None
    """Rows outside among which only the time until the end differs."""
    ends: Mask
    gaining: Mask
    standings: dict[Side, Vector]
    fallbacks: dict[Side, Proof]
    """What is proved without solving."""


def outline_of(model: FiniteAbstraction, graph: Graph, among: Mask) -> Outline:
    criterion, going = model.criterion, among & ~model.names.terminal[:, None]
    if isinstance(criterion, Eventually):
        return _probability(model, criterion, graph, going, among.argmax(axis=1))
    return _total(model, graph, going, among.argmax(axis=1))


def _probability(
    model: FiniteAbstraction, criterion: Eventually, graph: Graph, among: Mask, policy: Indices
) -> Outline:
    """A run either gets to a goal, or pays `undecided`."""
    limits, undecided = criterion.value_range(0.0, 0.0), criterion.undecided
    goal, seeking = model.names.terminal & (model.names.payoff != undecided), undecided == limits[1]
    drawn, merged, hurry = graph.attractor(among, goal, every=not seeking), None, None
    if seeking:
        surely, safe, _ = graph.surely(among, goal)
        certain, hurry = surely.states, (safe, surely)
        policy = _following(surely, _following(drawn, policy, graph), graph)
        merged = _merged(graph, among & (drawn.states & ~certain)[:, None])[0]
    else:
        certain = ~graph.attractor(among, ~drawn.states).states
        rows = np.flatnonzero(among & ~drawn.states[:, None])
        rows = rows[~may_enter(model.motion(), drawn.states, rows)]
        policy[rows // graph.actions] = rows % graph.actions
    values, inside = np.where(certain, sum(limits) - undecided, undecided), drawn.states & ~certain
    steps = {Side.LOWER: drawn.ranks, Side.UPPER: None}
    return Outline(
        inside=inside,
        among=among,
        drawn=drawn,
        values=values,
        merged=merged,
        policy=policy,
        hurry=hurry,
        ends=goal,
        gaining=np.zeros(inside.size, bool),
        standings=dict.fromkeys(Side, np.zeros(inside.size)),
        fallbacks={
            side: proof_of(np.where(inside, worst, values), steps=steps[side])
            for side, worst in zip(Side, limits, strict=True)
        },
    )


def _total(model: FiniteAbstraction, graph: Graph, among: Mask, policy: Indices) -> Outline:
    terminal = model.names.terminal
    drawn, safe, hopeless = graph.surely(among, terminal)
    costs = model.motion().least_costs.reshape(among.shape)
    free, gaining = _loops(model, graph, safe, costs)
    gaining = graph.attractor(safe, gaining).states
    inside = drawn.states & ~terminal & ~gaining
    merged, staying = _merged(graph, free & inside[:, None])
    potential = _potential(graph, staying, costs) if costs[staying].any() else None
    zeros, unproved = np.zeros(inside.size), np.where(terminal, 0.0, -1.0)
    lower = np.where(hopeless > 0, hopeless, -1.0 * gaining)
    return Outline(
        inside=inside,
        among=safe,
        drawn=drawn,
        values=zeros if potential is None else np.nan_to_num(potential),
        dear=True,
        merged=merged,
        potential=potential,
        policy=_following(drawn, policy, graph),
        ends=terminal,
        gaining=gaining,
        standings={Side.LOWER: lower, Side.UPPER: np.where(inside, 0.0, unproved)},
        fallbacks={
            Side.LOWER: proof_of(zeros, standing=np.where(inside, -1.0, lower)),
            Side.UPPER: proof_of(zeros, standing=unproved),
        },
    )


def _following(drawn: Attractor, policy: Indices, graph: Graph) -> Indices:
    return np.where(drawn.rows >= 0, drawn.rows % graph.actions, policy)


def _merged(graph: Graph, free: Mask) -> tuple[Indices | None, Mask]:
    if not free.any():
        return None, free
    labels, staying = graph.end_components(free)
    return labels if labels.max() + 1 < labels.size else None, staying


def _loops(model: FiniteAbstraction, graph: Graph, among: Mask, costs: Vector) -> tuple[Mask, Mask]:
    """The rows that may belong to a loop which costs nothing, and the states of those that gain."""
    free, gaining = among & (costs == 0), np.zeros(len(among), bool)
    if not (costs[among] < 0).any():
        return free, gaining
    labels, staying = graph.end_components(among)
    states = np.flatnonzero(np.isin(labels, labels[(staying & (costs < 0)).any(axis=1)]))
    if not states.size:
        return free, gaining
    rows = (states[:, None] * graph.actions + np.arange(graph.actions)).ravel()
    moves = model.nominal.transitions[rows][:, states]
    own = np.where(staying, costs, np.inf)[states]
    sizes = np.zeros(labels.size)
    np.maximum.at(sizes, labels, np.where(staying, np.abs(costs), 0.0).max(axis=1))
    own /= sizes[labels[states], None]
    solution = solve_model(FiniteModel(moves, own), None, CANCELS_WITHIN / 1000)
    reduced = own + (moves @ solution.relative).reshape(own.shape) - solution.relative[:, None]
    gaining[states] = solution.values < -CANCELS_WITHIN
    free[states] |= reduced <= CANCELS_WITHIN
    return free, gaining


def _potential(graph: Graph, staying: Mask, costs: Vector) -> Vector:
    """Walk through each free loop that has a cost, from any of its states."""
    potential = np.full(graph.states, np.nan)
    for root in np.flatnonzero((staying & (costs != 0)).any(axis=1)):
        waiting = [root] if np.isnan(potential[root]) else []
        potential[waiting] = 0.0
        for state in waiting:
            for action in np.flatnonzero(staying[state]):
                row = state * graph.actions + action
                targets = graph.targets[graph.starts[row] : graph.starts[row + 1]]
                fresh = targets[np.isnan(potential[targets])]
                potential[fresh] = potential[state] - costs[state, action]
                waiting += fresh.tolist()
    return potential
