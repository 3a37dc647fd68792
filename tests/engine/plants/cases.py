"""Small random plants, one family for each thing that the bounds must cope with.

WMDP_TEST_SEEDS=40 runs that many of each family, in place of one.
"""

import os
import zlib
from dataclasses import dataclass

import numpy as np

from tests.engine.pipeline import verified
from tests.engine.plants.brute_force import Solved, World, is_continuous, law_in
from tests.engine.truth import criterion
from wmdp_engine.trusted import formats
from wmdp_engine.trusted.models.build import build

SEEDS = range(int(os.environ.get("WMDP_TEST_SEEDS", 1)))
X, U = {"name": "x", "min": -1, "max": 1, "cells": 40}, {"name": "u", "min": -0.5, "max": 0.5}
UNKNOWNS = {"a": 0.5, "b": 0.4}
FAMILIES = {}


def family(function):
    FAMILIES[function.__name__] = function
    return function


def number(rng, low, high):
    return f"({rng.uniform(low, high):.3f})"


def drift(rng):
    a, b = number(rng, 0.3, 0.8), number(rng, -0.4, 0.4)
    forms = [f"{a} * x + {b}", f"{a} * abs(x - {b})", f"{a} * sin(x) - {b}", f"-{a} * max(x, {b})"]
    return str(rng.choice(forms))


def holding(rng):
    at = number(rng, -1, 1)
    return str(rng.choice([f"(x - {at})^2", f"abs(x - {at})", f"0.5 * sin(3 * x + {at})"]))


def effort(rng):
    """Smooth, kinked, best at an end, with several minima, or with a narrow well."""
    at = f"({rng.integers(-4, 5) / 10})"  # one of the brute force's actions
    forms = ["u^2", f"0.5 * abs(u - {at})", f"{at} * 3 * u", f"0.1 * cos(14 * u + 9 * {at})"]
    well = f"u^2 - 0.3 * max(0, 1 - 60 * abs(u - {at}))"
    return str(rng.choice([*forms, well]))


def few_values(rng, name="w", size=20000):
    """Samples of a noise with four values, so that the true plant is quick to solve."""
    values = np.sort(rng.uniform(-0.4, 0.4, 4)).round(4).tolist()
    counts = rng.multinomial(size, rng.dirichlet(np.full(4, 5))) + 1
    data = {"columns": {name: values, "n": counts.tolist()}, "repeats": "n"}
    return {"noise": [{"name": name, "values": values}], "data": data}


def drawn(rng, size, **noises):
    return {
        "noise": [{"name": name, "min": -0.3, "max": 0.3} for name in noises],
        "data": {"columns": {name: each[:size].tolist() for name, each in noises.items()}},
    }


def known(rng, **more):
    laws = [
        {"name": "norm", "scale": 0.2},
        {"name": "expon", "loc": -0.2, "scale": 0.15},
        {"name": "uniform", "loc": -0.3, "scale": 0.5},
    ]
    return {"noise": [{"name": "w", "distribution": laws[rng.integers(3)], **more}], "data": None}


def plant(rng, discount=0.8, policy=None, **changes):
    model = {
        "type": "dynamics",
        "state": [X],
        "action": [U],
        "next": {"x": f"{drift(rng)} + u + w"},
        "cost": f"{holding(rng)} + {effort(rng)}",
        **few_values(rng),
    }
    model = {key: value for key, value in (model | changes).items() if value is not None}
    problem = {"model": model, "criterion": criterion(discount), "sample_advice": False}
    return problem | ({"policy": policy} if policy else {})


@family
def one_range(rng):
    return plant(rng)


@family
def saturating(rng):
    push = rng.choice([-0.7, 0.7])
    return plant(rng, next={"x": f"0.8 * x + {push} + u + w"}, cost=f"{holding(rng)} + 2 * u^2")


@family
def action_at_its_end(rng):
    return plant(rng, action=[U | {"min": -0.1, "max": 0.1}], cost=f"{holding(rng)} + 0.1 * u^2")


@family
def narrow_well(rng):
    well = f"0.5 * max(0, 1 - 100 * abs(u - {rng.integers(-40, 40) / 100}))"
    return plant(rng, cost=f"{holding(rng)} + u^2 - {well}")


@family
def jumps(rng):
    at, step = number(rng, -0.5, 0.5), f"if(x + w > {number(rng, -0.5, 0.5)}, 0.3, -0.2)"
    cost = f"{holding(rng)} + 0.3 * (u > {at}) + 0.2 * floor(2 * x + {at})"
    return plant(rng, next={"x": f"{drift(rng)} + u + {step}"}, cost=cost)


@family
def two_ranges(rng):
    return plant(
        rng,
        state=[X | {"cells": 16}],
        action=[U, {"name": "v", "min": 0, "max": 0.4}],
        next={"x": f"{drift(rng)} + u - v + w"},
        cost=f"{holding(rng)} + {effort(rng)} + (v - 0.2 * x)^2 + {number(rng, -1, 1)} * u * v",
    )


@family
def listed(rng):
    return plant(rng, action=[U | {"points": int(rng.integers(2, 12))}])


@family
def named_beside_a_range(rng):
    return plant(
        rng,
        action=[{"name": "gear", "values": ["low", "high"]}, U],
        next={"x": f"{drift(rng)} + if(gear == 'low', 0.4, 1.2) * u + w"},
        cost=f"{holding(rng)} + {effort(rng)} + 0.05 * (gear == 'high')",
    )


@family
def listed_beside_a_range(rng):
    return plant(
        rng,
        action=[U, {"name": "k", "values": [-0.3, 0, 0.4]}],
        next={"x": f"{drift(rng)} + 0.5 * u + k + w"},
        cost=f"{holding(rng)} + {effort(rng)} + 0.2 * abs(k)",
    )


@family
def no_action(rng):
    return plant(rng, action=None, next={"x": f"{drift(rng)} + w"}, cost=holding(rng), **known(rng))


@family
def rewards(rng):
    return plant(rng, cost=None, reward=f"2 - {holding(rng)} - ({effort(rng)}) - abs(x + u - w)")


@family
def average(rng):
    return plant(rng, discount=None)


@family
def wrapping(rng):
    return plant(
        rng,
        state=[X | {"outside": "wrap"}],
        next={"x": f"x + {number(rng, -3, 3)} + u + w"},
        cost=f"{holding(rng)} + {effort(rng)}",
        model_error={"x": float(rng.choice([0, 0.02]))},
    )


@family
def given_a_day(rng):
    values = [-0.3, 0.0, 0.25]
    counts = rng.integers(200, 9000, 6).tolist()
    return plant(
        rng,
        state=[{"name": "day", "values": [0, 1]}, X | {"cells": 24}],
        next={"day": "1 - day", "x": f"{drift(rng)} + u + w"},
        cost=f"(1 + day) * {holding(rng)} + {effort(rng)}",
        noise=[{"name": "w", "values": values, "given": "day"}],
        data={"columns": {"day": [0] * 3 + [1] * 3, "w": values * 2, "n": counts}, "repeats": "n"},
    )


@family
def noise_moves_a_mode(rng):
    return plant(
        rng,
        state=[X | {"cells": 24}, {"name": "hot", "values": [0, 1]}],
        next={"x": f"{drift(rng)} + u + w - 0.2 * hot", "hot": f"w + x > {number(rng, -0.5, 0.5)}"},
        cost=f"{holding(rng)} + {effort(rng)} + 0.3 * hot",
    )


@family
def not_additive(rng):
    return plant(rng, next={"x": f"({drift(rng)}) * (1 + 0.5 * w) + tanh(u * exp(w))"})


@family
def noise_in_the_cost(rng):
    cost = f"{effort(rng)} + 2 * max(w - x - u, 0) + max(x + u - w, 0)"
    return plant(rng, cost=cost, **drawn(rng, 25, w=rng.uniform(-0.3, 0.3, 25)))


@family
def known_law(rng):
    return plant(rng, cost=f"{holding(rng)} + {effort(rng)} + min(abs(w), 0.3)", **known(rng))


@family
def radius(rng):
    return plant(rng, **known(rng, radius=0.02))


@family
def dependent_noise(rng):
    w, z = [-0.2, -0.2, 0.3, 0.3], [0, 1, 0, 1]
    return plant(
        rng,
        next={"x": f"{drift(rng)} + u * (1 - 0.7 * z) + w"},
        noise=[{"name": "w", "values": [-0.2, 0.3]}, {"name": "z", "values": [0, 1]}],
        data={"columns": {"w": w, "z": z, "n": rng.integers(99, 9999, 4).tolist()}, "repeats": "n"},
    )


@family
def unknowns(rng):
    x, u, w = (rng.uniform(-end, end, 3000) for end in (1, 0.5, 0.1))
    following = UNKNOWNS["a"] * x + UNKNOWNS["b"] * u + w
    return plant(
        rng,
        next={"x": "a * x + b * u + w"},
        unknowns=[{"name": name, "min": 0, "max": 1} for name in UNKNOWNS],
        noise=[
            {"name": "w", "distribution": {"name": "uniform", "loc": -0.1, "scale": 0.2}}
            | {"min": -0.1, "max": 0.1}
        ],
        data={"columns": {"x": x.tolist(), "u": u.tolist(), "next_x": following.tolist()}},
    )


@family
def model_error(rng):
    return plant(rng, action=[U | {"points": 5}], model_error={"x": 0.03})


@family
def allowed(rng):
    """The cost is undefined beyond the limit, which cuts through cells and segments."""
    room = f"(0.1 + {number(rng, -0.5, 0.5)} * x - u)"
    return plant(rng, allowed=f"{room} >= 0", cost=f"{holding(rng)} + {effort(rng)} + {room}^1.5")


def two_states(rng, first, second, **changes):
    return plant(
        rng,
        state=[X | {"cells": 9}, X | {"name": "y", "cells": 8}],
        next={"x": first, "y": second},
        cost=f"{holding(rng)} + u^2 + 0.5 * (y - {number(rng, -1, 1)} * x)^2",
        **changes,
    )


@family
def one_noise_in_two_equations(rng):
    return two_states(rng, f"{drift(rng)} + u + w", "0.4 * y + 0.2 * x - w")


@family
def one_state_without_noise(rng):
    return two_states(rng, "0.6 * x + 0.6 * y", "0.4 * y + u + w")


@family
def independent_noises(rng):
    w, z = rng.choice([-0.2, 0.3], 500), rng.choice([-0.3, 0.1], 500)
    return two_states(
        rng,
        f"{drift(rng)} + 0.2 * y + u + w",
        "0.5 * y + z",
        noise=[{"name": "w", "values": [-0.2, 0.3]}, {"name": "z", "values": [-0.3, 0.1]}],
        data={"columns": {"w": w.tolist(), "z": z.tolist()}},
        independent_noise=True,
    )


@family
def supplied_rule(rng):
    rule = {"u": f"clip({number(rng, -1, 0.3)} * x + {number(rng, -0.2, 0.2)}, -0.5, 0.5)"}
    return plant(rng, discount=rng.choice([0.8, None]), policy={"rule": rule})


@family
def supplied_switch(rng):
    rule = {"u": f"if(x > {number(rng, -0.9, 0.9)}, -0.5, 0.5)"}
    reward = f"-{holding(rng)} - ({effort(rng)})"
    return plant(rng, action=[U | {"points": 3}], policy={"rule": rule}, cost=None, reward=reward)


@family
def supplied_table(rng):
    x = np.linspace(-1, 1, 81)[1::2]
    u = np.clip(-0.4 * x + rng.normal(0, 0.1, 40), -0.5, 0.5)
    return plant(rng, policy={"table": {"columns": {"x": x.tolist(), "u": u.tolist()}}})


@dataclass
class Case:
    problem: dict
    result: object
    evidence: formats.Evidence
    plant: object

    @classmethod
    def of(cls, problem, sources=None):
        result = verified(problem, sources)
        evidence = formats.read(result.certificate.format, result.files)
        return cls(problem, result, evidence, build(*evidence[1:4]))

    def world(self, rng, atoms=24):
        model = self.problem["model"]
        law = law_in(model, self.plant.system.noise, rng, atoms)
        return World(
            self.problem, law, UNKNOWNS if "unknowns" in model else {}, rng.choice([-1, 1])
        )

    def solved(self, rng):
        world = self.world(rng)
        states, ranges = (sum(map(is_continuous, x)) for x in (world.model["state"], world.actions))
        points = {(1, 1): 201, (1, 2): 31}.get((states, ranges), 41)
        return Solved(world, self.result.policy, 6 if states == 1 else 4, points)


def random_for(name, seed):
    return np.random.default_rng([zlib.crc32(name.encode()), seed])
