"""The `bracket` with no limit on steps: total cost until the end, and probabilities.

Take the upper side; the lower is the same with the signs turned. Let v be at least the payoff
wherever a run may stop, and v ≥ Qhi(v) wherever it may go on. Then the cost so far, plus v, is a
supermartingale, so v bounds all that is paid, but for what runs that never end still owe.

- **Total cost.** The rivals are the policies that end with probability 1, so the lower side needs
  no more. The upper side must show that its policy ends: every row *advances*.
- **Probability.** A run that never ends pays `undecided`. v is bounded and takes finitely many
  values, so along such a run it becomes constant, and rows whose inequality is strict are taken
  only finitely often. It is thus enough that, where v < `undecided`, each row is strict or
  advances. Waiting for ever is neither.

A row advances if it lowers a vector τ on average or, where its law is exact, can lead to a lower τ.
τ is bounded, so no run takes only such rows for ever, and their expected number is finite.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Mask, Vector
from wmdp_engine.trusted.bounds.bracket import best_of, require_vector
from wmdp_engine.trusted.bounds.check import in_reference, require_allowed
from wmdp_engine.trusted.bounds.ending_paired import paired_loss
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.bounds.formulas import formula_bounds
from wmdp_engine.trusted.bounds.paired import PairedWitness
from wmdp_engine.trusted.bounds.witness import Compared, Parts
from wmdp_engine.trusted.criteria import Eventually, Total
from wmdp_engine.trusted.documents.certificate import Method
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed, Motion
from wmdp_engine.trusted.models.finite.motion import FiniteMotion
from wmdp_engine.trusted.rounding import Side, down, sum_down, sum_up, up


class Proof(NamedTuple):
    """Of one side's bound, which is v = values + fine. Two floats hold more digits than one."""

    values: Vector
    fine: Vector
    steps: Vector
    """τ."""
    standing: Vector
    """0 where v is claimed, and negative where nothing is. Positive, a rank of `_hopeless`."""


@dataclass
class EndingWitness(Compared):
    PARTS: ClassVar[Parts] = {
        part: (Proof, (part, f"{part}_fine", f"{part}_steps", f"{part}_standing"))
        for part in ("lower", "upper", "supplied_lower", "learned_upper")
    } | {"paired": (PairedWitness, ("pairs", "pair_values"))}

    lower: Proof
    upper: Proof
    """For the certified policy."""
    supplied_lower: Proof | None = None
    learned_upper: Proof | None = None
    paired: PairedWitness | None = None


def check_ending(model: Bracketed, witness: EndingWitness) -> Findings:
    """Raises a WitnessError if the witness proves nothing at a start state."""
    require_allowed(model, witness.policy)
    certified, table = model.certified(witness.policy)
    lower = proved(model, witness.lower, Side.LOWER, model.allowed_somewhere)
    upper = proved(model, witness.upper, Side.UPPER, certified)
    loss, least, learned = _loss(model, lower, upper, certified), np.zeros(model.grid.size), None
    if model.supplied:
        if witness.supplied_lower is None or witness.learned_upper is None:
            raise WitnessError("the witness lacks the vectors of the supplied policy")
        dearest = proved(model, witness.learned_upper, Side.UPPER, model.chosen(witness.policy))
        cheapest = proved(model, witness.supplied_lower, Side.LOWER, certified)
        least = down(np.maximum(_gap(cheapest, dearest, 0.0), 0.0))
        learned = (lower, dearest) if _bounded(model, lower, dearest) else None
    by_state: dict[Method, Vector | Unavailable] = {}
    bracket: Vector | Unavailable = loss
    if isinstance(model, Abstraction) and (truth := in_reference(model, witness.policy)):
        if witness.exact is None:
            raise WitnessError("the witness lacks the vectors of the reference model")
        if not _bounded(model, loss):
            bracket = Unavailable("some model within the radius can loop for ever")
        exact = check_ending(truth, witness.exact)
        lower, upper = np.maximum(lower, exact.lower), np.minimum(upper, exact.upper)
        least, by_state["exact"] = np.maximum(least, exact.least_loss), exact.loss
    by_state["paired"] = paired_loss(model, witness.paired, table, lower, upper)
    by_state["bracket"] = bracket
    formulas = formula_bounds(model.criterion, Unavailable(""), None, certified)
    policy, values = model.exported(table), Interval(lower, upper)
    return Findings.of(model, policy, model.cost_range, by_state, formulas, values, least, learned)


def proved(model: Bracketed, proof: Proof, side: Side, among: Mask) -> Vector:
    """LOWER: no policy within the mask costs less. UPPER: none costs more."""
    for vector in proof:
        require_vector(vector, model.grid.size)
    criterion, standing = model.criterion, proof.standing
    # Times `side`, v lies between these.
    least, most = (add(side * proof.values, side * proof.fine) for add in (sum_down, sum_up))
    going = standing == 0
    if stops := model.stops:
        paid = side * (stops.payoff.hi if side is Side.UPPER else stops.payoff.lo)
        if (stops.possibly & ((standing > 0) | (going & (least < paid)))).any():
            raise WitnessError("the witness leaves out what a run pays where it stops")
        going &= ~stops.surely
    if isinstance(criterion, Eventually) and not standing.any():
        # No run pays more than this, so there v needs no proof, and may be read as this.
        worst = max(side * criterion.success, 0.0)
        going &= least < worst
        most, owing = np.minimum(most, worst), least < side * criterion.undecided
    elif isinstance(criterion, Total) and (side is Side.LOWER or standing.max() <= 0):
        owing = np.full(going.size, side is Side.UPPER)
    else:
        raise WitnessError("the witness's standings do not fit the criterion")
    rows = np.flatnonzero(among & going[:, None])
    if standing.any():
        rows = _closed(model, standing, among, rows)
    over = excess(model, proof.values, side, rows)
    if proof.fine.any():
        over = sum_up(over, excess(model, proof.fine, side, rows, paid=False))
    if not (over <= 0).all():
        raise WitnessError("a backup exceeds the witness's bound")
    unsettled = owing[rows // among.shape[1]] & ((over == 0) | isinstance(criterion, Total))
    if not advancing(model, proof.steps, rows[unsettled]).all():
        raise WitnessError("the witness does not rule out waiting for ever")
    bound = np.select([standing < 0, standing > 0], [side * np.inf, np.inf], side * most)
    return model.stopped(bound, side)


def excess(model: Bracketed, v: Vector, side: Side, rows: Indices, paid: bool = True) -> Vector:
    """At least side·(Q(v) − v) in each row; unless `paid`, without the cost.

    Each of three forms is a bound. A loop that costs nothing has no slack for a backup's rounding,
    so the two others are exact where v is constant.
    """
    motion, actions = model.motion(), model.allowed_somewhere.shape[1]
    free = not paid or isinstance(model.criterion, Eventually)
    over = np.full(rows.size, np.inf)
    if isinstance(motion, FiniteMotion):
        over = motion.rise(v, side, rows, paid)
    if rows.size and not is_known(motion):
        backed = (model.backups if paid else motion).q(v, side, rows)
        over = np.minimum(over, sum_up(side * backed, -side * v[rows // actions]))
    failing = np.flatnonzero(over > 0) if free or side is Side.LOWER else rows[:0]
    if (rows := rows[failing]).size:
        furthest = side * motion.extreme(v, side, rows)
        if not free:
            furthest = sum_up(furthest, -motion.least_costs[rows])
        over[failing] = np.minimum(over[failing], sum_up(furthest, -side * v[rows // actions]))
    return over


def advancing(model: Bracketed, steps: Vector, rows: Indices) -> Mask:
    motion, here = model.motion(), steps[rows // model.allowed_somewhere.shape[1]]
    if not rows.size:
        return np.zeros(0, bool)
    if is_known(motion):
        return np.asarray(motion.extreme(steps, Side.LOWER, rows) < here)
    return np.asarray(motion.q(steps, Side.UPPER, rows) < here)


def is_known(motion: Motion) -> bool:
    return isinstance(motion, FiniteMotion) and motion.known


def may_enter(motion: Motion, cells: Mask, rows: Indices) -> Mask:
    if not (cells.any() and rows.size):
        return np.zeros(rows.size, bool)
    return np.asarray(~(motion.extreme(cells.astype(float), Side.UPPER, rows) <= 0))


def _closed(model: Bracketed, standing: Vector, among: Mask, rows: Indices) -> Indices:
    """The rows that a policy which ends can take. None may lead to where nothing is claimed."""
    motion = model.motion()
    if (standing > 0).any():
        _hopeless(motion, standing, among)
        rows = rows[~may_enter(motion, standing > 0, rows)] if is_known(motion) else rows
    if may_enter(motion, standing < 0, rows).any():
        raise WitnessError("the witness leaves out a state that can be reached")
    return rows


def _hopeless(motion: Motion, ranks: Vector, among: Mask) -> None:
    """No policy is sure to end from a positive rank, if each row there cannot fall or can rise.

    For no run stops at such a rank, and the highest is never left; now go down by induction.
    """
    rows = np.flatnonzero(among & (ranks > 0)[:, None])
    here = ranks[rows // among.shape[1]]
    held = motion.extreme(ranks, Side.LOWER, rows) >= here
    if is_known(motion):
        held |= motion.extreme(ranks, Side.UPPER, rows) > here
    if not held.all():
        raise WitnessError("the witness calls a state hopeless from which a policy may end")


def _loss(model: Bracketed, lower: Vector, upper: Vector, certified: Mask) -> Vector:
    """In a cell that a set cuts, a state that stops loses nothing, and the others take a step."""
    gap = _gap(upper, lower, np.inf)
    cut = model.stops.possibly & ~model.stops.surely if model.stops else np.zeros(gap.size, bool)
    if cut.any() and np.isfinite(gap).all():
        high = best_of(model.backups, upper, Side.UPPER, certified & cut[:, None])
        low = best_of(model.backups, lower, Side.LOWER, model.allowed_somewhere & cut[:, None])
        gap[cut] = np.minimum(gap[cut], high[cut] - low[cut])
    return up(gap)


def _gap(high: Vector, low: Vector, unknown: float) -> Vector:
    """high − low, where they are not the same infinity."""
    defined = np.isfinite(high) | (high != low)
    return np.asarray(np.subtract(high, low, out=np.full(high.size, unknown), where=defined))


def _bounded(model: Bracketed, *vectors: Vector) -> bool:
    return all(np.isfinite(each[model.start_cells]).all() for each in vectors)
