"""What a source of arrays or columns holds beyond its format is named, or refused."""

import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from tests.engine.formats.importers.test_arrays import BY_ACTION, P
from tests.engine.formats.importers.test_d4rl import LOG, steps
from tests.engine.formats.importers.truth import KERNEL, REWARDS, VALUES, values
from wmdp import (
    Imported,
    ProblemError,
    TooLargeError,
    from_craam,
    from_d4rl,
    from_gymnasium,
    from_mdptoolbox,
    from_quantecon,
)


@pytest.mark.parametrize(
    ("reader", "arrays"),
    [(from_quantecon, {"Q": KERNEL}), (from_mdptoolbox, {"P": BY_ACTION})],
)
def test_a_model_s_other_arrays(tmp_path, reader, arrays):
    np.savez(tmp_path / "m.npz", R=REWARDS, grid=[1], action_mask=[1], **arrays)
    with pytest.raises(ProblemError, match=r"'action_mask' is not read, but .* allowed"):
        reader(tmp_path / "m.npz")
    imported = reader(tmp_path / "m.npz", ignore=["action_mask"])
    assert imported.notes == ["not read: the arrays 'grid', 'action_mask'"]
    assert values(imported) == approx(VALUES)


def test_indices_beside_the_product_form():
    found = from_quantecon({"R": REWARDS, "Q": KERNEL, "s_indices": [0]})
    assert found.notes == ["not read: the array 's_indices'"]


@pytest.mark.parametrize(
    ("name", "role"),
    [("dones", "terminals"), ("episode_ends", "timeouts"), ("is_last", "timeouts")],
)
def test_flags_under_an_unclear_name_must_be_given_a_meaning(name, role):
    log = {name if key == role else key: array for key, array in LOG.items()}
    with pytest.raises(ProblemError, match=f"'{name}' is not read.*--array {role}="):
        from_d4rl(log)
    assert steps(from_d4rl(log, stored_as={role: name})) == steps(from_d4rl(LOG))
    assert f"not read: the array '{name}'" in from_d4rl(log, ignore=[name]).notes


def test_two_arrays_of_flags_must_agree():
    log = LOG | {"terminations": LOG["timeouts"]}
    with pytest.raises(ProblemError, match="`terminations` differs"):
        from_d4rl(log)
    assert steps(from_d4rl(log, stored_as={"terminals": "terminals"})) == steps(from_d4rl(LOG))


def test_craam_s_other_columns(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text("IdStateFrom,idaction,idstateto,probability,reward,policy\n0,0,0,1,2,7\n")
    assert from_craam(path).notes == ["not read: the column 'policy'"]


def test_gymnasium_s_wrappers():
    inner = SimpleNamespace(P=P)
    watched, paid = (
        type(name, (), {"env": inner, "unwrapped": inner})()
        for name in ("Monitor", "RewardWrapper")
    )
    assert "not read: the wrapper 'Monitor'" in from_gymnasium(watched).notes
    with pytest.raises(ProblemError, match="RewardWrapper changes the rewards"):
        from_gymnasium(paid)


def test_an_action_with_no_outcomes():
    assert "as 1 in state 0" in from_gymnasium([[[(1, 0, 1, False)], []]]).notes[0]


def test_too_many_initial_states():
    assert "`start` is left out" in Imported({}, {}, start=[{"state": 0}] * 10_001).notes[0]


def test_an_npz_is_refused_by_its_headers(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        for name in "RQ":
            with archive.open(f"{name}.npy", "w") as stream:
                header = {"descr": "|i1", "fortran_order": False, "shape": (4 * 10**4, 10**4)}
                np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(TooLargeError, match="unpack to over"):
        from_quantecon(tmp_path / "m.npz")
