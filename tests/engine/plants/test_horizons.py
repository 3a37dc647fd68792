"""Plants over a horizon, and plants whose runs stop, against closed forms and fine grids."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from tests.engine.horizons import horizon
from tests.engine.pipeline import refusal, verified
from tests.engine.truth import bound_of

POINTS = np.linspace(-2, 2, 1601)
ACTIONS = np.linspace(-1, 1, 401)
LEVELS = (np.arange(400) + 0.5) / 400
NOISE = stats.triang(0.5, -0.5, 1)


@dataclass
class Line:
    """x' = pole[step]·x + u + w on [-2, 2]. Truth comes from a fine grid, to about `slack`."""

    poles: tuple
    targets: tuple
    discount: float = 1.0
    final: float = 1.0
    outside: str = "saturate"
    goal: float | None = None
    """Runs end above it."""

    def problem(self, rng, samples, action, **extra):
        law = {"name": "triang", "c": 0.5, "loc": -0.5, "scale": 1}
        varies = len(set(self.poles)) + len(set(self.targets)) > 2
        at = "step" if varies else 0
        model = {
            "type": "dynamics",
            "state": [{"name": "x", "min": -2, "max": 2, "cells": 200, "outside": self.outside}],
            "action": [{"name": "u", "min": -1, "max": 1} | action],
            "noise": [{"name": "w", "min": -0.5, "max": 0.5}],
            "constants": {"pole": list(self.poles), "target": list(self.targets)},
            "next": {"x": f"pole[{at}] * x + u + w"},
            "cost": f"1 + abs(x - target[{at}]) + 0.5 * u^2",
            "final_reward": f"-{self.final} * x^2",
        }
        if samples:
            model["data"] = {"columns": {"w": NOISE.rvs(samples, rng).tolist()}}
        else:
            model["noise"][0]["distribution"] = law
        model |= {} if self.goal is None else {"terminal": f"x > {self.goal}"}
        criterion = horizon(len(self.poles), discount=self.discount)
        return {"criterion": criterion, "model": model, "sample_advice": False} | extra

    def ended(self, x):
        return x > (np.inf if self.goal is None else self.goal)

    def backed_up(self, step, later, actions):
        posts, w = np.linspace(-5, 5, 4001), NOISE.ppf(LEVELS)
        after = posts[:, None] + w
        gone = (np.abs(after) > 2) & (self.outside == "stop") | self.ended(after.clip(-2, 2))
        ahead = np.where(gone, 0, np.interp(after, POINTS, later)).mean(axis=1)
        paid = 1 + np.abs(POINTS - self.targets[step])[:, None] + 0.5 * actions**2
        moved = self.poles[step] * POINTS[:, None] + actions
        return (paid + self.discount * np.interp(moved, posts, ahead)).min(axis=1)

    def values(self, actions_at):
        values = [self.final * POINTS**2]
        for step in reversed(range(len(self.poles))):
            values.insert(0, self.backed_up(step, values[0], actions_at(step)))
        return np.where(self.ended(POINTS), 0, values[:-1])


def assert_true(result, optimum, achieved, slack):
    policy, decisions = result.policy, result.decisions
    timed = policy.axes[0]["name"] == "step"
    cells = np.array([policy.locate({"x": x})[0] for x in POINTS.tolist()])
    cells = cells + policy.shape[-1] * np.arange(len(optimum))[:, None] * timed
    assert (decisions.lower[cells] <= optimum + slack).all()
    assert (achieved <= decisions.upper[cells] + slack).all()
    assert (achieved - optimum <= decisions.loss_bound[cells] + slack).all()
    loss = (achieved - optimum)[0].max()
    assert result.certificate.loss_lower_bound <= loss + slack
    for bound in result.certificate.bounds:
        assert bound.loss_bound is None or loss <= bound.loss_bound + slack


def taken(policy, step):
    clock = {"step": step} if policy.axes[0]["name"] == "step" else {}
    return np.array([[policy.act({"x": x} | clock)["u"]] for x in POINTS.tolist()])


CASES = {
    "steady": (Line((0.8,) * 4, (0,) * 4), 2000, {}),
    "unstable, by step": (Line((1.2, -0.5, 1.4), (1, -1, 0.5), 0.9, 2), 2000, {}),
    "few samples": (Line((1, 1), (0.3, 0.3), final=-0.5), 60, {}),
    "known law": (Line((1.1, 0.4, 1), (0, 1, 0)), 0, {}),
    "listed": (Line((0.9,) * 3, (0, 0.5, 1)), 3000, {"points": 5}),
    "stops outside": (Line((1.1,) * 3, (0,) * 3, outside="stop"), 0, {}),
    "terminal": (Line((1,) * 3, (-1, 0, 0), goal=0.93), 2000, {}),
}


@pytest.mark.parametrize("supplied", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_every_claim_holds_at_every_step(case, supplied):
    plant, samples, action = CASES[case]
    rule = "clip(round(2 * (0.3 * step - 0.4 * x)) / 2, -1, 1)"
    extra = {"policy": {"rule": {"u": rule}}} if supplied else {}
    result = verified(plant.problem(np.random.default_rng(0), samples, action, **extra))
    allowed = np.linspace(-1, 1, 5) if action else ACTIONS
    optimum = plant.values(lambda _: allowed)
    achieved = plant.values(lambda step: taken(result.policy, step))
    jumps = plant.outside == "stop" or plant.goal or supplied
    assert_true(result, optimum, achieved, 1e-2 if jumps else 1e-4)
    loss = (achieved - optimum)[0].max()
    assert result.certificate.loss_bound < 1.5 * loss + (1.2 if samples else 0.5)


@pytest.mark.parametrize("change", [{"outside": "stop"}, {"goal": 0.93}, {"goal": 1.0}])
def test_a_discounted_plant_that_stops(change):
    plant = Line((1.0,) * 16, (0,) * 16, discount=0.6, final=0, **change)
    problem = plant.problem(None, 0, {})
    del problem["model"]["final_reward"]
    result = verified(problem | {"criterion": {"type": "discounted", "discount": 0.6}})
    policy = taken(result.policy, 0)
    optimum, achieved = (plant.values(lambda _, a=a: a)[:1] for a in (ACTIONS, policy))
    assert_true(result, optimum, achieved, 5e-3)
    assert result.certificate.loss_bound < 0.35


def regulator(steps, **model):
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": -8, "max": 8}],
        "action": [{"name": "u", "min": -8, "max": 8}],
        "noise": [{"name": "w", "min": -0.5, "max": 0.5}],
        "next": {"x": "1.1 * x + u + w"},
        "cost": "x^2 + u^2",
        "final_cost": "3 * x^2",
    } | model
    problem = {"criterion": horizon(steps), "model": model, "start": [{"x": 1}]}
    return problem | {"sample_advice": False}


def test_an_unstable_regulator_has_riccatis_value_and_slopes_that_beat_the_bracket():
    weight, offset = 3.0, 0.0
    for _ in range(6):
        offset += weight * NOISE.var()
        weight = 1 + 1.21 * weight / (1 + weight)
    data = {"columns": {"w": NOISE.rvs(3000, np.random.default_rng(1)).tolist()}}
    result = verified(regulator(6, data=data))
    value = result.certificate.value
    assert value.lower <= weight + offset <= value.upper
    assert bound_of(result, "paired").loss_bound < bound_of(result, "bracket").loss_bound / 4
    assert result.certificate.relative_loss_bound < 0.02


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"final_cost": "x > 0.3"}, "model.final_cost can jump"),
        ({"terminal": "x > 7"}, "`terminal` reads 'x'"),
        ({"allowed": "step < 1 or u < x + 9"}, "`allowed` reads"),
    ],
)
def test_slopes_are_refused_where_the_optimum_can_jump(change, words):
    data = {"columns": {"w": NOISE.rvs(100, np.random.default_rng(1)).tolist()}}
    assert words in bound_of(verified(regulator(2, data=data, **change)), "paired").reason


def test_a_fitted_equation_cannot_read_the_step():
    x, u = np.random.default_rng(0).uniform(-1, 1, (2, 50))
    columns = {"x": x.tolist(), "u": u.tolist(), "next_x": (0.5 * x + u).tolist()}
    fitted = {"unknowns": [{"name": "a", "min": 0, "max": 1}], "data": {"columns": columns}}
    assert "cannot read `step`" in refusal(
        regulator(3, next={"x": "a * x + u + step + w"}, **fitted)
    )


def battery(rng, samples, limit, **extra):
    """Four hours. What is drawn costs the hour's price, and what is fed in earns a fifth of it."""
    drawn = f"(load[step] + w + {limit})"
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": -2, "max": 2, "cells": 100}],
        "action": [{"name": "u", "min": -1, "max": 1}],
        "noise": [{"name": "w", "min": -0.5, "max": 0.5}],
        "constants": {"price": [1, 3, 1, 4], "load": [1, 1.2, -0.2, 1.1]},
        "next": {"x": f"x + {limit}"},
        "reward": f"-price[step] * max({drawn}, {drawn} / 5) - 0.1 * u^2",
        "data": {"columns": {"w": NOISE.rvs(samples, rng).tolist()}},
    }
    problem = {"criterion": horizon(4, discount=0.9), "model": model, "start": [{"x": -2}]}
    return problem | {"sample_advice": False} | extra


def battery_values(actions_at):
    values, w = [0 * POINTS], NOISE.ppf(LEVELS)
    for step, price, load in ((3, 4, 1.1), (2, 1, -0.2), (1, 3, 1.2), (0, 1, 1)):
        u, flows = actions_at(step), np.linspace(-1, 1, 801)
        after, drawn = (POINTS[:, None] + u).clip(-2, 2), load + w + flows[:, None]
        bill = np.interp(after - POINTS[:, None], flows, np.maximum(drawn, drawn / 5).mean(axis=1))
        q = price * bill + 0.1 * u**2 + 0.9 * np.interp(after, POINTS, values[0])
        values.insert(0, q.min(axis=1))
    return np.array(values[:-1])


@pytest.mark.parametrize(
    ("seed", "samples", "extra"),
    [(0, 300, {}), (1, 30, {}), (2, 300, {"policy": {"rule": {"u": "if(step == 0, 1, -0.5)"}}})],
)
def test_a_battery_loses_far_less_than_its_bill_is_uncertain(seed, samples, extra):
    problem = battery(np.random.default_rng(seed), samples, "clip(u, -2 - x, 2 - x)", **extra)
    result = verified(problem)
    optimum = battery_values(lambda _: ACTIONS)
    achieved = battery_values(lambda step: taken(result.policy, step))
    decisions, cells = (
        result.decisions,
        [result.policy.locate({"x": x})[0] for x in POINTS.tolist()],
    )
    cells = np.array(cells) + 100 * np.arange(4)[:, None]
    assert (decisions.lower[cells] <= 1e-3 - achieved).all()
    assert (-optimum <= decisions.upper[cells] + 1e-3).all()
    assert (achieved - optimum <= decisions.loss_bound[cells] + 1e-3).all()
    certificate, loss = result.certificate, (achieved - optimum)[0, 0]
    assert certificate.loss_lower_bound <= loss + 1e-3
    assert (
        bound_of(result, "bracket").loss_bound
        < loss + (certificate.value.upper - certificate.value.lower - loss) / 2
    )


@pytest.mark.parametrize("beside", [[], [{"name": "spare", "min": 0, "max": 1}]])
def test_listed_numbers_lose_what_a_whole_range_could_have_made_up_later(beside):
    """Only the first step's half stride reaches 0.5. With any u allowed, the second could too."""
    draws = np.random.default_rng(0).uniform(-0.01, 0.01, 500)
    problem = regulator(
        2,
        state=[{"name": "x", "min": -2, "max": 2, "cells": 200}],
        action=[{"name": "u", "values": [-1, 0, 1]}, *beside],
        noise=[{"name": "w", "min": -0.01, "max": 0.01}],
        constants={"stride": [0.5, 1]},
        next={"x": "x + stride[step] * u + w"},
        cost="0.01 * u^2",
        final_cost="(x - 0.5)^2",
        data={"columns": {"w": draws.tolist()}},
    )
    rule = {action["name"]: "0" for action in problem["model"]["action"]}
    result = verified(problem | {"start": [{"x": 0}], "policy": {"rule": rule}})
    assert 0.5**2 - 0.01 <= result.certificate.loss_bound <= bound_of(result, "paired").loss_bound


@pytest.mark.parametrize("criterion", [horizon(2), {"type": "discounted"}])
def test_with_a_discount_of_0_the_first_cost_is_the_value(criterion):
    data = {"columns": {"w": NOISE.rvs(100, np.random.default_rng(1)).tolist()}}
    problem = regulator(2, data=data, final_cost=None)
    result = verified(problem | {"criterion": criterion | {"discount": 0.0}})
    value, taken = result.certificate.value, result.policy.act({"x": 1})["u"]
    assert value.lower <= 1 <= 1 + taken**2 <= value.upper
    assert taken**2 <= bound_of(result, "paired").loss_bound < 0.01


def test_a_start_may_come_after_steps_whose_posts_have_their_own_ranges():
    plant = Line((0.3, 0.8, 1.2), (0, 0, 0))
    problem = plant.problem(None, 0, {}, start=[{"x": 1, "step": 2}])
    value = verified(problem).certificate.value
    # The last step pays 2 + u²/2 + (1.2 + u + w)², which is least at u = −0.8.
    assert value.lower <= 2.48 + NOISE.var() <= value.upper < value.lower + 0.2
