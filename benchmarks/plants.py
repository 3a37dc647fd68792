"""Bounds, times and memory on continuous plants: `python -m benchmarks.plants [NAME ...]`."""

import argparse
import json
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from wmdp_engine.certify import certify, warm_up
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.trusted.verify import verify

EXAMPLES = Path(__file__).parents[1] / "examples"
Problem = dict[str, Any]


def example(name: str) -> Problem:
    """On the grid that the engine chooses."""
    problem: Problem = json.loads((EXAMPLES / f"{name}.json").read_text())
    for state in problem["model"]["state"]:
        state.pop("cells", None)
    return problem


def regulator(
    a: Any, b: Any, effort: float, deviation: float, reach: float, power: float
) -> Problem:
    """Linear, quadratic and Gaussian, from the origin."""
    names = [f"x{index}" for index in range(len(a))]
    rows = np.column_stack([a, b]).tolist()
    law = {"name": "norm", "scale": deviation}
    model = {
        "type": "dynamics",
        "state": [{"name": name, "min": -reach, "max": reach} for name in names],
        "action": [{"name": "u", "min": -power, "max": power}],
        "noise": [{"name": f"w_{name}", "distribution": law} for name in names],
        "independent_noise": True,
        "next": {
            name: " + ".join(
                [*(f"{k} * {v}" for k, v in zip(row, [*names, "u"], strict=True) if k), f"w_{name}"]
            )
            for name, row in zip(names, rows, strict=True)
        },
        "cost": " + ".join([*(f"{name}^2" for name in names), f"{effort} * u^2"]),
    }
    criterion = {"type": "discounted", "discount": 0.95}
    return {"model": model, "criterion": criterion, "start": [dict.fromkeys(names, 0)]}


def chain(size: int) -> Problem:
    return regulator(0.7 * np.eye(size) + 0.2 * np.eye(size, k=1), np.eye(size)[-1], 1, 0.2, 2, 2)


PLANTS: dict[str, Callable[[], Problem]] = {
    "thermostat": lambda: example("thermostat"),
    "regulator": lambda: regulator([[1]], [1], 1, 0.5, 6, 4),
    "two_rooms": lambda: example("two_rooms"),
    "cart": lambda: regulator([[1, 0.1], [0, 1]], [0.005, 0.1], 0.1, 0.1, 4, 6),
    "pendulum": lambda: example("pendulum"),
    "pendulum_to_25%": lambda: example("pendulum") | {"target_relative_loss": 0.25},
    "three_tanks": lambda: chain(3),
    "four_tanks": lambda: chain(4),
}


def measure(name: str) -> str:
    from scipy import stats  # noqa: F401  (a warm process has loaded it)

    warm_up()
    problem, sources, marks = PLANTS[name](), LocalSources(EXAMPLES), [time.perf_counter()]
    result = certify(problem | {"sample_advice": False}, sources)
    marks.append(time.perf_counter())
    certificate = result.certificate
    assert certificate and verify(certificate, result.files)[-1].passed
    marks.append(time.perf_counter())
    if certificate.alpha_shares:
        certify(problem | {"sample_advice": True}, sources)
        marks.append(time.perf_counter())
    first, checking, *advised = np.diff(marks)
    row = [
        name,
        " × ".join(map(str, result.policy.shape)),
        f"{certificate.value.estimate:.3g}",
        f"{certificate.loss_bound:.2g}",
        certificate.method,
        f"{first:.1f}",
        f"{checking:.1f}",
        f"{advised[0] / first - 1:.1f}" if advised else "–",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}",
    ]
    return f"| {' | '.join(row)} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.plants", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=", ".join(PLANTS).replace("%", "%%")
    )
    print("| plant | cells | cost | bound | by | certify, s | verify, s | advice ÷ certify | GB |")
    print("|---" * 9 + "|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for row in pool.map(measure, parser.parse_args().names or PLANTS):
            print(row, flush=True)


if __name__ == "__main__":
    main()
