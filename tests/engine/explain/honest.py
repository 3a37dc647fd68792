"""Data sets that meet every assumption, of the kinds on which a test might err."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.signal import lfilter

from wmdp_engine.choosing.learn import learn
from wmdp_engine.explain.assumptions import assumptions_of
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.inputs import read_inputs
from wmdp_engine.parsing import parse_problem
from wmdp_engine.trusted.documents.certificate import Assumption
from wmdp_engine.trusted.documents.samples import DATA

Document = dict[str, Any]
Rng = np.random.Generator

REAL = {"min": -50, "max": 50}
COUNT = {"min": 0, "max": 60, "integer": True}
DAY = {"name": "day", "min": 0, "max": 6, "integer": True}
FORECAST = {"name": "forecast", "min": -1000, "max": 1000, "cells": 2}


def doubts_of(document: Document) -> list[Assumption]:
    """As `certify` finds them, without solving."""
    stated = parse_problem(document)
    problem = stated.at()
    inputs = read_inputs(problem, LocalSources())
    recipe, model = learn(problem, inputs.tables)
    found = assumptions_of(problem, recipe, model, inputs.selections[DATA], stated)
    return [each for each in found if each.status == "doubted"]


def problem_of(columns: Document, **model: Any) -> Document:
    data = {"columns": {name: np.asarray(column).tolist() for name, column in columns.items()}}
    model = {"type": "dynamics", "action": [{"name": "u", "values": [0, 1]}], "data": data} | model
    criterion = {"type": "discounted", "discount": 0.5}
    return {"criterion": criterion, "model": model, "sample_advice": False}


def sampled(columns: Document, noise: Document, *states: Document, **model: Any) -> Document:
    """Of the noise `w`."""
    state = list(states) or [{"name": "s", "values": [0]}]
    return problem_of(
        columns, state=state, noise=[{"name": "w"} | noise], cost="abs(w - u)", **model
    )


def weekly(columns: Document, noise: Document, *states: Document) -> Document:
    days = {"day": np.arange(len(columns["w"])) % 7}
    return sampled(columns | days, noise, DAY, *states, next={"day": "mod(day + 1, 7)"})


def remembered(values: Any, memory: float) -> Any:
    """A fading sum of the values before each row."""
    return lfilter([0, 1], [1, -memory], values)


def machine(rng: Rng, wear: Any, repairs: Any) -> Document:
    """At each step it wears with the chance `wear`, and is repaired from the level `repairs`."""
    wear, repairs = np.broadcast_arrays(wear, repairs)
    level, u, draws = (
        np.zeros(wear.size + 1, int),
        np.zeros(wear.size + 1, int),
        rng.random(wear.size),
    )
    for t in range(wear.size):
        u[t] = level[t] >= repairs[t]
        level[t + 1] = min(level[t] * (1 - u[t]) + (draws[t] < wear[t]), 9)
    state = [{"name": "level", "min": 0, "max": 9, "integer": True}]
    return problem_of({"level": level, "u": u}, type="transitions", state=state, cost="level + u")


def heated(rng: Rng, noise: Any, gain: Any = 1.0, on: Any = 0.5) -> Document:
    """The columns of x′ = 0.7x + gain·u + noise, where u is 1 with the chance `on`."""
    u = 1 * (rng.random(noise.size) < on)
    after = lfilter([1], [1, -0.7], gain * u + noise)
    return {"x": np.append(0, after[:-1]), "u": u, "next_x": after}


def logged(columns: Document) -> Document:
    state = [{"name": "x", "min": -8, "max": 8, "cells": 8}]
    constants = {"cost": 1, "kernel": 0.7}
    return problem_of(columns, type="transitions", state=state, cost="abs(x)", lipschitz=constants)


def fitted(columns: Document) -> Document:
    return problem_of(
        columns,
        state=[{"name": "x", "min": -8, "max": 8, "cells": 8}],
        noise=[{"name": "w", "min": -2, "max": 2}],
        unknowns=[{"name": "a", "min": 0, "max": 1}, {"name": "b", "min": 0, "max": 2}],
        next={"x": "a * x + b * u + w"},
        cost="abs(x)",
    )


def continuous(rng: Rng, n: int) -> Document:
    return sampled({"w": rng.standard_t(3, n).clip(-50, 50)}, REAL)


def tied(rng: Rng, n: int) -> Document:
    """Few values, often with the likeliest on top, in a range that they do not fill."""
    chance = rng.choice([0.02, 0.5, 0.8, 0.97])
    values = rng.binomial(rng.choice([1, 2, 3, 6, 20]), chance, n)
    return weekly({"w": values if rng.random() < 0.7 else rng.poisson(chance, n)}, COUNT)


def given_a_weekday(rng: Rng, n: int) -> Document:
    values = rng.poisson(np.array([5, 7, 5, 6, 9, 14, 2])[np.arange(n) % 7])
    forecast = remembered(values, 0.8)
    return weekly({"w": values, "forecast": forecast}, COUNT | {"given": "day"}, FORECAST)


def given_the_last_value(rng: Rng, n: int) -> Document:
    values, draws = np.zeros(n + 1, int), rng.random(n)
    for t in range(n):
        values[t + 1] = draws[t] < (0.1, 0.8)[values[t]]
    noise, last = {"values": [0, 1], "given": "last"}, {"name": "last", "values": [0, 1]}
    return sampled({"w": values[1:], "last": values[:-1]}, noise, last, next={"last": "w"})


def forecast_from_the_past(rng: Rng, n: int) -> Document:
    values = rng.normal(size=n)
    forecast = remembered(values, rng.choice([0, 0.9, 0.99, 1]))
    return sampled({"w": values, "forecast": forecast}, REAL, FORECAST)


def censored_by_varying_stock(rng: Rng, n: int) -> Document:
    """The stock rises over time, or follows the weekday, or follows the last days' demand."""
    demand, time = rng.poisson(9, n), np.arange(n)
    stocks = 5 + 10 * time // n, 6 + time % 7, np.rint(0.5 * remembered(demand, 0.5)) + 1
    stock = stocks[rng.integers(3)]
    columns = {"w": np.minimum(demand, stock), "gone": 1 * (demand >= stock), "forecast": stock}
    return weekly(columns, COUNT | {"censored": "gone"}, FORECAST)


def drifting_to_the_limit(rng: Rng, n: int) -> Document:
    """The level is as far off as the drift allows: by period, after a high value, or by state."""
    values, drift = rng.normal(size=n), rng.choice([0.0, 0.05, 0.3])
    forecast = remembered(values, rng.choice([0.5, 1]))
    blocks = np.arange(n) // (n // rng.choice([2, 8]))
    signs = (-1) ** blocks, np.sign(remembered(values, 0))
    shifts = drift * signs[rng.integers(2)]
    if rng.random() < 0.3:
        forecast = rng.normal(size=n)
        shifts = drift * np.sign(forecast)
    columns = {"w": values + shifts - shifts.mean(), "forecast": forecast}
    return sampled(columns, REAL | {"drift": drift + abs(shifts.mean())}, FORECAST)


def drifting_counts(rng: Rng, n: int) -> Document:
    """Each step's law is the same one moved by a whole unit, up or down."""
    values = 1 + rng.poisson(rng.choice([0.3, 9]), n) + (-1) ** (np.arange(n) * 4 // n)
    return weekly({"w": values}, COUNT | {"drift": 2})


def discrete_log(rng: Rng, n: int) -> Document:
    """Its controller changes halfway."""
    return machine(rng, rng.choice([0.05, 0.5]), np.where(np.arange(n) < n // 2, 3, 8))


def continuous_log(rng: Rng, n: int) -> Document:
    noise = rng.uniform(-1, 1, n) * rng.choice([0.01, 0.5])
    return logged(heated(rng, noise, on=np.linspace(0.1, 0.9, n)))


def fitted_plant(rng: Rng, n: int) -> Document:
    """The noise may have atoms, or be far smaller than its range."""
    laws = (
        rng.uniform(-1, 1, n),
        rng.choice([-1, 0, 1], n, p=[0.1, 0.8, 0.1]),
        rng.laplace(0, 0.01, n),
    )
    return fitted(heated(rng, laws[rng.integers(3)], on=np.linspace(0.1, 0.9, n)))


KINDS: tuple[Callable[[Rng, int], Document], ...] = (
    continuous,
    tied,
    given_a_weekday,
    given_the_last_value,
    forecast_from_the_past,
    censored_by_varying_stock,
    drifting_to_the_limit,
    drifting_counts,
    discrete_log,
    continuous_log,
    fitted_plant,
)
