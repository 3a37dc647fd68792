"""Which of a model's files are read, what is said of the rest, and the causes of faults."""

import tracemalloc
from dataclasses import replace

import pytest
from pytest import approx

from tests.engine.formats.importers.test_checkers import (
    BESIDE,
    CHEAPEST,
    DRN,
    FORMS,
    LAB,
    LABELS,
    NUMBERED,
    PEXP,
    SREW,
    STORM,
    TRA,
    TREW,
    load,
)
from tests.engine.formats.importers.truth import values
from wmdp import Objective, ProblemError, from_drn, from_intervalmdp, from_prism, from_storm

ONLY = replace(CHEAPEST, reward=None)


def bare(text):
    return "".join(line for line in text.splitlines(True) if "Reward structure" not in line)


@pytest.mark.parametrize(
    "files",
    [
        NUMBERED,
        {name: bare(text) for name, text in NUMBERED.items()},
        {"m.pexp": PEXP},
        {
            "m.pexp": bare(PEXP).replace(
                "# Transition r", "# Transition rewards\n3 4 0\n# Transition r"
            )
        },
    ],
)
@pytest.mark.parametrize(("reward", "expected"), [(1, [1, 0, 0]), ("2", [3, 0, 2])])
def test_a_reward_structure_is_chosen_by_its_number(tmp_path, files, reward, expected):
    imported = load(tmp_path, files, replace(CHEAPEST, reward=reward))
    assert values(imported, None) == approx(expected)


def test_a_file_with_no_heading_completes_its_named_partner(tmp_path):
    files = {"m.tra": TRA} | BESIDE | {"m.trew": bare(TREW)}
    assert values(load(tmp_path, files), None) == approx([3, 0, 2])


def test_another_model_s_rewards_are_not_taken_for_numbered_ones(tmp_path):
    with pytest.raises(ProblemError, match="no rewards"):
        load(tmp_path, {"m.tra": TRA, "m.lab": LAB, "m1.tra": TRA, "m1.srew": SREW})


def test_plain_rewards_hide_numbered_ones_unless_one_is_chosen(tmp_path):
    files = {"m.tra": TRA} | BESIDE | {"m1.srew": "3 1\n0 7\n"}
    imported = load(tmp_path, files, ONLY)
    assert values(imported, None)[0] == approx(3)
    assert imported.notes == ["not read: the file 'm1.srew'"]
    assert values(load(tmp_path, files, replace(ONLY, reward=1)), None)[0] == approx(7)


def test_storm_s_markov_chain_with_a_deadlock(tmp_path):
    files = {"m.tra": "dtmc\n0 0 0.5\n0 1 0.5\n", "m.tra.rew": "0 1 4\n", "m.state.rew": "0 1\n"}
    imported = load(tmp_path, files, Objective(minimize=True))
    assert values(imported) == approx([3 / 0.55, 0])
    assert imported.notes == ["a loop was added to 1 state with no transitions: 1"]


def test_a_markov_chain_in_rows(tmp_path):
    files = {"m.tra": "2 3\n0 0.5:0 0.5:1\n1 1:1\n", "m.trew": "2 1\n0 4:1\n1\n"}
    assert values(load(tmp_path, files, Objective(minimize=True))) == approx([2 / 0.55, 0])


def test_choices_keep_their_numbers_in_any_order(tmp_path):
    files = {"m.tra": "mdp\n0 1 0 1\n0 0 0 1\n", "m.trew": "0 1 0 5\n"}
    columns = load(tmp_path, files, Objective(minimize=False)).columns
    assert dict(zip(columns["action"], columns["reward"], strict=True)) == {1: 5, 0: 0}


@pytest.mark.parametrize(
    ("files", "note"),
    [
        (FORMS["prism"] | {"m.sta": "(s)\n", "m.pctl": ""}, "the files 'm.sta', 'm.pctl'"),
        (FORMS["prism"] | {"m_old.srew": SREW}, "the file 'm_old.srew'"),
        ({"m.pexp": PEXP}, "the section 'states'"),
        ({"m.drn": DRN.replace("@model", "@colours\nred\n@model")}, "the section '@colours'"),
        (STORM | {"m.time.trans.rew": ""}, "m.time.trans.rew has no entries"),
        (FORMS["prism"] | {"m.rewards": SREW, "m.json": ""}, "the file 'm.rewards'"),
        (NUMBERED, "does not use: 'steps'"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, files, note):
    assert note in " ".join(load(tmp_path, files).notes)


def test_a_sibling_that_the_list_leaves_out_is_named(tmp_path):
    load(tmp_path, FORMS["prism"])
    imported = from_storm([tmp_path / name for name in ("m.tra", "m.lab", "m.trew")], CHEAPEST)
    assert imported.notes == ["not read: the file 'm.srew'"]


def test_two_files_of_state_rewards_are_not_merged(tmp_path):
    load(tmp_path, FORMS["prism"] | {"a.srew": "3 1\n0 1\n", "b.srew": "3 1\n2 1\n"})
    with pytest.raises(ProblemError, match="both hold the state rewards"):
        from_prism([tmp_path / name for name in ("m.tra", "a.srew", "b.srew")], ONLY)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"m.tra": "ctmc\n0 1 3\n"}, "'ctmc'; only an MDP"),
        (
            {
                "m.tra": "2 2\n0 1 3\n1 0 2\n",
                "m.lab": '0="done"',
                "m.srew": '#Reward structure "time"\n2 0',
            },
            "continuous-time",
        ),
        ({"m.tra": "0 0 1 1\n"}, "should be `mdp` or `dtmc`"),
        ({"m.tra": "2 2 2 1\n"}, "partially observable"),
        ({"m.tra": "mdp\n0 1 1\n"}, "line 2: the line needs a state, a choice"),
        ({"m.tra": "dtmc\n0 0 1 1\n"}, "line 2: the line has more numbers"),
        ({"m.tra": "mdp\n0 0 1 0,5\n"}, "decimal point"),
        ({"m.tra": "mdp\n0 0 2000000000 1\n"}, "2,000,000,000 of the .* no transitions"),
        ({"m.tra": "2000000000 1 1\n0 0 0 1\n"}, "1,999,999,999 of the .* no transitions"),
        ({"m.tra": TRA.replace(".5 risky", ".5 bold")}, "named both 'bold' and 'risky'"),
        ({"m.tra": DRN}, "import it as `drn`"),
        ({"m.drn": TRA}, "import a .tra file as"),
        ({"m.drn": DRN.replace("safe [", "go safe [")}, "one word"),
        (STORM | {"m.lab": LABELS.replace("2 fell", "2 lost")}, "'lost' is not declared"),
        (STORM | {"m.lab": LABELS.replace("#END", "")}, "no #END"),
        (STORM | {"m.lab": LABELS + "3 done\n"}, "no state 3"),
        (STORM | {"m.time.trans.rew": "0 0 2 1\n"}, "from state 0 to 2 that its choice does not"),
        (STORM | {"m.time.state.rew": "0 1\n0 2\n"}, "line 2: a reward is given twice"),
        ({"m.tra": TRA, "m.srew": "0 1\n"}, "a line that counts"),
        ({"m.tra": TRA, "m.trew": "3 4 1\n0 3:1\n"}, "do not tell which"),
        (NUMBERED | {"m2.srew": bare(SREW), "m2.trew": bare(TREW)}, "by number: 1, 2"),
    ],
)
def test_a_fault_is_named_for_its_cause(tmp_path, files, message):
    with pytest.raises(ProblemError, match=message):
        load(tmp_path, files)


def test_blank_lines_are_not_held_one_by_one(tmp_path):
    (tmp_path / "m.tra").write_text("mdp" + "\n" * 4_000_000 + "0 0\n")
    tracemalloc.start()
    with pytest.raises(ProblemError, match="line 4000001"):
        from_storm(tmp_path / "m.tra", CHEAPEST)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000


PROGRAM = "mdp\nmodule coin\n  [] true -> true;\nendmodule\n"


@pytest.mark.parametrize("reader", [from_drn, from_prism, from_storm, from_intervalmdp])
@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("m.nm", PROGRAM, r"prism \S*m.nm -exportmodel \S*m.tra,lab,srew,trew"),
        ("m.pm", "", r"storm --prism \S*m.pm --buildfull .* --exportbuild \S*m.drn"),
        ("m.tra", PROGRAM, r"-exportmodel \S*m-built.tra"),
        ("m.txt", '{"jani-version": 1}', r"storm --jani \S*m.txt"),
        ("m.jani", "{}", r"storm --jani \S*m.jani"),
    ],
)
def test_a_program_is_told_how_to_be_exported(tmp_path, reader, name, text, command):
    (tmp_path / name).write_text(text)
    with pytest.raises(ProblemError, match=command):
        reader(tmp_path / name, CHEAPEST)
