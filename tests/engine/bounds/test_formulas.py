"""The Wasserstein formulas, by hand."""

import numpy as np
import pytest

from tests.engine.pipeline import changed, verified
from tests.engine.truth import Heater, bound_of, criterion, shop

RADIUS, COST_ERROR = 0.01, 0.002


def chain(discount, transitions=((0.6, 0.4), (0.3, 0.7)), **model):
    return {
        "criterion": criterion(discount),
        "model": {
            "type": "finite",
            "layout": "state-action-next",
            "transitions": [[list(row)] for row in transitions],
            "costs": [[0], [1]],
            "coordinates": [0, 2],
        }
        | (model or {"uncertainty": {"kernel_radius": RADIUS, "cost_error": COST_ERROR}}),
    }


@pytest.mark.parametrize("discount", [0.9, None])
def test_the_formulas_match_their_closed_forms(discount):
    result, beta = verified(chain(discount)), discount or 1
    horizon = 1 / (1 - discount) if discount else 1
    measured_slope = 0.5 / (1 - beta * 0.3)
    slope = (0.5 + COST_ERROR) / (1 - beta * (0.3 + RADIUS))
    measured, regular = bound_of(result, "measured"), bound_of(result, "regular")
    assert measured.loss_bound == pytest.approx(
        2 * horizon * (COST_ERROR + beta * measured_slope * RADIUS)
    )
    assert regular.loss_bound == pytest.approx(2 * horizon * (COST_ERROR + beta * slope * RADIUS))
    assert measured.terms["value_error"] == pytest.approx(measured.loss_bound / 2)
    assert bound_of(result, "trivial").loss_bound == pytest.approx((1 + 2 * COST_ERROR) * horizon)


@pytest.mark.parametrize(("discount", "factor"), [(0.9, 100), (None, 1 / 0.7)])
def test_a_learned_value_that_is_steeper_than_the_truth_costs_a_factor(discount, factor):
    flat = {"layout": "state-action-next", "transitions": [[[0.5, 0.5]]] * 2, "costs": [[0], [1]]}
    regular = bound_of(verified(chain(discount, reference=flat)), "regular")
    assert regular.loss_bound == pytest.approx(2 * factor * (discount or 1) * 0.5 * 0.4)


def test_the_average_formula_then_needs_a_minorization_constant():
    flat = {"layout": "state-action-next", "transitions": [[[0.5, 0.5]]] * 2, "costs": [[0], [0.1]]}
    result = verified(chain(None, ((0, 1), (1, 0)), reference=flat))
    assert "minorization constant is 0" in bound_of(result, "regular").reason


def test_the_formulas_need_a_contraction():
    result = verified(chain(0.999, ((1, 0), (0, 1))))
    assert "not below 1" in bound_of(result, "regular").reason
    assert bound_of(result, "measured").loss_bound is not None


def test_a_policy_that_is_not_greedy_pays_its_residual():
    problem = shop(3).problem([10**9] * 4, policy={"rule": {"u": "0"}})
    result = verified(problem)
    assert bound_of(result, "measured").loss_bound > result.certificate.loss_lower_bound > 30


def test_the_regular_bound_needs_the_same_actions_everywhere():
    result = verified(changed(shop(3).problem([50] * 4), allowed="x + u <= 3"))
    assert "differ between states" in bound_of(result, "regular").reason


@pytest.mark.parametrize(
    ("model", "why"),
    [
        ({"cost": "abs(x) + (x >= 0)"}, "cost can jump"),
        ({"next": {"x": "0.7 * floor(x) + u + w"}}, "next state can jump"),
        ({"next": {"x": "0.7 * x + u + round(w)"}}, "in 'w'"),
        ({"allowed": "u <= 0 or x < 0.11"}, "inside a cell"),
        ({"noise": [{"name": "w"}]}, "unbounded"),
    ],
)
def test_a_formula_that_does_not_apply_says_why(model, why):
    result = verified(changed(Heater().sampled(np.random.default_rng(0), 50, cells=20), **model))
    assert why in bound_of(result, "measured").reason
    bracket, trivial = (bound_of(result, method).loss_bound for method in ("bracket", "trivial"))
    assert result.certificate.loss_bound <= bracket < trivial


def test_the_constants_are_proved_in_the_weighted_metric():
    state = [
        {"name": n, "min": -1, "max": 1, "cells": 4, "weight": w} for n, w in (("x", 1), ("y", 4))
    ]
    problem = changed(
        Heater().sampled(np.random.default_rng(0), 50),
        state=state,
        next={"x": "0.5 * x + y + u", "y": "0.1 * x + 0.2 * y + 3 * w"},
        cost="2 * abs(x) + 12 * y + w",
    )
    terms = bound_of(verified(problem), "measured").terms
    assert terms["kernel_constant"] == pytest.approx(0.5 + 4 * 0.1)
    assert terms["cost_constant"] == pytest.approx(12 / 4)
    assert terms["cell_diameter"] == pytest.approx(0.5 + 4 * 0.5)
    distance = terms["noise_distance[w]"]
    assert terms["kernel_distance"] == pytest.approx(1.9 * 2.5 + 12 * distance)
    assert terms["cost_error"] == pytest.approx(3 * 2.5 + distance)
