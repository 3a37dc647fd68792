"""One model in each of Storm's and PRISM's forms.

From state 0, `safe` costs 4 and is done. `risky` costs 1, and is done, stays, or falls into
state 2 with probability 1/4, 1/2 and 1/4. State 2 costs 2 and is done.
"""

import bz2
import gzip
import itertools
import lzma

import numpy as np
import pytest
from pytest import approx

from tests.engine.formats.importers.truth import values
from wmdp_engine.formats.importers import Objective, from_drn, from_prism
from wmdp_engine.formats.importers.missing import may_miss
from wmdp_engine.trusted.errors import ProblemError

DRN = """\
// Exported by storm
@type: MDP
@value_type: double
@parameters

@placeholders
$q : 1/4
@reward_models
steps time
@nr_states
3
@nr_choices
4
@model
state 0 [1, 1] init
//[s=0]
\taction safe [0, 3]
\t\t1 : 1
\taction risky [0, 0]
\t\t0 : 0.5
\t\t1 : $q
\t\t2 : 1/4
state 1 [1, 9] done "all well"
\taction __NOLABEL__ [0, 0]
\t\t1 : 1
state 2 [1, 0] fell
\taction __NOLABEL__ [0, 2]
\t\t1 : 1
"""
TRA = (
    "3 4 6\n0 0 1 1 safe\n0 1 0 .5 risky\n0 1 1 0.25 risky\n0 1 2 2.5e-1 risky\n1 0 1 1\n2 0 1 1\n"
)
ROW_FORM = "3 4 6\n0 1:1 safe\n0 0.5:0 0.25:1 0.25:2 risky\n1 1:1\n2 1:1\n"
LAB = '0="init" 1="deadlock" 2="done" 3="fell"\n0: 0\n1: 2\n2: 3\n'
SREW = '# Reward structure "time"\n# State rewards\n3 2\n0 1\n1 9\n'
TREW = '# Reward structure "time"\n# Transition rewards\n3 4 2\n0 0 1 3\n2 0 1 2\n'
PEXP = (
    f"# Transitions (MDP)\n{TRA}\n# States\n(s)\n0:(0)\n1:(1)\n2:(2)\n\n# Labels\n{LAB}\n"
    f'# Reward structure "steps"\n# State rewards\n3 1\n0 1\n\n{SREW}\n{TREW}'
)
BESIDE = {"m.lab": LAB, "m.srew": SREW, "m.trew": TREW}
LABELS = "#DECLARATION\ninit done fell\n#END\n0 init\n1 done\n2 fell\n"
STORM = {
    "m.tra": "MDP\n" + TRA.split("\n", 1)[1].replace(" safe", "").replace(" risky", ""),
    "m.lab": LABELS,
    "m.chlab": "#DECLARATION\nsafe risky\n#END\n0 0 safe\n0 1 risky\n",
    "m.time.state.rew": "0 1\n1 9\n",
    "m.time.trans.rew": "0 0 1 3\n2 0 1 2\n",
    "m.steps.rew": "0 1\n",
}
NUMBERED = {
    "m.tra": TRA,
    "m.lab": LAB,
    "m1.srew": '# Reward structure "steps"\n# State rewards\n3 1\n0 1\n',
    "m1.trew": '# Reward structure "steps"\n# Transition rewards\n3 4 0\n',
    "m2.srew": SREW,
    "m2.trew": TREW,
}
FORMS = {
    "storm": STORM,
    "prism numbered": NUMBERED,
    "rewards in rows": {"m.tra": ROW_FORM} | BESIDE | {"m.trew": "3 4 2\n0 3:1\n0\n1\n2 2:1\n"},
    "only the paid rows": {"m.tra": TRA} | BESIDE | {"m.trew": "3 4 2\n0 3:1 safe\n2 2:1\n"},
    "drn": {"m.drn": DRN},
    "drn from Windows": {"m.drn": "\ufeff" + DRN.replace("\n", "\r\n")},
    "prism": {"m.tra": TRA} | BESIDE,
    "prism rows": {"m.tra": ROW_FORM} | BESIDE,
    "pexp": {"m.pexp": PEXP},
}
# Here the state that fell stays there, at no cost.
SINK = DRN.replace("[0, 2]\n\t\t1 : 1", "[0, 0]\n\t\t2 : 1")
CHEAPEST = Objective(minimize=True, reward="time", until="done")


def load(folder, files, objective=CHEAPEST):
    for name, content in files.items():
        (folder / name).write_bytes(content.encode())
    first = folder / next(iter(files))
    return (from_drn if first.suffix == ".drn" else from_prism)(first, objective)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        (CHEAPEST, [3, 0, 2]),
        (Objective(minimize=False, reward="time", until="done"), [4, 0, 2]),
        (Objective(minimize=False, reach="fell"), [0.5, 0, 1]),
        (Objective(minimize=True, reach="fell"), [0, 0, 1]),
        (Objective(minimize=True, reach="done", until="fell"), [0.5, 1, 0]),
        (Objective(minimize=True, reach="done", avoid="fell"), [0.5, 1, 0]),
        (Objective(minimize=True, reach="done", avoid="done"), [1, 1, 1]),
        (Objective(minimize=True, avoid="fell"), [0.5, 1, 0]),
    ],
)
def test_every_form_gives_the_values_worked_out_by_hand(tmp_path, form, objective, expected):
    imported = load(tmp_path, FORMS[form], objective)
    assert values(imported, discount=None) == approx(expected)
    assert imported.start == [{"state": 0}]
    assert imported.model["actions"][:2] == ["safe", "risky"]


def test_steps_bound_a_probability_and_a_reward(tmp_path):
    falling = load(tmp_path, FORMS["drn"], Objective(minimize=False, reach="fell"))
    assert values(falling, None, steps=2) == approx([0.375, 0, 1])
    assert values(load(tmp_path, FORMS["drn"]), None, steps=2) == approx([2, 0, 2])


def test_a_free_sink_is_not_the_goal(tmp_path):
    assert load(tmp_path, {"m.drn": SINK}).problem()["model"]["terminal"] == [1]


def test_a_greatest_reward_is_infinite_where_the_goal_can_be_missed(tmp_path):
    imported = load(tmp_path, {"m.drn": SINK}, Objective(False, "time", "done"))
    with pytest.raises(ProblemError, match="until 'done' is infinite: from state 0"):
        imported.problem()
    assert values(imported, 0.5) == approx([4, 0, 0])


def test_missing_the_goal_agrees_with_trying_every_policy():
    random = np.random.default_rng(0)
    owners, goals = np.repeat(np.arange(5), 2), np.array([0])
    for _ in range(60):
        moves = random.random((10, 5)) < 0.15
        moves[np.arange(10), random.integers(0, 1 + np.minimum(owners + 1, 4))] = True
        expected = np.zeros(5, dtype=bool)
        for picks in itertools.product((0, 1), repeat=5):
            chain = moves[2 * np.arange(5) + picks].astype(float)
            chain[0] = np.eye(5)[0]
            limit = np.linalg.matrix_power(chain / chain.sum(1, keepdims=True), 2**16)
            expected |= limit[:, 0] < 1 - 1e-6
        assert (may_miss(goals, owners, *np.nonzero(moves), 5) == expected).all()


@pytest.mark.parametrize(("ending", "library"), [(".gz", gzip), (".xz", lzma), (".bz2", bz2)])
@pytest.mark.parametrize(("form", "reader"), [("drn", from_drn), ("prism", from_prism)])
def test_compressed_models_are_read(tmp_path, form, reader, ending, library):
    for name, text in FORMS[form].items():
        (tmp_path / f"{name}{ending}").write_bytes(library.compress(text.encode()))
    first = tmp_path / f"{next(iter(FORMS[form]))}{ending}"
    assert values(reader(first, CHEAPEST), discount=None) == approx([3, 0, 2])
    first.write_bytes(first.read_bytes()[:-9])
    with pytest.raises(ProblemError, match="file is damaged"):
        reader(first, CHEAPEST)


def test_a_markov_chain_has_one_action(tmp_path):
    files = {"m.tra": "2 2\n0 0 0.5\n0 1 0.5\n", "m.trew": "2 1\n0 1 4\n"}
    assert values(load(tmp_path, files, Objective(minimize=True))) == approx([2 / 0.55, 0])


def test_choices_that_share_a_label_stay_apart(tmp_path):
    imported = load(tmp_path, {"m.drn": DRN.replace("risky", "safe")})
    assert values(imported, discount=None) == approx([3, 0, 2])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"m.drn": DRN.replace("MDP", "CTMC")}, "'CTMC'; only an MDP"),
        ({"m.drn": DRN.replace("@parameters\n", "@parameters\np q")}, "has parameters"),
        ({"m.drn": DRN.replace("0 : 0.5", "0 : 1-p")}, "line 20: .* parameters"),
        ({"m.drn": DRN[: DRN.index("state 2")]}, "declares 3 states but holds 2"),
        ({"m.drn": DRN.replace("0 : 0.5", "7 : 0.5")}, "state 7 is not among"),
        ({"m.drn": DRN.replace("0 : 0.5", "0 : 0.4")}, "action risky: .* sum to 0.9"),
        ({"m.drn": DRN.replace("done", "over")}, "no state has the label 'done'"),
        ({"m.drn": DRN.replace("time", "cost")}, "among 'steps', 'cost'"),
        ({"m.drn": ""}, "ends before"),
        ({"m.drn": "PK\3\4\0"}, "is not text"),
        ({"m.tra": TRA[:-8]} | BESIDE, "declares 6 transitions but holds 5"),
        ({"m.tra": "# Transitions (POMDP)\n" + TRA}, "'POMDP'"),
        ({"m.tra": TRA, "m.lab": LAB}, "no rewards"),
        ({"m.tra": TRA, "m.srew": "4 1\n0 1\n"}, "not for a model of 3 states"),
        ({"m.tra": TRA, "m.trew": "3 4 1\n0 5 1 1\n"}, r"m\.trew, line 2"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, files, message):
    with pytest.raises(ProblemError, match=message):
        load(tmp_path, files)


def test_empty_transitions_are_not_blamed_on_the_labels(tmp_path):
    with pytest.raises(ProblemError, match=r"m\.tra: the file has no states"):
        load(tmp_path, {"m.tra": "", "m.lab": '0="init"\n0: 0\n'})
