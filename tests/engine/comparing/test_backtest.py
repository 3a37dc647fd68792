"""Backtests, against replays that are written out by hand in plain Python."""

import json

import numpy as np
import pytest

from service.api.results import _saving
from tests.engine.horizons import horizon
from tests.engine.pipeline import changed, refusal, verified
from tests.engine.truth import Heater, integer
from wmdp_engine.comparing import replay
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.trusted.documents.archive import BACKTEST_PAID, BACKTEST_TIMES, from_npy

DAYS = np.datetime64("2024-01-01") + np.arange(200)
DEMAND = np.random.default_rng(0).binomial(6, 0.5, 200)
HELD = DEMAND[150:]


def shop(columns=None, data=None, **extra):
    columns = {"date": DAYS.astype(str), "demand": DEMAND} | (columns or {})
    model = {
        "type": "dynamics",
        "state": [integer("stock", 6)],
        "action": [integer("order", 6)],
        "noise": [integer("demand", 6)],
        "next": {"stock": "stock + order - demand"},
        "cost": "order + max(stock + order - demand, 5 * (demand - stock - order))",
        "data": {"columns": {n: x.tolist() for n, x in columns.items()}, "time": "date"}
        | (data or {}),
    }
    return {
        "model": model,
        "criterion": {"type": "discounted", "discount": 0.9},
        "start": [{"stock": 1}],
        "baseline": {"rule": {"order": "2"}},
        "backtest": {"last": 0.25},
        "sample_advice": False,
    } | extra


def by_hand(act, demands, stock=1):
    """Each day's cost, whether it was short, and the last stock."""
    costs, short = [], []
    for step, demand in enumerate(demands):
        left = stock + (order := act(step, stock)) - demand
        costs.append(order + max(left, -5 * left))
        short.append(left < 0)
        stock = min(max(left, 0), 6)
    return np.array(costs, float), np.array(short), stock


def learned(result):
    timed = result.policy.axes[0]["name"] == "step"
    return lambda step, x: result.policy.act({"stock": x} | ({"step": step} if timed else {}))[
        "order"
    ]


def paid(result):
    return from_npy(result.files[BACKTEST_PAID])


def warned(result, words):
    return any(words in each for each in result.certificate.warnings)


def test_both_policies_meet_the_held_out_days():
    result = verified(shop(measures={"short": {"of": "demand > stock + order"}}))
    (ours, short, _), (theirs, their_short, _) = (
        by_hand(act, HELD) for act in (learned(result), lambda *_: 2)
    )
    stated, saved = result.certificate.backtest, theirs - ours
    assert paid(result).tolist() == [ours.tolist(), theirs.tolist()]
    assert (stated.rows, stated.first, stated.last) == (50, "2024-05-30", "2024-07-18")
    assert result.certificate.data[0].rows_used == 150
    assert (stated.mean, stated.baseline_mean) == pytest.approx((ours.mean(), theirs.mean()))
    assert stated.measures == {"short": short.mean()}
    assert stated.baseline_measures == {"short": their_short.mean()}
    assert stated.saving == pytest.approx(saved.mean()) and stated.saving > 0
    assert (stated.share_better, stated.share_worse) == ((saved > 0).mean(), (saved < 0).mean())
    assert 0.4 < stated.standard_error / (saved.std() / 50**0.5) < 2.5
    times = from_npy(result.files[BACKTEST_TIMES]).astype("datetime64[s]")
    assert (times == DAYS[150:]).all()


def test_rewards_keep_their_sign_and_a_baseline_is_optional():
    problem = shop(backtest={"from": "2024-05-30"})
    rewarded = changed(problem, cost=None, reward=f"-({problem['model']['cost']})")
    costs, rewards = (verified(each).certificate.backtest for each in (problem, rewarded))
    assert (rewards.mean, rewards.baseline_mean) == (-costs.mean, -costs.baseline_mean)
    assert (rewards.saving, rewards.share_better) == (costs.saving, costs.share_better)
    alone = verified(problem | {"baseline": None}).certificate
    assert (alone.backtest.mean, alone.backtest.saving, alone.improvement) == (
        costs.mean,
        None,
        None,
    )


def test_a_horizon_starts_again_and_pays_its_final_cost_when_it_ends():
    problem = shop(criterion=horizon(7, discount=0.9), baseline={"rule": {"order": "mod(step, 4)"}})
    result = verified(changed(problem, final_reward="0.5 * stock"))
    for row, act in zip(paid(result), (learned(result), lambda step, _: step % 4), strict=True):
        weeks = [by_hand(act, HELD[first : first + 7]) for first in range(0, 50, 7)]
        for costs, _, stock in weeks[:-1]:
            costs[-1] -= 0.5 * stock
        assert row.tolist() == np.concatenate([costs for costs, *_ in weeks]).tolist()


def test_episodes_and_long_stretches_start_again(monkeypatch):
    result = verified(shop({"shop": np.arange(200) // 20}, {"episode": "shop"}))
    parts = [by_hand(lambda *_: 2, part)[0] for part in np.split(HELD, [10, 30])]
    assert paid(result)[1].tolist() == np.concatenate(parts).tolist()
    monkeypatch.setattr(replay, "LONGEST_LANE", 30)
    result = verified(shop(baseline={"rule": {"order": "4"}}))
    parts = [by_hand(lambda *_: 4, part)[0] for part in np.split(HELD, [30])]
    assert paid(result)[1].tolist() == np.concatenate(parts).tolist()
    assert warned(result, "starts again every")


def test_shops_that_share_their_dates_each_keep_their_stock():
    columns = {"date": DAYS[np.arange(200) // 2].astype(str), "shop": np.arange(200) % 2}
    result = verified(shop(columns, {"episode": "shop"}, baseline={"rule": {"order": "4"}}))
    for own in slice(0, None, 2), slice(1, None, 2):
        assert paid(result)[1, own].tolist() == by_hand(lambda *_: 4, HELD[own])[0].tolist()
    assert not warned(result, "starts again every")


def test_a_logged_stock_only_starts_the_run():
    result = verified(shop({"stock": np.full(200, 6)}))
    assert paid(result)[1].tolist() == by_hand(lambda *_: 2, HELD, stock=6)[0].tolist()
    assert warned(result, "the actions move 'stock'")


def test_a_table_and_an_earlier_certificate_act_as_they_say(tmp_path):
    orders = [5, 3, 3, 0, 1, 0, 0]
    table = {"table": {"columns": {"stock": list(range(7)), "order": orders}}}
    first = verified(shop(policy=table))
    (tmp_path / "old.json").write_text(json.dumps(first.policy.to_dict()))
    expected = by_hand(lambda _, stock: orders[stock], HELD)[0].tolist()
    assert paid(first)[0].tolist() == expected
    for baseline in table, {"certificate": "old.json"}:
        assert (
            paid(verified(shop(baseline=baseline), LocalSources(tmp_path)))[1].tolist() == expected
        )


def test_a_forecast_is_read_from_the_data_even_beyond_its_range():
    rng = np.random.default_rng(1)
    forecast, ratio = rng.uniform(20, 90, 200), rng.uniform(0.6, 1.4, 200)
    forecast[170] = 130
    model = {
        "state": [{"name": "forecast", "min": 0, "max": 100, "cells": 50}],
        "action": [{"name": "order", "min": 0, "max": 200}],
        "noise": [{"name": "ratio", "min": 0, "max": 2}],
        "next": {},
        "cost": "abs(order - forecast * ratio)",
    }
    problem = shop({"forecast": forecast, "ratio": ratio}, criterion=horizon(1))
    problem |= {"start": [{"forecast": 50}], "baseline": {"rule": {"order": "1.2 * forecast"}}}
    result = verified(changed(problem, **model))
    ours = [result.policy.act({"forecast": x}, clip=True)["order"] for x in forecast]
    orders = np.array([ours, 1.2 * forecast.clip(0, 100)])
    assert paid(result) == pytest.approx(np.abs(orders - forecast * ratio)[:, 150:])
    assert warned(result, "'forecast' is beyond its range in 1 of")


def test_a_fitted_plant_replays_its_residuals():
    heater, rng = Heater(), np.random.default_rng(0)
    problem = heater.fitted(rng, 2000, cells=40)
    problem |= {"backtest": {"last": 0.1}, "baseline": {"rule": {"u": "0"}}}
    result = verified(problem)
    a, b = (each.estimate for each in result.certificate.parameters)
    x, u = (np.array(problem["model"]["data"]["columns"][name]) for name in "xu")
    actors = lambda state: result.policy.act({"x": state})["u"], lambda _: 0.0
    for row, act in zip(paid(result), actors, strict=True):
        state, costs = x[1800], []
        for residual in (x[1:] - a * x[:-1] - b * u[:-1])[1800:]:
            costs.append(abs(state) + 0.5 * act(state) ** 2)
            state = np.clip(a * state + b * act(state) + residual, -2, 2)
        assert row == pytest.approx(costs)


def runs_by_hand(orders, longest):
    """For each run of all policies together: how many rows each went on, and whether it ran out."""
    row = 0
    while True:
        ends = []
        for order in orders:
            stocks, out = [3], False
            while len(stocks) <= longest and not out:
                if row + len(stocks) > HELD.size:
                    return
                stocks.append(min(stocks[-1] + order - HELD[row + len(stocks) - 1], 6))
                out = stocks[-1] <= 0
            ends.append((len(stocks) - 1, out))
        yield ends
        row += longest if longest < 50 else max(steps for steps, _ in ends)


def test_runs_that_stop_wait_for_each_other():
    problem = shop(policy={"rule": {"order": "1"}}, start=[{"stock": 3}])
    result = verified(changed(problem, cost="1", terminal="stock == 0"))
    runs = np.array(list(runs_by_hand((1, 2), 50)))[:, :, 0]
    expected = [np.arange(max(run)) < run[:, None] for run in runs]
    assert len(runs) > 5
    assert (paid(result)[:, : runs.max(axis=1).sum()] == np.hstack(expected)).all()


def test_a_probability_is_a_share_of_the_whole_runs():
    goal = {"type": "probability", "avoid": "stock == 0", "steps": 4}
    problem = shop(policy={"rule": {"order": "3"}}, start=[{"stock": 3}], criterion=goal)
    state = integer("stock", 6) | {"outside": "saturate"}
    stated = verified(changed(problem, cost=None, state=[state])).certificate.backtest
    safe = 1 - np.array(list(runs_by_hand((3, 2), 4)))[:, :, 1].mean(axis=0)
    assert (stated.mean, stated.baseline_mean) == pytest.approx(tuple(safe))
    assert stated.saving == pytest.approx(safe[0] - safe[1]) and stated.saving > 0
    assert _saving(stated) == pytest.approx(safe[0] / safe[1] - 1)


@pytest.mark.parametrize("shops", [np.arange(200) // 10, np.arange(200) % 16])
def test_rows_too_few_for_a_run_do_not_count_its_early_failure(shops):
    goal, rule = {"type": "probability", "avoid": "stock == 0", "steps": 8}, {"order": "3"}
    problem = shop({"shop": shops}, {"episode": "shop"}, criterion=goal, policy={"rule": rule})
    state = integer("stock", 6) | {"outside": "saturate"}
    problem = changed(problem | {"backtest": {"last": 0.8}}, cost=None, state=[state])
    runs = [DEMAND[40:][shops[40:] == each] for each in set(shops[40:])]
    safe = [all(by_hand(lambda *_: 3, run[: k + 1])[2] for k in range(8)) for run in runs]
    assert verified(problem).certificate.backtest.mean == pytest.approx(np.mean(safe))


def test_censored_rows_and_noise_that_is_drawn_are_warned_of():
    problem = shop({"gone": (DEMAND >= 5).astype(int)})
    price = {"name": "price", "distribution": {"name": "bernoulli", "p": 0.5}}
    noise = [integer("demand", 6) | {"censored": "gone"}, price]
    cost = f"price + {problem['model']['cost']}"
    result = verified(changed(problem, noise=noise, cost=cost, independent_noise=True))
    assert warned(result, f"in {(HELD >= 5).sum()} of the backtest's 50 rows, 'demand' is only")
    assert warned(result, "draws it from its law")
    hands = [by_hand(act, HELD)[0] for act in (learned(result), lambda *_: 2)]
    ours, theirs = paid(result) - hands
    assert (ours == theirs).all() and set(ours) == {0, 1}


def test_what_cannot_be_replayed_is_refused_from_the_request():
    problem, absent = shop(), {"file": "absent.csv"}
    log = {key: problem["model"][key] for key in ("state", "action")}
    log |= {"type": "transitions", "cost": "stock", "data": absent}
    finite = {"type": "finite", "table": absent}
    law = [{"name": "demand", "distribution": {"name": "binom", "n": 6, "p": 0.5}}]
    for wrong, words in (
        (problem | {"model": log}, "has no equations"),
        (problem | {"model": finite}, "has no equations"),
        (changed(problem, noise=law, data=None), "no `data`"),
        (changed(problem, data=absent | {"repeats": "n"}), "no order"),
        (problem | {"task": "plan", "target_loss": 1, "baseline": None}, "remove `backtest`"),
        (problem | {"criterion": {"type": "probability", "avoid": "stock == 0"}}, "`steps`"),
    ):
        assert words in refusal(wrong)
