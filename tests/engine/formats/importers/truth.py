"""Optimal values of an imported table by plain value iteration, and a small model to import."""

import numpy as np

from wmdp_engine.parsing import parse_problem

# Selling earns 1 a step. Investing earns nothing, but may lead to state 1, which earns 3.
KERNEL = np.array([[[1, 0], [0.5, 0.5]], [[0, 1], [0, 1]]])
REWARDS = np.array([[1, 0], [3, 3]])
VALUES = [0.45 * 30 / 0.55, 30]


def values(imported, discount=0.9, criterion=None, steps=None):
    problem = parse_problem(imported.problem(discount, criterion, steps=steps))
    table, goal = problem.model.table.columns, problem.criterion
    best = min if "cost" in table or goal.minimize else max
    payoffs = table.get("cost") or table.get("reward") or [0] * len(table["state"])
    names = "state", "action", "next_state", "probability"
    rows = list(zip(*(table[name] for name in names), payoffs, strict=True))
    final = dict.fromkeys(goal.reach or [], 1)
    final |= dict.fromkeys([*problem.model.terminal, *(goal.avoid or [])], 0)
    undecided = float(goal.type == "probability" and goal.reach is None)
    found = dict.fromkeys(sorted({*table["state"], *table["next_state"]}), undecided) | final
    for _ in range(goal.steps or 400):
        q = {state: {} for state in found}
        for state, action, to, chance, payoff in rows:
            step = chance * (payoff + goal.beta * found[to])
            q[state][action] = q[state].get(action, 0) + step
        found = {s: final[s] if s in final else best(q[s].values()) for s in found}
    return list(found.values())
