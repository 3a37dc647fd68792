import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from tests.engine.expressions.oracle import mp
from wmdp_engine.trusted.expressions import Interval, bind, enclose


def floats(rng, widest, count=1500):
    fractions = np.where(rng.random(count) < 0.3, 0.75, rng.uniform(0.5, 1, count))
    exponents = rng.integers(max(-1073, -widest), min(1025, widest), count)
    return np.ldexp(fractions * rng.choice([-1, 1], count), exponents)


def enclosed(text, **points):
    expression = bind(text, "test", dict.fromkeys(points))
    ends = enclose(expression, {name: Interval.point(x) for name, x in points.items()})
    return ends.lo.tolist(), ends.hi.tolist()


@pytest.mark.parametrize("widest", [3, 60, 399, 1100])
@pytest.mark.parametrize(
    ("sign", "exact"),
    [("+", operator.add), ("-", operator.sub), ("*", operator.mul), ("/", operator.truediv)],
)
def test_arithmetic_gives_the_two_nearest_floats(sign, exact, widest):
    rng = np.random.default_rng(widest)
    x, y = floats(rng, widest), floats(rng, widest)
    for a, b, lo, hi in zip(x, y, *enclosed(f"x {sign} y", x=x, y=y), strict=True):
        value = exact(Fraction(a), Fraction(b))
        assert lo == value == hi or (lo < value < hi and math.nextafter(lo, math.inf) == hi)


def test_a_root_gives_the_two_nearest_floats():
    x = np.r_[np.abs(floats(np.random.default_rng(1), 1100)), 0, 4, 2.25]
    for a, lo, hi in zip(x, *enclosed("sqrt(x)", x=x), strict=True):
        low, high = Fraction(lo) ** 2, Fraction(hi) ** 2
        assert low == a == high or (low < a < high and math.nextafter(lo, math.inf) == hi)


@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos", "tanh"])
def test_library_functions_stay_within_their_slack(name):
    rng = np.random.default_rng(2)
    x = np.r_[floats(rng, 10), floats(rng, 1100, 300), np.arange(1, 300) * np.pi / 2]
    x = {"log": np.abs(x), "exp": x[np.abs(x) < 1e4]}.get(name, x)
    for a, lo, hi in zip(x.tolist(), *enclosed(f"{name}(x)", x=x), strict=True):
        assert lo <= getattr(mp, name)(a) <= hi
