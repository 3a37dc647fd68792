"""No policy of a tiny model beats a bound, in exact fractions."""

import math
import os

import numpy as np
import pytest

from tests.engine.ending.tiny import Tiny
from tests.engine.pipeline import abstraction, refusal, verified
from wmdp_engine import ProblemError
from wmdp_engine.search.ending import witness
from wmdp_engine.search.witness import search
from wmdp_engine.trusted.bounds.kinds import check_any

SEEDS = range(int(os.environ.get("WMDP_TEST_SEEDS", 12)))
WON, LOST = 4, 5
GOALS = [
    {"type": "probability", "minimize": minimize} | sets
    for minimize in (False, True)
    for sets in ({"reach": [WON], "avoid": [LOST]}, {"avoid": [LOST]})
]
COSTS = {"positive": (1, 2, 3), "free": (0, 0, 0, 1, 2), "signed": (-1, 0, 1, 1, 2)}


def findings(document):
    """Before any padding."""
    model = abstraction(document)
    return check_any(model, search(model).witness)


def chance_problem(tiny, goal, **model):
    model |= {"type": "finite", "terminal": [WON]} | tiny.model(paid=False)
    return {"criterion": goal, "model": model}


def total_problem(tiny, starts, **model):
    model |= {"type": "finite", "terminal": [WON, LOST]} | tiny.model()
    start = [{"state": int(state)} for state in starts]
    return {"criterion": {"type": "total"}, "model": model, "start": start}


def chance_cost(tiny, goal, policy):
    won, lost = (np.array(tiny.chance(policy, state)) for state in (WON, LOST))
    return (won if "reach" in goal else 1 - lost) * (1 if goal["minimize"] else -1)


def best_chance(tiny, goal):
    return np.min([chance_cost(tiny, goal, policy) for policy in tiny.policies()], axis=0)


def assert_holds(found, best, own, width=None):
    for state, (optimum, achieved) in enumerate(zip(best, own, strict=True)):
        assert found.lower.item(state) <= optimum and achieved <= found.upper.item(state)
        if math.isfinite(optimum) and math.isfinite(achieved):
            assert found.least_loss.item(state) <= achieved - optimum <= found.loss.item(state)
            if width is not None:
                assert found.upper[state] - found.lower[state] <= achieved - optimum + width


@pytest.fixture(params=["exact", "robust"])
def width(request, monkeypatch):
    """Either search must find an exact model's values."""
    if request.param == "robust":
        monkeypatch.setattr(witness, "is_known", lambda _: False)
    return {"exact": 1e-10, "robust": 1e-4}[request.param]


@pytest.mark.parametrize("goal", GOALS)
def test_probabilities_are_exact(goal, width):
    for seed in SEEDS:
        tiny = Tiny.random(np.random.default_rng(seed))
        found, best = findings(chance_problem(tiny, goal)), best_chance(tiny, goal)
        assert_holds(found, best, chance_cost(tiny, goal, found.policy.table), width)
        assert found.loss.max() <= width, seed


@pytest.mark.parametrize("costs", COSTS)
def test_total_costs_are_exact_or_refused_as_infinite(costs):
    for seed in range(2 * len(SEEDS)):
        tiny = Tiny.random(np.random.default_rng(seed), COSTS[costs])
        best = tiny.best_total()
        finite = np.array([math.isfinite(value) for value in best])
        for state in np.flatnonzero(~finite):
            cause = "loop for ever" if best[state] > 0 else "gains without limit"
            words = refusal(total_problem(tiny, [state]))
            assert f"state {state}" in words and cause in words and "infinite" in words
        try:
            found = findings(total_problem(tiny, [*np.flatnonzero(finite), WON]))
        except ProblemError as error:
            assert costs == "signed" and "cancel" in error.detail, seed
            assert any(cost == 0 for p in tiny.policies() for _, cost in tiny.loop_gains(p)), seed
            continue
        assert_holds(found, best, tiny.total(found.policy.table), 1e-10)
        assert (found.loss[:WON][finite] <= 1e-10).all(), seed


@pytest.mark.parametrize("goal", GOALS)
def test_a_probability_holds_throughout_the_ball(goal):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        tiny = Tiny.random(rng)
        radius = rng.choice([0, 1 / 8], tiny.costs.shape)
        found = findings(chance_problem(tiny, goal, uncertainty={"kernel_radius": radius.tolist()}))
        for _ in range(3):
            moved = np.where(radius[:, :, None] > 0, tiny.moved(rng).eighths, tiny.eighths)
            truth = Tiny(moved, tiny.costs)
            own = chance_cost(truth, goal, found.policy.table)
            assert_holds(found, best_chance(truth, goal), own)


@pytest.mark.parametrize("costs", COSTS)
def test_a_total_cost_holds_throughout_the_ball(costs):
    bounded = 0
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        tiny = Tiny.random(rng, COSTS[costs])
        radius = rng.choice([0, 0, 1 / 8], tiny.costs.shape)
        found = findings(total_problem(tiny, [WON], uncertainty={"kernel_radius": radius.tolist()}))
        bounded += np.isfinite(found.loss[:WON]).sum()
        for _ in range(3):
            moved = np.where(radius[:, :, None] > 0, tiny.moved(rng).eighths, tiny.eighths)
            truth = Tiny(moved, tiny.costs)
            assert_holds(found, truth.best_total(), truth.total(found.policy.table))
    assert bounded >= len(SEEDS)


@pytest.mark.parametrize("goal", GOALS)
def test_a_supplied_policy_and_a_reference_get_their_own_loss(goal):
    for seed in SEEDS[::3]:
        rng = np.random.default_rng(seed)
        tiny = Tiny.random(rng)
        truth, supplied = tiny.moved(rng), {"policy": {"rule": {"action": "0"}}}
        against = chance_problem(tiny, goal, reference=truth.model(paid=False))
        for problem, real in (
            (chance_problem(tiny, goal) | supplied, tiny),
            (against, truth),
            (against | supplied, truth),
        ):
            found, best = findings(problem), best_chance(real, goal)
            own = chance_cost(real, goal, found.policy.table)
            assert_holds(found, best, own, 1e-10)
            assert found.least_loss[:WON] == pytest.approx((own - best).astype(float), abs=1e-10)
        verified(against | supplied)


def test_a_supplied_policy_may_cost_more_or_never_end():
    for seed in SEEDS:
        tiny = Tiny.random(np.random.default_rng(seed), COSTS["free"])
        best, own = tiny.best_total(), tiny.total([0] * 4)
        supplied = {"policy": {"rule": {"action": "0"}}}
        for state in range(WON):
            if math.isinf(own[state]) and math.isfinite(best[state]):
                words = refusal(total_problem(tiny, [state]) | supplied)
                assert words.startswith("policy:") and "infinite" in words
        starts = [*np.flatnonzero([math.isfinite(value) for value in own]), WON]
        assert_holds(findings(total_problem(tiny, starts) | supplied), best, own, 1e-10)
        verified(total_problem(tiny, starts) | supplied)
