"""Proposing a plant's policy, and the vectors that the check turns into bounds on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from wmdp_engine.choosing.plant_sizes import dimensions, rungs_for, uncertain
from wmdp_engine.search.fixed_point import Iteration, Operator, choices_of
from wmdp_engine.search.nominal import solve_model
from wmdp_engine.search.plants.grids import Draft
from wmdp_engine.search.plants.quick import QuickPlant, QuickResiduals
from wmdp_engine.search.plants.slopes import feedbacks_for, narrowed
from wmdp_engine.search.plants.surrogate import Solution, actions_of
from wmdp_engine.search.witness import CUT_SHORT
from wmdp_engine.trusted.arrays import Columns, Mask, Vector
from wmdp_engine.trusted.bounds import plant_check
from wmdp_engine.trusted.bounds.formulas import FormulaWitness
from wmdp_engine.trusted.bounds.shaped import Bounded, ShapedWitness, evaluated, mode_gaps
from wmdp_engine.trusted.bounds.slopes import SlopesWitness, moved_states, slope_segments
from wmdp_engine.trusted.bounds.witness import PlantWitness, RivalsWitness, SegmentsWitness
from wmdp_engine.trusted.criteria import Endless
from wmdp_engine.trusted.documents.parts import ActionVariable
from wmdp_engine.trusted.errors import ProblemError, Unavailable
from wmdp_engine.trusted.models.abstraction import Regularity
from wmdp_engine.trusted.models.dynamics.regularity import Slopes as Constants
from wmdp_engine.trusted.models.pairs import pair_env
from wmdp_engine.trusted.models.plants.choices import Choices, Residuals
from wmdp_engine.trusted.rounding import Side
from wmdp_engine.trusted.space.grid import Grid

# The search stops once it can tighten a bound by about this share.
TOLERANCE = 0.01


class PlantProposal(NamedTuple):
    witness: PlantWitness
    estimate: Vector
    learned_estimate: Vector
    warnings: list[str]
    no_slopes: str | None
    """Why the witness has none."""
    grid_share: float
    """An estimate of the bracket's share that would stay if the noise were known."""


def search_plant(draft: Draft, effort: float) -> PlantProposal:
    return _Searcher(draft, effort).proposal()


@dataclass
class _Searcher:
    draft: Draft
    effort: float
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.plant, self.surrogate = self.draft.plant, self.draft.surrogate
        assert isinstance(self.plant.criterion, Endless)
        self.quick = QuickPlant(self.plant)
        self.criterion, self.centres = self.plant.criterion, self.plant.grid.centres()

    def proposal(self) -> PlantProposal:
        plant, surrogate, best = self.plant, self.surrogate, self.draft.solution
        cells = pair_env(plant.grid, Grid(()), "owned_high")
        greedy = surrogate.greedy(
            surrogate.ahead(best.shape), self.centres, plant.actions, surrogate.ranged, cells
        )
        if not greedy.allowed.all():
            where = plant.grid.describe(int(greedy.allowed.argmin()))
            raise ProblemError(
                f"model.allowed: no action is allowed at {where}; "
                "allow one in the whole cell, or set `cells` to put an edge at the limit"
            )
        actions = actions_of(greedy, plant.actions, surrogate.ranged)
        runs = self.draft.runs_under(actions)
        self.weights = np.bincount(
            np.broadcast_to(plant.grid.locate(runs.visited), runs.weights.shape),
            runs.weights,
            plant.grid.size,
        )
        cut = SegmentsWitness(greedy.centres, self._offsets(surrogate.ranged, greedy.centres))
        segments = plant_check.segments_of(plant, cut)
        every, learned = (
            Choices(plant, segments.boxes()),
            plant_check.learned_choices(plant, segments, greedy.modes),
        )
        shapes = [best.shape, 0 * best.shape] if self._jumps() else [best.shape]
        shaped, low, high = min(
            (self._bracket(each, every, learned) for each in shapes),
            key=lambda found: self._width(*found[1:]),
        )
        witness = PlantWitness(greedy.modes, cut, shaped, formulas=self._formulas())
        certified, own, solution, gaps = learned, high, best, None
        if plant.supplied:
            certified = plant_check.supplied_choices(plant)
            solution = surrogate.evaluate(self._at_nodes(plant.supplied.exported), best.shape)
            witness.supplied, _, own = self._bracket(
                solution.shape * shaped.shape.any(), certified, certified
            )
        elif self.criterion.ranks_states and plant.actions.size > 1:
            gaps = mode_gaps(low, high, every.allowed[1], plant.actions.size)
        bracket = self._width(low, high)
        if gaps is not None and not surrogate.ranged:
            witness.rivals = self._rivals(own, plant_check.rivals(gaps, greedy.modes), bracket)
        found = self._slopes(witness, certified, own, gaps, bracket)
        witness.slopes, why = (
            (None, found.reason) if isinstance(found, Unavailable) else (found, None)
        )
        share = self._grid_share(high, actions) if shaped.shape.any() else 0.5
        return PlantProposal(
            witness,
            self._estimate(solution),
            self._estimate(best),
            list(dict.fromkeys(self.warnings)),
            why,
            share,
        )

    def _bracket(
        self, shape: Vector, lower: Choices, upper: Choices
    ) -> tuple[ShapedWitness, Bounded, Bounded]:
        low, high = lower.residuals(shape, Side.LOWER), upper.residuals(shape, Side.UPPER)
        among = lower.allowed[1], upper.allowed[1]
        least = np.where(among[0], low.costs.reshape(lower.shape), np.inf).min(axis=1)
        tolerance = TOLERANCE * float(self.weights @ (high.costs - least))
        sides = list(zip((low, high), Side, among, strict=True))
        vectors = [self._settled(*each, tolerance) for each in sides]
        found = [
            Bounded(r, evaluated(r, v, side, mask))
            for (r, side, mask), v in zip(sides, vectors, strict=True)
        ]
        return ShapedWitness(shape.ravel(), *vectors), found[0], found[1]

    def _settled(self, residuals: Residuals, side: Side, among: Mask, tolerance: float) -> Vector:
        iteration = Iteration(
            Operator(
                QuickResiduals(self.quick, residuals),
                side,
                choices_of(among),
                self.criterion.beta,
                True,
            )
        )
        found = iteration.settle(np.zeros(len(among)), lambda *_: tolerance)
        self.warnings += [CUT_SHORT] * iteration.capped
        return found

    def _evaluation(self, own: Bounded, disadvantage: Vector) -> Vector:
        typical = float(self.weights @ disadvantage) + 1e-4 * float(disadvantage.max())
        whole = np.ones((disadvantage.size, 1), bool)
        return self._settled(
            replace(own.residuals, costs=disadvantage), Side.UPPER, whole, TOLERANCE * typical
        )

    def _width(self, low: Bounded, high: Bounded) -> float:
        return float((high.values - low.values)[self.plant.start_cells].max())

    def _promising(self, disadvantage: Vector, bracket: float) -> bool:
        return bool(self.weights @ disadvantage * self.criterion.horizon < bracket)

    def _rivals(self, own: Bounded, disadvantage: Vector, bracket: float) -> RivalsWitness | None:
        return (
            RivalsWitness(self._evaluation(own, disadvantage))
            if self._promising(disadvantage, bracket)
            else None
        )

    def _slopes(
        self,
        witness: PlantWitness,
        certified: Choices,
        own: Bounded,
        gaps: Vector | None,
        bracket: float,
    ) -> SlopesWitness | Unavailable:
        plant, surrogate, ranged = self.plant, self.surrogate, self.plant.system.layout.ranged
        if not uncertain(plant.system.model):
            return Unavailable(
                "the noise is known, so the shaped bracket is already of second order"
            )
        if isinstance(moved := moved_states(plant), Unavailable):
            return moved
        centres = witness.segments.centres
        if len(ranged) > len(surrogate.ranged):
            modes = Grid(tuple(axis for axis in plant.actions.axes if axis.size == 1))
            relaxed = surrogate.solve(self.draft.solution.shape, modes, ranged)
            centres = surrogate.greedy(
                surrogate.ahead(relaxed.shape), self.centres, modes, ranged
            ).centres
        offsets = self._offsets(ranged, centres)
        slopes = plant_check.started_slopes(plant, slope_segments(plant, centres, offsets), gaps)
        if isinstance(slopes, Unavailable):
            return slopes
        feedbacks = feedbacks_for(slopes)
        rounds = narrowed(slopes, feedbacks, self.weights)
        disadvantage = plant_check.disadvantage_of(slopes, certified.boxes, witness.policy, gaps)
        if not plant.supplied and not self._promising(disadvantage, 3 * bracket):
            return Unavailable(
                "the optimum's slopes could not be narrowed, as happens where the closed loop "
                "rotates or the data are few; the bracket is tighter"
            )
        return SlopesWitness(
            centres,
            offsets,
            feedbacks,
            np.array([rounds], np.int64),
            self._evaluation(own, disadvantage),
        )

    def _offsets(self, ranged: Sequence[ActionVariable], centres: Vector) -> Vector:
        """Even near the centre, at the action's step from cell to cell, and then geometric."""
        grid = self.plant.grid
        rungs = rungs_for(len(ranged), centres.shape[0] * centres.shape[1], self.effort)
        offsets, steps = np.zeros((len(ranged), rungs)), np.arange(1, rungs + 2)
        for index, action in enumerate(ranged):
            table, width = centres[..., index].mean(axis=1).reshape(grid.shape), np.ptp(action.span)
            moves = [
                np.gradient(table, axis=at)
                for at, a in enumerate(grid.axes)
                if a.continuous and a.size > 1
            ]
            typical = sum(float(self.weights @ np.abs(each).ravel()) for each in moves)
            finest = np.clip(typical, width / 3000, width / (rungs + 1) / 1.5)
            rate = brentq(
                lambda b, ratio=width / finest: np.sinh(b * steps[-1]) / np.sinh(b) - ratio,
                1e-6,
                300 / steps[-1],
            )
            offsets[index] = finest * np.sinh(rate * steps[:-1]) / np.sinh(rate)
        return offsets

    def _jumps(self) -> bool:
        """Where the equations jump, the plain bracket can beat the shaped one."""
        system = self.plant.system
        constants = Constants.of(system.model, system.fits, self.plant.recipe.resolution)
        smooth = [v.name for v in (*system.model.state, *system.model.noise) if v.continuous]
        return dimensions(system.model) < 3 and any(
            np.isinf(constants.cost[n] + constants.kernel[n]) for n in smooth
        )

    def _formulas(self) -> FormulaWitness | None:
        if not isinstance(regularity := self.plant.regularity, Regularity):
            return None
        nominal, discount = (
            regularity.nominal,
            self.criterion.beta if self.criterion.ranks_states else None,
        )
        scale = float(np.abs(nominal.costs.min(axis=1)).max()) * self.criterion.horizon
        return FormulaWitness(solve_model(nominal, discount, 1e-6 * scale or 1e-9).relative)

    def _at_nodes(self, actions: Columns) -> Columns:
        """A range's action is the mean over the node's cells; a listed one is one cell's."""
        grid, ranged = self.plant.grid, {action.name for action in self.surrogate.ranged}
        found = {}
        for name, values in actions.items():
            table = values.reshape(grid.shape)
            for index, axis in enumerate(grid.axes):
                if axis.continuous:
                    before, after = (
                        table.take(np.clip(np.arange(axis.size + 1) - k, 0, axis.size - 1), index)
                        for k in (1, 0)
                    )
                    table = (before + after) / 2 if name in ranged else after
            found[name] = table.ravel()
        return found

    def _estimate(self, solution: Solution) -> Vector:
        relative = self.draft.value_at(self.centres, solution.shape)
        return np.asarray(solution.level + self.criterion.ranks_states * relative)

    def _grid_share(self, high: Bounded, actions: Columns) -> float:
        """How much of the upper residual lies above what the data's part gives at the centres."""
        plant, surrogate, shape = self.plant, self.surrogate, self.draft.solution.shape
        if not uncertain(plant.system.model):
            return 1.0
        env, here = self.centres | actions, self.draft.value_at(self.centres)
        nominal, robust = (
            surrogate.q(each, env) - here
            for each in (surrogate.ahead(shape), plant.majorant(shape, Side.UPPER))
        )
        whole, grid = (
            float(self.weights @ (high.residuals.costs - each)) for each in (nominal, robust)
        )
        return float(np.clip(grid / whole, 0, 1)) if whole > 0 else 1.0
