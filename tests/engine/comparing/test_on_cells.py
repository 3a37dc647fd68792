"""The improvement on discrete states, against exact evaluation of both policies."""

import json
import math

import numpy as np
import pytest

from tests.engine.ending.tiny import Tiny
from tests.engine.horizons import actions_of, horizon, induction
from tests.engine.pipeline import changed, refusal, verified
from tests.engine.plants.cases import SEEDS
from tests.engine.truth import Lookup, cost_of, integer, shop
from wmdp_engine.formats.sources import LocalSources

CRITERIA = {
    "discounted": {"type": "discounted", "discount": 0.8},
    "average": {"type": "average"},
    "horizon": horizon(4, discount=0.9),
}


def table(actions, state="x", action="u"):
    return {
        "table": {"columns": {state: list(range(len(actions))), action: list(map(int, actions))}}
    }


def value(criterion, kernel, costs, policy):
    """From step 0. A horizon's policy may have a row for each step."""
    if steps := criterion.get("steps"):
        taken = np.broadcast_to(policy, (steps, len(costs)))
        final = np.zeros(len(costs))
        return induction([kernel] * steps, [costs] * steps, final, criterion["discount"], taken)[0]
    return cost_of(kernel, costs, policy.ravel(), criterion.get("discount"))


def saved_by(result, criterion, kernel, costs, baseline, name="u"):
    ours = value(criterion, kernel, costs, actions_of(result, name).reshape(-1, len(costs)))
    return value(criterion, kernel, costs, baseline) - ours


def assert_within(result, saved, slack=1e-9):
    stated = result.certificate.improvement
    assert stated.lower - slack <= np.min(saved) and np.max(saved) <= stated.upper + slack
    return stated


def as_log(problem, kernel, costs, rng):
    counts = np.array([rng.multinomial(3000, row) for row in kernel.reshape(-1, len(kernel))])
    x, u, y = np.nonzero(counts.reshape(kernel.shape))
    columns = {"x": x, "u": u, "next_x": y, "n": counts[counts > 0]}
    model = {key: problem["model"][key] for key in ("state", "action")} | {
        "type": "transitions",
        "constants": {"pay": costs.tolist()},
        "cost": "pay[x][u]",
        "data": {"columns": {n: each.tolist() for n, each in columns.items()}, "repeats": "n"},
    }
    return problem | {"model": model}


def as_finite(kernel, costs):
    return {"transitions": kernel.tolist(), "layout": "state-action-next", "costs": costs.tolist()}


@pytest.mark.parametrize("seed", range(3 * len(SEEDS)))
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("kind", ["equations", "log", "finite", "reference"])
def test_the_interval_holds_the_true_saving(kind, criterion, seed):
    rng, goal = np.random.default_rng([seed, len(kind)]), CRITERIA[criterion]
    plant, law = Lookup.random(rng, None, 4, 3), rng.dirichlet(np.full(3, 4))
    (kernel, costs), (baseline, own) = plant.arrays(law), rng.integers(3, size=(2, 4))
    problem = plant.problem(1 + rng.multinomial(2000, law), confidence=0.9999) | {"criterion": goal}
    state, action = ("x", "u") if kind in ("equations", "log") else ("state", "action")
    if kind == "log":
        problem = as_log(problem, kernel, costs, rng)
    elif kind == "finite":
        problem["model"] = {"type": "finite"} | as_finite(kernel, costs)
    elif kind == "reference":
        rough = as_finite(*plant.arrays(np.full(3, 1 / 3)))
        problem["model"] = {"type": "finite", "reference": as_finite(kernel, costs)} | rough
    problem["baseline"], starts = table(baseline, state, action), np.eye(4)
    if seed % 3 == 1:
        problem |= {"policy": table(own, state, action), "start": [{state: 2}]}
        starts = starts[2]
    elif seed % 3 == 2:
        problem |= {"start": [{state: 0}, {state: 3}], "start_weights": [0.25, 0.75]}
        starts = np.array([0.25, 0, 0, 0.75])
    result = verified(problem)
    saved = starts @ saved_by(result, goal, kernel, costs, baseline, action)
    stated = assert_within(result, saved, 1e-7)
    if kind in ("finite", "reference") and criterion != "average":
        assert (stated.lower, stated.upper) == pytest.approx((saved.min(), saved.max()), abs=1e-5)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_same_noise_beats_two_brackets(criterion):
    plant, law, goal = shop(6), np.array([1, 2, 4, 6, 4, 2, 1]) / 20, CRITERIA[criterion]
    rule, start = {"rule": {"u": "max(3 - x, 0)"}}, [{"x": 0}]
    problem = plant.problem(1000 * law, start=start) | {"criterion": goal}
    result, alone = verified(problem | {"baseline": rule}), verified(problem | {"policy": rule})
    saved = saved_by(result, goal, *plant.arrays(law), np.maximum(3 - np.arange(7), 0))[0]
    stated = assert_within(result, saved)
    assert stated.estimate == pytest.approx(saved, rel=1e-4)
    apart = 2 * alone.certificate.value.estimate - alone.certificate.value.upper
    assert stated.lower > max(apart - result.certificate.value.upper, 0)
    assert "saves at least" in result.certificate.summary


def test_rewards_give_the_same_improvement_and_a_worse_policy_a_negative_one():
    good, poor = ({"rule": {"u": f"max({level} - x, 0)"}} for level in (4, 1))
    problem = shop(6).problem([50, 100, 200, 300, 200, 100, 50], policy=poor, baseline=good)
    rewarded = changed(problem, cost=None, reward=f"-{problem['model']['cost']}")
    first, second = (verified(each).certificate for each in (problem, rewarded))
    assert first.improvement.upper < 0 and "worse than the baseline" in first.summary
    assert second.improvement.model_dump() == pytest.approx(first.improvement.model_dump())


def test_a_policy_under_a_limit_may_cost_more_than_a_baseline_that_breaks_it():
    plant, law = shop(6), np.array([1, 2, 4, 6, 4, 2, 1]) / 20
    limit = {"held": {"of": "x + u", "at_most": 2.5}}
    baseline, start = np.maximum(4 - np.arange(7), 0), [{"x": 0}]
    result = verified(
        plant.problem(4000 * law, measures=limit, baseline=table(baseline), start=start)
    )
    goal = {"type": "discounted", "discount": 0.9}
    stated = assert_within(result, saved_by(result, goal, *plant.arrays(law), baseline)[0])
    assert result.certificate.limits.status == "met"
    assert stated.upper < -result.certificate.loss_bound


def test_a_log_shows_a_saving_in_one_state_and_none_on_the_same_policy():
    rng = np.random.default_rng(0)
    kernel, costs = shop(6).arrays(np.array([1, 2, 4, 6, 4, 2, 1]) / 20)
    ours = np.maximum(4 - np.arange(7), 0)
    theirs = np.where(np.arange(7) == 4, 1, ours)
    problem = shop(6).problem([1] * 7, policy=table(ours), baseline=table(theirs), start=[{"x": 0}])
    result = verified(as_log(problem, kernel, costs, rng))
    stated = assert_within(result, saved_by(result, problem["criterion"], kernel, costs, theirs)[0])
    assert stated.lower > 0
    same = verified(as_log(problem | {"baseline": table(ours)}, kernel, costs, rng)).certificate
    assert (same.improvement.lower, same.improvement.upper) == (0, 0)


def test_an_earlier_certificate_is_a_baseline(tmp_path):
    plant, law = shop(6), np.array([1, 1, 1, 2, 4, 6, 5]) / 20
    earlier = verified(plant.problem([50, 60, 40, 20, 10, 10, 10])).policy
    (tmp_path / "old.json").write_text(json.dumps(earlier.to_dict()))
    problem = plant.problem(2000 * law, baseline={"certificate": "old.json"})
    result = verified(problem, LocalSources(tmp_path))
    saved = saved_by(result, problem["criterion"], *plant.arrays(law), earlier.table)
    assert assert_within(result, saved).lower > 0


@pytest.mark.parametrize("seed", range(6 * len(SEEDS)))
def test_a_probability_with_no_limit_on_steps(seed):
    rng = np.random.default_rng(seed)
    tiny = Tiny.random(rng)
    baseline = [rng.choice(np.flatnonzero(row.any(axis=1))) for row in tiny.eighths[:4]]
    goal = {"type": "probability", "reach": [4], "avoid": [5], "minimize": bool(seed % 2)}
    problem = {"model": {"type": "finite"} | tiny.model(paid=False), "criterion": goal}
    start = [{"state": seed % 4}]
    result = verified(problem | {"baseline": table(baseline, "state", "action"), "start": start})
    ours, theirs = (tiny.chance(p, 4)[seed % 4] for p in (result.policy.table, baseline))
    saved = float(theirs - ours if seed % 2 else ours - theirs)
    stated = assert_within(result, saved)
    assert stated.upper - stated.lower < 1e-6


@pytest.mark.parametrize("seed", range(12 * len(SEEDS)))
def test_total_cost_or_the_reason_why_not(seed):
    rng = np.random.default_rng(seed)
    tiny = Tiny.random(rng, costs=(1, 2, 5))
    baseline = [rng.choice(np.flatnonzero(row.any(axis=1))) for row in tiny.eighths[:4]]
    problem = {
        "model": {"type": "finite", "terminal": [4, 5]} | tiny.model(),
        "criterion": {"type": "total"},
        "baseline": table(baseline, "state", "action"),
        "start": [{"state": 0}],
    }
    if (theirs := tiny.total(baseline)[0]) == math.inf:
        place = "model" if tiny.best_total()[0] == math.inf else "baseline: under the baseline"
        assert refusal(problem).startswith(place)
        return
    result = verified(problem)
    stated = assert_within(result, float(theirs - tiny.total(result.policy.table)[0]))
    assert stated.upper - stated.lower < 1e-5


@pytest.mark.parametrize(
    "goal",
    [
        {"type": "total"},
        {"type": "discounted", "discount": 0.9},
        {"type": "probability", "reach": "x == 0", "steps": 6},
        {"type": "probability", "reach": "x == 0", "avoid": "x == 6"},
    ],
)
def test_equations_whose_runs_stop(goal):
    """A walk down to 0, in which effort turns a standstill into a step."""
    law, chance = np.array([0.2, 0.3, 0.5]), goal["type"] == "probability"
    model = {
        "type": "dynamics",
        "state": [integer("x", 6) | {"outside": "saturate"}],
        "action": [integer("u", 1)],
        "noise": [integer("w", 2)],
        "next": {"x": "x + (w == 0) - (w == 2) - u * (w == 1)"},
        "data": {"columns": {"w": [0, 1, 2], "n": [800, 1200, 2000]}, "repeats": "n"},
    } | ({} if chance else {"cost": "1 + 0.2 * u", "terminal": "x == 0"})
    problem = {"model": model, "criterion": goal, "start": [{"x": 3}], "sample_advice": False}
    result = verified(problem | {"baseline": {"rule": {"u": "0"}}})
    x, u, w = np.ogrid[:7, :2, :3]
    successors = np.clip(x + (w == 0) - (w == 2) - u * (w == 1), 0, 6)
    kernel, costs = Lookup(successors, (1 + 0.2 * u + 0 * (x + w)) * (not chance), None).arrays(law)
    if chance:  # each step pays the chance that it reaches the goal
        costs = -kernel[:, :, 0]
    steps, ended = goal.get("steps", 2000), np.isin(range(7), [0, 6] if "avoid" in goal else [0])
    ours, theirs = (
        induction(
            [kernel] * steps,
            [costs] * steps,
            np.zeros(7),
            goal.get("discount", 1),
            np.broadcast_to(taken, (steps, 7)),
            ended,
        )[0, 3]
        for taken in (actions_of(result, "u").reshape(-1, 7), 0)
    )
    assert assert_within(result, theirs - ours).lower > 0.5 * (theirs - ours)


@pytest.mark.parametrize(
    ("baseline", "words"),
    [
        ({"rule": {"u": "6"}}, "baseline: it may choose (x = 1; u = 6), which is not allowed"),
        ({"rule": {"u": "7"}}, "baseline.rule.u can give 7"),
        ({"rule": {"u": "y"}}, "baseline.rule.u"),
        ({"rule": {"v": "0"}}, "baseline.rule needs one entry"),
        (table([0, 0]), "baseline.table has no row for x = 2"),
        (table([9] * 7), "baseline.table"),
        ({"certificate": "absent.json"}, "baseline.certificate: there is no file"),
    ],
)
def test_a_faulty_baseline_is_named(baseline, words):
    problem = changed(shop(6).problem([9] * 7, baseline=baseline), allowed="x + u <= 6")
    detail = refusal(problem)
    assert words in detail and "policy:" not in detail and "the policy" not in detail


def test_a_baseline_that_goes_wrong_at_a_later_step_is_named():
    problem = shop(6).problem([9] * 7, baseline={"rule": {"u": "4 * step"}})
    assert "baseline.rule.u can give 8" in refusal(problem | {"criterion": horizon(3)})
