"""Optimal values of an imported table by plain value iteration, and a small model to import."""

import numpy as np

from wmdp_engine.parsing import parse_problem

# Selling earns 1 a step. Investing earns nothing, but may lead to state 1, which earns 3.
KERNEL = np.array([[[1, 0], [0.5, 0.5]], [[0, 1], [0, 1]]])
REWARDS = np.array([[1, 0], [3, 3]])
VALUES = [0.45 * 30 / 0.55, 30]


def values(imported, discount=0.9, criterion=None):
    problem = parse_problem(imported.problem(discount, criterion))
    table = problem.model.table.columns
    best, payoffs = (min, table["cost"]) if "cost" in table else (max, table["reward"])
    rows = list(
        zip(
            *(table[name] for name in ("state", "action", "next_state", "probability")),
            payoffs,
            strict=True,
        )
    )
    found = dict.fromkeys(sorted(set(table["state"])), 0.0)
    for _ in range(400):
        q = {state: {} for state in found}
        for state, action, to, chance, payoff in rows:
            step = chance * (payoff + problem.criterion.beta * found[to])
            q[state][action] = q[state].get(action, 0) + step
        found = {s: 0 if s in problem.model.terminal else best(q[s].values()) for s in found}
    return list(found.values())
