"""Proposing the arrays that bound the certified policy's improvement on a baseline."""

import math
from functools import partial

import numpy as np

from wmdp_engine.search.couples import couples_by_step, search_couples
from wmdp_engine.search.ending.paired import couples_to_the_end
from wmdp_engine.search.ending.refusals import require_policy
from wmdp_engine.search.ending.witness import bracket_within
from wmdp_engine.search.evaluation import evaluator
from wmdp_engine.search.fixed_point import MAX_WORK, Iteration, Operator, choices_of
from wmdp_engine.search.horizon import MOST_COUPLED
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.improvement import check, stepwise
from wmdp_engine.trusted.bounds.improvement.check import Contest
from wmdp_engine.trusted.bounds.improvement.paired import race_at
from wmdp_engine.trusted.bounds.improvement.runs import Run, Sum, own_cost, proof_names
from wmdp_engine.trusted.bounds.race import Race
from wmdp_engine.trusted.criteria import Endless, Eventually, Total
from wmdp_engine.trusted.errors import Unavailable
from wmdp_engine.trusted.models.abstraction import Bracketed, Frame
from wmdp_engine.trusted.models.staged import Staged
from wmdp_engine.trusted.rounding import Side

# Steps × cells × bins over which the difference of two costs is enclosed.
MOST_DIFFERENCES = 10**7
# How many sweeps the couples must afford.
SWEEPS = 100
# A sum is settled to this share of the spread of its amounts.
TOLERANCE = 1e-5

Named = dict[str, Vector]


class Evaluated:
    """A model's supplied policy, with its estimated cost and the arrays that bound it."""

    def __init__(self, model: Frame, must_end: bool) -> None:
        if isinstance(model.criterion, Total | Eventually):
            assert isinstance(model, Bracketed) and model.supplied is not None
            found = bracket_within(model, model.supplied.mask, model.supplied.mask, False)
            if must_end:
                require_policy(model, found, "policy")
            names = [name for side in Side for name in proof_names(side)]
            self.arrays: Named = dict(zip(names, (*found.lower, *found.upper), strict=True))
            self.estimate = found.estimate
        else:
            search = evaluator(model)
            self.arrays = search.arrays(Side.LOWER) | search.arrays(Side.UPPER)
            self.estimate = search.estimate
        self.run = Run(model, own_cost(model, self.arrays))


def search_improvement(contest: Contest, ours: Evaluated, theirs: Evaluated) -> Named:
    """For each form that applies, and that no other is sure to beat."""
    if contest.identical:
        return {}
    certified, baseline = contest.certified, contest.baseline
    arrays = _couples(check.BEHIND, certified, baseline, ours, theirs)
    arrays |= _couples(check.AHEAD, baseline, certified, theirs, ours)
    if not arrays and _affordable(contest) and contest.by_same_noise:
        return _settled(check.SAME_NOISE, contest.by_same_noise)
    if contest.by_brackets:
        arrays |= _settled(check.BRACKETS, contest.by_brackets)
    if contest.losses:
        arrays |= _settled(check.CERTIFIED_LOSS, contest.losses[0])
        arrays |= _settled(check.BASELINE_LOSS, contest.losses[1])
    return arrays


def _affordable(contest: Contest) -> bool:
    problem, run = contest.problem, contest.baseline
    if (noise := stepwise.noise_paid(problem, run)) is None:
        return False
    cells = stepwise.cells_needed(problem, run).size
    return len(run.steps) * cells * math.prod(noise.shape) <= MOST_DIFFERENCES


def _settled(name: str, total: Sum) -> Named:
    run, arrays = total.run, {}
    for side, amounts in zip(Side, total.amounts[0], strict=True):
        v = np.zeros(0)
        if not isinstance(run.model, Staged) and np.isfinite(amounts).all():
            (backups, mask), stops = run.charged(0, amounts), run.free_stops(0)
            finish = stops and partial(stops.applied, side=side)
            iteration = Iteration(
                Operator(backups, side, choices_of(mask), backups.beta, not finish, finish)
            )
            iteration.budget = MAX_WORK / 8
            enough = TOLERANCE * float(np.abs(amounts - np.median(amounts)).mean())
            v = iteration.settle(np.zeros(amounts.size), lambda *_, enough=enough: enough)
        arrays[f"{name}_{side.name.lower()}"] = v
    return arrays


def _couples(name: str, first: Run, rival: Run, ours: Evaluated, theirs: Evaluated) -> Named:
    model, race = first.model, race_at(0, first, rival)
    if isinstance(race, Unavailable):
        return {}
    if isinstance(model, Staged):
        varies = model.at(first.steps[-1]) is not model.first
        if varies and len(first.steps) * race.coupling.successors.size > MOST_COUPLED:
            return {}
        races = [race_at(step, first, rival) for step in first.steps]
        usable = [each for each in races if isinstance(each, Race)]
        kept = couples_by_step(usable) if len(usable) == len(races) else None
        return {f"{name}_pairs": kept.couples} if kept else {}
    assert isinstance(model, Bracketed)
    upper, lower, found = first.cost.hi, rival.cost.lo, None
    if isinstance(criterion := model.criterion, Endless):
        guess = ours.estimate, theirs.estimate
        if not criterion.ranks_states:
            guess = ours.arrays["upper"], theirs.arrays["lower"]
        stopped = model.stops.possibly if model.stops else None
        found = search_couples(criterion, race, guess, (upper, lower), SWEEPS, stopped)[0]
    elif np.isfinite([*first.cost, *rival.cost]).all():
        width = float((first.cost.hi - first.cost.lo).max())
        guess = ours.estimate, theirs.estimate
        found = couples_to_the_end(model, race, guess, (lower, upper), width)
    return {f"{name}_pairs": found.couples, f"{name}_values": found.values} if found else {}
