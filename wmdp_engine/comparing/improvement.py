"""Bounding what the certified policy saves on the baseline, with the files that prove it."""

from decimal import ROUND_CEILING, ROUND_FLOOR

import numpy as np

from wmdp_engine.choosing.learn import probe_rule
from wmdp_engine.comparing.baseline import about_baseline
from wmdp_engine.explain.plain import shown
from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import RELATIVE_PAD, Stated
from wmdp_engine.measuring.gauges import Posts, keeping, priced
from wmdp_engine.packing import exhibit_files, witness_files
from wmdp_engine.search.improvement import Evaluated, search_improvement
from wmdp_engine.trusted.bounds.improvement import check
from wmdp_engine.trusted.bounds.improvement.check import Contest
from wmdp_engine.trusted.bounds.improvement.runs import following
from wmdp_engine.trusted.bounds.measures import certified_case
from wmdp_engine.trusted.documents.archive import Exhibit
from wmdp_engine.trusted.documents.certificate import Improvement
from wmdp_engine.trusted.documents.recipe import Pricing
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.plants.plain import PlainPlant
from wmdp_engine.trusted.models.priced import Case


def improvement_of(
    case: Case, solved: Solved, free: Stated
) -> tuple[Improvement, dict[str, bytes]]:
    """`case` has the certificate's recipe, and `free` its claims with no regard to limits."""
    model, files = free.model, {}

    def evaluated(of: Case, folder: str) -> Evaluated:
        if draft := solved.draft:
            runs = draft.runs_under(draft.supplied_actions(of.problem, of.tables))
            built, plant = priced(of, {}, True, Posts(runs, solved.effort, draft.share_of_effort))
        else:
            built, plant = keeping(following(of, model)), of.recipe.plant
        found = Evaluated(built, must_end=folder == check.BASELINE_COST)
        files.update(exhibit_files(folder, Exhibit(Pricing(plant=plant), found.arrays)))
        return found

    with about_baseline():
        baseline = case.under_baseline()
        probe_rule(baseline.problem, _listed(free))
        theirs = evaluated(baseline, check.BASELINE_COST)
    ours = evaluated(certified_case(case, free.found), check.CERTIFIED_COST)
    contest = Contest.of(case.problem, model, solved.witness, free.found, ours.run, theirs.run)
    arrays = search_improvement(contest, ours, theirs)
    lower, upper = _padded(contest, free, *contest.improvement(arrays))
    starts = model.start_cells
    saved = np.average(theirs.estimate[starts] - ours.estimate[starts], weights=model.start_weights)
    estimate = float(np.clip(saved, lower, upper)) if np.isfinite(saved) else (lower + upper) / 2
    stated = Improvement(estimate=estimate, lower=lower, upper=upper)
    return stated, files | witness_files(arrays, check.BASELINE)


def in_words(improvement: Improvement) -> str:
    """Each number is rounded to the side on which the sentence stays true."""
    lower, upper = improvement.lower, improvement.upper
    if lower == upper == 0:
        return "It acts as the baseline does."
    if lower > 0:
        return f"It saves at least {shown(lower, ROUND_FLOOR)} on the baseline."
    if upper < 0:
        return f"It is worse than the baseline, by at least {shown(-upper, ROUND_FLOOR)}."
    return (
        f"It is not shown to beat the baseline: it may save up to {shown(upper, ROUND_CEILING)}, "
        f"or lose up to {shown(0.0 - lower, ROUND_CEILING)}."
    )


def _listed(claims: Stated) -> Frame:
    """On plain cells, the model's own actions include points of each range."""
    step = claims.model.one_step
    return step.plant if isinstance(step, PlainPlant) else step


def _padded(contest: Contest, free: Stated, lower: float, upper: float) -> tuple[float, float]:
    """By what an auditor's last bits can move. Ends that cross lie off the certificate's event."""
    if contest.identical:
        return lower, upper
    lower, upper = sorted((lower, upper))
    ends = np.abs([*contest.certified.cost, *contest.baseline.cost])
    pad = RELATIVE_PAD * (upper - lower) + 2 * free.pad + 1e-9 * ends[np.isfinite(ends)].max()
    return float(lower - pad), float(upper + pad)
