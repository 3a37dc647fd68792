import gzip

import numpy as np
import pyarrow as pa
import pytest

from tests.engine.formats.forms import (
    CLEAN,
    DAYS,
    FORMS,
    FRAME,
    HEADER,
    ROWS,
    Files,
    text,
    workbook,
)
from tests.engine.formats.packed import PACKED, gzipped, in_deltas, parquet, repeated
from wmdp_engine.formats.payloads import table_bytes
from wmdp_engine.formats.selection import Need, select
from wmdp_engine.formats.tables import describe
from wmdp_engine.formats.text import decode
from wmdp_engine.trusted.documents.parts import Data, Variable
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

NEEDS = [Need("day", Variable(name="day", values=DAYS)), Need("units sold"), Need("price")]


def read(content, needs=NEEDS, **fields):
    selection = select(Data(file="t", **fields), needs, Files(t=content), "data")
    return {name: column.tolist() for name, column in selection.columns.items()}


def numbers(content, **fields):
    return read(content.encode(), [Need("x")], **fields)["x"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_rows_that_were_saved(form):
    assert read(FORMS[form]) == {
        "day": [DAYS.index(row[1]) for row in ROWS],
        "units sold": [row[2] for row in ROWS],
        "price": [row[3] for row in ROWS],
    }
    assert describe(FORMS[form]).rows == len(ROWS)


@pytest.mark.parametrize(
    ("form", "told"),
    [
        ("semicolons and decimal commas", {"format": "csv", "delimiter": ";", "decimal": ","}),
        ("windows-1252", {"encoding": "windows-1252"}),
        ("title", {"header_row": 4}),
        ("blank rows", {"blank_rows": 5}),
        ("xlsx with a title", {"format": "xlsx", "sheet": "sales", "header_row": 4}),
        ("gzip of json lines", {"format": "jsonl", "compression": "gzip"}),
        ("parquet", {"format": "parquet"}),
    ],
)
def test_the_description_says_how_the_file_was_read(form, told):
    info = describe(FORMS[form])
    assert info.columns == HEADER
    assert told.items() <= info.read_as.model_dump().items()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2\n", [1.5, 2]),
        ("x;y\n1.234,5;0\n7;0\n", [1234.5, 7]),
        ('x,y\n"1,234.5",0\n7,0\n', [1234.5, 7]),
        ("x;y\n1 234;0\n\u22122;0\n", [1234, -2]),
        ("x;y\n1,200;0,5\n", [1.2]),
        ("x,y\n1.200,0\n", [1.2]),
        ("x\nTRUE\nfalse\n", [1, 0]),
        ("# x\n1.5e+00\n", [1.5]),
    ],
)
def test_numbers_as_people_write_them(content, expected):
    assert numbers(content) == expected


@pytest.mark.parametrize("content", ["x;y\n1,200;0\n7;0\n", "x;y\n1.200;0\n7;0\n"])
def test_an_unclear_decimal_mark_is_asked_for(content):
    with pytest.raises(ProblemError, match=r"row 2: .* could be 1\.200 or 1200; .*decimal"):
        numbers(content)
    found = {numbers(content, decimal=mark)[0] for mark in ".,"}
    assert found == {1.2, 1200}


@pytest.mark.parametrize("cell", ["", "n/a", "nan", "inf", "3 kg", "1e999"])
@pytest.mark.parametrize("save", [lambda rows: text(rows).encode(), lambda rows: workbook(s=rows)])
def test_a_bad_cell_is_named_by_the_row_that_a_spreadsheet_shows(cell, save):
    rows = [["Title"], HEADER, ROWS[0], [], ROWS[1], ["2024-02-01", "Tue", cell, 1], ROWS[2]]
    with pytest.raises(ProblemError, match="row 6: column 'units sold'"):
        read(save(rows))


def test_a_workbook_s_true_numbers_are_not_read_as_its_text_is():
    assert read(workbook(s=[["x"], ["1,5"], [2]]), [Need("x")]) == {"x": [1.5, 2]}
    mixed = workbook(s=[["x"], ["1,5"], [1.234], ["1.234"]])
    assert read(mixed, [Need("x")], decimal=",") == {"x": [1.5, 1.234, 1234]}


def test_a_workbook_s_text_takes_its_decimal_mark_from_other_text():
    assert read(workbook(s=[["x", "y"], ["1.203", "1,5"]]), [Need("x")]) == {"x": [1203]}
    with pytest.raises(ProblemError, match=r"could be 1\.203 or 1203"):
        read(workbook(s=[["x", "y"], ["1.203", 1.5]]), [Need("x")])


def test_dates_are_filtered_in_typed_files():
    dated = FRAME.astype({"date": "datetime64[ns]"})
    where = "date > '2024-01-27'"
    for content in (dated.to_parquet(), workbook(s=[HEADER, *dated.to_numpy().tolist()])):
        assert read(content, where=where) == read(CLEAN, where=where)
    assert len(read(CLEAN, where=where)["price"]) == 2


def test_a_null_in_a_typed_file_is_named_by_row():
    with pytest.raises(ProblemError, match="row 2: column 'x' is empty"):
        numbers('{"x": 1}\n{"y": 1}\n{"x": 2}\n')


def test_a_bad_cell_in_a_column_that_is_not_needed_does_no_harm():
    assert numbers("x,note\n1,n/a\n2,\n") == [1, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"x,y\n", "no rows"),
        (b"x,y\n1,2\n3\n4,5\n", "row 3 has 1 cells"),
        (b'x,y\n1,2\n3,"4\n5,6\n', "row 3 .* quote"),
        (b"x,x\n1,2\n", "both named 'x'"),
        (b"a,b\n1,2\n", "no column 'x'.*'a', 'b'"),
        (b"day,x\nMon,1\nTue,2\nTotal,3\n", "row 4 looks like a total"),
        (b'{"x": 1}\n{"x": \n', "row 2 is not a whole JSON object"),
        (b'[{"x": 1}]', "JSON array"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "old or encrypted Excel"),
        (bytes(range(256)), "binary"),
        (gzip.compress(CLEAN)[:-20], "gzip file is damaged"),
        (FORMS["xlsx"][:-50], "workbook is damaged"),
        (FORMS["xlsx"][:99] + FORMS["xlsx"][109:], "workbook is damaged"),
        (FORMS["parquet"][:-50], "Parquet file is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_names_its_cause(content, cause):
    with pytest.raises(ProblemError, match=cause):
        read(content, [Need("x")])


def test_two_sheets_that_both_fit_need_a_choice():
    content = workbook(north=[["x"], [1]], south=[["x"], [2]])
    with pytest.raises(ProblemError, match=r"'north', 'south' .* `sheet`"):
        read(content, [Need("x")])
    assert read(content, [Need("x")], sheet="South") == {"x": [2]}


def test_the_size_limit_holds_after_decompression():
    packed = gzip.compress(b"x\n" + b"1\n" * 100_000)
    with pytest.raises(TooLargeError, match="unpacked"):
        describe(packed, max_bytes=10 * len(packed))


@pytest.mark.parametrize("name", PACKED)
def test_a_small_file_that_unpacks_to_a_vast_one_is_refused_for_its_cause(name):
    make, cause = PACKED[name]
    if cause is None:
        assert read(make(), [Need("x")]) == {"x": [1]}
    else:
        with pytest.raises(ProblemError, match=cause):
            read(make(), [Need("x")])


@pytest.mark.parametrize(
    ("make", "rows"),
    [
        (lambda: gzipped(b"x,y\n", b"1," + b"a" * 1021 + b"\n", 65), 65 * 1024),
        (lambda: gzipped(b"x\n", b"1\n", 24), 12 * 2**20),
        (lambda: b"x,y\n1,2\n" + b"\n" * 200_000 + b"1,2\n", 2),
        (lambda: b'{"x": 1}\n' * 2**17 + b'{"x": 1, "y": "' + b"a" * 2**23 + b'"}\n', 2**17 + 1),
        (lambda: parquet(repeated(" " * 999 + "1", 10**5)), 10**5),
        (lambda: workbook(s=[["x", "y"], [1, 2], *[[]] * 2000, {"A": 1, "ALL": 1}]), 2),
    ],
)
def test_a_stored_data_set_opens_whole_however_it_is_packed(make, rows):
    id, content = "a" * 64, make()
    with pytest.raises(TooLargeError):
        read(content, [Need("x")])
    stored = select(Data(dataset=id), [Need("x")], Files(**{id: content}), "data").columns["x"]
    assert (stored.size, stored.sum()) == (rows, rows)


def test_a_long_log_of_rare_events_is_accepted():
    events = np.zeros(13 * 10**6, np.int8)
    events[:: 10**6] = 1
    for content in (parquet(events), table_bytes({"x": events})):
        assert describe(content).rows == events.size
    assert select(Data(file="t"), [Need("x")], Files(t=content), "data").columns["x"].sum() == 13
    assert describe(gzipped(b"x\n1\n", b"0\n", 20)).rows == 10 * 2**20 + 1


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_text_in_deltas(encoding):
    need = Need("x", Variable(name="x", values=DAYS))
    assert read(in_deltas(pa.array(DAYS * 300), encoding), [need]) == {"x": [0, 1] * 300}


def test_no_bytes_decode_without_a_warning(caplog):
    assert (decode(b""), caplog.records) == (("", "utf-8"), [])
