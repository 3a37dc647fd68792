import numpy as np
import pytest
from scipy.optimize import linprog

from tests.engine.pipeline import abstraction, changed, refusal, status_of, verified
from tests.engine.truth import (
    Heater,
    assert_holds,
    best_cost,
    bound_of,
    cost_of,
    criterion,
    integer,
)
from wmdp_engine import certify
from wmdp_engine.trusted.models.logs.rows import Counts, banded_rows, interval_rows
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.space.grid import Axis, Grid
from wmdp_engine.trusted.uncertainty.confidence import anytime

STATES = {
    "ordered": ([integer("x", 3)], lambda s: {"x": s}),
    "named": ([{"name": "x", "values": list("abcd")}], lambda s: {"x": np.array(list("abcd"))[s]}),
    "two axes": ([integer("x", 1), integer("y", 1)], lambda s: {"x": s // 2, "y": s % 2}),
}


def trajectory(rng, kernel, costs, steps):
    """Under a controller that reacts to what it has seen."""
    states, actions = np.zeros(steps + 1, int), np.zeros(steps + 1, int)
    for t in range(steps):
        actions[t] = rng.random() < (0.8 if states[t] == states[t - 1] else 0.3)
        states[t + 1] = kernel[states[t], actions[t]].cumsum()[:-1].searchsorted(rng.random())
    return states, actions, 1.0 * (rng.random(steps + 1) < costs[states, actions])


def log_problem(state, columns, discount=0.8, **model):
    model = {
        "type": "transitions",
        "state": state,
        "action": [integer("u", 1)],
        "cost": {"column": "paid", "min": 0, "max": 1},
        "data": {
            "columns": {name: np.asarray(column).tolist() for name, column in columns.items()}
        },
    } | model
    return {"criterion": criterion(discount), "model": model, "sample_advice": False}


@pytest.mark.parametrize("steps", [5, 300, 6000])
@pytest.mark.parametrize("discount", [0.8, None])
@pytest.mark.parametrize("kind", STATES)
def test_a_log_of_discrete_states_holds(kind, discount, steps):
    rng, (state, named) = np.random.default_rng(steps), STATES[kind]
    kernel, costs = rng.dirichlet(np.ones(4), (4, 2)), rng.random((4, 2))
    states, actions, paid = trajectory(rng, kernel, costs, steps)
    result = verified(log_problem(state, named(states) | {"u": actions, "paid": paid}, discount))
    achieved = cost_of(kernel, costs, result.policy.table, discount)
    assert_holds(result, best_cost(kernel, costs, discount), achieved)
    if steps != 300:
        assert result.certificate.verdict == ("certified" if steps > 300 else "uninformative")


def test_logged_rewards_are_negated_costs():
    rng = np.random.default_rng(0)
    states, actions, paid = trajectory(
        rng, rng.dirichlet(np.ones(4), (4, 2)), rng.random((4, 2)), 500
    )
    costs = certify(log_problem([integer("x", 3)], {"x": states, "u": actions, "paid": paid}))
    column = {"cost": None, "reward": {"column": "paid", "min": -1, "max": 0}}
    rewards = certify(
        log_problem([integer("x", 3)], {"x": states, "u": actions, "paid": -paid}, **column)
    )
    assert rewards.decisions.upper == pytest.approx(-costs.decisions.lower, abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_a_rows_band_matches_a_linear_program(seed):
    rng, grid = np.random.default_rng(seed), Grid((Axis.of_edges("x", np.arange(9.0)),))
    hits = rng.multinomial(200, rng.dirichlet(np.full(8, 0.3)), 3) * np.array([[1], [0], [1]])
    row, outcome = np.nonzero(hits)
    sets = banded_rows(Counts.of(row, outcome, hits[row, outcome], (3, 8)), grid, 0.05, 100)
    v, sums = rng.normal(size=8), np.tri(8)[:-1]
    for found, radius, counts in zip(sets.upper(v, np.arange(3)), sets.radius, hits, strict=True):
        shares = counts.cumsum()[:-1] / 200
        low, high = anytime(shares, counts.sum(), 0.05 / (2 * 3 * 7))
        exact = linprog(-v, np.vstack([sums, -sums]), np.r_[high, -low], np.ones((1, 8)), [1])
        assert found == pytest.approx(-exact.fun, abs=1e-8)
        assert radius == pytest.approx(np.maximum(high - shares, shares - low).sum())


def test_the_radius_on_several_axes_holds_the_true_distance():
    rng = np.random.default_rng(0)
    grid = Grid((Axis.of_edges("x", np.arange(6.0)), Axis.of_names("m", "abc", 2.0)))
    (x, m), law = np.divmod(np.arange(15), 3), rng.dirichlet(np.full(15, 0.4))
    lengths = np.abs(x[:, None] - x) + 2.0 * (m[:, None] != m)
    margins = np.vstack([np.repeat(np.eye(15), 15, axis=1), np.tile(np.eye(15), 15)])
    for n, most in ((3, 6.001), (300, 3), (10**5, 0.2)):
        hits = rng.multinomial(n, law)
        seen = np.flatnonzero(hits)
        radius = interval_rows(Counts.of(0 * seen, seen, hits[seen], (1, 15)), grid, 0.05).radius[0]
        assert linprog(lengths.ravel(), A_eq=margins, b_eq=np.r_[hits / n, law]).fun < radius < most


@pytest.mark.parametrize("discount", [0.8, None])
def test_a_log_of_continuous_states_holds(discount):
    plant = Heater(discount)
    result = verified(plant.logged(np.random.default_rng(0), 30_000))
    optimum, achieved, cells = plant.truth(result.policy)
    assert_holds(result, optimum, achieved, 0.003, cells)
    assert result.certificate.verdict == "certified"
    assert bound_of(result, "regular").loss_bound is not None


def test_samples_at_one_end_of_a_cell_cover_its_other_end():
    columns = {"x": [0.0], "u": [0], "next_x": [0.49], "paid": [0.0], "n": [10**9]}
    state = [{"name": "x", "min": 0, "max": 4, "cells": 8}]
    problem = log_problem(state, columns, 0.5, lipschitz={"cost": 1, "kernel": 3})
    problem["model"]["data"]["repeats"] = "n"
    model = abstraction(problem)
    # At x just under 0.5 the truth may cost 0.5 and lead to 0.49 + 3 × 0.5, in the cell of 1.75.
    assert model.backups.q(model.grid.axes[0].centres, Side.UPPER)[0] >= 0.5 + 0.5 * 1.75


def test_a_log_in_two_dimensions_is_sound_and_warns():
    rng = np.random.default_rng(0)
    x, y, u = rng.random(20_000), rng.random(20_000), rng.integers(2, size=20_000)
    columns = {"x": x, "y": y, "u": u, "next_x": 0.5 * u + 0.2 * y, "next_y": 0.1 + 0 * y}
    state = [{"name": name, "min": 0, "max": 1} for name in "xy"]
    result = verified(
        log_problem(state, columns, 0.5, cost="x", lipschitz={"cost": 1, "kernel": 0.2})
    )
    value = result.decisions.decide([{"x": 0.5, "y": 0.5}])[0].value
    assert value.lower <= 0.5 + 0.5 * 0.1 + 0.5 * 0.02 <= value.upper
    assert "`unknowns`" in result.certificate.warnings[-1]


def test_an_unvisited_pair_is_named_and_taken_only_if_its_worst_case_is_better():
    columns = {"x": [0, 1], "u": [0, 0], "next_x": [0, 1], "n": [10**6] * 2}
    problem = log_problem([integer("x", 1)], columns, 0.5, cost="if(u == 1, 0.5, 1) * x")
    problem["model"]["data"]["repeats"] = "n"
    result = verified(problem)
    safe, worst = result.decisions.decide([{"x": 0}, {"x": 1}])
    assert safe.action == {"u": 0} and worst.action == {"u": 1}
    assert worst.value.lower <= 0.5 and worst.value.upper == pytest.approx(1, abs=1e-3)
    assert "never visits 2 of 4" in result.certificate.warnings[0]
    assert "most on u = 1 at x = 1, which was seen 0 times" in result.certificate.warnings[0]


def test_a_log_that_contradicts_its_lipschitz_constant_is_doubted():
    problem = Heater().logged(np.random.default_rng(0), 5000)
    assert status_of(certify(problem), "lipschitz_kernel") == "declared"
    result = certify(changed(problem, lipschitz={"cost": 1, "kernel": 0.1}))
    assert status_of(result, "lipschitz_kernel") == result.certificate.verdict == "doubted"


def test_an_action_that_is_not_listed_is_never_rounded():
    columns = {"x": [0, 1, 0], "u": [0.2, 0.31, 0], "paid": [0, 0, 0]}
    action = [{"name": "u", "min": 0, "max": 1, "points": 11}]
    assert "row 2: 'u' is 0.31" in refusal(log_problem([integer("x", 1)], columns, action=action))


@pytest.mark.parametrize("seed", range(5))
def test_a_steep_plant_is_enclosed_at_every_point_of_each_cell(seed):
    rng = np.random.default_rng(seed)
    x = (np.arange(10) + rng.random(10)) / 10

    def step(x):
        return np.abs(2.5 * x % 2 - 1)

    columns = {"x": x, "u": 0 * x, "next_x": step(x), "n": [10**11] * 10}
    state = [{"name": "x", "min": 0, "max": 1, "cells": 10}]
    problem = log_problem(state, columns, 0.5, cost="0", lipschitz={"cost": 0, "kernel": 2.5})
    problem["model"]["data"]["repeats"] = "n"
    model, points = abstraction(problem), np.linspace(0, 1, 2001)
    rows, ahead = 2 * model.grid.locate({"x": points}), model.grid.locate({"x": step(points)})
    for v in (rng.normal(size=10), np.arange(10.0), np.arange(10.0) ** 2):
        assert (model.backups.q(v, Side.LOWER)[rows] <= 0.5 * v[ahead]).all()
        assert (0.5 * v[ahead] <= model.backups.q(v, Side.UPPER)[rows]).all()


@pytest.mark.parametrize("discount", [0.9, None])
def test_a_well_tried_action_beats_one_that_looks_better_on_two_rows(discount):
    # From 0, action 0 falls into the dear state 1 one time in ten. Action 1 has not yet.
    columns = {"x": [0, 0, 0, 1, 1], "u": [0, 0, 1, 0, 1], "next_x": [0, 1, 0, 0, 0]}
    columns["n"] = [90_000, 10_000, 2, 10**5, 10**5]
    problem = log_problem([integer("x", 1)], columns, discount, cost="x")
    problem["model"]["data"]["repeats"] = "n"
    decision = verified(problem).decisions.decide([{"x": 0}])[0]
    truth = 1 / 11 if discount is None else 0.09 / (1 - 0.81 - 0.081)
    assert decision.action == {"u": 0} and decision.value.estimate == pytest.approx(truth)
    assert truth <= decision.value.upper <= 1.1 * truth
