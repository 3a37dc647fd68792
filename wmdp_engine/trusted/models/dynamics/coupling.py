"""Two copies of a system under the same noise, for the paired bound."""

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.models.abstraction import Backups, Coupling, Unavailable
from wmdp_engine.trusted.models.dynamics.outcomes import Outcomes
from wmdp_engine.trusted.models.pairs import next_expressions
from wmdp_engine.trusted.space.boxes import Boxes

MAX_OUTCOMES = 4 * 10**7


def couple(model: Dynamics, boxes: Boxes, outcomes: Outcomes) -> Coupling | Unavailable:
    if reason := _why_not(model):
        return Unavailable(reason)
    if outcomes.cost_bins.size * outcomes.classes.size > MAX_OUTCOMES:
        return Unavailable("the model has too many states, actions and noise values to pair")
    successors = outcomes.terms[outcomes.term_bins].sum(axis=0, dtype=np.int32)
    low, high = outcomes.cost_low, outcomes.cost_high
    # A row whose outcomes are only enclosed must stay apart: it alone is sure to act as it does.
    single = (boxes.volumes(np.arange(boxes.size)) > 1)[successors].any(axis=0)
    single |= (high - low > 1e-12 * np.maximum(-low, high).max(axis=0)).any(axis=0)
    alike = _first_alike([successors, low, high, outcomes.classes[None]])
    rows = np.arange(alike.size)
    kept, moves = np.unique(np.where(single | single[alike], rows, alike), return_inverse=True)

    def expectation(cost: Vector, entries: Indices, classes: Indices) -> Backups:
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
    )


def _why_not(model: Dynamics) -> str | None:
    if any(state.continuous for state in model.state):
        return "it needs discrete states"
    if model.unknowns or any(model.model_errors.values()):
        return "it needs equations that are known exactly"
    reads = {name: expression.names for name, expression in next_expressions(model).items()}
    reached = {action.name for action in model.action}
    for _ in reads:
        reached |= {name for name, names in reads.items() if names & reached}
    for noise in model.noise:
        if noise.given in reached:
            return f"an action can change '{noise.given}', which '{noise.name}' is `given`"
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
