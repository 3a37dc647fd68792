"""How often the certified policy takes `next` beyond a range that has no `outside`."""

from collections.abc import Iterator, Mapping

import numpy as np

from wmdp_engine.choosing.acting import actor
from wmdp_engine.choosing.simulation import simulate
from wmdp_engine.explain.stated import Stated
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.expressions import Interval, enclose
from wmdp_engine.trusted.models.build import fits_in
from wmdp_engine.trusted.models.dynamics.build import DynamicsAbstraction
from wmdp_engine.trusted.models.pairs import next_expressions
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.plain import PlainPlant
from wmdp_engine.trusted.models.staged import model_varies

WARNED_FROM = 0.005


def overflows_of(problem: Problem, claims: Stated) -> dict[str, float]:
    """The share of the steps, for each state that may go beyond its range."""
    model, built, policy = problem.model, claims.model.one_step, claims.found.policy
    built = built.plant if isinstance(built, PlainPlant) else built
    if not (isinstance(model, Dynamics) and isinstance(built, Plant | DynamicsAbstraction)):
        return {}
    variables = *model.state, *model.action, *model.noise, *model.unknowns
    spans = {variable.name: Interval(*map(np.array, variable.span)) for variable in variables}
    unspoken = [
        state
        for state, expression in zip(model.state, next_expressions(model).values(), strict=True)
        for low, high in [enclose(expression, spans)]
        if state.outside is None
        and (model_varies(problem) or not (state.span[0] <= low and high <= state.span[1]))
    ]
    if not unspoken:
        return {}
    noise = built.system.noise if isinstance(built, Plant) else built.backups.noise
    runs = simulate(claims.model, model, noise, fits_in(built), actor(model, policy))
    return {state.name: float(runs.weights @ runs.beyond[state.name]) for state in unspoken}


def overflow_warnings(overflows: Mapping[str, float]) -> Iterator[str]:
    for name, chance in overflows.items():
        if chance >= WARNED_FROM:
            yield (
                f"under this policy the next '{name}' goes beyond its range in about "
                f"{chance:.1%} of steps, and the bounds are for a plant that stops it there; "
                'widen the range or, if it does saturate, give the state "outside": "saturate"'
            )
