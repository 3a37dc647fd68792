"""The states from which a policy can miss the goal. It depends only on which moves are possible."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from wmdp_engine.trusted.arrays import Indices, Mask


def may_miss(goals: Indices, owners: Indices, choice: Indices, to: Indices, size: int) -> Mask:
    """Where some policy has a chance of never meeting `goals`.

    `owners` gives each choice's state, and each possible move is a `choice` and where it leads.
    """
    live = ~np.isin(owners[choice], goals)
    choice, to, ones = choice[live], to[live], np.ones(live.sum())
    into = sparse.csr_array((ones, (to, choice)), shape=(size, owners.size))
    havens = np.flatnonzero(~_cannot_avoid(goals, owners, into))
    if not havens.size:
        return np.zeros(size, dtype=bool)
    backwards = sparse.csr_matrix((ones, (to, owners[choice])), shape=(size, size))
    return np.asarray(np.isfinite(dijkstra(backwards, indices=havens, min_only=True)))


def _cannot_avoid(goals: Indices, owners: Indices, into: sparse.csr_array) -> Mask:
    """Where every policy has a chance of meeting `goals`: each choice may lead to such a state."""
    size = into.shape[0]
    safe_choices = np.bincount(owners, minlength=size).tolist()
    owner, starts, choices = owners.tolist(), into.indptr.tolist(), into.indices.tolist()
    found, unsafe = goals.tolist(), set()
    for state in found:  # it grows on the way
        for choice in choices[starts[state] : starts[state + 1]]:
            if choice not in unsafe:
                unsafe.add(choice)
                safe_choices[owner[choice]] -= 1
                if not safe_choices[owner[choice]]:
                    found.append(owner[choice])
    return np.isin(np.arange(size), found)
