"""An exported policy, given back as `policy.table` or `baseline.table`."""

import csv
import io
import json
import math
from contextlib import suppress
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from wmdp_engine.certify import certify
from wmdp_engine.formats.export import policy_csv
from wmdp_engine.packing import to_npy
from wmdp_engine.trusted.documents.archive import COLUMNS, from_npy
from wmdp_engine.trusted.errors import ProblemError, TooLargeError
from wmdp_engine.trusted.verify import verify

LAW = {"name": "w", "distribution": {"name": "norm", "scale": 0.2}}
X = {"name": "x", "min": -1, "max": 1, "outside": "saturate"}
NAMES = ["=1+1", "-5 C ", '@b, "c"', "007", "größe", "total loss"]
HALF = {"type": "discounted", "discount": 0.5}


def plant(state=(X | {"cells": 12},), criterion=HALF, **fields):
    model = {
        "type": "dynamics",
        "state": list(state),
        "action": [{"name": "u", "values": [-1 / 3, 0, 1 / 3]}],
        "noise": [LAW],
        "next": {"x": "x + u + w"},
        "cost": "x^2 + 0.1 * u^2",
    }
    model = {name: value for name, value in (model | fields).items() if value is not None}
    return {"model": model, "criterion": criterion, "sample_advice": False}


def logged(rows):
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-1, 1, rows), rng.choice([-0.5, 0.5], rows)
    columns = {"x": x, "u": u, "next_x": np.clip(0.5 * x + u + rng.normal(0, 0.1, rows), -1, 1)}
    return plant(
        [X],
        type="transitions",
        action=[{"name": "u", "values": [-0.5, 0.5]}],
        data={"columns": {name: values.tolist() for name, values in columns.items()}},
        lipschitz={"kernel": 0.5, "cost": 2},
        noise=None,
        next=None,
    )


def finite(**fields):
    return {"model": {"type": "finite", **fields}, "criterion": HALF}


RANGED = {"name": "u", "min": -2 / 3, "max": 2 / 3}
CHANCE = {"type": "probability", "reach": "x >= 0.5", "steps": 2}
WALK = plant(
    [X | {"min": -4, "max": 4, "integer": True}],
    {"type": "total"},
    action=[{"name": "u", "values": [-1, 0, 1]}],
    noise=None,
    next={"x": "x + u"},
    terminal="x >= 2",
    cost="2 - u",
)
PROBLEMS = {
    "cells": plant(),
    "a threshold that the lower cell owns": plant(cost="x^2 + (x <= 0.5) * u"),
    "an angle and a range": plant(
        [{"name": "x", "min": -math.pi, "max": math.pi, "outside": "wrap", "cells": 14}],
        action=[RANGED],
    ),
    "two actions": plant(
        action=[RANGED, {"name": "v", "min": 0, "max": 1, "points": 4}],
        next={"x": "x + u - v + w"},
    ),
    "names": plant(
        [{"name": "-mode", "values": NAMES}, X | {"name": "=x", "cells": 3}],
        action=[{"name": "+u", "values": ["-", "+"]}],
        next={"=x": "`=x` + if(`+u` == '+', 0.3, -0.3) + w"},
        cost="`=x`^2",
    ),
    "a last row that is no total": plant(
        [{"name": "mode", "values": NAMES}], action=None, noise=None, next=None, cost="1"
    ),
    "a horizon": plant(criterion={"type": "horizon", "steps": 3}, cost="(x - step / 3)^2"),
    "an end": plant(terminal="x >= 0.5", cost="1 + (u - 0.3)^2"),
    "cells of one value": plant(
        [X],
        {"type": "probability", "reach": "x >= 1 or x == 0.25", "avoid": "x <= -1", "steps": 1},
        cost=None,
    ),
    "an end on whole numbers": WALK,
    "a chance on whole numbers": WALK | {"criterion": CHANCE},
    "a chance on cells": plant(criterion=CHANCE, cost=None),
    "a log": logged(2000),
    "a finite table": finite(
        table={
            "columns": {
                "state": NAMES * 2,
                "action": ["+"] * 6 + ["-1"] * 6,
                "next_state": NAMES[::-1] * 2,
                "probability": [1] * 12,
                "cost": [0, 1] * 3 + [1, 0] * 3,
            }
        }
    ),
    "finite labels of both sorts": finite(
        states=[-1, "-a"],
        actions=[1 / 3, 2 / 3],
        layout="state-action-next",
        transitions=[[[1, 0]] * 2, [[0, 1]] * 2],
        costs=[[0, 1], [1, 0]],
    ),
}


@cache
def learned(kind):
    return certify(PROBLEMS[kind])


def with_table(problem, text, place="policy"):
    sources = SimpleNamespace(file=lambda _: text.encode())
    return certify(problem | {place: {"table": {"file": "policy.csv"}}}, sources)


def as_a_spreadsheet_saves(text):
    """With ten digits, a decimal comma and a byte-order mark."""

    def cell(written):
        with suppress(ValueError):
            return written if written == "007" else f"{float(written):.10G}".replace(".", ",")
        return written

    saved = io.StringIO()
    csv.writer(saved, delimiter=";").writerows(map(cell, r) for r in csv.reader(io.StringIO(text)))
    return "\ufeff" + saved.getvalue()


def failures(certificate, files):
    return [check.detail for check in verify(certificate, files) if not check.passed]


@pytest.mark.parametrize("kind", PROBLEMS)
def test_an_export_comes_back_as_the_same_policy(kind):
    exported = policy_csv(learned(kind).policy)
    again = with_table(PROBLEMS[kind], exported)
    assert policy_csv(again.policy) == exported
    assert not failures(again.certificate, again.files)
    assert not any("policy.table" in each for each in again.certificate.warnings)
    saved = as_a_spreadsheet_saves(exported)
    assert as_a_spreadsheet_saves(policy_csv(with_table(PROBLEMS[kind], saved).policy)) == saved


def test_rounding_that_is_undone_is_told():
    exported = policy_csv(learned("cells").policy)
    again = with_table(PROBLEMS["cells"], as_a_spreadsheet_saves(exported))
    assert policy_csv(again.policy) == exported
    assert "-0.8333333333 as -0.8333333333333334" in " ".join(again.certificate.warnings)


def test_the_json_is_the_same_table():
    policy = learned("names").policy
    again = with_table(PROBLEMS["names"], json.dumps(policy.to_dict(), indent=1))
    assert policy_csv(again.policy) == policy_csv(policy)


# Its rows need not line up, nor end where the model does.
BY_HAND = {
    "day": ["a", "a", "b", "b"],
    "x_from": [-5, 0.25, -1, -0.5],
    "x_to": [0.25, 5, -0.5, 5],
    "u": [1 / 3, -1 / 3, 0, -1 / 3],
}


def by_hand(cells, place="policy", **changes):
    problem = plant([{"name": "day", "values": ["a", "b"]}, X | {"cells": cells}])
    return certify(problem | {place: {"table": {"columns": BY_HAND | changes}}})


@pytest.mark.parametrize("cells", [None, 8, 24])
def test_a_table_is_certified_as_it_is_on_any_grid_that_has_its_edges(cells):
    policy = by_hand(cells).policy
    for day, edge, below in ("a", 0.25, 1 / 3), ("b", -0.5, 0):
        states = [-1, math.nextafter(edge, -1), edge, 1]
        taken = [policy.act({"day": day, "x": x})["u"] for x in states]
        assert taken == [below, below, -1 / 3, -1 / 3]


@pytest.mark.parametrize(
    ("cells", "changes", "cause"),
    [
        (12, {}, "'u' changes at x = 0.25, inside one of the model's 12 cells.*remove"),
        (None, {"x_to": [0.2, 5, -0.5, 5]}, "does not cover the cell around day = 'a', x = 0.205"),
        (8, {"x_to": [0.25, 0.9, -0.5, 0.9]}, "does not cover the cell around"),
        (None, {"x_to": [0.3, 5, -0.5, 5]}, "two actions for day = 'a', x = 0.275"),
        (None, {"x_to": [0.25, 5, -2, 5]}, "row 3: 'x_from' is above 'x_to'"),
        (None, {"u": [0.33, 0, 0, 0]}, "row 1: 'u' is 0.33, but must be one of"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_with_the_cause(cells, changes, cause):
    with pytest.raises(ProblemError, match=cause):
        by_hand(cells, **changes)


def test_other_refusals():
    degrees = "x_from,x_to,u\n-180,0,0.5\n0,180,-0.5\n"
    with pytest.raises(ProblemError, match="the angle 'x' goes from -180 to 180"):
        with_table(PROBLEMS["an angle and a range"], degrees)
    with pytest.raises(ProblemError, match="no column 'x_to'"):
        with_table(plant(), "x_from,u\n-1,0\n")
    twins = plant(action=[{"name": "u", "values": ["=a", "'=a"]}], next=None, noise=None, cost="x")
    with pytest.raises(ProblemError, match="cannot tell"):
        with_table(twins, "x_from,x_to,u\n-1,1,'=a\n")
    nested = "".join(f"{-1 + k / 4000},{1 - k / 4000},0\n" for k in range(2000))
    with pytest.raises(TooLargeError, match="not overlap"):
        with_table(plant(), "x_from,x_to,u\n" + nested)


def test_a_longer_log_is_counted_on_cells_that_keep_the_table():
    old = learned("a log").policy
    new = with_table(logged(9000), policy_csv(old)).policy
    states = [{"x": x} for x in [*np.linspace(-1, 1, 999).tolist(), *old.axes[0]["edges"]]]
    assert list(map(new.act, states)) == list(map(old.act, states))
    with pytest.raises(ProblemError, match="a log is counted on equal cells"):
        with_table(logged(2000), "x_from,x_to,u\n-1,0.123456,0.5\n0.123456,1,-0.5\n")


@pytest.mark.parametrize("kind", ["cells", "a horizon", "a log", "a finite table"])
def test_a_policy_saves_nothing_on_its_own_export(kind):
    result = with_table(PROBLEMS[kind], policy_csv(learned(kind).policy), "baseline")
    saving = result.certificate.improvement
    assert saving.lower <= 0 <= saving.upper and saving.estimate == pytest.approx(0, abs=1e-3)
    assert not failures(result.certificate, result.files)


def test_a_baseline_keeps_its_own_cells_as_the_same_rule_does():
    draws = {"columns": {"w": np.random.default_rng(0).uniform(-0.4, 0.4, 400).tolist()}}
    problem = plant(noise=[{"name": "w", "min": -0.4, "max": 0.4}], data=draws)
    problem |= {"backtest": {"last": 0.3}, "start": [{"x": 0}]}
    table = with_table(problem, "x_from,x_to,u\n-1,0.1,0\n0.1,1,-0.3333333333\n", "baseline")
    rule = certify(problem | {"baseline": {"rule": {"u": "if(x < 0.1, 0, -1 / 3)"}}}).certificate
    assert table.certificate.backtest.baseline_mean == pytest.approx(rule.backtest.baseline_mean)
    saving = table.certificate.improvement
    assert saving.lower <= rule.improvement.estimate <= saving.upper


@pytest.mark.parametrize("kind", ["cells", "a log"])
@pytest.mark.parametrize("columns", [["u"], ["x_from", "x_to"]])
def test_the_check_ties_the_policy_to_the_table(kind, columns):
    result = with_table(PROBLEMS[kind], policy_csv(learned(kind).policy))
    stored = json.loads(result.files[COLUMNS])["policy.table"]["columns"]
    flipped = {stored[name]: to_npy(from_npy(result.files[stored[name]])[::-1]) for name in columns}
    assert failures(result.certificate, result.files | flipped)


def two_rows(edge, criterion=HALF, state=X, place="policy", start=0.5, **fields):
    """Nothing below the edge, and a third from it up."""
    columns = {"x_from": [-1, edge], "x_to": [edge, 1], "u": [0, 1 / 3]}
    problem = plant([state], criterion, **{"noise": None, "next": None} | fields)
    return certify(problem | {"start": [{"x": start}], place: {"table": {"columns": columns}}})


@pytest.mark.parametrize("comparison", ["<=", "<"])
@pytest.mark.parametrize(("edge", "action"), [(0.5, 1 / 3), (math.nextafter(0.5, 1), 0)])
def test_the_action_at_a_threshold_is_the_tables(comparison, edge, action):
    result = two_rows(edge, cost=f"90 * u^2 + (x {comparison} 0.5)")
    found = result.certificate
    assert result.policy.act({"x": 0.5}) == {"u": action}
    assert found.loss_lower_bound <= 180 * action**2 <= found.loss_bound
    assert found.value.upper == pytest.approx(180 * action**2 + 2 * (comparison == "<="), abs=1e-4)
    assert not failures(found, result.files)


def test_cells_that_give_a_threshold_to_the_other_side_are_no_excuse():
    given = {"state": X | {"cells": 4}, "cost": "90 * u^2 + (x <= 0.5)"}
    with pytest.raises(ProblemError, match=r"x <= 0\.5, so write it as 0\.5000000000000001"):
        two_rows(0.5, **given)
    assert two_rows(0.5000000000000001, **given).policy.act({"x": 0.5}) == {"u": 0}
    assert two_rows(0.5, place="baseline", **given).certificate.improvement.upper >= 20


def test_a_table_of_few_rows_is_not_certified_on_as_few_cells():
    walk = {"next": {"x": "x + u"}, "terminal": "x > 0.777", "cost": "1"}
    found = two_rows(-0.5, {"type": "total"}, start=0, **walk).certificate
    assert found.value.upper == pytest.approx(3, abs=1e-3) and found.loss_bound < 1e-3


def test_a_row_may_end_with_the_model_while_others_go_beyond():
    policy = by_hand(8, x_to=[0.25, 5, -0.5, 1]).policy
    assert policy.act({"day": "b", "x": 1}) == {"u": -1 / 3}


def test_a_threshold_at_0_and_a_row_at_0_alone():
    result = two_rows(0, start=0, noise=[LAW], next={"x": "x + u + w"}, cost="x^2 + (x <= 0)")
    assert result.policy.act({"x": 0}) == {"u": 1 / 3}
    assert not failures(result.certificate, result.files)
    with pytest.raises(ProblemError, match=r"at x = 0 alone.*give it a width"):
        with_table(plant([X]), "x_from,x_to,u\n-1,0,0\n0,0,0.3333333333\n0,1,0\n")
    wide = with_table(plant([X]), "x_from,x_to,u\n-1,0,0\n0,1e-6,0.3333333333\n1e-6,1,0\n")
    assert wide.policy.act({"x": 0}) == {"u": 1 / 3}


def test_an_earlier_policy_with_a_cell_at_0_alone_is_bounded_as_it_acts(tmp_path):
    """Nothing moves, so from 0 it pays for its 1/3 at each step, where doing nothing is free."""
    axes, actions = [{"name": "x", "edges": [-1, 0, 5e-324, 1]}], [{"u": 0}, {"u": 1 / 3}]
    path = tmp_path / "policy.json"
    path.write_text(json.dumps({"format": 1, "axes": axes, "actions": actions, "table": [0, 1, 0]}))
    asked = {"policy": {"certificate": str(path)}, "start": [{"x": 0}]}
    for moving in ("x + u + w", "x + 0 * w"):
        result = certify(plant([X], next={"x": moving}) | asked)
        assert not failures(result.certificate, result.files)
    assert result.certificate.loss_bound >= 2 * 0.1 / 9
