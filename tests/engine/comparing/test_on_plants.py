"""The improvement on continuous states or actions, against closed forms and fine grids."""

import numpy as np
import pytest
from scipy import stats

from tests.engine.horizons import horizon
from tests.engine.pipeline import changed, refusal, verified
from tests.engine.plants.cases import FAMILIES, SEEDS, Case, plant, random_for
from tests.engine.truth import Heater, cost_of

RATIO = stats.norm(1, 0.2)


def one_day(baseline, samples=1000, cells=25, **extra):
    """An order from a forecast. A shortage costs three times a leftover."""
    draws = RATIO.rvs(samples, random_state=0).clip(0, 3)
    model = {
        "type": "dynamics",
        "state": [{"name": "forecast", "min": 0, "max": 100, "cells": cells}],
        "action": [{"name": "order", "min": 0, "max": 200}],
        "noise": [{"name": "ratio", "min": 0, "max": 3}],
        "cost": "max(order - forecast * ratio, 3 * (forecast * ratio - order))",
        "data": {"columns": {"ratio": draws.tolist()}},
    }
    return {
        "criterion": horizon(1),
        "model": model,
        "start": [{"forecast": 50}],
        "baseline": {"rule": {"order": baseline}},
        "sample_advice": False,
    } | extra


def day_cost(forecast, order):
    z = (order / forecast - 1) / 0.2
    return 0.2 * forecast * (z + 4 * (stats.norm.pdf(z) - z * stats.norm.sf(z)))


@pytest.mark.parametrize(
    ("rule", "order", "criterion", "weight", "cells"),
    [
        ("0.9 * forecast", 45, horizon(1), 1, None),
        ("75", 75, horizon(1), 1, 25),
        ("75", 75, horizon(3), 3, 25),
        ("75", 75, {"type": "discounted", "discount": 0.5}, 2, 25),
    ],
)
def test_an_order_from_a_forecast(rule, order, criterion, weight, cells):
    result = verified(one_day(rule, cells=cells, criterion=criterion))
    ours, stated = result.policy.act({"forecast": 50})["order"], result.certificate.improvement
    saved = weight * (day_cost(50, order) - day_cost(50, ours))
    assert 0.5 * saved < stated.lower <= saved <= stated.upper
    # A band within 0.07 of the law moves the slope of the cost in the order by 4 times that.
    # A cell that is 4 wide adds its own spread.
    assert stated.upper - stated.lower < weight * (
        2 * 4 * 0.07 * abs(order - ours) + 5 * bool(cells)
    )
    own = result.certificate.value
    assert stated.upper - stated.lower < 0.7 * (own.upper - own.lower)


def test_the_mean_over_forecasts_and_every_one_of_them():
    starts, weights = np.array([20, 50, 80]), [0.3, 0.5, 0.2]
    problem = one_day("57", cells=None, start=[{"forecast": int(x)} for x in starts])
    for fields, summed in ({}, np.eye(3)), ({"start_weights": weights}, np.array([weights])):
        result = verified(problem | fields)
        ours = np.array([result.policy.act({"forecast": x})["order"] for x in starts])
        saved = summed @ (day_cost(starts, 57) - day_cost(starts, ours))
        stated = result.certificate.improvement
        assert stated.lower <= saved.min() and saved.max() <= stated.upper
    assert stated.lower > 0.8 * saved[0]


def test_a_final_cost_that_the_action_moves_is_counted():
    problem = one_day("70", samples=60)
    model = problem["model"]
    states = [model["state"][0] | {"cells": 25}, {"name": "debt", "min": 0, "max": 200, "cells": 4}]
    problem = changed(problem, state=states, next={"debt": "order"}, final_cost="0.5 * debt")
    result = verified(problem | {"start": [{"forecast": 50, "debt": 0}]})
    ours = result.policy.act({"forecast": 50, "debt": 0})["order"]
    saved = day_cost(50, 70) - day_cost(50, ours) + 0.5 * (70 - ours)
    assert result.certificate.improvement.lower <= saved <= result.certificate.improvement.upper


def test_a_branch_that_is_undefined_at_a_cells_centre_is_counted():
    """The centre has stopped, so the cost need not be defined there."""
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": 0, "max": 1, "cells": 1}],
        "action": [{"name": "u", "values": [0, 1]}],
        "noise": [{"name": "w", "values": [0, 1]}],
        "terminal": "x < 0.6",
        "cost": "if(u > 0, 5 + (x - 0.6)^1.5, 0)",
        "data": {"columns": {"w": [0, 1] * 20}},
    }
    problem = one_day("0", model=model, start=[{"x": 0.9}])
    stated = verified(problem | {"baseline": {"rule": {"u": "x > 0.8"}}}).certificate.improvement
    assert stated.lower <= 5 + 0.3**1.5 <= stated.upper


def test_the_same_rule_twice_saves_nothing():
    problem = one_day("0.9 * forecast", samples=60)
    stated = verified(problem | {"policy": problem["baseline"]}).certificate.improvement
    assert (stated.lower, stated.upper) == (0, 0)


def rule_for(model, rng):
    rule = {}
    for action in model.get("action", [{"name": "none", "values": [0]}]):
        if "values" in action:
            rule[action["name"]] = repr(action["values"][-1])
        elif "points" in action or action.get("integer"):
            rule[action["name"]] = str(action["max"])
        else:
            feedback = f"{rng.uniform(-1, 0.3):.2f} * {model['state'][0]['name']}"
            rule[action["name"]] = f"clip({feedback}, {action['min']}, {action['max']})"
    return rule


def exogenous(rng):
    return plant(rng, next={"x": "0.6 * x + w"}, cost="abs(x + w - u) + 0.3 * (u > x)")


def exogenous_rewards(rng):
    return plant(rng, None, next={"x": "0.6 * x + w"}, cost=None, reward="-(x * w + x - u)^2")


QUICK = ["one_range", "listed", "rewards", "average", "given_a_day", "model_error", "supplied_rule"]
CASES = {name: FAMILIES[name] for name in (QUICK if len(SEEDS) == 1 else FAMILIES)}
CASES |= {"exogenous": exogenous, "exogenous_rewards": exogenous_rewards}
CASES.pop("allowed", None)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", CASES)
def test_the_interval_holds_in_an_extreme_world(name, seed):
    rng = random_for(name, seed)
    problem = CASES[name](rng)
    rule, states = rule_for(problem["model"], rng), problem["model"]["state"]
    start = {s["name"]: s["values"][0] if "values" in s else s["min"] for s in states}
    case = Case.of(problem | {"baseline": {"rule": rule}, "start": [start]})
    stated = case.result.certificate.improvement
    for _ in range(3):
        truth, own = case.solved(rng), problem.get("policy", {}).get("rule")
        ours = truth.actions_by(own) if own else truth.actions_of(case.result.policy)
        saved = (truth.values(truth.actions_by(rule))[1] - truth.values(ours)[1])[0]
        slack = 0.02 * (stated.upper - stated.lower) + 3e-4
        assert stated.lower - slack <= saved <= stated.upper + slack


@pytest.mark.parametrize("steps", [None, 5])
def test_slopes_beat_two_brackets_on_a_linear_plant(steps):
    """Under u = −k·x the cost is a closed form, and the best k is known."""
    draws = np.random.default_rng(0).uniform(-0.5, 0.5, 2000)
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": -3, "max": 3}],
        "action": [{"name": "u", "min": -3, "max": 3}],
        "noise": [{"name": "w", "min": -0.5, "max": 0.5}],
        "next": {"x": "0.8 * x + u + w"},
        "cost": "x^2 + u^2",
        "data": {"columns": {"w": draws.tolist()}},
    }
    goal = horizon(steps, discount=0.9) if steps else {"type": "discounted", "discount": 0.9}
    problem = {"model": model, "criterion": goal, "start": [{"x": 0}], "sample_advice": False}
    problem |= {"policy": {"rule": {"u": "-0.4 * x"}}, "baseline": {"rule": {"u": "0"}}}

    def cost(k):
        times = np.arange(steps or 500)
        variances = (1 - (0.8 - k) ** (2 * times)) / (1 - (0.8 - k) ** 2) / 12
        return (1 + k**2) * variances @ 0.9**times

    certificate = verified(problem).certificate
    stated, saved = certificate.improvement, cost(0) - cost(0.4)
    assert stated.lower <= saved <= stated.upper
    assert stated.lower > max(0.0, cost(0) - certificate.value.upper - 0.5 * saved)


@pytest.mark.parametrize("source", ["logged", "fitted"])
def test_a_heater_from_its_log(source):
    heater, rng = Heater(), np.random.default_rng(0)
    problem = getattr(heater, source)(rng, 5000)
    result = verified(problem | {"baseline": {"rule": {"u": "0.5"}}, "start": [{"x": 0}]})
    saved = cost_of(*heater.solved[:2], np.full(401, 2), 0.8) - heater.truth(result.policy)[1]
    stated = result.certificate.improvement
    assert stated.lower <= saved[200] <= stated.upper
    assert stated.lower > 0 or source == "logged"
    assert any(each.name == "listed_baseline" for each in result.certificate.assumptions)


@pytest.mark.parametrize(
    "goal", [{"type": "total"}, {"type": "probability", "reach": "x >= 1", "steps": 4}]
)
def test_a_plant_whose_runs_end(goal):
    chance = goal["type"] == "probability"
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": 0, "max": 2, "cells": 100}],
        "action": [{"name": "u", "min": 0.1, "max": 0.2}],
        "noise": [{"name": "w", "distribution": {"name": "uniform", "scale": 0.2}}],
        "next": {"x": "x + u + w"},
    } | ({} if chance else {"cost": "1", "terminal": "x >= 1"})
    problem = {"model": model, "criterion": goal, "start": [{"x": 0}]}
    result = verified(problem | {"baseline": {"rule": {"u": "0.1"}}})
    noise = np.random.default_rng(0).uniform(0, 0.2, (12, 1000))

    def steps_under(act):
        x, steps = np.zeros(1000), np.zeros(1000)
        for step, w in enumerate(noise[: goal.get("steps")]):
            steps += (going := x < 1)
            x = x + going * (np.array([act(step, each) for each in x]) + w)
        return -np.mean(x >= 1) if chance else steps.mean()

    ours = steps_under(
        lambda t, x: result.policy.act({"x": x} | ({"step": t} if chance else {}))["u"]
    )
    saved, stated = steps_under(lambda *_: 0.1) - ours, result.certificate.improvement
    assert 0.4 * saved < stated.lower <= saved + 0.06 and saved - 0.06 <= stated.upper


def test_a_baseline_beyond_its_range_or_not_allowed_is_named():
    assert refusal(one_day("3 * forecast")).startswith("baseline: 'order' can leave its range")
    detail = refusal(changed(one_day("150"), allowed="order <= 120"))
    assert detail.startswith("baseline: it may choose") and "change the baseline" in detail


def test_an_order_is_placed_finely_enough_for_the_data_to_hold_the_bound_up():
    result = verified(one_day("70", cells=None) | {"baseline": None})
    best = np.quantile(RATIO.rvs(1000, random_state=0), 0.75)
    assert result.certificate.loss_bound < 0.04 * result.certificate.value.estimate
    for forecast in (30, 50, 80):
        order = result.policy.act({"forecast": forecast})["order"]
        assert order == pytest.approx(best * forecast, rel=0.06)
