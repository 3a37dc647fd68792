import json
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from tests.engine.formats.importers.truth import KERNEL, REWARDS, VALUES, values
from wmdp_engine.formats.importers import (
    from_craam,
    from_gymnasium,
    from_mdptoolbox,
    from_quantecon,
)
from wmdp_engine.trusted.errors import ProblemError

BY_ACTION = KERNEL.transpose(1, 0, 2)
PAIRS = {"R": [3, 0, 1], "s_indices": [1, 0, 0], "a_indices": [0, 1, 0]}
PAIR_ROWS = [[0, 1], [0.5, 0.5], [1, 0]]


@pytest.mark.parametrize(
    "arrays",
    [
        {"R": REWARDS, "Q": KERNEL},
        {"R": REWARDS[:, :, None] + np.zeros(2), "Q": KERNEL},
        {"R": [[1, 0], [3, -np.inf]], "Q": [KERNEL[0], [[0, 1], [0, 0]]]},
        PAIRS | {"Q": PAIR_ROWS},
    ],
)
def test_quantecon_in_both_forms_and_from_npz(arrays, tmp_path):
    np.savez(tmp_path / "m.npz", beta=0.9, **arrays)
    for source in (SimpleNamespace(beta=0.9, **arrays), tmp_path / "m.npz"):
        assert values(from_quantecon(source), discount=None) == approx(VALUES)


def test_quantecon_with_a_sparse_kernel():
    assert values(from_quantecon(PAIRS | {"Q": sparse.lil_matrix(PAIR_ROWS)})) == approx(VALUES)


@pytest.mark.parametrize("kernel", [BY_ACTION, [sparse.csr_matrix(part) for part in BY_ACTION]])
@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        (REWARDS, VALUES),
        ([0, 3], VALUES),
        (REWARDS.T[:, :, None] + np.zeros(2), VALUES),
        (
            [sparse.csr_matrix([[0, 0], [0, 3]]), sparse.csr_matrix([[0, 2], [0, 3]])],
            [290 / 11, 30],
        ),
    ],
)
def test_mdptoolbox_with_each_shape_of_reward(kernel, rewards, expected):
    assert values(from_mdptoolbox(kernel, rewards)) == approx(expected)


def test_arrays_stored_under_other_names(tmp_path):
    np.savez_compressed(tmp_path / "m.npz", moves=BY_ACTION, R=REWARDS)
    with pytest.raises(ProblemError, match="no array 'P', only 'moves', 'R'"):
        from_mdptoolbox(tmp_path / "m.npz")
    assert values(from_mdptoolbox(tmp_path / "m.npz", stored_as={"P": "moves"})) == approx(VALUES)


def test_a_pickle_in_an_archive_is_not_loaded(tmp_path):
    np.savez(tmp_path / "m.npz", R=[1], Q=np.array({"a": 1}, dtype=object))
    with pytest.raises(ProblemError, match="plain arrays"):
        from_quantecon(tmp_path / "m.npz")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"Q": [KERNEL[0], [[0, 1], [0, 0]]]}, "state 1, action 1: the probabilities sum to 0"),
        ({"R": [[1, np.nan], [3, 3]]}, "state 0, action 1"),
        ({"R": [[1, 0], [-np.inf] * 2]}, "state 1 can be reached but has no action"),
        ({"R": [1, 2, 3]}, "shape"),
        ({"R": [[1], [2, 3]]}, "rectangular"),
        ({"Q": PAIR_ROWS}, "s_indices"),
    ],
)
def test_bad_arrays_name_the_fault(arrays, message):
    with pytest.raises(ProblemError, match=message):
        from_quantecon({"R": REWARDS, "Q": KERNEL} | arrays)


def test_a_missing_discount_is_asked_for():
    with pytest.raises(ProblemError, match="no discount"):
        from_mdptoolbox(BY_ACTION, REWARDS).problem()


def test_the_total_criterion_stops_where_nothing_more_happens():
    imported = from_mdptoolbox([[[0.5, 0.5], [0, 1]]], [1, 0])
    assert imported.problem(criterion="total")["model"]["terminal"] == [1]
    assert values(imported, discount=1) == approx([2, 0])


# State 1 goes on earning, unless the step into it was the episode's last.
P = {
    0: {0: [(0.25, 1, 1, False), (0.25, 1, 1, False), (0.5, 1, 5, True)]},
    1: {0: [(1.0, 1, 1, False)]},
}


def test_gymnasium_ends_by_transition_and_adds_repeated_successors(tmp_path):
    (tmp_path / "P.json").write_text(json.dumps(P))
    environment = SimpleNamespace(unwrapped=SimpleNamespace(P=P, initial_state_distrib=[1, 0]))
    for source in (P, environment, tmp_path / "P.json"):
        assert values(from_gymnasium(source)) == approx([0.5 * (1 + 9) + 2.5, 10, 0])
    assert from_gymnasium(environment).problem(0.9)["start"] == [{"state": 0}]


def test_gymnasium_weighs_its_start_states_and_has_no_rows_for_the_end():
    imported = from_gymnasium(SimpleNamespace(P=P, initial_state_distrib=[0.25, 0.75]))
    problem = imported.problem(steps=2)
    assert problem["start_weights"] == [0.25, 0.75]
    assert problem["model"]["terminal"] == [2] and 2 not in imported.columns["state"]
    assert values(imported, None, steps=2) == approx([0.5 * (1 + 1) + 2.5, 2, 0])


def test_an_environment_without_a_table_is_refused():
    with pytest.raises(ProblemError, match="needs a table `P`"):
        from_gymnasium(object())


@pytest.mark.parametrize("outcome", [("n/a", 0, 1, True), (None, 0, 1, True), (1, 0, 1)])
def test_a_faulty_outcome_is_named(outcome):
    with pytest.raises(ProblemError, match=r"state 0, action 1: P holds .* four numbers"):
        from_gymnasium([[[(1, 0, 1, True)], [outcome]]])


def test_craam_ends_at_a_state_without_actions(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text(
        "idstatefrom,idaction,idstateto,probability,reward\n0,0,0,0.5,2\n0,0,1,0.5,0\n0,1,1,1,1\n"
    )
    assert values(from_craam(path)) == approx([1 / 0.55, 0])


def test_craam_with_several_outcomes_is_refused(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text(
        "idstatefrom,idaction,idoutcome,idstateto,probability,reward\n0,0,0,0,1,2\n0,0,1,0,1,3\n"
    )
    with pytest.raises(ProblemError, match=r"row 3: .* robust"):
        from_craam(path)
