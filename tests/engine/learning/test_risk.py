"""Each share of α is split among every statement that is made, and every error is carried."""

import numpy as np
import pytest
from scipy import integrate, stats

from tests.engine.pipeline import abstraction, changed
from tests.engine.truth import Heater, criterion, integer
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.uncertainty.confidence import anytime


def largest_cost(problem):
    model = abstraction(problem | {"criterion": criterion(0.0)})
    return model.backups.q(np.zeros(model.grid.size), Side.UPPER)[0]


def one_step(noise, cost, columns, state=None):
    model = {"state": [state or integer("x", 0)], "next": {"x": "x"}, "cost": cost}
    return Heater().problem(noise=[{"name": "w"} | noise], data={"columns": columns}, **model)


def log(state, columns, **model):
    model |= {"type": "transitions", "state": [state], "action": [integer("u", 2)]}
    return Heater().problem(data={"columns": columns, "repeats": "n"}, **model)


def test_order_statistics_share_alpha():
    problem = one_step({"min": 0, "max": 1}, "w > 0.9", {"w": np.linspace(0.1, 0.5, 10).tolist()})
    assert largest_cost(problem) == pytest.approx(1 - (0.05 / 20) ** (1 / 10))


def test_given_noise_uses_the_anytime_interval_for_every_class_and_threshold():
    columns = {"x": [0] * 100, "w": [0] * 80 + [2] * 20}
    problem = one_step(integer("w", 2) | {"given": "x"}, "w == 2", columns, integer("x", 3))
    assert largest_cost(problem) == pytest.approx(anytime(0.2, 100, 0.05 / (2 * 4 * 2))[1])


def test_a_logged_cost_shares_alpha_with_every_pair():
    columns = {"x": [0], "u": [0], "next_x": [0], "c": [0.2], "n": [100]}
    problem = log(integer("x", 4), columns, cost={"column": "c", "min": 0, "max": 1})
    assert largest_cost(problem) == pytest.approx(anytime(0.2, 100, 0.025 / (2 * 15))[1])


def test_a_logs_grid_shares_alpha_with_the_whole_ladder():
    columns = {"x": [0.0], "u": [0], "next_x": [0.0], "n": [500]}
    constants = {"cost": 0, "kernel": 0}
    model = abstraction(
        log({"name": "x", "min": 0, "max": 1}, columns, cost="0", lipschitz=constants)
    )
    cells, v = model.grid.size, np.eye(model.grid.size)[-1]
    escape = anytime(0.0, 500, 0.05 / 24 / (2 * 3 * cells * (cells - 1)))[1]
    assert model.backups.q(v, Side.UPPER)[0] == pytest.approx(0.8 * escape)


def test_named_outcomes_share_alpha_seen_or_not():
    columns = {"x": ["a"], "u": [0], "next_x": ["a"], "n": [500]}
    model = abstraction(log({"name": "x", "values": ["a", "b"]}, columns, cost="0"))
    escape = anytime(0.0, 500, 0.05 / (2 * 6 * 2))[1]
    assert model.backups.q(np.array([0.0, 1]), Side.UPPER)[0] == pytest.approx(0.8 * escape)


@pytest.mark.parametrize(
    ("tail", "chance"),
    [
        ({"subgaussian": 2}, lambda t: np.exp(-t * t / 8)),
        ({"moment": 3, "bound": 5}, lambda t: min(1, 5 / t**3)),
    ],
)
def test_the_noises_radius_integrates_its_tail(tail, chance):
    model = abstraction(one_step({"tail": tail}, "0", {"w": [0.0] * 10}))
    limit = stats.beta.isf(0.05 / 20, 1, 10)
    area = integrate.quad(lambda t: min(limit, chance(t)), 1e-9, np.inf)[0]
    assert model.backups.noise.blocks[0].distances["w"] == pytest.approx(2 * area, rel=1e-6)


def test_an_image_widens_by_the_error_of_the_fit():
    """The log has no large action, so it says little of b."""
    columns = {"u": [0.001] * 50, "next_x": [0.001] * 50}
    problem = changed(
        Heater().problem(40, next={"x": "b * u"}, noise=[], cost="0", data={"columns": columns}),
        unknowns=[{"name": "b", "min": -3, "max": 3}],
        model_error=0.01,
    )
    model = abstraction(problem)
    assert model.backups.q(model.grid.axes[0].centres, Side.UPPER)[2] >= 0.8 * 3 * 0.5
