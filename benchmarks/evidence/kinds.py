"""A plant of each kind, whose truth is known: (generator, n) → a problem and a way to judge it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import stats

from benchmarks.evidence.free_heater import FreeHeater
from tests.engine.noise.series import Order, Regimes, sales, with_series
from tests.engine.truth import Heater, cost_of, criterion, integer, iterated_cost, shop
from wmdp_engine import Policy

Array = np.typing.NDArray[Any]
Truth = Callable[[Policy], tuple[Array, Array, Any]]
"""The optimum, the policy's cost, and the policy's cell at each point where they are known."""
Draw = tuple[dict[str, Any], Truth]


@dataclass(frozen=True)
class Kind:
    draw: Callable[[Generator, int], Draw]
    sizes: tuple[int, ...]
    slack: float = 1e-9
    """How well the truth is known."""


def _exact(kernel: Array, costs: Array, discount: float) -> Truth:
    optimum = iterated_cost(kernel, costs, discount)
    return lambda policy: (optimum, cost_of(kernel, costs, policy.table, discount), slice(None))


SHOP, HEATER, FREE = shop(12, setup=3), Heater(), FreeHeater()
REGIMES, ORDER = Regimes(2.0, 100), Order()
DEMAND = stats.binom.pmf(np.arange(13), 12, np.array([[0.35], [0.6]]))
_fixed = np.random.default_rng(0)
KERNEL, COSTS = _fixed.dirichlet(np.full(6, 0.5), (6, 3)), _fixed.random((6, 3))


def _discrete_noise(rng: Generator, n: int) -> Draw:
    return SHOP.problem(rng.multinomial(n, DEMAND[0])), _exact(*SHOP.arrays(DEMAND[0]), 0.9)


def _given_noise(rng: Generator, n: int) -> Draw:
    problem = SHOP.problem([])
    counts = rng.multinomial(n // 2, DEMAND).ravel().tolist()
    columns = {"day": [0] * 13 + [1] * 13, "w": [*range(13)] * 2, "n": counts}
    model = problem["model"]
    model["state"].append(integer("day", 1))
    model["noise"][0]["given"], model["next"]["day"] = "day", "1 - day"
    model["data"]["columns"] = columns
    kernel, costs = np.zeros((13, 2, 13, 13, 2)), np.zeros((13, 2, 13))
    for day in range(2):
        kernel[:, day, :, :, 1 - day], costs[:, day] = SHOP.arrays(DEMAND[day])
    return problem, _exact(kernel.reshape(26, 13, 26), costs.reshape(26, 13), 0.9)


def _drifting_noise(rng: Generator, n: int) -> Draw:
    return REGIMES.problem(rng, n), REGIMES.truth


def _dependent_noise(rng: Generator, n: int) -> Draw:
    return ORDER.problem({"w": ORDER.draw(rng, n)}, drift=0.2), ORDER.truth


def _censored_noise(rng: Generator, n: int) -> Draw:
    sold = sales(rng.choice(13, n, p=DEMAND[0]), 5, 9)
    problem = with_series(SHOP.problem([]), sold, censored="gone")
    return problem, _exact(*SHOP.arrays(DEMAND[0]), 0.9)


def _joint_noise(rng: Generator, n: int) -> Draw:
    """The price of a shortage is 4 times `z`, which is likelier 2 than 1 on a busy day."""
    dear = np.arange(13) / 12
    counts = rng.multinomial(n, (DEMAND[0] * [1 - dear, dear]).ravel())
    problem = SHOP.problem([])
    model = problem["model"]
    model["noise"].append({"name": "z", "values": [1, 2]})
    model["cost"] += " + 4 * (z - 1) * max(w - min(x + u, 12), 0)"
    model["data"]["columns"] = {
        "w": [*range(13)] * 2,
        "z": [1] * 13 + [2] * 13,
        "n": counts.tolist(),
    }
    stock, order, demand = np.ogrid[:13, :13, :13]
    short = np.maximum(demand - np.minimum(stock + order, 12), 0)
    kernel, costs = SHOP.arrays(DEMAND[0])
    return problem, _exact(kernel, costs + 4 * short @ (dear * DEMAND[0]), 0.9)


def _finite_in_a_ball(rng: Generator, n: int) -> Draw:
    """The model is an estimate, declared with its true distance from the truth."""
    estimate = rng.multinomial(n, KERNEL) / n
    radii = np.abs((estimate - KERNEL).cumsum(axis=2)).sum(axis=2) + 1e-12
    model = {
        "type": "finite",
        "layout": "state-action-next",
        "transitions": estimate.tolist(),
        "costs": COSTS.tolist(),
        "coordinates": list(range(6)),
        "uncertainty": {"kernel_radius": radii.tolist()},
    }
    return {"criterion": criterion(0.8), "model": model}, _exact(KERNEL, COSTS, 0.8)


def _discrete_log(rng: Generator, n: int) -> Draw:
    """One run, under a controller that favours the last action if it turned out cheap."""
    cumulative, draws = KERNEL.cumsum(axis=2)[..., :-1], rng.random((n, 3))
    x, u, rows = 0, 0, []
    for move, pay, change in draws:
        paid = int(pay < COSTS[x, u])
        rows.append((x, u, paid))
        x, u = int(cumulative[x, u].searchsorted(move)), int(3 * change) if paid else u
    columns = dict(zip(("x", "u", "paid"), map(list, zip(*rows, strict=True)), strict=True))
    model = {
        "type": "transitions",
        "state": [integer("x", 5)],
        "action": [integer("u", 2)],
        "cost": {"column": "paid", "min": 0, "max": 1},
        "data": {"columns": columns},
    }
    return {"criterion": criterion(0.8), "model": model}, _exact(KERNEL, COSTS, 0.8)


def _heater(plant: Heater, make: str, *cells: int) -> Callable[[Generator, int], Draw]:
    return lambda rng, n: (getattr(plant, make)(rng, n, *cells), plant.truth)


def _sizes(first: int, ratio: int) -> tuple[int, ...]:
    return tuple(first * ratio**step for step in range(5))


KINDS = {
    "finite, within a radius": Kind(_finite_in_a_ball, _sizes(10, 6)),
    "discrete noise": Kind(_discrete_noise, _sizes(10, 4)),
    "discrete noise, given a state": Kind(_given_noise, _sizes(40, 4)),
    "two noises that go together": Kind(_joint_noise, _sizes(40, 4)),
    "drifting noise": Kind(_drifting_noise, _sizes(40, 4)),
    "noise that depends on its past": Kind(_dependent_noise, _sizes(40, 4)),
    "censored noise": Kind(_censored_noise, _sizes(40, 4)),
    "continuous noise, three inputs": Kind(_heater(HEATER, "sampled", 200), _sizes(10, 4), 0.003),
    "continuous input": Kind(_heater(FREE, "sampled", 200), _sizes(10, 4), 3e-4),
    "continuous input, average cost": Kind(
        _heater(FreeHeater(None), "sampled", 200), _sizes(10, 4), 1e-4
    ),
    "unknown parameters": Kind(_heater(FREE, "fitted", 200), _sizes(100, 3), 3e-4),
    "discrete log": Kind(_discrete_log, _sizes(500, 3)),
    "continuous log": Kind(_heater(HEATER, "logged"), _sizes(1000, 3), 0.003),
}
