"""`regular` and `measured` over a horizon, where their series are finite sums.

v̂_t is the learned model's optimal value, found here by going backward, and L̂_t its slope. The true
optimum has slope L_t ≤ K_c + β·K_T·L_{t+1}, so no contraction is needed. With e and D as in
`bounds.formulas`, and g what π gives up against v̂ in the learned model, each step adds

    to the error of v̂            e + β·min(L, L̂)·D
    to that of π's value         e + g + β·L̂·D

and `measured` is the sum of the two. `regular` has L for both, while L̂ ≤ L. Otherwise it adds up
π's disadvantages, each of which is at most g and twice the error of v̂ at that step.
"""

import math

from wmdp_engine.trusted.arrays import Mask
from wmdp_engine.trusted.bounds.formulas import formula_bound, neither, nominal_backup, unavailable
from wmdp_engine.trusted.documents.certificate import Bound
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.models.abstraction import Regularity, Stops
from wmdp_engine.trusted.models.final import Final
from wmdp_engine.trusted.rounding import largest, times, up


class Sums:
    """At the earliest step that has been backed up so far."""

    def __init__(self, final: Final, beta: float) -> None:
        self._beta, self._values, self._slope = beta, final.costs.hi, final.constant
        self._exact = bool((final.costs.lo == final.costs.hi).all())
        error = up(float((final.costs.hi - final.costs.lo).max()))
        self._optimum = self._policy = self._by_slope = error
        self._gaps, self._disadvantages, self._flatter = 0.0, 2 * error, True
        self._worst = {"measured": 0.0, "regular": 0.0}
        self._terms: dict[str, float] = {}
        self._reason: str | None = None
        self._irregular: str | None = None

    def back_up(
        self, regularity: Regularity | Unavailable, stops: Stops | None, certified: Mask
    ) -> None:
        if isinstance(regularity, Unavailable):
            self._reason = regularity.reason
        elif stops:
            self._reason = "the value jumps where a run stops"
        if self._reason or isinstance(regularity, Unavailable):
            return
        beta, distance = self._beta, regularity.kernel_distance
        measured = largest([regularity.metric.lipschitz(self._values)]) if distance else 0.0
        # A final cost that is known at every state has exactly its measured slope. One that steps
        # from cell to cell is within L̂·δ/2 of such a cost, and this step's D has δ/2 to spare.
        if distance and self._exact and not self._terms:
            self._slope = min(self._slope, measured)
        slope = self._slope if distance else 0.0
        best, chosen, lost = nominal_backup(regularity.nominal, beta, self._values, certified)
        gap, error = up(float((chosen - best).max())), regularity.cost_error + lost
        self._values = best

        def added(before: float, constant: float) -> float:
            return up(error + times(beta, before + times(constant, distance)))

        self._optimum = added(self._optimum, min(slope, measured))
        self._policy = added(self._policy, measured) + gap
        self._by_slope = added(self._by_slope, slope)
        self._gaps = up(gap + beta * self._gaps)
        self._disadvantages = up(2 * self._by_slope + gap + times(beta, self._disadvantages))
        self._flatter &= measured <= slope
        regular = 2 * self._by_slope + self._gaps if self._flatter else self._disadvantages
        for method, loss in (("measured", self._optimum + self._policy), ("regular", regular)):
            self._worst[method] = largest([self._worst[method], up(loss)])
        carried = times(times(beta, regularity.kernel_constant), self._slope)
        self._slope = math.inf if regularity.irregular else up(regularity.cost_constant + carried)
        self._irregular = self._irregular or regularity.irregular
        self._terms = regularity.terms | {
            "cost_error": regularity.cost_error,
            "kernel_distance": distance,
            "value_error": self._optimum,
        }

    def bounds(self) -> list[Bound]:
        """Each holds from every step on."""
        if self._reason:
            return neither(self._reason)
        measured = formula_bound("measured", self._worst["measured"], self._terms)
        if math.isinf(self._worst["regular"]):
            why = "no finite Lipschitz constant of the costs and the kernel could be proved"
            return [measured, unavailable("regular", self._irregular or why)]
        return [measured, formula_bound("regular", self._worst["regular"], self._terms)]
