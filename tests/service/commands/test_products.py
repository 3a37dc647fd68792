"""One problem for many products, from the command line."""

import csv
import json
import random
from datetime import date, timedelta
from pathlib import Path

import openpyxl
import pytest

AWKWARD = ["Rye, dark", "Baker's dozen", "12\" `pizza` o'clock", "=1+1", "007", "Brötchen $5"]


def write_table(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def write_problem(data, **fields):
    """Its value is the mean of `demand`."""
    model = {
        "type": "dynamics",
        "state": [{"name": "s", "values": [0]}],
        "noise": [{"name": "demand", "min": 0, "max": 100}],
        "cost": "demand",
        "data": {"file": "sales.csv"} | data,
    }
    problem = {"criterion": {"type": "average"}, "model": model, "sample_advice": False}
    Path("p.json").write_text(json.dumps(problem | fields))


def table(remote, flags):
    id = remote(f"batches submit p.json {flags}").out.strip()
    remote(f"batches results {id} --wait -o out.csv")
    return saved()


def saved():
    with Path("out.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def means(rows):
    return {row["name"]: round(float(row["value_estimate"]), 6) for row in rows}


def expected(names):
    return {"'" * (name[0] == "=") + name: 10 + AWKWARD.index(name) for name in names}


@pytest.fixture
def wide(remote):
    days = ([day, day % 9 == 0, *range(10, 16), 75] for day in range(30))
    write_table("sales.csv", [["Day", "closed", *AWKWARD, "Total"], *days])


@pytest.fixture
def till(remote):
    sales = [[name, 10 + position] for position, name in enumerate(AWKWARD)] * 30
    write_table("sales.csv", [["Item name", "demand"], *sales, ["RYE,  dark ", 10]])


@pytest.mark.parametrize(
    ("data", "fields"),
    [({}, {}), ({"derive": {"demand": "$product"}}, {"let": {"product": "007"}})],
)
def test_each_column_is_a_product_whatever_its_name(remote, wide, data, fields):
    write_problem(data, **fields)
    assert "'Day', 'closed', 'Total'" in remote("batches submit p.json --each-column").err
    assert means(table(remote, "--each-column")) == expected(AWKWARD)


@pytest.mark.parametrize(
    ("data", "fields"),
    [
        ({"where": "demand > 0 or demand < 0"}, {}),
        ({"where": "`item name` == '$product'"}, {"let": {"product": "007"}, "name": "$product"}),
    ],
)
def test_each_value_is_a_product_whatever_its_name(remote, till, data, fields):
    write_problem(data, **fields)
    assert means(table(remote, "--each-value item_name")) == expected(AWKWARD)


def test_products_are_picked_and_hold_together(remote, wide):
    write_problem({}, series="north")
    rows = table(remote, "--each-column --only 007 --only 'rye, DARK' --joint-confidence 0.9")
    assert means(rows) == expected(["007", "Rye, dark"])
    assert [row["confidence"] for row in rows] == ["0.95", "0.95"]
    assert [row["series"] for row in rows] == ["north: 007", "north: Rye, dark"]
    assert means(table(remote, "--each-column --skip 007")).keys().isdisjoint({"007"})


def test_a_workbook_keeps_names_as_text_and_figures_as_numbers(remote, wide):
    write_problem({}, labels={"shop": "012"})
    shown = remote("batches submit p.json --each-column -o out.xlsx").words
    assert " recommendation name verdict " in shown
    assert "use =1+1 certified" in shown
    assert "at most 0.3 of 6 to be wrong" in shown
    header, *rows = openpyxl.load_workbook("out.xlsx").active.iter_rows()
    assert [(row[0].value, row[0].data_type) for row in rows] == [(name, "s") for name in AWKWARD]
    assert (header[1].value, rows[0][1].value) == ("label: shop", "012")
    assert (header[2].value, rows[0][2].value) == ("recommendation", "use")
    value = [cell.value for cell in header].index("value_estimate")
    assert [row[value].value for row in rows] == pytest.approx(list(range(10, 16)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--each-column --each-value Day", "only one of"),
        ("--only 007", "need --each-column"),
        ("--each-column p.json", "share one problem"),
        ("--each-value shop", "no column 'shop'"),
        ("--each-column --skip bun", "there is no 'bun'"),
        ("--each-column --only 007 --skip 007", "no product left"),
        ("--each-column --joint-confidence 95", "probability"),
        ("--each-column -o sales.csv", "one of the problem's files"),
        ("--each-column -o no/out.csv", "no folder"),
    ],
)
def test_a_slip_is_named_and_loses_nothing(remote, wide, flags, message):
    write_problem({})
    before = Path("sales.csv").read_bytes()
    assert message in remote(f"batches submit p.json {flags}", exits=2).err
    assert Path("sales.csv").read_bytes() == before


def test_a_derived_noise_is_not_overwritten_unasked(remote, wide):
    write_problem({"derive": {"demand": "2 * `007`"}})
    assert "--as" in remote("batches submit p.json --each-column", exits=2).err
    assert means(table(remote, "--each-column --as demand")) == expected(AWKWARD)


def test_mending_leaves_one_table_with_every_product_and_can_be_asked_again(remote):
    noise = random.Random(0)
    rows = ([50 + noise.gauss(0, 3), 50 + 4 * (n > 300) + noise.gauss(0, 3)] for n in range(600))
    write_table("sales.csv", [["steady", "shifting"], *rows])
    write_problem({})
    first = remote("batches submit p.json --each-column -o out.csv", exits=1)
    steady, doubted = saved()
    assert (steady["verdict"], doubted["verdict"]) == ("certified", "doubted")
    assert "--mend" in first.out

    id = first.out.split()[0]
    remote(f"batches results {id} --mend -o out.csv")
    kept, mended = saved()
    assert kept == steady | {"mended": ""}
    assert (mended["name"], mended["verdict"], mended["doubts"]) == ("shifting", "certified", "")
    assert "drift is set to" in mended["mended"]
    remote(f"batches results {id} --mend -o out.csv")
    assert saved() == [kept, mended]


def test_each_product_of_a_sales_export_gets_an_order_of_its_own_size(remote):
    noise, sizes = random.Random(0), {"Bun": 2000, "Chef's pie": 20}
    days = [date(2024, 1, 1) + timedelta(number) for number in range(400)]
    sold = (
        [day, name, round(size * (1 + day.weekday() % 2) * noise.uniform(0.6, 1.4))]
        for day in days
        for name, size in sizes.items()
    )
    write_table("sales.csv", [["Date", "Item", "Qty"], *sold])
    advised = remote("init p.yaml --sales sales.csv").out.splitlines()[-1]
    remote(advised.replace("wmdp ", "").replace("orders.xlsx", "out.csv"))
    for row, (name, size) in zip(saved(), sizes.items(), strict=True):
        assert (row["name"], json.loads(row["labels"])) == (name, {"for": "2025-02-04"})
        assert float(row["action"]) == pytest.approx(2 * size * 1.2, rel=0.2)
        assert float(row["improvement_lower"]) <= float(row["improvement_upper"])
        assert float(row["backtest_saving"]) > 0.2


def test_a_product_with_too_few_rows_is_named_and_stops_no_other(remote):
    write_table("sales.csv", [["item", "demand"], ["ant", 3], *[["bun", 5]] * 30])
    let = {"product": "bun", "usual": {"mean": "demand"}}
    write_problem({"where": "item == '$product'"}, let=let, backtest={"last": 0.2})
    said = remote("batches submit p.json --each-value item -o out.csv", exits=1)
    assert said.err.startswith("left out 'ant': backtest.last")
    assert means(saved()) == {"bun": 5}
    alone = remote("batches submit p.json --each-value item --only ant", exits=2)
    assert alone.err.startswith("error: p.json: backtest.last")


def test_every_faulty_product_is_named_though_the_first_is_one(remote):
    names = ["a" * 201, "bun", "c" * 201]
    write_table("sales.csv", [["item", "demand"], *[[name, 5] for name in names] * 9])
    write_problem({})
    lines = remote("batches submit p.json --each-value item", exits=2).err.splitlines()
    assert [line.split("variants")[1][:3] for line in lines] == ["[0]", "[2]"]
