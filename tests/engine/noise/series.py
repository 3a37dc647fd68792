"""Plants whose noise drifts, depends on its past or is censored, with their truth."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from tests.engine.truth import cost_of, criterion, iterated_cost, shop

SHOP = shop(12, setup=3)
VALUES = np.arange(13)


def shifted(law, by):
    """The law of floor(w + U(0, 1) + by), within the range."""
    edges = np.interp(np.arange(1, law.size) - by, np.arange(law.size + 1), np.r_[0, law.cumsum()])
    return np.diff(np.r_[0, edges, 1])


def with_series(problem, columns, **noise):
    model = problem["model"]
    data = {"columns": {name: np.asarray(column).tolist() for name, column in columns.items()}}
    return problem | {"model": model | {"noise": [model["noise"][0] | noise], "data": data}}


@dataclass
class Regimes:
    """A shop whose demand is `gap` higher in one of two regimes, which only the rival sees.

    The regime lasts `spell` days on average or, with none, is high after a demand above 4.
    """

    gap: float = 0.6
    spell: float | None = 30

    def __post_init__(self):
        low = stats.binom.pmf(VALUES, 12, 0.35)
        self.laws = np.array([low, shifted(low, self.gap)])
        regime, demand = np.ogrid[:2, :13]
        stays = 1 - 1 / (self.spell or 1)
        high = np.where(regime, stays, 1 - stays) + 0 * demand
        self.high_next = high if self.spell else (demand > 4) + 0.0 * regime

    def draw(self, rng, n):
        regime, demands, ladder = 0, [], self.laws.cumsum(axis=1)[:, :-1]
        for level, turn in rng.random((n, 2)):
            demands.append(int(ladder[regime].searchsorted(level)))
            regime = int(turn < self.high_next[regime, demands[-1]])
        return np.array(demands)

    def problem(self, rng, n, **noise):
        return with_series(
            SHOP.problem([]), {"w": self.draw(rng, n)}, **{"drift": self.gap} | noise
        )

    def truth(self, policy):
        """At each stock and regime."""
        after = np.stack([1 - self.high_next, self.high_next], axis=-1)
        moves = np.eye(13)[SHOP.successors]
        kernel = np.einsum("xuwy,rw,rws->xruys", moves, self.laws, after).reshape(26, 13, 26)
        costs = np.einsum("xuw,rw->xru", SHOP.costs, self.laws).reshape(26, 13)
        cells = np.arange(26) // 2
        achieved = cost_of(kernel, costs, policy.table[cells], SHOP.discount)
        return iterated_cost(kernel, costs, SHOP.discount), achieved, cells


def sales(demands, least, most):
    """A keeper who stocks one more after selling out, and one less after any other day."""
    stock, sold, gone = most, [], []
    for demand in demands:
        sold.append(min(demand, stock))
        gone.append(int(demand >= stock))
        stock = np.clip(stock + (1 if gone[-1] else -1), least, most)
    return {"w": np.array(sold), "gone": np.array(gone)}


@dataclass
class Order:
    """One order against a demand that is normal about one of two levels, and the rival's known."""

    levels: tuple[float, float] = (1.9, 2.1)
    scale: float = 0.3

    def draw(self, rng, n):
        """The level is high after a high demand."""
        demands, last = rng.normal(0, self.scale, n), 0.0
        for day in range(n):
            last = demands[day] = demands[day] + self.levels[int(last > 2)]
        return demands.clip(0, 6)

    def problem(self, columns, **noise):
        model = {
            "type": "dynamics",
            "state": [{"name": "s", "values": [0]}],
            "action": [{"name": "order", "min": 0, "max": 6}],
            "noise": [{"name": "w", "min": 0, "max": 6}],
            "cost": "max(order - w, 3 * (w - order))",
        }
        problem = {"criterion": criterion(0.0), "model": model, "sample_advice": False}
        return with_series(problem, columns, **noise)

    def truth(self, policy):
        """At each level."""

        def cost(z):
            return self.scale * (z + 4 * (stats.norm.pdf(z) - z * stats.norm.sf(z)))

        z = (policy.act({"s": 0})["order"] - np.array(self.levels)) / self.scale
        return np.full(2, cost(stats.norm.ppf(0.75))), cost(z), [0, 0]
