"""Where runs stop in discrete equations and in logs, against closed forms and brute force."""

from fractions import Fraction

import numpy as np
import pytest

from tests.engine.pipeline import abstraction, changed, refusal, verified
from wmdp_engine.trusted.rounding import Side

COIN = {"name": "w", "distribution": {"name": "bernoulli", "p": 0.6}}
RUIN = (1 - (2 / 3) ** 2) / (1 - (2 / 3) ** 5)
"""From 2, the chance of 5 before 0."""


def walk(criterion, low=0, high=5, outside=None, **model):
    state = {"name": "s", "min": low, "max": high, "integer": True, "outside": outside}
    model = {
        "type": "dynamics",
        "state": [state],
        "noise": [COIN],
        "next": {"s": "s + 2 * w - 1"},
    } | model
    return {"model": model, "criterion": criterion, "start": [{"s": 2}], "sample_advice": False}


def logged(criterion, columns, low=0, outside=None, **model):
    problem = walk(criterion, low, outside=outside)
    data = {"columns": {name: list(column) for name, column in columns.items()}}
    return problem | {
        "model": {"type": "transitions", "state": problem["model"]["state"], "data": data} | model
    }


def steps_of(rng, count):
    s = rng.integers(1, 5, count)
    return {"s": s.tolist(), "next_s": (s + np.where(rng.random(count) < 0.6, 1, -1)).tolist()}


def assert_holds(problem, truth, width=1e-5):
    result = verified(problem)
    value = result.certificate.value
    assert value.lower <= truth <= value.upper <= value.lower + width, (truth, value)
    return result


def chance(**fields):
    return {"type": "probability", **fields}


def won_and_lost(steps):
    """From 2, the chances that the walk has ended at 5, and at 0."""
    if steps is None:
        return RUIN, 1 - RUIN
    law = [Fraction(s == 2) for s in range(6)]
    for _ in range(steps):
        going, law = law[1:5], [law[0], 0, 0, 0, 0, law[5]]
        for s, mass in enumerate(going, 1):
            law[s + 1] += mass * Fraction(0.6)
            law[s - 1] += mass * (1 - Fraction(0.6))
    return law[5], law[0]


@pytest.mark.parametrize("steps", [None, 70])
def test_gambler_s_ruin(steps):
    won, lost = won_and_lost(steps)
    assert_holds(walk(chance(reach="s == 5", avoid="s == 0", steps=steps)), won)
    assert_holds(walk(chance(reach="s == 5", steps=steps), low=1), won)
    assert_holds(walk(chance(avoid="s == 0", steps=steps), terminal="s == 5"), 1 - lost)
    assert_holds(walk(chance(reach="s == 5", minimize=True, steps=steps), terminal="s == 0"), won)


def test_avoid_wins_where_both_hold():
    won, _ = won_and_lost(70)
    assert_holds(walk(chance(reach="s == 5 or s == 0", avoid="s == 0", steps=70)), won)


def test_a_set_may_move_with_the_step():
    goal = chance(reach="s >= goal[step]", steps=2)
    assert_holds(walk(goal, constants={"goal": [9, 3, 2]}), 0.6 + 0.4 * 0.6)


def test_the_length_of_a_game():
    length = (5 * RUIN - 2) / 0.2
    assert_holds(walk({"type": "total"}, terminal="s == 0 or s == 5", cost="1"), length, 1e-4)
    assert_holds(walk({"type": "total"}, 1, 4, "stop", cost="1"), length, 1e-4)


def test_a_discounted_run_that_leaves_its_range():
    chain = 0.6 * np.eye(4, k=1) + 0.4 * np.eye(4, k=-1)
    truth = np.linalg.solve(np.eye(4) - 0.9 * chain, np.arange(1.0, 5))[1]
    assert_holds(walk({"type": "discounted", "discount": 0.9}, 1, 4, "stop", cost="s"), truth, 1e-4)


def test_nothing_is_demanded_of_a_state_that_stops():
    undefined = {"cost": "1 / (5 - s)", "next": {"s": "s + 5 / (5 - s) * (5 - s) / 5"}}
    problem = walk({"type": "horizon", "steps": 9}, terminal="s == 5", allowed="s < 5", **undefined)
    assert_holds(problem, 1 / 3 + 1 / 2 + 1)
    assert abstraction(problem | {"criterion": {"type": "total"}}).cost_range == pytest.approx(
        (0.2, 1)
    )


def test_any_distance_beyond_listed_values_stops():
    state = [{"name": "s", "values": [0, 2, 10], "outside": "stop"}]
    model = abstraction(
        walk({"type": "total"}, state=state, cost="0", next={"s": "if(w, 10.5, s)"})
    )
    for side in Side:
        assert model.motion().q(np.ones(3), side) == pytest.approx([0.4] * 3)
    assert model.motion().extreme(np.arange(1.0, 4), Side.LOWER).tolist() == [0, 0, 0]
    assert model.motion().extreme(np.arange(1.0, 4), Side.UPPER).tolist() == [1, 2, 3]


def test_an_error_may_carry_a_state_out_or_back_in():
    problem = walk({"type": "total"}, outside="stop", cost="1", next={"s": "s + 2"}, model_error=1)
    motion = abstraction(problem).motion()
    assert motion.extreme(np.ones(6), Side.LOWER).tolist() == [1, 1, 1, 0, 0, 0]
    assert motion.extreme(np.ones(6), Side.UPPER).tolist() == [1, 1, 1, 1, 1, 0]


@pytest.mark.parametrize(("low", "pairs"), [(0, True), (1, False)])
def test_pairing_needs_a_range_that_cannot_be_left(low, pairs):
    bounds = verified(walk(chance(reach="s == 5", avoid="s == 0", steps=9), low)).certificate.bounds
    assert any(b.method == "paired" and b.loss_bound is not None for b in bounds) == pairs


@pytest.mark.parametrize("low", [0, 1])
def test_a_log_needs_no_rows_for_final_states_and_may_leave_its_range(low):
    goal = chance(reach="s == 5", avoid="s == 0")
    result = assert_holds(logged(goal, steps_of(np.random.default_rng(0), 40_000), low), RUIN, 0.2)
    assert not result.certificate.warnings


def test_a_log_may_not_leave_a_range_that_saturates():
    problem = logged(chance(reach="s == 5"), {"s": [1, 2], "next_s": [0, 3]}, 1, "saturate")
    assert "'next_s' is 0" in refusal(problem)


@pytest.mark.parametrize("episode", [None, "run"])
def test_the_last_row_of_an_episode_needs_no_action(episode):
    columns = {
        "s": [3, 4, 5, 1, 0, 4, 5],
        "a": [1, 1, None, 0, None, 1, None],
        "run": [1, 1, 1, 2, 2, 3, 3],
    }
    problem = logged({"type": "total"}, columns, 1, "stop", cost="1", terminal="s == 5")
    problem = changed(problem, action=[{"name": "a", "values": [0, 1]}])
    problem["model"]["data"]["episode"] = episode
    model = abstraction(problem)
    assert model.visits.reshape(5, 2).tolist() == [[1, 0], [0, 0], [0, 1], [0, 2], [0, 0]]
    assert model.nominal.transitions[[0]].sum() == 0


def test_the_ball_of_a_continuous_log_can_leave_the_range():
    """No sample leaves, but the states that were not sampled would."""
    x = np.random.default_rng(0).uniform(0.5, 0.55, 20_000)
    problem = logged(
        chance(steps=1),
        {"s": x.tolist(), "next_s": (x + 0.4).tolist()},
        state=[{"name": "s", "min": 0, "max": 1, "cells": 4}],
        lipschitz={"cost": 0, "kernel": 1},
    )
    assert verified(problem | {"start": [{"s": 0.7}]}).certificate.value.lower == 0


def test_a_continuous_log_bounds_the_chance_of_staying():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 1, 100_000)
    problem = logged(
        chance(steps=1),
        {"s": x.tolist(), "next_s": (0.1 * x + rng.uniform(0, 2, x.size)).tolist()},
        state=[{"name": "s", "min": 0, "max": 1}],
        lipschitz={"cost": 0, "kernel": 0.1},
    )
    assert_holds(problem | {"start": [{"s": 0.5}]}, 0.475, 0.35)


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (walk(chance(reach="t == 5")), "criterion.reach"),
        (walk(chance(avoid="w == 1")), "unknown name 'w'"),
        (walk(chance(avoid="1 / s > 3")), "criterion.avoid is undefined at s = 0"),
        (walk(chance(reach="s > step")), "unknown name 'step'"),
        (walk(chance(steps=10**5), high=10**3), "100,000 steps × 1,001 cells"),
    ],
)
def test_refusals_name_the_place(problem, words):
    assert words in refusal(problem)
