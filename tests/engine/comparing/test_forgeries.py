"""Claims about an improvement that the files do not bear out, signed or not."""

import json
from functools import cache

import numpy as np
import pytest

from tests.engine.comparing.test_on_cells import saved_by
from tests.engine.comparing.test_on_plants import day_cost, one_day
from tests.engine.horizons import horizon
from tests.engine.measures.test_forgeries import failure
from tests.engine.pipeline import verified
from tests.engine.truth import shop
from wmdp_engine.packing import to_json, to_npy
from wmdp_engine.trusted.documents.archive import digest, from_npy
from wmdp_engine.trusted.verify import verify

LAW = np.array([1, 2, 4, 6, 4, 2, 1]) / 20
GOALS = {
    "discounted": {"type": "discounted", "discount": 0.9},
    "average": {"type": "average"},
    "horizon": horizon(4, discount=1),
}


@cache
def issued(kind):
    """With the true improvement."""
    if kind == "plant":
        result = verified(one_day("75", criterion={"type": "discounted", "discount": 0.5}))
        ours = result.policy.act({"forecast": 50})["order"]
        return result, 2 * (day_cost(50, 75) - day_cost(50, ours))
    baseline, goal = {"rule": {"u": "max(2 - x, 0)"}}, GOALS[kind]
    problem = shop(6).problem(1000 * LAW, baseline=baseline, start=[{"x": 0}])
    result = verified(problem | {"criterion": goal})
    return result, saved_by(result, goal, *shop(6).arrays(LAW), np.maximum(2 - np.arange(7), 0))[0]


@pytest.mark.parametrize("kind", [*GOALS, "plant"])
def test_an_improvement_cannot_be_restated(kind):
    result, _ = issued(kind)
    stated = result.certificate.improvement.model_dump()
    nudge = 1e-4 * (stated["upper"] - stated["lower"])
    for field, value in ("lower", stated["lower"] + nudge), ("upper", stated["upper"] - nudge):
        assert "too narrowly" in failure(result, improvement=stated | {field: value})
    assert "its estimate" in failure(result, improvement=stated | {"estimate": 1e6})
    assert "does not fit" in failure(result, improvement=None)
    assert "missing" in failure(result, without="baseline/cost/")
    assert "too narrowly" in failure(result, without="baseline/witness/")


def test_an_improvement_needs_the_baseline_that_it_was_found_for():
    result, _ = issued("discounted")
    problem = json.loads(result.files["problem.json"])
    for baseline, words in (None, "does not fit"), ({"rule": {"u": "max(4 - x, 0)"}}, ""):
        content = to_json(problem | {"baseline": baseline})
        assert words in failure(result, {"problem.json": content}, problem_digest=digest(content))


@pytest.mark.parametrize("kind", [*GOALS, "plant"])
def test_no_change_to_an_exhibit_proves_a_false_interval(kind):
    (result, saved), rng = issued(kind), np.random.default_rng(0)
    names = [n for n in result.files if n.startswith("baseline/") and n.endswith(".npy")]
    for name in names if kind != "plant" else [n for n in names if "same_noise" in n]:
        array = from_npy(result.files[name])
        moves = [array[1:], array[::2], np.full(array.shape, np.nan)]
        if array.dtype == float:
            moves += [0 * array, array - 50, array + 50, array + rng.normal(0, 5, array.shape)]
        for forged in moves[-4:] if kind == "plant" else moves:
            low, high = (saved + 1e-3, 1e9) if rng.random() < 0.7 else (-1e9, saved - 1e-3)
            claim = {"improvement": {"estimate": low, "lower": low, "upper": high}}
            files = result.files | {name: to_npy(forged)}
            assert not verify(result.certificate.model_dump() | claim, files)[-1].passed
