"""Solving the problem with its limits priced in, for the bound on the loss or for infeasibility."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wmdp_engine.explain.stated import Stated
from wmdp_engine.measuring.gauges import draft_of, priced
from wmdp_engine.measuring.on_plants import OnPlant
from wmdp_engine.measuring.policies import Policies
from wmdp_engine.packing import witness_arrays
from wmdp_engine.solving import solve, solve_staged
from wmdp_engine.solving.plants import on_grid
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.limits import (
    Means,
    Relaxed,
    proves_infeasible,
    under_limits,
    weights_of,
)
from wmdp_engine.trusted.documents.archive import Exhibit
from wmdp_engine.trusted.documents.recipe import Pricing
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.models.staged import Staged

# Each relaxation that is kept must be checked, so it must cut the bound to this share.
WORTH_KEEPING = 0.99


class Relaxation(NamedTuple):
    relaxed: Relaxed
    exhibit: Exhibit


def relaxation(case: Case, family: Policies, multipliers: Vector, own: bool = True) -> Relaxation:
    named = family.named(multipliers)
    model, plant = priced(case, weights_of(case.problem.measures, named), own, family.posts)
    if isinstance(family, OnPlant) and family.posts:
        solved = on_grid(draft_of(model, family.draft if own else None), family.posts.effort)
    elif isinstance(model, Staged):
        solved = solve_staged(case.recipe, model)
    else:
        assert isinstance(model, Abstraction)
        solved = solve(case.problem, case.tables, case.recipe, model)
    exhibit = Exhibit(Pricing(multipliers=named, plant=plant), witness_arrays(solved.witness))
    return Relaxation(Relaxed(named, solved.claims.found), exhibit)


def refutation(family: Policies, multipliers: Vector) -> Exhibit | None:
    """The proof that no policy meets the limits, if these multipliers give one."""
    if not multipliers.any():
        return None
    relaxed, exhibit = relaxation(family.case, family, multipliers / multipliers.max(), own=False)
    proved = proves_infeasible(family.model, family.case.problem.measures, relaxed)
    return exhibit if proved else None


def tightest(
    case: Case, family: Policies, free: Stated, means: Means, multipliers: Vector, tries: int
) -> list[Relaxation]:
    """The policy's multipliers answer the worst law, and the bound's the best: so scale them."""
    model, measures = free.model, case.problem.measures
    unbounded = replace(free.found, loss=np.full(model.grid.size, np.inf))

    def loss(some: Sequence[Relaxation], alone: bool = False) -> float:
        found, relaxed = unbounded if alone else free.found, [each.relaxed for each in some]
        return model.headline(under_limits(model, measures, means, found, relaxed, None).loss)

    tried = {0.0: relaxation(case, family, multipliers)}
    centre, step = 0.0, -1.0
    while len(tried) < tries and loss([tried[centre]]) > 1e-7 * free.optimum_sizes[1]:
        if centre + step in tried:
            step = -step if centre - step not in tried else step / 2
            continue
        tried[centre + step] = relaxation(case, family, multipliers * math.exp2(centre + step))
        centre = min(tried, key=lambda power: loss([tried[power]], alone=True))
    kept: list[Relaxation] = []
    while loss([*kept, best := min(tried.values(), key=lambda each: loss([*kept, each]))]) < (
        WORTH_KEEPING * loss(kept)
    ):
        kept.append(best)
    return kept
