"""Small problems with what the release lacked, such as a range of actions, an angle or no input."""

from tests.service.audit.problems import HEATER, SHOP, problem, real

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

# A horizon, a probability, a measure, and a state with no bound.
SEASON = problem(
    SHOP | {"final_cost": "2 * stock", "cost": f"{SHOP['cost']} + mod(step, 3) * order"},
    start=[{"stock": 0}, {"stock": 3}],
    start_weights=[0.75, 0.25],
) | {"criterion": {"type": "horizon", "steps": 9}}
_GAME = {
    "type": "finite",
    "states": ["playing", "won", "stuck"],
    "actions": ["safe", "risky"],
    "layout": "state-action-next",
    "transitions": [[[0.9, 0.1, 0], [0, 0.6, 0.4]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2],
}
CHANCE = {
    "criterion": {"type": "probability", "reach": ["won"], "steps": 5},
    "model": _GAME,
    "start": [{"state": "playing"}],
}
TRAP = CHANCE | {
    "criterion": {"type": "total"},
    "model": _GAME | {"costs": [[1, 1]] * 3, "terminal": ["won"]},
}
PROMISE = problem(SHOP, measures={"short": {"of": "demand > stock + order", "at_most": 0.2}})
