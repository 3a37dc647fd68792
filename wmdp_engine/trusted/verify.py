"""Rebuild the abstraction from the data, and recompute every bound from the witness.

Nothing here searches, chooses, parses a user's file or retests an assumption.
"""

import json
from collections.abc import Iterator, Mapping

import numpy as np

from wmdp_engine.trusted import formats
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.claims import Claims
from wmdp_engine.trusted.bounds.improvement.check import check_improvement
from wmdp_engine.trusted.bounds.kinds import check_any
from wmdp_engine.trusted.bounds.limits import over_starts, status_of
from wmdp_engine.trusted.bounds.measures import Assessed, check_measures, limited
from wmdp_engine.trusted.conventions import ACCEPTED_SHARE, INFORMATIVE_SHARE, OPTIMAL_WITHIN
from wmdp_engine.trusted.documents import archive
from wmdp_engine.trusted.documents.certificate import Certificate, Check
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import EARLIER_BASELINE, EARLIER_POLICY, Tables
from wmdp_engine.trusted.documents.usability import usable
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.build import fits_in
from wmdp_engine.trusted.models.finite.build import FiniteAbstraction
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.models.whole import build_whole
from wmdp_engine.trusted.rounding import Side

STEPS = ("inputs", "model", "witness", "policy", "bounds", "states", "verdict")


def verify(
    certificate: Certificate | Mapping[str, object], files: Mapping[str, bytes]
) -> list[Check]:
    """A checklist that stops at its first failure. It never raises for what the files hold."""
    checks: list[Check] = []
    evidence = None
    try:
        with np.errstate(all="ignore"):
            claimed = Certificate.model_validate(certificate)
            evidence = formats.read(claimed.format, files)
            for name, detail in zip(STEPS, _steps(claimed, evidence, files), strict=True):
                checks.append(Check(name=name, passed=True, detail=detail))
    # Signed files may still hold anything, and whatever they break is a failed check.
    except Exception as error:
        if isinstance(error, MemoryError | ImportError | OSError) or type(error) is RuntimeError:
            raise  # this machine could not check, which says nothing of the certificate
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        detail = cause[:500] or type(error).__name__
        for fault in formats.faults_in(evidence) if evidence else ():
            detail += f"; it meets a known fault of its format, {fault}"
        checks.append(Check(name=STEPS[len(checks)], passed=False, detail=detail))
    return checks


def _require(holds: object, failure: str) -> None:
    """Each condition is written so that a NaN makes it false."""
    if not holds:
        raise ValueError(failure)


def _steps(
    certificate: Certificate, evidence: formats.Evidence, files: Mapping[str, bytes]
) -> Iterator[str]:
    format, problem, tables, recipe, witness = evidence
    _require(
        certificate.problem_digest == archive.digest(files[archive.PROBLEM]), "another problem"
    )
    rows = _rows_of_problem(certificate, problem, tables)
    yield f"the problem, {rows:,} rows of data, the recipe and the witness, in format {format}"

    case, exported = Case(problem, tables, recipe), json.loads(files[archive.POLICY])
    _require(format > 1 or not problem.measures, "format 1 has no measures")
    _require(format > 1 or not problem.baseline, "format 1 has no baseline")
    if recipe.imposed:
        _require(limited(problem) and not problem.policy, "no limit lets a policy be imposed")
        case = case.following(Policy.from_dict(exported))
    model = build_whole(case.problem, case.tables, recipe, format=format)
    confidence = problem.confidence if recipe.shares else 1.0
    _require(certificate.confidence <= confidence, f"the confidence is only {confidence}")
    _require(certificate.alpha_shares == recipe.shares, "the shares of α are not the recipe's")
    yield (
        f"rebuilt {model.grid.size:,} cells × {model.actions.size:,} actions, spending "
        f"α = {sum(recipe.shares.values()):.3g}{formats.reading_of(evidence)}"
    )

    found = check_any(model, witness)
    assessed = Assessed({}, found, False)
    if problem.measures:
        assessed = check_measures(case, model, found, files)
    saved = check_improvement(case, model, witness, found, files) if problem.baseline else None
    claims = Claims(model, assessed.found)
    yield "its arrays are finite and complete, and its policy is allowed"

    _require(certificate.policy_digest == archive.digest(files[archive.POLICY]), "another policy")
    _require(
        Policy.from_dict(exported).to_dict() == claims.found.policy.to_dict(),
        "the bounds are for another policy",
    )
    yield "the exported policy is the one that the bounds are for"

    _estimates(certificate, model.one_step)
    yield (
        _bounds(certificate, claims)
        + _measures(certificate, problem, model, assessed)
        + _improvement(certificate, saved)
    )
    yield _states(certificate, claims, archive.arrays_in(files, archive.DECISIONS))
    yield _verdict(certificate, claims, problem)


def _rows_of_problem(certificate: Certificate, problem: Problem, tables: Tables) -> int:
    """That the tables are those which the problem names, and no others."""
    named = {".".join(path): data for path, data in problem.data().items()}
    supplied = {EARLIER_POLICY: problem.policy, EARLIER_BASELINE: problem.baseline}
    earlier = {place for place, policy in supplied.items() if policy and policy.certificate}
    _require(tables.keys() == named.keys() | earlier, "the tables are not those of the problem")
    for place, data in named.items():
        counted = tables[place].repeats is not None
        _require(counted == bool(data.repeats), f"the repeats of {place} are not as declared")
    digests = [digest for data in named.values() for digest in data.dataset_ids]
    rows = sum(tables[place].rows for place in named)
    _require([use.dataset for use in certificate.data] == digests, "`data` names other data sets")
    _require(sum(use.rows_used for use in certificate.data) == rows, "`data` counts other rows")
    for field in ("name", "labels", "series"):
        same = getattr(certificate, field) == getattr(problem, field)
        _require(same, f"`{field}` is not the problem's")
    _require(certificate.loss_unit == problem.criterion.unit, "`loss_unit` is not the criterion's")
    return rows


def _estimates(certificate: Certificate, model: Frame) -> None:
    """The fitted intervals, and the distances from a reference model."""
    for each in certificate.parameters:
        low, high = fits_in(model)[each.equation].intervals[each.name]
        _require(each.lower <= low and high <= each.upper, f"'{each.name}' is claimed too narrowly")
    if comparison := certificate.comparison:
        truth = isinstance(model, FiniteAbstraction) and model.truth
        _require(truth, "there is no reference to compare with")
        assert isinstance(model, FiniteAbstraction) and model.backups.errors is not None
        errors = model.backups.errors
        for claim, found in (
            (comparison.kernel_distance, errors.radius.max()),
            (comparison.cost_error, errors.cost.max()),
        ):
            _require(found <= claim * (1 + 1e-6), "the reference is further off than claimed")


def _bounds(certificate: Certificate, claims: Claims) -> str:
    found = {bound.method: bound.loss_bound for bound in claims.found.bounds}
    stated = {bound.method: bound.loss_bound for bound in certificate.bounds}
    _require(stated.get(certificate.method) is not None, "`method` names no bound")
    # The headline may take a different method's bound at each state.
    comparisons: list[tuple[str, float | None, float | None]] = [
        *(
            (bound.method, bound.loss_bound, found.get(bound.method))
            for bound in certificate.bounds
        ),
        ("loss", certificate.loss_bound, claims.loss),
        ("exact", getattr(certificate.comparison, "exact_loss", None), found.get("exact")),
    ]
    for method, claim, proved in comparisons:
        _require(
            claim is None or (proved is not None and proved <= claim),
            f"the {method} bound is claimed to be {claim}, but the witness gives {proved}",
        )
    relative = certificate.relative_loss_bound
    _require(
        relative is None or (claims.relative_loss is not None and claims.relative_loss <= relative),
        f"the relative bound is claimed to be {relative}, but is {claims.relative_loss}",
    )
    _require(
        certificate.loss_lower_bound <= claims.least_loss,
        f"the loss is claimed to be at least {certificate.loss_lower_bound}, but the witness "
        f"gives {claims.least_loss}",
    )
    return (
        f"the loss is at most {claims.loss:.6g}, within the claim of {certificate.loss_bound:.6g}"
    )


def _measures(certificate: Certificate, problem: Problem, model: Frame, found: Assessed) -> str:
    names = sorted(each.name for each in certificate.measures)
    _require(names == sorted(problem.measures), "`measures` are not the problem's")
    for stated in certificate.measures:
        name, measure = stated.name, problem.measures[stated.name]
        low, high = over_starts(model, found.means[name])
        _require(
            stated.lower <= low and high <= stated.upper,
            f"the measure '{name}' is claimed too narrowly; the witness gives {low} to {high}",
        )
        _require(stated.lower <= stated.estimate <= stated.upper, f"'{name}' misses its estimate")
        same = (stated.at_most, stated.at_least) == (measure.at_most, measure.at_least)
        _require(same, f"the limit on '{name}' is not the problem's")
        status = status_of(model, measure, found.means[name])
        _require(
            stated.limit in (status, status and "undecided"), f"the limit on '{name}' is {status}"
        )
    statuses, limits = (
        [each.limit for each in certificate.measures if each.limit],
        certificate.limits,
    )
    _require(bool(statuses) == (limits is not None), "`limits` does not fit the problem")
    if limits:
        met = set(statuses) == {"met"}
        proved = {"met": met, "missed": "missed" in statuses, "infeasible": found.infeasible}
        _require(proved.get(limits.status, True), f"the limits are not shown to be {limits.status}")
        _require(
            limits.status == "met" or certificate.verdict != "certified",
            "the limits are not shown to be met, so the verdict cannot be certified",
        )
    held = f"; the intervals of its {len(names)} measure(s) hold" if names else ""
    return held + (f", and the limits are {limits.status}" if limits else "")


def _improvement(certificate: Certificate, saved: tuple[float, float] | None) -> str:
    stated = certificate.improvement
    _require((stated is None) == (saved is None), "`improvement` does not fit the problem")
    if stated is None or saved is None:
        return ""
    _require(
        stated.lower <= saved[0] and saved[1] <= stated.upper,
        f"the improvement is claimed too narrowly; the witness gives {saved[0]} to {saved[1]}",
    )
    _require(stated.lower <= stated.estimate <= stated.upper, "the improvement misses its estimate")
    return f"; the improvement on the baseline is from {saved[0]:.6g} to {saved[1]:.6g}"


def _states(certificate: Certificate, claims: Claims, decisions: dict[str, Vector]) -> str:
    lower, upper = claims.in_user_sign(claims.found.lower, claims.found.upper)
    for name, smaller, larger in (
        ("lower value", decisions["lower"], lower),
        ("upper value", upper, decisions["upper"]),
        ("loss bound", claims.found.loss, decisions["loss_bound"]),
    ):
        _require(
            smaller.shape == larger.shape and smaller.dtype == larger.dtype,
            f"the {name}s do not fit the cells",
        )
        _require(
            (smaller <= larger).all(), f"some state's {name} claims more than the witness gives"
        )
    start = claims.model.start_cells
    cell = int(start[decisions["loss_bound"][start].argmax()])
    value = certificate.value
    if claims.model.start_weights is not None:
        ends = claims.value(lower, Side.LOWER), claims.value(upper, Side.UPPER)
        _require(value.lower <= ends[0] and ends[1] <= value.upper, "`value` is too narrow")
        _require(value.lower <= value.estimate <= value.upper, "`value` leaves out its estimate")
    else:
        same = all(end == decisions[name][cell] for name, end in value)
        _require(same, "`value` is not that of its start state")
    if learned := certificate.learned_value:
        _require(claims.found.learned, "there is no learned policy beside the certified one")
        low, high = claims.in_user_sign(*(claims.found.learned or (lower, upper)))
        _require(
            learned.lower <= claims.value(low, Side.LOWER, cell)
            and claims.value(high, Side.UPPER, cell) <= learned.upper,
            "`learned_value` is too narrow",
        )
    return f"the values and loss bounds of all {lower.size:,} cells hold"


def _verdict(certificate: Certificate, claims: Claims, problem: Problem) -> str:
    doubted = any(assumption.status == "doubted" for assumption in certificate.assumptions)
    if certificate.verdict == "certified":
        _require(not doubted, "an assumption is doubted, so the verdict cannot be certified")
        share = INFORMATIVE_SHARE if certificate.format > 1 else 1.0
        beats = claims.trivial is None or claims.loss < share * claims.trivial
        # Where all costs are equal, every bound is rounding, and none can beat another.
        _require(
            beats or claims.loss <= 2e-9 * claims.optimum_sizes[1],
            "no bound beats `trivial`" + " by half" * (share < 1),
        )
    if certificate.target in ("met", "missed"):
        found = claims.target(problem, certificate.verdict)
        _require(found == certificate.target, f"the target is {found}, not {certificate.target}")
    if certificate.target == "met":
        _require(not doubted, "an assumption is doubted, so the target cannot be met")
        kept = not certificate.limits or certificate.limits.status == "met"
        _require(kept, "the limits are not shown to be met, so the target cannot be")
    _recommendation(certificate, claims, problem)
    target = f", with the target {certificate.target}" if certificate.target else ""
    return f"{certificate.verdict}{target}; the assumptions are as stated, and were not retested"


def _recommendation(certificate: Certificate, claims: Claims, problem: Problem) -> None:
    """`optimal` and `use` are claims. The other actions, and all the words, are advice."""
    if certificate.optimal:
        found, start = claims.found, claims.model.start_cells
        # Each start state's own value, as a huge one elsewhere would excuse any loss. Where every
        # value and cost is 0, the bound is rounding with nothing to set it against.
        sizes = np.maximum(np.maximum(-found.lower, found.upper), max(claims.smallest_cost, 1e-3))
        negligible = (found.loss <= OPTIMAL_WITHIN * sizes) & np.isfinite(sizes)
        _require(negligible[start].all(), "the policy is not shown to be optimal")
    if certificate.recommendation and certificate.recommendation.action == "use":
        aimed = problem.target_loss is not None or problem.target_relative_loss is not None
        _require(aimed == (certificate.target is not None), "`target` does not fit the problem")
        _require(usable(certificate), "its figures do not support the recommendation `use`")
        if not (aimed or certificate.optimal or certificate.loss_unit == "probability"):
            # The estimate is the signer's, so the share must also hold of a proved value.
            most = ACCEPTED_SHARE * claims.optimum_sizes[1] * (1 + 1e-5)
            _require(claims.loss <= most, "`use` rests on an estimate that no true value can have")
