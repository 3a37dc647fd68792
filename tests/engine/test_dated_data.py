"""Whole problems whose data have dates, against values in closed form."""

from itertools import pairwise

import numpy as np
import pytest

from tests.engine.pipeline import status_of, verified
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.inputs import read_inputs
from wmdp_engine.parsing import parse_problem


def hourly(hours):
    return [str(np.datetime64("2024-01-01T00:00") + np.timedelta64(each, "h")) for each in hours]


def read(document):
    return read_inputs(parse_problem(document).at(), LocalSources()).selections["model.data"]


def log_of(states, cost, data, start):
    model = {
        "type": "transitions",
        "state": [{"name": name, "min": 0, "max": 2, "integer": True} for name in states],
        "action": [{"name": "u", "values": [0]}],
        "cost": cost,
        "data": data,
    }
    goal = {"type": "discounted", "discount": 0.5}
    return {"criterion": goal, "model": model, "start": [start], "sample_advice": False}


def test_a_backward_log_with_missing_hours_is_doubted_until_it_has_time():
    hours = [hour for hour in range(900, 0, -1) if hour % 10]
    columns = {"at": hourly(hours), "level": [h % 3 for h in hours], "u": [0] * len(hours)}
    bare, timed = (
        verified(log_of(["level"], "level == 1", {"columns": columns} | fields, {"level": 0}))
        for fields in ({}, {"time": "at"})
    )
    assert status_of(bare, "rows_in_order") == "doubted"
    assert timed.certificate.verdict != "doubted"
    assert timed.certificate.value.estimate == pytest.approx(4 / 7)


@pytest.mark.parametrize("explicit", [False, True])
def test_a_lagged_state_makes_a_log_markov(explicit):
    levels = [0, 0, 1, 1] * 200
    columns = {"level": levels[:-1], "u": [0] * 799}
    columns |= {"next_level": levels[1:]} if explicit else {}
    data = {"columns": columns, "derive": {"before": "lag(level, 1)"}}
    problem = log_of(["level", "before"], "level", data, {"level": 0, "before": 0})
    # The levels from there are 0, 1, 1, 0 over and over.
    assert verified(problem).certificate.value.estimate == pytest.approx(0.75 / (1 - 1 / 16))


@pytest.mark.parametrize("explicit", [False, True])
def test_a_plant_is_fitted_with_a_lagged_state(explicit):
    rng, rows = np.random.default_rng(0), []
    for run in range(4):
        before = x = 0.0
        for second in range(600):
            after = 0.9 * x - 0.4 * before + rng.uniform(-1, 1)
            rows.append((run, second, x, after))
            before, x = x, after
    names = ["run", "second", "x", "next_x"][: 3 + explicit]
    columns = dict(zip(names, rng.permutation(rows).T.tolist(), strict=False))
    data = {"columns": columns, "time": "second", "episode": "run"}
    model = {
        "type": "dynamics",
        "state": [{"name": name, "min": -5, "max": 5, "cells": 6} for name in ("x", "before")],
        "unknowns": [{"name": name, "min": -2, "max": 2} for name in "ab"],
        "noise": [{"name": "w", "min": -1, "max": 1}],
        "next": {"x": "a * x + b * before + w", "before": "x"},
        "cost": "abs(x)",
        "data": data | {"derive": {"before": "lag(x, 1)"}},
    }
    goal = {"type": "discounted", "discount": 0.5}
    problem = {"criterion": goal, "model": model, "sample_advice": False}
    table = read(problem).columns
    assert sorted(zip(table["before"], table["x"], table["next_x"], strict=True)) == sorted(
        (earlier[2], x, after)
        for earlier, (_, second, x, after) in pairwise(rows)
        if 0 < second < 599 + explicit
    )
    a, b = verified(problem).certificate.parameters
    assert a.lower < 0.9 < a.upper and b.lower < -0.4 < b.upper < 0


def test_held_out_days_change_nothing_in_the_certificates_rows():
    def problem(sales):
        columns = {"at": hourly(range(0, 12 * len(sales), 12)), "sold": sales.tolist()}
        columns["gone"] = (sales == 9).astype(int).tolist()
        derive = {"forecast": "mean_before(sold, 7)", "ratio": "sold / forecast"}
        model = {
            "type": "dynamics",
            "state": [{"name": "forecast", "min": 0, "max": 20}],
            "action": [{"name": "order", "min": 0, "max": 40}],
            "noise": [{"name": "ratio", "min": 0, "max": 9, "censored": "gone"}],
            "cost": "abs(order - forecast * ratio)",
            "data": {"columns": columns, "time": "at", "per": "day", "derive": derive},
        }
        goal = {"type": "horizon", "steps": 1}
        return {"criterion": goal, "model": model, "backtest": {"from": "2024-03-01"}}

    sales = np.random.default_rng(0).integers(1, 10, 200)
    daily = sales.reshape(-1, 2).sum(axis=1)
    forecasts = np.array([daily[day - 7 : day].mean() for day in range(7, 100)])
    found, other = read(problem(sales)), read(problem(np.where(np.arange(200) < 120, sales, 3)))
    np.testing.assert_equal(found.columns, other.columns)
    np.testing.assert_allclose(found.columns["ratio"], (daily[7:] / forecasts)[:53])
    np.testing.assert_allclose(found.held_out.seen["forecast"], forecasts[53:])
    np.testing.assert_equal(found.columns["gone"], (sales == 9).reshape(-1, 2).any(axis=1)[7:60])
