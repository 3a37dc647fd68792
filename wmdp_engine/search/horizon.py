"""Proposing a policy for each step of a horizon on cells, and the couples of `paired`."""

from typing import NamedTuple

import numpy as np

from wmdp_engine.search.couples import couples_by_step
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.bracket import backed_up
from wmdp_engine.trusted.bounds.horizon.backward import backward, ended, joined, within_range
from wmdp_engine.trusted.bounds.horizon.check import HorizonWitness, certified_at
from wmdp_engine.trusted.bounds.paired import not_ruled_out
from wmdp_engine.trusted.bounds.race import Race
from wmdp_engine.trusted.criteria import Probability
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed
from wmdp_engine.trusted.models.finite.build import IntervalAbstraction
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.rounding import Side

# Among equal chances of a goal, this much discounting prefers the one that gets there sooner.
HASTE = 1e-9
# Among equal guarantees, the learned model decides.
TIE_BREAK = 1e-12
# Steps × outcomes of the couplings that may be held at once.
MOST_COUPLED = 10**8


class HorizonProposal(NamedTuple):
    witness: HorizonWitness
    estimate: Vector | None
    """The certified policy's cost in the learned model, if there is one."""
    learned_estimate: Vector | None


def search_horizon(model: Staged[Bracketed]) -> HorizonProposal:
    learned, best, own = learned_policy(model)
    witness = HorizonWitness(learned.ravel())
    _add_couples(model, witness, learned)
    return HorizonProposal(witness, own, best)


def learned_policy(model: Staged[Bracketed]) -> tuple[Indices, Vector | None, Vector | None]:
    """The learned model's optimum or, for a log, intervals or plain cells, the best guarantee."""
    first, criterion = model.first, model.criterion
    has_nominal = isinstance(first, Abstraction)
    guarded = not has_nominal or isinstance(first, LogAbstraction | IntervalAbstraction)
    eager = isinstance(criterion, Probability) and criterion.reaching and not criterion.minimize
    low, upper = (ended(model.final_stops, model.final.costs, side) for side in Side)
    aim = best = own = (low + upper) / 2
    tables, bests, owns, cells = [], [], [], np.arange(first.grid.size)
    for step in reversed(range(criterion.steps)):
        built = model.at(step)
        q = _nominal_q(built, aim)
        if guarded:
            sure = backed_up(built.backups, upper, Side.UPPER, built.allowed_everywhere)
            sure = np.where(built.allowed_everywhere, within_range(model, sure), np.inf)
        table = (sure + TIE_BREAK * q if guarded else q).argmin(axis=1)
        if guarded:
            upper = built.stopped(sure[cells, table] * (1 - HASTE * eager), Side.UPPER)
        tables.append(table)
        if has_nominal:
            aim = _middle(built, q.min(axis=1) * (1 - HASTE * eager))
            best = _middle(built, _nominal_q(built, best)[cells, table])
            if model.supplied:
                own = _middle(built, _nominal_q(built, own)[cells, model.supplied(step).table])
            bests.append(best)
            owns.append(own if model.supplied else best)
    learned = np.array(tables[::-1], np.int64)
    return (learned, joined(bests), joined(owns)) if has_nominal else (learned, None, None)


def _nominal_q(built: Bracketed, later: Vector) -> Vector:
    if not isinstance(built, Abstraction):
        return np.zeros(())
    ahead = (built.nominal.transitions @ later).reshape(built.nominal.costs.shape)
    q = built.nominal.costs + built.criterion.beta * ahead
    return np.where(built.allowed_everywhere, np.fmin(q, 1e200), np.inf)


def _middle(built: Bracketed, going_on: Vector) -> Vector:
    return np.asarray(sum(built.stopped(going_on, side) for side in Side) / 2)


def _add_couples(model: Staged[Bracketed], witness: HorizonWitness, learned: Indices) -> None:
    steps, coupling = model.criterion.steps, model.first.coupling()
    if isinstance(coupling, Unavailable):
        return
    if model.at(steps - 1) is not model.first and steps * coupling.successors.size > MOST_COUPLED:
        return
    certified = certified_at(model, learned)
    lows = backward(model, Side.LOWER, lambda step: model.at(step).allowed_somewhere)
    highs = backward(model, Side.UPPER, lambda step: certified(step).mask)
    races, rivals = [], []
    for step in reversed(range(steps)):
        built, (mask, table) = model.at(step), certified(step)
        if isinstance(coupling := built.coupling(), Unavailable):
            return
        races.append(Race(coupling, table, not_ruled_out(built, next(lows).q, next(highs).values)))
        rivals.append(Race(coupling, learned[step], mask))
    witness.paired = couples_by_step(races[::-1])
    witness.rival = couples_by_step(rivals[::-1]) if model.supplied else None
