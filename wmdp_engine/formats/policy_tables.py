"""Reading `policy.table` and `baseline.table`, also as wmdp exports them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wmdp_engine.formats.cells import respelled
from wmdp_engine.formats.export import safe_cell
from wmdp_engine.formats.needs import Need, check_values
from wmdp_engine.formats.policy_ranges import require_fit, settle_ranges
from wmdp_engine.formats.rounded import Rounded
from wmdp_engine.formats.selection import Selection, available, select
from wmdp_engine.formats.sources import Sources
from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.models import NO_ACTION, Finite
from wmdp_engine.trusted.documents.parts import ActionVariable, Data, Variable
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import FROM, NEXT, TABLE, TO, Tables
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.space.grid import Axis


def label_need(name: str, listed: Sequence[int | float | str] | None) -> Need:
    """A column of a finite model's states or actions."""
    one_sort = listed and len({isinstance(each, str) for each in listed}) == 1
    return Need(name, Variable(name=name, values=list(listed or ())) if one_sort else None, True)


def read_policy_table(
    problem: Problem, tables: Tables, data: Data, sources: Sources, place: str
) -> Selection:
    """`tables` holds the model's own, which are read first."""
    model, rounded = problem.model, Rounded()
    if isinstance(model, Finite):
        needs = [label_need("state", model.states), label_need("action", model.actions)]
        found = _select(data, needs + _steps(problem), sources, place, problem, rounded)
        _unescape(found, model, tables)
        return replace(found, warnings=found.warnings + rounded.warnings(place))
    ranged = _given_as_ranges([s.name for s in model.state if s.continuous], data, sources, place)
    needs = [
        *(Need(s.name, s) for s in model.state if s.name not in ranged),
        *(Need(name + end) for name in ranged for end in (FROM, TO)),
        *(Need(action.name, action, optional=action == NO_ACTION) for action in model.action),
        *_steps(problem),
    ]
    if len({need.name for need in needs}) < len(needs):
        raise ProblemError(f"{place}: a variable has the name of a range's column; rename it")
    found = _select(data, needs, sources, place, problem, rounded)
    if ranged:
        settle_ranges(problem, tables, found, place, rounded)
        require_fit(problem, tables, found, place)
    return replace(found, warnings=found.warnings + rounded.warnings(place))


def _steps(problem: Problem) -> list[Need]:
    """A policy's table may say at which step each row holds."""
    if not (steps := problem.criterion.steps):
        return []
    return [Need(STEP, Variable(name=STEP, min=0, max=steps - 1, integer=True), optional=True)]


def _given_as_ranges(names: list[str], data: Data, sources: Sources, place: str) -> list[str]:
    """All the continuous states, or none if each has a column of its own."""
    ends = [name + end for name in names for end in (FROM, TO)]
    present = available(data, names + ends, sources, place) if names else set()
    return names if present.intersection(ends) and not present.issuperset(names) else []


def _select(
    data: Data, needs: list[Need], sources: Sources, place: str, problem: Problem, rounded: Rounded
) -> Selection:
    """Numbers are checked only once a spreadsheet's rounding has been undone."""
    numeric = [need for need in needs if need.variable and not need.names]
    loose = [replace(n, variable=None, label=False) if n in numeric else n for n in needs]
    constants = None if isinstance(problem.model, Finite) else problem.model.constants
    found = select(data, loose, sources, place, constants)
    for need in needs:
        if need.name not in found.columns or not (variable := need.variable):
            continue
        values = found.columns[need.name]
        if variable.names:
            _require_distinct(variable, place)
        elif isinstance(variable, ActionVariable) and variable.points:
            found.columns[need.name] = rounded.onto(values, Axis.of_variable(variable).low)
        else:
            if variable.values:
                values = rounded.onto(values, np.sort(np.array(variable.values, float)))
            elif variable.continuous:
                beyond = np.clip(values, *variable.span) != values
                values[beyond] = rounded.onto(values[beyond], np.array(variable.span))
            check_values(need, values, found.place)
            found.columns[need.name] = values
    return found


def _require_distinct(variable: Variable, place: str) -> None:
    """Where two names make the same cell, one would be read as the other."""
    seen: dict[str, str] = {}
    for name in variable.names or ():
        if (other := seen.setdefault(" ".join(safe_cell(name).split()), name)) != name:
            raise ProblemError(
                f"{place}: a table cannot tell {quoted(other)} from {quoted(name)}, which are "
                f"both values of {quoted(variable.name)}; rename one"
            )


def _unescape(found: Selection, model: Finite, tables: Tables) -> None:
    """Spell the labels that were read as written as the model does."""
    own = tables[TABLE].columns if TABLE in tables else {}
    for name, listed in ("state", model.states), ("action", model.actions):
        if found.columns[name].dtype.kind != "U":
            continue
        columns = (np.unique(own[each]).tolist() for each in (name, NEXT + name) if each in own)
        names = [*map(str, listed or dict.fromkeys(x for column in columns for x in column))]
        words, codes = np.unique(found.columns[name], return_inverse=True)
        places = zip(words, respelled(words.tolist(), names), strict=True)
        found.columns[name] = np.array([word if at < 0 else names[at] for word, at in places])[
            codes
        ]
