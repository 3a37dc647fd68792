"""Inputs that a certificate once got wrong, each against its true value."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import stats

from tests.engine.pipeline import abstraction, changed, refusal, status_of, verified
from tests.engine.truth import (
    Heater,
    assert_holds,
    best_cost,
    bound_of,
    cost_of,
    criterion,
    integer,
    shop,
)
from wmdp_engine import certify
from wmdp_engine.choosing.resolution import RESOLUTION
from wmdp_engine.search.witness import search
from wmdp_engine.trusted.bounds.check import check
from wmdp_engine.trusted.bounds.formulas import FormulaWitness
from wmdp_engine.trusted.documents.parts import Variable
from wmdp_engine.trusted.documents.request import Criterion
from wmdp_engine.trusted.expressions import bind
from wmdp_engine.trusted.models.lipschitz import constants_of
from wmdp_engine.trusted.space.grid import Axis

ONE_STATE = {"state": [integer("s", 0)], "next": {"s": "0"}}
ON_OFF = {"action": [integer("u", 1)]}


def dynamics(discount=0.9, **model):
    return {
        "criterion": criterion(discount),
        "model": {"type": "dynamics"} | model,
        "sample_advice": False,
    }


@pytest.mark.parametrize(("step", "cost"), [("x - 2", "x"), ("x + 2", "1 - x")])
@pytest.mark.parametrize(
    ("state", "error"), [({}, 0.2), ({"values": [0, 0.2, 0.8, 1], "min": None, "max": None}, 0.2)]
)
def test_a_model_error_counts_at_the_end_of_a_range(step, cost, state, error):
    state = [{"name": "x", "min": 0, "max": 1} | state]
    result = verified(
        dynamics(**ON_OFF, state=state, next={"x": step}, cost=cost, model_error=error)
    )
    assert 1.8 <= result.decisions.upper.min() < 1.85


def test_a_log_within_its_model_error_of_a_range_end_may_have_saturated():
    log = {"columns": {"x": [0, 1, 1.95], "u": [0, 0, 0]}}
    problem = Heater().problem(4, model_error=0.1, data=log)
    assert "within `model_error` of the end" in refusal(problem)


def test_a_model_error_adds_only_the_integers_that_it_reaches():
    problem = shop(6).problem([90] * 7)
    exact, slight, whole = (
        verified(changed(problem, model_error=m)).certificate for m in (0, 1e-6, 1)
    )
    assert (
        slight.loss_bound == pytest.approx(exact.loss_bound, rel=1e-6) and slight.method == "paired"
    )
    assert whole.loss_bound > 2 * exact.loss_bound


@pytest.mark.parametrize("seed", range(12))
def test_no_plant_within_an_integer_model_error_beats_a_bound(seed):
    rng = np.random.default_rng(seed)
    plant = shop(3, setup=rng.integers(3), discount=(0.5, 0.9, None)[seed % 3])
    result = verified(changed(plant.problem([10**12] * 4), model_error=1.5))
    assert bound_of(result, "paired").loss_bound is not None
    modelled = plant.successors
    for _ in range(4):
        plant.successors = (modelled + rng.integers(-1, 2, modelled.shape)).clip(0, 3)
        kernel, costs = plant.arrays(np.full(4, 0.25))
        achieved = cost_of(kernel, costs, result.policy.table, plant.discount)
        assert_holds(result, best_cost(kernel, costs, plant.discount), achieved)


def test_an_error_in_what_the_noise_is_given_rules_pairing_out():
    noise = [integer("w", 1) | {"given": "s"}]
    data = {"columns": {"s": [0, 1], "w": [0, 1]}}
    problem = dynamics(
        **ON_OFF, state=[integer("s", 1)], next={"s": "s"}, noise=noise, cost="w", data=data
    )
    assert bound_of(verified(changed(problem, model_error=0.5)), "paired").loss_bound is not None
    assert "can change 's'" in bound_of(verified(changed(problem, model_error=1)), "paired").reason


@pytest.mark.parametrize("offset", [5e11, -5e11, 1e15, 1e40])
def test_a_constant_in_the_values_hides_no_loss(offset):
    noise = [integer(name, 299) for name in "vw"]
    data = {"columns": {"v": list(range(300)), "w": list(range(300))}}
    model = abstraction(
        dynamics(**ONE_STATE | ON_OFF, noise=noise, independent_noise=True, cost="u", data=data)
    )
    witness = search(model).witness
    witness.policy, witness.paired = np.ones(1, np.int64), None
    witness.formulas = FormulaWitness(np.full(1, offset))
    # Rows as far from 1 as rounding may leave them, each in the forger's favour.
    model.nominal.transitions.data += np.sign(offset) * np.array([1e-12, -1e-12])
    assert all(
        bound.loss_bound >= 10
        for bound in check(model, witness).bounds
        if bound.loss_bound is not None
    )


def test_cells_one_float_wide_lose_no_slope():
    problem = dynamics(
        **ON_OFF,
        state=[{"name": "x", "min": 1e15, "max": 1e15 + 100}],
        noise=[{"name": "w", "min": 0, "max": 100}],
        next={"x": "1e15 + u * w + (1 - u) * 45"},
        cost="x - 1e15",
        data={"columns": {"w": [10, 50, 30]}},
    )
    # The noise may well have a mean of 50, at which the chosen action loses 5 a step.
    assert bound_of(verified(problem), "measured").terms["measured_slope"] >= 1
    assert verified(problem).certificate.loss_bound >= 45


@pytest.mark.parametrize("low", [0.3, np.nextafter(0.3, 1), -0.3, 5e-324, 2.0**53 - 3, 2.0**53 - 2])
@pytest.mark.parametrize("seen", [0, 1])
def test_neighbouring_values_are_told_apart(low, seen):
    values = [float(low), float(np.nextafter(low, np.inf))]
    axis = Axis("x", np.array(values), np.array(values), values)
    assert axis.locate(np.array(values)).tolist() == [0, 1]
    noise, data = [{"name": "w", "values": values}], {"columns": {"w": [values[seen]] * 200}}
    problem = dynamics(**ONE_STATE | ON_OFF, noise=noise, cost=f"w >= {values[1]!r}", data=data)
    value = verified(problem).certificate.value
    assert value.lower <= 10 * seen <= value.upper < value.lower + 1


def law_problem(cost, **law):
    return dynamics(
        0.0, **ONE_STATE | ON_OFF, noise=[{"name": "w", "distribution": law}], cost=cost
    )


def test_a_law_that_scipy_gets_wrong_is_widened_and_declared():
    problem = law_problem("w <= 0.1", name="vonmises_line", kappa=50)
    (block,) = abstraction(problem).backups.noise.blocks
    (band,), ends = block.sets, block.bins["w"].hi
    for cut in ends[50:-50:20]:
        area = mpmath.quad(lambda x: mpmath.exp(50 * mpmath.cos(x)), [-mpmath.pi, -1, float(cut)])
        below = (ends <= cut).astype(float)[:, None]
        true = area / (2 * mpmath.pi * mpmath.besseli(0, 50))
        assert -band.upper(-below)[0] <= true <= band.upper(below)[0]
    assert status_of(verified(problem), "law_accuracy[w]") == "declared"


def test_a_law_that_was_tested_needs_no_assumption_of_accuracy():
    names = [
        each.name for each in certify(law_problem("w > 0", name="norm")).certificate.assumptions
    ]
    assert "known_law[w]" in names and "law_accuracy[w]" not in names


def test_a_support_that_rounds_inward_loses_no_mass():
    value = verified(
        law_problem("w - 1e15 > 0.25", name="uniform", loc=1e15, scale=0.3)
    ).certificate.value
    assert value.upper >= 1 - Fraction(1, 4) / Fraction(0.3)


@pytest.mark.parametrize("start", [[{"state": "ok"}], None])
@pytest.mark.parametrize(("offset", "penalty"), [(0, 1e6), (1e9, 0)])
def test_a_poor_policy_is_not_called_optimal(start, offset, penalty):
    model = {
        "type": "finite",
        "states": ["ok", "failed"],
        "actions": ["cheap", "dear"],
        "layout": "state-action-next",
        "transitions": [[[1, 0]] * 2, [[0, 1]] * 2],
        "costs": (offset + np.array([[1, 1.5], [1 + penalty] * 2])).tolist(),
        "uncertainty": {"cost_error": 1e-6},
    }
    dear = {"policy": {"rule": {"action": "'dear'"}}, "start": start}
    certificate = certify({"criterion": criterion(0.999), "model": model} | dear).certificate
    assert certificate.loss_bound >= 500 and "optimal" not in certificate.summary


def test_a_rare_failure_is_not_rounding():
    model = {
        "type": "finite",
        "layout": "state-action-next",
        "transitions": [[[1 - p, p] for p in (1e-8, 1.5e-8)], [[0, 1]] * 2],
        "costs": [[0, 0], [1e6, 1e6]],
        "uncertainty": {"cost_error": 1e-9},
    }
    risky = {"policy": {"rule": {"action": "1"}}, "start": [{"state": 0}]}
    certificate = certify({"criterion": criterion(0.9), "model": model} | risky).certificate
    assert certificate.loss_bound >= 0.45 and "optimal" not in certificate.summary


def fitted(noise, draws, seed=0):
    rng = np.random.default_rng(seed)
    x, u = rng.uniform(-1, 1, 500), rng.choice([0.0, 1.0], 500)
    after = 0.5 * x - 0.5 * u + draws.rvs(500, rng)
    return dynamics(
        **ON_OFF,
        state=[{"name": "x", "min": -4, "max": 4, "cells": 4}],
        noise=[{"name": "w"} | noise],
        unknowns=[{"name": "a", "min": 0, "max": 1}, {"name": "b", "min": -2, "max": 2}],
        next={"x": "a * x + b * u + w"},
        cost="abs(x)",
        data={"columns": {"x": x.tolist(), "u": u.tolist(), "next_x": after.tolist()}},
    )


NORMAL = {"distribution": {"name": "norm", "scale": 0.1}, "min": -2, "max": 2}


@pytest.mark.parametrize(
    ("noise", "draws", "doubt"),
    [
        ({"tail": {"subgaussian": 0.01}}, stats.norm(0, 0.3), "noise_tail[w]"),
        ({"tail": {"subgaussian": 0.25}}, stats.norm(0, 0.3), "noise_tail[w]"),
        ({"tail": {"subgaussian": 0.3}}, stats.norm(0.2, 0.3), "zero_mean[w]"),
        ({"min": -1, "max": 1}, stats.uniform(0.5, 0.4), "zero_mean[w]"),
        (NORMAL | {"tail": {"subgaussian": 0.3}}, stats.norm(0, 0.3), "known_law[w]"),
        (
            NORMAL | {"tail": {"subgaussian": 0.6}, "radius": 1e-3},
            stats.beta(0.05, 0.05, -0.6, 1.2),
            "known_law[w]",
        ),
    ],
)
def test_residuals_are_tested_against_what_was_declared(noise, draws, doubt):
    result = certify(fitted(noise, draws))
    assert status_of(result, doubt) == result.certificate.verdict == "doubted"


@pytest.mark.parametrize("known", [{}, NORMAL])
def test_residuals_that_are_as_declared_are_seldom_doubted(known):
    noise = known | {"tail": {"subgaussian": 0.1}}
    verdicts = [
        certify(fitted(noise, stats.norm(0, 0.1), seed)).certificate.verdict for seed in range(25)
    ]
    assert verdicts.count("doubted") <= 1


def test_the_sample_size_is_declared_independent_of_the_noise():
    assumptions = certify(shop(3).problem([5] * 4)).certificate.assumptions
    (detail,) = [each.detail for each in assumptions if each.name == "fixed_sample_size"]
    assert "did not depend on the noise" in detail


@pytest.mark.parametrize("given", [None, "day"])
@pytest.mark.parametrize("target", [0.5, 150])
def test_the_planned_draws_give_the_engines_own_policy_the_planned_loss(given, target):
    problem = dynamics(
        0.5,
        state=[integer("day", 1)],
        action=[{"name": "u", "min": 0, "max": 1, "points": 21}],
        noise=[{"name": "d", "min": 0, "max": 200, "given": given}],
        next={"day": "1 - day"},
        cost="max(9 * (d - u), u - d)",
    )
    plan = certify(problem | {"task": "plan", "target_loss": target}).plan
    assert ("cannot guarantee" in plan.detail) == bool(target < 1 or given)
    d = (np.arange(100) + 0.5) / 100
    counts = np.random.default_rng(0).multinomial(plan.recommended // 2 + 1, np.full(100, 0.01), 2)
    columns = {"d": [*d.tolist()] * 2, "day": [0] * 100 + [1] * 100, "n": counts.ravel().tolist()}
    u = certify(changed(problem, data={"columns": columns, "repeats": "n"})).policy.act({"day": 0})[
        "u"
    ]
    assert 2 * (np.maximum(9 * (d - u), u - d).mean() - 0.45) <= target


def test_an_unknown_criterion_gets_no_number():
    with pytest.raises(ValueError, match="no bound is known"):
        _ = Criterion.model_construct(type="risk_averse").meaning


def test_a_list_that_steps_between_two_pieces_has_a_slope():
    # The range is cut into pieces whose first edge lies between 15,625 and 15,626.
    problem = dynamics(
        0.8,
        **ONE_STATE | ON_OFF,
        noise=[integer("w", 10**6 + 1)],
        constants={"fine": [0, 1]},
        cost="if(u, fine[clip(w - 15625, 0, 1)], 0.3)",
        data={"columns": {"w": [0] * 8 + [10**6] * 2}},
    )
    # The fine may well be due 4 times in 10, at which the chosen action loses 0.1 a step.
    assert verified(problem).certificate.loss_bound >= 0.5


@pytest.mark.parametrize("pieces", [2, 3, 8, 64])
@pytest.mark.parametrize("values", [{"min": 0, "max": 4, "integer": True}, {"values": [0, 2, 4]}])
def test_no_resolution_hides_the_slope_of_a_list(pieces, values):
    resolution = RESOLUTION.model_copy(update={"difference_boxes": 1, "slope_pieces": pieces})
    fee = bind("fee[x]", "", {"x": None}, {"fee": [0.0, 0.0, 8.0, 8.0, 8.0]})
    assert constants_of(fee, [Variable(name="x", **values)], "x", resolution)["x"] >= 4


@pytest.mark.parametrize("coordinates", [[0, 1e99], [[0, 0], [6e98, 4e98]]])
def test_a_slope_too_small_for_a_float_is_not_lost(coordinates):
    model = {
        "type": "finite",
        "layout": "state-action-next",
        "transitions": [[[1, 0]], [[1, 0]]],
        "costs": [[0], [1e-240]],
        "coordinates": coordinates,
        "uncertainty": {"kernel_radius": 5e98},
    }
    # Half of each row may move to the dear state.
    assert verified({"criterion": criterion(0.5), "model": model}).decisions.upper[0] >= 0.5e-240
