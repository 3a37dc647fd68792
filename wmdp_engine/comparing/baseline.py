"""A baseline is read as a supplied policy is, but its mistakes are its own."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from wmdp_engine.choosing.learn import probe_rule
from wmdp_engine.formats.sources import Sources
from wmdp_engine.trusted.documents.certificate import Assumption
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.models.abstraction import Abstraction, Frame
from wmdp_engine.trusted.models.plants.build import Plant
from wmdp_engine.trusted.models.priced import Case
from wmdp_engine.trusted.models.supplied import supplied_policy

_PLACE = re.compile(r"^(at step \d+: )?policy\b")


@contextmanager
def about_baseline() -> Iterator[None]:
    try:
        yield
    except ProblemError as error:
        detail, found = _PLACE.subn(r"\1baseline", error.detail)
        if not found:
            raise
        raise type(error)(re.sub(r"\bthe policy\b", "the baseline", detail)) from None


def require_earlier(problem: Problem, sources: Sources) -> None:
    """A source does not know what it is asked a policy for."""
    if problem.baseline and problem.baseline.certificate:
        with about_baseline():
            sources.policy(problem.baseline.certificate)


def require_baseline(case: Case, model: Abstraction | Plant) -> None:
    """Before the search, where the cells are settled by then."""
    if case.problem.baseline and isinstance(model, Abstraction):
        theirs = case.under_baseline()
        with about_baseline():
            supplied_policy(theirs.problem, theirs.tables, model)
            probe_rule(theirs.problem, model)


def baseline_assumptions(problem: Problem, model: Frame) -> list[Assumption]:
    if not (problem.baseline and problem.baseline.rule):
        return []
    if not (model.grid.continuous and model.actions.axes):
        return []
    detail = "The baseline's rule gives a listed action at every state."
    return [Assumption(name="listed_baseline", status="declared", detail=detail)]
