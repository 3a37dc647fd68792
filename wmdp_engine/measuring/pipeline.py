"""From a solved problem to its measures and, under limits, to a policy that meets them."""

from dataclasses import dataclass, field, replace

import numpy as np

from wmdp_engine.choosing.learn import learn
from wmdp_engine.explain.solved import Solved
from wmdp_engine.explain.stated import Stated
from wmdp_engine.measuring.gauges import Posts, Reading, draft_of, priced, read_cost, read_measure
from wmdp_engine.measuring.on_cells import on_cells
from wmdp_engine.measuring.on_plants import OnPlant
from wmdp_engine.measuring.policies import Policies
from wmdp_engine.measuring.relaxing import refutation, tightest
from wmdp_engine.packing import exhibit_files, to_json
from wmdp_engine.search.limits import Choice, search_limits
from wmdp_engine.solving import solve
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds import measures as folders
from wmdp_engine.trusted.bounds.limits import Beside, step_weights, under_limits
from wmdp_engine.trusted.bounds.measures import certified_case, folder_of, limited
from wmdp_engine.trusted.documents.archive import POLICY
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import Tables
from wmdp_engine.trusted.models.abstraction import Abstraction
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.models.supplied import supplied_policy


@dataclass
class Outcome:
    solved: Solved
    """Under limits, its claims are against the policies that meet them."""
    certified: Case
    """With the certified policy as the supplied one."""
    posts: Posts | None
    readings: dict[str, Reading] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)

    # The rest is for limits.
    family: Policies | None = None
    choice: Choice | None = None
    """The learned policy that meets them, or comes closest."""
    bound_multipliers: Vector | None = None
    supplied: bool = False
    """Whether the certified policy is the user's own."""
    infeasible: bool = False
    free: Stated | None = None
    """The claims against every policy, whether or not it meets the limits."""


def with_measures(
    case: Case, model: Abstraction | Plant, solved: Solved, last: Outcome | None = None
) -> Outcome:
    """`case` and `model` are as they were learned, and `solved` takes no notice of limits.

    `last` is the outcome on other data. The search starts from it, and is then brief.
    """
    problem, free = case.problem, replace(case, recipe=solved.recipe)
    posts = _posts(solved, solved.claims.found.policy)
    if not limited(problem):
        return _measured(Outcome(solved, certified_case(free, solved.claims.found), posts))
    family, choice = _choose(free, solved, posts, last)
    learned = family.policy_of(choice.trial.points)
    family.look_at(learned)
    if not problem.policy:
        posts = family.posts
        if learned.to_dict() != solved.claims.found.policy.to_dict():
            solved = _imposed(case.following(learned), model)
    certified = certified_case(replace(case, recipe=solved.recipe), solved.claims.found)
    outcome = _measured(Outcome(solved, certified, posts, family=family, choice=choice))
    outcome.supplied = problem.policy is not None
    if not choice.trial.met and not last and (proof := refutation(family, choice.multipliers)):
        outcome.infeasible = True
        outcome.files |= exhibit_files(folders.INFEASIBLE, proof)
    _compare(outcome, learned, last)
    return outcome


def limited_again(problem: Problem, tables: Tables, last: Outcome) -> Stated:
    """The claims on other data."""
    recipe, model = learn(problem, tables)
    solved = solve(problem, tables, recipe, model)
    return with_measures(Case(problem, tables, recipe), model, solved, last).solved.claims


def spread_of(claims: Stated) -> float:
    """The range of one step's cost."""
    return (claims.trivial or 0.0) / float(step_weights(claims.model).max())


def _posts(solved: Solved, policy: Policy) -> Posts | None:
    return Posts.under(solved.draft, policy, solved.effort) if solved.draft else None


def _measured(outcome: Outcome) -> Outcome:
    problem = outcome.certified.problem
    for name in problem.measures:
        reading = outcome.readings[name] = read_measure(outcome.certified, name, outcome.posts)
        outcome.files |= exhibit_files(folder_of(problem, name), reading.exhibit)
    return outcome


def _choose(
    case: Case, solved: Solved, posts: Posts | None, last: Outcome | None
) -> tuple[Policies, Choice]:
    """A plant's grid was made for the policy with no limits, so it is then made anew."""
    bare, model = case.following(None), solved.claims.model
    family = OnPlant(bare, model, posts, solved.draft) if solved.draft else on_cells(bare, model)
    free = family.tried(family.points_of(solved.claims.found.policy))
    if case.problem.policy:
        free = family.tried(family.best(np.zeros(free.excess.size)))
    units, effort = family.units(free, spread_of(solved.claims)), family.effort
    if last and last.choice:
        share = 4 if solved.draft else 2
        brief = effort._replace(prices=effort.prices // share, switches=effort.switches // share)
        return family, search_limits(family, free, units, brief, last.choice.multipliers)
    if free.met or case.problem.policy or not isinstance(family, OnPlant):
        return family, search_limits(family, free, units, effort)
    rough = search_limits(family, free, units, effort._replace(switches=0, tolerance=0.1))
    recipe = family.draft.next_recipe(case.problem, case.tables, solved.effort)
    case = replace(case, recipe=recipe)
    posts = _posts(solved, family.policy_of(rough.trial.points))
    model = priced(case, {}, True, posts)[0]
    family = OnPlant(case, model, posts, draft_of(model, family.draft))
    free = family.tried(family.best(np.zeros(free.excess.size)))
    guess = rough.multipliers if rough.trial.met else None
    return family, search_limits(family, free, units, effort, guess)


def _imposed(case: Case, model: Abstraction | Plant) -> Solved:
    if isinstance(model, Abstraction):
        model = replace(model, supplied=supplied_policy(case.problem, case.tables, model))
    solved = solve(case.problem, case.tables, case.recipe, model)
    return replace(solved, recipe=solved.recipe.model_copy(update={"imposed": True}))


def _compare(outcome: Outcome, learned: Policy, last: Outcome | None) -> None:
    """Turns the claims into those against the policies that meet the limits."""
    solved, family, choice = outcome.solved, outcome.family, outcome.choice
    assert family is not None and choice is not None
    free, case, kept, beside = solved.claims, outcome.certified, [], None
    means = {name: reading.means for name, reading in outcome.readings.items()}
    if choice.trial.met and choice.multipliers.any():
        known = last.bound_multipliers if last else None
        start = choice.multipliers if known is None else np.sqrt(known * choice.multipliers)
        tries = (1 if solved.draft else 2) if last else family.effort.relaxations
        kept = tightest(case, family, free, means, start, tries)
    for at, each in enumerate(kept):
        outcome.files |= exhibit_files(f"{folders.RELAXED}{at}/", each.exhibit)
    if kept:
        outcome.bound_multipliers = np.array(list(kept[0].relaxed.multipliers.values()))
    if choice.trial.met and outcome.supplied and not last:
        beside, solved = _beside(outcome, learned, family.posts)
    relaxed = [each.relaxed for each in kept]
    found = under_limits(free.model, case.problem.measures, means, free.found, relaxed, beside)
    outcome.free = free
    outcome.solved = replace(solved, claims=Stated(free.model, found, free.pad))


def _beside(outcome: Outcome, learned: Policy, posts: Posts | None) -> tuple[Beside, Solved]:
    """A learned policy that meets the limits shows how much a supplied one loses at least."""
    case, rival = outcome.certified, outcome.certified.following(learned)
    own, cost = read_cost(case, outcome.posts), read_cost(rival, posts)
    readings = {name: read_measure(rival, name, posts) for name in limited(case.problem)}
    exhibits = {folders.OWN_COST: own, folders.LEARNED_COST: cost}
    exhibits |= {folder_of(case.problem, n, folders.LEARNED): r for n, r in readings.items()}
    for folder, reading in exhibits.items():
        outcome.files |= exhibit_files(folder, reading.exhibit)
    outcome.files[folders.LEARNED + POLICY] = to_json(learned.to_dict())
    beside = Beside(own.values, cost.values, {name: r.means for name, r in readings.items()})
    return beside, replace(outcome.solved, learned_estimate=cost.estimate)
