"""`time`, looking back, and the backtest's rows, against loops over the same rows."""

import datetime as dt

import numpy as np
import pytest

from tests.engine.formats.forms import Files
from wmdp_engine.formats.selection import Need, select
from wmdp_engine.trusted.documents.parts import Data, Variable
from wmdp_engine.trusted.documents.request import Backtest
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import bind, parse

X, Y = Need("x"), Need("y")
MONDAY = dt.date(2024, 1, 1)
OPTIONS = ("successors", "constants", "also", "known", "backtest")


def day(number):
    return MONDAY + dt.timedelta(int(number))


def named(name, *values):
    return Need(name, Variable(name=name, values=list(values)))


def csv(header, rows):
    return " / ".join([header, *(",".join(map(str, row)) for row in rows)])


def pick(tables, needs=(X,), **fields):
    tables = [tables] if isinstance(tables, str) else tables
    files = {f"f{i}": each.replace(" / ", "\n").encode() for i, each in enumerate(tables)}
    options = {name: fields.pop(name) for name in OPTIONS if name in fields}
    if "backtest" in options:
        options["backtest"] = Backtest.model_validate(options["backtest"])
    data = Data(dataset=list(files), **fields)
    return select(data, needs, Files(**files), "data", series=True, **options)


def columns(*args, **fields):
    return {name: cells.tolist() for name, cells in pick(*args, **fields).columns.items()}


def days(numbers):
    return csv("date,x", [(day(n), n) for n in numbers])


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_episodes_with_gaps_match_a_lookup_by_date(seed):
    rng = np.random.default_rng(seed)
    value = {(e, n): int(rng.integers(99)) for e in "ab" for n in range(200) if rng.random() > 0.03}
    rows = [(e, f"{day(n):%d.%m.%Y}", v) for (e, n), v in value.items()]
    table = csv("e,date,x", [rows[i] for i in rng.permutation(len(rows))])
    count, stride = int(rng.integers(1, 8)), int(rng.integers(1, 4))
    derive = {"y": "mean - lag(2 * x, 1)", "mean": f"mean_before(lag(x, 1), {count}, {stride})"}
    fields = {"time": "date", "episode": "e", "derive": derive, "where": "weekday(date) != 2"}
    found = pick(table, [X, Y], successors=["x"], **fields)
    expected = [
        (
            str(day(n)),
            value[e, n],
            value[e, n + 1],
            sum(value[e, n - 1 - stride * k] for k in range(1, count + 1)) / count
            - 2 * value[e, n - 1],
        )
        for e, n in value
        if n % 7 != 2 and all((e, n + k) in value for k in range(-count * stride - 1, 2))
    ]
    dates = [found.date(row) for row in range(len(expected))]
    got = zip(dates, *(found.columns[name] for name in ("x", "next_x", "y")), strict=True)
    assert sorted(got) == sorted(expected)
    assert dates == sorted(dates)
    assert any("too little history" in each for each in found.warnings)


@pytest.mark.parametrize(
    "times",
    [
        [f"2023-{month:02}" for month in range(1, 13)],
        [202311, 202312, 202401, 202402],
        ["2023-01-31", "2023-02-28", "2023-03-31", "2023-04-30"],
        [f"{year}-01-01" for year in range(2018, 2026)],
        range(1871, 1880),
        [0, 3.003, 6.051, 9.05, 12.25, 15.24],
        ["2024-03-30 00:00+01:00", "2024-03-31 00:00+01:00", "2024-04-01 00:00+02:00"],
        ["2024-10-27 01:00 CEST", "2024-10-27 02:00 CEST", "2024-10-27 02:00 CET"],
    ],
)
def test_uneven_months_jitter_and_daylight_saving_are_no_gaps(times):
    rows = [(time, index) for index, time in enumerate(times)]
    found = pick(csv("t,x", rows[::-1]), successors=["x"], time="t")
    assert found.columns["next_x"].tolist() == list(range(1, len(rows)))
    assert found.warnings == []


def test_a_missing_month_is_a_gap():
    table = "t,x / 2023-01,1 / 2023-02,2 / 2023-04,4 / 2023-05,5"
    found = pick(table, successors=["x"], time="t")
    assert found.columns["next_x"].tolist() == [2, 5]
    assert "1 gap, the first from 2023-02-01 to 2023-04-01" in found.warnings[0]
    assert "1 month" in found.warnings[0]


def test_each_episode_has_its_own_step():
    rows = [("a", t, t) for t in range(40)] + [("b", 3 * t, t) for t in range(20) if t != 5]
    found = pick(csv("e,t,x", rows), successors=["x"], time="t", episode="e")
    assert found.columns["x"].tolist() == [*range(39), 0, 1, 2, 3, *range(6, 19)]
    assert "run from 1 to 3" in found.warnings[-1]


def test_dated_files_are_one_series_and_counted_ones_are_not():
    found = pick([days([3, 4, 5]), days([0, 1, 2])], successors=["x"], time="date")
    assert found.columns["next_x"].tolist() == [1, 2, 3, 4, 5]
    assert [use.rows_used for use in found.uses] == [2, 3]
    assert found.place(3) == "data (data set f0), row 2"
    runs = ["t,x / 0,1 / 1,2", "T;x / 1,0;4,5 / 0,0;3,5"]
    assert columns(runs, successors=["x"], time="t") == {"x": [1, 3.5], "next_x": [2, 4.5]}
    with pytest.raises(ProblemError, match=r"f1\), row 2: 'date' is 2024-01-02, as in .*f0.*row 3"):
        pick([days([0, 1]), days([1, 2])], time="date")


def test_only_rows_that_count_may_not_repeat():
    table = "date,p,x / 2024-01-01,a,1 / 2024-01-01,b,2 / 2024-01-02,a,3 / Total,,6"
    fields = {"time": "date", "where": "date != 'Total' and p == 'a'"}
    assert columns(table, **fields) == {"x": [1, 3]}
    with pytest.raises(ProblemError, match=r"`per`.*before `where`"):
        pick(table, derive={"x": "lag(x, 1)"}, **fields)


def test_rows_look_back_before_the_filter():
    assert columns("x / 1 / 2 / 3", [Y], where="x != 2", derive={"y": "lag(x, 1)"}) == {"y": [2]}


def test_a_column_goes_before_a_derived_name():
    assert columns("x / 1", [X, Y], derive={"y": "x + 1", "x": "10 * x"}) == {"x": [10], "y": [2]}


def test_helpers_may_be_words_or_dates():
    table = "date,w,x / 2024-01-01,rain,1 / 2024-01-02,sun,2 / 2024-01-03,sun,3"
    derive = {"before": "lag(w, 1)", "sort": "if(before == 'rain', 'wet', 'dry')", "d": "date"}
    assert columns(table, derive=derive, where="sort == 'wet' and d > '2024-01-01'") == {"x": [2]}


def test_an_empty_cell_that_is_looked_back_at_can_be_given_a_value():
    table, fields = "x / 4 / n/a / 2 / 8", {"where": "x != 'n/a'"}
    with pytest.raises(ProblemError, match=r"row 3: .*later rows look back"):
        pick(table, [Y], derive={"y": "mean_before(x, 2)"}, **fields)
    derive = {"y": "mean_before(if(x == 'n/a', 0, x), 2)"}
    assert columns(table, [Y], derive=derive, **fields) == {"y": [2, 1]}


@pytest.mark.parametrize("cell", ["inf", "-inf", "1e300"])
@pytest.mark.parametrize("earlier", ["lag(x, 1)", "lag(2 * x, 1)", "mean_before(x, 1)"])
def test_a_boundless_cell_that_is_looked_back_at_is_named_and_gives_no_ratio_of_0(earlier, cell):
    with pytest.raises(ProblemError, match=r"row 2: column 'x' holds .*later rows look back"):
        pick(f"x / {cell} / 4 / 2", [Y], derive={"y": f"x / {earlier}"})


def test_a_boundless_cell_that_is_looked_back_at_can_be_given_a_value():
    derive = {"y": "x / lag(if(x > 1000, 8, x), 1)"}
    assert columns("x / inf / 4 / 1", [Y], derive=derive) == {"y": [0.5, 0.25]}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("Mo", "Di", "Mi", "Do", "Fr", "Sa", "So"), [0, 4, 6]),
        (("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"), [1, 5, 0]),
        (("friday", "sunday", "monday"), [2, 0, 1]),
    ],
)
def test_a_weekday_serves_a_named_state(names, expected):
    found = columns(days([0, 4, 6]), [named("day", *names)], derive={"day": "weekday(date)"})
    assert found == {"day": expected}


def test_the_calendar_reads_the_local_clock():
    derive = {"x": "weekday(t) + 10 * hour(t) + 1000 * month(t)"}
    assert columns("t / 2024-03-31T23:30-05:00 / 1969-12-31 01:00", derive=derive) == {
        "x": [3236, 12012]
    }


@pytest.mark.parametrize("table", ["x / 1 / 2 / 4 / 8", "x,next_x / 1,2 / 2,4 / 4,8"])
def test_a_lagged_state_has_a_successor(table):
    needs, derive = [X, Y, Need("z")], {"y": "lag(x, 1)", "z": "x - mean_before(x, 1)"}
    found = columns(table, needs, successors=["x", "y", "z"], derive=derive)
    assert found == {
        "x": [2, 4], "y": [1, 2], "z": [1, 2],
        "next_x": [4, 8], "next_y": [2, 4], "next_z": [2, 4],
    }  # fmt: skip


@pytest.mark.parametrize(
    ("where", "forecast", "selects"),
    [
        ("lag(d, 1) > 0", "mean_before(d, 2)", False),
        ("forecast > 0", "mean_before(d, 2)", False),
        ("forecast > 0", "2 * f", False),
        ("f > 0", "f", False),
        ("date > '2024-01-01'", "f", False),
        ("lag(ratio, 1) > 0", "f", False),
        ("d > 0", "mean_before(d, 2)", True),
        ("ratio > 0", "f", True),
        ("forecast > 0", "d + f", True),
    ],
)
def test_a_filter_selects_on_the_outcome_only_by_the_rows_own_cells(where, forecast, selects):
    table = csv("date,d,f", [(day(n), n + 1, 2) for n in range(6)])
    derive = {"ratio": "d / forecast / month(date)", "forecast": forecast}
    options = {"also": [Need("forecast")], "known": ["forecast"]}
    found = pick(table, [Need("ratio")], where=where, derive=derive, **options)
    assert ("ratio" in found.filter_reads) == selects


def test_noise_that_is_a_states_change_makes_the_state_an_outcome():
    derive = {"x": "price - lag(price, 1)"}
    found = pick("price / 1 / 2", where="price > 0", derive=derive, known=["price"])
    assert found.filter_reads == {"x"}


def test_other_states_are_read_leniently():
    also = [Y, named("mode", "off", "on"), Need("z"), Need("absent"), Need("twice")]
    table = "x,y,mode,twice,twice / 1,5,ON,1,1 / 2,junk,?,1,1"
    seen = pick(table, also=also, derive={"z": "y / 5"}).seen
    np.testing.assert_equal(seen, {"y": [5, np.nan], "mode": [1, np.nan], "z": [1, np.nan]})


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        ([0, 1, 1, 2], "repeat 1 time, first at 2024-01-02"),
        ([0, 1, 2, 5, 6], "skip 1 time, first from 2024-01-03 to 2024-01-06"),
        ([3, 2, 1], "run backward 2 times"),
    ],
)
def test_dates_out_of_step_are_noticed_without_time(numbers, words):
    found = pick(days(numbers))
    assert words in found.warnings[0] and "`time`" in found.warnings[0]
    assert (found.disorder, found.date_column) == (None, "date")
    assert found.date(0) == str(day(numbers[0]))
    for fields in ({"successors": ["x"]}, {"derive": {"x": "lag(x, 1)"}}):
        disorder = pick(days(numbers), **fields).disorder
        if "repeat" in words:
            assert disorder is None
        else:
            assert words in disorder.finding and disorder.fields == {"time": "date"}


def test_the_fields_that_mend_unclear_dates_give_their_even_reading():
    months = [(year, month) for year in (2024, 2023) for month in range(12, 0, -1)]
    table = csv("date,x", [(f"01/{m:02}/{y}", 12 * (y - 2023) + m) for y, m in months])
    fields = pick(table, successors=["x"]).disorder.fields
    assert fields == {"time": "date", "day_first": True}
    assert columns(table, successors=["x"], **fields)["next_x"] == list(range(2, 25))


def test_dates_in_step_raise_no_alarm():
    rows = [(e, day(n), day(-7 * n % 11), n) for n in range(9) for e in "ab"]
    table = csv("e,date,born,x", rows)
    found = pick(table, successors=["x"], episode="e", where="x != 4")
    assert (found.warnings, found.disorder, found.date_column) == ([], None, "date")
    assert pick(table, where="e == 'a'").warnings == []
    assert pick("exported,x / 2024-01-01,1 / 2024-01-01,2").warnings == []
    assert pick(days([0, 1, 2, 5, 6]), successors=["x"], where="x != 2").disorder is None


@pytest.mark.parametrize("backtest", [{"last": 0.25}, {"from": "08.01.2024"}])
def test_held_out_rows_look_back_but_are_no_part_of_the_rest(backtest):
    fields = {"time": "date", "day_first": True, "derive": {"y": "lag(x, 1)"}, "also": [Y]}
    found = pick(days(range(9)[::-1]), backtest=backtest, **fields)
    held = found.held_out
    assert found.columns["x"].tolist() == [1, 2, 3, 4, 5, 6] and found.uses[0].rows_used == 6
    assert (held.columns["x"].tolist(), held.seen["y"].tolist()) == ([7, 8], [6, 7])
    assert (held.date(0), held.place(0)) == ("2024-01-08", "data (data set f0), row 3")


def test_no_held_out_state_is_a_successor_in_the_certificate():
    found = pick(days(range(11)), successors=["x"], backtest={"last": 0.3})
    assert found.held_out.columns["x"].tolist() == [7, 8, 9]
    assert found.columns["next_x"].max() == 6


def test_a_date_is_held_out_in_every_episode_or_in_none():
    table = csv("e,date,x", [(e, day(n), n) for e in "abc" for n in range(4)])
    found = pick(table, time="date", episode="e", backtest={"last": 0.35})
    assert found.held_out.columns["x"].tolist() == [2, 2, 2, 3, 3, 3]
    assert found.held_out.episodes.tolist() == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize(
    ("table", "fields", "message"),
    [
        (days([0, 0]), {"time": "date"}, "row 3: 'date' is 2024-01-01, as in .*row 2.*`per`"),
        (days([0]), {"time": "when"}, "no column 'when', which `time` names"),
        (days([0, 1]) + " / soon,1", {"time": "date"}, "row 4: .*'soon', but needs a date"),
        (days([0, 1]) + " / ,1", {"time": "date", "successors": ["x"]}, "row 4: .* is empty"),
        (days([0, 1]) + " / Total,1", {"time": "date"}, "row 4 looks like a total"),
        ("x / 1", {"derive": {"x": "a", "a": "b", "b": "a"}}, "'a' → 'b' → 'a' is a circle"),
        ("z / 1", {"derive": {"x": "lag(x, 1)"}}, "no column 'x'"),
        ("x / 1", {"derive": {"x": "lag(x, 0)"}}, "whole number"),
        ("x / 1", {"derive": {"x": "lag(x, -1)"}}, "whole number"),
        ("x / 1", {"derive": {"x": "lag(x, x)"}}, "fixed whole number"),
        ("x / 1", {"derive": {"x": "mean_before(x, 2, 1.5)"}}, "whole number"),
        ("x / 1 / 2", {"derive": {"x": "mean_before(x, 2, 7)"}}, "need 14 rows of history"),
        (days([0, 1, 3, 4]), {"time": "date", "where": "lag(x, 2)"}, "`per` fills the gaps"),
        ("x / 1", {"where": "weekday(x)"}, "weekday needs a column of dates"),
        ("x / 1", {"derive": {"a": "x", "b": "a"}}, "does not use 'a'"),
        (days([0, 1]), {"backtest": {"from": "2024-01-02"}}, "needs `time`"),
        (days([0, 1]), {"backtest": {"last": 0.1}}, "none for the backtest"),
        (days([0, 1]), {"backtest": {"last": 0.9}}, "none for the certificate"),
        (days([0, 1]), {"backtest": {"last": 0.5}, "repeats": "x"}, "`repeats`"),
        (days([0, 1]), {"backtest": {"from": 2025}, "time": "date"}, "2024-01-01 to 2024-01-02"),
        (days([0, 1]), {"backtest": {"from": "1/2/24"}, "time": "date"}, "must be a date"),
        (days([0, 1]), {"backtest": {"from": "soon"}, "time": "x"}, "plain numbers"),
    ],
)
def test_faults_name_their_cause(table, fields, message):
    with pytest.raises(ProblemError, match=message):
        pick(table, **fields)


@pytest.mark.parametrize("text", ["lag(x, 1)", "mean_before(x, 2)", "weekday(x)"])
def test_a_models_expressions_cannot_read_rows(text):
    assert parse(text, "cost").steps[-1].op == text.split("(")[0]
    with pytest.raises(ProblemError, match="only `where` and `derive`"):
        bind(text, "cost", {"x": None})
