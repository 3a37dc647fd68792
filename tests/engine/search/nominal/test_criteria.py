import numpy as np
import pytest
from scipy import sparse

from tests.engine.search.nominal.truth import assert_sound, random_model
from wmdp_engine.search.nominal import solve_model
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.finite_model import FiniteModel


def small_models(seed, count):
    rng = np.random.default_rng(seed)
    for index in range(count):
        states, actions, successors = rng.integers(1, 6), rng.integers(1, 3), rng.integers(1, 4)
        yield random_model(rng, states, actions, successors, whole_costs=index % 3 == 0)


@pytest.mark.parametrize("discount", [0.0, 0.5, 0.99, 0.999999, 1 - 1e-9, None])
@pytest.mark.parametrize("tolerance", [0.3, 1e-6, 0.0])
def test_the_bound_holds_in_exact_arithmetic(discount, tolerance):
    for model in small_models(1, 60):
        solution = solve_model(model, discount, tolerance)
        assert_sound(model, solution, discount)
        assert solution.converged == (solution.error_bound <= tolerance)
        floor = 1e-10 if discount is None else 1e-13 / (1 - discount) ** 2
        assert solution.error_bound <= max(tolerance, floor)


def test_each_state_gets_its_own_gain_and_a_bias_that_fits_it():
    rng = np.random.default_rng(2)
    spreads = []
    for index in range(120):
        model = random_model(rng, 6, 2, 1 + index % 2, 0.6, whole_costs=index % 3 == 0)
        solution = solve_model(model, None, 1e-9)
        assert_sound(model, solution, None)
        assert solution.converged
        values = model.costs + (model.transitions @ solution.relative).reshape(6, 2)
        for best in values.min(axis=1), values[np.arange(6), solution.policy]:
            assert best - solution.relative == pytest.approx(solution.values, abs=1e-7)
        spreads.append(np.ptp(solution.values))
    assert np.count_nonzero(spreads) > 20


def test_total_cost_is_bounded_or_refused():
    rng = np.random.default_rng(3)
    solved = 0
    for _ in range(150):
        model, terminal = random_model(rng, 5, 2, 3), np.arange(5) < rng.integers(1, 3)
        try:
            solution = solve_model(model, 1.0, 1e-6, terminal)
        except ProblemError as error:
            assert "can loop for ever" in error.detail
            continue
        assert_sound(model, solution, 1.0, terminal)
        assert solution.converged
        solved += 1
    assert 30 < solved < 150


@pytest.mark.parametrize("discount", [0.9, None])
def test_costs_stop_at_terminal_states(discount):
    for model in small_models(4, 40):
        terminal = np.arange(model.states) == 0
        solution = solve_model(model, discount, 1e-9, terminal)
        assert_sound(model, solution, discount, terminal)
        assert solution.values[0] == 0 and solution.converged


def test_relative_values_keep_their_digits_near_a_discount_of_one():
    model = FiniteModel(sparse.csr_array([[0.0, 1], [1, 0]]), np.array([[1.0], [0]]))
    discount = 1 - 1e-9
    relative = solve_model(model, discount, 0.0).relative
    assert relative[0] - relative[1] == pytest.approx(1 / (1 + discount), abs=1e-14)


@pytest.mark.parametrize("discount", [0.95, None])
def test_any_start_gives_the_same_answer(discount):
    rng = np.random.default_rng(5)
    for model in small_models(5, 30):
        start = rng.normal(size=model.states) * 100
        kept = start.copy()
        solution = solve_model(model, discount, 1e-8, start=start)
        assert_sound(model, solution, discount)
        assert solution.converged and (start == kept).all()


def test_the_gain_is_found_when_absorption_takes_trillions_of_steps():
    kernel = np.zeros((6, 6))
    kernel[:5, 0], kernel[np.arange(5), np.arange(1, 6)], kernel[5, 5] = 0.997, 0.003, 1.0
    model = FiniteModel(sparse.csr_array(kernel), np.array([[0.0]] * 5 + [[1500.0]]))
    solution = solve_model(model, None, 1e-9)
    assert_sound(model, solution, None)
    assert solution.converged
