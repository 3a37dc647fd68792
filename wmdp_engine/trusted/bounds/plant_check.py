"""The check of a plant: the shaped bracket, and the upper evaluation of a disadvantage.

J^π − J* is exactly π's expected discounted sum of its disadvantage Q*(x, π) − J*(x), and the gap
between the gains is its long-run mean. So an upper bound on it, evaluated under π, bounds the loss.
"""

from dataclasses import replace

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.bounds.formulas import formula_bounds
from wmdp_engine.trusted.bounds.shaped import Bounded, bounded, evaluated, mode_gaps
from wmdp_engine.trusted.bounds.sides import Sides
from wmdp_engine.trusted.bounds.slopes import (
    Later,
    Slopes,
    SlopesWitness,
    moved_states,
    slope_segments,
)
from wmdp_engine.trusted.bounds.witness import PlantWitness, SegmentsWitness
from wmdp_engine.trusted.conventions import MOST_ROUNDS
from wmdp_engine.trusted.criteria import Endless
from wmdp_engine.trusted.documents.certificate import Method
from wmdp_engine.trusted.errors import ProblemError, Unavailable, WitnessError
from wmdp_engine.trusted.expressions import Env, Interval
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.choices import Choices, Residuals
from wmdp_engine.trusted.models.plants.segments import Segments
from wmdp_engine.trusted.models.plants.supplied import Deployed
from wmdp_engine.trusted.rounding import Side


def check_plant(plant: Plant, witness: PlantWitness) -> Findings:
    """Raises a WitnessError if the witness proves nothing."""
    if not isinstance(plant.criterion, Endless):
        raise WitnessError("a plant is bounded under discounted and average cost alone")
    segments = segments_of(plant, witness.segments)
    every = Choices(plant, segments.boxes())
    learned = learned_choices(plant, segments, witness.policy)
    low = bounded(every, witness.shaped, Side.LOWER)
    high = bounded(learned, witness.shaped, Side.UPPER)
    found = Sides.of(
        plant,
        witness.shaped.shape,
        low.going_on(Side.LOWER, every),
        high.going_on(Side.UPPER, learned),
    )
    certified, own, exported, gaps = learned, high, segments.points(witness.policy), None
    if plant.supplied:
        if witness.supplied is None:
            raise WitnessError("the witness lacks the vectors of the supplied policy")
        certified, exported = supplied_choices(plant), plant.supplied.exported
        floor, own = (bounded(certified, witness.supplied, side) for side in Side)
        found = found.beside(
            witness.supplied.shape,
            floor.going_on(Side.LOWER, certified),
            own.going_on(Side.UPPER, certified),
        )
    elif plant.criterion.ranks_states and (
        witness.rivals or (witness.slopes and needs_gaps(plant))
    ):
        gaps = mode_gaps(low, high, every.allowed[1], segments.modes.size)
    loss = found.loss
    if witness.rivals:
        if gaps is None or segments.ranged:
            raise WitnessError(
                "rivals are for a learned policy of listed actions, under discounting"
            )
        loss = np.minimum(
            loss, under_policy(own.residuals, rivals(gaps, witness.policy), witness.rivals.upper)
        )
    by_state: dict[Method, Vector | Unavailable] = {
        "paired": _paired(plant, witness.slopes, witness.policy, certified.boxes, own, gaps),
        "bracket": loss,
    }
    formulas = formula_bounds(
        plant.criterion, plant.regularity, witness.formulas, listed_mask(plant, certified.boxes)
    )
    # A policy's own rows may be enclosed differently from the segments that hold them.
    ends = [each.residuals.cost_range for each in (low, own)]
    cost_range = min(end[0] for end in ends), max(end[1] for end in ends)
    policy = plant.exported(exported)
    return Findings.of(
        plant, policy, cost_range, by_state, formulas, found.values, found.least, found.learned
    )


def segments_of(plant: Plant, witness: SegmentsWitness) -> Segments:
    ranged = [action for action in plant.system.model.action if action.ranged]
    segments = Segments(plant.actions, ranged, *witness)
    segments.require_fit(plant.grid.size)
    return segments


def learned_choices(plant: Plant, segments: Segments, modes: Indices) -> Choices:
    if modes.dtype != np.int64 or modes.shape != (plant.grid.size,):
        raise WitnessError("the policy needs a whole number for each cell")
    if modes.min() < 0 or modes.max() >= segments.modes.size:
        raise WitnessError("the policy chooses an action that is not listed")
    choices = Choices(
        plant, {n: Interval.point(x[:, None]) for n, x in segments.points(modes).items()}
    )
    if not choices.allowed[0].all():
        raise WitnessError("the policy chooses an action that is not allowed")
    return choices


def supplied_choices(plant: Plant, supplied: Deployed | None = None) -> Choices:
    """Those of the plant's own supplied policy, unless another is given."""
    supplied = supplied or plant.supplied
    assert supplied is not None
    choices = Choices(plant, supplied.boxes)
    if not (allowed := choices.allowed[0]).all():
        raise ProblemError(
            f"policy: it may choose ({choices.describe(int(allowed.argmin()), 0)}), which is not "
            "allowed; change the policy there, or set `cells` to put an edge at the limit"
        )
    return choices


def rivals(gaps: Vector, modes: Indices) -> Vector:
    """What the best other mode might save. It is 0 where π has no plausible rival."""
    return np.asarray(np.where(np.arange(gaps.shape[1]) == modes[:, None], 0.0, gaps).max(axis=1))


def under_policy(own: Residuals, disadvantage: Vector, v: Vector) -> Vector:
    """A run that has stopped loses nothing more, just as it pays nothing more."""
    whole = np.ones((v.size, 1), bool)
    return evaluated(replace(own, costs=disadvantage), v, Side.UPPER, whole, own.plant.stops)


def needs_gaps(plant: Plant) -> bool:
    """Whether there are several modes, between which no slope leads."""
    ranged = {action.name for action in plant.system.layout.ranged}
    return any(axis.size > 1 and axis.name not in ranged for axis in plant.actions.axes)


def started_slopes(
    plant: Plant, segments: Segments, gaps: Vector | None, later: Later | None = None
) -> Slopes | Unavailable:
    """With listed numbers relaxed to their range the optimum is no higher, so the bound holds."""
    if not needs_gaps(plant):
        return Slopes.start(plant, segments, np.ones((plant.grid.size, 1), bool), later)
    if gaps is None or any(not action.ranged for action in segments.ranged):
        return Unavailable(
            "beside listed actions, it needs a range, discounting and the learned policy"
        )
    return Slopes.start(plant, segments, ~(gaps < 0), later)


def disadvantage_of(slopes: Slopes, policy: Env, modes: Indices, gaps: Vector | None) -> Vector:
    within = slopes.disadvantages(policy)
    if not needs_gaps(slopes.plant):
        return np.maximum(within[:, 0], 0.0)
    assert gaps is not None
    return np.maximum(within[np.arange(modes.size), modes], rivals(gaps, modes))


def _paired(
    plant: Plant,
    witness: SlopesWitness | None,
    modes: Indices,
    policy: Env,
    own: Bounded,
    gaps: Vector | None,
) -> Vector | Unavailable:
    if isinstance(moved := moved_states(plant), Unavailable):
        return moved
    if witness is None:
        return Unavailable("the witness has no slopes")
    if (
        witness.rounds.dtype != np.int64
        or witness.rounds.shape != (1,)
        or witness.rounds[0] > MOST_ROUNDS
    ):
        raise WitnessError(f"`rounds` must be one whole number, up to {MOST_ROUNDS}")
    slopes = started_slopes(plant, slope_segments(plant, witness.centres, witness.offsets), gaps)
    if isinstance(slopes, Unavailable):
        return slopes
    for _ in range(witness.rounds[0]):
        slopes.narrow(witness.feedbacks)
    return under_policy(own.residuals, disadvantage_of(slopes, policy, modes, gaps), witness.upper)


def listed_mask(plant: Plant, policy: Env) -> Mask:
    """Cells × modes: those that the policy may take."""
    mask = np.ones((plant.grid.size, plant.actions.size), bool)
    for name, values in plant.actions.centres().items():
        mask &= (policy[name].lo <= values) & (values <= policy[name].hi)
    return mask
