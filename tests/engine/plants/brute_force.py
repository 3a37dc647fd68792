"""The truth about a small plant, by plain numpy on a fine grid. It reads the problem's own text."""

import itertools
import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import optimize, sparse, stats
from scipy.sparse.linalg import spsolve

FUNCTIONS = {
    "where": np.where,
    "min": np.minimum,
    "max": np.maximum,
    **{n: getattr(np, n) for n in ("abs", "clip", "sin", "cos", "tanh", "exp", "sqrt", "floor")},
}
# A gain is (1 − β) times the discounted cost at this β, to six digits.
NEARLY_ONE = 1 - 1e-7


def value_of(text, env):
    """Only for the formulas that these tests write."""
    code = re.sub(
        r"\[(\w+)\]", r"[whole(\1)]", str(text).replace("^", "**").replace("if(", "where(")
    )
    return eval(code, FUNCTIONS | {"whole": lambda x: np.asarray(x).astype(int)}, dict(env))


def is_continuous(variable):
    return not {"values", "integer", "points"} & variable.keys()


def values_of(variable, count):
    """Names are held as their positions."""
    if "values" in variable:
        named = isinstance(variable["values"][0], str)
        return np.array(range(len(variable["values"])) if named else variable["values"], float)
    if variable.get("integer"):
        return np.arange(variable["min"], variable["max"] + 1.0)
    return np.linspace(variable["min"], variable["max"], variable.get("points", count))


def product_of(lines):
    grids = np.meshgrid(*lines.values(), indexing="ij")
    return {name: grid.ravel() for name, grid in zip(lines, grids, strict=True)}


def corners(lines, points):
    """The nodes and weights of multilinear interpolation."""
    sides = []
    for name, line in lines.items():
        at = np.clip(np.searchsorted(line, points[name], "right") - 1, 0, line.size - 2)
        share = (points[name] - line[at]) / (line[at + 1] - line[at])
        sides.append([(at, 1 - share), (at + 1, share)])
    for corner in itertools.product(*sides):
        node, weight = 0, 1.0
        for line, (at, share) in zip(lines.values(), corner, strict=True):
            node, weight = node * line.size + at, weight * share
        yield node, weight


def interpolated(lines, nodes, points):
    return sum(weight * nodes.ravel()[at] for at, weight in corners(lines, points))


def law_in(model, noise, rng, atoms):
    """Some law that the claims must cover, as atoms and weights: classes × atoms.

    It is the declared law, or an extreme one of the set that the samples leave.
    """
    declared, laws = {each["name"]: each for each in model.get("noise", [])}, []
    classes = max(len(each) for each in [[0], *noise.block_classes])
    for block, own in zip(noise.blocks, noise.block_classes, strict=True):
        variable = declared[next(iter(block.bins))]
        if "distribution" in variable:
            parameters = dict(variable["distribution"])
            law = getattr(stats, parameters.pop("name"))(**parameters)
            levels = np.sin(np.linspace(0, np.pi / 2, atoms + 1)) ** 2  # dense in the tails
            inner = levels[:-1] + np.diff(levels) * (np.arange(200)[:, None] + 0.5) / 200
            points = law.ppf(inner).mean(axis=0) + variable.get("radius", 0) * rng.choice([-1, 1])
            laws.append(({variable["name"]: points}, np.tile(np.diff(levels), (classes, 1))))
            continue
        masses = np.array([_masses(each, block.size, rng) for each in block.sets])[own]
        used, end = masses.any(axis=0), rng.integers(3)
        shares = rng.random(block.size) if end == 2 else end
        points = {n: (low + shares * (high - low))[used] for n, (low, high) in block.bins.items()}
        laws.append((points, masses[:, used]))
    points, weights = {}, np.ones((classes, 1))
    for own, masses in laws:
        points = {n: np.repeat(x, masses.shape[1]) for n, x in points.items()}
        points |= {n: np.tile(x, weights.shape[1]) for n, x in own.items()}
        weights = (weights[:, :, None] * masses[:, None]).reshape(classes, -1)
    return points, weights


def _masses_within_margins(laws, rng):
    """A corner of the set, for variables whose every value has its own bin and cell."""
    shape, rows, limits = [each.masses.size for each in laws.margins], [], []
    for at, margin in zip(np.indices(shape), laws.margins, strict=True):
        band = margin.laws
        for last in range(margin.masses.size - 1):
            rows += [(at.ravel() <= last) * 1.0, (at.ravel() > last) * 1.0]
            limits += [band.weights @ (band.first <= last), band.weights @ (band.last > last)]
    ends = np.column_stack([laws.joint.low, laws.joint.high])
    goal = rng.normal(size=len(ends))
    return optimize.linprog(goal, rows, limits, np.ones((1, len(ends))), [1], ends).x


def _masses(laws, bins, rng):
    if hasattr(laws, "margins"):
        return _masses_within_margins(laws, rng)
    if hasattr(laws, "first"):
        below = np.cumsum(laws.weights) < rng.choice([0, 0.5, 2])
        ends = np.where(below ^ (rng.random() < 0.5), laws.first, laws.last)
        return np.bincount(ends, laws.weights, bins)
    order, masses = np.arange(bins)[:: rng.choice([-1, 1])], laws.low.copy()
    poured = np.minimum(np.cumsum((laws.high - laws.low)[order]), 1 - masses.sum())
    masses[order] += np.diff(poured, prepend=0)
    return masses


@dataclass
class World:
    """One plant of those that a problem allows. Costs are in the sign of costs."""

    problem: dict
    law: tuple
    unknowns: dict = field(default_factory=dict)
    push: float = 1.0
    """The model's error is this many times a square wave in the state."""

    def __post_init__(self):
        self.model = self.problem["model"]
        self.sign = -1 if "reward" in self.model else 1
        self.average = self.problem["criterion"]["type"] == "average"
        self.beta = self.problem["criterion"].get("discount", NEARLY_ONE)
        self.actions = self.model.get("action", [{"name": "none", "values": [0]}])
        lists = {n: np.array(x) for n, x in self.model.get("constants", {}).items()}
        self.constants = lists | self.unknowns

    def value(self, text, env):
        for variable in (*self.model["state"], *self.actions):
            for position, name in enumerate(variable.get("values", [])):
                text = str(text).replace(f"'{name}'", str(position))
        with np.errstate(invalid="ignore"):
            return value_of(text, self.constants | env)

    def allows(self, pairs):
        size = len(next(iter(pairs.values())))
        return np.broadcast_to(self.value(self.model.get("allowed", 1), pairs), size) != 0

    def step(self, pairs):
        """The mean cost of each pair, and its next states with their chances: pairs × atoms."""
        (atoms, weights), model = self.law, self.model
        env = {name: values[:, None] for name, values in pairs.items()} | atoms
        given = {each.get("given") for each in model.get("noise", [])} - {None}
        size = len(next(iter(pairs.values())))
        chances = weights[pairs[given.pop()].astype(int) if given else np.zeros(size, int)]
        cost = self.sign * (chances * self.value(model.get("cost") or model["reward"], env)).sum(1)
        following = {}
        for state in model["state"]:
            name, (low, high) = state["name"], values_of(state, 2)[[0, -1]]
            x = self.value(model["next"].get(name, name), env) + 0 * chances
            error = self.push * model.get("model_error", {}).get(name, 0) * np.sign(np.cos(2 * x))
            if state.get("outside") == "wrap":
                following[name] = low + (x + error - low) % (high - low)
            else:
                following[name] = np.clip(np.clip(x, low, high) + error, low, high)
        return cost, following, chances

    def residual(self, lines, nodes, pairs):
        cost, following, chances = self.step(pairs)
        ahead = (chances * interpolated(lines, nodes, following)).sum(axis=1)
        return cost + (1 if self.average else self.beta) * ahead - interpolated(lines, nodes, pairs)


class Solved:
    """A world on a grid that cuts each of a policy's cells into `parts`."""

    def __init__(self, world, policy, parts, action_points):
        self.world, self.lines, cells = world, {}, {}
        for state, axis in zip(world.model["state"], policy.axes, strict=True):
            if "edges" in axis:
                count = len(axis["edges"]) - 1
                places = np.arange(count * parts + 1) / parts
                line = np.interp(places, np.arange(count + 1), axis["edges"])
                cells[state["name"]] = np.minimum(places.astype(int), count - 1)
            else:
                line = values_of(state, 0)
                cells[state["name"]] = np.arange(line.size)
            self.lines[state["name"]] = line
        self.states = product_of(self.lines)
        self.cells = np.ravel_multi_index(tuple(product_of(cells).values()), policy.shape)
        self.options = product_of({a["name"]: values_of(a, action_points) for a in world.actions})

    def _backup(self, pairs):
        cost, following, chances = self.world.step(pairs)
        nodes, weights = (np.hstack(x) for x in zip(*corners(self.lines, following), strict=True))
        weights *= self.world.beta * np.tile(chances, nodes.shape[1] // chances.shape[1])
        starts = np.arange(cost.size + 1) * nodes.shape[1]
        shape = cost.size, self.cells.size
        kernel = sparse.csr_array((weights.ravel(), nodes.ravel(), starts), shape)
        return np.where(self.world.allows(pairs), cost, np.inf), kernel

    def _cost(self, cost, kernel):
        return spsolve((sparse.eye_array(cost.size) - kernel).tocsc(), cost)

    @cached_property
    def optimum(self):
        """Discounted, by policy iteration."""
        count, size = len(next(iter(self.options.values()))), self.cells.size
        cost, kernel = self._backup(
            {n: np.repeat(x, count) for n, x in self.states.items()}
            | {n: np.tile(x, size) for n, x in self.options.items()}
        )
        values, rows = np.zeros(size), None
        for _ in range(50):
            q = cost + kernel @ (values - values.mean())
            best = np.arange(size) * count + q.reshape(size, count).argmin(axis=1)
            if rows is not None and (q[rows] - q[best]).max() < 1e-8:
                return values
            rows = best
            values = self._cost(cost[rows], kernel[rows])
        raise AssertionError("policy iteration did not settle")

    def actions_of(self, policy):
        found = {}
        for action in self.world.actions:
            labels = [each[action["name"]] for each in policy.actions]
            held = [action["values"].index(x) if isinstance(x, str) else x for x in labels]
            found[action["name"]] = np.array(held, float)[policy.table[self.cells]]
        return found

    def actions_by(self, rule):
        return {
            n: self.world.value(text, self.states) + 0.0 * self.cells for n, text in rule.items()
        }

    def values(self, actions):
        """The optimum and this policy's cost, in the criterion's unit."""
        cost, kernel = self._backup(self.states | actions)
        assert np.isfinite(cost).all(), "the policy takes an action that is not allowed"
        scale = 1 - NEARLY_ONE if self.world.average else 1
        return scale * self.optimum, scale * self._cost(cost, kernel)

    def disadvantage(self, actions):
        cost, kernel = self._backup(self.states | actions)
        return cost + kernel @ self.optimum - self.optimum
