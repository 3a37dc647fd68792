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
from wmdp_engine.choosing.recipes import RESOLUTION, binning_errors
from wmdp_engine.planning import radii
from wmdp_engine.trusted.bounds.formulas import value_slope
from wmdp_engine.trusted.criteria import Average, Endless
from wmdp_engine.trusted.documents.certificate import CurvePoint, SampleSize
from wmdp_engine.trusted.documents.models import Dynamics, Transitions
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError, Unavailable
from wmdp_engine.trusted.expressions import Interval, enclose
from wmdp_engine.trusted.models.abstraction import VARYING_ACTIONS
from wmdp_engine.trusted.models.dynamics.build import needs_posts
from wmdp_engine.trusted.models.dynamics.regularity import Slopes, why_irregular
from wmdp_engine.trusted.models.lipschitz import in_metric
from wmdp_engine.trusted.models.logs.build import cost_constant, logged_cost
from wmdp_engine.trusted.models.pairs import Model, allowed_expression, cost_expression
from wmdp_engine.trusted.noise.whole import kind_of, noise_groups
from wmdp_engine.trusted.rounding import times
from wmdp_engine.trusted.space.grid import Axis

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
    model, target = problem.model, problem.target_loss
    assert isinstance(model, Dynamics | Transitions) and target is not None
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


def _noise_designs(problem: Problem, model: Dynamics) -> list[Design] | Unavailable:
    """The learned model has the true equations, so it is as regular as the truth."""
    if model.unknowns:
        return Unavailable("what a log tells of `unknowns` depends on how it excites them")
    if angles := [state.name for state in model.state if state.outside == "wrap"]:
        return Unavailable(f"the next '{angles[0]}' jumps where it wraps")
    slopes, criterion = Slopes.of(model, {}, RESOLUTION), _endless(problem)
    cost, kernel = (in_metric(each, model.state) for each in (slopes.cost, slopes.kernel))
    slope = _slope(problem, model, cost, kernel, why_irregular(model, _same_actions(model)))
    if isinstance(slope, Unavailable):
        return slope
    factor, carry = 2 * criterion.horizon, criterion.beta * slope
    weight = {
        n.name: slopes.cost[n.name] + times(carry, slopes.kernel[n.name]) for n in model.noise
    }
    for noise in model.noise:
        if math.isinf(weight[noise.name]):
            return Unavailable(f"the cost or the next state can jump in '{noise.name}'")
        if not noise.distribution and math.isinf(
            times(weight[noise.name], radii.line_radius(noise, 1, 0.5))
        ):
            return Unavailable(f"noise '{noise.name}' needs a range or a `tail`")
    floor = carry * sum(state.weight * model.model_errors[state.name] for state in model.state)
    if gridded := [state for state in model.state if state.cells]:
        if isinstance(criterion, Average):
            return Unavailable("on declared `cells`, an average-cost guarantee needs the data")
        # The model on a grid need not be regular, which costs one more horizon.
        width = sum(s.weight * (s.span[1] - s.span[0]) / (s.cells or 1) for s in gridded)
        floor, factor = floor + (cost + carry * (kernel + 1)) * width, factor * criterion.horizon
    sampled = [group for group in noise_groups(model) if not group[0].distribution]
    given = {noise.given for noise in model.noise}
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
                errors |= {name: binning_errors(model, n)[name] for name in binned}
            return sum(times(weight[name], error) for name, error in errors.items())

        def loss(n: float) -> float:
            each = (radii.joint_radius(g, [weight[v.name] for v in g], n, alpha) for g in sampled)
            return factor * (floor + blur(min(int(n) * classes, FINEST_BINS_FROM)) + sum(each))

        least = blur(FINEST_BINS_FROM)
        cause = BINS_DOMINATE if least > floor + 2 * declared else None
        return Design(loss, classes, factor * (floor + least), cause=cause, caveat=caveat)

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
    criterion, declared = _endless(problem), model.minorization
    if isinstance(criterion, Average) and declared is None:
        raise ProblemError(
            "model.minorization is missing; an average-cost plan for a log needs its `constant` "
            "and `smallest_probability`"
        )
    cost_slope, kernel_slope = (
        cost_constant(model, RESOLUTION),
        model.lipschitz.kernel if model.lipschitz else math.inf,
    )
    slope = _slope(
        problem, model, cost_slope, kernel_slope, None if _same_actions(model) else VARYING_ACTIONS
    )
    if isinstance(slope, Unavailable):
        return slope
    mixing = declared if isinstance(criterion, Average) else None
    factor = 4 / mixing.constant if mixing else 2 * criterion.horizon**2
    column, carry = logged_cost(model), criterion.beta * slope
    alpha = problem.alpha / (1 + bool(column) + bool(mixing))
    actions = int(math.prod(action.count for action in model.action))
    widths = {state.name: state.weight * (state.span[1] - state.span[0]) for state in model.state}
    diameter = sum(state.weight if state.names else widths[state.name] for state in model.state)

    def design(cells: dict[str, int]) -> Design:
        count = int(math.prod(cells.get(state.name, state.count) for state in model.state))
        width = sum(widths[name] / each for name, each in cells.items())
        floor = times(cost_slope, width) + carry * times(kernel_slope + 1, width)
        each = alpha / (count * actions)

        def loss(n: float) -> float:
            if mixing and count * math.exp(-n * mixing.smallest_probability / 8) > each:
                return math.inf
            ordered = sum(widths.values()) * radii.cube_radius(n, each, len(widths))
            radius = min(ordered, diameter * radii.unordered_radius(n, each, count))
            error = (
                (column.max - column.min) * math.sqrt(math.log(2 / each) / (2 * n)) if column else 0
            )
            return factor * (floor + error + carry * radius)

        return Design(loss, count * actions, factor * floor, cells or None)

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


def _slope(
    problem: Problem, model: Model, cost: float, kernel: float, irregular: str | None
) -> float | Unavailable:
    """L. On discrete states it is also at most the value's span over the least distance."""
    criterion = _endless(problem)
    found, steps = value_slope(cost, kernel, irregular, criterion), criterion.horizon
    if isinstance(criterion, Average):
        declared = model.minorization if isinstance(model, Transitions) else None
        steps = 1 / declared.constant if declared else math.inf
    if any(state.continuous for state in model.state):
        return found
    gaps = (
        s.weight * (np.diff(Axis.of_variable(s).low).min(initial=np.inf) if s.values else 1)
        for s in model.state
    )
    spanned = float(times(_cost_range(model), steps) / min(gaps))
    if isinstance(found, Unavailable):
        return spanned if math.isfinite(spanned) else found
    return min(found, spanned)


def _endless(problem: Problem) -> Endless:
    if not isinstance(criterion := problem.criterion.meaning, Endless):
        raise ProblemError("task: a plan is for discounted or average cost; certify a pilot sample")
    return criterion


def _cost_range(model: Model) -> float:
    if (expression := cost_expression(model)) is None:
        column = logged_cost(model) if isinstance(model, Transitions) else None
        return column.max - column.min if column else math.inf
    variables = [*model.state, *model.action, *(model.noise if isinstance(model, Dynamics) else ())]
    low, high = enclose(expression, {v.name: Interval(*map(np.array, v.span)) for v in variables})
    return float(np.nan_to_num(high - low, nan=np.inf, posinf=np.inf))


def _same_actions(model: Model) -> bool:
    return not allowed_expression(model).names & {state.name for state in model.state}
