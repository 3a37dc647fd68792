"""Logs and tables for a range of actions, and for none."""

import numpy as np
import pytest
from scipy import stats

from tests.engine.pipeline import changed, refusal, verified
from tests.engine.truth import Heater, criterion, integer
from wmdp_engine import ProblemError, gather_pairs, gather_trajectory

RANGE = {"name": "u", "min": -0.5, "max": 0.5}
UNKNOWNS = [{"name": "a", "min": 0, "max": 1}, {"name": "b", "min": 0, "max": 2}]


def heater(state, action, rng):
    return {"x": 0.4 * state["x"] + action["u"] + rng.triangular(-0.5, 0, 0.5)}


def is_uniform(values, low, high):
    inside = low <= min(values) and max(values) <= high
    return inside and stats.kstest(values, "uniform", (low, high - low)).pvalue > 0.01


def test_a_run_draws_a_range_evenly_and_its_log_fits_the_unknowns():
    problem = Heater().problem(40, action=[RANGE], unknowns=UNKNOWNS, next={"x": "a*x + b*u + w"})
    log = gather_trajectory(problem, heater, {"x": 0.0}, 2000, seed=0)
    assert is_uniform(log["columns"]["u"], -0.5, 0.5)
    a, b = verified(changed(problem, data=log)).certificate.parameters
    assert 0.1 < a.lower < 0.4 < a.upper < 0.7 < b.lower < 1 < b.upper < 1.3


def test_pairs_take_each_listed_action_with_what_is_allowed_of_the_range():
    problem = Heater().problem(
        2,
        action=[RANGE, {"name": "fan", "values": ["off", "on"]}],
        allowed="if(fan == 'on', x >= 0 and u > 0.49, 1)",
    )
    log = gather_pairs(problem, heater, 100, seed=0)["columns"]
    x, u, on = np.array(log["x"]), np.array(log["u"]), np.array(log["fan"]) == "on"
    assert (on.sum(), (~on).sum()) == (100, 200) and (x[on] >= 0).all()
    assert is_uniform(u[on], 0.49, 0.5) and is_uniform(u[~on], -0.5, 0.5)


def test_a_run_stops_where_nothing_of_the_range_is_allowed():
    with pytest.raises(ProblemError, match="no action is allowed at"):
        gather_trajectory(Heater().problem(action=[RANGE], allowed="u > x"), heater, {"x": 1}, 5)


def test_a_table_may_give_any_value_in_the_range_and_no_other():
    table = {"x": [-1.5, -0.5, 0.5, 1.5], "u": [0.5, 0.123, -0.321, -0.5]}
    problem = changed(Heater().sampled(np.random.default_rng(0), 100, 4), action=[RANGE])
    policy = verified(problem | {"policy": {"table": {"columns": table}}}).policy
    assert [policy.act({"x": x})["u"] for x in table["x"]] == table["u"]
    beyond = {"table": {"columns": table | {"u": [0, 0, 0.6, 0]}}}
    assert "row 3: 'u' is 0.6, but must be from -0.5 to 0.5" in refusal(
        problem | {"policy": beyond}
    )


def test_a_log_of_a_plant_with_no_input_needs_no_column_for_it():
    model = {"type": "transitions", "state": [integer("x", 1)], "cost": "x"}
    problem = {"criterion": criterion(0.5), "model": model, "start": [{"x": 0}]}
    log = gather_pairs(problem, lambda _, __, rng: {"x": rng.integers(2)}, 2000, seed=0)
    assert list(log["columns"]) == ["x", "next_x"]
    result = verified(changed(problem, data=log))
    assert 0.4 < result.certificate.value.lower < 0.5 < result.certificate.value.upper < 0.6
    assert result.policy.act({"x": 1}) == {"none": 0}


def test_a_log_leaves_final_states_out_and_takes_what_any_step_allows():
    model = {
        "type": "transitions",
        "state": [{"name": "s", "min": 0, "max": 3, "integer": True}],
        "action": [{"name": "u", "values": [-1, 1, 2]}],
        "allowed": "u == -1 or u == step",
    }
    problem = {"criterion": {"type": "probability", "reach": "s == 3", "steps": 2}, "model": model}

    def walk(state, action, rng):
        return {"s": state["s"] + action["u"]}

    for log in (gather_pairs(problem, walk, 2), gather_trajectory(problem, walk, {"s": 1}, 99, 0)):
        columns = log["columns"]
        assert set(columns["s"]) == {0, 1, 2} and set(columns["u"]) == {-1, 1}
        assert {-1, 3} <= set(columns["next_s"])
