import json
from pathlib import Path

import numpy as np
import pytest

from service.cli.mending import changes
from tests.engine.explain.honest import COUNT, sampled
from tests.service.commands.test_certify import anywhere as anywhere


@pytest.fixture
def problem(anywhere):
    """Sales that are capped, and whose level changes, in a file beside the problem."""
    demand = np.random.default_rng(0).poisson(np.repeat([6, 10, 6, 10], 200))
    document = sampled({}, COUNT, data={"file": "sales.csv"})
    Path("shop").mkdir()
    Path("shop/sales.csv").write_text("\n".join(map(str, ["w", *np.minimum(demand, 10)])))
    Path("shop/p.json").write_text(json.dumps(document))
    return document


def test_each_patch_is_printed_and_applied(anywhere, problem):
    assert "verdict doubted" in anywhere("certify shop/p.json", exits=1).words
    result = anywhere("certify shop/p.json --mend")
    for words in (
        "mending No limit cut the recorded 'w' short",
        "model.noise.w.drift is set to",
        "looks goes from 2 to 3",
    ):
        assert words in result.words
    assert "verdict certified" in result.words
    patches = [json.loads(line[5:]) for line in result.out.splitlines() if line.startswith("patch")]
    assert [patch["looks"] for patch in patches] == [2, 3]
    assert json.loads(Path("shop/p.json").read_text()) == problem


def test_json_stays_valid(anywhere, problem):
    result = anywhere("certify shop/p.json --mend --json")
    assert json.loads(result.out)["verdict"] == "certified"
    assert "model.noise.w.censored is set to" in result.err


def test_a_doubt_without_a_patch_stays(anywhere):
    twice = np.tile(np.random.default_rng(0).poisson(9, 300), 2)
    Path("p.json").write_text(json.dumps(sampled({"w": twice}, COUNT)))
    words = anywhere("certify p.json --mend", exits=1).words
    assert "the assumption that no rows were copied" in words and "mending" not in words


def test_changes_are_told_by_name():
    before = {"noise": [{"name": "a", "radius": 1}, {"name": "b", "drift": 1}]}
    after = {"noise": [{"name": "a"}, {"name": "b", "drift": 2.5}], "looks": 2}
    assert list(changes(before, after)) == [
        "noise.a.radius is removed",
        "noise.b.drift goes from 1 to 2.5",
        "looks is set to 2",
    ]
