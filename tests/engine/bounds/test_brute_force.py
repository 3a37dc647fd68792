"""Every policy and many laws of the uncertainty set, on tiny problems, against every bound."""

import itertools

import numpy as np
import pytest
from scipy import stats

from tests.engine.pipeline import abstraction, changed, verified
from tests.engine.truth import Lookup, assert_holds, best_cost, bound_of, cost_of, integer, shop
from wmdp_engine.search import couples
from wmdp_engine.search.witness import search
from wmdp_engine.trusted.bounds.bracket import BracketWitness
from wmdp_engine.trusted.bounds.check import check
from wmdp_engine.trusted.bounds.formulas import FormulaWitness
from wmdp_engine.trusted.bounds.paired import PairedWitness

DISCOUNTS = (0.5, 0.9, None)


def laws_in_band(counts, rng, alpha=0.05):
    """The band's corners, and some laws between them."""
    n, hits, risk = counts.sum(), counts.cumsum()[:-1], alpha / (2 * counts.size - 2)
    low = np.nan_to_num(stats.beta.ppf(risk, hits, n - hits + 1))
    high = np.nan_to_num(stats.beta.isf(risk, hits + 1, n - hits), nan=1)
    corners = np.array(list(itertools.product(*zip(low, high, strict=True))))
    chosen = corners[rng.permutation(len(corners))[:8]]
    for cdf in np.vstack([chosen, rng.uniform(low, high, (3, low.size))]):
        yield np.diff(np.maximum.accumulate(cdf), prepend=0, append=1)


def assert_holds_in_band(plant, counts, result, rng):
    for law in laws_in_band(counts, rng):
        kernel, costs = plant.arrays(law)
        achieved = cost_of(kernel, costs, result.policy.table, plant.discount)
        assert_holds(result, best_cost(kernel, costs, plant.discount), achieved)


@pytest.mark.parametrize("seed", range(60))
def test_no_law_and_no_policy_beats_a_bound(seed):
    rng = np.random.default_rng(seed)
    plant = Lookup.random(rng, DISCOUNTS[seed % 3], states=int(rng.integers(2, 5)))
    counts = rng.multinomial(10 ** rng.integers(1, 5), rng.dirichlet(np.ones(3)))
    extra = {}
    if seed % 2:
        table = {
            "x": list(range(len(plant.costs))),
            "u": rng.integers(2, size=len(plant.costs)).tolist(),
        }
        extra = {"policy": {"table": {"columns": table}}}
    result = verified(plant.problem(counts, **extra))
    assert bound_of(result, "paired").loss_bound is not None
    assert_holds_in_band(plant, counts, result, rng)


@pytest.mark.parametrize("seed", range(30))
def test_any_witness_gives_sound_bounds(seed):
    rng = np.random.default_rng(seed)
    plant, counts = Lookup.random(rng, DISCOUNTS[seed % 3]), rng.integers(500, 3000, 3)
    model = abstraction(plant.problem(counts))
    witness = search(model).witness
    if plant.discount:
        witness.policy = rng.integers(2, size=3)
        witness.paired = PairedWitness(np.arange(9), np.zeros(9))

    def spoiled(array):
        return array + rng.normal(size=array.shape) * rng.choice([0.01, 1]) - 5

    witness.formulas = FormulaWitness(spoiled(witness.formulas.values))
    witness.bracket = BracketWitness(*map(spoiled, witness.bracket))
    witness.paired = witness.paired._replace(values=spoiled(witness.paired.values))
    found = check(model, witness)
    for law in laws_in_band(counts, rng):
        kernel, costs = plant.arrays(law)
        optimum = best_cost(kernel, costs, plant.discount)
        achieved = cost_of(kernel, costs, witness.policy, plant.discount)
        assert (found.lower <= optimum + 1e-9).all() and (achieved <= found.upper + 1e-9).all()
        assert (achieved - optimum <= found.loss + 1e-9).all()


@pytest.mark.parametrize("seed", range(8))
def test_past_its_budget_the_paired_bound_degrades_towards_the_bracket(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    plant, counts = Lookup.random(rng, 0.8, states=5), rng.integers(3, 30, 3)
    whole = verified(plant.problem(counts))
    monkeypatch.setattr(couples, "MAX_CHOICES", 12)
    cut = verified(plant.problem(counts))
    full, partial = (bound_of(each, "paired") for each in (whole, cut))
    assert partial.terms["pairs"] <= 6
    assert full.loss_bound <= 1.01 * partial.loss_bound + 1e-6
    assert partial.loss_bound <= 1.01 * bound_of(cut, "bracket").loss_bound
    assert_holds_in_band(plant, counts, cut, rng)


def test_the_average_criterion_keeps_every_pair_or_has_no_paired_bound(monkeypatch):
    monkeypatch.setattr(couples, "MAX_CHOICES", 60)
    result = verified(shop(6, setup=3, discount=None).problem([5] * 7))
    assert "budget" in bound_of(result, "paired").reason


def test_enough_data_certify_the_policy_optimal():
    result = verified(shop(6).problem(10**6 * np.array([1, 2, 4, 4, 3, 2, 1])))
    assert result.certificate.method == "paired"
    assert result.certificate.loss_bound < 1e-6
    assert "certified optimal" in result.certificate.summary


@pytest.mark.parametrize("discount", DISCOUNTS)
def test_pairing_holds_where_a_bin_of_noise_has_two_successors(discount):
    rng = np.random.default_rng(1)
    plant = Lookup.random(rng, discount, states=4, outcomes=2)
    problem = plant.problem([1, 1])
    texts = {
        key: text.replace("[w]", "[w > 0.3]") for key, text in problem["model"]["next"].items()
    }
    problem = changed(
        problem,
        noise=[{"name": "w", "min": 0, "max": 1}],
        next=texts,
        cost=problem["model"]["cost"].replace("[w]", "[w > 0.3]") + " + w",
        data={"columns": {"w": rng.random(300).tolist()}},
    )
    result, (kernel, costs) = verified(problem), plant.arrays(np.array([0.3, 0.7]))
    achieved = cost_of(kernel, costs + 0.5, result.policy.table, discount)
    assert bound_of(result, "paired").loss_bound is not None
    assert_holds(result, best_cost(kernel, costs + 0.5, discount), achieved)


def seasons(step):
    """Demand is 0 or 1, and more likely 1 in the busy season."""
    columns = {"season": [0, 0, 1, 1], "w": [0, 1, 0, 1], "n": [900, 100, 200, 800]}
    model = {
        "type": "dynamics",
        "state": [integer("x", 1), integer("season", 1)],
        "action": [integer("u", 1)],
        "noise": [integer("w", 1) | {"given": "season"}],
        "next": {"x": "max(x, u) - w", "season": step},
        "cost": "0.3 * u + abs(max(x, u) - w)",
        "data": {"columns": columns, "repeats": "n"},
    }
    return {
        "criterion": {"type": "discounted", "discount": 0.9},
        "model": model,
        "sample_advice": False,
    }


def test_given_noise_is_paired_and_holds():
    result = verified(seasons("1 - season"))
    kernel, costs = np.zeros((4, 2, 4)), np.zeros((4, 2))
    for x, season, u, w in itertools.product(range(2), repeat=4):
        chance, level = [[0.9, 0.1], [0.2, 0.8]][season][w], max(x, u)
        kernel[2 * x + season, u, 2 * max(level - w, 0) + 1 - season] += chance
        costs[2 * x + season, u] += chance * (0.3 * u + abs(level - w))
    assert_holds(
        result, best_cost(kernel, costs, 0.9), cost_of(kernel, costs, result.policy.table, 0.9)
    )
    assert result.certificate.method == "paired"
    assert "`given`" in bound_of(result, "regular").reason


@pytest.mark.parametrize("step", ["u", "x"])
def test_given_noise_is_not_paired_if_an_action_reaches_the_condition(step):
    assert "can change 'season'" in bound_of(verified(seasons(step)), "paired").reason
