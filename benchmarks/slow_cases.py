"""Time the certificates that are slow for their size, with and without advice.

It uses `certify` alone, so PYTHONPATH can point it at another checkout:
`PYTHONPATH=../other python benchmarks/slow_cases.py`.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from wmdp_engine.certify import certify, warm_up

EXAMPLES = Path(__file__).parents[1] / "examples"
Document = dict[str, Any]
LAST = 614


def _example(name: str, **changes: Any) -> Document:
    problem: Document = json.loads((EXAMPLES / f"{name}.json").read_text())
    model = problem["model"]
    model |= changes | {"data": {"file": str(EXAMPLES / model["data"]["file"])}}
    return problem


def _whole(name: str, most: int) -> Document:
    return {"name": name, "min": 0, "max": most, "integer": True}


def _wearing(**changes: Any) -> Document:
    shocks = np.random.default_rng(0).binomial(8, 0.4, 700)
    model = {
        "type": "dynamics",
        "state": [_whole("wear", LAST)],
        "action": [_whole("care", 4)],
        "noise": [_whole("shock", 8)],
        "next": {"wear": f"if(wear == {LAST}, wear, clip(wear + shock - 2 * care, 0, {LAST}))"},
        "cost": f"if(wear == {LAST}, 30, wear / 50 + care^2)",
        "data": {"columns": {"shock": shocks.tolist()}},
    }
    return {"criterion": {"type": "average"}, "model": model | changes}


def absorbing_plant() -> Document:
    return _wearing(
        state=[{"name": "wear", "min": 0, "max": 10, "cells": LAST + 1}],
        next={"wear": "if(wear >= 9.9, 10, clip(wear + shock / 8 - care / 5, 0, 10))"},
        cost="if(wear >= 9.9, 30, wear + care^2)",
    )


def closed_classes() -> Document:
    return _wearing(
        state=[_whole("wear", 122), _whole("kind", 4)],
        next={"wear": "clip(wear + shock - 2 * care, 0, 122)"},
        cost="wear / 50 + care^2 + kind",
    )


def absorbing_table() -> Document:
    """A walk that one action pushes down, and the other up to where it stays."""
    states, kernel = np.arange(LAST), np.zeros((LAST + 1, 2, LAST + 1))
    for move, chances in zip((-1, 0, 1), ((0.2, 0.5), (0.3, 0.3), (0.5, 0.2)), strict=True):
        kernel[states, :, np.maximum(states + move, 0)] += chances
    kernel[LAST, :, LAST] = 1
    model = {
        "type": "finite",
        "layout": "state-action-next",
        "transitions": kernel.tolist(),
        "costs": [*(states[:, None] / 50 + [0, 1]).tolist(), [30, 30]],
        "coordinates": list(range(LAST + 1)),
        "uncertainty": {"kernel_radius": 0.02},
    }
    return {"criterion": {"type": "average"}, "model": model}


def weekday_and_lead_time() -> Document:
    """The order arrives after the next day's demand."""
    day = _example("inventory_weekdays")["model"]["state"][1]
    return _example(
        "inventory_weekdays",
        state=[_whole("stock", 14), _whole("arriving", 14), day],
        action=[_whole("order", 14)],
        allowed=None,
        next={
            "stock": "min(max(stock - demand, 0) + arriving, 14)",
            "arriving": "order",
            "day": "mod(position(day) + 1, 7)",
        },
        cost="max(stock - demand, 0) + 4 * max(demand - stock, 0)",
    )


CASES: dict[str, Callable[[], Document]] = {
    "absorbing": _wearing,
    "absorbing_plant": absorbing_plant,
    "absorbing_table": absorbing_table,
    "closed_classes": closed_classes,
    "weekday_and_lead_time": weekday_and_lead_time,
    "battery_day": lambda: _example("battery_day"),
}


def _print_row(name: str, advice: bool) -> None:
    problem = CASES[name]() | {"sample_advice": advice}
    start, used = time.perf_counter(), time.process_time()
    certificate = certify(problem).certificate
    times = f"{time.perf_counter() - start:.1f} | {time.process_time() - used:.1f}"
    assert certificate is not None
    found = f"{certificate.loss_bound:.4g} | {certificate.verdict}"
    print(f"| {name} | {'yes' if advice else 'no'} | {times} | {found} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.slow_cases", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--no-advice", action="store_true", help="skip the runs with advice")
    arguments = parser.parse_args()
    warm_up()
    print("| problem | advice | time, s | processor time, s | bound | verdict |")
    print("|---|---|---|---|---|---|")
    for name in arguments.only:
        for advice in (False,) if arguments.no_advice else (False, True):
            _print_row(name, advice)


if __name__ == "__main__":
    main()
