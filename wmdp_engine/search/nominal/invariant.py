"""The invariant law of a Markov chain. It is an estimate, and carries no bound."""

import numpy as np
from scipy import sparse

from wmdp_engine.search.nominal.banded import Band
from wmdp_engine.search.nominal.rows import Rows
from wmdp_engine.trusted.arrays import Indices, Vector


def closed_classes(chain: sparse.csr_array) -> Indices:
    """A label for each set of states that reach each other and nothing else; −1 for the rest."""
    graph = chain > 0
    count, labels = sparse.csgraph.connected_components(graph, connection="strong")
    sources, targets = graph.nonzero()
    closed = np.ones(count, bool)
    closed[labels[sources[labels[sources] != labels[targets]]]] = False
    return np.where(closed[labels], np.cumsum(closed)[labels] - 1, -1)


def invariant_law(chain: sparse.csr_array) -> Vector | None:
    """The chain's one invariant law, or None if it has several."""
    labels = closed_classes(chain)
    if labels.max() != 0:
        return None
    members = np.flatnonzero(labels == 0)
    law = np.zeros(labels.size)
    law[members] = _irreducible_law(chain[members][:, members])
    return law


def _irreducible_law(chain: sparse.csr_array) -> Vector:
    """Where the chain spends its time, if it is stopped at a vanishing rate."""
    states = chain.shape[0]
    law = np.full(states, 1 / states)
    band = Band(Rows.from_sparse(chain), np.arange(states))
    if band.work <= 1e9:
        band.factor(1.0, 1e-150)
        law = band.solve_transposed(law)
    elif (mixed := _after_mixing(chain, law)) is not None:
        law = mixed
    else:
        factors = sparse.linalg.splu((sparse.eye_array(states) * (1 + 1e-12) - chain).T.tocsc())
        for _ in range(3):
            law = np.abs(factors.solve(law))
    normalised: Vector = law / law.sum()
    return normalised


def _after_mixing(chain: sparse.csr_array, law: Vector) -> Vector | None:
    """The limit of damped steps, if it comes soon. Those are the chains whose factors fill in."""
    for _ in range(1000):
        step = law @ chain - law
        if np.abs(step).sum() < 1e-14:
            return law
        law = law + 0.7 * step
    return None
