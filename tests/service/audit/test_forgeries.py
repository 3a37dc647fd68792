"""Bundles changed, then signed and logged with a trusted key, fail on the mathematics."""

import io
import json

import numpy as np
import pytest

from tests.service.audit.forgery import Forgery
from tests.service.audit.problems import PROBLEMS
from wmdp_engine.trusted.documents.archive import from_npy


@pytest.fixture(params=[Forgery.of_golden, Forgery.of_problem], ids=["released", "today"])
def forge(request):
    return request.param


def first(value):
    def change(array):
        array.flat[0] = value
        return array

    return change


@pytest.mark.parametrize("name", PROBLEMS)
def test_signing_again_is_harmless_but_a_smaller_bound_is_not(forge, name):
    forgery = forge(name)
    assert forgery.verify().valid
    for claim in (forgery.certificate, *forgery.certificate["bounds"]):
        if (genuine := claim["loss_bound"]) is not None:
            claim["loss_bound"] = 0.999 * genuine - 1e-6
            assert forgery.is_rejected().name == "bounds", claim
            claim["loss_bound"] = genuine


@pytest.mark.parametrize("name", ["discrete", "continuous", "finite_uncertain", "log_discrete"])
def test_another_policy(forge, name):
    forgery = forge(name)
    table = json.loads(forgery.files["policy.json"])["table"]
    other = [0] * len(table)
    assert other != table
    forgery.document("policy", lambda policy: policy.update(table=other))
    assert forgery.is_rejected().name == "policy"
    forgery.array("witness/policy", np.zeros_like)
    # The pairs that were kept are those that the genuine policy reaches.
    assert forgery.is_rejected().name == ("witness" if name == "discrete" else "bounds")


def test_an_action_that_is_not_allowed(forge):
    forgery = forge("discrete")
    forgery.array("witness/policy", lambda policy: np.full_like(policy, 6))
    assert "not allowed" in forgery.is_rejected().detail


def test_the_learned_policy_in_place_of_the_supplied_one(forge):
    forgery = forge("discrete_supplied_rule")
    forgery.files["policy.json"] = forge("discrete").files["policy.json"]
    assert forgery.is_rejected().name == "policy"


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "name", ["discrete_supplied_rule", "finite_reference", "finite_total_uncertain", "continuous"]
)
def test_a_number_that_is_not_finite_anywhere_in_the_witness(forge, name, value):
    files = forge(name).files
    witness = {file: from_npy(files[file]) for file in files if file.startswith("witness/")}
    arrays = [file for file, array in witness.items() if array.dtype.kind == "f" and array.size]
    assert {"witness/lower.npy", "witness/upper.npy"} < set(arrays)
    for file in arrays:
        forgery = forge(name)
        forgery.array(file.removesuffix(".npy"), first(value))
        assert "not finite" in forgery.is_rejected().detail, file


@pytest.mark.parametrize("name", ["discrete", "discrete_average"])
def test_a_dropped_pair(forge, name):
    pairs = from_npy(forge(name).files["witness/pairs.npy"])
    failures = []
    for dropped in range(pairs.size):
        forgery = forge(name)
        for array in ("pairs", "pair_values"):
            forgery.array(f"witness/{array}", lambda kept, at=dropped: np.delete(kept, at))
        failures.append(not forgery.verify().valid)
    # Under discounting the bracket stands in for a pair, and may be good enough off the diagonal.
    needed = pairs % 8 == 0 if name == "discrete" else np.ones(pairs.size, bool)
    assert np.array(failures)[needed].all()
    assert sum(failures) > 7


def test_no_pairs_at_all(forge):
    forgery = forge("discrete")
    del forgery.files["witness/pairs.npy"], forgery.files["witness/pair_values.npy"]
    assert forgery.is_rejected().name == "bounds"


@pytest.mark.parametrize("name", ["discrete", "continuous_unknowns", "log_discrete"])
def test_a_recipe_that_overspends_alpha(forge, name):
    forgery = forge(name)
    shares = {part: 1.01 * share for part, share in forgery.certificate["alpha_shares"].items()}
    forgery.certificate["alpha_shares"] = shares
    forgery.document("recipe", lambda recipe: recipe.update(shares=shares))
    assert "spends α" in forgery.is_rejected().detail


def test_a_recipe_that_spends_nothing_and_so_claims_certainty(forge):
    forgery = forge("discrete")
    forgery.certificate |= {"alpha_shares": {}, "confidence": 1.0}
    forgery.document("recipe", lambda recipe: recipe.update(shares={}))
    assert forgery.is_rejected().name == "model"


def test_a_grid_that_leaves_states_out(forge):
    forgery = forge("continuous")
    edges = np.linspace(-1, 1, 25).tolist()
    forgery.document("recipe", lambda recipe: recipe["edges"].update(x=edges))
    forgery.document("policy", lambda policy: policy["axes"][0].update(edges=edges))
    assert forgery.is_rejected().name == "model"


def test_other_data(forge):
    forgery = forge("discrete")
    forgery.array("columns/0", lambda demand: demand[:100])
    forgery.is_rejected()


def test_another_problem(forge):
    forgery = forge("discrete")
    forgery.document("problem", lambda problem: problem["criterion"].update(discount=0.9))
    forgery.is_rejected()


def test_fewer_steps_to_the_end():
    forgery = Forgery.of_golden("finite_total_uncertain")
    forgery.array("witness/steps", lambda steps: steps / 2)
    assert "τ" in forgery.is_rejected().detail


@pytest.mark.parametrize(
    ("name", "step"), [("lower", 0.01), ("upper", -0.01), ("loss_bound", -0.01)]
)
def test_a_narrower_claim_for_one_state(forge, name, step):
    forgery = forge("continuous")
    forgery.array(f"decisions/{name}", lambda values: values + step * (np.arange(24) == 11))
    assert forgery.is_rejected().name == "states"


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("discrete", {"confidence": 0.99}),
        ("discrete", {"relative_loss_bound": 1e-9}),
        ("discrete", {"format": 99}),
        ("discrete", {"method": "exact"}),
        ("discrete", {"loss_unit": "per step"}),
        ("discrete", {"data": [{"dataset": "0" * 64, "rows_used": 400}]}),
        ("discrete", {"series": "another plant"}),
        ("discrete_doubted", {"verdict": "certified"}),
        ("discrete_supplied_rule", {"target": "met"}),
        ("discrete_supplied_rule", {"loss_lower_bound": 1e3}),
        ("continuous", {"value": {"estimate": 2.0, "lower": 1.99, "upper": 2.01}}),
    ],
)
def test_a_stronger_claim(forge, name, claim):
    forgery = forge(name)
    forgery.certificate |= claim
    forgery.is_rejected()


def test_a_bound_for_a_method_that_does_not_apply(forge):
    forgery = forge("log_discrete")
    forgery.bound("paired").update(loss_bound=1e3, reason=None)
    assert forgery.is_rejected().name == "bounds"


def test_a_narrower_interval_for_a_fitted_parameter(forge):
    forgery = forge("continuous_unknowns")
    fit = forgery.certificate["parameters"][0]
    fit["lower"] = fit["estimate"]
    assert "too narrowly" in forgery.is_rejected().detail


def test_a_pickle_is_not_loaded(forge):
    forgery, pickled = forge("discrete"), io.BytesIO()
    np.save(pickled, np.array([{}], dtype=object), allow_pickle=True)
    forgery.files["witness/lower.npy"] = pickled.getvalue()
    assert forgery.is_rejected().name == "inputs"
