import random
from contextlib import suppress
from itertools import combinations

import numpy as np
import pytest

from tests.engine.expressions.oracle import (
    FORMS,
    TABLE,
    UndefinedError,
    mp,
    points_in,
    random_ends,
    random_expression,
)
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Interval, bind, enclose, evaluate, slope

KINDS = ["wide", "narrow", "point", "whole", "whole point", "extreme"]
EXPRESSIONS, BOXES = 30, 8


def cases(form):
    """Bound expressions that end in this form, each with its truth and some boxes."""
    rng = random.Random(form)
    for index in range(EXPRESSIONS):
        text, truth = random_expression(rng, 1 + index % 4, form)
        try:
            expression = bind(text, "test", {"x": None, "y": None}, {"table": TABLE})
        except ProblemError as error:
            assert "has no entry" in error.detail
            continue
        env = {}
        for name in "xy":
            kind = rng.choice(KINDS)
            env[name] = Interval(*np.array([random_ends(rng, kind) for _ in range(BOXES)]).T)
        yield rng, expression, truth, env


def values_along_x(rng, truth, env, box):
    """The true values at several x, for one y."""
    y = rng.choice(points_in(rng, env["y"].lo[box], env["y"].hi[box]))
    values = {}
    for x in points_in(rng, env["x"].lo[box], env["x"].hi[box]):
        with suppress(UndefinedError):
            values[x] = truth({"x": x, "y": y})
    return values


@pytest.mark.parametrize("form", FORMS)
def test_an_enclosure_holds_every_value(form):
    checked = 0
    for rng, expression, truth, env in cases(form):
        lo, hi = (np.broadcast_to(end, BOXES).tolist() for end in enclose(expression, env))
        assert np.array_equal(np.isnan(lo), np.isnan(hi)), expression
        for box in range(BOXES):
            for x, value in values_along_x(rng, truth, env, box).items():
                assert lo[box] <= value <= hi[box], (expression, x, env, box)
                checked += 1
    assert checked > 50


@pytest.mark.parametrize("form", FORMS)
def test_a_slope_bounds_every_difference_quotient(form):
    finite = 0
    for rng, expression, truth, env in cases(form):
        slopes = np.broadcast_to(slope(expression, env, "x"), BOXES).tolist()
        assert not np.isnan(slopes).any(), expression
        for box in np.flatnonzero(np.isfinite(slopes)):
            values = values_along_x(rng, truth, env, box)
            for a, b in combinations(values, 2):
                allowed = slopes[box] * abs(mp.mpf(a) - b)
                noise = 1e-70 * (1 + abs(values[a]) + allowed)
                assert abs(values[a] - values[b]) <= allowed + noise, (expression, a, b, env, box)
                finite += 1
    assert finite > 10


@pytest.mark.parametrize("form", FORMS)
def test_points_are_evaluated_and_enclosed_to_rounding(form):
    rng = random.Random(form)
    for _ in range(40):
        names = [rng.choice("xyz") for _ in range(form.count("{}"))]
        expression = bind(form.format(*names), "test", dict.fromkeys("xyz"), {"table": TABLE})
        point = {name: random_ends(rng, rng.choice(["point", "whole point"]))[0] for name in "xyz"}
        found = evaluate(expression, point)
        ends = enclose(expression, {name: Interval.point(x) for name, x in point.items()})
        function = FORMS[form] or (lambda condition, a, b: a if condition else b)
        try:
            value = float(function(*(mp.mpf(point[name]) for name in names)))
        except UndefinedError:
            value = np.nan
        assert [found, *ends] == pytest.approx([value] * 3, rel=1e-13, nan_ok=True), point
