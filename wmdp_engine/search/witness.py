"""Proposing a policy, and the vectors that the check turns into bounds on it."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from wmdp_engine.search.couples import search_couples
from wmdp_engine.search.ending import search_ending
from wmdp_engine.search.fixed_point import PATIENCE, Iteration, Operator, choices_of
from wmdp_engine.search.nominal import Solution, solve_model
from wmdp_engine.search.nominal.criteria import with_outside
from wmdp_engine.search.proposal import CUT_SHORT, Proposal
from wmdp_engine.search.stalling import End
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.bracket import BracketWitness, backed_up, value_bound
from wmdp_engine.trusted.bounds.check import check, in_reference
from wmdp_engine.trusted.bounds.formulas import FormulaWitness
from wmdp_engine.trusted.bounds.paired import PairedWitness, plausible_actions
from wmdp_engine.trusted.bounds.race import Race
from wmdp_engine.trusted.bounds.supplied import SuppliedWitness
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.criteria import Average, Endless, Eventually, Total
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed
from wmdp_engine.trusted.models.finite.build import IntervalAbstraction
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.models.logs.build import LogAbstraction
from wmdp_engine.trusted.rounding import Side

# The search stops once it can tighten a bracket by about this share of its width.
BRACKET_TOLERANCE = 2e-4
# A log's policy leaves the learned model's optimum only to take this share off the bound.
WORTH_CHANGING = 0.01
# The ends of an interval model's value are its answer, so its tolerance is this much smaller.
FOR_INTERVALS = 1e-5
# A start is dropped if its bound on the gain misses the costs' range by this many times that range.
FAR_OFF = 100
# Such a model's bracket stays wide, so its search goes on only while it clearly gains.
SHORT_PATIENCE, CLEAR_PROGRESS = 2, 0.01

__all__ = ["CUT_SHORT", "nominal_solution", "search"]


def search(model: Bracketed) -> Proposal:
    if isinstance(model.criterion, Eventually | Total):
        return search_ending(model)
    assert isinstance(model, Abstraction) and isinstance(model.criterion, Endless)
    return _Searcher(model, model.criterion).proposal()


def nominal_solution(model: Bracketed, nominal: FiniteModel) -> Solution:
    """Under the model's criterion and stops."""
    criterion, cheapest = model.criterion, np.abs(nominal.costs.min(axis=1)).max()
    assert isinstance(criterion, Endless)
    scale = float(cheapest or np.abs(nominal.costs[np.isfinite(nominal.costs)]).max())
    discount = None if isinstance(criterion, Average) else criterion.beta
    tolerance = (1e-8 if model.grid.continuous else 1e-11) * scale * criterion.horizon
    if model.stops is None:
        return solve_model(nominal, discount, tolerance)
    # A run that stops is worth 0, so the values have no free constant.
    ended = np.append(model.stops.surely, True)
    found = solve_model(with_outside(nominal), discount, tolerance, ended)
    values = found.values[:-1]
    return replace(found, values=values, relative=values, policy=found.policy[:-1])


@dataclass
class _Searcher:
    model: Abstraction
    criterion: Endless
    warnings: list[str] = field(default_factory=list)
    width: float = 0.0
    sweeps: int = 1

    @property
    def _tolerance(self) -> float:
        finer = FOR_INTERVALS if isinstance(self.model, IntervalAbstraction) else 1.0
        return BRACKET_TOLERANCE * finer * self.width

    def proposal(self) -> Proposal:
        model = self.model
        best = nominal_solution(model, model.nominal)
        own = self._evaluated(model.supplied.table) if model.supplied else best
        witness = Witness(
            best.policy.astype(np.int64),
            BracketWitness(best.relative, own.relative),
            FormulaWitness(best.relative),
        )
        if truth := in_reference(model, witness.policy):
            exact = search(truth)
            assert isinstance(exact.witness, Witness)
            witness.exact = exact.witness
            self.warnings += exact.warnings
        self._add_brackets(witness, best, own)
        if isinstance(model, LogAbstraction | IntervalAbstraction):
            best = self._guarantee(witness, best)
            own = own if model.supplied else best
        self._add_couples(witness, best, own)
        return Proposal(witness, own.values, best.values, list(dict.fromkeys(self.warnings)))

    def _add_brackets(self, witness: Witness, best: Solution, own: Solution) -> None:
        model = self.model
        learned, certified = model.chosen(witness.policy), model.certified(witness.policy).mask
        if not model.certain:
            going = ~model.stops.surely if model.stops else np.True_
            rows = np.flatnonzero(learned & np.reshape(going | ~going.any(), (-1, 1)))
            low, high = (model.backups.q(best.relative, side, rows) for side in Side)
            self.width = float(np.median(high - low))
            if isinstance(self.criterion, Average):
                self.width = min(self.width, float(np.ptp(model.cost_range)))
        witness.bracket = BracketWitness(
            self._settle(best.relative, Side.LOWER, model.allowed_somewhere),
            self._settle(own.relative, Side.UPPER, certified),
        )
        if model.supplied:
            witness.supplied = SuppliedWitness(
                self._settle(own.relative, Side.LOWER, certified),
                self._settle(best.relative, Side.UPPER, learned),
            )

    def _guarantee(self, witness: Witness, best: Solution) -> Solution:
        """Change to the policy with the best guarantee, if that tightens the bound.

        The learned model's optimum trusts a pair that was seen twice as much as any other.
        """
        model, cells = replace(self.model, supplied=None), np.arange(self.model.grid.size)
        upper = witness.supplied.learned_upper if witness.supplied else witness.bracket.upper
        guaranteed = self._settle(upper, Side.UPPER, model.allowed_everywhere, choosing=True)
        q = backed_up(model.backups, guaranteed, Side.UPPER, model.allowed_everywhere)
        q[~model.allowed_everywhere] = np.inf
        better = q.min(axis=1) < q[cells, witness.policy] - self._tolerance
        if not better.any():
            return best
        policy = np.where(better, q.argmin(axis=1), witness.policy)
        guaranteed = self._settle(guaranteed, Side.UPPER, model.chosen(policy))
        before, after = (
            model.headline(check(model, Witness(table, bracket, witness.formulas)).loss)
            for table, v in ((witness.policy, upper), (policy, guaranteed))
            for bracket in [witness.bracket._replace(upper=v)]
        )
        # Intervals promise the best worst case in each state, even if the headline gains nothing.
        ratio = 1 + FOR_INTERVALS if isinstance(model, IntervalAbstraction) else 1 - WORTH_CHANGING
        if not after < ratio * before:
            return best
        witness.policy = policy
        if witness.supplied:
            witness.supplied = witness.supplied._replace(learned_upper=guaranteed)
        else:
            witness.bracket = witness.bracket._replace(upper=guaranteed)
        return self._evaluated(policy)

    def _evaluated(self, table: Indices) -> Solution:
        rows, nominal = np.flatnonzero(self.model.chosen(table)), self.model.nominal
        following = FiniteModel(nominal.transitions[rows], nominal.costs.ravel()[rows, None])
        return nominal_solution(self.model, following)

    def _settle(self, start: Vector, side: Side, among: Mask, choosing: bool = False) -> Vector:
        model, beta = self.model, self.criterion.beta
        if model.certain:
            return start
        finish = model.stops and partial(model.stops.applied, side=side)
        iteration = Iteration(
            Operator(model.backups, side, choices_of(among), beta, not finish, finish, choosing)
        )
        patience = PATIENCE
        if isinstance(self.criterion, Average) and self._far_off(iteration, start):
            start, patience = np.zeros_like(start), SHORT_PATIENCE
            iteration.least_progress = CLEAR_PROGRESS
        found = iteration.settle(start, lambda *_: self._tolerance, patience)
        self.warnings += [CUT_SHORT] * iteration.capped
        self.sweeps = max(self.sweeps, iteration.sweeps)
        return found

    def _far_off(self, iteration: Iteration, bias: Vector) -> bool:
        """A model that hardly mixes has a huge bias, which any doubt of a row turns into error."""
        side, costs = iteration.operator.side, np.array(self.model.cost_range)
        end = End(bias, iteration.image(bias)[0] - bias, side).stated
        return bool(end - (side * costs).max() > FAR_OFF * np.ptp(costs))

    def _add_couples(self, witness: Witness, best: Solution, own: Solution) -> None:
        model, coupling, criterion = self.model, self.model.coupling(), self.criterion
        if isinstance(coupling, Unavailable):
            return

        stopped = model.stops.possibly if model.stops else None

        def raced(
            race: Race, ours: Solution, theirs: Solution, upper: Vector, lower: Vector
        ) -> PairedWitness | None:
            # Relative values differ from the true ones by a constant, which differences need.
            first, second = (
                each.values if criterion.ranks_states else each.relative for each in (ours, theirs)
            )
            found, capped = search_couples(
                criterion, race, (first, second), (upper, lower), self.sweeps, stopped
            )
            self.warnings += [CUT_SHORT] * capped
            return found

        certified, table = model.certified(witness.policy)
        lower = value_bound(model, witness.bracket.lower, Side.LOWER, model.allowed_somewhere)
        upper = value_bound(model, witness.bracket.upper, Side.UPPER, certified)
        # With a margin, the couples also cover an action that an auditor's last bits bring back.
        margin = 1e-9 * float(np.abs(upper).max() + np.abs(lower).max())
        race = Race(coupling, table, plausible_actions(model, lower, upper + margin))
        witness.paired = raced(race, own, best, upper, lower)
        if supplied := witness.supplied:
            upper = value_bound(
                model, supplied.learned_upper, Side.UPPER, model.chosen(witness.policy)
            )
            lower = value_bound(model, supplied.lower, Side.LOWER, certified)
            witness.rival = raced(
                Race(coupling, witness.policy, certified), best, own, upper, lower
            )
