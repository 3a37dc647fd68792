"""Claims about measures and limits that the files do not bear out, signed or not."""

import json
from functools import cache

import numpy as np
import pytest

from tests.engine.horizons import horizon
from tests.engine.measures.limited import coin
from tests.engine.pipeline import verified
from tests.engine.truth import integer, shop
from wmdp_engine.packing import to_json, to_npy
from wmdp_engine.trusted.documents.archive import digest, from_npy
from wmdp_engine.trusted.verify import verify


@cache
def issued(n, limit, rule=None):
    return verified(coin(n, limit) | ({"policy": {"rule": {"u": rule}}} if rule else {}))


def failure(result, files=None, without="\0", **fields):
    files = {n: x for n, x in (result.files | (files or {})).items() if not n.startswith(without)}
    last = verify(result.certificate.model_dump() | fields, files)[-1]
    assert not last.passed
    return last.detail


def measure(result, **fields):
    return [result.certificate.measures[0].model_dump() | fields]


def edited(result, name, **fields):
    return {name: to_json(json.loads(result.files[name]) | fields)}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"upper": 0.31}, "too narrowly"),
        ({"lower": 0.29}, "too narrowly"),
        ({"estimate": 0.9}, "its estimate"),
        ({"at_most": 0.35}, "not the problem's"),
        ({"name": "other"}, "not the problem's"),
        ({"limit": "missed"}, "is met"),
        ({"limit": None}, "is met"),
    ],
)
def test_a_measure_cannot_be_restated(fields, words):
    result = issued(2000, 0.4)
    assert words in failure(result, measures=measure(result, **fields))


def test_measures_and_limits_cannot_be_left_out():
    assert "not the problem's" in failure(issued(2000, 0.4), measures=[])
    assert "does not fit" in failure(issued(200, 0.13), limits=None, verdict="certified")
    assert "missing" in failure(issued(2000, 0.4), without="measures/")


def test_an_open_limit_cannot_pass_for_approval_or_for_infeasible():
    result = issued(200, 0.13)
    assert "cannot be certified" in failure(result, verdict="certified")
    assert "is undecided" in failure(result, measures=measure(result, limit="met"))
    for status in ("met", "missed", "infeasible"):
        assert f"to be {status}" in failure(result, limits={"status": status, "detail": ""})


def test_a_proof_of_infeasibility_serves_no_other_limit():
    result, proved = issued(2000, 0.105), issued(2000, 0.02)
    proof = {n: x for n, x in proved.files.items() if n.startswith("limits/infeasible/")}
    assert proof and "infeasible" in failure(
        result, proof, limits={"status": "infeasible", "detail": ""}
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"multipliers": {"fails": -1.0}},
        {"multipliers": {"fails": 50.0}},
        {"multipliers": {"other": 1.0}},
        {"shares": {"the law of 'w'": 0.5}},
        {"ranks": {}},
    ],
)
def test_an_exhibit_may_vary_nothing_statistical_and_must_bear_out_its_price(fields):
    result = issued(2000, 0.4)
    assert failure(result, edited(result, "limits/relaxed/0/pricing.json", **fields))


def test_the_loss_rests_on_its_relaxation():
    assert "bound is claimed" in failure(issued(2000, 0.4), without="limits/relaxed/")


def test_a_policy_that_breaks_the_limit_shows_no_loss_of_another():
    result, name = issued(2000, 0.4, "2"), "limits/learned/policy.json"
    assert result.certificate.loss_lower_bound > 0.99
    assert "at least" in failure(result, edited(result, name, table=[0]))
    assert "at least" in failure(result, without="limits/learned/")


def test_a_supplied_policy_cannot_be_swapped_for_an_imposed_one():
    own, other = issued(2000, 0.4, "0"), issued(2000, 0.4)
    problem = own.files["problem.json"]
    assert "imposed" in failure(other, {"problem.json": problem}, problem_digest=digest(problem))


@pytest.mark.parametrize(
    "name", ["measures/0/witness/upper.npy", "limits/relaxed/0/witness/lower.npy"]
)
def test_each_vector_is_checked(name):
    short = {"short": {"of": "w > x + u", "at_most": 0.01}}
    result = verified(shop(3).problem([500, 300, 150, 50], measures=short, start=[{"x": 0}]))
    array = from_npy(result.files[name])
    for forged in (array + np.array([-9, 9, 0, 0]), array * np.nan, array[1:]):
        assert failure(result, {name: to_npy(forged)})


@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_a_relaxation_takes_no_feedback_that_is_not_finite(number):
    """Along a NaN, the slope of max(x, u) would be that of x alone."""
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": -2, "max": 2, "cells": 8}],
        "action": [{"name": "u", "min": -1, "max": 1}],
        "noise": [integer("w", 1)],
        "next": {"x": "0.5 * x + u + 0.1 * w"},
        "cost": "max(x, u) - 2 * u",
        "data": {"columns": {"w": [0, 1], "n": [50, 50]}, "repeats": "n"},
    }
    problem = {"criterion": horizon(1), "model": model, "start": [{"x": 0}], "sample_advice": False}
    result = verified(problem | {"measures": {"effort": {"of": "u", "at_most": 0.2}}})
    name = "limits/relaxed/0/witness/feedbacks.npy"
    tries = from_npy(result.files[name])
    forged = np.concatenate([tries, np.full(tries.shape, number)], axis=1)
    assert "not finite" in failure(result, {name: to_npy(forged)})
