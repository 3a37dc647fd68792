"""How a plant's grid is chosen and refined, and what its certificate says of that."""

import numpy as np
import pytest
from scipy import linalg

from tests.engine.pipeline import changed, refusal, verified
from tests.engine.truth import Heater, bound_of, criterion, integer
from wmdp_engine import certify
from wmdp_engine.choosing import plant_sizes
from wmdp_engine.choosing.edges import graded_edges
from wmdp_engine.choosing.simulation import RUNS
from wmdp_engine.trusted.errors import TooLargeError

OPTIMUM = (
    float(linalg.solve_discrete_are([[0.9**0.5]], [[0.9**0.5]], [[1]], [[1]])[0, 0]) * 0.25 * 9
)


def regulator(cells=None, pole=1, power=4, state=None, **extra):
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": -6, "max": 6, "cells": cells} | (state or {})],
        "action": [{"name": "u", "min": -power, "max": power}],
        "noise": [{"name": "w", "distribution": {"name": "norm", "scale": 0.5}}],
        "next": {"x": f"{pole} * x + u + w"},
        "cost": "x^2 + u^2",
    }
    return {"criterion": criterion(0.9), "model": model, "start": [{"x": 0}]} | extra


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setitem(plant_sizes.CELLS, 1, 60)


def test_the_grids_part_is_of_second_order_and_the_bins_stay():
    results = [certify(regulator(cells)) for cells in (60, 120, 240)]
    brackets = [bound_of(result, "bracket") for result in results]
    assert np.all(
        np.divide([b.loss_bound for b in brackets[:-1]], [b.loss_bound for b in brackets[1:]]) > 3
    )
    assert len({bracket.terms["bins[w]"] for bracket in brackets}) == 1
    assert all(r.certificate.value.lower <= OPTIMUM <= r.certificate.value.upper for r in results)
    assert (
        brackets[0].terms["form"] == "shaped" and "problem's own" in brackets[0].terms["refinement"]
    )


def test_chosen_cells_beat_as_many_equal_ones(small_budget):
    chosen, equal = verified(regulator()), certify(regulator(60))
    assert chosen.policy.shape == (60,) and 0.0 in chosen.policy.axes[0]["edges"]
    assert chosen.certificate.loss_bound < equal.certificate.loss_bound / 3


def test_a_target_refines_the_grid(small_budget):
    first = certify(regulator()).certificate.loss_bound
    result = verified(regulator(target_loss=first / 5))
    assert result.certificate.target == "met" and result.policy.shape == (240,)
    assert bound_of(result, "bracket").terms["refinement"] == "the target is met"


def test_refining_stops_once_the_data_hold_the_bound_up(small_budget):
    problem = changed(
        Heater().sampled(np.random.default_rng(0), 30, cells=None), action=[integer("u", 0)]
    )
    result = certify(problem | {"target_loss": 1e-6})
    assert bound_of(result, "bracket").terms["refinement"] == "the grid no longer matters"


def test_a_slow_loop_gets_more_even_cells():
    rng = np.random.default_rng(0)
    quick = rng.normal(0, 0.1, (40, RUNS))
    slow = quick[:1] + 0.1 * quick
    widths = [
        np.diff(graded_edges((-4, 4), x.ravel(), np.ones(x.size), 200)) for x in (quick, slow)
    ]
    assert widths[0].max() / widths[0].min() > 5 > widths[1].max() / widths[1].min()


def test_a_plant_that_only_its_range_holds_gets_a_warning_with_the_chance():
    runaway = {"cells": 40, "pole": 3, "power": 0.01}
    (warning,) = certify(regulator(**runaway) | {"start": [{"x": 5}]}).certificate.warnings
    assert "'x' goes beyond its range in about 100.0% of steps" in warning
    assert not certify(regulator(**runaway, state={"outside": "saturate"})).certificate.warnings
    assert not certify(regulator(40)).certificate.warnings


def test_a_discrete_state_must_land_on_its_values():
    problem = changed(regulator(), state=[integer("x", 5)])
    assert "a value that 'x' does not take" in refusal(problem)


def test_a_refusal_for_size_names_what_the_user_set():
    with pytest.raises(TooLargeError, match=r"400,000 cells.*fewer `cells`"):
        certify(regulator(400_000))


def test_a_plants_advice_runs_at_most_four_more_certifications():
    stages = []
    problem = Heater().sampled(np.random.default_rng(0), 100, cells=20) | {"sample_advice": True}
    assert certify(problem, progress=lambda stage, _: stages.append(stage)).certificate.sample_size
    assert 0 < stages.count("estimating the sample size") <= 4
