"""The check of a plant: the shaped bracket, and the upper evaluation of a disadvantage.

J^π − J* is exactly π's expected discounted sum of its disadvantage Q*(x, π) − J*(x), and the gap
between the gains is its long-run mean. So an upper bound on it, evaluated under π, bounds the loss.
"""

from dataclasses import replace

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.bounds.formulas import formula_bounds
from wmdp_engine.trusted.bounds.shaped import Bounded, bounded, evaluated, mode_gaps, over_cells
from wmdp_engine.trusted.bounds.slopes import Slopes, SlopesWitness, moved_states, slope_segments
from wmdp_engine.trusted.bounds.witness import PlantWitness, SegmentsWitness
from wmdp_engine.trusted.conventions import MOST_ROUNDS
from wmdp_engine.trusted.criteria import Endless
from wmdp_engine.trusted.documents.certificate import Method
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import ProblemError, Unavailable, WitnessError
from wmdp_engine.trusted.expressions import Env, Interval
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.plants.choices import Choices, Residuals
from wmdp_engine.trusted.models.plants.segments import Segments
from wmdp_engine.trusted.rounding import Side, shifted
from wmdp_engine.trusted.space.grid import Axis


def check_plant(plant: Plant, witness: PlantWitness) -> Findings:
    """Raises a WitnessError if the witness proves nothing."""
    if not isinstance(plant.criterion, Endless):
        raise WitnessError("a plant is bounded under discounted and average cost alone")
    segments = segments_of(plant, witness.segments)
    every = Choices(plant, segments.boxes())
    learned = learned_choices(plant, segments, witness.policy)
    low = bounded(every, witness.shaped, Side.LOWER)
    high = bounded(learned, witness.shaped, Side.UPPER)
    shape = over_cells(plant, witness.shaped.shape)
    values = Interval(
        shifted(shape.lo, -low.values, Side.LOWER), shifted(shape.hi, high.values, Side.UPPER)
    )
    loss = shifted(high.values, -low.values, Side.UPPER)
    least, beside = np.zeros(plant.grid.size), None
    certified, own, exported, gaps = learned, high, segments.points(witness.policy), None
    if plant.supplied:
        if witness.supplied is None:
            raise WitnessError("the witness lacks the vectors of the supplied policy")
        certified, exported = supplied_choices(plant), plant.supplied.exported
        beside = values.lo, values.hi
        floor, own = (bounded(certified, witness.supplied, side) for side in Side)
        apart = over_cells(plant, witness.supplied.shape, witness.shaped.shape)
        loss = shifted(apart.hi, own.values - low.values, Side.UPPER)
        least = np.maximum(shifted(apart.lo, high.values - floor.values, Side.LOWER), 0.0)
        values = values._replace(
            hi=shifted(over_cells(plant, witness.supplied.shape).hi, own.values, Side.UPPER)
        )
    elif plant.criterion.ranks_states and (
        witness.rivals or (witness.slopes and needs_gaps(plant))
    ):
        gaps = mode_gaps(low, high, every.allowed[1], segments.modes.size)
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
        plant.criterion, plant.regularity, witness.formulas, _listed(plant, certified.boxes)
    )
    # A policy's own rows may be enclosed differently from the segments that hold them.
    ends = [each.residuals.cost_range for each in (low, own)]
    cost_range = min(end[0] for end in ends), max(end[1] for end in ends)
    return Findings.of(
        plant, _exported(plant, exported), cost_range, by_state, formulas, values, least, beside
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


def supplied_choices(plant: Plant) -> Choices:
    assert plant.supplied is not None
    choices = Choices(plant, plant.supplied.boxes)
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
    return evaluated(replace(own, costs=disadvantage), v, Side.UPPER, np.ones((v.size, 1), bool))


def needs_gaps(plant: Plant) -> bool:
    """Whether there are several modes, between which no slope leads."""
    ranged = {action.name for action in plant.system.layout.ranged}
    return any(axis.size > 1 and axis.name not in ranged for axis in plant.actions.axes)


def started_slopes(plant: Plant, segments: Segments, gaps: Vector | None) -> Slopes | Unavailable:
    """With listed numbers relaxed to their range the optimum is no higher, so the bound holds."""
    if not needs_gaps(plant):
        return Slopes.start(plant, segments, np.ones((plant.grid.size, 1), bool))
    if gaps is None or any(not action.ranged for action in segments.ranged):
        return Unavailable(
            "beside listed actions, it needs a range, discounting and the learned policy"
        )
    return Slopes.start(plant, segments, ~(gaps < 0))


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


def _listed(plant: Plant, policy: Env) -> Mask:
    """Cells × modes: those that the policy may take."""
    mask = np.ones((plant.grid.size, plant.actions.size), bool)
    for name, values in plant.actions.centres().items():
        mask &= (policy[name].lo <= values) & (values <= policy[name].hi)
    return mask


def _exported(plant: Plant, points: dict[str, Vector]) -> Policy:
    variables, listed = plant.system.model.action, {axis.name: axis for axis in plant.actions.axes}
    if not any(variable.ranged for variable in variables):
        return plant.grid.policy(plant.actions, plant.actions.locate(points))
    held, table = np.unique(
        np.column_stack([points[v.name] + 0.0 for v in variables]), axis=0, return_inverse=True
    )
    columns = {
        v.name: _labels(listed.get(v.name), column)
        for v, column in zip(variables, held.T, strict=True)
    }
    actions = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Policy([axis.exported() for axis in plant.grid.axes], actions, table)


def _labels(axis: Axis | None, values: Vector) -> list[int | float | str]:
    return values.tolist() if axis is None else [axis.label(at) for at in axis.locate(values)]
