"""What the check refuses, and its rounding."""

from fractions import Fraction

import numpy as np
import pytest

from tests.engine.pipeline import abstraction, changed
from tests.engine.truth import Lookup, shop
from wmdp_engine.search import fixed_point
from wmdp_engine.search.witness import CUT_SHORT, search
from wmdp_engine.trusted.bounds.bracket import BracketWitness, StepsWitness
from wmdp_engine.trusted.bounds.check import check
from wmdp_engine.trusted.bounds.paired import PairedWitness
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.rounding import Side


def searched(discount=0.9, **model):
    built = abstraction(changed(shop(4, setup=2, discount=discount).problem([9] * 5), **model))
    return built, search(built)[0]


@pytest.mark.parametrize(
    ("part", "name"),
    [("formulas", "values"), ("bracket", "lower"), ("bracket", "upper"), ("paired", "values")],
)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_witness_must_be_finite(part, name, value):
    model, witness = searched()
    getattr(getattr(witness, part), name)[0] = value
    with pytest.raises(WitnessError, match="not finite"):
        check(model, witness)


def test_a_witness_must_fit_the_cells():
    model, witness = searched()
    witness.bracket = witness.bracket._replace(upper=witness.bracket.upper[:1])
    with pytest.raises(WitnessError, match="each cell"):
        check(model, witness)


@pytest.mark.parametrize(
    ("action", "why"), [(4, "not allowed"), (5, "not listed"), (-1, "not listed")]
)
def test_the_policy_must_be_allowed(action, why):
    model, witness = searched(allowed="x + u <= 4")
    witness.policy[-1] = action
    with pytest.raises(WitnessError, match=why):
        check(model, witness)


def test_the_average_criterion_cannot_drop_a_pair():
    model, witness = searched(discount=None)
    for dropped in range(witness.paired.couples.size):
        cut = search(model)[0]
        cut.paired = PairedWitness(*(np.delete(array, dropped) for array in cut.paired))
        with pytest.raises(WitnessError, match="missing"):
            check(model, cut)


def test_tau_must_bound_the_steps():
    table = {"state": [0, 0], "action": [0, 0], "next_state": [0, 1], "probability": [0.9, 0.1]}
    model = {"type": "finite", "terminal": [1], "table": {"columns": table | {"cost": [1, 1]}}}
    built = abstraction({"criterion": {"type": "total"}, "model": model})
    values, steps = np.array([10.0, 0.0]), StepsWitness(np.array([10.1, 0.0]))
    witness = Witness(np.zeros(2, np.int64), BracketWitness(values, values), None, steps)
    assert check(built, witness).upper == pytest.approx([10, 0])
    witness.bracket = witness.bracket._replace(lower=np.array([3.0, -1.0]))
    with pytest.raises(WitnessError, match="0 on terminal"):
        check(built, witness)
    witness.steps = StepsWitness(np.array([9.9, 0.0]))
    with pytest.raises(WitnessError, match="number of steps"):
        check(built, witness)


@pytest.mark.parametrize("seed", range(10))
def test_backups_are_rounded_outward(seed):
    rng = np.random.default_rng(seed)
    rows, costs = rng.dirichlet(np.ones(30), (30, 1)), rng.normal(size=(30, 1))
    model = {"type": "finite", "layout": "state-action-next", "transitions": rows.tolist()}
    criterion = {"type": "discounted", "discount": 0.9}
    built = abstraction({"criterion": criterion, "model": model | {"costs": costs.tolist()}})
    v = 1e8 * rng.normal(size=30)
    low, high = (built.backups.q(v, side) for side in (Side.LOWER, Side.UPPER))
    for state, law in enumerate(rows[:, 0]):
        ahead = sum(Fraction(p) * Fraction(x) for p, x in zip(law, v, strict=True)) / sum(
            map(Fraction, law)
        )
        assert (
            Fraction(low[state])
            < Fraction(costs[state, 0]) + Fraction(0.9) * ahead
            < Fraction(high[state])
        )


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(fixed_point, "MAX_WORK", 1)
    assert search(searched()[0]).warnings == [CUT_SHORT]


def test_large_values_on_few_pairs_cannot_hide_a_loss():
    plant = Lookup(np.array([[[0], [1]], [[1], [1]]]), np.array([[[1.0], [1]], [[0], [0]]]), 0.5)
    model = abstraction(plant.problem([1], policy={"rule": {"u": "0"}}))
    witness = search(model).witness
    witness.paired = PairedWitness(np.array([0, 3]), np.full(2, 100.0))
    assert check(model, witness).loss[0] >= 2 - 1


def test_two_actions_with_one_enclosure_are_not_the_same_action():
    model = {
        "noise": [{"name": "w", "min": 0, "max": 1000}],
        "next": {"x": "x"},
        "cost": "abs(u - mod(w, 1))",
        "data": {"columns": {"w": (np.arange(1, 50) * 20 + 0.9).tolist()}},
    }
    built = abstraction(
        changed(shop(1, discount=0.0).problem([], policy={"rule": {"u": "0"}}), **model)
    )
    assert check(built, search(built)[0]).loss[0] >= 0.9 - 0.1
