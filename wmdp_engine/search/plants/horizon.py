"""Proposing a plant's policy for each step of a horizon, with its shapes and slopes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wmdp_engine.choosing.plant_sizes import uncertain
from wmdp_engine.search.plants import proposing
from wmdp_engine.search.plants.anchors import anchors_for
from wmdp_engine.search.plants.proposing import PlantProposal
from wmdp_engine.search.plants.slopes import feedbacks_for
from wmdp_engine.search.plants.staged_draft import StagedDraft, shapes_of, supplied_shapes
from wmdp_engine.search.plants.surrogate import Surrogate, actions_of
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds import plant_check
from wmdp_engine.trusted.bounds.horizon.anchors import Anchoring
from wmdp_engine.trusted.bounds.horizon.plant import PlantHorizonWitness, ShapesWitness
from wmdp_engine.trusted.bounds.horizon.slopes import StepSlopesWitness, final_slopes
from wmdp_engine.trusted.bounds.shaped import residuals_of
from wmdp_engine.trusted.bounds.slopes import slope_segments
from wmdp_engine.trusted.bounds.witness import SegmentsWitness
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.rounding import Side

SAMPLED_STEPS = 4


def search_plant_horizon(draft: StagedDraft, effort: float) -> list[PlantProposal]:
    """The shaped proposal and, where the equations jump, a plain one for the check to compare."""
    plant, grid, greedy = draft.plant, draft.plant.grid, draft.greedy
    weights = proposing.cell_weights(grid, draft.runs)
    centres = np.array([each.centres for each in greedy])
    offsets = [
        proposing.offsets_for(grid, draft.surrogate.ranged, x, weights, effort) for x in centres
    ]
    witness = PlantHorizonWitness(
        np.concatenate([each.modes for each in greedy]),
        SegmentsWitness(centres, np.array(offsets)),
        _flat(draft.shapes),
        anchors=anchors_for(draft),
    )
    own = draft.shapes
    if draft.staged.supplied:
        own = supplied_shapes(draft.staged, draft.at)
        witness.supplied = _flat(own)
    slopes = _slopes(draft, centres, weights, effort)
    why = slopes.reason if isinstance(slopes, Unavailable) else None
    witness.slopes = None if isinstance(slopes, Unavailable) else slopes
    estimate, learned_estimate = (
        np.concatenate([proposing.at_centres(grid, shape) for shape in shapes[:-1]])
        for shapes in (own, draft.shapes)
    )
    share = proposing.grid_share(plant, _grid_parts(draft, witness))
    shaped = PlantProposal(witness, estimate, learned_estimate, [], why, share)
    if witness.slopes or not proposing.has_jumps(plant):
        return [shaped]
    zeros = _flat(np.zeros(own.shape))
    plain = replace(witness, shaped=zeros, supplied=witness.supplied and zeros)
    return [shaped, shaped._replace(witness=plain, grid_share=0.5)]


def _flat(shapes: Vector) -> ShapesWitness:
    return ShapesWitness(shapes.reshape(len(shapes), -1))


def _slopes(
    draft: StagedDraft, centres: Vector, weights: Vector, effort: float
) -> StepSlopesWitness | Unavailable:
    staged, ranged = draft.staged, draft.plant.system.layout.ranged
    if not uncertain(draft.plant.system.model):
        return proposing.NOISE_IS_KNOWN
    if isinstance(later := final_slopes(staged), Unavailable):
        return later
    if len(ranged) > len(draft.surrogate.ranged):
        centres = _relaxed_centres(draft)
    gaps = None if staged.supplied else np.zeros(centres.shape[1:3])
    offsets, feedbacks = [], []
    for step, own in enumerate(centres):
        plant = staged.at(step)
        offsets.append(proposing.offsets_for(plant.grid, ranged, own, weights, effort))
        segments = slope_segments(plant, own, offsets[-1])
        # The feedbacks read the equations' own slopes alone, so any brackets will do.
        slopes = plant_check.started_slopes(plant, segments, gaps, later)
        if isinstance(slopes, Unavailable):
            return slopes
        feedbacks.append(feedbacks_for(slopes))
    tries = np.arange(max(map(len, feedbacks)))
    alike = [each[np.minimum(tries, len(each) - 1)] for each in feedbacks]
    return StepSlopesWitness(centres, np.array(offsets), np.array(alike))


def _relaxed_centres(draft: StagedDraft) -> Vector:
    """The best actions, were listed numbers free to take their whole range."""
    plant, centres = draft.plant, []
    modes, ranged = proposing.relaxed_modes(plant), plant.system.layout.ranged

    def best(_: int, surrogate: Surrogate, ahead: Vector) -> Vector:
        centres.append(surrogate.greedy(ahead, plant.grid.centres(), modes, ranged).centres)
        return surrogate.greedy(ahead, surrogate.nodes, modes, ranged).costs

    shapes_of(draft.staged, draft.at, best)
    return np.array(centres[::-1])


def _grid_parts(draft: StagedDraft, witness: PlantHorizonWitness) -> Iterator[tuple[float, float]]:
    """Of a few steps, spread over those that the runs reached."""
    runs, model = draft.runs, Anchoring(draft.staged, witness.anchors).model
    times = runs.visited[STEP]
    for step in np.unique(np.linspace(times.min(), times.max(), SAMPLED_STEPS).astype(int)):
        plant, greedy, (shape, later) = (
            model.at(step),
            draft.greedy[step],
            draft.shapes[step : step + 2],
        )
        cut = SegmentsWitness(*(each[step] for each in witness.segments))
        learned = plant_check.learned_choices(
            plant, plant_check.segments_of(plant, cut), greedy.modes
        )
        costs = residuals_of(learned, shape.ravel(), Side.UPPER, later.ravel()).costs
        actions = actions_of(greedy, plant.actions, draft.surrogate.ranged)
        weights = proposing.cell_weights(
            plant.grid, runs._replace(weights=runs.weights * (times == step))
        )
        yield proposing.grid_part(Surrogate(plant), (shape, later), actions, costs, weights)
