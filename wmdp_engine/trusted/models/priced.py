"""The same problem with another cost: a measure, or the cost plus multiples of measures.

The data, the cells and every choice that places a confidence interval stay as they are. No such
interval reads a cost's expression, so all these models hold on one event. A logged column has its
own share of α, and the same interval wherever it is used.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wmdp_engine.trusted.criteria import Probability, Total
from wmdp_engine.trusted.documents.models import Dynamics, Finite, Transitions
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.recipe import PlantRecipe, Recipe
from wmdp_engine.trusted.documents.request import Problem, SuppliedPolicy
from wmdp_engine.trusted.documents.samples import (
    BASELINE_TABLE,
    EARLIER_BASELINE,
    EARLIER_POLICY,
    POLICY_TABLE,
    Tables,
)
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Interval, parse
from wmdp_engine.trusted.models.abstraction import Abstraction, Bracketed, Frame
from wmdp_engine.trusted.models.by_step import as_table
from wmdp_engine.trusted.models.final import Final
from wmdp_engine.trusted.models.pairs import bound
from wmdp_engine.trusted.models.repriced import MeasureRows, Repriced, place_of
from wmdp_engine.trusted.models.staged import Staged, reads_step
from wmdp_engine.trusted.models.whole import build_whole

Weights = Mapping[str, float]
"""What a unit of each measure adds to the cost."""


@dataclass(frozen=True)
class Case:
    """All that a model is built from."""

    problem: Problem
    tables: Tables
    recipe: Recipe

    def following(self, policy: Policy | None) -> Self:
        """With this policy as the supplied one, or with none."""
        tables = {n: t for n, t in self.tables.items() if n not in (POLICY_TABLE, EARLIER_POLICY)}
        if policy is not None:
            tables[EARLIER_POLICY] = as_table(policy)
        supplied = policy and SuppliedPolicy(certificate="exported")
        return replace(
            self, problem=self.problem.model_copy(update={"policy": supplied}), tables=tables
        )

    def under_baseline(self) -> Self:
        """With the problem's baseline as the supplied policy."""
        tables = self.following(None).tables
        for own, place in (BASELINE_TABLE, POLICY_TABLE), (EARLIER_BASELINE, EARLIER_POLICY):
            if own in tables:
                tables[place] = tables[own]
        problem = self.problem.model_copy(update={"policy": self.problem.baseline})
        return replace(self, problem=problem, tables=tables)

    def on(self, plant: PlantRecipe | None) -> Self:
        """With other posts, as another cost may need."""
        return replace(self, recipe=self.recipe.model_copy(update={"plant": plant}))

    def rewritten(self, weights: Weights, own: bool) -> Self:
        """For equations. Each part parses alone, so brackets keep its meaning in the sum."""
        model = self.problem.model
        assert isinstance(model, Dynamics)
        require_measures(self.problem)
        field = "reward" if own and model.reward is not None else "cost"
        sign = -1.0 if field == "reward" else 1.0
        terms = [(1.0, getattr(model, field))] if own else []
        terms += [(sign * weight, self.problem.measures[n].of) for n, weight in weights.items()]
        for _, text in terms:
            parse(text, f"model.{field}")
        dropped = () if own else ("reward", "final_cost", "final_reward")
        total = " + ".join(f"({float(weight)!r}) * ({text})" for weight, text in terms)
        model = model.model_copy(update=dict.fromkeys(dropped) | {field: total or "0"})
        return replace(self, problem=self.problem.model_copy(update={"model": model}))

    def priced(self, weights: Weights, own: bool) -> Frame:
        """The model whose cost is the weighted measures plus, if `own`, the problem's cost."""
        if isinstance(self.problem.model, Dynamics):
            case = self.rewritten(weights, own) if weights or not own else self
            return build_whole(case.problem, case.tables, case.recipe)
        return self.repriced(build_whole(self.problem, self.tables, self.recipe), weights, own)

    def repriced(self, whole: Frame, weights: Weights, own: bool) -> Frame:
        """For a log or a finite model, whose costs are numbers beside its laws."""
        rows = MeasureRows(self.problem, self.tables, self.recipe)

        def at(model: Bracketed, step: int) -> Repriced:
            assert isinstance(model, Abstraction)
            parts = [(weight, rows.of(name, model, step)) for name, weight in weights.items()]
            return Repriced.of(model, parts, own)

        if not isinstance(whole, Staged):
            assert isinstance(whole, Bracketed)
            return at(whole, 0)
        staged: Staged[Bracketed] = whole
        first = at(staged.first, 0)
        varies = reads_step(*(self.problem.measures[name].of for name in weights))

        def each(step: int) -> Bracketed:
            model = staged.at(step)
            return first if model is staged.first and not varies else at(model, step)

        free = Final(Interval.point(np.zeros(first.grid.size)), 0.0)
        return replace(staged, first=first, at=each, final=staged.final if own else free)


def require_measures(problem: Problem) -> None:
    """Refuses what the request alone shows to be wrong with them."""
    model = problem.at().model
    if problem.measures and isinstance(problem.criterion.meaning, Total | Probability):
        raise ProblemError(
            f"measures: a measure is a mean for one step, and the {problem.criterion.type} "
            "criterion has no set number of steps; use the horizon, the discounted or the average "
            "criterion, or certify the policy again with the measure as its cost"
        )
    for name, measure in problem.measures.items():
        place = place_of(name)
        if problem.task == "plan" and measure.limit is not None:
            raise ProblemError(
                f"measures.{name}: a plan cannot take a limit; remove it, or certify a pilot "
                "sample, whose advice says how much data the limit needs"
            )
        if isinstance(measure.of, str):
            if isinstance(model, Finite):
                parse(measure.of, place)
            else:
                noise = model.noise if isinstance(model, Dynamics) else []
                bound(model, measure.of, place, model.state, model.action, noise)
        elif not isinstance(model, Transitions):
            raise ProblemError(
                f"{place}: only a `transitions` model has logged columns; write an expression"
            )
        elif measure.of.column in (variable.name for variable in (*model.state, *model.action)):
            raise ProblemError(f"{place}: the column is a variable; write it as an expression")
        elif measure.of.lipschitz is None and any(state.continuous for state in model.state):
            raise ProblemError(
                f"{place}: with continuous states a logged measure needs `lipschitz`, a bound on "
                "how fast its mean changes with the state; add it beside `column`"
            )
