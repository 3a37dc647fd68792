"""One interval model in each tool's form.

From state 0, action 0 reaches the goal 1 with a chance of 0.2 to 0.3, and else the sink 2. Action 1
stays with a chance of 0 to 0.5, reaches the goal with 0.3 to 0.6, and the sink with 0.2 to 0.4.
So the best chance of the goal is 3/7 in the worst case, and 3/4 in the best.
"""

import itertools
import json

import h5py
import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from tests.engine.formats.importers.test_checkers import load
from tests.engine.pipeline import verified
from wmdp import Objective, ProblemError, from_intervalmdp
from wmdp_engine.formats.importers.intervals import pulls
from wmdp_engine.formats.importers.missing import may_miss

ROWS = [
    (0, 0, 1, 0.2, 0.3),
    (0, 0, 2, 0.7, 0.8),
    (0, 1, 0, 0, 0.5),
    (0, 1, 1, 0.3, 0.6),
    (0, 1, 2, 0.2, 0.4),
    (1, 0, 1, 1, 1),
    (2, 0, 2, 1, 1),
]
BMDP = "3\n2\n1\n1\n" + "".join("{} {} {} {} {}\n".format(*row) for row in ROWS)
TRA = "3 4 7\n" + "".join("{} {} {} [{},{}]\n".format(*row) for row in ROWS)
LAB = '0="init" 1="deadlock" 2="reach" 3="over"\n0: 0\n1: 2 3\n2: 3\n'
DRN = """\
@type: MDP
@value_type: double-interval
@reward_models
fuel time
@nr_states
3
@model
state 0 [[1, 2], [1, 1]] init
\taction 0 [0, [2, 2]]
\t\t1 : [0.2, 0.3]
\t\t2 : [0.7, 0.8]
\taction 1 [0, [0, 0]]
\t\t0 : [0, 1/2]
\t\t1 : [0.3, 0.6]
\t\t2 : [0.2, 0.4]
state 1 [0, 0] reach over
\taction 0 [0, 0]
\t\t1 : [1, 1]
state 2 [0, 0] over
\taction 0 [0, 0]
\t\t2 : 1
"""
REACH = {"type": "reachability", "reach": [[2]], "infinite_time": True, "eps": 1e-6}
REWARD = {"type": "reward", "reward": [1, 0, 0], "discount": 0.5, "infinite_time": True}
GOAL = Objective(False, reach="reach")


def ends(imported, state=0):
    problem = imported.problem() | {"start": [{"state": state}], "sample_advice": False}
    value = verified(problem).certificate.value
    return approx([value.lower, value.upper], abs=1e-5)


def netcdf(folder, asked=REACH, mode="maximize", states=3, **changes):
    """As write_intervalmdp_jl_model does, counting from 1."""
    arrays = {"stateptr": [1, 3, 4, 5], "initial_states": [1]}
    for name, at in (("lower", 3), ("upper", 4)):
        dense = np.zeros((3, 4))
        for row in ROWS:
            dense[row[2], row[0] + 1 if row[0] else row[1]] = row[at]
        matrix = sparse.csc_array(dense)
        parts = {"colptr": matrix.indptr + 1, "rowval": matrix.indices + 1, "nzval": matrix.data}
        arrays |= {f"{name}_{part}": array for part, array in parts.items()}
    with h5py.File(folder / "m.nc", "w") as file:
        layout = {"model": "imdp", "format": "sparse_csc", "rows": "to", "cols": "from/action"}
        file.attrs.update({name: np.bytes_(text) for name, text in layout.items()})
        file.attrs["num_states"] = [states]
        file.update(arrays | changes)
    document = {"property": asked, "satisfaction_mode": "pessimistic", "strategy_mode": mode}
    (folder / "m.json").write_text(json.dumps(document))
    return folder / "m.nc"


@pytest.mark.parametrize(
    "files",
    [
        {"m.drn": DRN},
        {"m.tra": TRA, "m.lab": LAB},
        {"m.pexp": f"# Transitions (IMDP)\n{TRA.replace(',', ', ')}# Labels\n{LAB}"},
    ],
)
def test_storm_and_prism(tmp_path, files):
    imported = load(tmp_path, files, GOAL)
    assert ends(imported) == [3 / 7, 3 / 4]
    assert [*imported.columns][:5] == ["state", "action", "next_state", "lower", "upper"]


def test_an_interval_markov_chain(tmp_path):
    files = {"m.tra": "2 3\n0 0 [0.5,0.75]\n0 1 [0.25,0.5]\n1 1 [1,1]\n", "m.srew": "2 1\n0 1\n"}
    imported = load(tmp_path, files | {"m.lab": '0="end"\n1: 0\n'}, Objective(True, until="end"))
    assert ends(imported) == [2, 4]


def test_rewards_may_be_intervals_of_one_number_only(tmp_path):
    assert ends(load(tmp_path, {"m.drn": DRN}, Objective(True, "time", "over"))) == [1, 2]
    with pytest.raises(ProblemError, match=r"state 0, action 0: the reward is the interval \[1, 2"):
        load(tmp_path, {"m.drn": DRN}, Objective(True, "fuel", "over"))


def test_bmdp_tool_s_terminal_states_are_the_goal(tmp_path):
    (tmp_path / "m.txt").write_text(BMDP)
    assert ends(from_intervalmdp(tmp_path / "m.txt", Objective(False))) == [3 / 7, 3 / 4]


@pytest.mark.parametrize(
    ("asked", "mode", "expected"),
    [
        (REACH, "maximize", [3 / 7, 3 / 4]),
        (REACH | {"reach": [2]}, "minimize", [0.2, 0.3]),
        (REACH | {"infinite_time": False, "time_horizon": 1}, "maximize", [0.3, 0.6]),
        (REACH | {"type": "reach-avoid", "avoid": [[1]]}, "maximize", [0, 0]),
        (REWARD, "maximize", [1, 4 / 3]),
        (REWARD | {"infinite_time": False, "time_horizon": 1}, "maximize", [1, 1.25]),
    ],
)
def test_netcdf_with_its_specification(tmp_path, asked, mode, expected):
    imported = from_intervalmdp(netcdf(tmp_path, asked, mode))
    assert imported.start == [{"state": 1}]
    assert ends(imported, 1) == expected


def test_an_objective_overrides_the_specification(tmp_path):
    imported = from_intervalmdp([tmp_path / "m.json", netcdf(tmp_path, names=[1])], Objective(True))
    assert ends(imported, 1) == [0.2, 0.3]
    assert {"not read: the variable 'names'", "not read: the field 'eps'"} < set(imported.notes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"asked": REACH | {"reach": [0]}}, "count from 1 to 3"),
        ({"asked": REACH | {"reach": [[1, 2]]}}, "several variables"),
        ({"asked": REACH | {"type": "safety"}}, "`type` is 'safety'"),
        ({"asked": REWARD | {"reward": [1]}}, "each of the 3 states"),
        ({"stateptr": [0, 2, 3, 4]}, "`stateptr` should rise from 1 to 5"),
        ({"states": 2_000_000_000}, "have no transitions"),
    ],
)
def test_a_faulty_netcdf_model(tmp_path, changes, message):
    with pytest.raises(ProblemError, match=message):
        from_intervalmdp(netcdf(tmp_path, **changes))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.7 0.8", "0.9 0.95", "state 0, action 0: the lower ends sum to 1.1"),
        ("0.7 0.8", "0.5 0.6", "the upper ends sum to 0.9"),
        ("0.7 0.8", "0.8 0.7", r"\[0.8, 0.7\] is no interval"),
        ("0.7 0.8", "0.7 nan", "is no interval"),
        ("0 0 2 ", "0 0 1 ", "successor 1 has two intervals"),
        ("2 0 2 1 1\n", "", "state 2 has no transitions"),
        ("3\n2\n", "2000000000\n2\n", "state 3 has no transitions"),
        ("3\n2\n1\n", "3\n2\n2000000000\n", "lists the terminal states"),
    ],
)
def test_faulty_intervals(tmp_path, old, new, message):
    (tmp_path / "m.txt").write_text(BMDP.replace(old, new))
    with pytest.raises(ProblemError, match=message):
        from_intervalmdp(tmp_path / "m.txt", GOAL)


def test_a_state_rests_only_if_no_law_can_leave_it(tmp_path):
    text = "dtmc\n0 0 [0.9,1]\n0 1 [0,0.1]\n1 1 [1,1]\n1 0 [0,0.5]\n"
    imported = load(tmp_path, {"m.tra": text, "m.srew": ""}, Objective(True))
    assert imported.problem(criterion="total")["model"]["terminal"] == [1]


def test_a_greatest_reward_that_some_law_makes_infinite_is_refused(tmp_path):
    def greatest(stay):
        files = {"m.tra": f"dtmc\n0 0 [0.5,{stay}]\n0 1 [0,0.5]\n", "m.srew": "0 1\n"}
        return load(tmp_path, files | {"m.lab": '0="end"\n1: 0\n'}, Objective(False, until="end"))

    assert ends(greatest(0.75)) == [2, 4]
    with pytest.raises(ProblemError, match="can be infinite within the intervals"):
        greatest(1).problem()


def test_missing_the_goal_agrees_with_offering_every_law_as_a_choice():
    random = np.random.default_rng(0)
    laws = np.array([law for law in itertools.product(range(5), repeat=4) if sum(law) == 4])
    owners, goals, outcomes = np.repeat(np.arange(4), 2), np.array([0]), set()
    for _ in range(300):
        inside = random.multinomial(4, random.dirichlet([0.6, 0.1, 0.1, 0.1], size=8))
        lower = np.maximum(inside - random.integers(0, 3, inside.shape), 0)
        upper = inside + (random.random(inside.shape) < 0.15)
        # Every corner of the intervals is a law in quarters.
        row, law = np.nonzero(((lower[:, None] <= laws) & (laws <= upper[:, None])).all(axis=2))
        expected = may_miss(goals, owners[row], *np.nonzero(laws[law]), 4)
        choice, to = np.nonzero(upper)
        pull = pulls(choice, lower[choice, to] / 4, upper[choice, to] / 4)
        found = may_miss(goals, owners, choice[pull > 0], to[pull > 0], 4, pull[pull > 0])
        assert (found == expected).all()
        outcomes.add(expected.sum())
    assert outcomes == {0, 1, 2, 3}
