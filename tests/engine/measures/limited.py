"""Tiny models with measures, and their truth by linear programs. Nothing here uses the engine."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from tests.engine.truth import cost_of, integer

CRITERIA = {
    "average": {"type": "average"},
    "discounted": {"type": "discounted", "discount": 0.8},
    "horizon": {"type": "horizon", "steps": 3, "discount": 0.9},
}


@dataclass
class Truth:
    """A payoff is [state][action] or, under a horizon, also [step][state][action]."""

    kernel: np.ndarray
    criterion: dict
    final: np.ndarray | float = 0.0

    def __post_init__(self):
        self.steps, self.beta = self.criterion.get("steps"), self.criterion.get("discount")
        self.states, self.actions = self.kernel.shape[:2]
        self.weight = 1 / (1 - self.beta) if self.beta and not self.steps else 1.0
        if self.steps:
            self.beta = self.beta or 1.0
            self.weight = sum(self.beta**step for step in range(self.steps))

    def by_step(self, payoff):
        return np.broadcast_to(payoff, (self.steps, self.states, self.actions))

    def value(self, payoff, table, final=0.0):
        """From each state, at step 0."""
        if not self.steps:
            return cost_of(self.kernel, payoff, table, self.beta)
        value, states = final + np.zeros(self.states), np.arange(self.states)
        for step in reversed(range(self.steps)):
            q = self.by_step(payoff)[step] + self.beta * self.kernel @ value
            value = q[states, table.reshape(self.steps, -1)[step]]
        return value

    def mean(self, payoff, table):
        return self.value(payoff, table) / self.weight

    def best(self, costs, limits, law):
        """The least cost from that law, of policies with mean ≤ limit for each (payoff, limit)."""
        leaving = np.eye(self.states).repeat(self.actions, axis=1)
        arriving = self.kernel.reshape(-1, self.states).T
        if self.steps:
            flow = np.kron(np.eye(self.steps), leaving)
            flow -= self.beta * np.kron(np.eye(self.steps, k=-1), arriving)
            sources = np.append(law, np.zeros(len(flow) - law.size))
            costs = self.by_step(costs).copy()
            costs[-1] += self.beta * self.kernel @ (self.final + np.zeros(self.states))

            def flat(payoff):
                return self.by_step(payoff).ravel()
        elif self.beta:
            flow, sources, flat = leaving - self.beta * arriving, law, np.ravel
        else:
            # The second block counts transient visits, so that any chain is covered.
            flow = np.block([[leaving - arriving, 0 * leaving], [leaving, leaving - arriving]])
            sources = np.append(0 * law, law)

            def flat(payoff):
                return np.append(payoff, 0 * payoff)

        rows = [flat(payoff) / self.weight for payoff, _ in limits] or None
        found = linprog(flat(costs), rows, [m for _, m in limits] or None, flow, sources)
        assert found.status in (0, 2)
        return found.fun if found.success else np.inf

    def tables(self):
        cells = self.states * (self.steps or 1)
        return map(np.array, itertools.product(range(self.actions), repeat=cells))


@dataclass
class Tiny:
    """A problem, and what is true of it. Costs are in the sign of costs."""

    problem: dict
    truth: Truth
    costs: np.ndarray
    payoffs: dict

    @property
    def laws(self):
        """The start laws over which a certificate speaks."""
        rows = np.eye(self.truth.states)
        starts = [next(iter(state.values())) for state in self.problem.get("start", [])]
        rows = rows[starts] if starts else rows
        weights = self.problem.get("start_weights")
        return rows if weights is None else np.array([weights @ rows])

    @property
    def limits(self):
        return [
            (sign * self.payoffs[name], sign * measure[field])
            for name, measure in self.problem["measures"].items()
            for field, sign in (("at_most", 1), ("at_least", -1))
            if field in measure
        ]

    def meets(self, table, slack=0.0):
        means = [(self.laws @ self.truth.mean(m, table)).max() - limit for m, limit in self.limits]
        return max(means, default=0.0) <= slack

    def broken(self, result, slack=1e-7):
        """Which of the certificate's claims the truth contradicts."""
        certificate, table, truth, laws = (
            result.certificate,
            result.policy.table,
            self.truth,
            self.laws,
        )
        own = truth.value(self.costs, table, truth.final)
        best = np.array([truth.best(self.costs, self.limits, law) for law in laws])
        loss, decisions = (laws @ own - best).max(), result.decisions
        low, high = decisions.lower[: truth.states], decisions.upper[: truth.states]
        if {"reward", "rewards"} & self.problem["model"].keys():
            low, high = -high, -low
        excess = {
            "loss_bound": loss - certificate.loss_bound,
            "loss_lower_bound": certificate.loss_lower_bound - max(loss, 0),
            "lower, of the optimum": laws @ low - best,
            "lower, of the policy": low - own,
            "upper": own - high,
            "each state's loss": laws @ (own - decisions.loss_bound[: truth.states]) - best,
        }
        excess |= {b.method: loss - b.loss_bound for b in certificate.bounds if b.loss_bound}
        for stated in certificate.measures:
            means = laws @ truth.mean(self.payoffs[stated.name], table)
            excess[stated.name] = np.maximum(stated.lower - means, means - stated.upper)
        wrong = {
            "met": not self.meets(table, slack),
            "missed": self.meets(table, -slack),
            "infeasible": np.isfinite(best).all(),
        }
        excess["status"] = float(wrong.get(certificate.limits and certificate.limits.status, False))
        return [claim for claim, amounts in excess.items() if not np.max(amounts) <= slack]


def tiny(rng, kind, criterion, limits=1, rows=10**5):
    """With a random sign, unit, set of start states and, sometimes, a supplied policy.

    The data hold each outcome just as often as it is expected, so their event is sure.
    """
    shape, timed = (3, 2, 3), "steps" in criterion
    law = rng.integers(1, 6, shape if kind != "dynamics" else 3)
    law = np.broadcast_to(law / law.sum(axis=-1, keepdims=True), shape)
    successors = rng.integers(3, size=shape) if kind == "dynamics" else np.indices(shape)[2]
    kernel = np.einsum("xuwy,xuw->xuy", np.eye(3)[successors], law)
    paid, sign = rng.integers(-4, 9, shape) / 2, rng.choice([1, -1])
    costs, field = (paid * law).sum(axis=2), "cost" if sign > 0 else "reward"
    truth = Truth(kernel, criterion, rng.integers(0, 5, 3) * timed)
    x, u, w = np.indices(shape).reshape(3, -1)
    names = ("state", "action") if kind in ("finite", "uncertain", "reference") else ("x", "u")
    measures, payoffs, columns = {}, {}, {}
    for name in ("b", "a", "c")[: max(limits, 1) + rng.integers(2)]:
        unit, (p, q, r) = 10.0 ** rng.choice([-5, 0, 0, 4]), rng.integers(-3, 4, 3)
        text = (
            f"{unit} * ({p} * ({names[0]} == 1) + {q} * {names[1]} + {r} * {names[0]} * {names[1]}"
        )
        each = unit * (p * (x == 1) + q * u + r * x * u + (kind in ("dynamics", "columns")) * w)
        payoffs[name] = (each.reshape(shape) * law).sum(axis=2)
        text += " + w" * (kind == "dynamics")
        if timed and kind != "columns":
            text += f" + step * {names[1]}"
            payoffs[name] = payoffs[name] + unit * np.arange(3)[:, None, None] * np.arange(2)
        measures[name], columns[name] = {"of": text + ")"}, each.tolist()
        if kind == "columns":
            measures[name]["of"] = {"column": name, "min": each.min(), "max": each.max()}

    if names[0] == "state":
        exact = {"layout": "state-action-next", "transitions": kernel.tolist()}
        exact[f"{field}s"] = (sign * costs).tolist()
        model = {"type": "finite", **exact}
        if kind != "finite":
            model["transitions"] = (0.99 * kernel + 0.01 / 3).tolist()
            model |= (
                {"reference": exact}
                if kind == "reference"
                else {"uncertainty": {"kernel_radius": 0.02}}
            )
        if timed:
            model[f"final_{field}"] = (sign * truth.final).tolist()
    else:
        model = {"state": [integer("x", 2)], "action": [integer("u", 1)]}
        model["constants"] = {"pay": (sign * costs).tolist(), "last": (sign * truth.final).tolist()}
        model |= {field: "pay[x][u]"} | ({f"final_{field}": "last[x]"} if timed else {})
        counts = np.round(rows * law).astype(int)
        if kind == "dynamics":
            model["constants"] |= {
                "to": successors.reshape(6, 3).tolist(),
                "pay": (sign * paid).reshape(6, 3).tolist(),
            }
            model |= {"type": kind, "noise": [integer("w", 2)], field: "pay[2 * x + u][w]"}
            model["next"] = {"x": "to[2 * x + u][w]"}
            columns = {"w": [0, 1, 2], "n": counts[0, 0].tolist()}
        else:
            model["type"] = "transitions"
            logged = {"x": x, "u": u, "next_x": w, "n": counts.ravel(), "paid": sign * paid.ravel()}
            columns |= {name: column.tolist() for name, column in logged.items()}
            if kind == "columns":
                model[field] = {"column": "paid", "min": -4, "max": 4}
        model["data"] = {"columns": columns, "repeats": "n"}

    problem = {"criterion": criterion, "model": model, "measures": measures, "sample_advice": False}
    starts = [{names[0]: int(each)} for each in rng.permutation(3)[:2]]
    problem |= [{}, {"start": starts[:1]}, {"start": starts, "start_weights": [0.3, 0.7]}][
        rng.integers(3)
    ]
    if rng.random() < 0.25:
        problem["policy"] = {"rule": {names[1]: f"{names[0]} == {rng.integers(3)}"}}
    found, table = (
        Tiny(problem, truth, costs, payoffs),
        rng.integers(2, size=3 * (truth.steps or 1)),
    )
    for name in list(measures)[:limits]:
        side, means = rng.choice([1, -1]), found.laws @ truth.mean(payoffs[name], table)
        limit = (side * means).max() + rng.uniform(-0.1, 0.2) * (np.ptp(payoffs[name]) or 1.0)
        measures[name]["at_most" if side > 0 else "at_least"] = float(side * limit)
    return found


def coin(n, limit):
    """One state. Paying u = 0, 1 or 2 makes a step fail with probability 0.5, 0.3 or 0.1."""
    counts = [n // 10, n // 5, n // 5, n // 2]
    model = {
        "type": "dynamics",
        "state": [integer("x", 0)],
        "action": [integer("u", 2)],
        "noise": [integer("w", 3)],
        "cost": "u",
        "data": {"columns": {"w": [0, 1, 2, 3], "n": counts}, "repeats": "n"},
    }
    measures = {"fails": {"of": "w + u <= 2", "at_most": limit}}
    return {
        "criterion": CRITERIA["average"],
        "model": model,
        "measures": measures,
        "sample_advice": False,
    }
