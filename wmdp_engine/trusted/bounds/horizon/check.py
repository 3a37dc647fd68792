"""The check of a horizon on cells: every bound is backed up once for each step.

J^π − J* is also π's expected sum of its disadvantages Q*(x, π) − J*(x). The bracket bounds each,
and gives exactly 0 where π has no plausible rival.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.bracket import unless_ended
from wmdp_engine.trusted.bounds.check import require_allowed
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.bounds.horizon.backward import Backed, Ranges, backward, joined
from wmdp_engine.trusted.bounds.horizon.formulas import Sums
from wmdp_engine.trusted.bounds.horizon.paired import CouplesWitness, Racing
from wmdp_engine.trusted.bounds.paired import TOO_MANY_COUPLES, not_ruled_out
from wmdp_engine.trusted.bounds.race import Race
from wmdp_engine.trusted.bounds.witness import Arrays, Parts
from wmdp_engine.trusted.documents.certificate import Method
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed, Supplied
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.rounding import Side, down, up


@dataclass
class HorizonWitness(Arrays):
    """`policy` has an action for each step and cell."""

    PARTS: ClassVar[Parts] = {
        "paired": (CouplesWitness, ("pairs",)),
        "rival": (CouplesWitness, ("rival_pairs",)),
    }

    paired: CouplesWitness | None = None
    rival: CouplesWitness | None = None
    """The learned policy against a supplied one."""


def check_horizon(model: Staged[Bracketed], witness: HorizonWitness) -> Findings:
    """Raises a WitnessError if the witness proves nothing."""
    if witness.policy.shape != (model.grid.size,):
        raise WitnessError("the policy needs a whole number for each step and cell")
    learned = witness.policy.reshape(model.criterion.steps, -1)
    found = _Steps(model, witness, learned).back_up()
    lower, upper, least = (joined(found.kept[name]) for name in ("lower", "upper", "least"))
    by_state: dict[Method, Vector | Unavailable] = {}
    if exact := _in_reference(model, learned):
        by_state["exact"] = exact.loss
        lower, upper = np.maximum(lower, exact.lower), np.minimum(upper, exact.upper)
        least = np.maximum(least, exact.least_loss)
    by_state["paired"] = found.unpaired or joined(found.kept["paired"])
    by_state["bracket"] = joined(found.kept["bracket"])
    return Findings.of(
        model,
        _exported(model, found.kept["table"][::-1]),
        found.ranges.costs,
        by_state,
        found.sums.bounds(),
        Interval(lower, upper),
        least,
        (lower, joined(found.kept["learned"])) if model.supplied else None,
        found.ranges.by_cell(),
    )


def policy_values(model: Staged[Bracketed]) -> Interval:
    """Both ends of the supplied policy's own cost, at each step and cell."""
    supplied = model.supplied
    assert supplied is not None
    sides = [backward(model, side, lambda step: supplied(step).mask) for side in Side]
    lows, highs = zip(
        *((low.values, high.values) for low, high in zip(*sides, strict=True)), strict=True
    )
    return Interval(joined(list(lows)), joined(list(highs)))


def certified_at(model: Staged[Bracketed], learned: Indices) -> Callable[[int], Supplied]:
    def own(step: int) -> Supplied:
        return Supplied(model.at(step).chosen(learned[step]), learned[step])

    return model.supplied or own


class _Steps:
    """One pass from the last step to the first, so that each step's model is built once."""

    def __init__(self, model: Staged[Bracketed], witness: HorizonWitness, learned: Indices) -> None:
        self.model, self.learned, cells = model, learned, model.first.grid.size
        self.kept: dict[str, list[Vector]] = defaultdict(list)
        self.ranges, self.sums = Ranges(model), Sums(model.final, model.criterion.beta)
        self.racing, self.rival = (
            each and Racing(each, cells) for each in (witness.paired, witness.rival)
        )
        self.unpaired: Unavailable | None = None
        self._loss = np.zeros(cells)

    def back_up(self) -> "_Steps":
        model, certified = self.model, certified_at(self.model, self.learned)
        lows = backward(model, Side.LOWER, lambda step: model.at(step).allowed_somewhere)
        highs = backward(model, Side.UPPER, lambda step: certified(step).mask)
        floors = backward(model, Side.LOWER, lambda step: certified(step).mask)
        bests = backward(model, Side.UPPER, lambda step: model.at(step).chosen(self.learned[step]))
        for step in reversed(range(model.criterion.steps)):
            built = model.at(step)
            require_allowed(built, self.learned[step])
            (mask, table), low, high = certified(step), next(lows), next(highs)
            self.ranges.add(*built.cost_range, built.stops)
            regularity = built.regularity if isinstance(built, Abstraction) else _NO_NOMINAL
            self.sums.back_up(regularity, built.stops, mask)
            self._keep(lower=low.values, upper=high.values, table=table)
            self._keep(bracket=self._bracket(built, mask, low, high))
            self._pair(step, table, low, high)
            if model.supplied:
                self._compare(step, mask, next(floors), next(bests))
            else:
                self._keep(least=np.zeros(table.size))
        return self

    def _keep(self, **arrays: Vector) -> None:
        for name, array in arrays.items():
            self.kept[name].append(array)

    def _bracket(self, built: Bracketed, mask: Mask, low: Backed, high: Backed) -> Vector:
        loss = up(np.maximum(high.going_on - low.going_on, 0.0))
        # On many cells the disadvantages are as wide as the bracket, and not worth a backup.
        if isinstance(built, Abstraction) and not built.certain:
            others = np.where(mask & (mask.sum(axis=1) == 1)[:, None], np.inf, low.q)
            disadvantage = np.maximum(high.q.max(axis=1) - others.min(axis=1), 0.0)
            later = np.zeros(mask.shape)
            if self._loss.any():
                later[mask] = built.motion().q(self._loss, Side.UPPER, np.flatnonzero(mask))
            beta = self.model.criterion.beta
            loss = np.minimum(loss, up(disadvantage + beta * later.max(axis=1)))
        self._loss = unless_ended(loss, built.stops)
        return self._loss

    def _pair(self, step: int, table: Indices, low: Backed, high: Backed) -> None:
        built = self.model.at(step)
        if self.unpaired:
            return
        if isinstance(coupling := built.coupling(), Unavailable):
            self.unpaired = coupling
        elif not self.racing:
            self.unpaired = Unavailable(TOO_MANY_COUPLES)
        else:
            race = Race(coupling, table, not_ruled_out(built, low.q, high.values))
            later = high.later, low.later
            self._keep(paired=self.racing.back_up(step, race, later, built.stops))

    def _compare(self, step: int, supplied: Mask, floor: Backed, best: Backed) -> None:
        """The optimum costs no more than the learned policy, which gives a least loss."""
        built, least = self.model.at(step), down(np.maximum(floor.values - best.values, 0.0))
        if self.rival and not self.unpaired:
            coupling = built.coupling()
            assert not isinstance(coupling, Unavailable)
            race, later = Race(coupling, self.learned[step], supplied), (best.later, floor.later)
            least = np.maximum(least, -self.rival.back_up(step, race, later, built.stops))
        self._keep(least=least, learned=best.values)


_NO_NOMINAL = Unavailable("on this many cells the formulas cost far more than they can give")


def _in_reference(model: Staged[Bracketed], learned: Indices) -> Findings | None:
    """The certified policy in the true model, beside that model's own optimal policy."""
    if not (isinstance(model.first, Abstraction) and (truth := model.first.reference())):
        return None
    true = replace(model, first=truth, at=lambda _: truth, supplied=certified_at(model, learned))
    optimal = backward(true, Side.LOWER, lambda _: truth.allowed_somewhere)
    policy = joined([each.q.argmin(axis=1) for each in optimal])
    return check_horizon(true, HorizonWitness(policy))


def _exported(model: Staged[Bracketed], tables: list[Indices]) -> Policy:
    if isinstance(model.first, Abstraction):
        return model.grid.policy(model.actions, np.concatenate(tables))
    return model.exported([model.at(step).exported(table) for step, table in enumerate(tables)])
