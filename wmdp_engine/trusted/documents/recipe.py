"""Every choice that goes into an abstraction, so that it can be rebuilt with none."""

import math
from typing import Annotated

from pydantic import Field

from wmdp_engine.trusted.documents.parts import Number, Positive, Strict, Whole
from wmdp_engine.trusted.errors import ProblemError


class Recipe(Strict):
    edges: dict[str, list[Number]] = {}
    """The cell edges of each continuous state variable."""
    ranks: dict[str, list[Whole]] = {}
    """For noise with a band of order statistics: which, counted from 1."""
    bins: dict[str, Annotated[int, Field(ge=1, le=10**5)]] = {}
    """For noise on fixed bins: how many."""
    cuts: dict[str, list[Number]] = {}
    """For noise with a known law: where its distribution function is read."""
    ridge: dict[str, Positive] = {}
    """λ, for each equation with unknowns."""
    shares: dict[str, Positive] = {}
    """The probability of error that each statistical statement spends."""


class Budget:
    """Hands out each of a recipe's shares of α once."""

    def __init__(self, recipe: Recipe, alpha: float) -> None:
        if (total := math.fsum(recipe.shares.values())) > alpha:
            raise ProblemError(
                f"the recipe spends α = {total:.6g}, but the confidence allows {alpha:.6g}"
            )
        self._unspent = dict(recipe.shares)

    def spend(self, statement: str) -> float:
        if statement not in self._unspent:
            raise ProblemError(f"the recipe has no share of α left for {statement}")
        return self._unspent.pop(statement)
