import math

import numpy as np
import pytest
from scipy import integrate, stats

from tests.engine.pipeline import changed, refusal
from tests.engine.truth import Heater, integer, shop
from wmdp_engine import certify
from wmdp_engine.planning import radii
from wmdp_engine.trusted.documents.parts import NoiseVariable

LOG = {"type": "transitions", "lipschitz": {"cost": 1, "kernel": 0.7}}


def plan_of(problem, target, **extra):
    return certify(
        changed(problem, data=None) | {"task": "plan", "target_loss": target} | extra
    ).plan


def test_a_plan_for_noise_inverts_the_regular_bound():
    plan = plan_of(Heater().problem(), 0.1, looks=2)
    factor = 2 * 0.8 / (1 - 0.8 * 0.7) / 0.2
    assert plan.kind == "guarantee" and plan.current == 0
    assert plan.recommended == math.ceil((factor * (0.5 + math.sqrt(math.log(40) / 2)) / 0.1) ** 2)
    assert plan.curve[-1].loss_bound <= 0.1 < plan.curve[-2].loss_bound


@pytest.mark.parametrize(
    ("declared", "law"),
    [
        ({"min": 0, "max": 1}, stats.bernoulli(0.5)),
        ({"tail": {"subgaussian": 1}}, stats.norm()),
        ({"tail": {"moment": 2, "bound": 3}}, stats.t(3)),
        ({"tail": {"moment": 1.5, "bound": 4}}, stats.pareto(2)),
    ],
)
def test_a_radius_holds_the_true_distance(declared, law):
    truth = law.ppf((np.arange(4000) + 0.5) / 4000)
    distances = [
        stats.wasserstein_distance(row, truth) for row in law.rvs((100, 50), random_state=0)
    ]
    radius = radii.line_radius(NoiseVariable(name="w", **declared), 50, 0.1)
    assert np.quantile(distances, 0.9) < radius < math.inf


@pytest.mark.parametrize("q", [1.5, 2, 4])
def test_the_moment_radius_matches_its_integral(q):
    def integrand(t):
        tail = min(1, 3 / t**q)
        return min(2 * tail, math.sqrt(tail / 200))

    bend = (3 * 800) ** (1 / q)
    mean = 2 * sum(integrate.quad(integrand, *ends)[0] for ends in ((1e-12, bend), (bend, np.inf)))
    expected = mean + 3 ** (1 / q) * math.sqrt(0.9 / 0.1 / 200) if q >= 2 else mean / 0.1
    noise = NoiseVariable(name="w", tail={"moment": q, "bound": 3})
    assert radii.line_radius(noise, 200, 0.1) == pytest.approx(expected, rel=1e-5)


def test_the_cube_radius_matches_its_sum():
    sums = (
        2.0**-top + sum(2.0**-k * min(2, 2 ** (1.5 * k) / 100) for k in range(1, top + 1)) / 2
        for top in range(20)
    )
    assert radii.cube_radius(10**4, 0.05, 3) == pytest.approx(
        min(sums) + math.sqrt(math.log(20) / 2e4)
    )


@pytest.mark.parametrize("declared", [{"min": -1, "max": 1}, {"tail": {"subgaussian": 0.5}}])
def test_axes_that_may_be_dependent_need_more(declared):
    problem = Heater().problem(
        noise=[{"name": n} | declared for n in "wz"], next={"x": "0.7 * x + u + w + z"}
    )
    apart, together = (
        plan_of(changed(problem, independent_noise=each), 0.5) for each in (True, False)
    )
    assert apart.recommended < together.recommended


def test_a_plan_for_a_log_picks_the_cheapest_grid():
    best = plan_of(Heater().problem(**LOG), 5)
    cells, draws = best.cells["x"], best.draws_per_pair
    assert best.recommended == 3 * cells * draws
    radius = 4 * (0.5 + math.sqrt(math.log(3 * cells / 0.05) / 2)) / math.sqrt(draws)
    loss = 2 * (4 / cells + 0.8 / 0.44 * (1.7 * 4 / cells + radius)) / 0.2**2
    assert loss == pytest.approx(5, rel=1e-4)
    for other in (cells * 4 // 5, cells * 5 // 4):
        assert plan_of(Heater().problem(other, **LOG), 5).recommended > best.recommended
    coarse = plan_of(Heater().problem(10, **LOG), 5)
    assert coarse.recommended is None and coarse.floor > 5 and "no amount of data" in coarse.reason


def test_an_average_cost_plan_for_a_log_needs_a_minorization():
    problem = Heater(None).problem(**LOG) | {"task": "plan", "target_loss": 5}
    assert "minorization" in refusal(problem)
    plan = plan_of(
        changed(problem, minorization={"constant": 0.5, "smallest_probability": 1e-6}), 5
    )
    assert 3 * plan.cells["x"] ** 2 * math.exp(-plan.draws_per_pair * 1e-6 / 8) <= 0.05


def test_discrete_states_have_a_plan_without_a_contraction():
    assert plan_of(changed(shop(3).problem([1] * 4), allowed="x + u <= 3"), 1).recommended > 1000
    model = {"state": [integer("x", 3)], "type": "transitions"}
    assert plan_of(Heater().problem(**model), 1).draws_per_pair > 1000


@pytest.mark.parametrize(
    ("model", "why"),
    [
        ({"next": {"x": "2 * x + u + w"}}, "not below 1"),
        ({"noise": [{"name": "w"}]}, "needs a range or a `tail`"),
        ({"unknowns": [{"name": "a", "min": 0, "max": 1}], "next": {"x": "a * x + w"}}, "excites"),
    ],
)
def test_a_plan_that_cannot_be_made_says_why(model, why):
    plan = plan_of(Heater().problem(**model), 1)
    assert plan.recommended is None and why in plan.reason


def test_declared_cells_put_a_floor_under_a_plan():
    plan = plan_of(Heater().problem(4), 0.1)
    assert plan.recommended is None
    assert plan.floor == pytest.approx(2 * (1 + 0.8 / 0.44 * 1.7) / 0.2**2)


def test_a_plan_covers_the_engines_bins_or_says_that_it_does_not():
    model = {"noise": [{"name": "w", "min": 0, "max": 1}], "next": {"x": "x"}, "cost": "u * w"}
    problem = changed(shop(1, discount=0.0).problem([1, 1]), **model)
    binned, spread = math.pi / 199, 0.5 + math.sqrt(math.log(20) / 2)
    covered, exact = (plan_of(problem, target) for target in (0.05, 0.02))
    assert covered.recommended == math.ceil((spread / (0.025 - binned)) ** 2)
    assert exact.recommended == math.ceil((spread / 0.01) ** 2)
    assert "bins" not in covered.detail and "cannot guarantee" in exact.detail


RANGE = [{"name": "u", "min": -0.5, "max": 0.5}]


@pytest.mark.parametrize("action", [RANGE, []])
def test_a_plan_is_the_same_for_a_range_of_actions_and_for_none(action):
    equations = {} if action else {"next": {"x": "0.7 * x + w"}, "cost": "abs(x)"}
    plan = plan_of(Heater().problem(action=action, **equations), 0.1)
    assert plan.recommended == plan_of(Heater().problem(), 0.1).recommended


@pytest.mark.parametrize(
    "problem",
    [
        Heater().problem(),
        Heater().problem(4000),
        Heater().problem(4000, action=RANGE),
        Heater().problem(state=[integer("x", 3)], action=RANGE, next={}, cost="x + abs(u - w)"),
    ],
)
def test_a_plan_does_not_promise_the_engines_policy_on_a_plant(problem):
    assert "the certificate has the last word" in plan_of(problem, 5).detail


def test_a_plan_takes_the_slopes_over_the_whole_range_of_an_action():
    def recommended(action):
        equation = {"x": "0.7 * x + (1 - 4 * u^2) * w"}
        return plan_of(Heater().problem(action=[action], next=equation), 0.1).recommended

    assert recommended(RANGE[0]) >= recommended({"name": "u", "values": [-0.5, 0, 0.5]}) > 1000


def test_an_angle_has_no_plan_since_its_next_value_jumps():
    state = [{"name": "x", "min": -2, "max": 2, "outside": "wrap"}]
    plan = plan_of(Heater().problem(state=state), 1)
    assert plan.recommended is None and "wraps" in plan.reason


def over(steps, problem, discount=1.0):
    return problem | {"criterion": {"type": "horizon", "steps": steps, "discount": discount}}


def test_a_plan_over_a_horizon_sums_its_steps_and_needs_no_contraction():
    equations = {"next": {"x": "2 * x + u + gain[step] * w"}, "constants": {"gain": [1, 3, 5]}}
    problem = over(3, Heater().problem(final_cost="4 * abs(x)", **equations), 0.5)
    # L_3 = 4, and each earlier slope is 1 + 0.5 * 2 * the next.
    factor = 2 * (0.5 * 6 * 1 + 0.25 * 5 * 3 + 0.125 * 4 * 5)
    expected = (factor * (0.5 + math.sqrt(math.log(20) / 2)) / 0.1) ** 2
    assert plan_of(problem, 0.1).recommended == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("model", [{}, {"cells": 10**5}, LOG])
def test_a_long_discounted_horizon_has_the_plan_of_no_horizon(model):
    problem = Heater().problem(**model)
    endless = plan_of(problem, 5).recommended
    assert plan_of(over(300, problem, 0.8), 5).recommended == pytest.approx(endless, rel=1e-6)
    timed = changed(problem, cost="abs(x) + 0.5 * u^2 + step")
    assert plan_of(over(500, timed, 0.8), 5).recommended == pytest.approx(endless, rel=1e-6)


def test_a_final_cost_has_a_grid_error_of_its_own():
    plan = plan_of(over(1, Heater().problem(4, final_reward="3 * x")), 0.1)
    assert plan.floor == pytest.approx(2 * (1 + 3 * 1.7 + 3))


def test_the_draws_of_a_plan_over_a_horizon_meet_its_curve():
    rng, plant, final = np.random.default_rng(0), shop(3, setup=1), 2.0 * np.arange(4)
    problem = over(4, changed(plant.problem([1] * 4), final_cost="2 * x"))
    worst = 0

    def backward(law, policy=None):
        (kernel, costs), value, chosen = plant.arrays(law), final, []
        for step in range(4):
            q = costs + kernel @ value
            chosen.append(q.argmin(1) if policy is None else policy[step])
            value = q[np.arange(4), chosen[-1]]
        return value, chosen

    for point in plan_of(problem, 20).curve:
        for law in rng.dirichlet(np.ones(4), 40):
            policy = backward(rng.multinomial(point.samples, law) / point.samples)[1]
            loss = (backward(law, policy)[0] - backward(law)[0]).max()
            assert loss <= point.loss_bound
            worst = max(worst, loss)
    assert worst > 0


@pytest.mark.parametrize(
    ("change", "model", "why"),
    [
        ({"criterion": {"type": "probability", "steps": 3}}, {}, "not for the probability"),
        ({"criterion": {"type": "total"}}, {"terminal": "x > 1"}, "not for the total"),
        ({}, {"terminal": "x > 1"}, "does not go with `terminal`"),
        ({"measures": {"far": {"of": "x > 1", "at_most": 0.1}}}, {}, "far: a plan cannot take"),
    ],
)
def test_a_plan_refuses_what_it_does_not_cover(change, model, why):
    assert why in refusal(Heater().problem(**model) | {"task": "plan", "target_loss": 1} | change)


def test_a_final_cost_that_jumps_has_no_plan():
    plan = plan_of(over(3, Heater().problem(final_cost="x > 0")), 1)
    assert plan.recommended is None and "at step 3" in plan.reason
