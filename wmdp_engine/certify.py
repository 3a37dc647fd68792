"""The pipeline: problem and data → abstraction → search → witness → check → certificate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wmdp_engine.advising import add_advice, recommend
from wmdp_engine.choosing.learn import learn
from wmdp_engine.comparing.backtest import backtest_of
from wmdp_engine.comparing.baseline import baseline_assumptions, require_baseline, require_earlier
from wmdp_engine.comparing.improvement import improvement_of, in_words
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.explain.assumptions import assumptions_of
from wmdp_engine.explain.attribution import log_importance
from wmdp_engine.explain.certificate import certificate_of, values_of
from wmdp_engine.explain.mixing import why_unmixed
from wmdp_engine.explain.overflow import overflow_warnings, overflows_of
from wmdp_engine.explain.wording import idle_declarations, warnings_of
from wmdp_engine.formats.sources import LocalSources, Sources
from wmdp_engine.inputs import read_inputs
from wmdp_engine.measuring.pipeline import with_measures
from wmdp_engine.measuring.telling import tell
from wmdp_engine.packing import pack, problem_file
from wmdp_engine.parsing import parse_problem
from wmdp_engine.planning.guarantee import plan
from wmdp_engine.preflight import preflight
from wmdp_engine.solving import solve
from wmdp_engine.trusted.documents.archive import PROBLEM
from wmdp_engine.trusted.documents.certificate import Certificate, SampleSize
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import DATA
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.noise.idle import without_idle_noise
from wmdp_engine.warming import warm_up

__all__ = ["Result", "certify", "warm_up"]


@dataclass(frozen=True)
class Result:
    """A certificate, unsigned, with the files that prove it; or, for a plan, the plan alone."""

    certificate: Certificate | None
    plan: SampleSize | None
    files: dict[str, bytes]

    @cached_property
    def decisions(self) -> DecisionTable:
        if self.certificate is None:
            raise ProblemError("a plan has no policy; gather the data, and certify")
        return DecisionTable.from_files(self.files)

    @property
    def policy(self) -> Policy:
        return self.decisions.policy


def certify(
    problem: Problem | Mapping[str, Any],
    sources: Sources | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Result:
    """Raises a ProblemError, which names the place and the remedy, for bad input."""
    stated, report = parse_problem(problem), progress or (lambda *_: None)
    problem = stated.at()
    preflight(problem)
    if problem.task == "plan":
        return Result(None, plan(problem), {})
    report("reading the data", 0.0)
    sources = sources or LocalSources()
    require_earlier(problem, sources)
    inputs = read_inputs(problem, sources)
    report("learning the model", 0.05)
    tables, problem = inputs.tables, without_idle_noise(problem)
    recipe, model = learn(problem, tables)
    assumptions = assumptions_of(problem, recipe, model, inputs.selections.get(DATA), stated)
    assumptions += baseline_assumptions(problem, model)
    require_baseline(Case(problem, tables, recipe), model)
    report("searching and checking", 0.1)
    solved, outcome = solve(problem, tables, recipe, model), None
    if problem.measures:
        report("bounding the measures", 0.2)
        outcome = with_measures(Case(problem, tables, recipe), model, solved)
        solved = outcome.solved

    claims, witness, found = solved.claims, solved.witness, solved.claims.found
    values = values_of(claims, solved.estimate, (found.lower, found.upper))
    files = (
        pack(tables, solved.recipe, witness)
        | DecisionTable(found.policy, *values, found.loss).to_files()
    )
    files |= outcome.files if outcome else {}
    files[PROBLEM] = problem_file(stated, inputs.digests)
    certificate = certificate_of(problem, solved, assumptions, inputs.uses, files)
    if outcome:
        tell(certificate, outcome)
    case = Case(problem, tables, solved.recipe)
    if problem.baseline:
        report("comparing with the baseline", 0.25)
        free = (outcome and outcome.free) or claims
        certificate.improvement, exhibits = improvement_of(case, solved, free)
        certificate.summary += f" {in_words(certificate.improvement)}"
        files |= exhibits
    importance, overflows = log_importance(claims, witness), overflows_of(problem, claims)
    unmixed = why_unmixed(solved)
    certificate.warnings = [
        *overflow_warnings(overflows),
        *([unmixed.warning] if unmixed else []),
        *warnings_of(problem, claims.model, solved.learned_estimate, importance),
        *idle_declarations(stated, tables),
        *inputs.warnings,
        *solved.warnings,
    ]
    if problem.backtest:
        report("replaying the held-out rows", 0.28)
        held_out = inputs.selections[DATA].held_out
        assert held_out is not None
        certificate.backtest, series, warnings = backtest_of(case, claims, held_out)
        certificate.warnings += warnings
        files |= series

    if recipe.shares and problem.sample_advice:
        add_advice(certificate, case, solved, outcome, importance, report)
    recommend(certificate, stated, claims, overflows, unmixed)
    return Result(certificate, None, files)
