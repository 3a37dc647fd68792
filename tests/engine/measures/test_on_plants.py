"""x′ = 0.9x + u + w with Gaussian noise, whose means under linear rules have closed forms."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

from tests.engine.measures.limited import Truth
from tests.engine.pipeline import verified

DEVIATION, AVERAGE = 0.3, {"type": "average"}
MEASURES = {
    "effort": {"of": "u^2"},
    "cold": {"of": "x < -0.5"},
    "overshoot": {"of": "0.9 * x + u + w > 0.25"},
}


def plant(criterion, measures, cells=60, reach=3, **extra):
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": -reach, "max": reach, "cells": cells}],
        "action": [{"name": "u", "min": -2, "max": 2}],
        "noise": [{"name": "w", "distribution": {"name": "norm", "scale": DEVIATION}}],
        "next": {"x": "0.9 * x + u + w"},
        "reward": "-x^2",
    }
    problem = {"criterion": criterion, "model": model, "measures": measures, "sample_advice": False}
    return problem | {"start": [{"x": 0}]} | extra


def means_under(gains, weights):
    """Of u = −gain·x from x = 0, with these weights on the steps."""
    variance, means = 1e-30, []
    for gain in gains:
        later = (0.9 - gain) ** 2 * variance + DEVIATION**2
        means.append([gain**2 * variance, norm.sf(0.5 / variance**0.5), norm.sf(0.25 / later**0.5)])
        variance = later
    return dict(zip(MEASURES, np.average(means, 0, weights), strict=True))


@pytest.mark.parametrize(
    ("criterion", "rule", "gains", "weights"),
    [
        (AVERAGE, "-0.5 * x", [0.5] * 50, np.eye(50)[-1]),
        ({"type": "discounted", "discount": 0.7}, "-0.5 * x", [0.5] * 80, 0.7 ** np.arange(80)),
        ({"type": "horizon", "steps": 3}, "-0.3 * step * x", [0, 0.3, 0.6], None),
    ],
)
def test_the_intervals_hold_a_linear_rules_means(criterion, rule, gains, weights):
    found = verified(plant(criterion, MEASURES, 120, policy={"rule": {"u": rule}})).certificate
    for stated in found.measures:
        mean = means_under(gains, weights)[stated.name]
        # A jump costs the chance of its cell, its post's cell and its bin.
        slack = 0.02 if stated.name == "effort" else 0.08
        assert mean - slack < stated.lower <= mean <= stated.upper < mean + slack


def test_a_limit_on_effort_is_met_near_the_best_linear_rule():
    """Under a limit on E[u²] the best policy of all is linear."""

    def variance(gain):
        return DEVIATION**2 / (1 - (0.9 - gain) ** 2)

    best = variance(brentq(lambda gain: gain**2 * variance(gain) - 0.02, 0, 0.9))
    result = verified(plant(AVERAGE, {"effort": {"of": "u^2", "at_most": 0.02}}, 150))
    edges = np.linspace(-3, 3, 601)
    x = (edges[1:] + edges[:-1]) / 2
    u = np.array([result.policy.act({"x": each})["u"] for each in x])
    kernel = np.diff(norm.cdf(edges, (0.9 * x + u)[:, None], DEVIATION))
    truth, stay = Truth(kernel[:, None], AVERAGE), np.zeros(600, int)
    cost, effort = (truth.mean(each[:, None] ** 2, stay)[300] for each in (x, u))
    found = result.certificate
    assert found.measures[0].lower <= effort <= found.measures[0].upper <= 0.02
    assert found.value.lower <= -cost <= -best <= found.value.upper
    assert cost - best <= found.loss_bound <= 0.4 * best


def test_a_limit_over_a_horizon_is_met():
    """From x = 1, one step: u² ≤ 0.25 leaves E[x′²] = (0.9x − 0.5)² + 0.09."""
    problem = plant({"type": "horizon", "steps": 1}, {"effort": {"of": "u^2", "at_most": 0.25}})
    problem["model"] |= {"reward": "0", "final_cost": "x^2"}
    result = verified(problem | {"start": [{"x": 1}]})
    u, found = result.policy.act({"x": 1})["u"], result.certificate
    assert -0.5 <= u < -0.48 and found.limits.status == "met"
    assert (0.9 + u) ** 2 - 0.4**2 <= found.loss_bound < 0.1


def test_a_run_that_leaves_the_range_counts_as_nothing():
    """x′ = w, so each step ends the run with the same chance."""
    problem = plant({"type": "discounted", "discount": 0.8}, {"on": {"of": "1"}}, 40, 0.5)
    problem["model"]["state"][0]["outside"] = "stop"
    problem["model"]["next"] = {"x": "0 * u + w"}
    (found,) = verified(problem).certificate.measures
    share = 0.2 / (1 - 0.8 * (1 - 2 * norm.sf(0.5 / DEVIATION)))
    assert share - 0.05 < found.lower <= share <= found.upper < share + 0.05


@pytest.mark.parametrize("sign", [1, -1])
def test_a_jump_in_sampled_noise_costs_one_band_and_not_two(sign):
    problem = plant(AVERAGE, {"high": {"of": f"{sign} * (w > u + 0 * x)"}}, 10)
    problem["model"] |= {"noise": [{"name": "w", "min": 0, "max": 1}], "next": {"x": "0"}}
    problem["model"]["data"] = {"columns": {"w": np.linspace(0, 1, 2000).tolist()}}
    (found,) = verified(problem | {"policy": {"rule": {"u": "0.9"}}}).certificate.measures
    assert sign * 0.1 - 0.045 < found.lower <= sign * 0.1 <= found.upper < sign * 0.1 + 0.045
