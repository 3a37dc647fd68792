"""What each kind of model is built from, beside its declarations and its data."""

from dataclasses import dataclass

from wmdp_engine.trusted.criteria import Criterion
from wmdp_engine.trusted.documents import objective
from wmdp_engine.trusted.documents.recipe import Budget, Recipe


class Limits:
    """Told each size before it is allocated, and free to raise.

    A verifier has no limits, so that lowering them cannot fail a certificate that was issued.
    """

    def finite_pairs(self, states: int, actions: int) -> None:
        """Of a finite model."""

    def pairwise_states(self, states: int) -> None:
        """Of a metric that needs all distances between states."""

    def outcomes(self, cells: int, actions: int, bins: int, own_bins: int) -> None:
        """`own_bins` adds up, over the equations and the cost, the bins that each one reads."""


@dataclass(frozen=True)
class Context:
    objective: objective.Criterion
    """As the problem states it, with its `reach` and `avoid`."""
    recipe: Recipe
    budget: Budget
    limits: Limits
    error_after_saturation: bool
    """Whether `model_error` is measured from the saturated `next`. In format 1 it was not."""

    @property
    def criterion(self) -> Criterion:
        return self.objective.meaning
