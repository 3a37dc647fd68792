"""Put together the brackets that a problem needs."""

import numpy as np

from wmdp_engine.search.ending.bracket import Bracket
from wmdp_engine.search.ending.exact import exact_bracket
from wmdp_engine.search.ending.learned import learned_cost
from wmdp_engine.search.ending.paired import paired_witness
from wmdp_engine.search.ending.refusals import require_optimum, require_policy, unbounded_states
from wmdp_engine.search.ending.robust import robust_bracket
from wmdp_engine.search.proposal import CUT_SHORT, Proposal
from wmdp_engine.trusted.arrays import Mask
from wmdp_engine.trusted.bounds.check import in_reference
from wmdp_engine.trusted.bounds.ending import EndingWitness, is_known
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed
from wmdp_engine.trusted.models.finite.build import FiniteAbstraction


def search_ending(model: Bracketed) -> Proposal:
    """Raises a ProblemError if the total cost from a start state has no bound."""
    if isinstance(model, FiniteAbstraction) and model.truth:
        return _beside_reference(model)
    return _proposal(model)


def _proposal(model: Bracketed, place: str | None = None) -> Proposal:
    best = own = bracket_within(model, model.allowed_somewhere, model.allowed_everywhere, True)
    require_optimum(model, best, place or "model")
    if model.supplied:
        own = bracket_within(model, model.supplied.mask, model.supplied.mask, False)
        require_policy(model, own, place or "policy")
    warnings = [CUT_SHORT] * (best.cut_short or own.cut_short) + unbounded_states(model, best, own)
    witness = _witness(model, best, own)
    witness.paired = paired_witness(model, witness)
    return Proposal(witness, own.estimate, best.estimate, warnings)


def _beside_reference(model: FiniteAbstraction) -> Proposal:
    """The policy is the given model's own optimum, since that model is what is on trial."""
    nominal = _proposal(model.unwidened())
    policy = nominal.witness.policy
    learned, truth = model.chosen(policy), in_reference(model, policy)
    assert truth is not None
    exact = _proposal(truth, "model.reference")
    best = own = bracket_within(model, model.allowed_somewhere, learned, False)
    if model.supplied:
        own = bracket_within(model, model.supplied.mask, model.supplied.mask, False)
    witness = _witness(model, best._replace(policy=policy), own)
    assert isinstance(exact.witness, EndingWitness)
    witness.exact = exact.witness
    return nominal._replace(witness=witness, warnings=exact.warnings)


def bracket_within(model: Bracketed, rivals: Mask, own: Mask, choosing: bool) -> Bracket:
    """Below every policy within `rivals`, and above one within `own` or, unless choosing, all."""
    if isinstance(model, FiniteAbstraction) and is_known(model.motion()):
        found = exact_bracket(model, own)
        if not np.array_equal(rivals, own):
            found = found._replace(lower=exact_bracket(model, rivals).lower)
    else:
        found = robust_bracket(model, rivals, own, choosing)
    if model.certain or not (isinstance(model, Abstraction) and model.stops):
        return found
    table = model.supplied.table if model.supplied and not choosing else found.policy
    return found._replace(estimate=learned_cost(model, table, found.estimate))


def _witness(model: Bracketed, best: Bracket, own: Bracket) -> EndingWitness:
    beside = (own.lower, best.upper) if model.supplied else ()
    return EndingWitness(best.policy.astype(np.int64), best.lower, own.upper, *beside)
