"""A forgery for each check of the trusted code that no other test trips, known by its words."""

import json

import numpy as np
import pytest

from tests.service.audit.forgery import Forgery
from tests.service.audit.problems import AVERAGE, MACHINE, problem
from wmdp_engine import certify
from wmdp_engine.packing import to_npy
from wmdp_engine.trusted.criteria import Total
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.verify import verify


@pytest.fixture(params=[Forgery.of_golden, Forgery.of_problem], ids=["released", "today"])
def forge(request):
    return request.param


def failure(forgery):
    return forgery.is_rejected().detail


def without(forgery, prefix):
    forgery.files = {n: file for n, file in forgery.files.items() if not n.startswith(prefix)}
    return forgery


@pytest.mark.parametrize("document", ["problem", "policy"])
def test_a_digest_of_another_document(forge, document):
    # Signing mends the digests, so this goes to the engine's check alone.
    forgery = forge("discrete")
    forgery.certificate[f"{document}_digest"] = "sha256:" + "0" * 64
    assert verify(forgery.certificate, forgery.files)[-1].detail == f"another {document}"


@pytest.mark.parametrize(
    ("name", "array", "change", "words"),
    [
        ("discrete", "witness/policy", lambda p: p + 0.0, "a whole number for each cell"),
        ("discrete", "witness/policy", lambda p: p[1:], "a whole number for each cell"),
        ("finite_discounted", "witness/policy", lambda p: p - 2, "not listed"),
        ("finite_discounted", "witness/policy", lambda p: p + 2, "not listed"),
        ("discrete", "witness/lower", lambda v: v.astype(np.float32), "wrong type of number"),
        ("discrete", "witness/values", lambda v: v > 0, "wrong type of number"),
        ("discrete", "witness/upper", lambda v: v[:1], "one entry for each cell"),
        ("discrete", "witness/pair_values", lambda v: v[:, None], "one entry for each cell"),
        ("discrete", "witness/pairs", lambda c: c[::-1], "whole numbers that rise"),
        ("discrete", "witness/pairs", lambda c: c - 49, "whole numbers that rise"),
        ("discrete", "witness/pairs", lambda c: c + 49, "whole numbers that rise"),
        ("discrete", "witness/pairs", lambda c: c + 0.0, "whole numbers that rise"),
        ("continuous", "decisions/lower", lambda v: v[:1] - 99, "do not fit the cells"),
        ("continuous", "decisions/upper", lambda v: v.astype(np.int64) + 9, "do not fit the cells"),
        ("continuous", "decisions/loss_bound", lambda v: v * np.nan, "claims more"),
    ],
)
def test_a_changed_array(forge, name, array, change, words):
    forgery = forge(name)
    forgery.array(array, change)
    assert words in failure(forgery)


@pytest.mark.parametrize(
    ("forge", "array", "change", "words"),
    [
        (Forgery.of_golden, "witness/upper", lambda v: v - 1, "0 on terminal states"),
        (Forgery.of_golden, "witness/steps", lambda v: v + 1, "τ does not bound"),
        (Forgery.of_problem, "witness/upper", lambda v: v - 1, "pays where it stops"),
        (Forgery.of_problem, "witness/upper_steps", lambda v: 0 * v, "waiting for ever"),
    ],
)
def test_a_changed_array_of_total_cost(forge, array, change, words):
    test_a_changed_array(forge, "finite_total_table", array, change, words)


def test_stored_total_cost_without_its_steps():
    forgery = without(Forgery.of_golden("finite_total_table"), "witness/steps")
    assert "no finite bound" in failure(forgery)


@pytest.mark.parametrize(
    ("name", "prefix", "words"),
    [
        ("finite_reference", "witness/exact_", "vectors of the reference model"),
        ("discrete_supplied_rule", ("witness/supplied_", "witness/learned_"), "supplied policy"),
        ("discrete", "witness/pair_values", "'pair_values' is missing"),
    ],
)
def test_a_dropped_array(forge, name, prefix, words):
    assert words in failure(without(forge(name), prefix))


@pytest.mark.parametrize(
    ("name", "array", "words"),
    [
        ("finite_discounted", "steps", "total criterion alone"),
        ("log_discrete", "steps", "total criterion alone"),
        ("finite_discounted", "more", "no bound reads the witness's `more`"),
    ],
)
def test_an_added_array(forge, name, array, words):
    forgery = forge(name)
    forgery.files[f"witness/{array}.npy"] = to_npy(np.ones(3))
    assert words in failure(forgery)


def test_a_slope_that_overflows():
    forgery = Forgery.of_problem("finite_uncertain")
    forgery.document("recipe", lambda recipe: recipe["resolution"].update(ball_slopes=[1e100]))
    forgery.array("witness/lower", lambda lower: lower * 1e240)
    assert "overflows" in failure(forgery)


def test_total_cost_gets_no_bound_without_its_steps():
    with pytest.raises(WitnessError, match="needs τ"):
        Total().bound(np.zeros(1), np.zeros(1), Side.UPPER, None)


def test_smaller_shares_than_the_recipe_spends(forge):
    forgery = forge("discrete")
    forgery.certificate["alpha_shares"] = dict.fromkeys(forgery.certificate["alpha_shares"], 1e-9)
    assert "not the recipe's" in failure(forgery)


def test_more_rows_than_were_used(forge):
    forgery = forge("discrete")
    forgery.certificate["data"][0]["rows_used"] += 1
    assert "counts other rows" in failure(forgery)


def test_a_learned_value_with_no_supplied_policy(forge):
    forgery = forge("discrete")
    forgery.certificate["learned_value"] = forgery.certificate["value"]
    assert "no learned policy" in failure(forgery)


@pytest.mark.parametrize("end", ["lower", "upper"])
def test_a_narrower_learned_value(forge, end):
    forgery = forge("discrete_supplied_rule")
    learned = forgery.certificate["learned_value"]
    learned[end] = (learned["lower"] + learned["upper"]) / 2
    assert "`learned_value` is too narrow" in failure(forgery)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_uninformative_relabelled_certified(offset):
    """A large constant in every cost makes the bound small beside the value, but no better."""
    costs = (np.array(MACHINE["costs"]) + offset).tolist()
    vague = MACHINE | {"costs": costs, "uncertainty": {"kernel_radius": 2}}
    always_run = {"rule": {"action": "'run'"}}
    forgery = Forgery.of_result(certify(problem(vague, AVERAGE, policy=always_run)))
    assert forgery.certificate["verdict"] == "uninformative" and forgery.verify().valid
    forgery.certificate["verdict"] = "certified"
    assert "no bound beats `trivial`" in failure(forgery)


@pytest.mark.parametrize("index", [{"repeats": "zeros.npy"}, {"columns": {"x": "short.npy"}}])
def test_counts_that_do_not_fit_the_rows(forge, index):
    forgery = forge("log_discrete")
    tables = json.loads(forgery.files["columns/index.json"])
    tables["model.data"] |= index
    forgery.files |= {"zeros.npy": to_npy(np.zeros(6)), "short.npy": to_npy(np.ones(5))}
    forgery.files["columns/index.json"] = json.dumps(tables).encode()
    assert ("not positive" if "repeats" in index else "differ in length") in failure(forgery)
