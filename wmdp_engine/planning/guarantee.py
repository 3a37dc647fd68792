"""How much data a target needs, before there is any.

With the recommended number of independent draws, the optimal policy of the learned model loses at
most the target on the true system, with the problem's confidence. This inverts the `regular` bound.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from wmdp_engine.choosing.plant_sizes import dimensions
from wmdp_engine.choosing.recipes import binning_errors
from wmdp_engine.choosing.resolution import RESOLUTION
from wmdp_engine.planning import radii
from wmdp_engine.planning.stretches import Stretch, cost_range, models_by_steps, weights_of
from wmdp_engine.trusted.criteria import Average, Endless, Horizon, Probability
from wmdp_engine.trusted.documents.certificate import CurvePoint, SampleSize
from wmdp_engine.trusted.documents.models import Dynamics, Transitions
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError, Unavailable
from wmdp_engine.trusted.models.abstraction import VARYING_ACTIONS
from wmdp_engine.trusted.models.dynamics.build import needs_posts
from wmdp_engine.trusted.models.dynamics.regularity import Slopes, why_irregular
from wmdp_engine.trusted.models.lipschitz import in_metric
from wmdp_engine.trusted.models.logs.build import cost_constant, logged_cost
from wmdp_engine.trusted.models.pairs import Model, allowed_expression
from wmdp_engine.trusted.noise.idle import without_idle_noise
from wmdp_engine.trusted.noise.whole import kind_of, noise_groups
from wmdp_engine.trusted.rounding import times

MOST_SAMPLES = 2**53 - 1
# With more draws than this, the engine's bins get no finer.
FINEST_BINS_FROM = 10**14
BINS_DOMINATE = (
    "most of which comes from the bins that the noise is put in; narrow its range, "
    "list its `values`"
)
EXACT_STATES = (
    "That is the learned model's own optimal policy. The engine approximates it, on cells and with "
    "bins of noise, so the certificate has the last word."
)
EXACT_DRAWS = (
    "That policy is for the exact draws. The engine groups them into bins, whose part this plan "
    "cannot guarantee; the certificate covers it."
)


@dataclass(frozen=True)
class Design:
    """n draws for each of `groups` give a loss of at most `loss(n)`."""

    loss: Callable[[float], float]
    groups: int = 1
    floor: float = 0.0
    cells: dict[str, int] | None = None
    cause: str | None = None
    """Of the floor, with its remedy."""
    caveat: str | None = None
    """How the policy that it is for differs from the engine's."""

    def draws(self, target: float) -> float:
        low, high = 0, 10**30
        if not self.loss(high) <= target:
            return math.inf
        while high - low > 1 + high // 10**9:
            middle = (low + high) // 2
            low, high = (low, middle) if self.loss(middle) <= target else (middle, high)
        return high


def plan(problem: Problem) -> SampleSize:
    problem = without_idle_noise(problem)
    model, target = problem.model, problem.target_loss
    assert isinstance(model, Dynamics | Transitions) and target is not None
    _require_supported(problem, model)
    answer = SampleSize(
        kind="guarantee", current=0, recommended=None, target_loss=target, floor=0.0
    )
    designs = (
        _noise_designs(problem, model)
        if isinstance(model, Dynamics)
        else _log_designs(problem, model)
    )
    if isinstance(designs, Unavailable):
        answer.reason = f"{designs.reason}; certify a pilot sample for an estimate"
        return answer
    answer.floor = min(design.floor for design in designs)
    open_designs = [(design.draws(target), design) for design in designs if design.floor < target]
    sure = [each for each in open_designs if not each[1].caveat and each[0] <= MOST_SAMPLES]
    draws, best = min(
        sure or open_designs, key=lambda each: each[0] * each[1].groups, default=(math.inf, None)
    )
    if best is None or draws * best.groups > MOST_SAMPLES:
        answer.reason = (
            f"no amount of data takes this guarantee below {answer.floor:.3g}"
            + (f", {designs[-1].cause}" if designs[-1].cause else "; raise the target")
            if best is None
            else f"the guarantee needs over {MOST_SAMPLES:.0e} samples; raise the target"
        ) + ", or certify a pilot sample, whose bounds are far tighter"
        return answer
    answer.recommended, answer.cells = int(draws) * best.groups, best.cells
    sizes = {max(1, int(draws * share)) for share in (1 / 64, 1 / 16, 1 / 4, 1)}
    points = [(n * best.groups, best.loss(n)) for n in sorted(sizes)]
    answer.curve = [
        CurvePoint(samples=n, loss_bound=loss) for n, loss in points if math.isfinite(loss)
    ]
    what = "of the noise" if best.groups == 1 else "for each value that the noise is `given`"
    if isinstance(model, Transitions):
        answer.draws_per_pair, what = int(draws), "for each cell and action"
    answer.detail = (
        f"With {int(draws):,} independent draws {what}, the learned model's optimal policy meets "
        "the target. A pilot sample usually shows that far fewer will do."
    )
    if best.caveat:
        answer.detail += f" {best.caveat}"
    return answer


def _require_supported(problem: Problem, model: Model) -> None:
    criterion, remedy = problem.criterion.meaning, "certify a pilot sample, which gives an estimate"
    if isinstance(criterion, Probability) or not isinstance(criterion, Endless | Horizon):
        raise ProblemError(
            f"task: a plan is for discounted, average or horizon cost, not for the "
            f"{problem.criterion.type} criterion; {remedy}"
        )
    if model.can_stop:
        raise ProblemError(
            'task: a plan does not go with `terminal` or "outside": "stop", as the value jumps '
            f"where a run ends; {remedy}"
        )


def _noise_designs(problem: Problem, model: Dynamics) -> list[Design] | Unavailable:
    """The learned model has the true equations, so it is as regular as the truth."""
    if model.unknowns:
        return Unavailable("what a log tells of `unknowns` depends on how it excites them")
    for noise in model.noise:
        if fields := noise._given("drift", "censored"):
            return Unavailable(f"what `{fields[0]}` costs '{noise.name}' depends on its data")
    if angles := [state.name for state in model.state if state.outside == "wrap"]:
        return Unavailable(f"the next '{angles[0]}' jumps where it wraps")
    gridded = [state for state in model.state if state.cells]
    if gridded and isinstance(problem.criterion.meaning, Average):
        return Unavailable("on declared `cells`, an average-cost guarantee needs the data")
    stretches, slopes = [], []
    for steps, each in models_by_steps(problem, model):
        slopes.append(found := Slopes.of(each, {}, RESOLUTION))
        cost, kernel = in_metric(found.cost, model.state), in_metric(found.kernel, model.state)
        stretches.append(Stretch(steps, cost, kernel, cost_range(each)))
    irregular = why_irregular(model, _same_actions(model))
    weights = weights_of(problem, model, stretches, irregular, rough=bool(gridded))
    if isinstance(weights, Unavailable):
        return weights
    # One coupling of the draws with their law serves every step, so the steps' weights add up.
    weight = {
        n.name: weights.loss([s.cost[n.name] for s in slopes], [s.kernel[n.name] for s in slopes])
        for n in model.noise
    }
    for noise in model.noise:
        if math.isinf(weight[noise.name]):
            return Unavailable(f"the cost or the next state can jump in '{noise.name}'")
        if not noise.distribution and math.isinf(
            times(weight[noise.name], radii.line_radius(noise, 1, 0.5))
        ):
            return Unavailable(f"noise '{noise.name}' needs a range or a `tail`")
    error = sum(state.weight * model.model_errors[state.name] for state in model.state)
    width = sum(s.weight * (s.span[1] - s.span[0]) / (s.cells or 1) for s in gridded)
    floor = times(sum(weights.carried), error) + weights.grid_loss(width)
    sampled = [group for group in noise_groups(model) if not group[0].distribution]
    given = {name for noise in model.noise for name in noise.givens}
    classes = int(math.prod(state.count for state in model.state if state.name in given))
    alpha = problem.alpha / len(sampled) / classes

    groups = noise_groups(model)
    declared = sum(times(weight[noise.name], noise.radius or 0.0) for noise in model.noise)

    def design(binned: list[str], caveat: str | None) -> Design:
        """With the error of the engine's bins for these variables."""

        @cache
        def blur(n: int) -> float:
            errors = {noise.name: noise.radius or 0.0 for noise in model.noise}
            if binned:
                errors |= {name: binning_errors(problem, model, n)[name] for name in binned}
            return sum(times(weight[name], error) for name, error in errors.items())

        def loss(n: float) -> float:
            each = (radii.joint_radius(g, [weight[v.name] for v in g], n, alpha) for g in sampled)
            return floor + blur(min(int(n) * classes, FINEST_BINS_FROM)) + sum(each)

        least = blur(FINEST_BINS_FROM)
        cause = BINS_DOMINATE if least > floor + 2 * declared else None
        return Design(loss, classes, floor + least, cause=cause, caveat=caveat)

    if dimensions(model) or needs_posts(model):
        return [design([], EXACT_STATES)]
    # Bins that follow the draws' quantiles seldom matter, but their worst case can exceed a target.
    fixed = [v.name for g in groups if kind_of(g, RESOLUTION) in ("thresholds", "joint") for v in g]
    designs = [design([noise.name for noise in model.noise], None), design(fixed, EXACT_DRAWS)]
    bounded = [each for each in designs if math.isfinite(each.floor)]
    return bounded or Unavailable(
        "the noise is put in bins, whose error has no bound without its range"
    )


def _log_designs(problem: Problem, model: Transitions) -> list[Design] | Unavailable:
    criterion, declared = problem.criterion.meaning, model.minorization
    if isinstance(criterion, Average) and declared is None:
        raise ProblemError(
            "model.minorization is missing; an average-cost plan for a log needs its `constant` "
            "and `smallest_probability`"
        )
    kernel = model.lipschitz.kernel if model.lipschitz else math.inf
    stretches = [
        Stretch(steps, cost_constant(each, RESOLUTION), kernel, cost_range(each))
        for steps, each in models_by_steps(problem, model)
    ]
    irregular = None if _same_actions(model) else VARYING_ACTIONS
    weights = weights_of(problem, model, stretches, irregular, rough=True)
    if isinstance(weights, Unavailable):
        return weights
    mixing = declared if isinstance(criterion, Average) else None
    column, direct, carried = logged_cost(model), sum(weights.direct), sum(weights.carried)
    alpha = problem.alpha / (1 + bool(column) + bool(mixing))
    actions = int(math.prod(action.count for action in model.action))
    widths = {state.name: state.weight * (state.span[1] - state.span[0]) for state in model.state}
    diameter = sum(state.weight if state.names else widths[state.name] for state in model.state)

    def design(cells: dict[str, int]) -> Design:
        count = int(math.prod(cells.get(state.name, state.count) for state in model.state))
        width = sum(widths[name] / each for name, each in cells.items())
        floor = weights.grid_loss(width)
        each = alpha / (count * actions)

        def loss(n: float) -> float:
            if mixing and count * math.exp(-n * mixing.smallest_probability / 8) > each:
                return math.inf
            ordered = sum(widths.values()) * radii.cube_radius(n, each, len(widths))
            radius = min(ordered, diameter * radii.unordered_radius(n, each, count))
            error = (
                (column.max - column.min) * math.sqrt(math.log(2 / each) / (2 * n)) if column else 0
            )
            return floor + direct * error + carried * radius

        return Design(loss, count * actions, floor, cells or None)

    continuous = [state for state in model.state if state.continuous]
    free = [widths[state.name] for state in continuous if not state.cells]
    if not free:
        return [design({state.name: state.cells or 1 for state in continuous})]
    return [
        design(
            {s.name: s.cells or math.ceil(side * widths[s.name] / max(free)) for s in continuous}
        )
        for side in np.unique(np.geomspace(1, 10**7, 200).round())
    ]


def _same_actions(model: Model) -> bool:
    return not allowed_expression(model).names & {state.name for state in model.state}
