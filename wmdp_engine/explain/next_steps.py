"""The last part of a recommendation: what to do next, and why."""

import math
from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN
from itertools import pairwise

from wmdp_engine.explain.circumstances import Circumstances
from wmdp_engine.explain.mixing import Unmixed
from wmdp_engine.explain.plain import (
    capitalized,
    doubts_in_words,
    estimate_shown,
    no_policy_loses,
    share_shown,
    shown,
)
from wmdp_engine.trusted.conventions import ACCEPTED_CHANCE, ACCEPTED_SHARE
from wmdp_engine.trusted.documents.certificate import Certificate, SampleSize
from wmdp_engine.trusted.documents.usability import accepted_loss

# A bound this many times what is accepted is no matter of judgement.
FAR_BEYOND = 5


def provably_poor(certificate: Certificate) -> bool:
    if certificate.target:
        return certificate.target == "missed"
    # Above the accepted loss, no data could ever make it one to use.
    tenth = ACCEPTED_SHARE * abs(certificate.value.estimate)
    return certificate.loss_lower_bound > min(tenth, accepted_loss(certificate))


def for_doubts(certificate: Certificate) -> str:
    """One doubt and its remedy, as mending it often ends the others."""
    doubts = [each for each in certificate.assumptions if each.status == "doubted"]
    chosen = sorted(doubts, key=lambda each: each.patch is None)[:1]
    remedy, others = chosen and chosen[0].remedy, len(doubts) - 1
    return _joined(
        "Do not rely on it yet.",
        doubts_in_words(chosen),
        remedy,
        "Then certify again." if remedy else "Revise the model, or the data.",
        others > 0
        and f"{others} other assumption{' is' if others == 1 else 's are'} in doubt too.",
    )


def for_overflows(shares: Mapping[str, float]) -> str:
    name = max(shares, key=lambda each: shares[each])
    others = " and ".join(f"'{each}'" for each in shares if each != name)
    return _joined(
        f"Do not rely on it yet. Under this policy '{name}' goes beyond its range in about "
        f"{shares[name]:.0%} of the steps, and the bound is for a plant that stops it there.",
        others and f"The same goes for {others}.",
        "Widen the range, or allow stronger actions. If the real plant does stop at that limit, "
        'say so with "outside": "saturate".',
    )


def criterion_holds_it_up(unmixed: Unmixed, certificate: Certificate, case: Circumstances) -> bool:
    """Whether more data or cells would be in vain. `paired` can get below a spread of gains."""
    spread = unmixed.spread
    return spread is None or _accepted(certificate, case) < spread <= certificate.loss_bound


def for_criterion(unmixed: Unmixed, certificate: Certificate, case: Circumstances) -> str:
    return _joined(
        _too_wide(certificate, case),
        f"The `average` criterion does not fit: {unmixed.cause}.",
        unmixed.remedy,
    )


def for_poor_policy(certificate: Certificate, case: Circumstances) -> str:
    least = shown(certificate.loss_lower_bound, ROUND_FLOOR)
    return _joined(
        f"Replace it: it is shown to lose at least {least}, which is more than "
        f"{_standard(certificate, case)}.",
        _learned_instead(certificate),
    )


def for_use(certificate: Certificate, case: Circumstances) -> str:
    if not case.has_input:
        return _for_figure(certificate, case)
    why = f": {_bound(certificate, case)} is within {_standard(certificate, case)}"
    worse = certificate.improvement and certificate.improvement.upper < 0
    return _joined(
        f"Use it{'' if certificate.optimal else why}.",
        _against_relative_target(certificate, case),
        certificate.verdict == "uninformative"
        and f"Little is at stake in the choice, as {_at_worst(certificate)}.",
        worse and "But the baseline is better still, so there is no cause to change.",
        case.supplied and _learned_instead(certificate),
    )


def _for_figure(certificate: Certificate, case: Circumstances) -> str:
    """With no choice to make, a loss of 0 says nothing of how well the value is known."""
    value, standard = certificate.value, _standard(certificate, case)
    width = value.upper - value.lower
    if width <= _accepted(certificate, case) or width <= case.rounding:
        return "You can rely on this figure."
    return _joined(
        f"Rely on that range, and not on one figure: it is wider than {standard}.",
        certificate.confidence < 1 and "More data would narrow it.",
    )


def for_strict_target(certificate: Certificate, case: Circumstances) -> str:
    """For a policy that is optimal, and still not shown to meet its target."""
    cause = f"Rounding keeps the bound above {_standard(certificate, case)}"
    if case.target_share and certificate.relative_loss_bound is None:
        cause = "The best policy's value may be 0, so no share of it can be a target"
    return f"{cause}. To use this policy, remove the target or set a larger `target_loss`."


def _accepted(certificate: Certificate, case: Circumstances) -> float:
    share = (case.target_share or 0) * abs(certificate.value.estimate)
    return share or case.target_loss or accepted_loss(certificate)


def for_grid(certificate: Certificate, case: Circumstances) -> str:
    if not case.gridded:
        return _joined(
            _too_wide(certificate, case),
            "Nothing was sampled, so data cannot help. Narrow the ranges of the noise or the "
            "actions, or give a discount in place of a long-run average.",
        )
    if case.policy_cells:
        return _joined(
            _too_wide(certificate, case),
            "Most of it comes from the grid, which is the supplied policy's own. Give the states "
            "more `cells`, in a number that keeps the policy's edges.",
            _learned_instead(certificate),
        )
    changes = [
        case.own_cells and "raise or remove the states' `cells`",
        not (certificate.target or case.own_cells)
        and "set a target (`target_loss`), for which the engine refines the grid",
        not case.has_start and "give a `start`, so that the cells gather where they matter",
        "narrow the states' ranges",
    ]
    *others, last = [change for change in changes if change]
    return _joined(
        _too_wide(certificate, case),
        "Most of it comes from the grid, which more data would not change.",
        capitalized(f"{'; '.join(others)}; or {last}." if others else f"{last}."),
        case.supplied and _learned_instead(certificate),
    )


def for_data(certificate: Certificate, case: Circumstances) -> str:
    return _joined(
        _too_wide(certificate, case),
        _more_samples(certificate, case) if certificate.confidence < 1 else _better_model(case),
        case.supplied and _learned_instead(certificate),
    )


def _too_wide(certificate: Certificate, case: Circumstances) -> str:
    standard = _standard(certificate, case)
    if provably_poor(certificate):
        return f"Do not use it: it is shown to lose more than {standard}."
    if case.target_share and certificate.relative_loss_bound is None:
        return (
            f"The bound cannot be held against {standard}, as the best policy's value may be 0; "
            "a `target_loss` has no such need."
        )
    if certificate.verdict == "uninformative" and case.has_input:
        return f"The bound says too little to act on, as {_at_worst(certificate)}."
    saves = certificate.improvement and certificate.improvement.lower > 0
    more, so = "more", "so act on it only if you can accept that"
    if certificate.loss_bound > FAR_BEYOND * _accepted(certificate, case):
        more, so = "far more", "so do not act on it yet"
    if saves:
        so = "but it is shown to beat the baseline, so it is worth using meanwhile"
    return _joined(
        capitalized(f"{_bound(certificate, case)} is {more} than {standard}, {so}."),
        _against_relative_target(certificate, case),
    )


def _bound(certificate: Certificate, case: Circumstances) -> str:
    if certificate.loss_unit != "probability":
        return "the bound" if case.has_input else "the width of that range"
    return "the possible gap to the best chance" if case.has_input else "the margin of that chance"


def _at_worst(certificate: Certificate) -> str:
    trivial = next(each.loss_bound for each in certificate.bounds if each.method == "trivial")
    return no_policy_loses(trivial or certificate.loss_bound)


def _standard(certificate: Certificate, case: Circumstances) -> str:
    if case.target_loss:
        return f"the target of {case.target_loss:,.12g}"
    if case.target_share:
        return f"the target of {100 * case.target_share:.12g}%"
    if certificate.target:
        return "the target"
    if certificate.loss_unit != "probability":
        return "a tenth of the estimate"
    tenth = ACCEPTED_SHARE * abs(certificate.value.estimate)
    poor = case.supplied and tenth < certificate.loss_lower_bound <= ACCEPTED_CHANCE
    return "a tenth of the estimate" if poor else f"{ACCEPTED_CHANCE:g}"


def _against_relative_target(certificate: Certificate, case: Circumstances) -> str | None:
    """That target has a base of its own, which no other sentence gives."""
    share = certificate.relative_loss_bound
    if not (case.target_share and share) or certificate.optimal:
        return None
    least = certificate.loss_bound / share
    return (
        f"The target counts from the least that the best policy's value can be, "
        f"{shown(least, ROUND_FLOOR, 4)}, of which the bound is {share_shown(share, 1)}."
    )


def _learned_instead(certificate: Certificate) -> str | None:
    """Beside a supplied policy, if the learned one is estimated to do visibly better."""
    learned, own = certificate.learned_value, certificate.value
    if not learned or abs(learned.estimate - own.estimate) <= 0.01 * abs(own.estimate):
        return None
    return (
        f"The learned policy's estimate is {estimate_shown(learned)}, against this one's "
        f"{estimate_shown(own)}; remove `policy` from the problem to get it."
    )


def _better_model(case: Circumstances) -> str:
    if "reference" in case.declared_errors:
        return "It comes from how far the model is from its `reference`: bring the two closer."
    fields = " and ".join(f"`{name}`" for name in case.declared_errors)
    return f"It comes from the declared {fields}: measure the system more closely, to lower that."


def _more_samples(certificate: Certificate, case: Circumstances) -> str:
    advice = certificate.sample_size
    if advice is None:
        hidden = (
            "Drifting or censored noise leaves a part that no rows remove. " * case.hidden_noise
        )
        return f"Gather more data. {hidden}To learn how many, turn on `sample_advice`."
    if advice.recommended is None:
        return capitalized(f"{advice.reason or 'gather more data'}.")
    if advice.recommended <= advice.current:
        return f"Gather more data than the present {advice.current:,} samples."
    gather = f"Gather more data: about {advice.recommended:,} samples in all"
    gather += f", against {advice.current:,} now, should"
    if certificate.target:
        return f"{gather} meet the target."
    gather += f" bring it to {shown(advice.target_loss, ROUND_HALF_EVEN)}."
    goal = accepted_loss(certificate)
    standard = _standard(certificate, case)
    if size := _size_for(advice, goal):
        roughly, already = shown(size, ROUND_CEILING, 2), "already " * (advice.target_loss < goal)
        # The curve is the typical bound, and the advice one that nine in ten data sets reach.
        if size < 0.7 * advice.recommended if already else size > 1.3 * advice.recommended:
            return f"{gather} Roughly {roughly} should {already}bring it to {standard}."
    if size or advice.target_loss <= goal or not advice.curve:
        return gather
    if advice.floor >= goal:
        floor = shown(advice.floor, ROUND_HALF_EVEN, 2)
        return f"{gather} No number of samples takes it below about {floor}."
    target = shown(goal, ROUND_FLOOR, 2)
    return f"{gather} To learn how many more reach {standard}, set `target_loss` to {target}."


def _size_for(advice: SampleSize, goal: float) -> float | None:
    """Where the advice's curve crosses the goal, if it does."""
    for before, after in pairwise(advice.curve):
        if 0 < after.loss_bound <= goal < before.loss_bound:
            fall = math.log(before.loss_bound / after.loss_bound)
            part = math.log(before.loss_bound / goal) / fall
            return before.samples * math.pow(after.samples / before.samples, part)
    return None


def _joined(*sentences: object) -> str:
    """Those that apply: a condition that fails leaves something false in a sentence's place."""
    return " ".join(each for each in sentences if isinstance(each, str) and each)
