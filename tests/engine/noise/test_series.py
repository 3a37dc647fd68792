"""Certificates from noise that drifts, is censored, is given several states, or is idle."""

import json
import sys

import numpy as np
import pytest
from scipy import stats

from benchmarks.evidence.free_heater import FreeHeater
from tests.engine.noise.series import SHOP, VALUES, Order, Regimes, sales, with_series
from tests.engine.pipeline import changed, refusal, verified
from tests.engine.truth import (
    assert_holds,
    bound_of,
    broken_claims,
    cost_of,
    criterion,
    integer,
    iterated_cost,
)
from wmdp_engine import ProblemError, certify
from wmdp_engine.choosing.recipes import choose
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.inputs import read_inputs
from wmdp_engine.parsing import parse_problem
from wmdp_engine.preflight import preflight
from wmdp_engine.trusted.documents.archive import RECIPE
from wmdp_engine.trusted.verify import verify

DEMAND = stats.binom.pmf(VALUES, 12, 0.35)


def judged(result, plant, slack=1e-9):
    optimum, achieved, cells = plant.truth(result.policy)
    return broken_claims(result, optimum, achieved, slack, cells)


def shop_truth(result):
    kernel, costs = SHOP.arrays(DEMAND)
    return (
        result,
        iterated_cost(kernel, costs, 0.9),
        cost_of(kernel, costs, result.policy.table, 0.9),
    )


@pytest.mark.parametrize("plant", [Regimes(), Regimes(1.5, 200), Regimes(0.8, None)])
def test_a_drift_holds_against_a_rival_who_sees_the_regime(plant):
    rng = np.random.default_rng(0)
    for n in (30, 1000, 40_000):
        result = verified(plant.problem(rng, n))
        assert not judged(result, plant)
    assert result.certificate.loss_bound < bound_of(result, "trivial").loss_bound / 5


def test_without_its_drift_the_same_series_gets_a_false_bound():
    plant = Regimes(1.5, 200)
    assert judged(certify(plant.problem(np.random.default_rng(0), 40_000, drift=None)), plant)


def test_an_order_under_a_drift_is_sound_and_near_the_true_loss():
    plant = Order()
    result = verified(plant.problem({"w": plant.draw(np.random.default_rng(1), 20_000)}, drift=0.2))
    optimum, achieved, _ = plant.truth(result.policy)
    assert not judged(result, plant)
    assert result.certificate.loss_bound < 10 * (achieved - optimum).max()


@pytest.mark.parametrize("drift", [None, 0.2])
@pytest.mark.parametrize("stocks", [(2, 4), (4, 8), (7, 12)])
def test_sales_that_sold_out_give_a_true_bound(stocks, drift):
    demands = np.random.default_rng(2).choice(13, 5000, p=DEMAND)
    problem = with_series(SHOP.problem([]), sales(demands, *stocks), censored="gone", drift=drift)
    assert_holds(*shop_truth(verified(problem)))


def test_sales_taken_for_demand_give_a_false_bound():
    demands = np.random.default_rng(2).choice(13, 5000, p=DEMAND)
    assert broken_claims(*shop_truth(certify(with_series(SHOP.problem([]), sales(demands, 2, 4)))))


def capped_order(cap, **noise):
    plant = Order((2.0, 2.0))
    demands = plant.draw(np.random.default_rng(3), 3000)
    columns = {"w": demands.clip(0, cap), "gone": (demands >= cap) * 1}
    return plant, plant.problem(columns, censored="gone", **noise)


def test_a_cap_above_the_order_costs_next_to_nothing():
    bounds = []
    for cap in (6, 2.45, 2.0):
        plant, problem = capped_order(cap)
        result = verified(problem)
        assert not judged(result, plant)
        bounds.append(result.certificate.loss_bound)
    assert bounds[1] < 1.3 * bounds[0] and bounds[2] > 20 * bounds[0]


def test_the_advice_says_when_more_of_the_same_data_cannot_help():
    advice = certify(capped_order(2.0)[1] | {"sample_advice": True}).certificate.sample_size
    assert advice.recommended is None and advice.floor > advice.target_loss
    assert "more of the same data cannot" in advice.reason and "typically at 2" in advice.reason
    advice = certify(capped_order(2.45)[1] | {"sample_advice": True}).certificate.sample_size
    assert advice.recommended > advice.current and "censored" not in advice.detail
    problem = capped_order(2.8, drift=0.2)[1] | {"sample_advice": True}
    reason = certify(problem).certificate.sample_size.reason
    assert "may drift by 0.2" in reason and "censored" not in reason


def test_the_tolerance_is_the_bound_that_each_drift_would_give():
    problem = Regimes(0).problem(np.random.default_rng(4), 2000, drift=None)
    certificate = certify(problem | {"sample_advice": True}).certificate
    assert [each.noise for each in certificate.tolerance] == ["w"] * 3
    for each in certificate.tolerance:
        noise = [problem["model"]["noise"][0] | {"drift": each.drift}]
        assert each.loss_bound == certify(changed(problem, noise=noise)).certificate.loss_bound
    assert not certify(problem).certificate.tolerance


def heater(**noise):
    plant, rng = FreeHeater(), np.random.default_rng(5)
    problem, w = plant.problem(100), plant.noise(rng, 2000)
    model = problem["model"]
    model["noise"] = [{"name": "w", "min": -20, "max": 20} | noise]
    columns = {"w": w, "z": w / 2 + rng.normal(0, 0.2, 2000), "k": 0 * w}
    model["data"] = {"columns": {name: column.tolist() for name, column in columns.items()}}
    return plant, problem


def test_a_constant_that_is_given_costs_nothing():
    plain, given = heater()[1], heater(given=["k"])[1]
    given["model"]["state"].append({"name": "k", "values": [0]})
    bounds = [verified(each).certificate.loss_bound for each in (plain, given)]
    assert bounds[1] == pytest.approx(bounds[0], rel=0.02)


def test_a_second_noise_costs_little_and_an_idle_one_nothing():
    plant, plain = heater()
    idle = changed(plain, noise=[*plain["model"]["noise"], {"name": "z", "min": -20, "max": 20}])
    joint = changed(idle, cost=plain["model"]["cost"] + " + 0 * z")
    results = [verified(each) for each in (plain, idle, joint)]
    assert not judged(results[2], plant, 3e-4)
    bounds = [each.certificate.loss_bound for each in results]
    assert bounds[1] == bounds[0] and bounds[2] < 2 * bounds[0]


@pytest.mark.parametrize("independent", [False, True])
def test_a_bundle_that_learned_its_idle_noise_verifies(independent, monkeypatch):
    problem = with_series(SHOP.problem([]), {"w": [1, 2, 5], "z": [0, 1, 1]})
    noise = [*problem["model"]["noise"], integer("z", 1)]
    monkeypatch.setattr(sys.modules[certify.__module__], "without_idle_noise", lambda each: each)
    result = verified(changed(problem, noise=noise, independent_noise=independent))
    assert any("z" in statement for statement in result.certificate.alpha_shares)


@pytest.mark.parametrize(("count", "top", "most"), [(3, 4, 1.3), (3, 1000, 2.5), (6, 4, 2.3)])
def test_many_dependent_noises_get_a_true_and_narrow_bracket(count, top, most):
    rng, names = np.random.default_rng(7), [f"w{at}" for at in range(count)]
    points = rng.integers(0, 25, (40, count)) / 6
    columns = dict(zip(names, points.T.tolist(), strict=True)) | {"n": [100] * 40}
    model = {
        "type": "dynamics",
        "state": [integer("x", 0)],
        "action": [integer("u", 4)],
        "noise": [{"name": name, "min": 0, "max": top} for name in names],
        "cost": f"min(abs(u - ({' + '.join(names)}) / {count}), 5)",
        "data": {"columns": columns, "repeats": "n"},
    }
    result = verified({"model": model, "criterion": criterion(0.0), "sample_advice": False})
    costs = np.abs(np.arange(5)[:, None] - points.mean(axis=1)).mean(axis=1)
    assert_holds(result, costs.min(keepdims=True), costs[result.policy.table])
    assert result.certificate.loss_bound < most


def shop_with_days(rng, n, **model):
    """The demand's law is given two states, which run through their six pairs."""
    laws = stats.binom.pmf(VALUES, 12, np.linspace(0.2, 0.6, 6)[:, None])
    half, third = np.arange(n) % 2, np.arange(n) % 3
    demands = (laws.cumsum(axis=1)[3 * half + third, :-1] < rng.random((n, 1))).sum(axis=1)
    problem = with_series(SHOP.problem([]), {"w": demands, "a": half, "b": third}, given=["b", "a"])
    own = problem["model"]
    moves = own["next"] | {"a": "1 - a", "b": "mod(b + 1, 3)"}
    states = [*own["state"], integer("a", 1), integer("b", 2)]
    return changed(problem, **{"state": states, "next": moves} | model), laws


def test_noise_given_two_states_has_a_law_for_each_pair():
    problem, laws = shop_with_days(np.random.default_rng(6), 30_000)
    result, kernel, costs = verified(problem), np.zeros((13, 6, 13, 13, 6)), np.zeros((13, 6, 13))
    for at, law in enumerate(laws):
        after = 3 * (1 - at // 3) + (at + 1) % 3
        kernel[:, at, :, :, after], costs[:, at] = SHOP.arrays(law)
    kernel, costs = kernel.reshape(78, 13, 78), costs.reshape(78, 13)
    achieved = cost_of(kernel, costs, result.policy.table, 0.9)
    assert_holds(result, iterated_cost(kernel, costs, 0.9), achieved)
    assert bound_of(result, "paired").loss_bound < bound_of(result, "bracket").loss_bound / 3
    assert json.loads(result.files[RECIPE])["calendar"] == ["a", "b"]


def test_a_calendar_that_the_noise_moves_fails_the_check():
    problem = shop_with_days(np.random.default_rng(6), 600)[0]
    problem["model"]["next"]["a"] = "w > 4"
    result = certify(problem)
    recipe = json.loads(result.files[RECIPE])
    assert recipe["calendar"] == ["b"]
    forged = result.files | {RECIPE: json.dumps(recipe | {"calendar": ["a", "b"]}).encode()}
    assert "'a' is no calendar" in verify(result.certificate, forged)[-1].detail


def recipe_of(problem):
    problem = parse_problem(problem).at()
    return choose(problem, read_inputs(problem, LocalSources()).tables)


@pytest.mark.parametrize("joint", [False, True])
def test_the_recipes_of_all_sizes_share_alpha_where_the_noise_may_decide_the_size(joint):
    spent = {}
    for n in np.geomspace(1, 1e12, 60).astype(int):
        columns = {"w": [0.5], "z": [0.5], "x": [0], "n": [int(n)]}
        noise = [{"name": name, "min": 0, "max": 1, "given": "x"} for name in "wz"[: 1 + joint]]
        problem = changed(SHOP.problem([]), noise=noise, next={"x": "w > 0.5"}, cost="w")
        recipe = recipe_of(changed(problem, data={"columns": columns, "repeats": "n"}))
        spent[recipe.model_dump_json()] = sum(recipe.shares.values())
    assert len(spent) > 1 and sum(spent.values()) <= 0.05


def test_episodes_that_a_set_ends_fix_no_size():
    problem = with_series(SHOP.problem([]), {"w": [1, 2], "run": [0, 1]})
    model = problem["model"]
    model["state"], model["data"]["episode"] = [model["state"][0] | {"outside": "saturate"}], "run"
    assert not recipe_of(problem).any_time
    assert recipe_of(problem | {"criterion": {"type": "probability", "avoid": "x == 0"}}).any_time


def test_a_plan_leaves_out_idle_noise_as_the_certificate_does():
    plain = changed(SHOP.problem([]), cost="abs(x - w)", next={"x": "u"}, data=None)
    plain |= {"task": "plan", "target_loss": 1.0}
    idle = changed(plain, noise=[*plain["model"]["noise"], {"name": "z", "given": "x"}])
    assert certify(plain).plan.recommended and certify(idle).plan == certify(plain).plan


W, Z = integer("w", 12), integer("z", 1)
UNKNOWN = {"unknowns": [{"name": "a", "min": 0, "max": 1}], "next": {"x": "a * x + w"}}


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"noise": [W | {"drift": 1}, Z], "cost": "w * z"}, "declare `independent_noise`"),
        ({"noise": [{"name": "w", "values": ["a", "b"], "drift": 1}]}, "have no order"),
        (
            {"noise": [{"name": "w", "distribution": {"name": "norm"}, "drift": 1}]},
            "speaks of data",
        ),
        ({"noise": [W | {"drift": 1}]} | UNKNOWN, "does not go with `unknowns`"),
        ({"noise": [W | {"censored": "z"}]} | UNKNOWN, "does not go with `unknowns`"),
        ({"noise": [W | {"censored": "z", "given": "x"}]}, "follows the censored 'w'"),
        ({"noise": [W | {"censored": "x"}]}, "names a variable"),
        ({"noise": [W | {"censored": "flag"}]}, "'flag' is 2, but must be one of 0, 1"),
        ({"noise": [W | {"given": ["x", "x"]}]}, "lists a variable twice"),
        ({"noise": [W | {"given": ["x", "u"]}]}, "must name a discrete state"),
    ],
)
def test_what_no_band_covers_is_refused(model, words):
    columns = {"w": [1, 2], "z": [0, 1], "x": [0, 0], "flag": [0, 2]}
    assert words in refusal(changed(with_series(SHOP.problem([]), columns), **model))


def test_the_request_alone_shows_a_drift_that_no_band_covers():
    problem = with_series(SHOP.problem([]), {"w": [1]}, drift=1)
    both = changed(problem, noise=[*problem["model"]["noise"], {"name": "z"}])
    assert preflight(parse_problem(both)).cells == 13
    with pytest.raises(ProblemError, match="declare `independent_noise`"):
        preflight(parse_problem(changed(both, cost="min(w * z, 1)")))


@pytest.mark.parametrize("integer", [False, True])
def test_an_order_from_a_forecast_is_sound_and_tight(integer):
    ratios = np.random.default_rng(7).normal(1, 0.2, 1000)
    model = {
        "type": "dynamics",
        "state": [{"name": "forecast", "min": 0, "max": 100}],
        "action": [{"name": "order", "min": 0, "max": 200, "integer": integer}],
        "noise": [{"name": "w", "min": 0, "max": 6}],
        "cost": "max(order - forecast * w, 3 * (forecast * w - order))",
    }
    problem = {"criterion": {"type": "horizon", "steps": 1}, "model": model, "sample_advice": False}
    sold = {"w": ratios.clip(0, 1.35), "gone": (ratios >= 1.35) * 1}
    result = verified(with_series(problem | {"start": [{"forecast": 40}]}, sold, censored="gone"))
    order = result.policy.act({"forecast": 40})["order"]
    z = np.array([(order - 40) / 8, stats.norm.ppf(0.75)])
    achieved, least = 8 * (z + 4 * (stats.norm.pdf(z) - z * stats.norm.sf(z)))
    assert order == pytest.approx(40 * np.quantile(ratios, 0.75), abs=0.6 if integer else 0.25)
    assert achieved - least <= result.certificate.loss_bound <= 0.045 * least
    assert 0 < result.certificate.value.lower <= least


def test_a_state_that_is_no_calendar_pays_for_any_stopping_time():
    on_course = shop_with_days(np.random.default_rng(6), 3000)[0]
    moved = changed(on_course, next=on_course["model"]["next"] | {"a": "1 - a + 0 * w"})
    fixed, stopped = (certify(each).certificate for each in (on_course, moved))
    assert stopped.loss_bound > 1.4 * fixed.loss_bound
    declared = [{each.name for each in c.assumptions} for c in (fixed, stopped)]
    assert declared[0] - declared[1] == {"fixed_sample_size"}
