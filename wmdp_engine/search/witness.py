"""Proposing a policy, and the vectors that the check turns into bounds on it."""

from dataclasses import dataclass, field

import numpy as np

from wmdp_engine.search.fixed_point import Iteration, Operator, choices_of
from wmdp_engine.search.nominal import Solution, solve_model
from wmdp_engine.search.nominal.components import end_components
from wmdp_engine.search.pairs import search_pairs
from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.bracket import WitnessError, backed_up, require_steps, value_bound
from wmdp_engine.trusted.bounds.check import with_policy
from wmdp_engine.trusted.bounds.paired import plausible_actions
from wmdp_engine.trusted.bounds.race import Race
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.abstraction import Abstraction, Backups, Side, Unavailable
from wmdp_engine.trusted.models.finite_model import FiniteModel

# The search stops once it can tighten a bracket by about this share of its width.
BRACKET_TOLERANCE = 2e-4
CUT_SHORT = (
    "the search reached its work budget; the bounds hold, but may be looser than they could be"
)


def search(model: Abstraction) -> tuple[Witness, list[str]]:
    """A witness, and warnings."""
    searcher = _Searcher(model)
    return searcher.witness(), list(dict.fromkeys(searcher.warnings))


@dataclass
class _Searcher:
    model: Abstraction
    warnings: list[str] = field(default_factory=list)
    steps: Vector | None = None
    width: float = 0.0
    sweeps: int = 1

    def witness(self) -> Witness:
        model = self.model
        if model.criterion.type == "total":
            self.steps = self._steps()
        best = self._solve(model.nominal)
        policy, table = best.policy.astype(np.int64), model.supplied_table
        own = best if table is None else self._solve(self._following(table))
        learned, table = model.chosen(policy), policy if table is None else table
        certified = learned if model.supplied is None else model.supplied
        witness = Witness(
            policy, best.relative, own.values, best.relative, own.relative, self.steps
        )
        if model.reference is not None:
            witness.exact, warnings = search(with_policy(model, certified, table))
            self.warnings += warnings
        if model.supplied is not None:
            witness.learned_estimate = best.values
        if model.criterion.type == "total" and self.steps is None:
            return witness
        if not model.certain:
            rows = np.flatnonzero(learned)
            high, low = (
                model.backups.q(best.relative, side, rows) for side in (Side.UPPER, Side.LOWER)
            )
            self.width = float(np.median(high - low))
        witness.lower = self._settle(best.relative, Side.LOWER, model.allowed_somewhere)
        witness.upper = self._settle(own.relative, Side.UPPER, certified)
        if model.supplied is not None:
            witness.supplied_lower = self._settle(own.relative, Side.LOWER, certified)
            witness.learned_upper = self._settle(best.relative, Side.UPPER, learned)
        self._add_pairs(witness, table, best, own)
        return witness

    def _solve(self, nominal: FiniteModel) -> Solution:
        criterion, cheapest = self.model.criterion, np.abs(nominal.costs.min(axis=1)).max()
        scale = float(cheapest or np.abs(nominal.costs[np.isfinite(nominal.costs)]).max())
        discount = None if criterion.type == "average" else criterion.beta
        tolerance = (1e-8 if self.model.grid.continuous else 1e-11) * scale * criterion.horizon
        return solve_model(nominal, discount, tolerance, self.model.terminal)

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
        total = self.model.criterion.type == "total"
        pinned = self.model.terminal if total else None
        operator = Operator(
            backups, side, choices_of(among), self.model.criterion.beta, not total, pinned
        )
        iteration = Iteration(operator)
        found = iteration.settle(start, lambda *_: tolerance)
        self.warnings += [CUT_SHORT] * iteration.capped
        self.sweeps = max(self.sweeps, iteration.sweeps)
        return found

    def _add_pairs(self, witness: Witness, table: Indices, best: Solution, own: Solution) -> None:
        model, coupling = self.model, self.model.coupling()
        if isinstance(coupling, Unavailable):
            return
        # Relative values differ from the true ones by a constant, which differences need.
        ours, theirs = (
            each.values if model.criterion.type == "discounted" else each.relative
            for each in (own, best)
        )
        lower = value_bound(model, witness.lower, Side.LOWER, model.allowed_somewhere, None)
        upper = value_bound(model, witness.upper, Side.UPPER, model.chosen(table), None)
        # With a margin, the pairs also cover an action that an auditor's last bits bring back.
        margin = 1e-9 * float(np.abs(upper).max() + np.abs(lower).max())
        race = Race(coupling, table, plausible_actions(model, lower, upper + margin))
        if found := search_pairs(model, race, (ours, theirs), (upper, lower), self.sweeps):
            witness.pairs, witness.pair_values, capped = found
            self.warnings += [CUT_SHORT] * capped
        if witness.learned_upper is None or witness.supplied_lower is None:
            return
        upper = value_bound(
            model, witness.learned_upper, Side.UPPER, model.chosen(witness.policy), None
        )
        lower = value_bound(model, witness.supplied_lower, Side.LOWER, model.chosen(table), None)
        race = Race(coupling, witness.policy, model.chosen(table))
        if found := search_pairs(model, race, (theirs, ours), (upper, lower), self.sweeps):
            witness.rival_pairs, witness.rival_values, capped = found
            self.warnings += [CUT_SHORT] * capped

    def _steps(self) -> Vector | None:
        """τ. None if only the reference model is sure to end."""
        model, nominal, terminal = self.model, self.model.nominal, self.model.terminal
        assert terminal is not None and model.step_backups is not None
        if (endless := (end_components(nominal)[0] >= 0) & ~terminal).any():
            raise _loops(model, int(endless.argmax()), "")
        rewards = np.where(model.allowed_somewhere, np.where(terminal, 0.0, -1.0)[:, None], np.inf)
        steps = -solve_model(FiniteModel(nominal.transitions, rewards), 1.0, 1e-3, terminal).values
        if not model.certain:
            steps = self._iterate(
                model.step_backups, steps, Side.UPPER, model.allowed_somewhere, 0.01
            )
        needed = backed_up(model.step_backups, steps, Side.UPPER, model.allowed_somewhere).max(
            axis=1
        )
        excess = np.where(terminal, 0.0, needed - steps)
        steps = np.where(terminal, 0.0, steps * 1.01 / max(1 - float(excess.max()), 0.01))
        try:
            require_steps(model, steps)
        except WitnessError:
            if model.reference is not None:
                return None
            how = (
                ", or for too long to count"
                if model.certain
                else " in a model within `uncertainty`"
            )
            raise _loops(model, int(excess.argmax()), how) from None
        return steps


def _loops(model: Abstraction, cell: int, how: str) -> ProblemError:
    return ProblemError(
        f"state {model.grid.labels(cell)['state']!r} can loop for ever{how}, so its total cost has "
        "no bound; list it in `terminal`, or use the discounted or the average criterion"
    )
