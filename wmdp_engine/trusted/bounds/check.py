"""The check: every number of a certificate, from an abstraction and a witness, in a few sweeps."""

from dataclasses import replace

import numpy as np

from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.bounds.bracket import checked_ending, going_on, unless_ended, value_bound
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.bounds.formulas import formula_bounds
from wmdp_engine.trusted.bounds.paired import paired_bound
from wmdp_engine.trusted.bounds.supplied import least_loss
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.criteria import Total
from wmdp_engine.trusted.documents.certificate import Method
from wmdp_engine.trusted.errors import Unavailable, WitnessError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed
from wmdp_engine.trusted.rounding import Side, up


def check(model: Abstraction, witness: Witness) -> Findings:
    """Raises a WitnessError if the witness proves nothing."""
    require_allowed(model, witness.policy)
    (certified, table), size = model.certified(witness.policy), model.grid.size
    ending = witness.steps and checked_ending(model, witness.steps)
    lower, upper, least, learned = (
        np.full(size, -np.inf),
        np.full(size, np.inf),
        np.zeros(size),
        None,
    )
    by_state: dict[Method, Vector | Unavailable] = {}
    if truth := in_reference(model, witness.policy):
        if witness.exact is None:
            raise WitnessError("the witness lacks the vectors of the reference model")
        exact = check(truth, witness.exact)
        lower, upper, least = exact.lower, exact.upper, exact.least_loss
        by_state["exact"] = exact.loss
    if isinstance(model.criterion, Total) and ending is None:
        by_state["bracket"] = Unavailable("some model within the radius can loop for ever")
    else:
        low = value_bound(model, witness.bracket.lower, Side.LOWER, model.allowed_somewhere, ending)
        high = value_bound(model, witness.bracket.upper, Side.UPPER, certified, ending)
        by_state["paired"] = paired_bound(model, witness.paired, table, None, high, low)
        cut = model.stops if ending is None else None
        by_state["bracket"] = unless_ended(
            up(
                going_on(model.backups, cut, high, Side.UPPER, certified)
                - going_on(model.backups, cut, low, Side.LOWER, model.allowed_somewhere)
            ),
            cut,
        )
        lower, upper = np.maximum(lower, low), np.minimum(upper, high)
        if model.supplied:
            more, learned_upper = least_loss(
                model, witness.policy, witness.supplied, witness.rival, ending
            )
            least, learned = np.maximum(least, more), (lower, learned_upper)
    formulas = formula_bounds(model.criterion, model.regularity, witness.formulas, certified)
    policy, values = model.grid.policy(model.actions, table), Interval(lower, upper)
    return Findings.of(model, policy, model.cost_range, by_state, formulas, values, least, learned)


def in_reference(model: Abstraction, learned: Indices) -> Abstraction | None:
    """The true model, with the certified policy as a supplied one."""
    truth = model.reference()
    return truth and replace(
        truth,
        supplied=model.certified(learned),
        start=model.start,
        start_weights=model.start_weights,
    )


def require_allowed(model: Bracketed, policy: Indices) -> None:
    cells, actions = model.allowed_everywhere.shape
    if policy.dtype != np.int64 or policy.shape != (cells,):
        raise WitnessError("the policy needs a whole number for each cell")
    if policy.min() < 0 or policy.max() >= actions:
        raise WitnessError("the policy chooses an action that is not listed")
    if not model.allowed_everywhere[np.arange(cells), policy].all():
        raise WitnessError("the policy chooses an action that is not allowed")
