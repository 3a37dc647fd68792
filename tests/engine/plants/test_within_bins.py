"""What a bin leaves out when it stands at one point, against quadrature."""

import numpy as np
import pytest
from scipy import stats

from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.noise.known import KnownLaw
from wmdp_engine.trusted.noise.within_bins import by_law


@pytest.mark.parametrize("steps", [1, 3, 200])
@pytest.mark.parametrize(
    ("name", "parameters"), [("norm", {}), ("expon", {"loc": -1}), ("beta", {"a": 0.5, "b": 3})]
)
def test_a_known_law_places_the_mean_of_each_bin(name, parameters, steps):
    law = getattr(stats, name)(**parameters)
    levels = np.array([0, 0.001, 0.2, 0.25, 0.9, 0.9999, 1])
    edges = law.ppf(levels)
    variable = NoiseVariable(name="w", distribution={"name": name, **parameters})
    middles = law.ppf((levels[:-1] + levels[1:]) / 2)
    within = by_law(KnownLaw.of(variable), Interval(edges[:-1], edges[1:]), middles, steps)
    draws = law.ppf(levels[:-1] + np.diff(levels) * (np.arange(4000)[:, None] + 0.5) / 4000)
    moves = draws - within.point
    assert (np.abs(moves.mean(axis=0)) <= within.offset).all()
    # |w − p| has the quotients ±1, so s = 0 and d = 1.
    assert (np.abs(moves).mean(axis=0)[1:-1] <= 2 * within.scatter[1:-1]).all()
    assert (np.abs(moves[:, [0, -1]]) <= within.offset[[0, -1]]).all()
    assert (within.offset[1:-1] <= np.diff(edges)[1:-1] * (0.5 / steps + 0.01)).all()
