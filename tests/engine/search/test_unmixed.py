"""Average cost on models that do not mix: little work, a bound as tight, and the right words."""

import numpy as np
import pytest

from tests.engine.pipeline import changed, verified
from wmdp_engine.search.fixed_point import Iteration
from wmdp_engine.search.plants.surrogate import Surrogate

LAST = 60


def whole(name, most):
    return {"name": name, "min": 0, "max": most, "integer": True}


def average(**model):
    return {"criterion": {"type": "average"}, "model": model, "sample_advice": False}


def wearing(**model):
    shocks = np.random.default_rng(0).binomial(8, 0.4, 700)
    problem = average(
        type="dynamics",
        state=[whole("wear", LAST)],
        action=[whole("care", 4)],
        noise=[whole("shock", 8)],
        next={"wear": f"clip(wear + shock - 2 * care, 0, {LAST})"},
        cost="wear / 50 + care^2",
        data={"columns": {"shock": shocks.tolist()}},
    )
    return changed(problem, **model)


BREAKING = {
    "next": {"wear": f"if(wear == {LAST}, wear, clip(wear + shock - 2 * care, 0, {LAST}))"},
    "cost": f"if(wear == {LAST}, 30, wear / 50 + care^2)",
}


def finite(kernel, costs, **more):
    arrays = {"transitions": np.array(kernel).tolist(), "costs": np.array(costs).tolist()}
    return average(type="finite", layout="state-action-next", **arrays, **more)


@pytest.fixture
def sweeps(monkeypatch):
    """Of each search for a side of the bracket."""
    counts, settle = [], Iteration.settle

    def counted(self, start, *arguments):
        found = settle(self, start, *arguments)
        counts.append(self.sweeps)
        return found

    monkeypatch.setattr(Iteration, "settle", counted)
    return counts


def test_an_absorbing_state_is_noticed_early_and_named(sweeps):
    certificate = verified(wearing(**BREAKING)).certificate
    assert max(sweeps) < 1200
    # Well short of the last state, it is a machine that can be mended.
    assert certificate.value.lower == pytest.approx(
        verified(wearing(cost=BREAKING["cost"])).certificate.value.lower, rel=1e-3
    )
    assert certificate.value.upper == pytest.approx(30, rel=1e-4)
    # The policy keeps clear of the trap, so `paired` gets below the spread, and data still help.
    assert certificate.loss_bound < 3 and certificate.recommendation.action == "gather_data"
    for words in (f"(wear = {LAST}) is stuck", "`terminal`", "`total`", "`probability`"):
        assert words in certificate.warnings[0]


def test_the_criterion_that_is_advised_works():
    free = BREAKING | {"next": {"wear": f"min(wear + 1 + max(shock - care, 0), {LAST})"}}
    assert "`total`" in verified(wearing(**free)).certificate.warnings[0]
    ending = wearing(**free, terminal=f"wear == {LAST}") | {"criterion": {"type": "total"}}
    certificate = verified(ending).certificate
    assert certificate.verdict == "certified" and not certificate.warnings


def test_a_trap_is_found_while_the_calendar_goes_on():
    days = {"next": BREAKING["next"] | {"day": "1 - day"}}
    problem = wearing(**BREAKING | days, state=[whole("wear", LAST), whole("day", 1)])
    assert f"(wear = {LAST}, day" in verified(problem).certificate.warnings[0]


def test_groups_that_never_meet_are_still_certified(sweeps):
    problem = wearing(state=[whole("wear", 400), whole("kind", 2)], cost="wear / 50 + care + kind")
    problem["model"]["next"] = {"wear": "clip(wear + shock - 2 * care, 0, 400)"}
    certificate = verified(problem).certificate
    assert max(sweeps) < 1200 and certificate.verdict == "certified"
    assert certificate.value.upper - certificate.value.lower < 2.5
    assert "differ by 2. Use the `discounted`" in certificate.warnings[0]


def test_a_huge_bias_does_not_spoil_the_bracket(sweeps):
    """The only way into the last state is against the drift."""
    kernel = np.zeros((40, 1, 40))
    for state in range(39):
        kernel[state, 0, [max(state - 1, 0), state + 1]] = 0.65, 0.35
    kernel[39, 0, 39] = 1
    costs = np.append(np.ones(39), 5)[:, None]
    doubt = {"coordinates": list(range(40)), "uncertainty": {"kernel_radius": 0.01}}
    value = verified(finite(kernel, costs, **doubt)).certificate.value
    assert max(sweeps) < 1200 and value.lower > 0.999 and 5 <= value.upper < 5.001


def test_very_slow_mixing_is_told():
    kernel = [[[1 - 1e-7, 1e-7]] * 2, [[1e-7, 1 - 1e-7]] * 2]
    problem = finite(kernel, [[0, 0.1], [1, 1.1]], uncertainty={"kernel_radius": 1e-3})
    advice = verified(problem).certificate.recommendation
    assert advice.action == "revise_model"
    assert "over 1,000,000 steps" in advice.next_step and "`discounted`" in advice.next_step


@pytest.mark.parametrize(("visits", "told"), [(2, False), (200, True)])
def test_a_log_shows_a_trap_only_where_it_was_seen_often(visits, told):
    rows = {"x": [0, 0, 1] * 2, "u": [0, 0, 0, 1, 1, 1], "next_x": [0, 1, 1] * 2}
    problem = average(
        type="transitions",
        state=[whole("x", 1)],
        action=[whole("u", 1)],
        cost="5 * x + u",
        data={"columns": rows | {"n": [100, 100, visits] * 2}, "repeats": "n"},
    )
    assert any("stuck" in each for each in verified(problem).certificate.warnings) == told


def test_a_continuous_plant_that_comes_to_rest_is_told(monkeypatch):
    evaluations, evaluate = [], Surrogate.evaluate
    monkeypatch.setattr(Surrogate, "evaluate", lambda *a: evaluations.append(a) or evaluate(*a))
    problem = wearing(
        state=[{"name": "wear", "min": 0, "max": 10, "cells": 100}],
        next={"wear": "if(wear >= 9.9, 10, clip(wear + shock / 8 - care / 5, 0, 10))"},
        cost="if(wear >= 9.9, 30, wear + care^2)",
    )
    assert "is stuck" in verified(problem).certificate.recommendation.next_step
    assert len(evaluations) < 40


def test_a_model_that_mixes_gets_no_such_words():
    assert verified(wearing()).certificate.warnings == []
