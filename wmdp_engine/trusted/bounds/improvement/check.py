"""The check of an improvement, from its exhibits. Any arrays that it accepts give true bounds."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.bounds.bracket import require_finite
from wmdp_engine.trusted.bounds.findings import Findings
from wmdp_engine.trusted.bounds.improvement import stepwise
from wmdp_engine.trusted.bounds.improvement.by_slopes import losses
from wmdp_engine.trusted.bounds.improvement.paired import most_behind
from wmdp_engine.trusted.bounds.improvement.runs import (
    Run,
    Sum,
    difference,
    following,
    intersection,
    own_cost,
)
from wmdp_engine.trusted.bounds.limits import over_starts
from wmdp_engine.trusted.bounds.measures import certified_case, finite_exhibit
from wmdp_engine.trusted.bounds.witness import Arrays
from wmdp_engine.trusted.documents.archive import WITNESS, arrays_in
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import WitnessError
from wmdp_engine.trusted.expressions import Interval
from wmdp_engine.trusted.models.abstraction import Frame
from wmdp_engine.trusted.models.priced import Case

BASELINE = "baseline/"
BASELINE_COST, CERTIFIED_COST = f"{BASELINE}cost/", f"{BASELINE}certified/"

# What the names of the arrays under `baseline/witness/` begin with.
AHEAD, BEHIND = "ahead", "behind"
BRACKETS, SAME_NOISE = "brackets", "same_noise"
CERTIFIED_LOSS, BASELINE_LOSS = "certified_loss", "baseline_loss"


@dataclass(frozen=True)
class Contest:
    """`model`, `witness` and `free` are the certificate's own, with no regard to any limits."""

    problem: Problem
    model: Frame
    witness: Arrays
    free: Findings
    certified: Run
    baseline: Run

    @classmethod
    def of(
        cls, problem: Problem, model: Frame, witness: Arrays, free: Findings, ours: Run, theirs: Run
    ) -> Self:
        """No allowed policy costs less than the optimum, and `free` bounds the certified one."""
        floor = Interval(free.lower, np.array(np.inf))
        ours = ours._replace(cost=intersection(ours.cost, Interval(free.lower, free.upper)))
        theirs = theirs._replace(cost=intersection(theirs.cost, floor))
        return cls(problem, model, witness, free, ours, theirs)

    @cached_property
    def identical(self) -> bool:
        ours, theirs = (each and each.rule for each in (self.problem.policy, self.problem.baseline))
        if ours and ours == theirs:
            return True
        runs = self.certified, self.baseline
        return all(stepwise.agreeing(step, *runs).all() for step in self.baseline.steps)

    @cached_property
    def by_brackets(self) -> Sum | None:
        return stepwise.by_brackets(self.certified, self.baseline)

    @cached_property
    def by_same_noise(self) -> Sum | None:
        return stepwise.by_same_noise(self.problem, self.certified, self.baseline)

    @cached_property
    def losses(self) -> tuple[Sum, Sum] | None:
        return losses(self.model, self.witness, self.certified, self.baseline)

    def improvement(self, arrays: Mapping[str, Vector]) -> tuple[float, float]:
        """At every start state or, with weights, in the mean. Each form with arrays is used."""
        ours, theirs, unbounded = self.certified, self.baseline, np.array(np.inf)
        if self.identical:
            return 0.0, 0.0
        # Under total cost, the optimum and the loss speak only of policies that end.
        if not np.isfinite(theirs.cost.hi[self.model.start_cells]).all():
            raise WitnessError("the witness gives no finite bound on the baseline")
        found = [difference(theirs.cost, ours.cost), Interval(-self.free.loss, unbounded)]
        if f"{BEHIND}_pairs" in arrays:
            found.append(Interval(-most_behind(ours, theirs, arrays, BEHIND), unbounded))
        if f"{AHEAD}_pairs" in arrays:
            found.append(Interval(-unbounded, most_behind(theirs, ours, arrays, AHEAD)))
        if f"{BRACKETS}_lower" in arrays and self.by_brackets:
            found.append(self.by_brackets.within(arrays, BRACKETS))
        if f"{SAME_NOISE}_lower" in arrays and self.by_same_noise:
            found.append(self.by_same_noise.within(arrays, SAME_NOISE))
        if f"{BASELINE_LOSS}_lower" in arrays and self.losses:
            own = self.losses[0].within(arrays, CERTIFIED_LOSS)
            found.append(difference(self.losses[1].within(arrays, BASELINE_LOSS), own))
        return over_starts(self.model, intersection(*found))


def check_improvement(
    case: Case, model: Frame, witness: Arrays, free: Findings, files: Mapping[str, bytes]
) -> tuple[float, float]:
    def run(of: Case, folder: str) -> Run:
        pricing, arrays = finite_exhibit(files, folder)
        built = following(of.on(pricing.plant), model)
        if type(built.one_step) is not type(model.one_step):
            raise WitnessError("an exhibit is for another kind of model than the certificate")
        return Run(built, own_cost(built, arrays))

    ours = run(certified_case(case, free), CERTIFIED_COST)
    theirs = run(case.under_baseline(), BASELINE_COST)
    arrays = arrays_in(files, BASELINE + WITNESS)
    for array in arrays.values():
        require_finite(array)
    return Contest.of(case.problem, model, witness, free, ours, theirs).improvement(arrays)
