"""A horizon on cells, against backward induction on the true model."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from tests.engine.horizons import actions_of, assert_every_step_holds, horizon, induction
from tests.engine.pipeline import changed, refusal, verified
from tests.engine.truth import Lookup, bound_of, integer, shop
from wmdp_engine import certify
from wmdp_engine.formats.sources import LocalSources


def finite(kernel, costs, criterion, **model):
    arrays = {
        "layout": "state-action-next",
        "transitions": kernel.tolist(),
        "costs": costs.tolist(),
    }
    return {"criterion": criterion, "model": {"type": "finite"} | arrays | model}


def truths(result, name, kernels, costs, final, discount=1.0, ended=False):
    policy = actions_of(result, name)
    return (induction(kernels, costs, final, discount, each, ended) for each in (None, policy))


@pytest.mark.parametrize("seed", range(6))
def test_no_sequence_of_rules_beats_the_bound_in_exact_fractions(seed):
    rng = np.random.default_rng(seed)
    kernel = rng.multinomial(4, np.ones(3) / 3, (3, 2)) / 4
    costs, final = rng.integers(-2, 3, (3, 2)) / 2, rng.integers(0, 5, 3)
    result = verified(finite(kernel, costs, horizon(3), final_cost=final.tolist()))
    exact = np.vectorize(Fraction)

    def cost(rules):
        value = exact(final.astype(float))
        for rule in reversed(rules):
            value = exact(costs[range(3), rule]) + exact(kernel[range(3), rule]) @ value
        return value

    best = np.min([cost(rules) for rules in product(product((0, 1), repeat=3), repeat=3)], axis=0)
    assert (exact(result.decisions.lower[:3]) <= best).all()
    assert (cost(actions_of(result, "action")) <= exact(result.decisions.upper[:3])).all()
    assert result.certificate.loss_bound < 1e-9


@pytest.mark.parametrize("seed", range(16))
def test_sampled_noise_with_steps_discounts_stops_and_supplied_rules(seed):
    rng = np.random.default_rng(seed)
    plant, law = Lookup.random(rng, None, 4, 3), rng.dirichlet(np.ones(3))
    steps, discount = int(rng.integers(1, 6)), (1.0, 0.7)[seed % 2]
    final, price = rng.integers(-3, 6, 4), rng.integers(0, 4, steps) if seed % 3 else np.ones(steps)
    problem = plant.problem(1 + rng.multinomial(300, law), confidence=1 - 1e-6)
    model = problem["model"]
    model["constants"] |= {"end": final.tolist(), "price": price.tolist()}
    model["final_cost"] = "end[x]"
    model["cost"] += " * price[step]" if seed % 3 else ""
    model |= {"terminal": "x == 2"} if seed % 4 == 3 else {}
    problem |= {"policy": {"rule": {"u": "mod(x + step, 3)"}}} if seed >= 10 else {}
    result = verified(problem | {"criterion": horizon(steps, discount=discount)})
    (kernel, costs), ended = plant.arrays(law), (np.arange(4) == 2) & (seed % 4 == 3)
    arrays = [kernel] * steps, price[:, None, None] * costs, final, discount, ended
    assert_every_step_holds(result, *truths(result, "u", *arrays))
    assert bound_of(result, "paired").loss_bound is not None


@pytest.mark.parametrize("seed", range(8))
def test_a_model_within_its_ball_or_beside_its_reference(seed):
    rng = np.random.default_rng(seed)
    true, costs = rng.dirichlet(np.ones(4), (4, 2)), rng.normal(size=(4, 2))
    kernel, final = 0.9 * true + 0.1 * rng.dirichlet(np.ones(4), (4, 2)), rng.normal(size=4)
    model = {"coordinates": [0, 1, 2, 3], "final_cost": final.tolist()}
    if seed % 2:
        model["reference"] = finite(true, costs, None)["model"]
        del model["reference"]["type"]
    else:
        model["uncertainty"] = {"kernel_radius": np.abs((true - kernel).cumsum(2)).sum(2).tolist()}
    result = verified(finite(kernel, costs, horizon(4), **model))
    optimum, achieved = truths(result, "action", [true] * 4, [costs] * 4, final)
    assert_every_step_holds(result, optimum, achieved)
    assert None not in [bound_of(result, method).loss_bound for method in ("measured", "regular")]
    if seed % 2:
        assert result.certificate.loss_bound == pytest.approx(
            (achieved - optimum)[0].max(), abs=1e-6
        )


@pytest.mark.parametrize("seed", range(4))
def test_a_log(seed):
    rng = np.random.default_rng(seed)
    kernel = rng.dirichlet(np.ones(4), (4, 2))
    x, u = rng.integers(4, size=4000), rng.integers(2, size=4000)
    after = (kernel[x, u].cumsum(axis=1) < rng.random(4000)[:, None]).sum(axis=1)
    model = {
        "type": "transitions",
        "state": [integer("x", 3)],
        "action": [integer("u", 1)],
        "cost": "x * step + u / 4",
        "final_reward": "x == 0",
        "data": {"columns": {"x": x.tolist(), "u": u.tolist(), "next_x": after.tolist()}},
    }
    result = verified({"criterion": horizon(3), "model": model, "sample_advice": seed == 0})
    costs = [np.add.outer(np.arange(4) * step, [0, 0.25]) for step in range(3)]
    truth = truths(result, "u", [kernel] * 3, costs, -1.0 * (np.arange(4) == 0))
    assert_every_step_holds(result, *truth)
    assert result.certificate.verdict == "certified"


def season(counts, **extra):
    problem = changed(shop(8, setup=3).problem(counts, **extra), final_cost="2 * x")
    return problem | {"criterion": horizon(6)}


COUNTS = np.array([1, 3, 6, 8, 6, 4, 2, 1, 1])


def test_paired_beats_the_bracket_and_ends_by_certifying_the_optimum():
    some, many = (certify(season(COUNTS * n)) for n in (50, 10**6))
    assert bound_of(some, "paired").loss_bound < bound_of(some, "bracket").loss_bound
    assert "certified optimal" in many.certificate.summary


def test_a_poor_rule_provably_loses():
    result = verified(season(COUNTS * 200, policy={"rule": {"u": "if(step < 3, 0, 8)"}}))
    kernel, costs = shop(8, setup=3).arrays(COUNTS / COUNTS.sum())
    optimum, achieved = truths(result, "u", [kernel] * 6, [costs] * 6, 2 * np.arange(9))
    loss = (achieved - optimum)[0].max()
    assert 0.7 * loss < result.certificate.loss_lower_bound <= loss <= result.certificate.loss_bound


def test_a_policy_by_step_comes_back_as_a_table_or_a_certificate():
    first = certify(season(COUNTS * 50))
    step, x = np.divmod(np.arange(54), 9)
    columns = {"step": step.tolist(), "x": x.tolist(), "u": actions_of(first, "u").ravel().tolist()}

    class Stored(LocalSources):
        def policy(self, _):
            return first.policy

    for policy in ({"table": {"columns": columns}}, {"certificate": "earlier"}):
        again = verified(season(COUNTS * 50, policy=policy), Stored())
        assert (actions_of(again, "u") == actions_of(first, "u")).all()
        assert again.certificate.loss_bound == pytest.approx(first.certificate.loss_bound)


def test_a_state_is_at_step_0_unless_it_says_otherwise():
    result = verified(season(COUNTS * 50, start=[{"x": 0, "step": 5}]))
    assert result.policy.axes[0]["name"] == "step"
    first, same, last = result.decisions.decide(
        [{"x": 0}, {"x": 0, "step": 0}, {"x": 0, "step": 5}]
    )
    assert first == same and last.value.upper < first.value.lower
    assert result.certificate.value == last.value


def test_weights_make_the_headline_a_mean():
    start, weights = [{"x": 0}, {"x": 8}, {"x": 0}, {"x": 3}], [0.25, 0.5, 0.25, 0]
    result = verified(season(COUNTS * 50, start=start, start_weights=weights))
    decisions, certificate = result.decisions, result.certificate
    for stated, by_state in (
        (certificate.loss_bound, decisions.loss_bound),
        (certificate.value.lower, decisions.lower),
        (certificate.value.upper, decisions.upper),
    ):
        assert stated == pytest.approx(by_state[[0, 8]].mean(), rel=1e-12)


def test_among_equal_chances_the_policy_does_not_wait():
    kernel = np.array([[[1, 0, 0], [0, 0.3, 0.7]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2])
    goal = {"type": "probability", "reach": [1], "steps": 5}
    result = verified(finite(kernel, np.zeros((3, 2)), goal) | {"start": [{"state": 0}]})
    assert (actions_of(result, "action")[:, 0] == 1).all()
    assert result.certificate.value.lower == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"criterion": {"type": "horizon"}}, "needs `steps`"),
        ({"criterion": {"type": "average"}}, "`final_cost` is for the horizon"),
        ({"start": [{"x": 0, "step": 6}]}, "'step' is 6, outside the model"),
        ({"start": [{"x": 0}], "start_weights": [0.5]}, "sum to 0.5"),
        ({"model": {"cost": "pay[0][step + 4]"}}, "at step 5: model.cost"),
        (
            {"model": {"final_cost": "1 / (x - 2)"}},
            "model.final_cost is undefined or has no bound at x = 2",
        ),
        ({"model": {"final_cost": "u"}}, "unknown name 'u'"),
        ({"model": {"noise": [integer("step", 8)]}}, "'step' is kept for the time"),
    ],
)
def test_refusals_name_the_cause(change, words):
    problem = changed(season(COUNTS), **change.get("model", {}))
    assert words in refusal(problem | {k: v for k, v in change.items() if k != "model"})
