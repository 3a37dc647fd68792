"""Units above the rows, notes below them, and columns aligned by spaces."""

import pytest

from tests.engine.formats.forms import Files, text
from tests.engine.formats.test_non_samples import ALONE, DATED, NAMED, SAVES, X, headed, samples
from tests.engine.formats.test_tables import read
from wmdp_engine.formats.selection import Need, select
from wmdp_engine.formats.tables import describe
from wmdp_engine.trusted.documents.parts import Data
from wmdp_engine.trusted.errors import ProblemError


def warnings(content):
    return " ".join(select(Data(file="t"), [Need("x")], Files(t=content), "data").warnings)


@SAVES
@pytest.mark.parametrize("rows", [DATED, NAMED, ALONE])
@pytest.mark.parametrize(
    "notes",
    [
        [["Source: the till"]],
        [["* provisional"]],
        [["```"]],
        [["(12 rows)"]],
        [[], ["Exported 2024-04-01 10:22"], ["Page 1 of 1"]],
        [[], ["Notes"], ["Closed on Sundays"], [], ["Bakery (c) 2024"]],
        [[], ["All figures are net of returns"]],
        [[], ["x", "loaves sold", "per day"], ["1 = closed"]],
    ],
)
def test_notes_are_skipped_and_reported(rows, notes, save):
    content = save([*headed(rows), *notes])
    numbers = [number for number, row in enumerate(notes, 14) if row]
    assert samples(content) == X
    assert describe(content).read_as.note_rows == numbers
    assert f"{numbers[-1]} w" in warnings(content)


@SAVES
@pytest.mark.parametrize(
    ("rows", "last"),
    [
        (DATED, [["2024-03-13"]]),
        (DATED, [[], ["2024-03-"]]),
        (DATED, [["2024-03-13;Rye;5"], [], ["Source: the till"]]),
        (DATED, [["2024-03-13", "Rye", "closed for the day"]]),
        (DATED, [["Source: the till"], DATED[0]]),
        (NAMED, [[], ["Rye"]]),
        (NAMED, [["Spelt loaf", "north"]]),
        (NAMED, [["Rye;north;5"]]),
        (ALONE, [["n/a"]]),
        (ALONE, [["sold out"]]),
        (ALONE, [["*4"]]),
        (ALONE, [["5 or so I think"]]),
    ],
)
def test_a_damaged_last_row_is_no_note(rows, last, save):
    with pytest.raises(ProblemError, match=f"row {14 + (not last[0])}"):
        samples(save([*headed(rows), *last]))


@SAVES
@pytest.mark.parametrize(
    ("rows", "units"),
    [
        (DATED, ["", "", "kg"]),
        (DATED, ["day", "", "loaves"]),
        (NAMED, ["-", "", "[m/s]"]),
        (DATED, [":---", ":---:", "---:"]),
        (ALONE, ["°C"]),
    ],
)
def test_units_are_skipped_and_reported(rows, units, save):
    content = save(headed([units, *rows]))
    assert samples(content) == X
    assert (describe(content).read_as.unit_rows, describe(content).rows) == ([2], len(X))
    assert "row 2 was skipped as units" in warnings(content)
    with pytest.raises(ProblemError, match="row 4: column 'x' holds 'oops'"):
        samples(save(headed([units, rows[0], [*rows[0][:-1], "oops"], *rows])))


@pytest.mark.parametrize(
    ("rows", "first"),
    [
        (DATED, ["2024-02-29", "Rye", "kg"]),
        (NAMED, ["Rye", "", "g"]),
        (ALONE, ["n/a"]),
        (ALONE, ["x7"]),
    ],
)
def test_a_damaged_first_row_gives_no_units(rows, first):
    with pytest.raises(ProblemError, match="row 2"):
        samples(text(headed([first, *rows])).encode())


@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("day x\n", "{} {}\n"),
        ("# day x\n", "{} {}\n"),
        ("#day    x\r\n#no    kg\r\n", "{:>4} {:>4}  \r\n"),
        ("Sales, north\n\n day    x\n----  ---\n", "{:>4} \t{:>4}\n"),
        ("day no   item        x\n", "{:<8} Rye loaf  {:>3}\n"),
        ('"day" "item" "x"\n', '{} "Rye loaf" {}\n'),
        ("day price x\n", "{} 2,5 {}\n"),
    ],
)
def test_columns_aligned_by_spaces(top, line):
    content = top + "".join(line.format(day, x) for day, x in enumerate(X))
    assert samples(content.encode()) == samples(f"{content}\nSource: the till".encode()) == X
    info = describe(content.encode())
    assert (info.columns[0][:3], info.read_as.delimiter, info.rows) == ("day", " ", len(X))
    with pytest.raises(ProblemError, match="has 1 cells"):
        samples(f"{content}12\n".encode())


def test_spaces_within_one_column_part_nothing():
    assert read(b"units sold\n1 234\n2 345\n", [Need("units sold")]) == {"units sold": [1234, 2345]}


@pytest.mark.parametrize("layout", ["{:<12}{:<12}{:<6}{}\n", "{:>10}{:>12}{:>6}{:>6}\r\n"])
@pytest.mark.parametrize(
    "odd", [["Rye 500", "", 1], ["Rye 500", 4, ""], ["", 4, 1], ["Rye", "", "1 000"]]
)
def test_a_space_in_a_cell_does_not_make_up_for_an_empty_one(layout, odd):
    rows = [["date", "item", "x", "left"], *([day, "Brötchen", x, 1] for day, _, x in DATED)]
    assert samples("".join(layout.format(*row) for row in rows).encode()) == X
    rows[5][1:] = odd
    with pytest.raises(ProblemError, match=r"row 6 .* where spaces align"):
        samples("".join(layout.format(*row) for row in rows).encode())


def test_a_space_in_a_name_does_not_make_up_for_an_unnamed_index():
    content = "     x  left over\n" + "".join(f"{i:<2}{x:>4}{1:>11}\n" for i, x in enumerate(X))
    with pytest.raises(ProblemError, match="row 2 has a cell that is not under its name"):
        samples(content.encode())


@pytest.mark.parametrize("top", ["a x b", "a  x  b", "a    x    b", "# a   x  b", "  a     x b"])
@pytest.mark.parametrize("line", ["{} {} {}", "{}  {}  {}", "{:4} {:4} {:4}", "{:6}{:6}{:6}"])
def test_cells_need_not_line_up_with_their_names(top, line):
    rows = [line.format(i**2, x, 7 * i) for i, x in enumerate(X)]
    assert samples("\n".join([top, *rows]).encode()) == X
