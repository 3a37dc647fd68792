"""`let` in a problem file."""

from datetime import date, timedelta

import pytest

from wmdp_engine.formats.templates import filled
from wmdp_engine.trusted.errors import ProblemError

BACK = {"derive": {"sold": "x", "usual": "mean_before(sold, 2)"}}


@pytest.fixture
def figure(tmp_path):
    """On ten days from a Monday, newest first, on which `x` counts from 1."""
    rows = [f"{date(2024, 1, 1) + timedelta(n):%d/%m/%Y},{n + 1}" for n in range(10)]
    (tmp_path / "t.csv").write_text("\n".join(["day,x", *rows[::-1]]))

    def find(written, data=BACK, let=None, **fields):
        model = {"data": {"file": "t.csv", "time": "day", "day_first": True} | data}
        model["noise"] = [{"name": "sold", "min": 0, "max": 10}]
        problem = {"let": {"it": written} | (let or {}), "model": model, "found": ["$it"]}
        return filled(problem | {"labels": {"it": "$it"}} | fields, tmp_path)

    return find


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"min": "sold"}, 3),
        ({"max": "2 * usual"}, 17),
        ({"last": "x"}, 10),
        ({"mean": "sold"}, 4.5),
        ({"quantile": 0.75, "of": "sold"}, 5),
        ({"next": "usual"}, 9.5),
        ({"next": "lag(x, 7) + weekday(day)"}, 4 + 3),
    ],
)
def test_a_figure_has_its_value_and_a_baseline_sees_no_held_out_row(figure, written, expected):
    assert figure(written, backtest={"last": 0.5})["found"] == [expected]


def test_the_next_period_is_the_first_that_where_keeps(figure):
    data = BACK | {"per": "day", "where": "weekday(day) != 3"}
    assert figure({"next": "day"}, data)["labels"] == {"it": "2024-01-12"}
    assert figure({"next": "usual"}, data)["found"] == [(10 + 0) / 2]


def test_a_next_row_that_where_leaves_out_is_refused_without_per(figure):
    with pytest.raises(ProblemError, match=r"leaves out the next row, 2024-01-11; .* add `per`"):
        figure({"next": "usual"}, BACK | {"where": "weekday(day) != 3 and x > 0"})
    kept = BACK | {"where": "weekday(day) != 4 and x < 10"}
    assert figure({"next": "usual"}, kept)["found"] == [9.5]


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (["2023-12-01", "2024-01-01", "2024-02-01"], "2024-03-01"),
        (["2023-11-30", "2023-12-31", "2024-01-31"], "2024-02-29"),
        (["2024-01-01", "2024-04-01", "2024-07-01"], "2024-10-01"),
    ],
)
def test_the_next_of_monthly_rows_goes_by_the_calendar(figure, tmp_path, dates, expected):
    (tmp_path / "t.csv").write_text("day,x\n" + "".join(f"{each},1\n" for each in dates))
    assert figure({"next": "day"}, {})["labels"] == {"it": expected}


def test_a_figure_of_a_state_is_not_summed_over_a_period(tmp_path):
    (tmp_path / "t.csv").write_text("day,x,heat\n" + "2024-01-01,1,20\n" * 3)
    model = {"state": [{"name": "heat"}], "noise": [{"name": "x"}]}
    model["data"] = {"file": "t.csv", "time": "day", "per": "day"}
    let = {"a": {"last": "heat"}, "b": {"max": "heat + 1"}, "c": {"mean": "x"}}
    problem = {"let": let, "model": model, "found": ["$a", "$b", "$c"]}
    assert filled(problem, tmp_path)["found"] == [20, 21, 3]


def test_a_figure_may_read_others_in_any_order(figure):
    assert figure({"max": "x - $low"}, let={"low": {"min": "0 - x"}})["found"] == [20]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"next": "sold"}, "let.it: the next 'x' is not known yet"),
        ({"max": "$it"}, "in a circle"),
        ({"max": "y"}, "no column 'y', which let.it reads"),
        ({"median": "x"}, "let.it.median: unknown field"),
        ({"quantile": 0.5}, "let.it: write a quantile as"),
        ([1], "let.it: give text"),
    ],
)
def test_a_wrong_figure_is_named(figure, written, message):
    with pytest.raises(ProblemError, match=message):
        figure(written)


def test_text_never_ends_its_quotes_and_a_number_stays_one(tmp_path):
    let = {"p": "a' or 1 or `b", "n": -2}
    model = {"cost": "$n^2 + $p + `$p sold` + (c == '$p')", "state": [{"min": "$n"}]}
    assert filled({"let": let, "name": "$p for $$$n", "model": model}, tmp_path) == {
        "name": "a' or 1 or `b for $-2",
        "model": {
            "cost": "(-2)^2 + `a' or 1 or ｀b` + `a' or 1 or ｀b sold` + (c == \"a' or 1 or `b\")",
            "state": [{"min": -2}],
        },
    }


def test_a_dollar_sign_is_plain_without_let_and_a_slip_is_named_with_it(tmp_path):
    assert filled({"name": "$p"}, tmp_path) == {"name": "$p"}
    with pytest.raises(ProblemError, match=r"\$p in '\$p' is not in `let`"):
        filled({"name": "$p", "let": {"q": 1}}, tmp_path)
