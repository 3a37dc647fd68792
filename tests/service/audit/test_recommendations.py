"""A signed `use`, `optimal` or `met` is a claim, and the check confirms it."""

import pytest

from tests.service.audit.forgery import Forgery
from tests.service.audit.problems import MACHINE, problem
from wmdp_engine import certify

USE = {"action": "use", "text": "Use it."}
DOUBT = {"name": "exact_model", "status": "doubted", "detail": "It may not be."}


def vague(radius, **fields):
    model = MACHINE | {"uncertainty": {"cost_error": radius}}
    forgery = Forgery.of_result(certify(problem(model, **fields)))
    assert forgery.verify().valid
    return forgery


@pytest.mark.parametrize("fields", [{}, {"target_loss": 0.1}])
def test_use_of_a_wide_bound(fields):
    forgery = vague(1, **fields)
    assert forgery.certificate["recommendation"]["action"] == "gather_data"
    forgery.certificate["recommendation"] = USE
    assert "do not support the recommendation" in forgery.is_rejected().detail


def test_use_with_the_target_left_out():
    forgery = vague(0.05, target_loss=1e-3, policy={"rule": {"action": "'repair'"}})
    forgery.certificate |= {"recommendation": USE, "target": None}
    assert "`target` does not fit" in forgery.is_rejected().detail


def test_use_of_an_inflated_estimate():
    forgery = vague(1)
    for name in ("estimate", "upper"):
        forgery.array(f"decisions/{name}", lambda values: 0 * values + 1e6)
        forgery.certificate["value"][name] = 1e6
    assert forgery.verify().valid
    forgery.certificate["recommendation"] = USE
    assert "no true value can have" in forgery.is_rejected().detail


@pytest.mark.parametrize(
    ("fields", "words"),
    [({}, "do not support"), ({"target_loss": 1}, "the target cannot be met")],
)
def test_use_in_spite_of_a_doubt(fields, words):
    forgery = vague(0.001, **fields)
    assert forgery.certificate["recommendation"]["action"] == "use"
    forgery.certificate |= {"assumptions": [DOUBT], "verdict": "uninformative"}
    assert words in forgery.is_rejected().detail


def test_a_loss_called_optimal():
    forgery = vague(1)
    forgery.certificate["optimal"] = True
    assert "not shown to be optimal" in forgery.is_rejected().detail


def test_certified_needs_half_of_trivial_from_format_2():
    forgery = vague(6)
    certificate = forgery.certificate
    assert 0.5 < certificate["loss_bound"] / forgery.bound("trivial")["loss_bound"] < 0.99
    assert certificate["verdict"] == "uninformative"
    certificate["verdict"] = "certified"
    assert "by half" in forgery.is_rejected().detail


def test_a_loss_called_optimal_beside_a_huge_cost_elsewhere():
    """From `ok` the rule pays 1,500 where 1,000 would do; `failed` costs 10⁹."""
    model = {
        "type": "finite",
        "states": ["ok", "failed"],
        "actions": ["cheap", "dear"],
        "layout": "state-action-next",
        "transitions": [[[1, 0]] * 2, [[0, 1]] * 2],
        "costs": [[1, 1.5], [1e6] * 2],
    }
    dear = {"policy": {"rule": {"action": "'dear'"}}, "start": [{"state": "ok"}]}
    goal = {"type": "discounted", "discount": 0.999}
    forgery = Forgery.of_result(certify(problem(model, goal, **dear)))
    assert forgery.verify().valid and forgery.certificate["loss_bound"] >= 500
    forgery.certificate |= {"optimal": True, "recommendation": USE}
    assert "not shown to be optimal" in forgery.is_rejected().detail
