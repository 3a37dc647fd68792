"""Tiny models with loops and ties, and their truth in exact fractions, without the engine."""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

SPLITS = ([8], [8], [8], [4, 4], [1, 7], [2, 3, 3])


@dataclass
class Tiny:
    """`eighths[state][action][next]`. The last two states are never left."""

    eighths: np.ndarray
    costs: np.ndarray

    @classmethod
    def random(cls, rng, costs=(0,), states=4, actions=2):
        eighths = np.zeros((states + 2, actions, states + 2), int)
        for state, action in np.ndindex(states, actions):
            if not action or rng.random() < 0.85:
                split = SPLITS[rng.integers(len(SPLITS))]
                eighths[state, action, rng.choice(states + 2, len(split), replace=False)] = split
        return cls(eighths, rng.choice(costs, eighths.shape[:2]))

    @property
    def going(self):
        return len(self.eighths) - 2

    def model(self, paid=True):
        costs = np.where(self.eighths.any(axis=2), self.costs, None).tolist()
        arrays = {"transitions": (self.eighths / 8).tolist(), "layout": "state-action-next"}
        return arrays | ({"costs": costs} if paid else {})

    def moved(self, rng):
        """With an eighth of some rows sent elsewhere."""
        eighths = self.eighths.copy()
        for row in eighths.reshape(-1, len(eighths)):
            if row.any() and rng.random() < 0.7:
                row[rng.choice(np.flatnonzero(row))] -= 1
                row[rng.integers(row.size)] += 1
        return Tiny(eighths, self.costs)

    def policies(self):
        return itertools.product(*map(np.flatnonzero, self.eighths[: self.going].any(axis=2)))

    def chain(self, policy):
        """Its eighths among the states that go on, and who can get to whom."""
        states = np.arange(self.going)
        chain = np.eye(self.going + 2, dtype=int)
        chain[states] = self.eighths[states, list(policy)[: self.going]]
        paths = np.linalg.matrix_power((chain > 0) + np.eye(len(chain)), len(chain)) > 0
        return chain, paths

    def chance(self, policy, goal):
        chain, paths = self.chain(policy)
        states = np.flatnonzero(paths[: self.going, goal])
        found = dict(zip(states, solved(chain, states, chain[states, goal]), strict=True))
        return [found.get(state, Fraction(0)) for state in range(self.going)]

    def total(self, policy):
        """Infinite where the policy may never end."""
        chain, paths = self.chain(policy)
        stuck = ~paths[:, self.going :].any(axis=1)
        states = np.flatnonzero(~paths[: self.going, stuck].any(axis=1))
        paid = [8 * self.costs[state, policy[state]] for state in states]
        found = dict(zip(states, solved(chain, states, paid), strict=True))
        return [found.get(state, math.inf) for state in range(self.going)]

    def loop_gains(self, policy):
        """The cost of one round of each closed loop, by a state of it."""
        chain, paths = self.chain(policy)
        for state in range(self.going):
            if (paths[state] <= paths[:, state]).all():
                members, cut = np.flatnonzero(paths[state]), chain.copy()
                cut[:, state] = 0
                paid = [8 * self.costs[each, policy[each]] for each in members]
                yield members, solved(cut, members, paid)[list(members).index(state)]

    def best_total(self):
        """Among the policies that end: −∞ where one can first go round a gaining loop at will."""
        best = np.min([self.total(policy) for policy in self.policies()], axis=0)
        hopeless = np.append(best == math.inf, [False, False])
        safe = ~self.eighths[:, :, hopeless].any(axis=2) & ~hopeless[:, None]
        steps = (self.eighths * safe[:, :, None]).any(axis=1) + np.eye(len(safe))
        paths = np.linalg.matrix_power(steps, len(safe))[: self.going] > 0
        for policy in self.policies():
            for members, cost in self.loop_gains(policy):
                if cost < 0 and not hopeless[members].any():
                    best[paths[:, members].any(axis=1)] = -math.inf
        return best


def solved(chain, states, right):
    """(8·I − chain)·x = right on these states, by elimination."""
    rows = [
        [Fraction(int(8 * (x == y) - chain[x, y])) for y in states] + [Fraction(float(value))]
        for x, value in zip(states, right, strict=True)
    ]
    for at, _ in enumerate(rows):
        rows[at] = pivot = [entry / rows[at][at] for entry in rows[at]]
        for other, row in enumerate(rows):
            if other != at:
                rows[other] = [a - row[at] * b for a, b in zip(row, pivot, strict=True)]
    return [row[-1] for row in rows]
