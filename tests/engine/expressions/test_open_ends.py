"""Enclosures over cells that leave an end out, against exact fractions."""

import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest

from wmdp_engine.trusted.expressions import Span, bind, enclose, enclose_open

TINY = Fraction(1, 10**40)
BINARY = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} / {})": operator.truediv,
    "min({}, {})": min,
    "max({}, {})": max,
    "({} < {})": operator.lt,
    "({} <= {})": operator.le,
    "({} == {})": operator.eq,
    "({} != {})": operator.ne,
}
UNARY = {
    "(-{})": operator.neg,
    "abs({})": abs,
    "({}^2)": lambda a: a * a,
    "floor({})": math.floor,
    "ceil({})": math.ceil,
    "round({})": lambda a: math.floor(abs(a) + Fraction(1, 2)) * (1 if a > 0 else -1),
}
FORMS = [
    *((text, exact, 2) for text, exact in BINARY.items()),
    *((text, exact, 1) for text, exact in UNARY.items()),
    ("if({}, {}, {})", lambda a, b, c: b if a else c, 3),
]


def drawn(rng, depth):
    """An expression of x and y, and its exact value as a function."""
    if not depth or rng.random() < 0.15:
        leaf = rng.choice(["x", "x", "y", 0, 0.5, 1, 2, -1])
        return f"({leaf})", lambda at: at.get(leaf) if leaf in at else Fraction(leaf)
    text, exact, count = rng.choice(FORMS)
    texts, parts = zip(*(drawn(rng, depth - 1) for _ in range(count)), strict=True)
    return text.format(*texts), lambda at: Fraction(exact(*(part(at) for part in parts)))


def span(low, high, open_low=False, open_high=True):
    return Span(*map(np.array, (float(low), float(high), open_low, open_high)))


def test_an_open_enclosure_holds_every_real_value_and_stays_off_its_open_ends():
    rng, tighter, opened = random.Random(0), 0, 0
    for _ in range(800):
        text, exact = drawn(rng, 3)
        expression, env, points = bind(text, "test", {"x": None, "y": None}), {}, {}
        for name in "xy":
            low, high = sorted(Fraction(each, 2) for each in rng.sample(range(-3, 5), 2))
            shut = rng.random() < 0.5, rng.random() < 0.3
            env[name] = span(low, high, not shut[0], not shut[1])
            points[name] = [
                low + TINY * (not shut[0]),
                (low + high) / 2,
                high - TINY * (not shut[1]),
            ]
        found = enclose_open(expression, env)
        closed = enclose(expression, {name: each.closure for name, each in env.items()})
        tighter += bool(found.lo > closed.lo or found.hi < closed.hi)
        opened += bool(found.open_lo or found.open_hi)
        assert not (found.lo < closed.lo or found.hi > closed.hi), text
        for at in ({"x": x, "y": y} for x in points["x"] for y in points["y"]):
            try:
                value = exact(at)
            except ZeroDivisionError:
                continue
            assert float(found.lo) < value or (float(found.lo) == value and not found.open_lo), text
            assert value < float(found.hi) or (float(found.hi) == value and not found.open_hi), text
    assert tighter > 15 and opened > 100


@pytest.mark.parametrize(
    "text",
    [
        "x >= 1",
        "not (x < 1)",
        "0.5 * x + 0.5 >= 1",
        "1 - x <= 0",
        "abs(x) >= 1",
        "x^2 >= 1",
        "sqrt(x) >= 1",
        "floor(x)",
        "x == 1",
        "if(x < 1, 0, 7)",
        "min(x, 2) / 4 >= 0.25",
    ],
)
def test_a_threshold_on_an_open_end_is_not_ambiguous(text):
    expression = bind(text, "test", {"x": None})
    assert enclose_open(expression, {"x": span(0, 1)}).closure == (0, 0)
    assert enclose_open(expression, {"x": span(0, 1, open_high=False)}).hi > 0
