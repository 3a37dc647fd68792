"""Guaranteed probabilities on four public plants: `python -m benchmarks.missions [NAME ...]`.

The integrator chain, the building and the package delivery are benchmarks of ARCH-COMP's category
of stochastic models. The car park is an example of SySCoRe. Their parameters are restated here.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np

from wmdp_engine.certify import Result, certify, warm_up
from wmdp_engine.trusted.verify import verify

Problem = dict[str, Any]


def mission(
    equations: dict[str, tuple[str, float, float, float]],
    inputs: list[dict[str, Any]],
    **criterion: Any,
) -> Problem:
    """Each state has its next value less its noise, that noise's variance, and its range."""
    model = {
        "type": "dynamics",
        "state": [{"name": x, "min": a, "max": b} for x, (_, _, a, b) in equations.items()],
        "action": inputs,
        "noise": [
            {"name": f"w_{x}", "distribution": {"name": "norm", "scale": variance**0.5}}
            for x, (_, variance, _, _) in equations.items()
        ],
        "independent_noise": True,
        "next": {x: f"{text} + w_{x}" for x, (text, *_) in equations.items()},
    }
    return {"model": model, "criterion": {"type": "probability", **criterion}}


def levels(points: int, *names: str) -> list[dict[str, Any]]:
    return [{"name": name, "min": -1, "max": 1, "points": points} for name in names]


MISSIONS = {
    "chain": mission(
        {
            "x": ("x + 0.1 * y + 0.005 * u", 0.01, -10.25, 10.25),
            "y": ("y + 0.1 * u", 0.01, -10.25, 10.25),
        },
        levels(5, "u"),
        steps=5,
    ),
    "building": mission(
        {
            "zone1": (
                "0.6682 * zone1 + 0.02632 * water1 + 0.132 * u + 3.4378",
                0.0774,
                18.75,
                21.25,
            ),
            "zone2": (
                "0.683 * zone2 + 0.02096 * water2 + 0.1402 * u + 2.9272",
                0.0774,
                18.75,
                21.25,
            ),
            "water1": ("1.0005 * zone1 - 0.000499 * water1 + 13.0207", 0.3872, 29.5, 36.5),
            "water2": ("0.8004 * zone2 + 0.1996 * water2 + 10.4166", 0.3098, 29.5, 36.5),
        },
        [{"name": "u", "values": [17, 18, 19, 20]}],
        steps=6,
    ),
    "package": mission(
        {
            "x": ("0.9 * x + 1.4 * u", 0.02, -6.25, 6.25),
            "y": ("0.8 * y + 1.4 * v", 0.02, -6.25, 6.25),
        },
        levels(21, "u", "v"),
        reach="4.75 <= x <= 6.25 and -1.25 <= y <= 1.25",
        avoid="-0.25 <= x <= 1.25 and -5.25 <= y <= 1.25",
    ),
    "park": mission(
        {"x": ("0.9 * x + 0.7 * u", 1, -10, 10), "y": ("0.9 * y + 0.7 * v", 1, -10, 10)},
        levels(7, "u", "v"),
        reach="4 <= x <= 10 and -3.25 <= y <= 0",
        avoid="4 <= x <= 10 and 0 <= y <= 3.25",
    ),
}


def over_domain(result: Result) -> tuple[str, float, float, float]:
    """At step 0, where a run goes on: the cells, the mean of both ends, and the least guarantee."""
    table = result.decisions
    widths = [np.diff(axis["edges"]) for axis in table.policy.axes if "edges" in axis]
    volumes = np.prod(np.meshgrid(*widths, indexing="ij"), axis=0).ravel()
    lower, upper = table.lower[: volumes.size], table.upper[: volumes.size]
    going = lower < upper
    means = (float(np.average(end[going], weights=volumes[going])) for end in (lower, upper))
    return (
        " × ".join(str(each.size) for each in widths),
        next(means),
        next(means),
        lower[going].min(),
    )


def measure(name: str) -> str:
    from scipy import stats  # noqa: F401  (a warm process has loaded it)

    warm_up()
    began, worked = time.perf_counter(), time.process_time()
    result = certify(MISSIONS[name])
    certified, worked = time.perf_counter(), time.process_time() - worked
    assert result.certificate and verify(result.certificate, result.files)[-1].passed
    seconds = f"{certified - began:.0f} | {worked:.0f} | {time.perf_counter() - certified:.0f}"
    cells, lower, upper, least = over_domain(result)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    figures = f"{lower:.5f} to {upper:.5f} | {least:.5f} | {result.certificate.loss_bound:.2g}"
    return f"| {name} | {cells} | {figures} | {seconds} | {memory:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MISSIONS))
    names = parser.parse_args().names or list(MISSIONS)
    if unknown := set(names) - set(MISSIONS):
        parser.error(f"there is no plant '{min(unknown)}'")
    print("| plant | cells | mean | least | loss bound | certify, s | CPU, s | verify, s | GB |")
    print("|---" * 9 + "|")
    for name in names:
        # A process for each, so that its peak memory is its own.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, name).result(), flush=True)


if __name__ == "__main__":
    main()
