"""A threshold falls on a cell's edge, and is not ambiguous there."""

import numpy as np
import pytest

from tests.engine.pipeline import abstraction, verified
from wmdp_engine.parsing import parse_problem
from wmdp_engine.trusted.models.logs.grids import log_grids
from wmdp_engine.trusted.models.thresholds import thresholds_of
from wmdp_engine.trusted.rounding import Side

DISCOUNTED = {"type": "discounted", "discount": 0.9}


def plant(cost, move=None, criterion=DISCOUNTED, start=0.99, **state):
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": 0, "max": 2, **state}],
        "noise": [{"name": "w", "distribution": {"name": "uniform", "loc": 0, "scale": 0.5}}],
        "next": {"x": move} if move else {},
        "cost": cost,
    }
    return {"model": model, "criterion": criterion, "start": [{"x": start}]}


@pytest.mark.parametrize(
    ("cost", "move", "start", "state"),
    [
        ("x >= 1", None, 0.99, {"cells": 20}),
        ("x >= 1", "0.5 * x + 0.8 * w", 0.99, {"cells": 20}),
        ("x >= 1", "0.5 * x + w", 0.99, {"cells": 20}),
        ("x > 1", "0.5 * x + w", 1, {"cells": 20}),
        ("x > 1", "min(x + w, 1)", 1, {"cells": 20}),
        ("x < 1", None, 1, {"cells": 20}),
        ("x <= 1", None, 1.01, {"cells": 20}),
        ("floor(x)", None, 0.99, {"cells": 20}),
        ("x >= 1", "if(x < 1, 0.5, 1.5)", 0.99, {"cells": 20}),
        ("x > 0.7373", None, 0.7373, {}),
        ("abs(x - 1) >= 0.4375", None, 1.4374, {}),
    ],
)
def test_a_cost_that_is_never_paid_is_bounded_by_zero(cost, move, start, state):
    value = verified(plant(cost, move, start=start, **state)).certificate.value
    assert -1e-5 < value.lower <= 0 <= value.upper < 1e-5


@pytest.mark.parametrize("cost", ["x >= 1", "x > 1"])
def test_each_side_of_a_threshold_has_its_own_cost_in_a_horizon(cost):
    table = verified(plant(cost, criterion={"type": "horizon", "steps": 3}, cells=10)).decisions
    below, above = np.nextafter(1, [0, 2])
    found = table.decide([{"x": float(x)} for x in (below, 1, above)])
    for decision, truth in zip(found, (0, 3 * (cost == "x >= 1"), 3), strict=True):
        assert truth - 1e-5 < decision.value.lower <= truth <= decision.value.upper < truth + 1e-5


def test_enumerated_outcomes_leave_a_cell_s_open_edge_out():
    model = abstraction(plant("x >= 1", cells=4))
    assert model.backups.q(np.arange(4.0), Side.UPPER) == pytest.approx(
        [0, 0.9, 2.8, 3.7], abs=1e-9
    )
    assert model.backups.q(np.arange(4.0), Side.LOWER) == pytest.approx(
        [0, 0.9, 2.8, 3.7], abs=1e-9
    )


def test_a_real_state_between_two_floats_is_not_taken_for_the_lower():
    """0.1 + 0.2 is a hair above the float 0.3, and below the next one."""
    value = verified(plant("x > 0.3", "0.1 + 0.2", start=0.1, cells=20)).certificate.value
    assert value.lower <= 9 <= value.upper


def test_thresholds_are_found_through_arithmetic_lists_and_steps():
    problem = plant("0", criterion={"type": "probability", "steps": 2})
    problem["criterion"] |= {"avoid": "2 * x - 1 > 2", "reach": "x < limit[step] or x + m == 1.25"}
    problem["model"]["constants"] = {"limit": [0.1, 0.2, 0.3]}
    problem["model"]["state"].append({"name": "m", "values": [0, 1]})
    read = parse_problem(problem).at()
    assert set(thresholds_of(read.model, read.criterion)["x"]) == {
        (1.5, True),
        *((limit, False) for limit in (0.1, 0.2, 0.3)),
        *((edge, closed) for edge in (0.25, 1.25) for closed in (False, True)),
    }


def test_a_log_s_grids_put_edges_on_its_sets():
    model = {
        "type": "transitions",
        "state": [{"name": "x", "min": 0, "max": 1}],
        "lipschitz": {"cost": 0, "kernel": 1},
    }
    goal = {"type": "probability", "reach": "x > 0.7", "avoid": "x < 0.1"}
    read = parse_problem({"model": model, "criterion": goal})
    for grid in log_grids(read.model, read.criterion)[8:]:
        assert grid["x"].count(0.7) == 2 and grid["x"].count(0.1) == 1


def test_arithmetic_that_rounds_beside_a_threshold_cuts_no_cell():
    stops = abstraction(
        plant("0", criterion={"type": "probability", "reach": "abs(x - 1) <= 0.75"})
    ).stops
    assert stops.surely.any() and (stops.surely == stops.possibly).all()


@pytest.mark.parametrize(
    ("end", "move", "start"), [("x >= 2", "x + 0.5 + w", 0), ("x == 0", "x - 0.5 - w", 2)]
)
@pytest.mark.parametrize(
    ("criterion", "truth"),
    [
        ({"type": "probability", "steps": 3}, 5 / 6),
        ({"type": "total"}, 3 + 1 / 6),
        (DISCOUNTED, 2.71 + 0.729 / 6),
    ],
)
def test_a_set_that_holds_only_where_a_range_saturates(end, move, start, criterion, truth):
    """The third step gets there unless three uniform draws sum to under a third of their most."""
    problem = plant("1", move, dict(criterion), start, outside="saturate")
    if criterion["type"] == "probability":
        problem["criterion"]["reach"] = end
    else:
        problem["model"]["terminal"] = end
    value = verified(problem).certificate.value
    assert value.lower <= truth <= value.upper < value.lower + 0.03


@pytest.mark.parametrize("criterion", [{"type": "total"}, DISCOUNTED])
def test_a_factor_of_the_noise_that_is_zero_everywhere(criterion):
    problem = plant("1", "x + 0.5 + w + max(x - 2, 0) * w", criterion, 0, outside="stop")
    value, truth = verified(problem).certificate.value, 2.71 + 0.729 / 6
    assert value.lower <= (truth if "discount" in criterion else 3 + 1 / 6) <= value.upper
