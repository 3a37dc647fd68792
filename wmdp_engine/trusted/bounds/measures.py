"""The check of a problem's measures and limits, from their exhibits. See docs/measures.md."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from wmdp_engine.trusted.bounds.bracket import require_finite
from wmdp_engine.trusted.bounds.evaluation import policy_ends
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.bounds.kinds import check_any, read_witness
from wmdp_engine.trusted.bounds.limits import (
    Beside,
    Means,
    Relaxed,
    per_step,
    proves_infeasible,
    under_limits,
    weights_of,
)
from wmdp_engine.trusted.documents.archive import POLICY, PRICING, Exhibit, exhibit_in
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.priced import Case, require_measures
from wmdp_engine.trusted.rounding import Side

# Folders. Measures are numbered in the order of their names, which stay out of paths.
MEASURES, RELAXED, INFEASIBLE = "measures/", "limits/relaxed/", "limits/infeasible/"
OWN_COST, LEARNED = "limits/cost/", "limits/learned/"
LEARNED_COST = f"{LEARNED}cost/"


class Assessed(NamedTuple):
    means: Means
    found: Findings
    """Against the policies that meet the limits."""
    infeasible: bool


def folder_of(problem: Problem, measure: str, within: str = "") -> str:
    return f"{within}{MEASURES}{sorted(problem.measures).index(measure)}/"


def limited(problem: Problem) -> list[str]:
    return sorted(name for name, each in problem.measures.items() if each.limit is not None)


def certified_case(case: Case, found: Findings) -> Case:
    """A supplied rule stays as it is, since it may do more in a cell than its exported table."""
    return case if case.problem.policy else case.following(found.policy)


def check_measures(
    case: Case, model: Frame, free: Findings, files: Mapping[str, bytes]
) -> Assessed:
    """`model` and `free` are the case's own, with no regard to the limits."""
    problem = case.problem
    require_measures(problem)
    certified = certified_case(case, free)

    def means(of: Case, names: list[str], within: str = "") -> Means:
        found = {}
        for name in names:
            pricing, arrays = finite_exhibit(files, folder_of(problem, name, within))
            priced = of.on(pricing.plant).priced({name: 1.0}, own=False)
            low, high = policy_ends(priced, arrays)
            found[name] = Interval(
                per_step(priced, low, Side.LOWER), per_step(priced, high, Side.UPPER)
            )
        return found

    def cost(of: Case, folder: str) -> Interval:
        pricing, arrays = finite_exhibit(files, folder)
        low, high = policy_ends(of.on(pricing.plant).priced({}, own=True), arrays)
        return Interval(low.values, high.values)

    def relaxed(of: Case, folder: str, own: bool) -> Relaxed:
        pricing, arrays = finite_exhibit(files, folder)
        of = of.on(pricing.plant)
        priced = of.priced(weights_of(problem.measures, pricing.multipliers), own)
        witness = read_witness(priced.criterion, of.recipe, arrays)
        return Relaxed(pricing.multipliers, check_any(priced, witness))

    measured = means(certified, list(problem.measures))
    if not limited(problem):
        return Assessed(measured, free, False)
    relaxations: list[Relaxed] = []
    while (folder := f"{RELAXED}{len(relaxations)}/") + PRICING in files:
        relaxations.append(relaxed(certified, folder, own=True))
    beside = None
    if LEARNED + POLICY in files:
        learned = case.following(Policy.from_dict(json.loads(files[LEARNED + POLICY])))
        beside = Beside(
            cost(certified, OWN_COST),
            cost(learned, LEARNED_COST),
            means(learned, limited(problem), LEARNED),
        )
    infeasible = INFEASIBLE + PRICING in files and proves_infeasible(
        model, problem.measures, relaxed(case.following(None), INFEASIBLE, own=False)
    )
    found = under_limits(model, problem.measures, measured, free, relaxations, beside)
    return Assessed(measured, found, infeasible)


def finite_exhibit(files: Mapping[str, bytes], folder: str) -> Exhibit:
    """Finite, like the bundle's own witness. A NaN would pass for a branch that is undefined."""
    exhibit = exhibit_in(files, folder)
    for array in exhibit.arrays.values():
        require_finite(array)
    return exhibit
