"""Searching and checking a model whose cells are settled."""

import numpy as np

from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import Stated
from wmdp_engine.search.horizon import search_horizon
from wmdp_engine.search.witness import search
from wmdp_engine.trusted.bounds.horizon.check import policy_values
from wmdp_engine.trusted.bounds.kinds import check_any
from wmdp_engine.trusted.documents.recipe import Recipe
from wmdp_engine.trusted.models.abstraction import Bracketed
from wmdp_engine.trusted.models.staged import Staged


def solve_cells(recipe: Recipe, model: Bracketed) -> Solved:
    witness, estimate, learned_estimate, warnings = search(model)
    claims = Stated.of(model, witness, check_any(model, witness))
    return Solved(recipe, witness, claims, estimate, learned_estimate, warnings)


def solve_staged(recipe: Recipe, model: Staged[Bracketed]) -> Solved:
    witness, estimate, learned_estimate = search_horizon(model)
    found = check_any(model, witness)
    if estimate is None or learned_estimate is None:
        estimate = np.mean(
            policy_values(model) if model.supplied else (found.lower, found.upper), axis=0
        )
        learned_estimate = np.mean(found.learned, axis=0) if found.learned else estimate
    return Solved(recipe, witness, Stated.of(model, witness, found), estimate, learned_estimate, [])
