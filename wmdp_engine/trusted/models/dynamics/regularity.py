"""The terms of the Wasserstein formulas for known equations.

    e = K_c·δ + K_cw·W_n        D = (K_T + 1)·δ + K_w·W_n + model error

A state is within δ of its cell's centre, which moves the cost by K_c·δ and the image by K_T·δ; the
image is then within δ of its own cell's centre. Coupling the noise with its atoms adds the W_n.
A cell has no width in a discrete variable, so the constants beside δ are the continuous ones.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.recipe import Resolution
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.models.abstraction import SPLIT_CELLS, VARYING_ACTIONS, Regularity
from wmdp_engine.trusted.models.dynamics.regression import Fit
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.models.lipschitz import constants_of, in_metric
from wmdp_engine.trusted.models.pairs import Pairs, cost_expression, next_expressions
from wmdp_engine.trusted.models.stops import VALUES_JUMP
from wmdp_engine.trusted.noise.whole import Noise
from wmdp_engine.trusted.rounding import times
from wmdp_engine.trusted.space.metric import GridMetric


class Rounding(NamedTuple):
    """How far the nominal model is from the equations at the cells' centres."""

    cost: float
    kernel: float
    model_error: float


@dataclass(frozen=True)
class Slopes:
    """The Lipschitz constants of the cost and of the next state, in each state and noise."""

    cost: dict[str, float]
    kernel: dict[str, float]

    @classmethod
    def of(cls, model: Dynamics, fits: Mapping[str, Fit], resolution: Resolution) -> Self:
        variables = [*model.state, *model.action, *model.noise]
        targets = [variable.name for variable in (*model.state, *model.noise)]
        cost, kernel = cost_expression(model), dict.fromkeys(targets, 0.0)
        assert cost is not None
        for state, expression in zip(model.state, next_expressions(model).values(), strict=True):
            box = {variable.name: variable.span for variable in model.unknowns}
            for name, ends in (fits[state.name].intervals if state.name in fits else {}).items():
                low, high = max(box[name][0], ends[0]), min(box[name][1], ends[1])
                box[name] = (low, high) if low <= high else box[name]
            for name, constant in constants_of(
                expression, variables, targets, resolution, box
            ).items():
                kernel[name] += state.weight * constant
        return cls(constants_of(cost, variables, targets, resolution), kernel)


def why_irregular(model: Dynamics, same_actions: bool) -> str | None:
    if not same_actions:
        return VARYING_ACTIONS
    if any(variable.given for variable in model.noise):
        return "the noise is `given` a state"
    if any(variable.drift is not None for variable in model.noise):
        return "a law that may `drift` may vary from state to state in any way"
    if any(model.model_errors.values()):
        return "a `model_error` may vary from state to state in any way"
    return None


def regularity_of(
    model: Dynamics,
    pairs: Pairs,
    noise: Noise,
    fits: Mapping[str, Fit],
    nominal: FiniteModel,
    rounding: Rounding,
    resolution: Resolution,
) -> Regularity | Unavailable:
    if pairs.stops:
        return VALUES_JUMP
    if (pairs.everywhere != pairs.somewhere).any():
        return Unavailable(SPLIT_CELLS)
    slopes, width = Slopes.of(model, fits, resolution), pairs.grid.cell_diameter
    distances = {name: w for block in noise.blocks for name, w in block.distances.items()}
    continuous = [state for state in model.state if state.continuous]
    for what, constants in (("cost", slopes.cost), ("next state", slopes.kernel)):
        for name in (*(state.name for state in continuous), *distances):
            if math.isinf(constants[name]):
                return Unavailable(f"the {what} can jump, or has no bounded slope, in '{name}'")
            if math.isinf(times(constants[name], distances.get(name, 0.0))):
                return Unavailable(
                    f"noise '{name}' is unbounded; give it a range or, if it is independent of "
                    "the rest, a `tail`"
                )
    grid_cost = in_metric(slopes.cost, continuous) * width
    grid_distance = (in_metric(slopes.kernel, continuous) + 1) * width
    noise_cost, noise_distance = (
        sum(times(constants[name], distance) for name, distance in distances.items())
        for constants in (slopes.cost, slopes.kernel)
    )
    return Regularity(
        nominal=nominal,
        metric=GridMetric(pairs.grid),
        cost_error=grid_cost + noise_cost + rounding.cost,
        kernel_distance=grid_distance + noise_distance + rounding.kernel + rounding.model_error,
        cost_constant=in_metric(slopes.cost, model.state),
        kernel_constant=in_metric(slopes.kernel, model.state),
        irregular=why_irregular(model, bool((pairs.everywhere == pairs.everywhere[0]).all())),
        terms={
            "cell_diameter": width,
            "grid_cost_error": grid_cost,
            "grid_distance": grid_distance,
            "model_error": rounding.model_error,
            **{f"noise_distance[{name}]": distance for name, distance in distances.items()},
            **{f"noise_constant[{name}]": slopes.kernel[name] for name in distances},
            **{f"cost_noise_constant[{name}]": slopes.cost[name] for name in distances},
        },
    )
