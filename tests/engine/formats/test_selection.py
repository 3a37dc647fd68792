import hashlib

import pytest

from tests.engine.formats.forms import Files
from wmdp_engine.formats.selection import Need, available, select
from wmdp_engine.trusted.documents.parts import Data, Variable
from wmdp_engine.trusted.errors import ProblemError

X = Need("x")
DAY = Need("day", Variable(name="day", values=["MON", "TUE"]))


def pick(table, needs=(X,), successors=(), constants=None, **fields):
    sources = Files(t=table.replace(" / ", "\n").encode())
    return select(Data(file="t", **fields), needs, sources, "data", constants, successors)


def columns(*args, **fields):
    return {name: cells.tolist() for name, cells in pick(*args, **fields).columns.items()}


def test_where_reads_the_file_and_derive_gives_the_needed_name():
    found = pick("x,b c / 1,10 / 2,20 / 3,30", where="x > 1", derive={"x": "x + `b c`"})
    assert found.columns["x"].tolist() == [22, 33]
    assert found.uses[0].rows_used == 2
    assert found.place(0) == "data (t), row 3"


def test_a_file_is_known_by_its_digest():
    assert pick("x / 1").uses[0].dataset == hashlib.sha256(b"x\n1").hexdigest()


def test_rows_are_paired_before_they_are_filtered():
    found = columns("x,ok / 1,1 / 2,0 / 3,1 / 4,1", successors=["x"], where="ok")
    assert found == {"x": [1, 3], "next_x": [2, 4]}


def test_rows_are_paired_within_interleaved_episodes():
    found = columns("bus,x / a,1 / b,10 / A,2 / b,20 / a,3", successors=["x"], episode="bus")
    assert found == {"x": [1, 10, 2], "next_x": [2, 20, 3]}


def test_a_gap_in_a_trajectory_is_left_out_from_both_sides():
    table, where = "t,x / 0,1 / 1,2 / 2, / 3,4 / 4,5", "x != '' and next_x != ''"
    assert columns(table, successors=["x"], where=where) == {"x": [1, 4], "next_x": [2, 5]}
    assert pick(table, successors=["x"], where=where).filter_reads == {"x", "next_x"}
    with pytest.raises(ProblemError, match="row 4: column 'x' is empty"):
        pick(table, successors=["x"], where="x != ''")


def test_derive_can_read_the_next_row():
    found = columns("x / 1 / 4 / 9", [X, Need("gain")], ["x"], derive={"gain": "next_x - x"})
    assert found["gain"] == [3, 5]


def test_given_successors_are_not_paired():
    assert columns("x,Next X / 1,5 / 2,6", successors=["x"]) == {"x": [1, 2], "next_x": [5, 6]}


def test_a_paired_successor_is_derived_as_its_state_is():
    found = columns("m / 10 / 20", successors=["x"], derive={"x": "m / 10"})
    assert found == {"x": [1], "next_x": [2]}


def test_data_sets_are_joined_but_never_paired_across():
    sources = Files(a=b"x\n1\n2\n", b=b"X;y\n3;0\n4;0\n5;0\n")
    found = select(Data(dataset=["a", "b"]), [X], sources, "data", successors=["x"])
    assert found.columns["next_x"].tolist() == [2, 4, 5]
    assert found.episodes.tolist() == [0, 1, 1]
    assert [use.rows_used for use in found.uses] == [1, 2]
    assert found.place(2) == "data (data set b), row 3"


def test_a_data_set_cannot_count_twice():
    with pytest.raises(ProblemError, match="twice"):
        select(Data(dataset=["a", "a"]), [X], Files(a=b"x\n1\n"), "data")


def test_repeats_of_zero_drop_their_rows():
    found = pick("x,n / 1,2 / ,0 / 3,5", repeats="n")
    assert (found.columns["x"].tolist(), found.repeats.tolist()) == ([1, 3], [2, 5])


@pytest.mark.parametrize(
    ("table", "where"),
    [
        ("x,closed / 1,0 / ,1", "closed == 0 and x < 9"),
        ("x,y / 1,0 / ,0", "x != ''"),
        ("x,y / 1,0 / n/a,0", "x != 'N/A'"),
        ("day,x / Mon,1 / Total,1", "day != 'total'"),
        ("date,x / 2024-01-01,1 / 2024-01-02,2", "date == '2024-01-01'"),
        ("date,x / 2024-02-01,1 / 2024-01-31 23:00,2", "date >= '2024-02-01'"),
        ("t,x / 1960-01-02,1 / 1960-01-03,2", "'1960-01-01' < t and t != '1960-01-03'"),
        ("a,b,x / u,u,1 / v,u,2", "a == b"),
    ],
)
def test_where_can_leave_out_bad_rows(table, where):
    assert columns(table, where=where) == {"x": [1]}


def test_named_values_in_expressions():
    table = "weekday,x / tue ,1 / Mon,2 / holiday,3"
    assert columns(table, [DAY], where="x < 3", derive={"day": "weekday"}) == {"day": [1, 0]}
    assert columns(table, [DAY], derive={"day": "if(x > 1, 'TUE', 'MON')"}) == {"day": [0, 1, 1]}
    scaled = columns(
        "day,y / tue,1 / mon,1", [DAY, X], constants={"k": [5, 7]}, derive={"x": "k[day] * y"}
    )
    assert scaled["x"] == [7, 5]


def test_the_filter_tells_which_needs_it_reads():
    needs, table = [X, Need("y"), Need("z")], "x,a,z,next_x / 1,1,1,1"
    found = pick(table, needs, ["x"], where="a > 0 and next_x > 0", derive={"y": "2 * a"})
    assert found.filter_reads == {"y", "next_x"}


def test_labels_are_numbers_only_if_all_are():
    needs = [Need(name, label=True) for name in ("state", "next_state", "action", "code")]
    found = columns("state,next_state,action,code / 1,end,0,007 / 2,1,1.5,7", needs)
    assert found == {
        "state": ["1", "2"],
        "next_state": ["end", "1"],
        "action": [0, 1.5],
        "code": ["007", "7"],
    }


def test_listed_labels_are_respelled():
    assert columns("day / tue / Mon", [Need("day", DAY.variable, True)]) == {"day": ["TUE", "MON"]}


def test_optional_needs_and_availability():
    assert columns("x / 1", [X, Need("y", optional=True)]) == {"x": [1]}
    data = Data(file="t", derive={"z": "x"})
    assert available(data, ["x", "y", "z"], Files(t=b"X\n1\n")) == {"x", "z"}


WHOLE = Need("x", Variable(name="x", min=0, max=5, integer=True))
LISTED = Need("x", Variable(name="x", values=[0, 0.5]))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("x / 1 / 6", {"needs": [WHOLE]}, "row 3: 'x' is 6, but must be from 0 to 5"),
        ("x / 1 / 1.5", {"needs": [WHOLE]}, "row 3: .* a whole number"),
        ("x / 0 / 0.25", {"needs": [LISTED]}, "row 3: .* one of 0, 0.5"),
        ("day / MON / SUN", {"needs": [DAY]}, "row 3: .*'SUN'.* one of 'MON', 'TUE'"),
        ("d / MON / SUN", {"needs": [DAY], "derive": {"day": "d"}}, "row 3: .* gives 'SUN'"),
        ("x,k / 1,1 / 2,", {"where": "k == 1"}, "row 3: column 'k' is empty"),
        ("x,k / 1,a / 2,", {"where": "k == 'a'"}, "row 3: column 'k' is empty"),
        ("x,k / 1,SUN", {"where": "k != 'Sunday'"}, "never holds 'Sunday'"),
        ("x,t / 1,01.02.2024", {"where": "t < '2024-02-01'"}, "row 2: .* needs a date"),
        ("x,t / 1,2024-02-01", {"where": "t < '1/2/2024'"}, "must be a date"),
        ("x / 1", {"where": "y > 0"}, "no column 'y', which data.where reads"),
        ("x / 1", {"where": "x > 1"}, "no rows are left"),
        ("x / 1 / 0", {"derive": {"x": "1 / x"}}, "row 3: data.derive.x is undefined"),
        ("x / 1", {"derive": {"z": "x"}}, "does not use 'z'"),
        ("x,n / 1,1 / 1,-1", {"repeats": "n"}, "row 3: 'n' is -1"),
        ("x,n / 1,1 / 2,1", {"repeats": "n", "successors": ["x"]}, "rows of a trajectory"),
        ("x,e / 1,a / 2,", {"episode": "e", "successors": ["x"]}, "row 3: column 'e' is empty"),
        (
            "x,y,next_x / 1,1,1",
            {"needs": [X, Need("y")], "successors": ["x", "y"]},
            "has 'next_x' but no 'next_y'",
        ),
        ("state / low / Low", {"needs": [Need("state", label=True)]}, "only in letter case"),
    ],
)
def test_faults_name_their_place(table, options, message):
    with pytest.raises(ProblemError, match=message):
        pick(table, **options)
