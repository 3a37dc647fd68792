"""Probabilities and total cost on continuous plants, against closed forms and a fine grid."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import norm

from tests.engine.pipeline import changed, refusal, verified
from wmdp_engine.choosing import plain_sizes
from wmdp_engine.trusted.bounds.kinds import check_any
from wmdp_engine.trusted.bounds.shaped_total import Shape
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.formats import read
from wmdp_engine.trusted.models.whole import build_whole

POINTS = np.linspace(-2, 2, 801)[1::2]
"""The middles of 400 fine cells."""
EDGES = np.linspace(-2, 2, 401)
LEVELS = {"name": "u", "min": -0.5, "max": 0.5, "points": 5}
RANGE = {"name": "u", "min": -0.5, "max": 0.5}
GOAL = {"reach": "0.8 <= x <= 1.2", "avoid": "x < -1"}


def line(action=LEVELS, cells=80, **criterion):
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": -2, "max": 2, "cells": cells, "outside": "stop"}],
        "action": [action],
        "noise": [{"name": "w", "distribution": {"name": "norm", "scale": 0.4}}],
        "next": {"x": "1.1 * x + u + w"},
    }
    return {
        "model": model,
        "criterion": {"type": "probability"} | criterion,
        "sample_advice": False,
    }


def kernel(u, shift=0.0):
    return np.diff(ndtr((EDGES - (1.1 * POINTS + u + shift)[:, None]) / 0.4))


def decided(result, step=None):
    clock = {} if step is None else {"step": step}
    found = result.decisions.decide([{"x": x} | clock for x in POINTS.tolist()])
    return np.array([[d.action["u"], d.value.lower, d.value.upper, d.loss_bound] for d in found]).T


def chances(problem, result, rule=None, shift=0.0):
    """The optimum and the policy's own chance, on the fine cells."""
    goal, steps = problem["criterion"], problem["criterion"].get("steps")
    won = (abs(POINTS - 1) <= 0.2) & ("reach" in goal)
    going = ~won & ~((POINTS < -1) & ("avoid" in goal))
    count = problem["model"]["action"][0].get("points", 21)
    kernels = np.array([kernel(u, shift) for u in np.linspace(-0.5, 0.5, count)])
    best = own = np.where(going, float("reach" not in goal), won)
    for step in reversed(range(steps or 60)):
        if steps or step == 59:
            taken = kernel(
                decided(result, step if steps else None)[0] if rule is None else rule, shift
            )
        ahead = kernels @ best
        best = np.where(
            going, ahead.min(axis=0) if goal.get("minimize") else ahead.max(axis=0), won
        )
        own = np.where(going, taken @ own, won)
    return best, own


def assert_holds(problem, width, rule=None, shifts=(0.0,), slack=5e-4):
    result = verified(problem)
    _, lower, upper, loss = decided(result, 0 if "steps" in problem["criterion"] else None)
    for shift in shifts:
        best, own = chances(problem, result, rule, shift)
        assert (lower - slack <= np.minimum(best, own)).all()
        assert (np.maximum(best, own) <= upper + slack).all()
        assert (abs(best - own) <= loss + slack).all()
    assert 0 <= lower.min() <= upper.max() <= 1 and (upper - lower).mean() < width
    return result


def test_one_gaussian_step_in_a_box():
    noise = [
        {"name": w, "distribution": {"name": "norm", "scale": s}} for w, s in (("w", 0.5), ("z", 1))
    ]
    model = {
        "type": "dynamics",
        "state": [{"name": name, "min": -1, "max": 1, "cells": 100} for name in "xy"],
        "noise": noise,
        "independent_noise": True,
        "next": {"x": "x + 0.5 * y + w", "y": "0.5 * y + z"},
    }
    table = verified({"model": model, "criterion": {"type": "probability", "steps": 1}}).decisions
    for x, y in np.random.default_rng(0).uniform(-1, 1, (50, 2)).tolist():
        truth = np.diff(norm.cdf([-1, 1], x + 0.5 * y, 0.5)) * np.diff(norm.cdf([-1, 1], 0.5 * y))
        value = table.decide([{"x": x, "y": y}])[0].value
        assert value.lower <= truth <= value.upper < value.lower + 0.06


@pytest.mark.parametrize(
    ("action", "criterion", "width"),
    [
        (LEVELS, {"steps": 4}, 0.07),
        (LEVELS, {"steps": 3, **GOAL}, 0.06),
        (LEVELS, {"steps": 3, "minimize": True, **GOAL}, 0.06),
        (RANGE, {"steps": 3, **GOAL}, 0.06),
        (LEVELS, GOAL, 0.06),
        (RANGE, GOAL, 0.06),
    ],
)
def test_bounds_hold_the_truth_of_a_fine_grid(action, criterion, width):
    assert_holds(line(action, **criterion), width)


def test_the_engine_s_own_cells_are_tight():
    result = assert_holds(line(cells=None, steps=3, **GOAL), 0.01)
    edges = result.policy.axes[1]["edges"]
    assert {-1, 0.8, np.nextafter(1.2, 2)} <= set(edges)


def test_a_cell_that_a_set_cuts_takes_both_cases():
    result = assert_holds(line(cells=27, steps=2, **GOAL), 0.3)
    inside, outside = result.decisions.decide([{"x": 0.81}, {"x": 0.79}])
    assert inside.value == outside.value and inside.value.upper == 1 > inside.value.lower


@pytest.mark.parametrize("steps", [{"steps": 3}, {}])
def test_a_supplied_rule_on_a_range(steps):
    problem = line(RANGE, **GOAL, **steps) | {
        "policy": {"rule": {"u": "clip(-0.2 * x, -0.5, 0.5)"}}
    }
    result = assert_holds(problem, 0.45, rule=-0.2 * POINTS)
    assert result.certificate.loss_lower_bound > 0.2
    estimate = result.decisions.decide([{"x": float(POINTS[150])}])[0].value.estimate
    assert estimate == pytest.approx(chances(problem, result, -0.2 * POINTS)[1][150], abs=0.03)


def test_a_supplied_rule_on_listed_actions():
    problem = line(steps=3) | {"policy": {"rule": {"u": "if(x < 0, 0.25, -0.25)"}}}
    assert_holds(problem, 0.3, rule=np.where(POINTS < 0, 0.25, -0.25))


def test_an_error_of_the_model_counts_across_the_range_s_end():
    assert_holds(changed(line(steps=2), model_error=0.1), 0.2, shifts=(-0.1, 0.1))
    sure = changed(line(steps=1), noise=[], model_error=0.1, next={"x": "x + 1"})
    found = verified(sure).decisions.decide([{"x": x} for x in (0.8, 0.96, 1.06, 1.2)])
    assert [(round(d.value.lower), round(d.value.upper)) for d in found] == [
        (1, 1),
        (0, 1),
        (0, 1),
        (0, 0),
    ]


def test_noise_from_samples():
    draws = np.random.default_rng(0).normal(0, 0.4, 5000).tolist()
    problem = changed(line(steps=3, **GOAL), noise=[{"name": "w"}], data={"columns": {"w": draws}})
    assert_holds(problem, 0.2)


def test_equations_fitted_to_a_log_that_leaves_the_range():
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-2, 2, 5000), rng.uniform(-0.5, 0.5, 5000)
    after = 1.1 * x + u + rng.normal(0, 0.4, 5000)
    noise = line()["model"]["noise"][0] | {"tail": {"subgaussian": 0.4}}
    fitted = {
        "noise": [noise],
        "next": {"x": "a * x + u + w"},
        "unknowns": [{"name": "a", "min": 0, "max": 2}],
    }

    def with_log(after):
        columns = {"x": x.tolist(), "u": u.tolist(), "next_x": after.tolist()}
        return changed(line(steps=3), data={"columns": columns}, **fitted)

    assert_holds(with_log(after), 0.15)
    assert "saturation hides the noise" in refusal(with_log(after.clip(-2, 2)))


def test_a_discrete_state_that_stops_beside_a_continuous_one():
    """A clock that runs out is a limit on steps."""
    problem = line(steps=5, **GOAL)
    problem["model"]["state"].append({"name": "t", "min": 0, "max": 2, "integer": True})
    problem["model"]["next"]["t"] = "t + 1"
    timed = verified(problem).decisions.decide([{"x": 0.1, "t": 0}])[0].value
    limited = line(steps=2, **GOAL)
    truth = np.interp(0.1, POINTS, chances(limited, verified(limited))[0])
    assert timed.lower <= truth <= timed.upper < timed.lower + 0.12


@pytest.mark.parametrize("action", [LEVELS, RANGE])
def test_total_cost_until_the_range_is_left_or_a_set_is_met(action):
    problem = changed(line(action), cost="1 + u^2", terminal="abs(x) <= 0.2")
    result = verified(problem | {"criterion": {"type": "total"}})
    taken, lower, upper, _ = decided(result)
    going, levels = abs(POINTS) > 0.2, np.linspace(-0.5, 0.5, action.get("points", 21))
    kernels, best = np.array([kernel(u) for u in levels]), np.zeros(POINTS.size)
    for _ in range(40):
        best = going * (1 + levels[:, None] ** 2 + kernels @ best).min(axis=0)
    own = np.linalg.solve(
        np.eye(going.size) - going[:, None] * kernel(taken), going * (1 + taken**2)
    )
    assert (lower <= best + 1e-3).all() and (own <= upper + 1e-3).all()
    assert (upper - lower).mean() < 0.3


def test_a_target_refines_the_cells(monkeypatch):
    monkeypatch.setitem(plain_sizes.CELLS, 1, 200)
    loose = verified(line(cells=None, steps=2)).certificate
    tight = verified(
        line(cells=None, steps=2) | {"target_loss": 0.8 * loose.loss_bound}
    ).certificate
    assert tight.target == "met"


@pytest.mark.parametrize("action", [LEVELS, RANGE])
def test_a_supplied_rule_may_read_the_step(action):
    problem = line(action, steps=2) | {"policy": {"rule": {"u": "0.5 * step"}}}
    _, lower, upper, _ = decided(result := verified(problem), 1)
    assert (decided(result, 0)[0] == 0).all() and (decided(result, 1)[0] == 0.5).all()
    truth = kernel(0.5).sum(axis=1)
    assert (lower <= truth).all() and (truth <= upper).all()


def slow_walk(cells):
    """It takes about 30 steps, in each of which plain cells lose their width."""
    state = {"name": "x", "min": -2, "max": 2, "cells": cells, "outside": "saturate"}
    moves = {"next": {"x": "x + 0.1 + 0.1 * w"}, "cost": "1", "terminal": "x >= 1.5"}
    problem = changed(line(), state=[state], action=[], **moves)
    return problem | {"criterion": {"type": "total"}, "start": [{"x": -1.5}]}


def test_a_shape_tightens_a_long_run_s_total():
    """By renewal theory, the mean is the distance plus the mean overshoot, over the mean step."""
    result = verified(slow_walk(200))
    value, truth = result.certificate.value, (3 + (0.1**2 + 0.04**2) / 0.2) / 0.1
    assert "witness/shape.npy" in result.files
    assert value.lower <= truth <= value.upper < value.lower + 1.5


def test_a_proof_for_one_shape_does_not_pass_for_another():
    result = verified(slow_walk(100))
    evidence = read(result.certificate.format, result.files)
    model, witness = build_whole(*evidence[1:4]), evidence.witness
    with pytest.raises(WitnessError, match="exceeds"):
        check_any(model, replace(witness, shape=Shape(0.9 * witness.shape.nodes)))


def test_few_cells_still_get_fine_posts_where_the_noise_scales_with_the_state():
    """The input is too dear to use, so the truth is that of a chain on a fine grid."""
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": 0, "max": 2, "outside": "stop", "cells": 40}],
        "action": [{"name": "u", "min": 0, "max": 0.01}],
        "noise": [{"name": "w", "distribution": {"name": "norm", "scale": 0.1}}],
        "next": {"x": "x + 0.2 + u + (1 + x) * w"},
        "cost": "1 + 1000 * u",
    }
    problem = {"criterion": {"type": "total"}, "model": model, "start": [{"x": 0.525}]}
    edges, x = np.linspace(0, 2, 1001), np.linspace(0.001, 1.999, 1000)[:, None]
    chain = np.diff(norm.cdf(edges, x + 0.2, 0.1 * (1 + x)))
    truth = np.linalg.solve(np.eye(1000) - chain, np.ones(1000))[262]
    value = verified(problem | {"sample_advice": False}).certificate.value
    assert value.lower <= truth <= value.upper < value.lower + 0.25 * truth
