"""What each declaration of the noise does to one thermostat's bound. Prints a table."""

from typing import Any

import numpy as np

from wmdp_engine import certify

X, W = {"name": "x", "min": -5, "max": 5}, {"name": "w", "min": -20, "max": 20}
Z, COST = W | {"name": "z"}, "x^2 + 0.5 * u^2"
CASES: dict[str, dict[str, Any]] = {
    "nothing more": {},
    "`given` a calendar of one value": {
        "state": [X, {"name": "k", "values": [0]}],
        "noise": [W | {"given": "k"}],
    },
    "`given` a state that is no calendar": {
        "state": [X, {"name": "k", "values": [0, 1]}],
        "noise": [W | {"given": "k"}],
    },
    "a second noise that nothing reads": {"noise": [W, Z]},
    "a second, dependent noise in the cost": {"noise": [W, Z], "cost": f"{COST} + 0.1 * z"},
    "both noises in the next state": {"noise": [W, Z], "next": {"x": "0.8 * x + u + w + 0.3 * z"}},
    **{f"`drift` {r}": {"noise": [W | {"drift": r}]} for r in (0, 0.03, 0.1)},
}


def main() -> None:
    rng = np.random.default_rng(0)
    w = rng.normal(0, 0.3, 2000)
    columns = {"w": w.tolist(), "z": (rng.normal(0, 0.3, 2000) + w / 2).tolist(), "k": [0] * 2000}
    plain = {
        "type": "dynamics",
        "state": [X],
        "action": [{"name": "u", "min": -2, "max": 2}],
        "noise": [W],
        "next": {"x": "0.8 * x + u + w"},
        "cost": COST,
        "data": {"columns": columns},
    }
    print("| declared | bound |\n|---|---|")
    for name, changes in CASES.items():
        start = {each["name"]: 0 for each in changes.get("state", [X])}
        problem = {"criterion": {"type": "discounted", "discount": 0.9}, "model": plain | changes}
        certificate = certify(problem | {"start": [start], "sample_advice": False}).certificate
        assert certificate is not None
        print(f"| {name} | {certificate.loss_bound:.2g} |", flush=True)


if __name__ == "__main__":
    main()
