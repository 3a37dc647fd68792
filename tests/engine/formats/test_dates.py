"""Known moments, written in many ways, must read back as themselves."""

import datetime as dt
import io
import json
from zoneinfo import ZoneInfo

import pandas
import pyarrow as pa
import pytest

from tests.engine.formats.forms import Files, text, workbook
from wmdp_engine.formats.dates import Written
from wmdp_engine.formats.selection import Need, select
from wmdp_engine.trusted.documents.parts import Data
from wmdp_engine.trusted.errors import ProblemError

START = dt.datetime(2023, 12, 25)
DAYS = [START + dt.timedelta(days=n) for n in range(170)]
MOMENTS = [START + n * dt.timedelta(hours=7, minutes=30) for n in range(400)]
OF_DAYS = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%b-%d", "%Y%m%d", "%G-W%V-%u", "%d.%m.%Y", "%d.%m.%y",
    "%d. %m. %Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%m-%y", "%d %b %Y", "%d-%b-%y", "%d%b%Y",
    "%d. %B %Y", "%b %d, %Y", "%B %d %Y", "%b %d, %y", "%A, %B %d, %Y", "%a %d/%m/%Y",
    " %d %b. %Y ",
]  # fmt: skip
OF_MOMENTS = [
    "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y%m%dT%H%M%S",
    "%d.%m.%Y %H:%M:%S,000", "%d/%m/%Y, %H:%M", "%m/%d/%y %I:%M %p", "%m/%d/%Y %I:%M:%S%p",
    "%b %d, %Y at %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT", "%d %B %Y %H:%M UTC",
]  # fmt: skip


def pick(content, **fields):
    return select(Data(file="t", **fields), [Need("x")], Files(t=content), "data", series=True)


def table(cells):
    """Newest first."""
    return [["t", "x"], *reversed([[cell, n] for n, cell in enumerate(cells)])]


def check(content, moments):
    found = pick(content, time="t")
    assert found.columns["x"].tolist() == list(range(len(moments)))
    assert [dt.datetime.fromisoformat(found.date(n)) for n in range(len(moments))] == moments
    later = pick(content, time="t", where="t >= '1 Feb 2024' and t != '2024-02-14'")
    assert later.columns["x"].tolist() == [
        n for n, t in enumerate(moments) if t.year == 2024 and t.month > 1 and f"{t:%m%d}" != "0214"
    ]


@pytest.mark.parametrize(
    ("form", "moments"), [*((f, DAYS) for f in OF_DAYS), *((f, MOMENTS) for f in OF_MOMENTS)]
)
def test_written_forms(form, moments):
    content = text(table(each.strftime(form) for each in moments)).encode()
    check(content, moments)
    assert "run backward" in pick(content).warnings[0]
    kept = pick(content, where="t < '2024-01-01'").columns["x"]
    assert kept.size == sum(each.year == 2023 for each in moments)


def parquet(cells):
    output = io.BytesIO()
    pandas.DataFrame({"t": cells, "x": range(len(cells))})[::-1].to_parquet(output)
    return output.getvalue()


TYPED = {
    "workbook": lambda moments: workbook(log=table(moments)),
    "Parquet": parquet,
    "Parquet in a zone": lambda moments: parquet(
        pandas.Series(moments).dt.tz_localize("Asia/Tokyo")
    ),
    "JSON Lines": lambda moments: "\n".join(
        json.dumps({"t": str(t), "x": x}) for t, x in table(moments)[1:]
    ).encode(),
}


@pytest.mark.parametrize("form", TYPED)
def test_cells_with_types_of_their_own(form):
    check(TYPED[form](MOMENTS), MOMENTS)
    assert pick(TYPED[form](MOMENTS)).date_column == "t"


@pytest.mark.parametrize("save", [lambda rows: text(rows).encode(), lambda rows: workbook(a=rows)])
def test_the_times_of_day_may_stand_in_the_next_column(save):
    rows = [[each.date(), each.time(), n] for n, each in enumerate(MOMENTS)]
    check(save([["t", "clock", "x"], *rows[::-1]]), MOMENTS)
    assert pick(save([["t", "clock", "x"], *rows])).warnings == []


def test_parquet_days_and_unix_times():
    check(parquet([each.date() for each in DAYS]), DAYS)
    seconds = [int(each.replace(tzinfo=dt.UTC).timestamp()) for each in MOMENTS]
    check(text(table(seconds)).encode(), MOMENTS)
    check(text(table(1000 * each for each in seconds)).encode(), MOMENTS)


@pytest.mark.parametrize(
    ("cell", "utc"),
    [
        ("1/31/24 3 PM", "2024-01-31 15:00"),
        ("1/31/24 12:05 a.m.", "2024-01-31 00:05"),
        ("January 31st, 2024", "2024-01-31"),
        ("Sept 3, 2024", "2024-09-03"),
        ("Feb 2024", "2024-02-01"),
        ("2024-02", "2024-02-01"),
        ("02/2024", "2024-02-01"),
        ("1/31/69", "1969-01-31"),
        ("1/31/68", "2068-01-31"),
        ("2024-01-31 24:00", "2024-02-01"),
        ("2024-01-31 10:00:01.25", "2024-01-31 10:00:01.25"),
        ("2024-01-31 10:00 GMT+1", "2024-01-31 09:00"),
        ("2024-01-31 10:00:00 -0330", "2024-01-31 13:30"),
        ("2024-01-31 10:00 PM EST", "2024-02-01 03:00"),
        ("2024-07-01T10:00+02:00[Europe/Berlin]", "2024-07-01 08:00"),
    ],
)
def test_single_cells(cell, utc):
    expected = dt.datetime.fromisoformat(utc).replace(tzinfo=dt.UTC).timestamp()
    assert Written(pa.array([cell])).read(False).instant[0] == expected


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-02-30", "2024-13-01", "2024/31/01", "20241301", "2024-31", "13/2024", "13/01/2024"),
        *("Monday", "Mon 2024", "Mon 5 2024", "5 Mon 24", "Jan 31", "14:30", "12", "1.5", "Total"),
        *("2024-01-31 25:00", "2024-01-31 10:00 IST", "2024-01-31 10:00 May", "Feb 30, 24"),
    ],
)
def test_nothing_is_filled_in_or_swapped(cell):
    found = Written(pa.array([cell])).read(False).instant[0]
    assert found != found


def test_a_column_has_one_order_of_day_and_month():
    unclear = text(table(["01/02/2024", "02/01/2024"])).encode()
    with pytest.raises(ProblemError, match=r"row 2: .*'02/01/2024'.*set `day_first`"):
        pick(unclear, time="t")
    assert pick(unclear, time="t", day_first=True).columns["x"].tolist() == [1, 0]
    assert pick(unclear, time="t", day_first=False).columns["x"].tolist() == [0, 1]
    mixed = text(table(["13/02/2024", "02/14/2024"])).encode()
    with pytest.raises(ProblemError, match=r"row 3: .*the month first, as in .*row 2"):
        pick(mixed, time="t")
    with pytest.raises(ProblemError, match=r"row 2: .*the day first as `day_first` says"):
        pick(mixed, time="t", day_first=True)


def test_a_short_year_in_front_is_not_taken_for_a_day():
    with pytest.raises(ProblemError, match="year can be told from its day"):
        pick(text(table(f"{each:%y-%m-%d}" for each in DAYS)).encode(), time="t")


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ("t <= '2024-01-31'", lambda t: t.date() <= dt.date(2024, 1, 31)),
        ("'Jan 2024' < t", lambda t: t.date() > dt.date(2024, 1, 31)),
        ("t == '2024-02'", lambda t: t.month == 2),
        ("t > '1/31/24 3 PM'", lambda t: t > dt.datetime(2024, 1, 31, 15)),
        ("t >= '2024-02-01 00:00Z'", lambda t: t >= dt.datetime(2024, 2, 1, 9)),
    ],
)
def test_time_is_compared_as_precisely_as_the_date_is_written(where, holds):
    content = text(table(f"{each}+09:00" for each in MOMENTS)).encode()
    expected = [n for n, each in enumerate(MOMENTS) if holds(each)]
    assert pick(content, time="t", where=where).columns["x"].tolist() == expected


def test_a_date_in_where_is_written_as_the_column_is():
    content = text(table(f"{each:%d/%m/%Y}" for each in DAYS)).encode()
    assert pick(content, where="t == '1/2/2024'").columns["x"].tolist() == [38]
    assert pick(content, where="t == '2024-02-01'").columns["x"].tolist() == [38]
    with pytest.raises(ProblemError, match="never holds '2025-02-01'"):
        pick(content, where="t != '2025-02-01'")


def test_the_hour_that_the_clocks_repeat_needs_an_offset():
    start, berlin = dt.datetime(2024, 10, 20, tzinfo=dt.UTC), ZoneInfo("Europe/Berlin")
    moments = [(start + dt.timedelta(hours=n)).astimezone(berlin) for n in range(300)]
    found = pick(text(table(moments)).encode(), time="t")
    assert found.columns["x"].tolist() == list(range(300))
    with pytest.raises(ProblemError, match="clocks went back"):
        pick(text(table(f"{each:%F %T}" for each in moments)).encode(), time="t")
