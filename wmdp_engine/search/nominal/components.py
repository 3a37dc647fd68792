"""End components: the sets of states in which some policy can stay, and wander, for ever."""

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.arrays import Indices, Mask
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.parallel import compiled


def end_components(model: FiniteModel) -> tuple[Indices, Mask]:
    """Each state's maximal end component (−1 for none), and the pairs that stay in theirs."""
    states, actions = model.states, model.actions
    edges = model.transitions.tocoo()
    moving = (edges.data > 0) & (edges.row // actions != edges.col)
    pairs, targets = edges.row[moving], edges.col[moving]
    sources = pairs // actions
    arrivals = _graph(targets, pairs, (states, states * actions))
    starts, arriving = arrivals.indptr.astype(np.int64), arrivals.indices.astype(np.int64)
    moves = np.bincount(pairs, minlength=states * actions) > 0
    staying = np.isfinite(model.costs).flatten()
    while True:
        _drop_dead_ends(starts, arriving, moves, staying)
        kept = staying[pairs]
        pairs, sources, targets = pairs[kept], sources[kept], targets[kept]
        _, labels = sparse.csgraph.connected_components(
            _graph(sources, targets, (states, states)), connection="strong"
        )
        leaving = labels[sources] != labels[targets]
        if not leaving.any():
            break
        staying[pairs[leaving]] = False
    inside = staying.reshape(states, actions).any(axis=1)
    components = np.full(states, -1)
    components[inside] = np.unique(labels[inside], return_inverse=True)[1]
    return components, staying.reshape(states, actions)


def _graph(sources: Indices, targets: Indices, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(sources.size, bool), (sources, targets)), shape=shape)


@compiled
def _drop_dead_ends(starts: Indices, arriving: Indices, moves: Mask, staying: Mask) -> None:
    """No component holds a pair that can reach another state from which nothing moves on."""
    states = starts.size - 1
    actions = staying.size // states
    ways_on = np.zeros(states, np.int64)
    for pair in range(staying.size):
        ways_on[pair // actions] += staying[pair] and moves[pair]
    stuck, count = np.empty(states, np.int64), 0
    for state in range(states):
        if not ways_on[state]:
            stuck[count] = state
            count += 1
    while count:
        count -= 1
        state = stuck[count]
        for pair in arriving[starts[state] : starts[state + 1]]:
            if staying[pair]:
                staying[pair] = False
                ways_on[pair // actions] -= 1
                if not ways_on[pair // actions]:
                    stuck[count] = pair // actions
                    count += 1
