from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from tests.engine.formats.importers.test_d4rl import LOG, steps
from wmdp import ProblemError, TooLargeError, from_d4rl, from_minari


def episode(observations, ends=False, cut=False):
    last = np.arange(len(observations) - 1) == len(observations) - 2
    return {
        "observations": np.array(observations),
        "actions": last.astype(int),
        "rewards": np.array(observations[:-1], dtype=float),
        "terminations": last & ends,
        "truncations": last & cut,
    }


EPISODES = [episode([0, 1, 2], ends=True), episode([2, 0], cut=True), episode([1, 1, 0])]
STEPS = [(0, 0, 0, 1), (1, 1, 1, 3), (2, 1, 2, 0), (1, 0, 1, 1), (1, 1, 1, 0)]


def save(path, episodes, first=0):
    with h5py.File(path, "w") as file:
        for number, arrays in enumerate(episodes, first):
            file.update({f"episode_{number}/{name}": array for name, array in arrays.items()})
    return path


def test_episodes_stay_apart_in_a_folder_a_file_and_a_list(tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "metadata.json").write_text("{}")
    # As text, episode_10 would come before episode_9.
    path = save(data / "main_data.hdf5", [each | {"infos/x": [1]} for each in EPISODES], first=9)
    for source in (tmp_path, data, path, EPISODES, [SimpleNamespace(**e) for e in EPISODES]):
        imported = from_minari(source)
        assert steps(imported) == STEPS
        assert imported.start == [{"state": 0}, {"state": 1}, {"state": 2}]
    told = from_minari(tmp_path).notes
    assert {"not read: the array 'infos'", "not read: the file 'metadata.json'"} < set(told)


def test_flat_arrays_that_hold_each_episode_s_last_observation():
    joined = {name: np.concatenate([each[name] for each in EPISODES]) for name in EPISODES[0]}
    assert steps(from_d4rl(joined)) == STEPS


def test_dict_and_tuple_spaces_become_variables(tmp_path):
    arrays = episode([0, 1, 2], cut=True)
    seen = arrays.pop("observations")
    parts = {"b/_index_1": seen + 30, "b/_index_0": seen + 20, "a": np.c_[seen, seen + 10]}
    path = save(tmp_path / "m.h5", [arrays | {f"observations/{k}": v for k, v in parts.items()}])
    in_python = arrays | {"observations": {"b": (seen + 20, seen + 30), "a": parts["a"]}}
    for source in (path, [in_python]):
        columns = from_minari(source).columns
        assert [columns[f"next_state_{i}"][1] for i in range(4)] == [2, 12, 22, 32]


@pytest.mark.parametrize("names", [("terminations", "truncations"), ("terminated", "truncated")])
def test_the_flags_are_read_under_minari_s_and_gymnasium_s_names(names, tmp_path):
    renamed = dict(zip([*LOG][:3] + list(names), LOG.values(), strict=True))
    np.savez(tmp_path / "log.npz", **renamed)
    for source in (renamed, tmp_path / "log.npz", renamed | LOG):
        assert steps(from_d4rl(source)) == steps(from_d4rl(LOG))


def test_timeouts_that_mark_every_end_keep_the_terminal_steps():
    every = LOG | {"timeouts": LOG["timeouts"] | LOG["terminals"]}
    assert steps(from_d4rl(every)) == steps(from_d4rl(LOG))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": [0, 1]}, "episode_1 has 2 actions, so `observations` needs 3 rows"),
        ({"terminations": [1, 0]}, "episode_1 goes on after step 0"),
        ({"observations": np.zeros((3, 2))}, "other spaces"),
        ({"observations": [b"go", b"on", b"in"]}, "array of numbers"),
    ],
)
def test_a_faulty_episode_is_named(tmp_path, change, message):
    with pytest.raises(ProblemError, match=message):
        from_minari(save(tmp_path / "m.h5", [EPISODES[0], EPISODES[0] | change]))


def test_a_file_that_was_cut_short(tmp_path):
    path = save(tmp_path / "m.h5", EPISODES)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(ProblemError, match="cut short"):
        from_minari(path)


@pytest.mark.parametrize("groups", [[""], [f"episode_{number}/" for number in range(5)]])
def test_arrays_too_large_together_are_refused_by_their_shapes(tmp_path, groups):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        for name in (group + part for group in groups for part in EPISODES[0]):
            file.create_dataset(name, (4 * 10**8 // len(groups),), "u1", compression="gzip")
    with pytest.raises(TooLargeError, match="unpack to over 4 GB"):
        from_minari(tmp_path / "m.h5")
