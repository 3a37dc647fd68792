"""Models big and slow enough to need each of the solver's methods."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from wmdp_engine.search.nominal import (
    descent,
    invariant_law,
    iteration,
    rows,
    solve,
    solve_model,
)
from wmdp_engine.trusted.models.finite_model import FiniteModel


def kernel(targets, weights):
    states, weights = len(targets), np.broadcast_to(weights, targets.shape)
    pairs = np.arange(targets.size) // targets.shape[-1]
    return sparse.csr_array((weights.ravel(), (pairs, targets.ravel())), (pairs[-1] + 1, states))


def scattered(rng, adjust=lambda targets, states: targets):
    targets = adjust(rng.integers(600, size=(600, 3, 4)), np.arange(600)[:, None, None])
    return kernel(targets, rng.dirichlet(np.ones(4), (600, 3))), rng.random((600, 3))


def two_clusters(rng):
    transitions, costs = scattered(rng, lambda targets, states: targets - targets % 2 + states % 2)
    mixed = 0.999 * transitions + 0.001 * scattered(rng)[0]
    return mixed, costs + np.arange(600)[:, None] % 2


def queue(rng):
    targets = np.clip(np.arange(600)[:, None, None] + [[-1, 1]] * 3, 0, 599)
    costs = np.arange(600)[:, None] / 100 + [0, 0.1, 0.5]
    return kernel(targets, np.array([[0.45, 0.55], [0.55, 0.45], [0.7, 0.3]])), costs


def maze(rng, after_goal=0):
    """A slippery grid with its states shuffled. State 0 is the goal."""
    names = np.append(0, 1 + rng.permutation(624)).reshape(25, 25)
    walled = np.pad(names, 1, "edge")
    sides = [walled[:-2, 1:-1], walled[1:-1, 2:], walled[2:, 1:-1], walled[1:-1, :-2]]
    moves = np.stack(sides, axis=-1).reshape(625, 4)[np.argsort(names.ravel())]
    targets, costs = moves[:, (np.arange(4)[:, None] + [0, 1, -1]) % 4], 1 + rng.random((625, 4))
    targets[0], costs[0] = names.flat[after_goal], 0.0
    costs[1::7, 1] = np.inf
    return kernel(targets, np.array([0.8, 0.1, 0.1])), costs


MODELS = {
    "scattered": scattered,
    "periodic": lambda rng: scattered(rng, lambda t, states: t - t % 2 + 1 - states % 2),
    "two clusters": two_clusters,
    "queue": queue,
    "maze": maze,
    "maze that restarts": lambda rng: maze(rng, after_goal=-1),
}


def proved_error(transitions, costs, discount, solution):
    """What a Bellman residual in plain numpy proves about the values and the policy."""
    h, horizon = solution.relative, 1 / (1 - discount) if discount else 1
    q = costs + (discount or 1) * (transitions @ h).reshape(costs.shape)
    residuals = np.array([q.min(axis=1), q[np.arange(len(h)), solution.policy]]) - h
    ends = np.array([[residuals.min()], [residuals.max()]]) * horizon + (h if discount else 0)
    return np.abs(ends - solution.values).max()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("discount", [0.9, 0.9999, None])
@pytest.mark.parametrize("dense", [False, True])
def test_every_structure_converges_within_its_bound(name, discount, dense):
    transitions, costs = MODELS[name](np.random.default_rng(1))
    solution = solve(transitions.toarray() if dense else transitions, costs, discount, 1e-4)
    assert solution.converged
    assert proved_error(transitions, costs, discount, solution) <= solution.error_bound


def test_threads_give_the_same_answer(monkeypatch):
    transitions, costs = scattered(np.random.default_rng(2))
    alone = solve(transitions, costs, 0.99)
    monkeypatch.setattr(rows, "_ENTRIES_PER_THREAD", 1)
    assert solve(transitions, costs, 0.99).values.tolist() == alone.values.tolist()


@pytest.mark.parametrize("discount", [0.9999, None])
def test_few_slow_modes_need_no_factors_and_a_maze_no_equations(discount, monkeypatch):
    monkeypatch.delattr(sparse.linalg, "splu")
    assert solve(*two_clusters(np.random.default_rng(3)), discount).converged
    monkeypatch.delattr(sparse.linalg, "bicgstab")
    monkeypatch.delattr(iteration.Equations, "solver")
    assert solve(*maze(np.random.default_rng(3)), discount).converged


def test_a_descent_that_is_cut_short_is_finished_by_other_means(monkeypatch):
    monkeypatch.setattr(descent, "_MOST_ROUNDS", 1)
    assert solve(*maze(np.random.default_rng(4)), 0.9999).converged


def test_total_cost_matches_a_linear_program():
    transitions, costs = scattered(np.random.default_rng(5))
    terminal = np.arange(600) < 1
    transitions = 0.999 * transitions + 0.001 * kernel(np.zeros((600, 3, 1), int), 1.0)
    solution = solve_model(FiniteModel(transitions, costs), 1.0, 1e-6, terminal)
    excess = (sparse.kron(sparse.eye(600), np.ones((3, 1))).tocsr() - transitions)[3:, 1:]
    program = linprog(-np.ones(599), excess, costs[1:].ravel(), bounds=(None, None))
    assert solution.converged
    assert solution.values == pytest.approx(np.append(0, program.x), abs=2e-6)


@pytest.mark.parametrize("states", [50, 3000])
@pytest.mark.parametrize("laziness", [0.0, 0.999])
def test_the_invariant_law_is_invariant(states, laziness):
    rng = np.random.default_rng(6)
    targets = np.column_stack([np.roll(np.arange(states), 1), rng.integers(states, size=states)])
    moving = kernel(targets[:, None], np.array([0.3, 0.7]))
    law = invariant_law(sparse.csr_array(laziness * sparse.eye(states) + (1 - laziness) * moving))
    assert law.sum() == pytest.approx(1)
    assert law @ moving == pytest.approx(law, abs=1e-11)


def test_transient_states_get_no_mass_and_two_classes_no_law():
    chain = sparse.csr_array([[0.5, 0.5, 0], [0, 0, 1], [0, 1, 0]])
    assert invariant_law(chain) == pytest.approx([0, 0.5, 0.5])
    assert invariant_law(sparse.csr_array(np.eye(2))) is None
