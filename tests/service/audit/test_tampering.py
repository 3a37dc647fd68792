"""Whatever verifies is true, however its recipe and its witness were changed.

WMDP_TEST_FORGERIES sets how many forgeries of each plant must verify.
"""

import os
import zlib
from importlib import import_module

import numpy as np
import pytest

from tests.service.audit.forger import Forger
from tests.service.audit.forgery import Forgery
from tests.service.audit.plants import PLANTS
from wmdp_engine import certify
from wmdp_engine.choosing.learn import enumerated
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.trusted.documents.archive import from_npy

FORGERIES = int(os.environ.get("WMDP_TEST_FORGERIES", "2"))
# Each of these has a term of the formulas that few forgeries test.
MORE = {"many_outcomes": 4, "gamble": 10}


def false_claims(forgery, plant):
    """Each claim that some true system contradicts, with by how much."""
    certificate, table = forgery.certificate, DecisionTable.from_files(forgery.files)
    cells = np.array([table.policy.locate(point)[0] for point in plant.points])
    start, rewards = plant.start, "reward" in plant.problem["model"]
    lower, upper = (-table.upper, -table.lower) if rewards else (table.lower, table.upper)
    excesses = [
        (each["name"], max(each["lower"] - true, true - each["upper"]))
        for each in certificate["parameters"]
        for true in [plant.parameters[each["name"]]]
    ]
    for world in plant.worlds(certificate["format"]):
        optimum, achieved = world.optimum, world.cost(table.policy.table[cells])
        loss = achieved - optimum
        worst = loss[start].max()
        excesses += [
            ("lower", (lower[cells] - optimum).max()),
            ("upper", (achieved - upper[cells]).max()),
            ("a state's loss", (loss - table.loss_bound[cells]).max()),
            ("loss_bound", worst - certificate["loss_bound"]),
            ("loss_lower_bound", certificate["loss_lower_bound"] - worst),
        ]
        excesses += [
            (bound["method"], worst - bound["loss_bound"])
            for bound in certificate["bounds"]
            if bound["loss_bound"] is not None
        ]
        if (share := certificate["relative_loss_bound"]) is not None:
            excesses.append(("relative", (loss - share * np.abs(optimum))[start].max()))
        if target := plant.problem.get("target_loss"):
            sign = {"met": 1, "missed": -1}.get(certificate["target"], 0)
            excesses.append(("target", sign * (worst - target)))
        if learned := certificate["learned_value"]:
            at = start[table.loss_bound[cells[start]].argmax()]
            cost = world.cost(from_npy(forgery.files["witness/policy.npy"])[cells])[at]
            excesses.append(("learned", max(learned["lower"] - cost, cost - learned["upper"])))
    return {claim: excess for claim, excess in excesses if not excess <= plant.slack}


@pytest.mark.parametrize("name", PLANTS)
def test_whatever_verifies_is_true(name, monkeypatch):
    # Witnesses that go through a plant's posts are tampered with in tests/engine/plants.
    monkeypatch.setattr(import_module("wmdp_engine.certify"), "learn", enumerated)
    plant = PLANTS[name]()
    genuine = certify(plant.problem)
    assert not false_claims(Forgery.of_result(genuine), plant)
    accepted, wanted = 0, FORGERIES * MORE.get(name, 1)
    for seed in range(6 * wanted + 2):
        forgery = Forgery.of_result(genuine)
        forger = Forger(forgery, np.random.default_rng([zlib.crc32(name.encode()), seed]))
        forger.forge()
        if forgery.verify().valid:
            assert not false_claims(forgery, plant), (seed, forger.moves)
            accepted += forgery.files != genuine.files and bool(forger.moves)
        if accepted == wanted:
            return
    pytest.fail(f"only {accepted} forgeries verified, so too little was tested")
