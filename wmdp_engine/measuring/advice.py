"""How much data would show that the limits are met. It is an estimate, with no guarantee.

The present rows are counted more often, as if further data looked just like them.
"""

import math
from dataclasses import replace

import numpy as np

from wmdp_engine.choosing.learn import learn
from wmdp_engine.measuring.gauges import read_measure
from wmdp_engine.measuring.on_cells import on_cells
from wmdp_engine.measuring.pipeline import Outcome, spread_of
from wmdp_engine.planning.resampling import MOST_SAMPLES, Population
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.limits import signed, step_weights
from wmdp_engine.trusted.bounds.measures import limited
from wmdp_engine.trusted.documents.models import Transitions
from wmdp_engine.trusted.documents.samples import DATA
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.priced import Case

# The estimate will move as data come in, so the interval may fill only this share of its room.
FILLED = 0.65
SECANT_STEPS = 2


def samples_needed(outcome: Outcome) -> int | None:
    """None if no amount seems to be enough."""
    case = outcome.certified
    if not case.recipe.shares:
        return None
    try:
        needed = _Forecast(outcome).needed()
    except ProblemError:
        return None
    if not needed <= MOST_SAMPLES:
        return None
    step = 10 ** max(int(math.log10(needed)) - 1, 0)
    return int(math.ceil(needed / step) * step)


def estimated_excess(outcome: Outcome) -> Vector:
    """For each limit, how far beyond it the certified policy's estimate lies."""
    steps = step_weights(outcome.solved.claims.model)
    means = {name: Interval.point(r.estimate / steps) for name, r in outcome.readings.items()}
    return _excess(outcome, means)


def _excess(outcome: Outcome, means: dict[str, Interval]) -> Vector:
    problem, model = outcome.certified.problem, outcome.solved.claims.model
    turned = [signed(problem.measures[name], means[name]) for name in limited(problem)]
    return np.array([model.headline(ends.hi) - limit for ends, limit in turned])


class _Forecast:
    def __init__(self, outcome: Outcome) -> None:
        self.outcome, samples = outcome, outcome.certified.tables[DATA]
        self.current, model = samples.total, outcome.solved.claims.model
        self.population = Population.of(samples, model.one_step, np.random.default_rng(0))

    def needed(self) -> float:
        outcome, case = self.outcome, self.outcome.certified
        present = _excess(outcome, {name: each.means for name, each in outcome.readings.items()})
        model = case.problem.model
        if isinstance(model, Transitions) and any(
            s.continuous and not s.cells for s in model.state
        ):
            # More rows bring a finer grid, which these rows cannot fill: so take the usual rate.
            power = 2 + sum(state.continuous for state in model.state)
            return self.current * _widths(present, estimated_excess(outcome)) ** power
        needed = self._under(case, present)
        if outcome.family and outcome.family.guarded and not outcome.supplied:
            safest = self._safest()
            needed = min(needed, self._under(safest, self._excess(safest, self.current)))
        return needed

    def _under(self, case: Case, present: Vector) -> float:
        """For the case's policy. The width falls as a power of n, which each trial corrects."""
        floor = self._excess(case, MOST_SAMPLES)
        n, width, rate = float(self.current), _widths(present, floor), 0.5
        for _ in range(SECANT_STEPS):
            if not 0 < width < math.inf or (trial := n * width ** (1 / rate)) > MOST_SAMPLES:
                break
            trial = max(trial, 1.1 * self.current)
            found = max(_widths(self._excess(case, math.ceil(trial)), floor), 1e-3)
            if abs(math.log(trial / n)) > 0.2:
                rate = float(np.clip(math.log(width / found) / math.log(trial / n), 0.3, 1.0))
            n, width = trial, found
        return float(max(n * width ** (1 / rate), 1.1 * self.current))

    def _safest(self) -> Case:
        """A thin log rules out actions that a full one would show to be safe."""
        outcome, plenty = self.outcome, self._with(self.outcome.certified, MOST_SAMPLES)
        assert outcome.choice is not None
        plenty = plenty.following(None)
        family = on_cells(plenty, plenty.priced({}, own=True))
        trial = family.tried(outcome.choice.trial.points)
        unit, units = family.units(trial, spread_of(outcome.solved.claims))
        points = family.best(1e4 * unit * (outcome.choice.trial.excess > 0) / units)
        return outcome.certified.following(family.policy_of(points))

    def _excess(self, case: Case, n: int) -> Vector:
        more, posts = case if n == self.current else self._with(case, n), self.outcome.posts
        means = {name: read_measure(more, name, posts).means for name in limited(case.problem)}
        return _excess(self.outcome, means)

    def _with(self, case: Case, n: int) -> Case:
        """On the same cells."""
        more = replace(case, tables=case.tables | {DATA: self.population.expected(n)})
        if isinstance(case.problem.model, Transitions):
            return more
        free = more.following(None)
        recipe = learn(free.problem, free.tables)[0]
        kept = {"edges": case.recipe.edges, "plant": case.recipe.plant}
        return replace(more, recipe=recipe.model_copy(update=kept))


def _widths(excess: Vector, floor: Vector) -> float:
    """How many times too wide the intervals are, if endless data would leave `floor`."""
    if (floor >= 0)[excess > 0].any():
        return math.inf
    room = floor < 0
    return min(float(np.max((excess - floor)[room] / -floor[room], initial=0.0)) / FILLED, 1e30)
