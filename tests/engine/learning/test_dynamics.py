"""The seam's promise, Qlo ≤ c + β·E[v] ≤ Qhi, for every kind of noise."""

import json

import numpy as np
import pytest
from scipy import stats

from tests.engine.pipeline import abstraction, changed, refusal, status_of, verified
from tests.engine.truth import Heater, assert_holds, bound_of, criterion, integer, shop
from wmdp_engine import certify
from wmdp_engine.choosing import recipes as choose
from wmdp_engine.trusted.errors import TooLargeError
from wmdp_engine.trusted.rounding import Side

TRIANGLE = {"name": "triang", "c": 0.5, "loc": -0.5, "scale": 1}
LEVELS = (np.arange(4000) + 0.5) / 4000


def assert_encloses(problem, outcome, rng, widest):
    """`outcome(state, action)` gives equally likely costs and next states."""
    model = abstraction(problem)
    grid, beta = model.grid, model.criterion.beta
    v = sum(np.sin(2 * x + index) for index, x in enumerate(grid.centres().values()))
    low, high = (model.backups.q(v, side) for side in (Side.LOWER, Side.UPPER))
    for row in rng.choice(low.size, 60):
        cell, action = divmod(row, model.actions.size)
        places = zip(grid.axes, np.unravel_index(cell, grid.shape), strict=True)
        state = {
            a.name: rng.choice([a.low[at], a.centres[at], a.owned_high[at]]) for a, at in places
        }
        costs, ahead = outcome(state, model.actions.labels(action))
        assert low[row] - 1e-3 <= np.mean(costs + beta * v[grid.locate(ahead)]) <= high[row] + 1e-3
    assert np.median(high - low) < widest
    return model


def heater_outcome(noise):
    return lambda s, a: (abs(s["x"]) + 0.5 * a["u"] ** 2, {"x": 0.7 * s["x"] + a["u"] + noise})


@pytest.mark.parametrize(
    ("declared", "law", "sampled"),
    [
        ({"min": -0.5, "max": 0.5}, stats.triang(0.5, -0.5), True),
        ({"tail": {"subgaussian": 0.2}}, stats.norm(0, 0.2), True),
        ({"tail": {"moment": 2, "bound": 0.04}}, stats.t(3, scale=0.1), True),
        ({"integer": True, "min": -600, "max": 600}, stats.skellam(0.1, 0.1), True),
        ({"integer": True, "tail": {"moment": 2, "bound": 1}}, stats.poisson(0.3), True),
        ({"min": -1, "max": 1}, stats.bernoulli(0.3), True),
        ({"values": [1, 0]}, stats.bernoulli(0.3), True),
        ({"distribution": TRIANGLE}, stats.triang(0.5, -0.5), False),
        ({"distribution": {"name": "norm", "scale": 0.2}}, stats.norm(0, 0.2), False),
        ({"distribution": {"name": "poisson", "mu": 0.3}}, stats.poisson(0.3), False),
        ({"distribution": TRIANGLE, "radius": 0.05}, stats.triang(0.5, -0.45), False),
        ({"distribution": TRIANGLE, "radius": 0.04}, stats.triang(0.5, -0.6, 1.2), False),
        (
            {"distribution": {"name": "norm", "scale": 0.2}, "min": -0.4, "max": 0.4},
            stats.truncnorm(-2, 2, 0, 0.2),
            False,
        ),
    ],
)
def test_each_kind_of_noise_is_enclosed(declared, law, sampled):
    rng, truth = np.random.default_rng(0), law.ppf(LEVELS)
    data = {"columns": {"w": law.rvs(5000, random_state=rng).tolist()}} if sampled else None
    problem = Heater().problem(80, noise=[{"name": "w"} | declared], data=data)
    model = assert_encloses(problem, heater_outcome(truth), rng, widest=0.35)
    block = model.backups.noise.blocks[0]
    actual = stats.wasserstein_distance(truth, block.atoms["w"], v_weights=block.weights[0])
    assert actual - 1e-3 <= block.distances["w"] < 8


def plane(noise, data, **model):
    return {
        "criterion": criterion(0.8),
        "sample_advice": False,
        "model": {
            "type": "dynamics",
            "state": [
                {"name": "x", "min": -1, "max": 1, "cells": 20},
                {"name": "y", "min": -1, "max": 1, "cells": 16},
                integer("mode", 1),
            ],
            "action": [{"name": "u", "min": -0.3, "max": 0.3, "points": 3}],
            "noise": [{"name": name, "min": -0.3, "max": 0.3} | noise for name in "pq"],
            "next": {"x": "0.5 * x + 0.2 * y + u + p", "y": "0.6 * sin(y) + q", "mode": "1 - mode"},
            "cost": "x^2 + y * mode + 5 * p * q",
            "data": {"columns": {name: column.tolist() for name, column in data.items()}},
        }
        | model,
    }


@pytest.mark.parametrize("independent", [True, False])
@pytest.mark.parametrize("given", [None, "mode"])
def test_noise_on_several_axes_is_enclosed(independent, given):
    rng = np.random.default_rng(1)

    def draw(n, mode):
        p = rng.uniform(-0.3, 0.3 - 0.3 * mode * bool(given), n)
        return p, rng.uniform(-0.3, 0.3, n) if independent else p

    def outcome(s, a):
        p, q = draw(20_000, s["mode"])
        ahead = {"x": 0.5 * s["x"] + 0.2 * s["y"] + a["u"] + p, "y": 0.6 * np.sin(s["y"]) + q}
        return s["x"] ** 2 + s["y"] * s["mode"] + 5 * p * q, ahead | {"mode": 1 - s["mode"]}

    mode = np.arange(8000) % 2
    data = dict(zip("pq", draw(8000, mode), strict=True)) | ({"mode": mode} if given else {})
    problem = plane({"given": given}, data, independent_noise=independent)
    assert_encloses(problem, outcome, rng, widest=1.1)
    if not independent and not given:
        wrongly = certify(changed(problem, independent_noise=True))
        assert status_of(wrongly, "independent_noise") == "doubted"


def test_named_noise_and_named_states():
    weather = {"values": ["dry", "wet", "snow"]}
    model = {
        "type": "dynamics",
        "state": [{"name": "today"} | weather],
        "action": [{"name": "coat", "values": ["on", "off"]}],
        "noise": [{"name": "sky"} | weather],
        "next": {"today": "sky"},
        "reward": "if(coat == 'on', -1, -3 * (today != 'dry'))",
        "data": {"columns": {"sky": ["dry", "wet"], "n": [7000, 3000]}, "repeats": "n"},
    }
    result = verified({"criterion": criterion(None), "model": model, "sample_advice": False})
    assert result.policy.act({"today": "snow"}) == {"coat": "on"}
    value = result.certificate.value
    assert (
        -0.32 < value.lower < -0.3 == pytest.approx(value.estimate) and -0.3 < value.upper < -0.28
    )


@pytest.mark.parametrize("discount", [0.8, None])
def test_a_continuous_certificate_holds_and_splits_its_bracket(discount):
    plant = Heater(discount)
    result = verified(plant.sampled(np.random.default_rng(0), 2000, cells=200))
    optimum, achieved, cells = plant.truth(result.policy)
    assert_holds(result, optimum, achieved, 0.003, cells)
    bracket = bound_of(result, "bracket")
    assert bracket.loss_bound < bound_of(result, "trivial").loss_bound / 15
    assert bracket.terms["grid_part"] + bracket.terms["data_part"] == pytest.approx(
        bracket.loss_bound
    )


def test_a_model_error_covers_a_plant_that_is_off_by_it():
    plant = Heater(shift=0.1)
    result = verified(
        plant.problem(200, noise=[{"name": "w", "distribution": TRIANGLE}], model_error=0.1)
    )
    optimum, achieved, cells = plant.truth(result.policy)
    assert_holds(result, optimum, achieved, 0.003, cells)
    assert result.certificate.confidence == 1
    assert "model_error" in bound_of(result, "regular").reason


def test_the_lower_bound_ranges_over_actions_that_part_of_a_cell_allows():
    problem = Heater().problem(4, noise=[], next={"x": "x"}, cost="u", allowed="u >= 0 or x > 1.5")
    decision = verified(problem).decisions.decide([{"x": 1.9}])[0]
    assert decision.action == {"u": 0}
    assert decision.value.lower == pytest.approx(-0.5 / 0.2, abs=1e-2)


def test_looks_divide_alpha():
    once, often = (certify(shop(3).problem([20] * 4, looks=n)).certificate for n in (1, 10))
    assert sum(often.alpha_shares.values()) == pytest.approx(0.005)
    assert often.confidence == 0.95 and often.value.upper > once.value.upper


def test_the_headline_covers_the_start_states():
    whole = verified(shop(6, setup=3).problem([5] * 7))
    cell = int(whole.decisions.loss_bound.argmin())
    part = verified(shop(6, setup=3).problem([5] * 7, start=[{"x": cell}])).certificate
    assert part.loss_bound == whole.decisions.loss_bound[cell] < whole.certificate.loss_bound
    assert part.value == whole.decisions.value(cell)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"cost": "x + y"}, "unknown name 'y'"),
        ({"cost": "1 / x"}, "undefined at x = 0"),
        ({"next": {"x": "x + w / 2"}}, "a value that 'x' does not take"),
        ({"allowed": "x > 0"}, "no action is allowed at x = 0"),
        ({"data": {"columns": {"w": [1, 9]}}}, "row 2"),
        ({"data": {"columns": {"demand": [1]}}}, "'w'"),
        ({"data": None}, "model.data is missing"),
        (
            {"noise": [{"name": "w", "integer": True}], "cost": "w", "next": {"x": "x"}},
            "has no bound",
        ),
        (
            {"noise": [{"name": "w", "distribution": {"name": "system"}}], "data": None},
            "no law 'system'",
        ),
        ({"noise": [{"name": "w", "distribution": {"name": "poisson"}}], "data": None}, "mu, loc"),
        (
            {"noise": [integer("w", 3), {"name": "z", "distribution": TRIANGLE}], "cost": "z"},
            "independent_noise",
        ),
        (
            {"noise": [{"name": "w"}, {"name": "n"}], "cost": "tanh(n)"},
            "needs a `min` and `max`, or a `tail`",
        ),
    ],
)
def test_bad_dynamics_are_refused_by_name(model, words):
    assert words in refusal(changed(shop(3).problem([5] * 4), **model))


@pytest.mark.parametrize("top", [10**6, 10**15])
def test_a_model_past_the_work_budget_is_refused_with_its_size(top):
    problem = changed(
        shop(3).problem([5] * 4), state=[integer("x", top)], noise=[integer("w", 999)]
    )
    with pytest.raises(TooLargeError, match=f"{top + 1:,} cells"):
        certify(problem)


@pytest.mark.parametrize(
    ("noise", "event", "chances"),
    [
        (
            integer("w", 7)
            | {"distribution": {"name": "randint", "low": 0, "high": 10, "loc": -1}},
            "w == 7",
            (1 / 8, 2 / 10),
        ),
        ({"name": "w", "distribution": {"name": "poisson", "mu": 1e8}}, "w > 100051997", (1e-7,)),
    ],
)
def test_a_known_law_holds_where_scipy_is_rough(noise, event, chances):
    model = {"noise": [noise], "cost": event, "next": {"x": "x"}, "data": None}
    value = verified(changed(shop(1, discount=0.0).problem([1, 1]), **model)).certificate.value
    assert value.lower <= min(chances) and max(chances) <= value.upper


def test_integer_noise_shares_bins_where_one_for_each_would_not_fit(monkeypatch):
    monkeypatch.setattr(choose, "MAX_STORED_OUTCOMES", 1000)
    monkeypatch.setitem(choose.OUTCOMES, 0, 1000)
    demand = np.random.default_rng(0).integers(1000, size=3000).tolist()
    model = {
        "noise": [integer("w", 999)],
        "next": {"x": "x"},
        "cost": "w",
        "data": {"columns": {"w": demand}},
    }
    result = verified(changed(shop(3, discount=0.0).problem([]), **model))
    assert json.loads(result.files["recipe.json"])["bins"] == {"w": 64}
    assert 430 < result.certificate.value.lower < 499.5 < result.certificate.value.upper < 570
