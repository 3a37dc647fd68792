"""Backward induction on arrays, as the truth for a horizon."""

import numpy as np

from tests.engine.truth import broken_claims


def horizon(steps, **fields):
    return {"type": "horizon", "steps": steps} | fields


def induction(kernels, costs, final, discount=1.0, policy=None, ended=False):
    """Steps × states. `kernels` and `costs` have an entry for each step; ended states pay 0."""
    values = [np.where(ended, 0.0, final)]
    for step in reversed(range(len(costs))):
        q = costs[step] + discount * kernels[step] @ values[0]
        taken = q.min(axis=1) if policy is None else q[np.arange(len(q)), policy[step]]
        values.insert(0, np.where(ended, 0.0, taken))
    return np.array(values[:-1])


def actions_of(result, name):
    policy = result.policy
    taken = np.array([action[name] for action in policy.actions])[policy.table]
    return taken.reshape(policy.shape[0], -1)


def assert_every_step_holds(result, optimum, achieved, slack=1e-9):
    """The headline covers step 0, and each state's figures cover its own step."""
    decisions, cells = result.decisions, optimum.shape[1]
    assert not broken_claims(result, optimum[0], achieved[0], slack, slice(cells))
    assert (decisions.lower <= optimum.ravel() + slack).all()
    assert (achieved.ravel() <= decisions.upper + slack).all()
    assert ((achieved - optimum).ravel() <= decisions.loss_bound + slack).all()
