"""Known equations with learned noise.

The cost and the next state are enclosed over every cell, action and bin of noise. A backup takes
the extreme of v over the cells that an image touches, and then the extreme expectation over the
set of noise laws.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmdp_engine.trusted.arrays import Columns, Mask
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import StateVariable
from wmdp_engine.trusted.documents.samples import NEXT, Samples
from wmdp_engine.trusted.errors import ProblemError, Unavailable
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Abstraction, Coupling, Motion
from wmdp_engine.trusted.models.context import Context
from wmdp_engine.trusted.models.dynamics.coupling import couple
from wmdp_engine.trusted.models.dynamics.equations import Equations, enclosed
from wmdp_engine.trusted.models.dynamics.influence import require_series_fit
from wmdp_engine.trusted.models.dynamics.nominal import nominal_model
from wmdp_engine.trusted.models.dynamics.outcomes import Outcomes
from wmdp_engine.trusted.models.dynamics.regression import Fit, fit_log
from wmdp_engine.trusted.models.dynamics.regularity import regularity_of
from wmdp_engine.trusted.models.pairs import Pairs
from wmdp_engine.trusted.noise.whole import Noise
from wmdp_engine.trusted.space.boxes import Boxes
from wmdp_engine.trusted.space.grid import Grid


@dataclass(frozen=True, kw_only=True)
class DynamicsAbstraction(Abstraction):
    backups: Outcomes
    equations: Equations
    boxes: Boxes

    def motion(self) -> Motion:
        return self.backups.motion()

    def coupling(self) -> Coupling | Unavailable:
        return self._coupling

    @cached_property
    def _coupling(self) -> Coupling | Unavailable:
        if self.boxes.grid_shape != self.grid.shape:
            return Unavailable("it needs a state that cannot leave a range that stops")
        resolution = self.equations.context.recipe.resolution
        return couple(self.equations.model, self.boxes, self.backups, resolution)


def is_log(model: Dynamics, samples: Samples) -> bool:
    """Whether the data are transitions, and not draws of the noise."""
    return any(NEXT + state.name in samples.columns for state in model.state)


def learned(
    model: Dynamics, grid: Grid, samples: Samples, context: Context
) -> tuple[Noise, dict[str, Fit]]:
    """All that is statistical. It reads the grid's discrete axes alone."""
    recipe, budget = context.recipe, context.budget
    require_series_fit(model, recipe.calendar)
    fits = fit_log(model, samples, recipe, budget) if is_log(model, samples) else {}
    for state in (state for state in model.state if state.name in fits):
        error = model.model_errors[state.name] * context.error_after_saturation
        if state.outside == "wrap":
            raise ProblemError(
                f"'{state.name}' wraps, which hides its noise; its equation cannot be fitted"
            )
        if may_be_saturated(state, samples.columns, error).any():
            raise ProblemError(f"the log may have saturated in '{state.name}'")
    return Noise.learn(
        model, grid, samples, noise_draws(model, samples, fits), recipe, budget
    ), fits


def needs_posts(model: Dynamics) -> bool:
    """Whether only `plants` can bound the model."""
    return any(a.ranged for a in model.action) or any(s.outside == "wrap" for s in model.state)


def build_dynamics(model: Dynamics, samples: Samples, context: Context) -> DynamicsAbstraction:
    if needs_posts(model):
        raise ProblemError("a range of actions, or a state that wraps, needs the recipe of a plant")
    recipe = context.recipe
    pairs = Pairs.of(model, recipe.edges, context.objective)
    noise, fits = learned(model, pairs.grid, samples, context)
    equations = Equations.of(model, pairs, fits, context)
    own_bins = sum(
        math.prod(block.size for block in noise.blocks if block.bins.keys() & expression.names)
        for expression in (equations.cost, *equations.next.values())
    )
    context.limits.outcomes(*pairs.shape, math.prod(noise.shape), own_bins)
    boxes, outcomes = enclosed(equations, noise)
    nominal, rounding = nominal_model(equations, noise)
    return DynamicsAbstraction(
        criterion=context.criterion,
        grid=pairs.grid,
        actions=pairs.actions,
        backups=outcomes,
        allowed_everywhere=pairs.everywhere,
        allowed_somewhere=pairs.somewhere,
        stops=pairs.stops,
        cost_range=pairs.cost_range(outcomes.cost_low.min(axis=0), outcomes.cost_high.max(axis=0)),
        maximise=model.reward is not None,
        nominal=nominal,
        regularity=regularity_of(model, pairs, noise, fits, nominal, rounding, recipe.resolution),
        equations=equations,
        boxes=boxes,
    )


def may_be_saturated(state: StateVariable, log: Columns, error: float) -> Mask:
    """The rows that end within `error` of the range's end, and so may not show their noise.

    A state that stops does not saturate. But if a continuous one is logged right on an end, and
    never beyond it, the log was probably clipped.
    """
    (low, high), arrived = state.span, log[NEXT + state.name]
    if state.outside == "stop":
        clipped = np.intersect1d([low, high], [arrived.min(), arrived.max()])
        return np.isin(arrived, clipped) & state.continuous
    return np.asarray((arrived - low <= error) | (high - arrived <= error))


def noise_draws(model: Dynamics, samples: Samples, fits: Mapping[str, Fit]) -> dict[str, Interval]:
    """Each sampled variable's column or, in a log, what its equation leaves over."""
    fitted = {fit.equation.noise.name: fit for fit in fits.values() if fit.equation.noise}
    draws = {}
    for variable in model.sampled_noise:
        if variable.name not in fitted:
            recorded = samples.columns[variable.name]
            hidden = samples.columns[variable.censored] != 0 if variable.censored else False
            draws[variable.name] = Interval(recorded, np.where(hidden, variable.span[1], recorded))
            continue
        if variable.censored:
            raise ProblemError(
                f"model.noise: '{variable.name}' is `censored`, so the data need its own column"
            )
        low, high = fitted[variable.name].noise_values
        if variable.integer:
            low, high = np.minimum(np.ceil(low), np.floor(high)), np.floor(high)
        draws[variable.name] = Interval(np.clip(low, *variable.span), np.clip(high, *variable.span))
    return draws
