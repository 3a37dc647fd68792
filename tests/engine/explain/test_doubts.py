"""Each doubt: that it is raised, what it says, and that its patch answers it."""

import json
import re

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.engine.explain.honest import (
    COUNT,
    FORECAST,
    REAL,
    doubts_of,
    fitted,
    heated,
    logged,
    machine,
    sampled,
    weekly,
)
from tests.engine.pipeline import changed, verified
from wmdp_engine import certify
from wmdp_engine.patches import merged

TIME = np.arange(700)
WEEK = np.array([5, 7, 5, 6, 9, 14, 2])[TIME % 7]
DATES = np.datetime64("2024-01-01") + TIME


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def only_doubt(problem, name):
    doubts = doubts_of(problem)
    assert [each.name for each in doubts] == [name], doubts
    return doubts[0]


def mended(problem):
    """After the first patch, which must answer every doubt."""
    patch = doubts_of(problem)[0].patch
    assert patch["looks"] == problem.get("looks", 1) + 1 and "columns" not in json.dumps(patch)
    problem = merged(problem, patch)
    assert not doubts_of(problem)
    return problem


def noise_of(problem):
    return problem["model"]["noise"][0]


def dated(problem, **fields):
    return merged(
        problem, {"model": {"data": {"columns": {"date": DATES.astype(str).tolist()}} | fields}}
    )


def persistent(rng, strength=0.6, n=700):
    return lfilter([1], [1, -strength], rng.normal(size=n))


def detail_of(problem, name):
    found = {each.name: each.detail for each in certify(problem).certificate.assumptions}
    return found.get(name)


def test_a_level_that_follows_a_state_is_doubted_in_its_units(rng):
    forecast = rng.uniform(0, 100, 700)
    problem = sampled({"w": rng.normal(forecast / 100), "forecast": forecast}, REAL, FORECAST)
    doubt = only_doubt(problem, "independent_of_state")
    assert re.search(
        r"where 'forecast' was at (least [67]|most 3)\d\.?\d*, 'w' averaged", doubt.detail
    )
    assert 0.3 < noise_of(mended(problem))["drift"] < 0.7


def test_a_spread_that_follows_a_state_is_doubted_though_some_cells_are_empty(rng):
    forecast = rng.uniform(1, 3, 700)
    cells = np.where(TIME % 5, forecast, None)
    problem = sampled({"w": rng.normal(0, forecast), "forecast": cells}, REAL, FORECAST)
    assert "strayed from its mean" in only_doubt(problem, "independent_of_state").detail


def test_a_state_that_only_mirrors_what_is_given_is_not_doubted(rng):
    columns = {"w": rng.poisson(WEEK), "forecast": WEEK + rng.normal(size=700)}
    assert not doubts_of(weekly(columns, COUNT | {"given": "day"}, FORECAST))


def test_a_discrete_state_that_explains_the_doubts_is_given_and_no_drift(rng):
    columns = {"w": rng.poisson(WEEK), "forecast": WEEK + rng.normal(size=700)}
    problem = weekly(columns, COUNT, FORECAST) | {"looks": 3}
    assert noise_of(mended(problem)) == {"name": "w", "given": "day"} | COUNT


def test_a_second_state_joins_the_list_under_given(rng):
    offer = rng.integers(2, size=700)
    columns = {"w": rng.poisson(WEEK + 5 * offer), "offer": offer}
    problem = weekly(columns, COUNT | {"given": "day"}, {"name": "offer", "values": [0, 1]})
    assert noise_of(mended(problem))["given"] == ["day", "offer"]


def test_what_is_given_already_is_not_advised_again(rng):
    problem = weekly({"w": WEEK + persistent(rng)}, REAL | {"given": "day"})
    assert all("`given`" not in each.remedy for each in doubts_of(problem))
    assert noise_of(mended(problem))["given"] == "day"


def test_no_drift_answers_a_dependence_on_what_an_action_moves(rng):
    x = rng.uniform(0, 100, 700)
    problem = sampled(
        {"w": rng.normal(x / 50), "forecast": x}, REAL, FORECAST, next={"forecast": "u"}
    )
    doubt = only_doubt(problem, "independent_of_state")
    assert doubt.patch is None and "drift" not in doubt.remedy


@pytest.mark.parametrize("seed", range(5))
def test_persistence_is_not_called_a_change(seed):
    problem = sampled({"w": persistent(np.random.default_rng(seed), 0.9)}, REAL)
    doubt = only_doubt(problem, "independent_samples")
    assert "in the row before" in doubt.detail and "trend" not in doubt.remedy
    mended(problem)


def test_a_drought_is_dated_and_kept(rng):
    values = rng.normal(10, 1, 700) - 4 * ((TIME >= 300) & (TIME < 360))
    problem = dated(sampled({"w": values}, REAL))
    doubt = only_doubt(problem, "stationary_noise")
    assert f"from {DATES[300]} to {DATES[359]}, 'w' averaged" in doubt.detail
    assert "Keep those rows" in doubt.remedy and "`where`" not in doubt.remedy
    assert noise_of(mended(problem))["drift"] > 3


def test_a_lasting_change_names_the_rows_to_keep(rng):
    problem = sampled({"w": rng.normal(10, 1, 700) + 4 * (TIME < 200)}, REAL)
    assert "in rows 1 to 200, " in only_doubt(problem, "stationary_noise").detail
    assert f"date >= '{DATES[200]}'" in only_doubt(dated(problem), "stationary_noise").remedy


@pytest.mark.parametrize("kind", ["named", "joint"])
def test_no_drift_is_offered_where_it_is_refused(rng, kind):
    values = persistent(rng)
    if kind == "named":
        problem = sampled({"w": np.where(values > 0, "wet", "dry")}, {"values": ["dry", "wet"]})
        problem = changed(problem, cost="u * (w == 'wet')")
    else:
        problem = sampled({"w": values, "v": rng.normal(size=700)}, REAL)
        problem = changed(problem, noise=[{"name": n} | REAL for n in "wv"], cost="abs(w + v - u)")
    doubt = only_doubt(problem, "independent_samples")
    assert doubt.patch is None and "drift" not in doubt.remedy


@pytest.mark.parametrize("by", ["period", "value", "state", "spread", "week"])
def test_a_drift_is_refuted_only_if_it_is_too_small(rng, by):
    n = 4000
    noise, forecast, time = rng.uniform(-1, 1, n), rng.normal(size=n), np.arange(n)
    values = (
        noise
        + 0.5
        * {
            "period": np.sign(time - n / 2),
            "value": np.sign(np.roll(noise, 1)),
            "state": np.sign(forecast),
            "spread": noise * np.sign(time - n / 2),
            "week": np.sign(np.roll(noise, 30)),
        }[by]
    )
    small, large = (
        sampled({"w": values, "forecast": forecast}, REAL | {"drift": r}, FORECAST)
        for r in (0.1, 0.9)
    )
    assert "that of all rows" in only_doubt(small, "drift[w]").detail
    assert not doubts_of(large)
    assert 0.1 < noise_of(mended(small))["drift"] < 1


def test_a_drift_of_whole_numbers_may_be_a_fraction(rng):
    values = rng.random(20_000) < np.repeat([0.4, 0.6], 10_000)
    small, large = (sampled({"w": 1 * values}, {"values": [0, 1], "drift": r}) for r in (0.05, 0.2))
    assert doubts_of(small) and not doubts_of(large)


def test_a_drift_replaces_three_assumptions_and_is_stated_in_full(rng):
    problem = weekly({"w": rng.poisson(WEEK)}, COUNT | {"given": "day", "drift": 0.5})
    found = {each.name: each.detail for each in verified(problem).certificate.assumptions}
    assert not {"independent_samples", "stationary_noise", "fixed_sample_size"} & found.keys()
    for words in "no action affects", "'w' + Uniform(0, 1) is within 0.5", "the same 'day'":
        assert words in found["drift[w]"]


def test_a_calendar_is_stated_with_the_fixed_sample(rng):
    problem = weekly({"w": rng.poisson(WEEK)}, COUNT | {"given": "day"})
    assert "The sequence of 'day' was fixed in advance" in detail_of(problem, "fixed_sample_size")


def test_noise_that_nothing_reads_is_named_and_stays_in_a_patch(rng):
    problem = sampled({"w": persistent(rng), "v": rng.normal(size=700)}, REAL)
    problem = changed(problem, noise=[{"name": name} | REAL for name in "wv"])
    certificate = certify(problem).certificate
    assert any("reads the noise 'v'" in warning for warning in certificate.warnings)
    assert [n["name"] for n in certificate.assumptions[0].patch["model"]["noise"]] == ["w", "v"]


@pytest.mark.parametrize(("noise", "cap"), [(COUNT, 10), (COUNT, 6), (REAL, 12.5)])
def test_a_pile_at_a_cap_is_doubted_and_declared_censored(rng, noise, cap):
    demand = rng.poisson(9, 700) if noise is COUNT else rng.normal(9, 3, 700)
    problem = sampled({"w": np.minimum(demand, cap)}, noise)
    detail = only_doubt(problem, "uncapped[w]").detail
    assert f"exactly {cap} on {(demand >= cap).sum()} of 700 rows" in detail
    assert "at least the recorded value" in detail_of(mended(problem), "censoring[w]")
    assert not doubts_of(sampled({"w": np.minimum(demand, cap)}, noise | {"max": cap}))


def test_several_caps_are_not_guessed_and_a_flag_that_misses_one_is_doubted(rng):
    demand, stock = rng.poisson(12, 3000), np.tile([8, 12], 1500)
    columns = {"w": np.minimum(demand, stock), "gone": 1 * ((demand >= stock) & (stock == 8))}
    assert doubts_of(sampled(columns, COUNT))[0].patch is None
    assert "make 'gone' 1" in doubts_of(sampled(columns, COUNT | {"censored": "gone"}))[0].remedy


def test_censored_noise_is_still_tested_below_its_limit(rng):
    demand = rng.poisson(np.where(TIME < 350, 6, 11))
    columns = {"w": np.minimum(demand, 10), "gone": 1 * (demand >= 10)}
    problem = sampled(columns, COUNT | {"censored": "gone"})
    assert "stationary_noise" in [each.name for each in doubts_of(problem)]
    assert noise_of(mended(problem))["drift"] > 1.5


def test_dropping_the_sold_out_rows_selects_on_the_outcome(rng):
    demand = rng.poisson(9, 700)
    columns = {"w": np.minimum(demand, 10), "gone": 1 * (demand >= 10)}
    problem = merged(
        sampled(columns, COUNT | {"censored": "gone"}), {"model": {"data": {"where": "gone == 0"}}}
    )
    only_doubt(problem, "no_selection_on_outcome")


@pytest.mark.parametrize(("law", "length"), [("normal", 14), ("poisson", 30), ("coin", 120)])
def test_a_pasted_stretch_is_found(rng, law, length):
    draws = {
        "normal": rng.normal(size=700),
        "poisson": rng.poisson(9, 700),
        "coin": rng.integers(2, size=700),
    }
    values = draws[law]
    values[550 : 550 + length] = values[100 : 100 + length]
    detail = doubts_of(sampled({"w": values}, REAL))[0].detail
    again, end, first = map(
        int, re.search(r"rows (\d+) to (\d+) repeat rows (\d+)", detail).groups()
    )
    assert again - first == 450 and again <= 551 and end >= 550 + length


@pytest.mark.parametrize("kind", ["long", "machine", "logged", "fitted"])
def test_a_file_that_comes_twice_is_found(rng, kind):
    run = heated(rng, rng.uniform(-1, 1, 500))
    problem = {
        "long": lambda: sampled({"w": rng.poisson(9, 200_000)}, COUNT),
        "machine": lambda: machine(rng, np.full(500, 0.5), 4),
        "logged": lambda: logged(run),
        "fitted": lambda: fitted(run),
    }[kind]()
    assert not doubts_of(problem)
    for column in problem["model"]["data"]["columns"].values():
        column *= 2
    assert doubts_of(problem)[0].name == "distinct_samples"


def test_a_machine_that_wears_faster_has_changed(rng):
    problem = machine(rng, np.where(np.arange(4000) < 1000, 0.2, 0.4), 5)
    doubt = only_doubt(problem, "stationary_system")
    assert re.search(
        r"in rows 1 to 1,?000, the next 'level' was on average 0.\d+ lower", doubt.detail
    )


def test_a_change_that_lasts_is_patched_with_where_and_one_that_passed_is_not(rng):
    lasting, passed = (
        dated(logged(heated(rng, rng.uniform(-0.3, 0.3, 700), np.where(rows, 0.3, 1))))
        for rows in (TIME < 175, (TIME >= 350) & (TIME < 525))
    )
    assert mended(lasting)["model"]["data"]["where"] == f"date >= '{DATES[175]}'"
    assert only_doubt(passed, "stationary_system").patch is None


@pytest.mark.parametrize(
    ("times", "fields", "start"),
    [
        (TIME + 900, {"time": "date"}, "1075"),
        ([f"{day.item():%d.%m.%Y}" for day in DATES], {}, "'2024-06-24'"),
        ([f"{day.item():%d/%m/%Y} 08:30" for day in DATES], {"time": "date"}, "'2024-06-24"),
    ],
)
def test_where_is_patched_for_any_way_of_writing_time(rng, times, fields, start):
    columns = heated(rng, rng.uniform(-0.3, 0.3, 700), np.where(TIME < 175, 0.3, 1))
    problem = merged(logged(columns | {"date": times}), {"model": {"data": fields}})
    assert mended(problem)["model"]["data"]["where"].startswith(f"date >= {start}")


def test_a_fitted_gain_that_changes_is_doubted(rng):
    u, noise = rng.choice([-1, 1], 2000), rng.uniform(-1, 1, 2000)
    after = lfilter([1], [1, -0.7], np.repeat([0.8, 1.2], 1000) * u + noise)
    problem = fitted({"x": np.append(0, after[:-1]), "u": u, "next_x": after})
    detail = only_doubt(problem, "stationary_system[x]").detail
    amount = re.search(r"rows 1 to 1000, 'b' fits about (\S+) lower", detail)[1]
    assert float(amount) == pytest.approx(0.4, abs=0.08)


def test_correlated_residuals_get_a_lagged_state(rng):
    u, noise = rng.integers(2, size=3000), rng.uniform(-0.3, 0.3, 3000)
    after = lfilter([1], [1, -1.1, 0.6], u + noise)
    problem = fitted({"x": np.append(0, after[:-1]), "u": u, "next_x": after})
    problem |= {"start": [{"x": 1}]}
    doubt = doubts_of(problem)[0]
    assert "lag(x, 1)" in doubt.remedy and "drift" not in doubt.remedy
    fits = {each.name: each for each in verified(mended(problem)).certificate.parameters}
    assert fits["x_carry1"].estimate == pytest.approx(0.6, abs=0.03)


def test_a_lag_that_is_there_is_not_advised_again(rng):
    u, noise = rng.integers(2, size=3000), rng.uniform(-0.3, 0.3, 3000)
    after = lfilter([1], [1, -0.9, 0.7, -0.5], 0.5 * u + noise)
    problem = fitted({"x": np.append(0, after[:-1]), "u": u, "next_x": after})
    doubt = doubts_of(merged(problem, doubts_of(problem)[0].patch))[0]
    assert "lag(x, 2)" in doubt.remedy and "lag(x, 1)" not in doubt.remedy


def test_rows_that_run_backward_are_put_in_order(rng):
    problem = dated(machine(rng, np.full(699, 0.5), 4))
    for column in problem["model"]["data"]["columns"].values():
        column.reverse()
    assert doubts_of(problem)[0].name == "rows_in_order"
    assert mended(problem)["model"]["data"]["time"] == "date"


@pytest.mark.parametrize("fault", ["zero_mean[w]", "parameter_ranges[x]", "known_law[w]"])
def test_a_wrong_declaration_of_a_fit_is_patched(rng, fault):
    noise = rng.uniform(-0.5, 0.5, 5000) + 0.5 * (fault == "zero_mean[w]")
    problem = fitted(heated(rng, noise))
    noise_of(problem)["tail"] = {"subgaussian": 0.6}
    if fault == "parameter_ranges[x]":
        problem["model"]["unknowns"][1]["max"] = 0.5
    if fault == "known_law[w]":
        noise_of(problem)["distribution"] = {"name": "norm", "scale": 0.02}
    patch = next(each.patch for each in doubts_of(problem) if each.name == fault)
    assert not doubts_of(merged(problem, patch))


def test_variables_that_go_together_are_learned_together(rng):
    shared = rng.normal(size=700)
    problem = sampled({name: rng.normal(shared) for name in "wv"}, REAL, independent_noise=True)
    problem = changed(problem, noise=[{"name": n} | REAL for n in "wv"], cost="abs(w + v - u)")
    assert "independent_noise" not in mended(problem)["model"]


def test_a_copy_among_summed_periods_is_named_by_its_dates(rng):
    values = rng.random(700)
    values[400:450] = values[100:150]
    problem = dated(sampled({"w": values}, REAL), time="date", per="day")
    detail = only_doubt(problem, "distinct_samples").detail
    assert f"the rows from {DATES[400]} to {DATES[449]} repeat the rows from {DATES[100]}" in detail
