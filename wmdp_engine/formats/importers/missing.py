"""The states from which a policy can miss the goal.

It depends only on which moves are possible. With intervals, these are the states from which some
policy can miss it under some law within them.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from wmdp_engine.trusted.arrays import Indices, Mask, Vector


def may_miss(
    goals: Indices,
    owners: Indices,
    choice: Indices,
    to: Indices,
    size: int,
    pull: Vector | None = None,
) -> Mask:
    """Where some policy has a chance of never meeting `goals`.

    `owners` gives each choice's state, and each possible move is a `choice` and where it leads.
    Some law does without a set of a choice's moves if their `pull` sums to less than 1. By default,
    no move can be done without.
    """
    live = ~np.isin(owners[choice], goals)
    choice, to, ones = choice[live], to[live], np.ones(live.sum())
    pull = ones if pull is None else pull[live]
    into = sparse.csr_array((pull, (to, choice)), shape=(size, owners.size))
    havens = np.flatnonzero(~_cannot_avoid(goals, owners, into))
    if not havens.size:
        return np.zeros(size, dtype=bool)
    backwards = sparse.csr_matrix((ones, (to, owners[choice])), shape=(size, size))
    return np.asarray(np.isfinite(dijkstra(backwards, indices=havens, min_only=True)))


def _cannot_avoid(goals: Indices, owners: Indices, into: sparse.csr_array) -> Mask:
    """Where every policy has a chance of meeting `goals`: each choice must risk such a state."""
    size = into.shape[0]
    safe_choices = np.bincount(owners, minlength=size).tolist()
    owner, starts, choices = owners.tolist(), into.indptr.tolist(), into.indices.tolist()
    found, pulls, pulled = goals.tolist(), into.data.tolist(), [0.0] * owners.size
    for state in found:  # it grows on the way
        for move in range(starts[state], starts[state + 1]):
            if pulled[choice := choices[move]] < 1:
                pulled[choice] += pulls[move]
                if pulled[choice] >= 1:
                    safe_choices[owner[choice]] -= 1
                    if not safe_choices[owner[choice]]:
                        found.append(owner[choice])
    return np.isin(np.arange(size), found)
