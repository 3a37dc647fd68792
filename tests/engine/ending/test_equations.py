"""Equations with sampled noise, against every policy of the true system."""

import itertools

import numpy as np
import pytest

from tests.engine.pipeline import abstraction, verified
from tests.engine.truth import integer
from wmdp_engine.search.witness import search
from wmdp_engine.trusted.bounds.ending import check_ending
from wmdp_engine.trusted.errors import WitnessError

STATES, WON, LOST = 4, 4, 5
CRITERIA = [
    {"type": "total"},
    {"type": "probability", "reach": f"s == {WON}", "avoid": f"s == {LOST}"},
    {"type": "probability", "avoid": f"s == {LOST}"},
    {"type": "probability", "reach": f"s == {WON}", "minimize": True},
]


def lookup(seed, criterion, samples=4000):
    """A table of next states by state, action and noise; and each policy's true cost."""
    rng = np.random.default_rng(seed)
    after, costs = rng.integers(6, size=(6, 2, 3)), rng.integers(0, 4, (6, 2))
    after[:, 0, 0], after[STATES:] = rng.integers(WON, 6, 6), [[[WON]], [[LOST]]]
    law = rng.dirichlet(np.ones(3) * 4)
    model = {
        "type": "dynamics",
        "state": [integer("s", 5)],
        "action": [integer("a", 1)],
        "noise": [integer("w", 2)],
        "constants": {"after": after.reshape(12, 3).tolist(), "costs": costs.tolist()},
        "next": {"s": "after[2 * s + a][w]"},
        "data": {"columns": {"w": rng.choice(3, samples, p=law).tolist()}},
    }
    if criterion["type"] == "total":
        model |= {"terminal": f"s >= {WON}", "cost": "costs[s][a]"}
    kernel, values = np.einsum("sawt,w->sat", np.eye(6)[after], law), {}
    for policy in itertools.product(range(2), repeat=STATES):
        rows = np.arange(6), [*policy, 0, 0]
        limit = np.linalg.matrix_power(kernel[rows], 2**14)[:STATES]
        if criterion["type"] == "probability":
            chance = limit[:, WON] if "reach" in criterion else 1 - limit[:, LOST]
            values[policy] = chance if criterion.get("minimize") else -chance
        elif limit[:, :STATES].max() < 1e-9:
            going = np.eye(STATES) - kernel[rows][:STATES, :STATES]
            values[policy] = np.linalg.solve(going, costs[rows][:STATES])
    return {"criterion": criterion, "model": model, "sample_advice": False}, values


@pytest.mark.parametrize("criterion", CRITERIA)
def test_no_policy_beats_the_bracket_or_paired(criterion):
    gains = []
    for seed, samples in enumerate([4000, 4000, 4000, 60, 60, 60]):
        problem, values = lookup(seed, criterion, samples)
        # A poor policy has a loss to bound.
        model = abstraction(problem | ({"policy": {"rule": {"a": "0"}}} if seed % 2 else {}))
        found = check_ending(model, search(model).witness)
        best, own = np.min([*values.values()], axis=0), values[tuple(found.policy.table[:STATES])]
        assert (found.lower[:STATES] <= best + 1e-10).all(), seed
        assert (own <= found.upper[:STATES] + 1e-10).all(), seed
        assert (own - best <= found.loss[:STATES] + 1e-10).all(), seed
        assert (found.least_loss[:STATES] <= own - best + 1e-10).all(), seed
        bounds = {bound.method: bound.loss_bound for bound in found.bounds}
        gains.append((bounds["paired"] or np.inf) < bounds["bracket"] / 100)
    assert any(gains)


def test_forged_couples_are_rejected():
    problem = lookup(1, CRITERIA[0])[0] | {"policy": {"rule": {"a": "0"}}}
    assert verified(problem).certificate.loss_lower_bound > 0
    model = abstraction(problem)
    witness = search(model).witness
    genuine = witness.paired
    for forgery, words in (
        (genuine._replace(values=genuine.values - 1), "exceeds"),
        (genuine._replace(couples=genuine.couples[::-1]), "must rise"),
        (genuine._replace(couples=genuine.couples + 36), "must rise"),
        (genuine._replace(couples=genuine.couples[1:], values=genuine.values[1:]), "beside itself"),
    ):
        witness.paired = forgery
        with pytest.raises(WitnessError, match=words):
            check_ending(model, witness)


def test_a_fair_game_of_thousands_of_steps_is_solved_though_one_may_wait():
    model = {
        "type": "dynamics",
        "state": [integer("s", 100)],
        "action": [integer("bet", 1)],
        "noise": [integer("w", 1) | {"distribution": {"name": "bernoulli", "p": 0.5}}],
        "next": {"s": "s + bet * (2 * w - 1)"},
        "terminal": "s == 0 or s == 100",
        "cost": "bet",
    }
    problem = {"criterion": CRITERIA[0], "model": model, "start": [{"s": 25}]}
    value = verified(problem).certificate.value
    assert value.lower <= 25 * 75 <= value.upper <= value.lower + 0.05
