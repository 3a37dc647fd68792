"""Each situation gets its own next step, in words whose figures agree."""

import re
from decimal import ROUND_FLOOR
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tests.engine.pipeline import changed, verified
from tests.engine.truth import Heater, integer, shop
from tests.service.audit.forgery import Forgery
from wmdp_engine.explain import plain
from wmdp_engine.explain.recommendation import is_optimal, recommended
from wmdp_engine.trusted.documents.certificate import Certificate

FEW, MANY = [1, 3, 2, 1], [5000, 9000, 7000, 2000]


def choice(costs=(10, 12), error=0.0, payoff="costs", **extra):
    """One state, whose value is twice its step's. Each cost may be off by `error`."""
    model = {
        "type": "finite",
        "states": ["on"],
        "actions": ["a", "b", "wild"],
        "layout": "state-action-next",
        "transitions": [[[1]] * 3],
        payoff: [[*costs, 1000 if payoff == "costs" else -1000]],
    } | ({"uncertainty": {"cost_error": error}} if error else {})
    return {"criterion": {"type": "discounted", "discount": 0.5}, "model": model} | extra


def own(action):
    return {"rule": {"action": repr(action)}}


def climber(**state):
    """It rises by one each step, whatever is done."""
    model = {
        "type": "dynamics",
        "state": [integer("x", 5) | state],
        "action": [integer("u", 1)],
        "next": {"x": "x + 1"},
        "cost": "x + u",
    }
    return {"criterion": {"type": "discounted", "discount": 0.9}, "model": model}


def timed(steps, **model):
    horizon = {"criterion": {"type": "horizon", "steps": steps}, "start": [{"x": 5}]}
    return changed(climber(), **model) | horizon


def drifting():
    """It reaches the end of its range after 100 steps, and stays there."""
    return climber(max=100) | {"criterion": {"type": "average"}, "start": [{"x": 0}]}


def idle(counts):
    problem = changed(shop(3).problem(counts), next={"x": "w"}, cost="x")
    kept = {
        name: each for name, each in problem["model"].items() if name not in ("action", "allowed")
    }
    return problem | {"model": kept, "start": [{"x": 0}]}


def tabled_heater():
    problem = saturating(known_heater(None)) | {"target_loss": 0.005}
    state, action = problem["model"]["state"][0], problem["model"]["action"][0]
    rows = {"x_from": [state["min"]], "x_to": [state["max"]], "u": [0]}
    return changed(problem, action=[{"name": action["name"], "values": [0, 1e-3]}]) | {
        "policy": {"table": {"columns": rows}}
    }


def gamble(radius, **extra):
    model = {
        "type": "finite",
        "states": ["s", "won", "lost"],
        "actions": ["safe", "bold"],
        "layout": "state-action-next",
        "transitions": [[[0, 0.83, 0.17], [0, 0.9, 0.1]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2],
    } | ({"uncertainty": {"kernel_radius": radius}} if radius else {})
    goal = {"type": "probability", "reach": ["won"], "steps": 1}
    return {"criterion": goal, "model": model, "start": [{"state": "s"}]} | extra


def heater(samples, cells, **extra):
    return Heater().sampled(np.random.default_rng(0), samples, cells) | extra


def known_heater(cells):
    law = {"name": "w", "distribution": {"name": "uniform", "loc": -0.5, "scale": 1}}
    return Heater().problem(cells, noise=[law])


def saturating(problem):
    return changed(problem, state=[problem["model"]["state"][0] | {"outside": "saturate"}])


def shifting():
    demand = np.random.default_rng(0).binomial(3, np.repeat([0.2, 0.8], 300))
    return changed(shop(3).problem(MANY), data={"columns": {"w": demand.tolist()}})


def limited(at_most, **extra):
    return shop(3).problem(MANY, measures={"bought": {"of": "u", "at_most": at_most}}, **extra)


CASES = {
    "optimal": (choice(), "use", "certified optimal"),
    "optimal at no cost": (choice((0, 1)), "use", "Use it."),
    "just within a tenth": (choice((10, 10), 0.49), "use", "within a tenth"),
    "just beyond a tenth": (choice((10, 10), 0.51), "gather_data", "declared `uncertainty`"),
    "a reward": (choice((-10, -10), 0.49, "rewards"), "use", "total reward, -20"),
    "a wide target": (choice((10, 10), 2, target_loss=9), "use", "the target of 9"),
    "a narrow target": (choice((10, 10), 0.1, target_loss=0.1), "gather_data", "target of 0.1"),
    "a relative target": (choice((10, 10), 0.1, target_relative_loss=0.03), "use", "be, 19.79"),
    "a poor rule": (choice(policy=own("b")), "replace_policy", "estimate is 20, against"),
    "a fair rule": (choice((10, 11), policy=own("b")), "use", "remove `policy`"),
    "a rule off target": (
        choice((10, 11), policy=own("b"), target_loss=1),
        "replace_policy",
        "at least 1.99",
    ),
    "a poor rule on target": (choice(policy=own("b"), target_loss=5), "use", "target of 5"),
    "a rule that may be fair": (choice(error=1, policy=own("b")), "gather_data", "learned"),
    "a likely gamble": (gamble(0.04), "use", "within 0.05"),
    "a vague gamble": (gamble(0.2), "gather_data", "more than 0.05"),
    "a timid gamble": (gamble(0, policy=own("safe")), "replace_policy", "more than 0.05"),
    "overflowing": (climber(), "revise_model", "'x' goes beyond its range"),
    "saturating": (climber(outside="saturate"), "use", "Use it."),
    "beyond, at the end": (
        changed(climber(), terminal="x >= 5", next={"x": "x + 3"}),
        "use",
        "Use",
    ),
    "beyond the end": (
        changed(climber(), terminal="x == 5", next={"x": "x + 3"}),
        "revise_model",
        "'x'",
    ),
    "beyond, after the horizon": (timed(1), "use", "Use it."),
    "beyond, at a final cost": (timed(1, final_cost="x"), "revise_model", "100% of the steps"),
    "beyond, late": (timed(250, next={"x": "x + (step >= 224)"}), "revise_model", "10% of the"),
    "beyond, slowly": (drifting(), "revise_model", "'x' goes beyond"),
    "beyond, by rounding": (
        changed(climber(integer=False, max=0.3, cells=3), next={"x": "0.1 + 0.2"}),
        "use",
        "Use it",
    ),
    "an estimate of 0": (
        changed(climber(), next={"x": "max(x - 1, 0)"}) | {"start": [{"x": 0}]},
        "use",
        "total cost is 0.",
    ),
    "no input, few samples": (idle(FEW), "use", "Rely on that range, and not on one figure"),
    "no input, many samples": (idle(MANY), "use", "You can rely on this figure"),
    "a share of 0": (choice((0, 1), target_relative_loss=0.1), "refine", "remove the target"),
    "a table's own grid": (tabled_heater(), "refine", "the supplied policy's own"),
    "doubted": (shifting(), "revise_model", "the noise does not change over time"),
    "doubted and poor": (
        shifting() | {"policy": {"rule": {"u": "0"}}},
        "revise_model",
        "If the assumptions hold",
    ),
    "many samples": (shop(3).problem(MANY), "use", "95% confidence"),
    "few samples": (shop(3).problem(FEW), "gather_data", "`sample_advice`"),
    "few, advised": (shop(3).problem(FEW, sample_advice=True), "gather_data", "against 7 now"),
    "a coarse grid": (saturating(heater(20_000, 6)), "refine", "`cells`"),
    "coarse, advised": (saturating(heater(20_000, 6, sample_advice=True)), "refine", "grid"),
    "a fine grid": (saturating(heater(30, 200)), "gather_data", "Gather more data"),
    "a known law": (saturating(known_heater(6)), "refine", "`cells`"),
    "a limit kept": (limited(3.5), "use", "keeps to the limit on 'bought'"),
    "a limit out of reach": (limited(-1), "revise_model", "No policy can meet"),
    "a limit broken": (limited(1, policy={"rule": {"u": "3"}}), "replace_policy", "breaks"),
}


@pytest.mark.parametrize("name", CASES)
def test_each_situation(name):
    problem, action, words = CASES[name]
    certificate = verified(problem).certificate
    found = certificate.recommendation
    assert found.action == action and words in found.text, found.text
    assert found.text == f"{found.policy} {found.cost} {found.next_step}"
    assert next(iter(certificate.model_dump())) == "recommendation"
    outside_code = re.sub("`.*?`", "", f"{found.text} {certificate.summary}")
    assert not re.search(r"[a-z]_[a-z]|\de-\d", outside_code), found.text
    if shown := re.search(r"at most (\S+) .* is (\S+)% of its .*?, (\S+)\.( |$)", found.cost):
        loss, percent, estimate = (float(each.replace(",", "")) for each in shown.groups()[:3])
        assert percent == pytest.approx(100 * loss / abs(estimate), rel=0.1)
        assert percent >= 100 * certificate.loss_bound / abs(certificate.value.estimate)


def test_a_bound_many_times_the_estimate_has_its_percentage():
    # Both costs may be off by 11.38, for two steps' worth, on an estimate of 2.
    assert "2,277% of its" in verified(choice((1, 1), 11.38)).certificate.summary


@pytest.mark.parametrize(("error", "verdict"), [(490, "certified"), (500, "uninformative")])
def test_a_bound_must_beat_half_of_the_trivial_one(error, verdict):
    # The bound is 4·error, and the trivial one 2·(990 + 2·error): they tie at an error of 495.
    found = verified(choice((10, 10), error, target_loss=3000)).certificate
    assert (found.verdict, found.target, found.recommendation.action) == (verdict, "met", "use")


def test_a_share_is_never_shown_too_small():
    rng = np.random.default_rng(0)
    for part, whole in zip(10 ** rng.uniform(-4, 3, 500), rng.normal(size=500), strict=True):
        exact = 100 * Fraction(part) / abs(Fraction(whole))
        text = plain.share_shown(part, whole)
        assert exact <= Fraction(text.rstrip("%").replace(",", "")) <= 1.1 * exact
    assert plain.share_shown(0.3, 3) == "10%" and plain.share_shown(1, 0) is None
    assert plain.share_shown(1.6e-7, 1) == "under 0.001%"
    assert plain.shown(-1234.5, ROUND_FLOOR) == "-1,240"


def test_every_assumption_has_plain_words():
    source = "".join(path.read_text() for path in Path("wmdp_engine").glob("[ec][xo]*/*.py"))
    names = set(re.findall(r'(?:declared|proved|tested|judged)\(\s*f?"([a-z_]+)["[]', source))
    names |= set(re.findall(r'f"([a-z_]+)\[\{(?:noise|equation)', source))
    assert len(names) > 20 and names <= plain._ASSUMED.keys()
    assert plain.assumed("drift[a_b]") == "'a_b' drifts no more than declared"


def test_a_certificate_of_format_1_gets_what_its_figures_call_for():
    actions = set()
    for path in sorted(Path("tests/service/audit/golden").glob("*.zip")):
        certificate = Certificate.model_validate(Forgery.of_golden(path.stem).certificate)
        found = recommended(certificate)
        actions.add(found.action)
        assert certificate.recommendation is None and found.next_step
        if found.action == "use" and not (certificate.target or is_optimal(certificate)):
            assert certificate.loss_bound <= abs(certificate.value.estimate) / 10
        assert certificate.verdict != "doubted" or found.action == "revise_model"
    assert actions >= {"use", "gather_data", "refine", "replace_policy"}


def test_a_plant_with_no_input_is_given_the_range_of_its_value():
    found = verified(idle(FEW)).certificate
    low, high = map(float, re.search(r"is from (\S+) to (\S+)\. ", found.summary).groups())
    assert found.value.lower - 0.01 < low <= found.value.lower
    assert found.value.upper <= high < found.value.upper + 0.01
