"""The end of the pipeline: how much more data would help, and what to do. Neither is a bound."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from wmdp_engine.comparing.improvement import in_words
from wmdp_engine.explain.circumstances import Circumstances
from wmdp_engine.explain.mixing import Unmixed
from wmdp_engine.explain.recommendation import recommendation_of
from wmdp_engine.explain.shapes import policy_in_words
from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import Stated
from wmdp_engine.explain.wording import guarantee
from wmdp_engine.measuring.pipeline import Outcome, limited_again
from wmdp_engine.measuring.telling import advice_on_limits
from wmdp_engine.planning.pilot import advise
from wmdp_engine.planning.tolerance import tolerance_curve
from wmdp_engine.solving import solve_again
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.witness import Witness
from wmdp_engine.trusted.documents.certificate import Certificate, Tolerance
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import DATA, Samples, Tables
from wmdp_engine.trusted.models.dynamics.build import DynamicsAbstraction
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.parallel import THREADS

SMALL_OUTCOMES = 250_000
MANY_COUPLED_OUTCOMES = 10**7


def add_advice(
    certificate: Certificate,
    case: Case,
    solved: Solved,
    outcome: Outcome | None,
    importance: Vector | None,
    report: Callable[[str, float], None],
) -> None:
    problem, tables, claims = case.problem, case.tables, solved.claims

    def again(problem: Problem, tables: Tables) -> Stated:
        if outcome and outcome.choice and outcome.choice.multipliers.any():
            return limited_again(problem, tables, outcome)
        return solve_again(problem, tables, solved)

    def rerun(samples: Samples, done: float) -> Stated:
        report("estimating the sample size", 0.3 + 0.6 * done)
        return again(problem, tables | {DATA: samples})

    if outcome and certificate.limits and certificate.limits.status != "met":
        certificate.sample_size = advice_on_limits(certificate, outcome)
        return
    samples = tables[DATA]
    curve: Callable[[], list[Tolerance]]
    curve = partial(tolerance_curve, problem, samples, claims, partial(again, tables=tables))
    with ThreadPoolExecutor(1) as beside:
        if THREADS > 1 and not outcome and _is_small(claims):
            curve = beside.submit(curve).result
        certificate.sample_size = advise(
            problem, samples, claims, solved.estimate, importance, rerun, _has_many_couples(solved)
        )
        report("estimating what a drift would cost", 0.9)
        certificate.tolerance = curve()


def _has_many_couples(solved: Solved) -> bool:
    model, witness = solved.claims.model, solved.witness
    if not (isinstance(model, DynamicsAbstraction) and isinstance(witness, Witness)):
        return False
    couples = witness.paired.couples.size if witness.paired else 0
    return couples * model.actions.size * model.backups.row_work > MANY_COUPLED_OUTCOMES


def _is_small(claims: Stated) -> bool:
    """Whether its solves leave a core idle, and two at once take little memory."""
    model = claims.model
    return (
        isinstance(model, DynamicsAbstraction)
        and model.allowed_somewhere.size * model.backups.row_work <= SMALL_OUTCOMES
    )


def recommend(
    certificate: Certificate,
    stated: Problem,
    claims: Stated,
    overflows: dict[str, float],
    unmixed: Unmixed | None,
) -> None:
    """It reads the rest of the certificate, so it comes last."""
    problem = stated.at()
    cost = [guarantee(problem, claims, certificate.value, certificate.confidence)]
    if certificate.limits and certificate.limits.status == "met":
        limited = [repr(each.name) for each in certificate.measures if each.limit]
        cost.append(f"It keeps to the limit{'s' * (len(limited) > 1)} on {' and '.join(limited)}.")
    if certificate.improvement:
        cost.append(in_words(certificate.improvement))
    certificate.recommendation = recommendation_of(
        certificate,
        Circumstances.of(certificate, problem, overflows, claims.rounding, unmixed),
        policy_in_words(stated, claims.found.policy).headline,
        " ".join(cost),
    )
