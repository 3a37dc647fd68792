"""When a sample's size counts as fixed in advance."""

import pytest

from wmdp_engine.choosing.calendars import calendar_states, rows_follow_noise
from wmdp_engine.trusted.documents.models import Dynamics


def model(moves=None, derive=None, **data):
    states = [{"name": name, "values": [0, 1]} for name in ("day", "level", "stock")]
    return Dynamics.model_validate(
        {
            "type": "dynamics",
            "state": states,
            "action": [{"name": "u", "values": [0, 1]}],
            "noise": [{"name": "w", "min": 0, "max": 9, "given": "day"}],
            "next": {"stock": "u - w"} | (moves or {}),
            "cost": "w",
            "data": {"file": "sales.csv", "time": "date", "derive": derive or {}} | data,
        }
    )


@pytest.mark.parametrize(
    ("moves", "derive", "calendar"),
    [
        ({"day": "1 - day"}, {}, {"day"}),
        ({"day": "1 - day", "level": "day"}, {}, {"day", "level"}),
        ({"day": "day"}, {}, set()),
        ({"day": "0"}, {}, set()),
        ({"day": "abs(day - level)"}, {}, set()),
        ({"day": "abs(day - stock)"}, {}, set()),
        ({"day": "if(step > 3, w > 1, 1 - day)"}, {}, set()),
        ({}, {"day": "weekday(date) > 4"}, {"day"}),
        ({}, {"day": "d > 4", "d": "weekday(date)"}, {"day"}),
        ({}, {"day": "weekday(date) > forecast"}, set()),
        ({"day": "1 - day"}, {"day": "lag(w, 1) > 3"}, set()),
        ({"day": "w > 3"}, {"day": "weekday(date) > 4"}, set()),
    ],
)
def test_a_calendar_is_what_nothing_random_moves(moves, derive, calendar):
    assert calendar_states(model(moves, derive)) == calendar


@pytest.mark.parametrize(
    ("where", "derive", "follows"),
    [
        ("closed == 0 and date >= '2024-01-01'", {}, False),
        ("day == 1", {}, False),
        ("Stock > 0", {}, True),
        ("u > 0", {}, True),
        ("level > 0", {}, True),
        ("lag(w, 1) > 0", {}, True),
        ("busy", {"busy": "mean_before(w, 7) > 3"}, True),
        ("expected > 3", {"w": "sold / expected"}, True),
        ("date >= '2024-01-01'", {"w": "sold / (1 + weekday(date))"}, False),
    ],
)
def test_a_filter_on_what_earlier_noise_moved_fixes_no_size(where, derive, follows):
    assert rows_follow_noise(model({"day": "1 - day"}, derive, where=where), False) == follows


def test_episodes_that_the_state_ends_fix_no_size():
    ending = {"terminal": "stock == 0"}
    assert rows_follow_noise(model(episode="run").model_copy(update=ending), False)
    assert not rows_follow_noise(model().model_copy(update=ending), False)
