"""What can be refused, and how large a problem is, from the request alone."""

import math
from typing import NamedTuple

from wmdp_engine.choosing import limits
from wmdp_engine.choosing.plant_sizes import RUNGS, dimensions, options
from wmdp_engine.choosing.resolution import RESOLUTION
from wmdp_engine.comparing.backtest import require_replayable
from wmdp_engine.comparing.baseline import about_baseline
from wmdp_engine.refusals import worded
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.documents.models import Dynamics, Finite
from wmdp_engine.trusted.documents.objective import Criterion
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.dynamics.build import needs_posts
from wmdp_engine.trusted.models.dynamics.influence import require_series_fit
from wmdp_engine.trusted.models.dynamics.regression import logged_equations
from wmdp_engine.trusted.models.finite.kernel import names_of, read_kernel
from wmdp_engine.trusted.models.finite.metric import metric_of
from wmdp_engine.trusted.models.pairs import (
    Model,
    allowed_expression,
    bound,
    cost_expression,
    next_expressions,
    state_grid,
)
from wmdp_engine.trusted.models.priced import require_measures
from wmdp_engine.trusted.models.stops import stop_conditions
from wmdp_engine.trusted.models.supplied import rule_expressions
from wmdp_engine.trusted.noise.idle import without_idle_noise
from wmdp_engine.trusted.noise.known import KnownLaw
from wmdp_engine.trusted.noise.sampled import fixed_bins
from wmdp_engine.trusted.noise.whole import kind_of, noise_groups
from wmdp_engine.trusted.space.grid import Axis, Grid, with_steps


class Size(NamedTuple):
    """None where only the data can tell."""

    cells: int | None
    actions: int | None
    work: int | None
    """The outcomes that one sweep reads."""


@worded()
def preflight(problem: Problem) -> Size:
    """Raises a ProblemError for what is wrong with the request itself."""
    problem = problem.at()
    require_measures(problem)
    require_replayable(problem)
    model = problem.model
    if isinstance(model, Finite):
        return _finite(problem, model)
    cost_expression(model)
    allowed_expression(model)
    list(stop_conditions(model, problem.criterion))
    for field in model._given("final_cost", "final_reward"):
        bound(model, getattr(model, field), f"model.{field}", model.state)
    if isinstance(model, Dynamics):
        next_expressions(model)
        # Its names are checked, so what no expression reads can now be left out.
        model = without_idle_noise(problem).model
        assert isinstance(model, Dynamics)
        _check_dynamics(model)
    sampled = not isinstance(model, Dynamics) or bool(model.sampled_noise or model.unknowns)
    if problem.task == "plan":
        if not sampled:
            raise ProblemError(
                "task: this model has nothing to sample, so there is nothing to plan"
            )
        return Size(None, None, None)
    if sampled and model.data is None:
        raise ProblemError('model.data is missing; give it, or ask how much with "task": "plan"')
    if model.data and not sampled:
        raise ProblemError("model.data: no noise is sampled and nothing is unknown; remove it")
    size = _size(model, problem.criterion)
    for place, supplied in ("policy", problem.policy), ("baseline", problem.baseline):
        for name, rule in ((supplied and supplied.rule) or {}).items():
            action = next((each for each in model.action if each.name == name), None)
            bound(model, rule, f"{place}.rule.{name}", model.state, result=action)
    if problem.baseline and problem.baseline.rule is not None:
        with about_baseline():
            rule_expressions(model, problem.baseline.rule)
    if problem.start:
        ranges = {state.name: state.span for state in model.state}
        _require_start(problem, state_grid(model, ranges))
    return size


def _finite(problem: Problem, model: Finite) -> Size:
    if problem.task == "plan":
        raise ProblemError(
            "task: a finite model has nothing to sample, so there is nothing to plan"
        )
    steps = problem.criterion.steps or 1
    limits.require_steps_fit(steps, len(model.states or ()))
    if model.table is not None:
        return Size(len(model.states or ()) or None, len(model.actions or ()) or None, None)
    names = names_of(model, None, limits.WorkBudget(), problem.criterion)
    limits.require_steps_fit(steps, len(names.states))
    kernel = read_kernel(model, None, names, "model")
    metric_of(model, names.states, limits.WorkBudget())
    if model.reference and model.reference.table is None:
        read_kernel(model.reference, None, names, "model.reference")
    _require_start(problem, Grid((Axis.of_names("state", names.states),)))
    return Size(len(names.states), len(names.actions), kernel.model.transitions.nnz)


def _require_start(problem: Problem, grid: Grid) -> None:
    steps = problem.criterion.steps
    (with_steps(grid, steps) if steps else grid).cells_of(problem.start or [], "start")


def _check_dynamics(model: Dynamics) -> None:
    used = frozenset[str]().union(*(each.names for each in next_expressions(model).values()))
    if idle := [unknown.name for unknown in model.unknowns if unknown.name not in used]:
        raise ProblemError(f"model.unknowns: no equation in `next` uses '{idle[0]}'; remove it")
    for equation in logged_equations(model) if model.unknowns else ():
        if equation.unknowns:
            equation.noise_bias(RESOLUTION)
    require_series_fit(model)
    for group in noise_groups(model):
        if kind_of(group, RESOLUTION) == "known":
            KnownLaw.of(group[0])


def _size(model: Model, goal: Criterion) -> Size:
    actions = math.prod(action.count for action in model.action if not action.ranged)
    cells = math.prod(
        state.cells or 1 if state.continuous else state.count for state in model.state
    )
    plain = (
        isinstance(model, Dynamics) and dimensions(model) and isinstance(goal.meaning, Probability)
    )
    limits.require_pairs_fit(cells, actions, limits.MAX_PLANT_ROWS if plain else limits.MAX_PAIRS)
    limits.require_steps_fit(goal.steps or 1, cells)
    chosen = any(state.continuous and not state.cells for state in model.state)
    if not isinstance(model, Dynamics):
        return Size(None if chosen else int(cells), int(actions), None)
    for group in noise_groups(model):
        for variable in group if kind_of(group, RESOLUTION) in ("joint", "thresholds") else ():
            fixed_bins(variable, 2, RESOLUTION)
    if dimensions(model) or needs_posts(model):
        ranges = sum(action.ranged for action in model.action)
        limits.require_rows_fit(cells, actions, options(ranges, RUNGS[ranges][1]))
        return Size(None if chosen else int(cells), None if ranges else int(actions), None)
    # Integers may share bins, but on too few of them the answer would be useless.
    whole = 64 if len(model.noise) == 1 else 4
    fewest = [v.count if v.values else min(v.count, whole if v.integer else 4) for v in model.noise]
    limits.require_outcomes_fit(cells, actions, math.prod(fewest), max(fewest, default=1))
    work = cells * actions * math.prod(variable.count for variable in model.noise)
    known = not chosen and work <= limits.MAX_STORED_OUTCOMES
    return Size(None if chosen else int(cells), int(actions), int(work) if known else None)
