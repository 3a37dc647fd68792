"""Small problems, each with some true systems that it allows, solved without the engine.

A continuous plant's true noise keeps it on a lattice, so its truth is exact under any cells. Data
are so near each true law that every interval of every recipe holds it: no failure is bad luck.
"""

import itertools
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tests.engine.truth import cost_of, iterated_cost
from tests.service.audit.problems import AVERAGE, TOTAL, data, problem, real, whole


@dataclass
class World:
    """An infinite cost marks an action that is not allowed. Rows of terminal states are empty."""

    kernel: np.ndarray
    costs: np.ndarray
    discount: float | None

    @cached_property
    def optimum(self):
        if self.discount:
            size = np.abs(self.costs[np.isfinite(self.costs)]).max()
            return size * iterated_cost(self.kernel, self.costs / size, self.discount)
        value = np.zeros(len(self.costs))
        for _ in range(1000):
            gain = (self.costs + self.kernel @ value).min(axis=1) - value
            value += gain / 2
        return gain

    def cost(self, policy):
        return cost_of(self.kernel, self.costs, policy, self.discount)


@dataclass
class Plant:
    problem: dict
    points: list[dict]
    """The state behind each row of the worlds."""
    arrays: list[tuple]
    parameters: dict = field(default_factory=dict)
    since_format_2: list[tuple] = field(default_factory=list)
    """Systems that format 1's reading of `model_error` leaves out."""
    slack: float = 1e-9

    @cached_property
    def _worlds(self):
        criterion = self.problem["criterion"]
        discount = 1.0 if criterion == TOTAL else criterion.get("discount")
        return [World(*each, discount) for each in self.arrays + self.since_format_2]

    def worlds(self, format):
        return self._worlds[: len(self.arrays) if format == 1 else None]

    @property
    def start(self):
        return [self.points.index(state) for state in self.problem.get("start", self.points)]


def posed(model, criterion, **fields):
    return problem(model, criterion, confidence=0.9999, **fields)


def discounted(discount):
    return {"type": "discounted", "discount": discount}


def tabulated(points, actions, law, step, cost):
    """`law(point)` lists each noise with its chance."""
    kernel = np.zeros((len(points), len(actions), len(points)))
    costs = np.zeros(kernel.shape[:2])
    for (i, x), (j, u) in itertools.product(enumerate(points), enumerate(actions)):
        for w, chance in law(x):
            kernel[i, j, points.index(step(x, u, w))] += chance
            costs[i, j] += chance * cost(x, u, w)
    return kernel, costs


def finite(criterion, *, reference=False, by_successor=False, unit=1.0, length=1.0, **fields):
    """Four states on a line. The truth moves a tenth of each row to a neighbour."""
    rng = np.random.default_rng(4)
    kernel = 0.6 * rng.dirichlet(np.full(4, 0.4), (4, 2)) + 0.1
    costs = unit * rng.integers(0, 9, (4, 2, 4 if by_successor else 1)) / 4
    ends = np.arange(4) == (3 if criterion == TOTAL else -1)

    def world(moved, error):
        paid = (moved * costs).sum(axis=2) + unit * error
        return np.where(ends[:, None, None], 0.0, moved), np.where(ends[:, None], 0.0, paid)

    def leaning():
        moved = kernel.copy()
        for row in moved.reshape(8, 4):
            row[rng.permutation(rng.integers(3) + np.arange(2))] += -0.1, 0.1
        return moved, rng.choice([-0.05, 0.05], (4, 2))

    def arrays(kernel, costs):
        return {"layout": "state-action-next", "transitions": kernel.tolist(), "costs": costs}

    model = arrays(kernel, (costs if by_successor else costs[..., 0]).tolist()) | {
        "type": "finite",
        "coordinates": (length * np.arange(4.0)).tolist(),
        "terminal": np.flatnonzero(ends).tolist(),
    }
    truths = [leaning() for _ in range(1 if reference else 8)]
    if reference:
        model["reference"] = arrays(truths[0][0], (costs[..., 0] + truths[0][1]).tolist())
    else:
        model["uncertainty"] = {"kernel_radius": 0.1 * length, "cost_error": 0.05 * unit}
    points = [{"state": state} for state in range(4)]
    worlds = [world(*each) for each in truths]
    return Plant(posed(model, criterion, **fields), points, worlds, slack=1e-9 * unit)


COUNTS = np.array([10, 20, 10])
# Each is within 3 nats of the counts, and an interval at this confidence reaches over 5.
LAWS = [COUNTS / 40, [0.38, 0.45, 0.17], [0.17, 0.45, 0.38], [0.32, 0.36, 0.32]]


def shop(criterion, *, given=False, error=0, **fields):
    """Stock of at most 3, and a day that alternates; with `given`, each has its own demand."""
    model = {
        "type": "dynamics",
        "state": [whole("x", 3), whole("day", 1)],
        "action": [whole("u", 2)],
        "noise": [whole("w", 2, given="day" if given else None)],
        "constants": {"fee": [0, 0.7, 0.9]},
        "next": {"x": "x + u - w", "day": "1 - day"},
        "cost": "fee[u] + max(x + u - w, 3 * (w - x - u))",
        "model_error": {"x": error} if error else None,
        "data": data(w=[0, 1, 2] * 2, day=[0] * 3 + [1] * 3, n=[*COUNTS // 2] * 2)
        | {"repeats": "n"},
    }
    points = list(itertools.product(range(4), range(2)))

    def world(laws, before=0, after=0):
        return tabulated(
            points,
            range(3),
            lambda s: enumerate(laws[s[1]]),
            lambda s, u, w: (np.clip(np.clip(s[0] + u - w + before, 0, 3) + after, 0, 3), 1 - s[1]),
            lambda s, u, w: [0, 0.7, 0.9][u] + max(s[0] + u - w, 3 * (w - s[0] - u)),
        )

    laws = zip(LAWS, LAWS[::-1] if given else LAWS, strict=True)
    worlds = [world(each, before) for each in laws for before in {-error, error}]
    later = [world(LAWS[1:], after=after) for after in (-error, error) if error]
    states = [{"x": x, "day": day} for x, day in points]
    return Plant(posed(model, criterion, **fields), states, worlds, since_format_2=later)


def many_outcomes():
    """A row is a sum of 3,600 rounded weights, and misses 1 by more under one action."""
    model = {
        "type": "dynamics",
        "state": [whole("x", 1)],
        "action": [whole("u", 1)],
        "noise": [whole(name, 59) for name in "vw"],
        "independent_noise": True,
        "next": {"x": "(1 - u) * (w >= 30)"},
        "cost": "u",
        "data": data(v=range(60), w=range(60), n=[10**9] * 60) | {"repeats": "n"},
    }
    kernel, costs = np.array([[[0.5, 0.5], [1, 0]]] * 2), np.array([[0.0, 1.0]] * 2)
    return Plant(posed(model, discounted(0.9)), [{"x": 0}, {"x": 1}], [(kernel, costs)])


def wager():
    """A sure fee against one from a list, which seems cheaper than it may be."""
    model = {
        "type": "dynamics",
        "state": [whole("x", 0)],
        "action": [whole("u", 1)],
        "noise": [whole("w", 2)],
        "constants": {"fee": [0, 1, 4]},
        "next": {"x": "0"},
        "cost": "if(u, fee[w], 1.55)",
        "data": data(w=range(3), n=COUNTS) | {"repeats": "n"},
    }
    worlds = [(np.ones((1, 2, 1)), np.array([[1.55, np.dot(law, [0, 1, 4])]])) for law in LAWS]
    return Plant(posed(model, discounted(0.5)), [{"x": 0}], worlds)


LATTICE, PUSHES, KICKS = np.arange(-4, 5) / 4, [-0.25, 0.0, 0.25], np.array([-0.25, 0.0, 0.25])
ON_LATTICE = [{"x": x} for x in LATTICE.tolist()]
CART = {
    "type": "dynamics",
    "state": [real("x", 1, cells=16)],
    "action": [{"name": "u", "values": PUSHES}],
    "noise": [real("w", 0.3)],
    "next": {"x": "x + u + w"},
    "cost": "abs(x - 0.25) + u^2",
    "data": data(w=KICKS, n=COUNTS) | {"repeats": "n"},
}


def cart_world(law):
    return tabulated(
        LATTICE.tolist(),
        PUSHES,
        lambda _: zip(KICKS, law, strict=True),
        lambda x, u, w: np.clip(x + u + w, -1, 1),
        lambda x, u, _: abs(x - 0.25) + u**2,
    )


def cart(criterion, laws=LAWS, model=(), **fields):
    worlds = [cart_world(law) for law in laws]
    return Plant(posed(CART | dict(model), criterion, **fields), ON_LATTICE, worlds)


def wall():
    """Pushed against the end of its range, from which the model's error may throw it back."""
    model = {"next": {"x": "x + 8 * u + w"}, "cost": "x + u", "model_error": 0.25}

    def world(before, after):
        return tabulated(
            LATTICE.tolist(),
            PUSHES,
            lambda _: zip(KICKS, LAWS[1], strict=True),
            lambda x, u, w: np.clip(np.clip(x + 8 * u + w + before, -1, 1) + after, -1, 1),
            lambda x, u, _: x + u,
        )

    before, after = [world(-0.25, 0), world(0.25, 0)], [world(0, -0.25), world(0, 0.25)]
    return Plant(posed(CART | model, discounted(0.8)), ON_LATTICE, before, since_format_2=after)


def cart_with_two_noises():
    """The second is a copy of the first, so they are far from independent."""
    model = {
        "noise": [real("w", 0.3), {"name": "v", "tail": {"subgaussian": 0.3}}],
        "next": {"x": "x + u + (w + v) / 2"},
        "data": data(w=KICKS, v=KICKS, n=COUNTS) | {"repeats": "n"},
    }
    return cart(discounted(0.5), model=model)


def cart_with_known_law():
    law = {"name": "binom", "n": 2, "p": 0.5}
    model = {"noise": [{"name": "w", "distribution": law}], "next": {"x": "x + u + (w - 1) / 4"}}
    return cart(discounted(0.5), LAWS[:1], model | {"data": None})


def cart_log(places):
    """Every kick, in its true share, at each of these states under each action."""
    x, u, kick = (each.ravel() for each in np.meshgrid(places, PUSHES, range(3)))
    after = np.clip(x + u + KICKS[kick], -1, 1)
    paid = np.abs(x - 0.25) + u**2
    return data(x=x, u=u, next_x=after, paid=paid, n=1000 * COUNTS[kick]) | {"repeats": "n"}


def fitted_cart():
    model = {
        "next": {"x": "a * x + b * u + w"},
        "unknowns": [{"name": "a", "min": 0, "max": 1}, {"name": "b", "min": 1, "max": 3}],
        "data": cart_log([-0.4, 0.1, 0.3]),
    }
    plant = cart(discounted(0.5), LAWS[:1], model)
    plant.parameters = {"a": 1.0, "b": 1.0}
    return plant


def logged_cart(criterion, discrete=False):
    model = {
        "type": "transitions",
        "state": [{"name": "x", "values": LATTICE.tolist()} if discrete else real("x", 1)],
        "action": CART["action"],
        "cost": {"column": "paid", "min": 0, "max": 1.5} if discrete else CART["cost"],
        "lipschitz": {"cost": 1, "kernel": 1},
        "data": cart_log(LATTICE),
    }
    return Plant(posed(model, criterion), ON_LATTICE, [cart_world(LAWS[0])])


def gamble():
    """A sure ½ against a draw that seems to be near ¼, but may be ¾: only the kernel errs."""
    law = {"name": "norm", "loc": 0.25, "scale": 0.01}
    model = {
        "type": "dynamics",
        "state": [{"name": "x", "min": 0, "max": 1, "cells": 32}],
        "action": [whole("u", 1)],
        "noise": [{"name": "w", "distribution": law, "radius": 0.501}],
        "next": {"x": "u * w + (1 - u) / 2"},
        "reward": "-x",
    }
    points = [0.0, 0.25, 0.5, 0.75, 1.0]
    worlds = [
        tabulated(
            points,
            range(2),
            lambda _, drawn=drawn: [(drawn, 1.0)],
            lambda _, u, w: w if u else 0.5,
            lambda x, *_: x,
        )
        for drawn in points[:4]
    ]
    return Plant(posed(model, discounted(0.8)), [{"x": x} for x in points], worlds)


ALWAYS_1 = {"rule": {"action": "1"}}
PLANTS = {
    "finite": lambda: finite(discounted(0.8), target_loss=0.5),
    "finite_average": lambda: finite(AVERAGE),
    "finite_successor_costs": lambda: finite(discounted(0.8), by_successor=True),
    "finite_supplied": lambda: finite(discounted(0.5), policy=ALWAYS_1, target_loss=0.5),
    "finite_tiny_slopes": lambda: finite(discounted(0.8), unit=1e-240, length=1e99),
    "finite_reference": lambda: finite(discounted(0.8), reference=True),
    "total": lambda: finite(TOTAL, start=[{"state": 1}]),
    "total_reference_supplied": lambda: finite(TOTAL, reference=True, policy=ALWAYS_1),
    "shop": lambda: shop(discounted(0.7), target_relative_loss=0.5),
    "shop_average": lambda: shop(AVERAGE),
    "shop_given": lambda: shop(discounted(0.7), given=True),
    "shop_supplied": lambda: shop(discounted(0.7), policy={"rule": {"u": "2"}}),
    "shop_model_error": lambda: shop(discounted(0.5), error=1),
    "many_outcomes": many_outcomes,
    "wager": wager,
    "cart": lambda: cart(discounted(0.5)),
    "cart_average": lambda: cart(AVERAGE),
    "cart_supplied": lambda: cart(
        discounted(0.5), policy={"rule": {"u": "if(x < 0.3, -0.25, 0.25)"}}, start=[{"x": 0.0}]
    ),
    "wall": wall,
    "cart_two_noises": cart_with_two_noises,
    "cart_known_law": cart_with_known_law,
    "cart_unknowns": fitted_cart,
    "gamble": gamble,
    "log": lambda: logged_cart(discounted(0.5)),
    "log_discrete": lambda: logged_cart(AVERAGE, discrete=True),
}
