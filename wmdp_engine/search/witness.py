"""Proposing a policy, and the vectors that the check turns into bounds on it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wmdp_engine.search.couples import search_couples
from wmdp_engine.search.fixed_point import Iteration, Operator, choices_of
from wmdp_engine.search.nominal import Solution, solve_model
from wmdp_engine.search.nominal.components import end_components
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.bracket import (
    BracketWitness,
    StepsWitness,
    backed_up,
    checked_ending,
    value_bound,
)
from wmdp_engine.trusted.bounds.check import in_reference
from wmdp_engine.trusted.bounds.formulas import FormulaWitness
from wmdp_engine.trusted.bounds.paired import PairedWitness, plausible_actions
from wmdp_engine.trusted.bounds.race import Race
from wmdp_engine.trusted.bounds.supplied import SuppliedWitness
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.criteria import Average, Endless, Total
from wmdp_engine.trusted.errors import ProblemError, Unavailable, WitnessError
from wmdp_engine.trusted.models.abstraction import Abstraction, Backups, Stopping
from wmdp_engine.trusted.models.finite_model import FiniteModel
from wmdp_engine.trusted.rounding import Side

# The search stops once it can tighten a bracket by about this share of its width.
BRACKET_TOLERANCE = 2e-4
CUT_SHORT = (
    "the search reached its work budget; the bounds hold, but may be looser than they could be"
)


class Proposal(NamedTuple):
    witness: Witness
    estimate: Vector
    """The certified policy's cost in the learned model."""
    learned_estimate: Vector
    """The same for the learned policy."""
    warnings: list[str]


def search(model: Abstraction) -> Proposal:
    return _Searcher(model, model.stopping()).proposal()


@dataclass
class _Searcher:
    model: Abstraction
    stopping: Stopping | None
    warnings: list[str] = field(default_factory=list)
    width: float = 0.0
    sweeps: int = 1

    def proposal(self) -> Proposal:
        model, total = self.model, isinstance(self.model.criterion, Total)
        steps = self._steps() if total else None
        best = self._solve(model.nominal)
        own = self._solve(self._following(model.supplied.table)) if model.supplied else best
        witness = Witness(
            best.policy.astype(np.int64),
            BracketWitness(best.relative, own.relative),
            FormulaWitness(best.relative),
            steps,
        )
        if truth := in_reference(model, witness.policy):
            exact = search(truth)
            witness.exact = exact.witness
            self.warnings += exact.warnings
        if steps or not total:
            self._add_brackets(witness, best, own)
            self._add_couples(witness, best, own)
        return Proposal(witness, own.values, best.values, list(dict.fromkeys(self.warnings)))

    def _add_brackets(self, witness: Witness, best: Solution, own: Solution) -> None:
        model = self.model
        learned, certified = model.chosen(witness.policy), model.certified(witness.policy).mask
        if not model.certain:
            rows = np.flatnonzero(learned)
            low, high = (model.backups.q(best.relative, side, rows) for side in Side)
            self.width = float(np.median(high - low))
        witness.bracket = BracketWitness(
            self._settle(best.relative, Side.LOWER, model.allowed_somewhere),
            self._settle(own.relative, Side.UPPER, certified),
        )
        if model.supplied:
            witness.supplied = SuppliedWitness(
                self._settle(own.relative, Side.LOWER, certified),
                self._settle(best.relative, Side.UPPER, learned),
            )

    def _solve(self, nominal: FiniteModel) -> Solution:
        criterion, cheapest = self.model.criterion, np.abs(nominal.costs.min(axis=1)).max()
        scale = float(cheapest or np.abs(nominal.costs[np.isfinite(nominal.costs)]).max())
        scale *= criterion.horizon if isinstance(criterion, Endless) else 1
        discount = None if isinstance(criterion, Average) else criterion.beta
        tolerance = (1e-8 if self.model.grid.continuous else 1e-11) * scale
        return solve_model(nominal, discount, tolerance, self.stopping and self.stopping.terminal)

    def _following(self, table: Indices) -> FiniteModel:
        rows, nominal = np.flatnonzero(self.model.chosen(table)), self.model.nominal
        return FiniteModel(nominal.transitions[rows], nominal.costs.ravel()[rows, None])

    def _settle(self, start: Vector, side: Side, among: Mask) -> Vector:
        if self.model.certain:
            return start
        return self._iterate(self.model.backups, start, side, among, BRACKET_TOLERANCE * self.width)

    def _iterate(
        self, backups: Backups, start: Vector, side: Side, among: Mask, tolerance: float
    ) -> Vector:
        criterion = self.model.criterion
        endless = isinstance(criterion, Endless)
        pinned = self.stopping.terminal if self.stopping and not endless else None
        iteration = Iteration(
            Operator(backups, side, choices_of(among), criterion.beta, endless, pinned)
        )
        found = iteration.settle(start, lambda *_: tolerance)
        self.warnings += [CUT_SHORT] * iteration.capped
        self.sweeps = max(self.sweeps, iteration.sweeps)
        return found

    def _add_couples(self, witness: Witness, best: Solution, own: Solution) -> None:
        model, coupling, criterion = self.model, self.model.coupling(), self.model.criterion
        if isinstance(coupling, Unavailable) or not isinstance(criterion, Endless):
            return

        def raced(
            race: Race, ours: Solution, theirs: Solution, upper: Vector, lower: Vector
        ) -> PairedWitness | None:
            # Relative values differ from the true ones by a constant, which differences need.
            first, second = (
                each.values if criterion.ranks_states else each.relative for each in (ours, theirs)
            )
            found, capped = search_couples(
                criterion, race, (first, second), (upper, lower), self.sweeps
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

    def _steps(self) -> StepsWitness | None:
        """None if only the reference model is sure to end."""
        assert self.stopping is not None
        model, nominal, (terminal, counting) = self.model, self.model.nominal, self.stopping
        if (endless := (end_components(nominal)[0] >= 0) & ~terminal).any():
            raise _loops(model, int(endless.argmax()), "")
        rewards = np.where(model.allowed_somewhere, np.where(terminal, 0.0, -1.0)[:, None], np.inf)
        steps = -solve_model(FiniteModel(nominal.transitions, rewards), 1.0, 1e-3, terminal).values
        if not model.certain:
            steps = self._iterate(counting, steps, Side.UPPER, model.allowed_somewhere, 0.01)
        needed = backed_up(counting, steps, Side.UPPER, model.allowed_somewhere).max(axis=1)
        excess = np.where(terminal, 0.0, needed - steps)
        found = StepsWitness(
            np.where(terminal, 0.0, steps * 1.01 / max(1 - float(excess.max()), 0.01))
        )
        try:
            checked_ending(model, found)
        except WitnessError:
            if model.reference():
                return None
            how = (
                ", or for too long to count"
                if model.certain
                else " in a model within `uncertainty`"
            )
            raise _loops(model, int(excess.argmax()), how) from None
        return found


def _loops(model: Abstraction, cell: int, how: str) -> ProblemError:
    return ProblemError(
        f"state {model.grid.labels(cell)['state']!r} can loop for ever{how}, so its total cost has "
        "no bound; list it in `terminal`, or use the discounted or the average criterion"
    )
