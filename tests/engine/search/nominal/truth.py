"""Small random models, and their exact values in fractions."""

from fractions import Fraction
from itertools import product

import numpy as np
from scipy import sparse

from wmdp_engine.trusted.models.finite_model import FiniteModel


def random_model(rng, states, actions, successors, unavailable=0.2, whole_costs=False):
    """Few successors give periodic and multichain models, and whole costs give ties."""
    kernel = np.zeros((states * actions, states))
    for row in kernel:
        targets = rng.choice(states, rng.integers(1, min(successors, states) + 1), replace=False)
        row[targets] = rng.dirichlet(np.ones(targets.size))
    shape = (states, actions)
    costs = rng.integers(-1, 3, shape) * 1.0 if whole_costs else rng.normal(size=shape)
    missing = rng.random(shape) < unavailable
    missing[np.arange(states), rng.integers(actions, size=states)] = False
    costs[missing] = np.inf
    kernel[missing.ravel()] = 0
    return FiniteModel(sparse.csr_array(kernel), costs)


def _eliminate(system):
    for column in range(len(system)):
        pivot = system[column] = [x / system[column][column] for x in system[column]]
        for index, row in enumerate(system):
            if index != column and row[column]:
                system[index] = [x - row[column] * y for x, y in zip(row, pivot, strict=True)]
    return [row[-1] for row in system]


def policy_values(model, policy, discount, terminal=None):
    """Exact, but for the gain, which is (1−β)·value at a β within 10⁻⁶⁰ of 1."""
    beta = 1 - Fraction(1, 10**60) if discount is None else Fraction(discount)
    kernel = model.transitions.toarray()
    system = []
    for state, action in enumerate(policy):
        row = [Fraction(p) for p in kernel[state * model.actions + action]]
        stops = terminal is not None and terminal[state]
        scale = 0 if stops else beta / sum(row)
        cost = Fraction(0 if stops else model.costs[state, action])
        system.append([(state == j) - scale * p for j, p in enumerate(row)] + [cost])
    return [value * (1 - beta if discount is None else 1) for value in _eliminate(system)]


def optimal_values(model, discount, terminal=None):
    policies = product(*(np.flatnonzero(np.isfinite(row)) for row in model.costs))
    values = [policy_values(model, policy, discount, terminal) for policy in policies]
    return [min(column) for column in zip(*values, strict=True)]


def assert_sound(model, solution, discount, terminal=None):
    slack = Fraction(solution.error_bound) + (Fraction(1, 10**40) if discount is None else 0)
    for truth in (
        optimal_values(model, discount, terminal),
        policy_values(model, solution.policy, discount, terminal),
    ):
        errors = [abs(Fraction(x) - y) for x, y in zip(solution.values, truth, strict=True)]
        assert max(errors) <= slack
