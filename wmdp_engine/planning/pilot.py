"""Sample-size advice from the data at hand. It is an estimate, and carries no guarantee.

Each trial draws a plausible law from the pilot, draws a larger data set from that law, and
certifies it. A trend through the trials gives the size at which nine in ten meet the target.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from wmdp_engine.choosing.resolution import RESOLUTION
from wmdp_engine.explain.stated import Stated
from wmdp_engine.planning.floors import explain_floor
from wmdp_engine.planning.resampling import MOST_SAMPLES, URGENT_SHARE, Population, allocation
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.measures import limited
from wmdp_engine.trusted.criteria import Average
from wmdp_engine.trusted.documents.certificate import CurvePoint, SampleSize
from wmdp_engine.trusted.documents.models import Dynamics, Finite, Transitions
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Samples
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.noise.sampled import takes_few_values

Rerun = Callable[[Samples, float], Stated]
"""Certifies other data. The number is the share of the work done so far."""

TRIALS = 7
# With the floor's run, these keep a plant's sample size under five times its certificate's cost.
FEW_TRIALS = 3
NINE_IN_TEN = 1.28


def advise(
    problem: Problem,
    samples: Samples,
    claims: Stated,
    estimate: Vector,
    importance: Vector | None,
    rerun: Rerun,
    dear: bool = False,
) -> SampleSize:
    """`dear` says that each trial is slow, as a plant's always is."""
    size = float(np.abs(estimate[claims.model.start_cells]).min())
    relative = problem.target_relative_loss
    target = problem.target_loss or (claims.loss / 2 if relative is None else relative * size)
    advice = SampleSize(
        kind="estimate", current=samples.total, recommended=None, target_loss=target, floor=0.0
    )

    def level(found: Stated) -> float:
        """The bound, on the scale of the target."""
        if relative is None:
            return found.loss
        return found.loss * size / max(found.optimum_sizes[0], size / 100)

    if claims.optimal:
        advice.recommended, advice.detail = (
            samples.total,
            "The policy is already certified optimal.",
        )
        return advice
    if not target:
        advice.reason = "the optimum may be 0, so no relative target can be met; use `target_loss`"
        return advice
    model, rng = problem.model, np.random.default_rng(0)
    try:
        if isinstance(model, Transitions) and any(
            s.continuous and not s.cells for s in model.state
        ):
            trend = _from_subsamples(samples, claims, level, rerun, rng)
        else:
            population = partial(Population.of, samples, claims.model, rng)
            if _floor_causes(problem):
                limit = rerun(population().expected(MOST_SAMPLES), 0.0)
                advice.floor = 0.0 if limit.optimal else min(level(limit), level(claims))
            trend = _Trend(advice.floor, target, samples.total, level(claims))
            if isinstance(claims.model.one_step, Plant) and claims.method == "paired":
                trend.usual_rate = 1.0
            dear = dear or isinstance(claims.model.one_step, Plant) or bool(limited(problem))
            trials = TRIALS if trend.open and not dear else FEW_TRIALS
            for trial in range(trials):
                n = trend.next_size() if trend.open else samples.total * 4 ** (trial + 1)
                n = min(n, MOST_SAMPLES)
                trend.add(n, level(rerun(population().draw(n, rng), (trial + 1) / (trials + 1))))
    except ProblemError as error:
        advice.reason = f"more data could not be tried: {error.detail}"
        return advice
    _recommend(problem, advice, trend, level(claims), 0.0 if importance is None else URGENT_SHARE)
    if isinstance(model, Dynamics):
        explain_floor(advice, model, samples, lambda other: level(rerun(other, 1.0)))
    if importance is not None and isinstance(log := claims.model.one_step, LogAbstraction):
        more = (advice.recommended or 0) - samples.total
        advice.allocation = allocation(log, importance, more if more > 0 else samples.total)
    return advice


def _floor_causes(problem: Problem) -> list[str]:
    """Only a learned policy on a wholly discrete model is sure to be certified in the end."""
    model = problem.model
    assert not isinstance(model, Finite)
    noises = model.noise if isinstance(model, Dynamics) else []
    causes = {
        "the grid": any(state.continuous for state in model.state),
        "the bins of the noise": any(
            v.distribution or not takes_few_values(v, RESOLUTION) for v in noises
        ),
        "a declared error": (isinstance(model, Dynamics) and model.model_error)
        or any(v.radius for v in noises),
        "drift or censoring": any(v.drift or v.censored for v in noises),
        "the supplied policy's own loss": problem.policy,
        "the price of the limits": limited(problem),
        "long-run costs that differ between states": isinstance(problem.criterion.meaning, Average),
    }
    return [cause for cause, applies in causes.items() if applies]


@dataclass
class _Trend:
    """log(bound − floor) against log n, fitted near the target."""

    floor: float
    target: float
    current: int
    present: float
    rates: tuple[float, float] = (0.35, 1.2)
    """The least and the greatest rate of decay that is believed."""
    usual_rate: float = 0.5
    trials: list[tuple[int, float]] = field(default_factory=list)

    @property
    def open(self) -> bool:
        return self.floor < self.target < self.present

    def add(self, n: int, bound: float) -> None:
        self.trials.append((n, bound))

    def next_size(self) -> int:
        largest = max([self.current, *(n for n, _ in self.trials)])
        return int(min(self.size(NINE_IN_TEN / 2), 300.0 * largest))

    def size(self, deviations: float) -> float:
        """The n at which the trend, raised by so many deviations, reaches the target."""
        centre, height, rate, deviation = self._fit()
        excess = height + deviations * deviation - math.log(self.target - self.floor)
        return max(math.exp(min(centre + excess / rate, 200.0)), self.current * 1.1)

    def bound(self, n: int) -> float:
        centre, height, rate, _ = self._fit()
        return min(self.floor + math.exp(height - rate * (math.log(n) - centre)), self.present)

    def _fit(self) -> tuple[float, float, float, float]:
        sizes, bounds = np.array([(self.current, self.present), *self.trials]).T
        gap = (self.target if self.open else self.present) - self.floor
        gap = max(gap, 1e-9 * self.present)
        # A bound that has dropped to the floor says only that it is well below the target.
        x, y = (
            np.log(sizes),
            np.log(np.maximum(bounds - self.floor, gap / (4 if self.open else 64))),
        )
        weights = 1 / (1 + (y - math.log(gap)) ** 2 / 4) ** 2
        centre, height = (float(np.average(each, weights=weights)) for each in (x, y))
        # The usual rate counts as a little evidence.
        rate = (0.1 * self.usual_rate - weights @ ((x - centre) * (y - height))) / (
            0.1 + weights @ (x - centre) ** 2
        )
        rate = float(np.clip(rate, *self.rates))
        squares = weights @ (y - height + rate * (x - centre)) ** 2
        deviation = math.sqrt(
            (squares + 0.01) / max(weights.sum() - 2, 1) * (1 + 1 / weights.sum())
        )
        return centre, height, rate, deviation


def _from_subsamples(
    samples: Samples,
    claims: Stated,
    level: Callable[[Stated], float],
    rerun: Rerun,
    rng: np.random.Generator,
) -> "_Trend":
    """More rows bring a finer grid, which no redraw of these rows can fill: so look back."""
    usual = 1 / (sum(axis.continuous for axis in claims.model.grid.axes) + 2)
    trend = _Trend(0.0, 0.0, samples.total, level(claims), (0.85 * usual, usual))
    for step, share in enumerate((1 / 2, 1 / 4, 1 / 8)):
        repeats = rng.binomial(samples.counts, share)
        if repeats.any():
            found = rerun(samples.repeated(repeats), step / 3)
            # A bound that is cut off at `trivial` hides the trend.
            if found.beats_trivial():
                trend.add(int(repeats.sum()), level(found))
    return trend


def _recommend(
    problem: Problem, advice: SampleSize, trend: _Trend, present: float, extra: float
) -> None:
    trend.target, aimed = advice.target_loss, problem.target_loss or problem.target_relative_loss
    reach = "meet the target" if aimed else "reach that bound"
    if present <= advice.target_loss:
        advice.recommended, advice.detail = advice.current, "The present data meet the target."
    elif advice.target_loss <= advice.floor:
        advice.reason = (
            f"no amount of data takes the bound below about {advice.floor:.3g}, which comes "
            f"from {' or '.join(_floor_causes(problem))}; reduce that"
        ) + ", or raise the target" * bool(aimed)
    elif (needed := trend.size(NINE_IN_TEN)) > MOST_SAMPLES:
        advice.reason = f"it would take about {needed:.1g} samples to {reach}"
    else:
        needed += extra * (needed - advice.current)
        step = 10 ** max(int(math.log10(needed)) - 1, 0)
        advice.recommended = math.ceil(needed / step) * step
        advice.detail = f"About nine in ten data sets of the advised size should {reach}."
    last = max(advice.recommended or 0, 16 * advice.current)
    sizes = np.unique(np.geomspace(advice.current, last, 7).round())[1:]
    advice.curve = [CurvePoint(samples=advice.current, loss_bound=present)]
    advice.curve += [CurvePoint(samples=int(n), loss_bound=trend.bound(int(n))) for n in sizes]
