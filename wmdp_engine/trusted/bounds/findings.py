"""What a check finds. All bounds hold on one event, so taking the best costs no confidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.formulas import unavailable
from wmdp_engine.trusted.criteria import Endless, Probability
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
        value_range: Interval | None = None,
    ) -> Self:
        """It adds `trivial`, from the range of every policy's value.

        That is the criterion's own, unless one is given for each cell. Away from the start states
        a bound may be infinite.
        """
        cheapest, dearest = cost_range
        if model.stops:
            cheapest, dearest = min(cheapest, 0.0), max(dearest, 0.0)
        if value_range is None and (ends := model.criterion.value_range(cheapest, dearest)):
            value_range = Interval(*(np.full(model.grid.size, end) for end in ends))
        (lower, upper), trivial = values, unavailable("trivial", "total cost has no range")
        loss = np.full(model.grid.size, np.inf)
        if value_range is not None:
            loss = value_range.hi - value_range.lo
            # The ends of a probability are exact.
            if not isinstance(model.criterion, Probability):
                value_range = Interval(*map(shifted, value_range, (0.0, 0.0), Side))
                loss = up(value_range.hi - value_range.lo)
            if isinstance(model.criterion, Endless):
                loss[:] = up((dearest - cheapest) * model.criterion.horizon)
            terms = {"cost_range": dearest - cheapest}
            trivial = Bound(method="trivial", loss_bound=model.headline(loss), terms=dict(terms))
            lower, upper = np.maximum(lower, value_range.lo), np.minimum(upper, value_range.hi)
        offered = [bound.loss_bound for bound in formulas if bound.loss_bound is not None]
        loss, bounds = np.minimum(loss, np.min(offered, initial=np.inf)), []
        for method, found in by_state.items():
            if isinstance(found, Unavailable):
                bounds.append(unavailable(method, found.reason))
                continue
            found = np.clip(found, 0.0, 1.0 if isinstance(model.criterion, Probability) else np.inf)
            loss = np.minimum(loss, found)
            if not np.isfinite(found[model.start_cells]).all():
                raise WitnessError("the witness gives no finite bound")
            bounds.append(Bound(method=method, loss_bound=model.headline(found)))
        # numpy's `maximum` and `minimum` keep a NaN, so any that arose ends up here.
        for each in (lower, upper, loss, least_loss):
            if np.isnan(each).any() or not np.isfinite(each[model.start_cells]).all():
                raise WitnessError("the witness gives no finite bound")
        return cls(policy, lower, upper, loss, least_loss, [*bounds, *formulas, trivial], learned)
