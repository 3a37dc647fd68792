"""Proposing a plant's policy, and the vectors that the check turns into bounds on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from wmdp_engine.choosing.plant_sizes import uncertain
from wmdp_engine.search.fixed_point import Iteration, Operator, choices_of
from wmdp_engine.search.nominal import solve_model
from wmdp_engine.search.plants.grids import Draft
from wmdp_engine.search.plants.proposing import (
    NOISE_IS_KNOWN,
    PlantProposal,
    at_centres,
    at_nodes,
    cell_weights,
    greedy_cells,
    grid_part,
    grid_share,
    has_jumps,
    offsets_for,
    relaxed_modes,
)
from wmdp_engine.search.plants.quick import QuickPlant, QuickResiduals
from wmdp_engine.search.plants.slopes import feedbacks_for, narrowed
from wmdp_engine.search.plants.surrogate import Solution, actions_of
from wmdp_engine.search.witness import CUT_SHORT
from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.bounds import plant_check
from wmdp_engine.trusted.bounds.formulas import FormulaWitness
from wmdp_engine.trusted.bounds.shaped import (
    Bounded,
    ShapedWitness,
    evaluated,
    mode_gaps,
    residuals_of,
    stops_less,
)
from wmdp_engine.trusted.bounds.slopes import SlopesWitness, moved_states, slope_segments
from wmdp_engine.trusted.bounds.witness import PlantWitness, RivalsWitness, SegmentsWitness
from wmdp_engine.trusted.criteria import Endless
from wmdp_engine.trusted.documents.parts import ActionVariable
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.models.abstraction import Regularity, Stops
from wmdp_engine.trusted.models.plants.choices import Choices, Residuals
from wmdp_engine.trusted.rounding import Side

# The search stops once it can tighten a bound by about this share.
TOLERANCE = 0.01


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
        greedy = greedy_cells(surrogate, surrogate.ahead(best.shape))
        actions = actions_of(greedy, plant.actions, surrogate.ranged)
        self.weights = cell_weights(plant.grid, self.draft.runs_under(actions))
        cut = SegmentsWitness(greedy.centres, self._offsets(surrogate.ranged, greedy.centres))
        segments = plant_check.segments_of(plant, cut)
        every, learned = (
            Choices(plant, segments.boxes()),
            plant_check.learned_choices(plant, segments, greedy.modes),
        )
        shapes = [best.shape, 0 * best.shape] if has_jumps(plant) else [best.shape]
        shaped, low, high = min(
            (self._bracket(each, every, learned) for each in shapes),
            key=lambda found: self._width(*found[1:]),
        )
        witness = PlantWitness(greedy.modes, cut, shaped, formulas=self._formulas())
        certified, own, solution, gaps = learned, high, best, None
        if plant.supplied:
            certified = plant_check.supplied_choices(plant)
            solution = surrogate.evaluate(at_nodes(surrogate, plant.supplied.exported), best.shape)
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
        share = 0.5
        if shaped.shape.any():
            costs = high.residuals.costs
            parts = (
                grid_part(surrogate, (x, x), actions, costs, self.weights) for x in [best.shape]
            )
            share = grid_share(plant, parts)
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
        shape = shape.ravel()
        low, high = residuals_of(lower, shape, Side.LOWER), residuals_of(upper, shape, Side.UPPER)
        stops = stops_less(self.plant, self.plant.stops, shape)
        among = lower.allowed[1], upper.allowed[1]
        least = np.where(among[0], low.costs.reshape(lower.shape), np.inf).min(axis=1)
        tolerance = TOLERANCE * float(self.weights @ np.nan_to_num(high.costs - least, neginf=0))
        sides = list(zip((low, high), Side, among, strict=True))
        vectors = [self._settled(*each, stops, tolerance) for each in sides]
        found = [
            Bounded(r, evaluated(r, v, side, mask, stops))
            for (r, side, mask), v in zip(sides, vectors, strict=True)
        ]
        return ShapedWitness(shape, *vectors), found[0], found[1]

    def _settled(
        self, residuals: Residuals, side: Side, among: Mask, stops: Stops | None, tolerance: float
    ) -> Vector:
        backups, finish = (
            QuickResiduals(self.quick, residuals),
            stops and partial(stops.applied, side=side),
        )
        operator = Operator(
            backups, side, choices_of(among), self.criterion.beta, not stops, finish
        )
        iteration = Iteration(operator)
        found = iteration.settle(np.zeros(len(among)), lambda *_: tolerance)
        self.warnings += [CUT_SHORT] * iteration.capped
        return found

    def _evaluation(self, own: Bounded, disadvantage: Vector) -> Vector:
        typical = float(self.weights @ disadvantage) + 1e-4 * float(disadvantage.max())
        whole = np.ones((disadvantage.size, 1), bool)
        return self._settled(
            replace(own.residuals, costs=disadvantage),
            Side.UPPER,
            whole,
            self.plant.stops,
            TOLERANCE * typical,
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
            return NOISE_IS_KNOWN
        if isinstance(moved := moved_states(plant), Unavailable):
            return moved
        centres = witness.segments.centres
        if len(ranged) > len(surrogate.ranged):
            modes = relaxed_modes(plant)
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
        return offsets_for(self.plant.grid, ranged, centres, self.weights, self.effort)

    def _formulas(self) -> FormulaWitness | None:
        if not isinstance(regularity := self.plant.regularity, Regularity):
            return None
        nominal, discount = (
            regularity.nominal,
            self.criterion.beta if self.criterion.ranks_states else None,
        )
        scale = float(np.abs(nominal.costs.min(axis=1)).max()) * self.criterion.horizon
        return FormulaWitness(solve_model(nominal, discount, 1e-6 * scale or 1e-9).relative)

    def _estimate(self, solution: Solution) -> Vector:
        relative = at_centres(self.plant.grid, solution.shape)
        return np.asarray(solution.level + self.criterion.ranks_states * relative)
