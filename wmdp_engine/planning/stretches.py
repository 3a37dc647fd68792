"""How much each step's errors add to the loss of the learned model's optimal policy.

Let step t err by e in its cost and by D in its kernel, and let L_t bound the slope of the optimal
value there. The loss is at most 2·Σ w_t·(e + β·L_{t+1}·D), where w_t = β^t if L bounds the learned
value's slope too. A *rough* learned model, such as one on a grid, has no such bound. Its Q is then
within δ_t = e + β·L_{t+1}·D + β·δ_{t+1} of the truth, a step loses at most 2δ_t, and so
w_t = (t + 1)·β^t. Without a horizon these sum to h and h².

Under a horizon L_N is the final cost's constant and L_t = K_c + β·K_T·L_{t+1}, so no contraction is
needed. On discrete states L_t is also at most the value's span over the least distance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeVar, cast

import numpy as np

from wmdp_engine.choosing.resolution import RESOLUTION
from wmdp_engine.trusted.bounds.formulas import value_slope
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.criteria import Average, Endless, Horizon
from wmdp_engine.trusted.documents.models import Dynamics, Finite, Transitions
from wmdp_engine.trusted.documents.parts import ActionVariable
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.expressions import Expression, Interval, enclose
from wmdp_engine.trusted.models.final import final_expression
from wmdp_engine.trusted.models.lipschitz import constants_of, in_metric
from wmdp_engine.trusted.models.logs.build import logged_cost
from wmdp_engine.trusted.models.pairs import Model, cost_expression, next_expressions
from wmdp_engine.trusted.rounding import times
from wmdp_engine.trusted.space.grid import Axis

MOST_STRETCHES = 200
M = TypeVar("M", bound=Model)


class Stretch(NamedTuple):
    """Steps that share their Lipschitz constants. With no horizon, one stands for them all."""

    steps: range
    cost: float
    kernel: float
    cost_range: float


@dataclass(frozen=True)
class Weights:
    """Over the stretches, the loss is at most Σ direct·e + carried·D, plus final × cell width."""

    stretches: Sequence[Stretch]
    direct: Sequence[float]
    carried: Sequence[float]
    final: float = 0.0

    def loss(self, costs: Sequence[float], kernels: Sequence[float]) -> float:
        """Of these errors in each stretch."""
        terms = zip((*self.direct, *self.carried), (*costs, *kernels), strict=True)
        return float(sum(times(weight, error) for weight, error in terms))

    def grid_loss(self, width: float) -> float:
        """Of cells of this diameter."""
        costs, kernels = zip(
            *((each.cost, each.kernel + 1) for each in self.stretches), strict=True
        )
        return float(times(self.loss(costs, kernels) + self.final, width))


def clocked(model: M, steps: range) -> M:
    """With `step` as one more action, so that what is proved of it holds at all of these steps."""
    clock = ActionVariable(name=STEP, min=steps[0], max=steps[-1], integer=True)
    constants = {name: value for name, value in model.constants.items() if name != STEP}
    changes = {"action": [*model.action, clock], "constants": constants}
    return cast(M, model.model_copy(update=changes))


def models_by_steps(problem: Problem, model: M) -> list[tuple[range, M]]:
    """A model for each stretch. One serves all steps unless an expression reads `step`."""
    steps = problem.criterion.steps
    if steps is None:
        return [(range(1), model)]

    whole = clocked(model, range(steps))
    read = [cost_expression(whole)]
    read += next_expressions(whole).values() if isinstance(whole, Dynamics) else ()
    if not any(expression and STEP in expression.names for expression in read):
        return [(range(steps), model)]
    cuts = [*range(0, steps, math.ceil(steps / MOST_STRETCHES)), steps]
    return [(range(*ends), clocked(model, range(*ends))) for ends in pairwise(cuts)]


def weights_of(
    problem: Problem, model: Model, stretches: list[Stretch], irregular: str | None, rough: bool
) -> Weights | Unavailable:
    criterion = problem.criterion.meaning
    if isinstance(criterion, Horizon):
        return _over_horizon(problem, criterion, stretches, irregular, rough)
    assert isinstance(criterion, Endless)
    only, steps = stretches[0], criterion.horizon
    direct = 2 * steps * (steps if rough else 1)
    if isinstance(criterion, Average):
        declared = model.minorization if isinstance(model, Transitions) else None
        steps = 1 / declared.constant if declared else math.inf
        direct = 4 * steps if rough else 2
    found = value_slope(only.cost, only.kernel, irregular, criterion)
    slope = _by_span(model, times(only.cost_range, steps))
    if not isinstance(found, Unavailable):
        slope = min(slope, found)
    elif math.isinf(slope):
        return found
    return Weights(stretches, [direct], [direct * criterion.beta * slope])


def _over_horizon(
    problem: Problem, horizon: Horizon, stretches: list[Stretch], irregular: str | None, rough: bool
) -> Weights | Unavailable:
    model, beta = problem.at(horizon.steps).model, horizon.beta
    assert not isinstance(model, Finite)
    if irregular and any(state.continuous for state in model.state):
        return Unavailable(irregular)
    final, _ = final_expression(model)
    names = [state.name for state in model.state]
    last = in_metric(constants_of(final, model.state, names, RESOLUTION), model.state)
    slope, span, unit = last, _range(final, model), _by_span(model, 1.0)
    direct, carried = [0.0] * len(stretches), [0.0] * len(stretches)
    for index, stretch in reversed(list(enumerate(stretches))):
        for step in reversed(stretch.steps):
            weight = 2 * beta**step * (step + 1 if rough else 1)
            carry = times(beta, min(slope, times(span, unit)) if math.isfinite(unit) else slope)
            if math.isinf(carry):
                return Unavailable(
                    irregular or f"the slope of the value at step {step + 1} has no finite bound"
                )
            direct[index] += weight
            carried[index] += weight * carry
            slope = math.inf if irregular else stretch.cost + times(stretch.kernel, carry)
            span = stretch.cost_range + times(beta, span)
    ends = 2 * beta**horizon.steps * (horizon.steps if rough else 1)
    return Weights(stretches, direct, carried, times(ends, last))


def _by_span(model: Model, span: float) -> float:
    """The slope that a value of this span can have."""
    if any(state.continuous for state in model.state):
        return math.inf
    gaps = (
        s.weight * (np.diff(Axis.of_variable(s).low).min(initial=np.inf) if s.values else 1)
        for s in model.state
    )
    return span / float(min(gaps)) if math.isfinite(span) else math.inf


def cost_range(model: Model) -> float:
    if (expression := cost_expression(model)) is None:
        column = logged_cost(model) if isinstance(model, Transitions) else None
        return column.max - column.min if column else math.inf
    return _range(expression, model)


def _range(expression: Expression, model: Model) -> float:
    variables = [*model.state, *model.action, *(model.noise if isinstance(model, Dynamics) else ())]
    low, high = enclose(expression, {v.name: Interval(*map(np.array, v.span)) for v in variables})
    return float(np.nan_to_num(high - low, nan=np.inf, posinf=np.inf))
