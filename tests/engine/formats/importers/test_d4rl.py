import numpy as np
import pytest

from tests.engine.pipeline import verified
from wmdp_engine.formats.importers import from_d4rl
from wmdp_engine.parsing import parse_problem
from wmdp_engine.trusted.errors import ProblemError

# An episode that ends, one that is cut by a timeout, and one that the log's end cuts.
LOG = {
    "observations": np.array([[0], [1], [0], [2], [2], [1], [2]], dtype=np.float32),
    "actions": [0, 1, 0, 0, 1, 1, 0],
    "rewards": [1, 2, 3, 3, 4, 5, 6],
    "terminals": np.array([0, 1, 0, 0, 0, 0, 0], dtype=bool),
    "timeouts": np.array([0, 0, 0, 0, 1, 0, 0], dtype=bool),
}


def steps(imported):
    parse_problem(imported.problem(0.9))
    names = "state", "action", "reward", "next_state"
    return list(zip(*(imported.columns[name].tolist() for name in names), strict=True))


def test_no_step_crosses_an_episode_and_terminal_steps_lead_to_a_terminal_state(tmp_path):
    np.savez(tmp_path / "log.npz", **LOG)
    for source in (LOG, tmp_path / "log.npz"):
        imported = from_d4rl(source)
        assert steps(imported) == [
            (0, 0, 1, 1),
            (1, 1, 2, 3),
            (0, 0, 3, 2),
            (2, 0, 3, 2),
            (1, 1, 5, 2),
        ]
        assert imported.model["terminal"] == "state == 3"
        assert imported.problem(1)["start_weights"] == [2 / 3, 1 / 3]
        assert imported.start == [{"state": 0}, {"state": 1}]


def test_steps_at_the_time_limit_are_left_out_whether_or_not_they_end():
    """Each step ends with a chance of 1/2, and a second one that does not is a timeout."""
    log = {
        "observations": [0] * 6,
        "actions": [0] * 6,
        "rewards": [1] * 6,
        "terminals": [1, 1, 0, 1, 0, 0],
        "timeouts": [0, 0, 0, 0, 0, 1],
    }
    assert [step[3] for step in steps(from_d4rl(log))] == [1, 1, 0, 0]
    longer = from_d4rl({name: column * 2000 for name, column in log.items()})
    value = verified(longer.problem(1) | {"sample_advice": False}).certificate.value
    assert 1.8 < value.lower < 2 < value.upper < 2.2


def test_given_successors_keep_the_steps_that_time_out():
    found = steps(from_d4rl(LOG | {"next_observations": [1, 0, 2, 2, 0, 2, 1]}))
    assert [step[3] for step in found] == [1, 3, 2, 2, 0, 2, 1]


def test_continuous_observations_need_constants_and_get_a_flag_for_the_end():
    log = LOG | {"observations": LOG["observations"] / 4}
    with pytest.raises(ProblemError, match="lipschitz"):
        from_d4rl(log)
    imported = from_d4rl(log, lipschitz=(1, 0.5))
    assert steps(imported)[0] == (0, 0, 1, 0.25)
    assert imported.columns["next_ended"].tolist() == [0, 1, 0, 0, 0]
    assert imported.start[0] == {"state": 0, "ended": 0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": [1, 2]}, "`rewards` has the shape"),
        ({"rewards": [1, 2, np.nan, 3, 4, 5, 6]}, "not finite in step 2"),
        ({"observations": np.zeros((7, 17))}, "17 numbers"),
        ({"actions": np.arange(28).reshape(7, 4) / 7}, "listed actions"),
    ],
)
def test_a_log_that_cannot_be_used_says_why(change, message):
    with pytest.raises(ProblemError, match=message):
        from_d4rl(LOG | change)
