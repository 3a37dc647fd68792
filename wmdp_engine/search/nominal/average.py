"""Average cost, with no assumption on the chains.

Where the optimal gain is the same in every state, the Bellman residual brackets it. Otherwise
each end component has one gain, and choosing the component to stay in is a total-cost problem.
"""

import numpy as np
from scipy import sparse

from wmdp_engine.search.nominal.bellman import Bellman
from wmdp_engine.search.nominal.components import end_components
from wmdp_engine.search.nominal.iteration import settle
from wmdp_engine.search.nominal.rows import Rows
from wmdp_engine.search.nominal.solution import Solution
from wmdp_engine.search.nominal.total import longest_run
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.rounding import EPSILON


def solve_average(rows: Rows, costs: Vector, tolerance: float, start: Vector | None) -> Solution:
    bellman = Bellman(rows, costs, 1.0, start)
    settle(bellman, tolerance)
    if bellman.radius > tolerance:
        model = FiniteModel(rows.matrix, costs)
        components, staying = end_components(model)
        if components.max() > 0:
            return _solve_multichain(model, components, staying, tolerance)
        if components.min() < 0:
            return _solve_where_it_ends(model, components == 0, bellman, tolerance)
    gains = np.full(bellman.states, bellman.middle)
    error = bellman.radius
    return Solution(gains, bellman.relative, bellman.policy, error, error <= tolerance)


def _solve_where_it_ends(
    model: FiniteModel, inside: Mask, whole: Bellman, tolerance: float
) -> Solution:
    """A slow way into the only end component makes the bias huge, but cannot alter the gain."""
    block = model.transitions[np.repeat(inside, model.actions)][:, inside]
    bellman = Bellman(Rows.from_sparse(block), model.costs[inside], 1.0, whole.relative[inside])
    settle(bellman, tolerance)
    policy, error = whole.policy, bellman.radius
    policy[inside] = bellman.policy
    gains = np.full(model.states, bellman.middle)
    return Solution(gains, whole.relative, policy, error, error <= tolerance)


def _solve_multichain(
    model: FiniteModel, components: Indices, staying: Mask, tolerance: float
) -> Solution:
    staying_gains, staying_error = _gains_within(model, components, staying)
    gains, gain_error, steps = _best_destinations(model, components, staying, staying_gains)
    rows = Rows.from_sparse(model.transitions)

    # Among the pairs that keep the gain, cost less gain averages 0 from every state.
    noise = (2 * rows.longest + 8) * EPSILON * float(np.abs(gains).max())
    rises = (model.transitions @ gains).reshape(model.costs.shape) - gains[:, None]
    rises = np.where(staying, 0.0, np.where(np.isfinite(model.costs), rises, np.inf))
    keeping = rises <= np.maximum(rises.min(axis=1, keepdims=True), 0) + 4 * (
        noise + staying_error + gain_error
    )
    excess = model.costs - gains[:, None]
    bellman = Bellman(rows, np.where(keeping, excess, np.inf), 1.0, None)
    settle(bellman, tolerance / 4)

    # The policy's gain exceeds `gains` by its mean excess, and by the rises on its way out.
    leaving = ~staying.ravel()[bellman.pairs]
    rise = float(rises.ravel()[bellman.pairs][leaving].max(initial=0.0)) + noise
    policy_error = max(bellman.high, 0.0) + bellman.rounding + noise + rise * steps
    error = max(staying_error + gain_error * steps, policy_error) * (1 + 8 * EPSILON)
    if np.isnan(error):
        error = np.inf
    bias = _bias_for_all_pairs(model, bellman.relative, gains, np.where(keeping, np.inf, rises))
    return Solution(gains, bias, bellman.policy, error, error <= tolerance)


def _gains_within(model: FiniteModel, components: Indices, staying: Mask) -> tuple[Vector, float]:
    """Each component's optimal gain if it is never left, and a bound on the error."""
    order = np.argsort(components, kind="stable")
    edges = np.searchsorted(components[order], np.arange(components.max() + 2))
    costs = np.where(staying, model.costs, np.inf)[order]
    gains, error = costs[edges[:-1]].min(axis=1), 0.0
    pairs = (order[:, None] * model.actions + np.arange(model.actions)).ravel()
    ordered = model.transitions[pairs][:, order]
    for component in np.flatnonzero(np.diff(edges) > 1):
        first, last = edges[component : component + 2]
        block = ordered[first * model.actions : last * model.actions, first:last]
        bellman = Bellman(Rows.from_sparse(block), costs[first:last], 1.0, None)
        settle(bellman, 0.0)
        gains[component], error = bellman.middle, max(error, bellman.radius)
    return gains, error


def _best_destinations(
    model: FiniteModel, components: Indices, staying: Mask, staying_gains: Vector
) -> tuple[Vector, float, float]:
    """Each state's gain, the residual of that problem, and a bound on its number of steps.

    A component's states become the nodes of a binary tree of free choices, which is entered at
    its root. So any of its exits can be taken, with only three more actions for each state.
    """
    states, actions = model.states, model.actions
    inside = np.flatnonzero(components >= 0)
    members = inside[np.argsort(components[inside], kind="stable")]
    sizes = np.bincount(components[members])
    firsts = (np.cumsum(sizes) - sizes)[components[members]]
    ranks = np.arange(members.size) - firsts
    roots = np.arange(states)
    roots[members] = members[firsts]

    width = actions + 3
    costs = np.full((states + 1, width), np.inf)
    exits = np.isfinite(model.costs) & ~staying
    costs[:states, :actions][exits] = 0.0
    edges = model.transitions.tocoo()
    kept = exits.ravel()[edges.row]
    pairs = edges.row[kept].astype(np.int64)
    sources = [pairs // actions * width + pairs % actions]
    targets = [roots[edges.col[kept]]]

    def add(origins: Indices, action: int, destinations: Indices, cost: Vector | float) -> None:
        costs[origins, action] = cost
        sources.append(origins * width + action)
        targets.append(destinations)

    for branch in (1, 2):
        parents = 2 * ranks + branch < sizes[components[members]]
        add(members[parents], actions + branch, members[(firsts + 2 * ranks + branch)[parents]], 0)
    add(members, actions, np.full(members.size, states), staying_gains[components[members]])
    add(np.array([states]), actions, np.array([states]), 0.0)
    weights = np.ones(sum(map(len, sources)))
    weights[: pairs.size] = edges.data[kept]
    # Repeated targets stay apart, so that the rounding bound counts each of them.
    source, target = np.concatenate(sources), np.concatenate(targets)
    order = np.argsort(source, kind="stable")
    starts = np.searchsorted(source[order], np.arange(costs.size + 1))
    rows = Rows.from_sparse(
        sparse.csr_array((weights[order], target[order], starts), shape=(costs.size, states + 1))
    )

    bellman = Bellman(rows, costs, 1.0, None, pinned=True)
    settle(bellman, 0.0)
    residual = max(-bellman.low, bellman.high) + bellman.rounding
    steps = longest_run(rows, costs, np.arange(states + 1) == states)
    return bellman.relative[roots], residual, steps


def _bias_for_all_pairs(model: FiniteModel, bias: Vector, gains: Vector, rises: Vector) -> Vector:
    """Add the multiple of the gains that makes the pairs which raise the gain unattractive."""
    values = model.costs + (model.transitions @ bias).reshape(model.costs.shape)
    shortfall = np.maximum((bias + gains)[:, None] - values, 0.0)
    multiple = float((shortfall / rises).max())
    return bias + multiple * (gains - float(gains.min()))
