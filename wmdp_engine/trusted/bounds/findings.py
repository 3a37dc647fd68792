"""What a check finds. All bounds hold on one event, so taking the best costs no confidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.formulas import unavailable
from wmdp_engine.trusted.criteria import Endless
from wmdp_engine.trusted.documents.certificate import Bound, Method
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.rounding import Side, shifted, up


@dataclass(frozen=True)
class Findings:
    """In the sign of costs. The vectors have an entry for each cell."""

    policy: Policy
    """The certified policy."""
    lower: Vector
    """At most the optimum."""
    upper: Vector
    """At least the certified policy's cost."""
    loss: Vector
    least_loss: Vector
    bounds: list[Bound]
    """Over the start states."""
    learned: tuple[Vector, Vector] | None = None
    """Beside a supplied policy, the same two ends for the learned one."""

    @classmethod
    def of(
        cls,
        model: Frame,
        policy: Policy,
        cost_range: tuple[float, float],
        by_state: Mapping[Method, Vector | Unavailable],
        formulas: list[Bound],
        values: Interval,
        least_loss: Vector,
        learned: tuple[Vector, Vector] | None,
    ) -> Self:
        """It adds `trivial`: every policy's value lies in the range of one step's cost, times h."""
        (lower, upper), trivial = values, unavailable("trivial", "total cost has no range")
        if isinstance(model.criterion, Endless):
            (cheapest, dearest), horizon = cost_range, model.criterion.horizon
            width = dearest - cheapest
            trivial = Bound(
                method="trivial", loss_bound=up(width * horizon), terms={"cost_range": width}
            )
            lower = np.maximum(lower, shifted(cheapest * horizon, 0.0, Side.LOWER))
            upper = np.minimum(upper, shifted(dearest * horizon, 0.0, Side.UPPER))
        offered = [
            bound.loss_bound for bound in (*formulas, trivial) if bound.loss_bound is not None
        ]
        loss, bounds = np.full(model.grid.size, np.min(offered, initial=np.inf)), []
        for method, found in by_state.items():
            if isinstance(found, Unavailable):
                bounds.append(unavailable(method, found.reason))
                continue
            found = np.maximum(found, 0.0)
            loss = np.minimum(loss, found)
            bounds.append(Bound(method=method, loss_bound=float(found[model.start_cells].max())))
        # numpy's `maximum` and `minimum` keep a NaN, so any that arose ends up here.
        if not np.isfinite([lower, upper, loss, least_loss]).all():
            raise WitnessError("the witness gives no finite bound")
        return cls(policy, lower, upper, loss, least_loss, [*bounds, *formulas, trivial], learned)
