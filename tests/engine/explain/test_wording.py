"""What a summary says of each objective. From `s`, a try wins with probability 0.3."""

import pytest

from tests.engine.pipeline import changed, status_of
from tests.engine.truth import integer, shop
from wmdp_engine import certify

GAME = {
    "type": "finite",
    "states": ["s", "won", "lost"],
    "actions": ["wait", "try"],
    "layout": "state-action-next",
    "transitions": [[[1, 0, 0], [0, 0.3, 0.7]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2],
}
VAGUE = {"uncertainty": {"kernel_radius": 0.0125}}
FROM_S = {"start": [{"state": "s"}]}
HALVES = {"start": [{"state": "s"}, {"state": "won"}], "start_weights": [0.5, 0.5]}


def certificate(goal, model=None, **extra):
    criterion = {"type": "probability", "steps": 1} | goal
    return certify({"criterion": criterion, "model": GAME | (model or {})} | extra).certificate


@pytest.mark.parametrize(
    ("goal", "model", "extra", "words"),
    [
        ({"reach": ["won"]}, {}, FROM_S, "within 1 step with probability 0.3, up to rounding."),
        ({"reach": ["won"]}, VAGUE, FROM_S, "at least 0.287, and no policy exceeds 0.313."),
        ({"reach": ["won"]}, VAGUE, HALVES, "exceeds 0.657, on average over the start states."),
        ({"reach": ["won"]}, VAGUE, {}, "within 0.0126 of the best, from every state. From step"),
        ({"avoid": ["lost"]}, VAGUE, FROM_S, "safe for 1 step with probability at least 0.987."),
        (
            {"avoid": ["lost"], "minimize": True},
            VAGUE,
            FROM_S,
            "at most 0.313, and no policy gets below 0.287.",
        ),
    ],
)
def test_a_probability_is_said_as_one(goal, model, extra, words):
    found = certificate(goal, model, **extra)
    assert words in found.summary and "earns" not in found.summary and not found.warnings


def test_a_cost_beside_a_probability_is_said_to_be_ignored():
    (warning,) = certificate({"reach": ["won"]}, {"costs": [[1, 2]] * 3}).warnings
    assert warning.startswith("model.costs is ignored")


def test_a_horizon_names_its_steps():
    problem = shop(3).problem([5, 9, 7, 2]) | {"criterion": {"type": "horizon", "steps": 4}}
    assert "more over 4 steps than" in certify(problem).certificate.summary


def test_a_log_need_not_visit_its_final_states():
    columns = {"s": [0, 0, 1], "next_s": [0, 1, 2], "n": [50, 50, 100]}
    model = {"type": "transitions", "state": [integer("s", 2)], "cost": 1, "terminal": "s == 2"}
    problem = changed({"model": model}, data={"columns": columns, "repeats": "n"})
    result = certify(problem | {"criterion": {"type": "total"}, "sample_advice": False})
    assert not result.certificate.warnings and status_of(result, "termination") == "proved"
