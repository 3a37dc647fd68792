"""Seeded mixtures of every feature: each gets a certificate that verifies, or a refusal."""

import json

import numpy as np

from tests.engine.truth import criterion
from wmdp_engine import ProblemError, certify
from wmdp_engine.trusted.verify import verify

STATES = [
    {"min": 0, "max": 3, "integer": True},
    {"min": 1, "max": 1, "integer": True},
    {"values": [3, 0, 1, 2]},
    {"min": -4, "max": 4, "cells": 5, "weight": 2},
    {"min": -4, "max": 4, "cells": 1},
]
ACTIONS = [{"values": [1]}, {"values": [1, 0]}, {"min": 0, "max": 1, "points": 2}]
NOISES = [
    {"values": [0]},
    {"values": [1, 0, -1]},
    {"min": -1, "max": 1},
    {"min": -1, "max": 1, "integer": True, "given": "mode"},
    {"min": -1, "integer": True},
    {"tail": {"subgaussian": 2}},
    {"tail": {"moment": 1.5, "bound": 9}, "given": "mode"},
    {"distribution": {"name": "cauchy"}},
    {"distribution": {"name": "bernoulli", "p": 1}, "radius": 0.1},
    {"distribution": {"name": "uniform"}, "min": -1, "max": 1, "radius": 0.0},
]
COSTS = ["0", "x", "1e12 * u + 1", "1e-12 * (x + u)", "abs(x - 1) + u * (mode == 'b')"]


def mixture(rng):
    def pick(options):
        return options[rng.integers(len(options))]

    rows, state = pick([1, 2, 40]), pick(STATES)
    model = {
        "state": [{"name": "x"} | state, {"name": "mode", "values": ["a", "b"]}],
        "action": [{"name": "u"} | pick(ACTIONS)],
        "allowed": pick([None, "u == 1 or x < 1"]),
    }
    numbers = {name: rng.integers(2, size=rows).tolist() for name in ("w", "z", "paid")}
    places = {name: [1] * rows for name in ("x", "next_x", "u")}
    names = {name: [pick("ab") for _ in range(rows)] for name in ("mode", "next_mode")}
    if rng.random() < 0.7:
        noise = [{"name": name} | pick(NOISES) for name in pick(["", "w", "w", "wz"])]
        total = " + ".join(["0", *(each["name"] for each in noise)])
        step = pick(["0.5 * x + u + {}", "x - u + {}"]).format(total)
        model |= {
            "type": "dynamics",
            "noise": noise,
            "independent_noise": pick([True, True, False]),
            "next": {
                "x": step if "cells" in state else f"round({step})",
                "mode": pick(["'b'", "mode"]),
            },
            pick(["cost", "reward"]): pick(COSTS) + pick(["", f" + tanh({total})"]),
            "model_error": pick([None, None, {"x": 0.3}]),
        }
        if "cells" in state and rng.random() < 0.3:
            model["unknowns"] = [{"name": "k", "min": -1, "max": 1}]
            model["next"]["x"] += " + k * x"
        sampled = "unknowns" in model or any("distribution" not in each for each in noise)
    else:
        payoff = pick([*COSTS, {"column": "paid", "min": 0, "max": 1}])
        constants = pick([{"cost": 1, "kernel": 0.5}, {"cost": 0, "kernel": 0}])
        model |= {"type": "transitions", pick(["cost", "reward"]): payoff, "lipschitz": constants}
        model["minorization"], sampled = {"constant": 0.5, "smallest_probability": 0.1}, True
    model["data"] = {"columns": numbers | places | names} if sampled else None
    return {
        "model": model,
        "criterion": criterion(pick([0.0, 0.6, 0.999, None])),
        "confidence": pick([0.01, 0.95, 1 - 1e-12]),
        "sample_advice": rng.random() < 0.15,
    } | pick(
        [
            {},
            {"policy": {"rule": {"u": "1"}}, "target_relative_loss": 0.5},
            {"start": [{"x": 1, "mode": "a"}], "target_loss": 0.1},
            {"task": "plan", "target_loss": 1},
        ]
    )


def outcome(seed):
    try:
        result = certify(mixture(np.random.default_rng(seed)))
    except ProblemError:
        return "refused"
    answer = result.certificate or result.plan
    json.dumps(answer.model_dump(), allow_nan=False)
    if result.certificate:
        stored = json.loads(result.certificate.model_dump_json())
        last = verify(stored, result.files)[-1]
        assert last.passed, (seed, last)
    return "answered"


def test_every_mixture_is_answered_or_refused():
    assert [outcome(seed) for seed in range(80)].count("answered") > 50
