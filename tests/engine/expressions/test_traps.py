"""Where a plainer implementation would be wrong, or needlessly loose."""

import numpy as np
import pytest

from wmdp_engine.trusted.expressions import (
    Interval,
    bind,
    enclose,
    evaluate,
    linear_form,
    program,
    slope,
)

INF, NAN = np.inf, np.nan
CONSTANTS = {"level": [3, 9, 4, 1], "grid": [[1, 2, 3], [6, 5, 4]]}


def bound(text):
    return bind(text, "test", dict.fromkeys(["x", "y", "a", "b"]), CONSTANTS)


def box(x, y=(0, 0)):
    return {"x": Interval(*np.array(x, float)), "y": Interval(*np.array(y, float))}


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        # Whole numbers stay exact, so that comparisons and rounding do not smear.
        ("floor(x / 3)", (9, 9), (3, 3)),
        ("x * 0.5 + 1.5 == 3", (3, 3), (1, 1)),
        ("mod(x + 1, 7)", (6, 6), (0, 0)),
        ("ceil(sqrt(x))", (49, 49), (7, 7)),
        ("2 ^ x", (10, 10), (1024, 1024)),
        ("floor(exp(x)) + floor(cos(x)) + ceil(log(x + 1))", (0, 0), (2, 2)),
        ("x + 1", (2**53, 2**53), (2**53, 2**53 + 2)),
        ("x * x", (2**27 + 1, 2**27 + 1), (2**54 + 2**28, 2**54 + 2**28 + 4)),
        ("round(x)", (0.49999999999999994, 0.49999999999999994), (0, 0)),
        ("round(x)", (-2.5, 2.5), (-3, 3)),
        # A box is closed, so a jump on its edge counts.
        ("floor(x)", (0, 1), (0, 1)),
        ("x < 1", (0, 1), (0, 1)),
        ("x <= 1", (0, 1), (1, 1)),
        ("mod(x, 2)", (1.5, 2), (0, 2)),
        ("mod(x, 2)", (-1.5, -0.5), (0.5, 1.5)),
        # Extremes inside the box.
        ("x ^ 2", (-1, 2), (0, 4)),
        ("3 * x * x", (-1, 2), (0, 12)),
        ("abs(x)", (-3, 2), (0, 3)),
        ("sin(x)", (1, 5), (-1, 1)),
        ("level[x]", (0, 2), (3, 9)),
        ("level[x]", (1.5, 9), (1, 4)),
        ("grid[x][x + 1]", (0, 1), (2, 5)),
        # Poles and unbounded noise.
        ("1 / x", (-1, 1), (-INF, INF)),
        ("1 / x", (-0.0, 2), (0.5, INF)),
        ("1 / x", (-2, 0), (-INF, -0.5)),
        ("0 * x", (-INF, INF), (0, 0)),
        ("x - x", (0, INF), (-INF, INF)),
        ("clip(x, -1, 2) + tanh(x) + cos(x)", (-INF, INF), (-3, 4)),
        ("mod(x, 3)", (-INF, INF), (0, 3)),
        ("exp(-x)", (0, INF), (0, 1)),
        # Only the defined part counts, and a branch that is not taken spoils nothing.
        ("sqrt(x)", (-1, 4), (0, 2)),
        ("sqrt(x)", (-2, -1), (NAN, NAN)),
        ("min(log(x), 1)", (-1, 0), (NAN, NAN)),
        ("sqrt(x) > 0", (-2, -1), (NAN, NAN)),
        ("if(x > 0, log(x), 5)", (-2, -1), (5, 5)),
        ("x != 0 and 1 / x > 2", (0, 0), (0, 0)),
    ],
)
def test_enclosures(text, x, expected):
    np.testing.assert_equal([float(end) + 0 for end in enclose(bound(text), box(x))], [*expected])


def test_a_constant_that_no_float_holds_is_enclosed():
    lo, hi = enclose(bound("1 / 3"), {})
    assert np.nextafter(lo, 1) == hi


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("0.8 * x + y", (-2, 2), 0.8),
        ("abs(x) + 0.2 * y ^ 2", (-2, 2), 1),
        ("max(x, 0) + 4 * max(-x, 0)", (1, 2), 1),
        ("x - x", (-2, 2), 0),
        ("clip(3 * x, 0, 1)", (1, 2), 0),
        ("x * y", (0, 1), 2),
        ("if(y > 0, x, -3 * x) + floor(y)", (0, 1), 3),
        ("floor(x) + (x > 1)", (0.2, 0.8), 0),
        ("mod(x, 2)", (0.5, 1.5), 1),
        ("sin(x) + tanh(x)", (-INF, INF), 2),
        ("floor(x)", (0.5, 1), INF),
        ("ceil(x)", (1, 1.5), INF),
        ("round(x)", (0, 0.5), INF),
        ("mod(x, 2)", (1, 2), INF),
        ("x > 0", (0, 1), INF),
        ("x == 0", (-1, 1), INF),
        ("if(x, 1, 0)", (0, 1), INF),
        ("level[x]", (0, 1), INF),
        ("sqrt(x)", (0, 1), INF),
        ("x ^ -1", (-1, 1), INF),
        ("tanh(1 / x)", (-1, 1), INF),
        ("0 ^ x", (0, 1), INF),
        ("log(x)", (-2, -1), INF),
    ],
)
def test_slopes(text, x, expected):
    assert slope(bound(text), box(x, (-1, 2)), "x") == expected


def test_blocks_and_broadcasting_change_nothing(monkeypatch):
    expression = bound("max(x - y, 0) ^ 2 / (1 + abs(y))")
    x, y = np.arange(7.0)[:, None], np.linspace(-3, 3, 23)
    env = {"x": Interval.point(x), "y": Interval(y, y + 0.1)}
    whole = enclose(expression, env)
    monkeypatch.setattr(program, "BLOCK", 20)
    np.testing.assert_array_equal(enclose(expression, env), whole)
    expected = np.maximum(x - y, 0) ** 2 / (1 + np.abs(y))
    np.testing.assert_array_equal(evaluate(expression, {"x": x, "y": y}), expected)
    assert evaluate(expression, {"x": x, "y": y[:0]}).shape == (7, 0)


@pytest.mark.parametrize(
    "text", ["a * x + b * y + 3", "x - (a - 2 * b) * sin(x) / 4", "if(x > 0, -a, b * y + x)", "a"]
)
def test_a_linear_form_adds_up_to_its_expression(text):
    env = dict(zip("xyab", np.random.default_rng(1).normal(size=(4, 50)), strict=True))
    rest, coefficients = linear_form(bound(text), ["a", "b"])
    assert not any(part.names & {"a", "b"} for part in [rest, *coefficients.values()])
    terms = sum(evaluate(part, env) * env[name] for name, part in coefficients.items())
    assert evaluate(rest, env) + terms == pytest.approx(evaluate(bound(text), env))


@pytest.mark.parametrize("text", ["a * b", "a * a", "x / a", "abs(a)", "if(a, x, y)", "2 ^ a"])
def test_other_uses_of_an_unknown_are_not_linear(text):
    assert linear_form(bound(text), ["a", "b"]) is None
