"""Small plants with what the release lacked: a range of actions, an angle, or no input."""

from tests.service.audit.problems import HEATER, problem, real

_LAW = {"name": "w", "distribution": {"name": "norm", "scale": 0.2}}

THROTTLE = problem(HEATER | {"state": [real("x", 2, cells=60)], "action": [real("u", 1)]})
OWN_GAIN = THROTTLE | {"policy": {"rule": {"u": "-0.25 * x"}}}
ROTOR = problem(
    {
        "type": "dynamics",
        "state": [
            real("angle", 3, cells=20, outside="wrap"),
            {"name": "pull", "values": [-1, -0.5, 0, 0.5, 1]},
        ],
        "action": [real("u", 1)],
        "noise": [_LAW],
        "next": {"angle": "angle + 0.3 * pull + u + w"},
        "cost": "angle^2 + 0.5 * u^2",
    }
)
DRIFT = problem(
    {
        "type": "dynamics",
        "state": [real("x", 2, cells=30, outside="saturate")],
        "noise": [_LAW],
        "next": {"x": "0.5 * x + w"},
        "cost": "x^2",
    }
)
