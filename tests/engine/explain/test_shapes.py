"""The words for each shape, and the cells in which a run is over."""

from pathlib import Path

import numpy as np
import pytest

from tests.engine.explain.tables import cells, finite, problem_for, whole, written
from wmdp import LocalSources, Policy, Problem, certify, load_problem
from wmdp_engine.explain.shapes import ended_cells, policy_in_words

EXAMPLES = Path(__file__).parents[3] / "examples"
STOCK, ORDERS = whole("stock", 30), range(31)
LEVELS = (6, 6, 6, 7, 11, 14, 0)


def words_for(*arguments, **more):
    return policy_in_words(*written(*arguments, **more))


def test_the_inventory_orders_up_to_27():
    problem = load_problem(EXAMPLES / "inventory.json").model_copy(update={"sample_advice": False})
    words = policy_in_words(problem, certify(problem, LocalSources(EXAMPLES)).policy)
    assert words.headline == "Order up to 27. That is 27 minus stock, or nothing from 27 up."
    assert words.cases == [
        ("stock is below 27", "order 27 minus stock"),
        ("stock is 27 or more", "order nothing"),
    ]


@pytest.mark.parametrize(
    ("rule", "headline"),
    [
        (lambda x: 0, "Never order."),
        (lambda x: 5, "Always order 5."),
        (lambda x: 12 * (x <= 3), "Order 12 when stock is 3 or less, and otherwise nothing."),
        (
            lambda x: (20 - x) * (x <= 8),
            "When stock is 8 or less, order up to 20; otherwise order nothing.",
        ),
        (
            lambda x: 30 if x == 30 else max(20 - x, 0),
            "Order up to 20. As an exception, when stock is 30, order 30.",
        ),
        (lambda x: max(x - 12, 0), "Order stock - 12, but at least 0."),
    ],
)
def test_the_common_ways_to_order(rule, headline):
    assert words_for([STOCK], rule, options=ORDERS).headline == headline


@pytest.mark.parametrize(
    ("name", "orders"),
    [("orderQty", True), ("Order size", True), ("accept_order", False), ("border", False)],
)
def test_only_an_order_is_ordered(name, orders):
    headline = words_for([STOCK], lambda x: max(9 - x, 0), name, ORDERS).headline
    assert headline.startswith("Order up to 9." if orders else f"When stock is below 9, set {name}")


@pytest.mark.parametrize(
    ("derived", "listed"),
    [
        ("weekday(date)", "Monday 6, Tuesday 6, Wednesday 6, Thursday 7, Friday 11, Saturday 14"),
        ("mod(weekday(date) + 1, 7)", "6, 6, 6, 7, 11, 14 and none as day goes from 0 to 6"),
    ],
)
def test_days_are_named_only_where_they_come_from_weekday(derived, listed):
    data = {"dataset": "sales", "derive": {"day": derived}}
    axes = [STOCK, whole("day", 6)]
    words = words_for(axes, lambda x, day: max(LEVELS[day] - x, 0), options=ORDERS, data=data)
    assert listed in words.headline
    assert words.cases[-1][1] == "order nothing" and len(words.cases) == 5


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        ({}, "at most 10 at a time"),
        ({"allowed": "order <= 10 - (stock == 1)"}, "no more than is allowed"),
    ],
)
def test_a_limit_that_binds_on_some_days_keeps_the_levels_in_the_headline(model, limit):
    def rule(stock, day):
        return min(max(LEVELS[day] - stock, 0), 10 - (stock == 1 and bool(model)))

    words = words_for([STOCK, whole("day", 6)], rule, options=ORDERS, **model)
    assert "6, 6, 6, 7, 11, 14 and none" in words.headline and f"{limit}." in words.headline


def test_rules_of_several_kinds_lead_with_the_commonest():
    def rule(stock, day):
        return 0 if day == "sun" else (20 - stock) * (stock <= 5 + (day == "sat"))

    days = {"name": "day", "values": ["thu", "fri", "sat", "sun"]}
    assert words_for([STOCK, days], rule, options=ORDERS).headline == (
        "When day is 'thu' or 'fri': when stock is 5 or less, order up to 20; otherwise order "
        "nothing. The rule changes with day."
    )


def test_a_long_horizon_gives_the_first_step_and_the_range_of_the_rest():
    axes = [whole("step", 27), STOCK]
    words = words_for(axes, lambda step, x: max(30 - step - x, 0), options=ORDERS)
    assert words.headline == "At step 0: order up to 30. Later, the level is between 3 and 29."
    assert words.cases[0] == (
        "step is 0 or 1",
        "order up to a level; the level is between 29 and 30",
    )
    assert len(words.cases) == 14 and "several rules" in words.note


def test_a_variable_that_does_not_matter_is_named_once():
    words = words_for([whole("step", 9), STOCK], lambda _, x: max(9 - x, 0), options=ORDERS)
    assert words.headline.startswith("Order up to 9.")
    assert words.note == "The action does not depend on step."


def test_a_single_order_from_a_forecast_leads_with_the_order():
    axes = [whole("step", 0) | {"default": 0}, cells("forecast", 200, 600, 200)]
    words = words_for(axes, lambda _, x: round(1.1 * x, 1), start=[{"forecast": 401}])
    assert words.headline == (
        "At the start, where forecast is 401, order 441.1. "
        "In general, order about 1.1 × forecast, to within 1.1."
    )


def test_a_gain_is_written_around_its_set_point():
    words = words_for([cells("t", 15, 25, 100)], lambda t: np.clip(0.5 * (21 - t), -1, 1), "heat")
    assert words.headline == (
        "Set heat to about -0.5 × (t - 21), kept between -1 and 1, to within 0.025."
    )
    assert "agrees with the formula at the cells' centres" in words.note


def test_a_gain_for_each_step_does_not_claim_to_agree_at_the_centres():
    axes = [whole("step", 3), cells("x", -1, 1, 20)]
    words = words_for(axes, lambda step, x: -(step + 1) * x + 0.01 * np.sin(40 * x), "u")
    assert len(words.cases) == 4 and "agrees" not in words.note


def test_two_actions_each_get_a_sentence():
    axes = [cells("x", -1, 1, 20), cells("y", -1, 1, 20)]
    words = words_for(axes, lambda x, y: (-2 * x, x - y), "u,v")
    assert words.headline == (
        "Set u to about -2 × x, to within 0.1. Set v to about x - y, to within 0.1."
    )


def test_the_solvers_ripples_do_not_hide_a_constant():
    words = words_for([cells("y", 0, 3, 50)], lambda y: 0.384 + 2e-4 * np.sin(9 * y), "s")
    assert words.headline == "Set s to about 0.384, to within 0.0002." and not words.cases


@pytest.mark.parametrize(("edge", "where"), [(0.0, "at least 0"), (5e-324, "above 0")])
def test_a_threshold_says_which_side_owns_it(edge, where):
    axis = {"name": "x", "edges": [-1, edge, 1]}
    words = words_for([axis], lambda x: "on" if x > 0 else "off", "pump", ["off", "on"])
    assert words.headline == f"Set pump to 'on' when x is {where}, and otherwise 'off'."


def test_a_rounded_threshold_says_so():
    words = words_for([cells("x", 0, 1, 3)], lambda x: int(x > 0.4), "u", [0, 1])
    assert "at least about 0.33," in words.headline and "tenth of a cell" in words.note


def test_cells_with_no_choice_do_not_spoil_a_shape():
    allowed = "mod(stock, 2) == 0 or order == 1"
    words = words_for([STOCK], lambda x: x % 2 or max(20 - x, 0), options=ORDERS, allowed=allowed)
    assert words.headline.startswith("Where there is a choice, order up to 20.")
    assert "only one action" in words.note


def test_a_finite_models_numbers_need_not_rise():
    words = policy_in_words(*finite([3, 0, 2, 1], ["fix", "run", "fix", "run"]))
    assert words.headline == "Choose 'fix' when state is 2 or more, and otherwise 'run'."


def test_a_terminal_state_is_given_no_action():
    table = finite(["depot", "door", "town"], ["motorway", "wait", "streets"], terminal=["door"])
    words = policy_in_words(*table)
    assert "wait" not in str(words) and "door" not in words.headline + str(words.cases)
    assert words.note == "A run is over when state is 'door', and no action is taken there."


def test_many_named_states_are_no_run_on_list():
    states = [f"room {k}" for k in range(3000)]
    words = policy_in_words(*finite(states, [f"door {k % 40}" for k in range(3000)]))
    assert words.headline.startswith("Choose one of 40 options, depending on state.")
    assert len(words.cases) == 14 and "2,958 of the 3,000 states unnamed" in words.note


@pytest.mark.parametrize("actions", [1, 2, 8])
def test_long_names_keep_the_headline_short(actions):
    axes = [whole(f"{'warehouse ' * 19}{k}", 2) for k in range(6)]
    names = ",".join(f"{'delivery ' * 20}{k}" for k in range(actions))
    options = range(10 if actions < 3 else 2)
    words = words_for(axes, lambda *x: (max(options[-1] - sum(x), 0),) * actions, names, options)
    assert len(words.headline) <= 200 and len(words.cases) <= 14


def test_a_plant_with_no_input_has_no_policy():
    policy = Policy([STOCK], [{"none": 0}], np.zeros(31, int))
    assert "no input" in policy_in_words(problem_for([STOCK], []), policy).headline


def test_a_supplied_rule_is_quoted_beside_what_it_does():
    problem, policy = written([STOCK], lambda x: max(9 - x, 0), options=ORDERS)
    rule = {"policy": {"rule": {"order": "max(9 - stock, 0)"}}}
    words = policy_in_words(problem.model_validate(problem.model_dump() | rule), policy)
    assert words.headline.startswith("Order up to 9.")
    assert words.note == "The supplied rule is order = max(9 - stock, 0)."


def test_ended_cells_do_not_spoil_a_shape():
    words = words_for(
        [STOCK], lambda x: max(20 - x, 0) * (x > 2), options=ORDERS, terminal="stock <= 2"
    )
    assert words.headline.startswith("Order up to 20.") and "3 of the table's 31" in words.note


def test_where_every_run_is_over_there_is_no_action():
    words = words_for([STOCK], lambda x: x, options=ORDERS, terminal="stock >= 0")
    assert words.headline == "A run is over in every state, so there is no action to take."


def test_a_finite_models_sets_end_a_run_at_every_step():
    goal = {"type": "probability", "steps": 2, "reach": "state >= 3", "avoid": [0]}
    table = finite([0, 1, 2, 3, 4], ["go"] * 5, goal, terminal=[2])
    assert ended_cells(*table).tolist() == [True, False, True, True, True] * 2


@pytest.mark.parametrize(
    ("kind", "sets"),
    [
        ("probability", {"reach": "x >= 3 - step / 2", "avoid": "x <= 0.5 or mode == 'off'"}),
        ("horizon", {}),
    ],
)
def test_ended_cells_are_those_whose_outcome_the_engine_knows(kind, sets):
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": 0, "max": 4}, {"name": "mode", "values": ["on", "off"]}],
        "action": [{"name": "u", "values": [0, 0.3]}],
        "noise": [{"name": "w", "distribution": {"name": "norm", "scale": 0.5}}],
        "next": {"x": "x + u + w"},
    }
    model["state"][0] |= {"cells": 16, "outside": "saturate"}
    model |= {} if sets else {"cost": "1", "terminal": "x >= 3 - step / 2 or mode == 'off'"}
    problem = {"criterion": {"type": kind, "steps": 3} | sets, "model": model}
    result = certify(problem | {"sample_advice": False})
    policy, decisions = result.policy, result.decisions
    ended = ended_cells(Problem.model_validate(problem), policy)
    for cell, (step, place, off) in enumerate(np.ndindex(policy.shape)):
        low, high = policy.axes[1]["edges"][place : place + 2]
        lost = bool(sets) and np.nextafter(high, 0) <= 0.5
        assert ended[cell] == (low >= 3 - step / 2 or lost or off)
    assert (decisions.upper - decisions.lower)[ended].max() < 1e-9
