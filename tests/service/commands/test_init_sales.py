"""`wmdp init --sales`, on exports whose right reading is known."""

import csv
import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest

from service.cli.ordering import Ordering
from service.cli.sales import Told, read_sales
from wmdp import load_problem
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.inputs import read_inputs
from wmdp_engine.trusted.errors import ProblemError

MONDAY = date(2024, 1, 1)
WEEK = np.array([10, 10, 12, 14, 20, 30, 16])


def days(count, first=MONDAY):
    return [first + timedelta(number) for number in range(count)]


def usual(day):
    return int(WEEK[day.weekday()])


def write(header, rows, **dialect):
    with Path("sales.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows])


def started(wmdp, flags=""):
    """What it says, the problem, and the columns that the certificate would rest on."""
    said = wmdp(f"init p.yaml --sales sales.csv {flags}").words
    problem = load_problem("p.yaml")
    return said, problem, read_inputs(problem, LocalSources()).tables["model.data"].columns


def coming(problem):
    return problem.labels["for"], *problem.start[0].values()


@pytest.mark.parametrize(
    ("count", "forecast", "words"),
    [
        (35, 16, "the last 7 days"),
        (140, 10, "weekday's mean over 5 weeks"),
        (735, 10, "over 26 weeks, scaled"),
    ],
)
def test_the_forecast_suits_the_history(wmdp, count, forecast, words):
    write(["Date", "Rye", "Bun"], ([day, usual(day), 2] for day in days(count)))
    said, problem, _ = started(wmdp)
    assert words in said
    assert problem.name == "Rye"
    assert coming(problem) == (str(MONDAY + timedelta(count)), pytest.approx(forecast))


def test_a_till_with_closed_days_orders_for_the_next_open_one(wmdp):
    opened = [day for day in days(139) if day.weekday() != 6 and day != date(2024, 5, 14)]
    rows = [
        [f"{day:%d.%m.%Y} {hour}:30", 1000 + number, name, usual(day) // 2, "2,50", ""]
        for number, day in enumerate(opened)
        for hour, name in ((9, "Baker's loaf"), (15, "baker's loaf"), (16, "Bun"))
    ]
    rows[-2][-1] = rows[200][-1] = rows[202][-1] = "x"
    header = ["When", "Receipt", "Article", "Qty", "Price", "Sold out"]
    write(header, [*rows[::-1], ["Total", "", "", 99999, "", ""]], delimiter=";")
    said, problem, columns = started(wmdp)
    for words in ("day first", "in 'Article'", "'Qty'", "Sundays", "2024-05-14", "a total"):
        assert words in said
    assert "When != 'Total'\n" in Path("p.yaml").read_text()
    assert coming(problem) == ("2024-05-20", 10)
    assert set(columns["ratio"]) == {1}
    assert columns["capped"].sum() == 1


def test_a_till_without_quantities_counts_its_rows(wmdp):
    rows = ([day, name] for day in days(140) for name in ["Tea"] * usual(day) + ["Pie"])
    write(["day", "what"], rows)
    said, problem, columns = started(wmdp)
    assert "one for each row" in said
    assert [each.name for each in problem.model.noise] == ["ratio"]
    assert coming(problem) == ("2024-05-20", 10)
    assert set(columns["ratio"]) == {1}


def test_each_product_may_have_a_sold_out_column_and_empty_cells(wmdp):
    marks = {day: "yes" if day.day == 3 else "no" for day in days(140)}
    rows = [[day, usual(day), marks[day], 3, "no", 7] for day in days(140)]
    rows[60][1:], rows[70][3] = ["", "", "", "", ""], ""
    write(["date", "rye", "rye_sold_out", "forecast", "forecast_sold_out", "Total"], rows)
    said, problem, columns = started(wmdp)
    assert "a column each: 'rye', 'forecast'" in said
    assert "1 day with no record" in said
    assert coming(problem) == ("2024-05-20", 10)
    assert columns["capped"].sum() == 2


def test_a_product_that_starts_late_has_no_forecast_of_0(wmdp):
    write(["date", "new"], ([day, usual(day) * (day.month > 2)] for day in days(200)))
    said, _, columns = started(wmdp)
    assert "days with a forecast of 0" in said
    since_8_march = 133
    assert columns["ratio"].size == round(0.8 * since_8_march)


@pytest.mark.parametrize(
    ("dates", "next_date"),
    [
        ([MONDAY + timedelta(7 * week) for week in range(40)], "2024-10-07"),
        ([f"{2021 + month // 12}-{month % 12 + 1:02}" for month in range(36)], "2024-01-01"),
    ],
)
def test_weeks_and_months_are_ordered_for_as_they_come(wmdp, dates, next_date):
    write(["date", "crates"], ([day, 50] for day in dates))
    assert coming(started(wmdp)[1]) == (next_date, 50)


def test_the_order_is_near_the_best_one_and_a_newer_export_moves_it_on(wmdp):
    ratios = np.random.default_rng(0).uniform(0.5, 1.5, 734)
    rows = [[day, round(10 * usual(day) * r)] for day, r in zip(days(734), ratios, strict=True)]
    write(["Date", "Rye"], rows[:-1])
    Path("plans").mkdir()
    wmdp("init plans/p.yaml --sales sales.csv")
    found = json.loads(wmdp("certify plans/p.yaml --json --save-policy policy.json").out)
    assert found["labels"] == {"for": "2026-01-03"}
    assert found["backtest"]["mean"] < 0.7 * found["backtest"]["baseline_mean"]
    (forecast,) = load_problem("plans/p.yaml").start[0].values()
    order = json.loads(wmdp(f"policy act policy.json forecast={forecast}").out)["order"]
    assert order == pytest.approx(300 * 1.25, rel=0.15)
    write(["Date", "Rye"], rows)
    assert coming(load_problem("plans/p.yaml")) == ("2026-01-04", pytest.approx(160, rel=0.2))


@pytest.mark.parametrize(
    ("header", "rows", "flags", "message"),
    [
        (["n", "rye"], [[n, 5] for n in range(99)], "", "--date"),
        (["date", "rye"], [[day, 5] for day in days(10)], "", "covers 10 days"),
        (["date", "note"], [[day, "fine"] for day in days(99)], "", "--quantity"),
        (["date", "rye"], [[f"1/{n}/2024", 5] for n in range(1, 13)], "", "--day-first"),
        (["date", "item", "a", "b"], [[d, "x", 2, 3] for d in days(50) * 2], "", "'a', 'b' may"),
        (["date", "rye"], [[day, 5] for day in days(99)], "--sold-out gone", "no column 'gone'"),
        (["date", "rye"], [[d, "n/a" if d.day == 9 else 5] for d in days(99)], "", "'n/a'"),
    ],
)
def test_an_export_that_cannot_be_read_is_named_and_nothing_written(
    wmdp, header, rows, flags, message
):
    write(header, rows)
    assert message in wmdp(f"init p.yaml --sales sales.csv {flags}", exits=2).err
    assert not Path("p.yaml").exists()


def test_an_existing_problem_is_kept(wmdp):
    write(["date", "rye"], ([day, 5] for day in days(99)))
    Path("p.yaml").write_text("mine")
    assert "exists" in wmdp("init p.yaml --sales sales.csv", exits=2).err
    assert Path("p.yaml").read_text() == "mine"
    assert "--sales" in wmdp("init q.yaml --date day", exits=2).err


def test_sales_without_a_date_are_not_left_out_with_the_total(wmdp):
    rows = [[day, name, 2] for day in days(140) for name in ("Tea", "Pie")]
    rows[9][0] = ""
    write(["date", "product", "qty"], [*rows, ["", "Total", 560]])
    with pytest.raises(ProblemError, match="row 11"):
        Ordering(
            read_sales(Path("sales.csv"), Told(*[None] * 7)), Path("sales.csv"), Path("p")
        ).text()
