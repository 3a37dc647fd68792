"""`per`, against sums made sale by sale."""

import datetime as dt
from collections import Counter
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tests.engine.formats.test_series import columns, csv, day, days, named, pick
from wmdp_engine.formats.needs import Need
from wmdp_engine.trusted.errors import ProblemError

DEMAND = [Need("demand")]
DAILY = {"time": "date", "per": "day"}
HOLIDAYS = {10, 30, 31}
LENGTH = 90


def make_sales():
    """A shop that closes on Sundays. Rye is not sold on every day, nor on the first and last."""
    rng = np.random.default_rng(1)
    return [
        (n, int(rng.integers(8, 18)), product, int(rng.integers(1, 4)), int(rng.integers(2, 5)))
        for n in range(LENGTH)
        for product in ["wheat"] + ["rye"] * int(rng.integers(4) * (0 < n < LENGTH - 1))
        if n % 7 != 6
    ]


SALES = make_sales()
TILL = csv(
    "date,product,qty,price,holiday",
    [(f"{day(n)} {h:02}:15", *rest, int(n in HOLIDAYS)) for n, h, *rest in SALES[::-1]],
)
RYE = Counter(n for n, _, product, qty, _ in SALES for _ in range(qty) if product == "rye")
OPEN = [n for n in range(LENGTH) if n % 7 != 6]


def till(where, derive=None, needs=DEMAND, **fields):
    return pick(
        TILL, needs, where=where, derive={"demand": "qty"} | (derive or {}), **DAILY | fields
    )


def test_a_product_has_0_on_each_day_of_the_file_without_a_sale():
    found = till("product == 'rye'")
    assert found.columns["demand"].tolist() == [RYE[n] for n in range(LENGTH)]
    assert (found.date(6), found.place(6)) == (
        "2024-01-07",
        "data (data set f0), the day of 2024-01-07",
    )
    (warning,) = found.warnings
    assert "Sunday" in warning and "weekday(date) != 6" in warning


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("weekday(date) != 6", OPEN),
        ("not (weekday(date) == 6 or holiday == 1)", [n for n in OPEN if n not in HOLIDAYS]),
        ("date != '2024-01-07' and date < '15 Jan 2024'", [n for n in range(14) if n != 6]),
        ("hour(date) >= 8 and month(date) == 2", range(31, 60)),
    ],
)
def test_days_that_are_left_out_do_not_come_back_as_0(where, kept):
    assert till(f"product == 'rye' and {where}").columns["demand"].tolist() == [
        RYE[n] for n in kept
    ]


def test_a_forecast_looks_back_over_all_the_periods():
    where = "product == 'rye' and weekday(date) != 6 and holiday == 0 and forecast > 0"
    derive = {"forecast": "mean_before(qty, 3, 7)", "demand": "qty / forecast"}
    found = till(where, derive, also=[Need("forecast")], known=["forecast"])
    means = {n: sum(RYE[n - 7 * k] for k in (1, 2, 3)) / 3 for n in OPEN if n >= 21}
    means = {n: mean for n, mean in means.items() if mean and n not in HOLIDAYS}
    assert found.seen["forecast"].tolist() == list(means.values())
    assert found.columns["demand"].tolist() == [RYE[n] / mean for n, mean in means.items()]
    assert not found.filter_reads


@pytest.mark.parametrize(
    ("formula", "of_sale"),
    [
        ("price * qty", lambda product, qty, price: price * qty),
        ("if(product == 'rye', qty, 0)", lambda product, qty, price: qty * (product == "rye")),
        ("1", lambda product, qty, price: 1),
        ("2 * qty", lambda product, qty, price: 2 * qty),
    ],
)
def test_what_has_meaning_only_for_a_sale_is_computed_before_the_sum(formula, of_sale):
    expected = [sum(of_sale(*sale[2:]) for sale in SALES if sale[0] == n) for n in range(LENGTH)]
    assert till(None, {"demand": formula}).columns["demand"].tolist() == expected


def test_states_and_tested_columns_are_not_summed():
    week = named("day", *"MTWRFSU")
    found = till(
        "product == 'rye' and weekday(date) != 6",
        {"day": "weekday(date)", "demand": "min(qty, 4) / if(holiday == 1, 2, 1)"},
        [*DEMAND, Need("holiday"), week],
        known=["holiday", "day"],
    ).columns
    assert found["holiday"].tolist() == [n in HOLIDAYS for n in OPEN]
    assert found["day"].tolist() == [n % 7 for n in OPEN]
    assert found["demand"].tolist() == [min(RYE[n], 4) / (1 + (n in HOLIDAYS)) for n in OPEN]


@pytest.mark.parametrize("derive", [{}, {"gone": "left <= 0"}, {"gone": "x >= baked"}])
def test_a_period_is_sold_out_if_any_of_its_rows_says_so(derive):
    rows = [(day(0), 2, 0, 1, 3), (day(0), 1, 1, 0, 3), (day(0), 0, 1, 0, 3), (day(2), 1, 0, 2, 3)]
    needs = [Need("x"), Need("gone", flag=True)]
    found = columns(csv("date,x,gone,left,baked", rows), needs, derive=derive, **DAILY)
    assert found == {"x": [3, 0, 1], "gone": [1, 0, 0]}


def test_partial_weeks_and_months_are_left_out():
    found = pick(days(range(2, 24)), time="date", per="week")
    assert found.columns["x"].tolist() == [sum(range(7, 14)), sum(range(14, 21))]
    assert "2024-01-01, 2024-01-22" in found.warnings[0]
    monthly = {"time": "date", "per": "month"}
    assert columns(days(range(70)), **monthly) == {"x": [sum(range(31)), sum(range(31, 60))]}
    assert columns(days(range(60)), where="date >= '2024-01-10'", **monthly) == {
        "x": [sum(range(31, 60))]
    }


def test_a_week_is_whole_without_the_days_that_are_always_closed():
    weekly = {"time": "date", "per": "week"}
    assert columns(days([0, 1, 4, 7, 8, 11]), **weekly) == {"x": [5, 26]}
    assert columns(days(range(13)), where="weekday(date) < 5", **weekly) == {"x": [10, 45]}
    assert columns(days([6, 13, 27]), **weekly) == {"x": [6, 13, 0, 27]}


def test_a_loggers_partial_days_are_left_out():
    start = dt.datetime(2024, 1, 1, 15)
    table = csv("date,x", [(start + dt.timedelta(hours=n), 1) for n in range(100)])
    assert columns(table, **DAILY) == {"x": [24, 24, 24]}


def test_days_are_local_and_hours_are_real_when_the_clocks_change():
    start, berlin = dt.datetime(2024, 10, 25, 22, tzinfo=dt.UTC), ZoneInfo("Europe/Berlin")
    rows = [((start + dt.timedelta(minutes=30 * n)).astimezone(berlin), 1) for n in range(146)]
    assert columns(csv("date,x", rows), **DAILY) == {"x": [48, 50, 48]}
    assert columns(csv("date,x", rows), time="date", per="hour") == {"x": [2] * 73}


def test_each_episode_has_its_own_range():
    rows = [("a", day(0), 1), ("b", day(1), 2), ("a", day(2), 3), ("b", day(4), 4)]
    table, fields = csv("shop,date,x", rows), DAILY | {"episode": "shop"}
    found = pick(table, **fields)
    by_shop = [found.columns["x"][found.episodes == shop].tolist() for shop in (0, 1)]
    assert by_shop == [[1, 0, 3], [2, 0, 0, 4]]
    shops = columns(table, [named("shop", "a", "b")], known=["shop"], **fields)["shop"]
    assert shops == found.episodes.tolist()
    assert columns(table, where="shop == 'b'", **fields) == {"x": [2, 0, 0, 4]}


def test_a_period_may_span_two_files():
    found = pick([days(range(10)), days(range(10, 21))], time="date", per="week")
    assert found.columns["x"].tolist() == [21, 70, 119]
    assert sum(use.rows_used for use in found.uses) == 3 and not found.warnings
    assert "both cover 2024-01-02" in pick([days([0, 1]), days([1, 2])], **DAILY).warnings[0]


def test_a_long_run_of_zeros_is_pointed_out():
    rows = [(day(n), p, 1) for n in range(99) for p in ("old", "new")[: 1 + (n >= 40)]]
    (warning,) = pick(csv("date,p,x", rows), where="p == 'new'", **DAILY).warnings
    assert "40 days from 2024-01-01 to 2024-02-09" in warning


@pytest.mark.parametrize(("per", "step"), [("day", 1), ("week", 7)])
@pytest.mark.parametrize("clock", ["", " 09:30"])
def test_a_total_can_be_left_out(per, step, clock):
    table = csv("date,x", [(f"{day(n * step)}{clock}", n) for n in (0, 2)] + [("Total", 2)])
    for files in (table, [table, csv("date,x", [(f"{day(3 * step)}{clock}", 3), ("Total", 3)])]):
        found = pick(files, where="date != 'Total'", time="date", per=per)
        assert found.columns["x"].tolist() == [0, 0, 2, 3][: 3 + (files != table)]


@pytest.mark.parametrize(("where", "sold"), [("product == 'rye'", "1"), (None, "product == 'rye'")])
def test_a_helper_name_may_count_the_rows(where, sold):
    count = Counter(n for n, _, product, *_ in SALES if product == "rye")
    derive = {"sold": sold, "pad": "2", "forecast": "mean_before(sold, 2)"}
    derive["demand"] = "sold / (forecast + pad)"
    found = till(where, derive, also=[Need("forecast")], known=["forecast"])
    assert found.columns["demand"].tolist() == [
        count[n] / ((count[n - 1] + count[n - 2]) / 2 + 2) for n in range(2, LENGTH)
    ]
    capped = till(where, {"sold": sold, "demand": "min(sold, 2)"}).columns["demand"]
    assert capped.tolist() == [min(count[n], 2) for n in range(LENGTH)]


def test_a_name_that_reads_a_sum_is_computed_after_it():
    found = till(None, {"rye": "if(product == 'rye', qty, 0)", "demand": "min(rye, 4)"})
    assert found.columns["demand"].tolist() == [min(RYE[n], 4) for n in range(LENGTH)]


def test_a_warning_does_not_name_the_only_data_set():
    assert till("product == 'rye'").warnings[0].startswith("In data, there is never")


def test_a_closed_day_may_have_an_empty_cell():
    table = csv("date,closed,x", [(day(0), 0, 1), (day(1), 1, ""), (day(3), 0, 2)])
    assert columns(table, where="closed == 0", **DAILY) == {"x": [1, 0, 2]}
    assert columns(table, where="x != ''", **DAILY) == {"x": [1, 0, 2]}
    with pytest.raises(ProblemError, match="row 3: column 'x' is empty"):
        pick(table, **DAILY)


@pytest.mark.parametrize(
    ("table", "fields", "message"),
    [
        ("date,x / 1,1 / 2,1", {}, "`per` needs dates"),
        ("date,x / 20240101,1 / 20240103,1", {"where": "date > 20240102"}, "date in quotes"),
        (days([0, 1]), {"per": "hour"}, "no times of day"),
        (days([0]), {"repeats": "x"}, "`repeats`"),
        (days([0]) + " / Total,1", {}, "row 3"),
        (days([0]) + " / 1024-01-01 10:00,1", {"per": "hour"}, "stray date"),
        (TILL, {"needs": [Need("price")], "known": ["price"]}, "several values of 'price'"),
        (TILL, {"needs": [Need("holiday")], "known": ["holiday"]}, "2024-01-07 has no row"),
    ],
    ids=range(8),
)
def test_faults_name_their_cause(table, fields, message):
    with pytest.raises(ProblemError, match=message):
        pick(table, **DAILY | fields)


def test_a_row_that_fails_on_its_time_is_not_summed_though_it_is_alone():
    table = csv("date,x", [(f"{day(n)} {hour}:00", 1) for n, hour in enumerate([10, 15, 11])])
    assert columns(table, where="hour(date) < 12", **DAILY) == {"x": [1, 0, 1]}


def test_a_part_of_a_period_may_be_derived():
    found = till(None, {"demand": "if(hour(date) < 12, qty, 0)"}).columns["demand"]
    assert found.tolist() == [
        sum(qty for at, hour, _, qty, _ in SALES if at == n and hour < 12) for n in range(LENGTH)
    ]
    weekend = {"x": "if(weekday(date) >= 5, x, 0)"}
    assert columns(days(range(14)), derive=weekend, time="date", per="week") == {"x": [11, 25]}


@pytest.mark.parametrize(
    ("first", "where", "weeks"),
    [
        (2, None, [1, 2, 3]),
        (0, "date >= '2024-01-15'", [1, 2, 3]),
        (0, "date >= '2024-01-10'", [2, 3]),
        (0, "date != '2024-01-01' and date >= '2024-01-15'", [1, 2, 3]),
    ],
)
def test_a_week_looks_back_only_at_whole_weeks(first, where, weeks):
    fields = {"time": "date", "per": "week", "where": where, "derive": {"x": "lag(x, 1)"}}
    found = columns(days(range(first, 35)), **fields)["x"]
    whole = [sum(range(7 * week, 7 * week + 7)) for week in weeks]
    assert found == whole


def test_a_sparse_till_s_other_products_count_as_0():
    sales = {3 * n: "van" if n % 3 else "bus" for n in range(12)}
    table = csv("date,p,x", [(day(n), p, 1) for n, p in sales.items()])
    found = pick(table, where="p == 'bus'", **DAILY)
    buses = [sales.get(n) == "bus" for n in range(34)]
    assert found.columns["x"].tolist() == buses
    assert "8 days" in found.warnings[0] and "count as 0" in found.warnings[0]
    before = columns(table, where="p == 'bus'", derive={"x": "lag(x, 1)"}, **DAILY)
    assert before == {"x": buses[:-1]}


def test_one_shop_s_closed_days_are_not_0_unsaid():
    rows = [(day(n), shop, int((n, shop) == (1, "a")), 5) for n in range(3) for shop in "ab"]
    found = pick(csv("date,shop,closed,x", rows), where="shop == 'a' and closed == 0", **DAILY)
    (warning,) = found.warnings
    assert "'closed'" in warning and "1 day" in warning


def test_exports_that_overlap_within_an_episode_are_pointed_out():
    def export(shop, *numbers):
        return csv("shop,date,x", [(shop, day(n), 1) for n in numbers])

    fields = DAILY | {"episode": "shop"}
    assert not pick([export("a", 0, 1), export("b", 0, 1)], **fields).warnings
    assert "both cover" in pick([export("a", 0, 1), export("a", 1, 2)], **fields).warnings[0]


@pytest.mark.parametrize(
    "where", ["month(date) != 2", "(date < '2024-02-01' or date >= '2024-03-01')"]
)
def test_a_week_that_a_range_of_dates_cuts_is_left_out(where):
    found = pick(days(range(77)), where=where, time="date", per="week")
    assert found.columns["x"].tolist() == [49 * week + 21 for week in (0, 1, 2, 3, 9, 10)]
    assert "2024-01-29, 2024-02-26" in found.warnings[0]
