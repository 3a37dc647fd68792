import json
from pathlib import Path

import numpy as np
import pytest

from tests.engine.pipeline import abstraction, changed
from wmdp_engine import advising, certify
from wmdp_engine.search.couples import reachable_couples
from wmdp_engine.trusted.bounds import race as racing
from wmdp_engine.trusted.bounds.race import CoupleGraph, Race
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.space import boxes

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def weekdays():
    problem = json.loads((EXAMPLES / "inventory_weekdays.json").read_text())
    return changed(problem, data={"file": str(EXAMPLES / problem["model"]["data"]["file"])})


def test_neither_blocks_nor_a_copy_of_some_branches_change_a_backup(weekdays, monkeypatch):
    model, rng = abstraction(weekdays), np.random.default_rng(0)
    race = Race(model.coupling(), np.zeros(model.grid.size, int), model.allowed_somewhere)
    couples = reachable_couples(race, 1)
    values = rng.normal(size=couples.size)
    whole = CoupleGraph(race, couples, None).q(values, Side.UPPER)
    for module in (racing, boxes):
        monkeypatch.setattr(module, "BLOCK_ENTRIES", 101)
    rows = np.flatnonzero(rng.random(whole.size) < 0.3)
    part = CoupleGraph(race, couples, None).only(rows)
    assert part.q(values, Side.UPPER).tolist() == whole[rows].tolist()


def test_with_many_couples_fewer_trials_give_like_advice(weekdays, monkeypatch):
    def advised():
        stages = []
        advice = certify(weekdays, progress=lambda stage, _: stages.append(stage)).certificate
        return advice.sample_size.recommended, stages.count("estimating the sample size")

    usual, trials = advised()
    monkeypatch.setattr(advising, "MANY_COUPLED_OUTCOMES", 0)
    brief, fewer = advised()
    assert fewer < trials and usual / 2 < brief < 2 * usual
