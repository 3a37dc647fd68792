"""Two copies of a system under the same noise, for the paired bound."""

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.recipe import Resolution
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.models.abstraction import Coupling
from wmdp_engine.trusted.models.dynamics.influence import reached_through
from wmdp_engine.trusted.models.dynamics.outcomes import Outcomes
from wmdp_engine.trusted.models.pairs import next_expressions
from wmdp_engine.trusted.space.boxes import Boxes


def couple(
    model: Dynamics, boxes: Boxes, outcomes: Outcomes, resolution: Resolution
) -> Coupling | Unavailable:
    if reason := _why_not(model, boxes):
        return Unavailable(reason)
    if outcomes.cost_bins.size * outcomes.classes.size > resolution.coupled_outcomes:
        return Unavailable("the model has too many states, actions and noise values to pair")
    successors = outcomes.terms[outcomes.term_bins].sum(axis=0, dtype=np.int32)
    low, high = outcomes.cost_low, outcomes.cost_high
    # Two pairs with the same loose enclosures may still differ, so such a pair shares no move.
    # Any threshold is safe, as pairs that do share one are charged the width of its cost.
    single = (boxes.volumes(np.arange(boxes.size)) > 1)[successors].any(axis=0)
    single |= (high - low > 1e-12 * np.maximum(-low, high).max(axis=0)).any(axis=0)
    alike = _first_alike([successors, low, high, outcomes.classes[None]])
    rows = np.arange(alike.size)
    kept, moves = np.unique(np.where(single | single[alike], rows, alike), return_inverse=True)

    def expectation(cost: Vector, entries: Indices, classes: Indices) -> Outcomes:
        bins = np.arange(len(cost), dtype=np.int64)
        arrays = entries, bins[None], cost, cost, bins, classes
        return Outcomes(outcomes.noise, outcomes.discount, np.asarray, *arrays)

    return Coupling(
        moves=moves,
        boxes=boxes,
        successors=successors.take(kept, axis=1),
        cost_low=low.take(kept, axis=1)[outcomes.cost_bins],
        cost_high=high.take(kept, axis=1)[outcomes.cost_bins],
        single=single[kept],
        classes=outcomes.classes[kept],
        expectation=expectation,
        most_successors=resolution.coupled_successors,
    )


def _why_not(model: Dynamics, boxes: Boxes) -> str | None:
    """Both copies must draw from one law, so they must agree on what the noise is `given`."""
    if any(state.continuous for state in model.state):
        return "it needs discrete states"
    if model.unknowns:
        return "it needs equations with no `unknowns`"
    reached = {action.name for action in model.action}
    # An error that leaves a choice of values may make it by the action.
    for state, windows in zip(model.state, boxes.windows, strict=True):
        if model.model_errors[state.name] and (windows.first < windows.last).any():
            reached.add(state.name)
    reached = reached_through([next_expressions(model)], reached)
    for noise in model.noise:
        if moved := reached.intersection(noise.givens):
            return f"an action can change '{min(moved)}', which '{noise.name}' is `given`"
    return None


def _first_alike(arrays: list[Vector]) -> Indices:
    """For each column, an earlier one that is equal in every array, or itself."""
    mixed = np.zeros(arrays[0].shape[1], np.uint64)
    for array in arrays:
        for line in array:
            bits = (line + 0.0).view(np.uint64)
            mixed = (mixed ^ bits ^ (mixed >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    _, first, inverse = np.unique(mixed, return_index=True, return_inverse=True)
    proposed = first[inverse]
    equal = np.all([(a == a.take(proposed, axis=1)).all(axis=0) for a in arrays], axis=0)
    return np.where(equal, proposed, np.arange(mixed.size))
