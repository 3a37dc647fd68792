"""Summary rows, error cells and empty cells never pass as samples, or vanish."""

import pytest

from tests.engine.formats.forms import Files, text, workbook
from tests.engine.formats.honest_tables import false_alarms
from tests.engine.formats.packed import sheet
from tests.engine.formats.test_tables import read
from wmdp_engine.formats.selection import Need, select
from wmdp_engine.trusted.documents.parts import Data, Variable
from wmdp_engine.trusted.errors import ProblemError

X = [4, 7, 3, 9, 5, 6, 2, 8, 5, 4, 7, 4]
DATED = [[f"2024-03-{day:02}", "Rye", x] for day, x in enumerate(X, 1)]
NAMED = [["Rye" if i % 2 else "Bun", "north", x] for i, x in enumerate(X)]
ALONE = [[x] for x in X]
SAVES = pytest.mark.parametrize("save", [lambda r: text(r).encode(), lambda r: workbook(s=r)])


def samples(content, **fields):
    return read(content, [Need("x")], **fields)["x"]


def headed(rows):
    return [["a", "b", "x"][-len(rows[0]) :], *rows]


def in_thirds(rows, summary):
    parts = [rows[:4], rows[4:8], rows[8:]]
    return [row for part in parts for row in [*part, summary([each[-1] for each in part])]]


def pivoted(size, summary, rows=NAMED):
    """As Excel lays it out: each group's name and figure above its rows."""
    parts = [rows[start : start + size] for start in range(0, len(rows), size)]
    heads = ([f"Shop {i}", "north", summary([row[-1] for row in p])] for i, p in enumerate(parts))
    return [row for head, part in zip(heads, parts, strict=True) for row in [head, *part]]


@SAVES
@pytest.mark.parametrize(
    ("rows", "first"),
    [
        ([*DATED, ["Subtotal", "", 64], ["Total", "", 64]], 14),
        ([*DATED, ["Average", "", 5]], 14),
        ([*DATED, ["", "Summe", 64]], 14),
        ([*DATED, ["", "", 64]], 14),
        ([*DATED, ["", "", 5.33]], 14),
        ([*DATED, ["Razem", "", 64]], 14),
        ([*DATED, ["2024-03-31", "March total", 64]], 14),
        ([["Total", "", 64], *DATED], 2),
        ([*DATED, ["YTD", "", 300]], 14),
        ([*DATED, ["Target", "", 6]], 14),
        (pivoted(4, sum), 2),
        (pivoted(2, sum), 2),
        ([*pivoted(4, sum), ["Razem", "north", 64]], 2),
        (pivoted(7, lambda x: sum(x) / 7, (NAMED * 3)[:35]), 2),
        ([*NAMED, ["Min", "", 2], ["Max", "", 9], ["Count", "", 12]], 14),
        ([*NAMED, ["Max", "", 9]], 14),
        ([*NAMED, ["Mittelwert", "", 5]], 14),
        ([*NAMED, ["合计", "", 64]], 14),
        ([*NAMED, ["Total for the north", "", 64]], 14),
        (in_thirds(DATED, lambda x: ["Week total", "", sum(x)]), 6),
        (in_thirds(DATED, lambda x: ["", "", sum(x)]), 6),
        (in_thirds(NAMED, lambda x: ["Total", "north", sum(x)]), 6),
        (in_thirds(NAMED, lambda x: [f"Shop {x[1]} Total", "", sum(x)]), 6),
        (in_thirds(NAMED, lambda x: ["Average", "", sum(x) / 4]), 6),
        (in_thirds(ALONE, lambda x: [sum(x)]), 6),
        ([*ALONE, [64]], 14),
        ([*ALONE, [64 / 12]], 14),
        ([*ALONE, [5.33]], 14),
        ([*ALONE, [5], [64]], 14),
        ([[64], *ALONE], 2),
    ],
)
def test_a_summary_is_refused_by_its_row(rows, first, save):
    with pytest.raises(ProblemError, match=f"row {first} looks like a total"):
        samples(save(headed(rows)))


def test_every_summary_must_be_left_out_and_none_may_be_looked_back_at():
    rows = [*in_thirds(DATED, lambda x: ["Subtotal", "", sum(x)]), ["Average", "", 5]]
    content, where = text(headed(rows)).encode(), "a != 'Subtotal' and a != 'Average'"
    with pytest.raises(ProblemError, match=r"row 17 .* labelled 'Average'.* 'a'"):
        samples(content, where="a != 'Subtotal'")
    assert samples(content, where=where) == X
    with pytest.raises(ProblemError, match=r"row 6 .* neighbours read it"):
        samples(content, where=where, derive={"x": "lag(x, 1)"})
    assert samples(content, where=where, derive={"x": "lag(x, 1)"}, time="a") == X[:-1]


@pytest.mark.parametrize("formula", ["SUM(A2:A3)", "ROUND(AVERAGE($A$2:$A$3),0)", "A2+A3"])
def test_a_formula_over_its_own_column_is_a_summary_whatever_its_value(formula):
    cells = [
        '<c t="s"><v>0</v></c>',
        "<c><v>1</v></c>",
        "<c><v>1</v></c>",
        "<c><f>{}</f><v>2</v></c>",
    ]
    rows = "".join(f"<row>{cell}</row>" for cell in cells)
    with pytest.raises(ProblemError, match="row 4 looks like a total"):
        samples(sheet(rows.format(formula), ["x"]))
    assert samples(sheet(rows.format("SUM(B2:B3)"), ["x"])) == [1, 1, 2]


@pytest.mark.parametrize(
    "rows",
    [
        [*NAMED, ["Total Care", "north", 6]],
        [*NAMED, ["Max", "north", 6]],
        [[name, "north", x] for x in X for name in ("Shell", "Esso", "Total")],
        [[day, "average" if x % 2 else "good", x] for day, _, x in DATED],
        [*DATED, ["2024-03-13", "a total sell-out", 30]],
        [[1], [2], [3], [6]],
        [[0], [0], [1], [0], [0], [1]],
        [[2], [4], [6], [8], [5]],
        [[1], [1], [2], [4], [8], [16], [32]],
    ],
)
def test_honest_rows_are_samples(rows):
    assert samples(text(headed(rows)).encode()) == [row[-1] for row in rows]


def test_a_name_that_the_problem_uses_is_no_summary():
    content = text(headed([*NAMED, ["Total", "north", 6]])).encode()
    assert samples(content, where="a == 'Total'") == [6]
    named = Need("a", Variable(name="a", values=["Bun", "Rye", "Total"]))
    assert read(content, [named, Need("x")])["x"] == [*X, 6]


def test_random_honest_tables_are_read_whole():
    assert list(false_alarms(100)) == []


@pytest.mark.parametrize(
    ("cell", "shown", "cause"),
    [
        ("#N/A", "#N/A", "the error #N/A"),
        ("#DIV/0!", "#DIV/0!", "the error #DIV/0!"),
        ("=1+1", "#UNSAVED", "a formula with no saved value"),
    ],
)
@pytest.mark.parametrize("at", [0, 5, 12])
def test_an_error_cell_is_refused_until_it_is_named(cell, shown, cause, at):
    content = workbook(s=[[], *([None, *row] for row in [["x"], *ALONE[:at], [cell], *ALONE[at:]])])
    for where in (None, "x != ''"):
        with pytest.raises(ProblemError, match=f"cell B{at + 3} in column 'x' holds {cause}"):
            samples(content, where=where)
    assert samples(content, where=f"x != '{shown}'") == X


def test_an_error_cell_matters_only_where_it_is_needed():
    content = workbook(s=headed([*DATED, ["2024-03-13", "#REF!", 1], [None, "#N/A"]]))
    assert samples(content) == [*X, 1]
    with pytest.raises(ProblemError, match="cell B14"):
        samples(content, where="b == 'Rye'")
    assert samples(content, where="b == 'Rye' and a != '' and a < '2024-03-13'") == X


def test_an_error_cell_is_named_in_the_second_of_two_data_sets():
    late = workbook(s=headed([["2024-04-01", "Rye", 1], ["2024-04-02", "#N/A", 1]]))
    data = Data(dataset=["a" * 64, "b" * 64], time="a", where="b == 'Rye'")
    with pytest.raises(ProblemError, match=r"bbb\), row 3: cell B3"):
        select(
            data, [Need("x")], Files(**{"a" * 64: workbook(s=headed(DATED)), "b" * 64: late}), ""
        )


def test_formulas_that_are_all_saved_as_zero_were_never_calculated():
    rows = '<row><c t="s"><v>0</v></c></row><row><c><f>B1</f><v>0</v></c></row>'
    with pytest.raises(ProblemError, match=r"cell A2 .* no saved value"):
        samples(sheet(rows, ["x"]))
    assert samples(sheet(rows + "<row><c><f>B2</f><v>3</v></c></row>", ["x"])) == [0, 3]


@SAVES
@pytest.mark.parametrize(
    ("column", "row"),
    [("x12 34", 4), ("x1 2", 3), ("x 1234", 2), ("x1  23", 3), ("x 1 2   3 4 5", 7)],
)
def test_an_empty_cell_amid_one_column_is_refused(column, row, save):
    content = save([cell.split() for cell in column])
    with pytest.raises(ProblemError, match=f"row {row}: column 'x' is empty"):
        samples(content)
    assert samples(content, where="x != ''") == [int(cell) for cell in column[1:] if cell != " "]


@SAVES
@pytest.mark.parametrize("column", ["x1234   ", "x 1 2 3 4 ", "x1 2 3 4"])
def test_blank_rows_that_hide_no_cell_are_skipped(column, save):
    assert samples(save([cell.split() for cell in column])) == [1, 2, 3, 4]


@SAVES
def test_a_box_of_totals_beside_the_table_labels_no_row(save):
    box = [["Total", 64], ["Average", 5.33], *[["", ""]] * 10]
    rows = [[*row, "", *beside] for row, beside in zip(DATED, box, strict=True)]
    assert samples(save([["a", "b", "x", "", "", ""], *rows])) == X
