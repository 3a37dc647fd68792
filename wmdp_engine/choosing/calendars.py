"""Whether the number of samples in each class was fixed before any noise was drawn.

If so, the fixed-sample bands apply. The request is all that is read, and any doubt gives the bands
for any stopping time, which need no such thing.
"""

from collections.abc import Mapping

from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.policy import folded
from wmdp_engine.trusted.documents.samples import NEXT
from wmdp_engine.trusted.expressions import Expression, parse
from wmdp_engine.trusted.expressions.syntax import CALENDAR, LOOKING_BACK
from wmdp_engine.trusted.models.dynamics.influence import reached_from, unmoved_states


def calendar_states(model: Dynamics) -> set[str]:
    """Those whose sequence in the data is fixed in advance.

    A state that keeps its value in the equations, and yet varies in the data, was set by something
    else: a forecast is, by earlier noise. So it counts only if it is read from a date.
    """
    derive, set_elsewhere = model.data.derive if model.data else {}, set()
    for state in (state for state in model.state if state.count > 1):
        name = state.name
        formulas = _behind(derive[name], derive) if name in derive else []
        moves = [step.value for step in parse(model.next.get(name, f"`{name}`"), name).steps]
        own_course = name in moves and moves != [name]
        follows = name not in moves and any(each.name in moves for each in model.state)
        if _reads_dates_alone(formulas, derive):
            continue
        if _looks_back(formulas) or not (own_course or follows):
            set_elsewhere.add(name)
    return unmoved_states(model) - reached_from(model, set_elsewhere)


def rows_follow_noise(model: Dynamics, is_log: bool, has_sets: bool = False) -> bool:
    """Whether `where`, or the end of a run, reads anything that earlier noise may have moved.

    `has_sets` says that the criterion ends a run too, on `reach` or `avoid`.
    """
    if (data := model.data) is None:
        return False
    if (model.can_stop or has_sets) and (is_log or data.episode):
        return True
    if data.where is None:
        return False
    formulas, calendar = _behind(data.where, data.derive), calendar_states(model)
    moved = {each.name for each in (*model.state, *model.action)} - calendar
    for name in moved | {noise.name for noise in model.noise}:
        if name in data.derive:
            moved = moved.union(*(each.names for each in _behind(data.derive[name], data.derive)))
    read = {folded(name.removeprefix(NEXT)) for each in formulas for name in each.names}
    settled = map(folded, filter(None, [data.time, *calendar]))
    return _looks_back(formulas) or bool(read.difference(settled) & set(map(folded, moved)))


def _behind(text: str, derive: Mapping[str, str]) -> list[Expression]:
    """The expression, and those of the derived names that it reads, directly or not."""
    found, waiting = [parse(text, "model.data")], dict(derive)
    for each in found:
        found += [parse(waiting.pop(name), "model.data") for name in each.names & waiting.keys()]
    return found


def _looks_back(formulas: list[Expression]) -> bool:
    return any(step.op in LOOKING_BACK for each in formulas for step in each.steps)


def _reads_dates_alone(formulas: list[Expression], derive: Mapping[str, str]) -> bool:
    """Whether each column is read only by a calendar function, and some is."""
    dated = False
    for each in formulas:
        inside = {at for step in each.steps if step.op in CALENDAR for at in step.args}
        names = [(at, step.value) for at, step in enumerate(each.steps) if step.op == "name"]
        if any(at not in inside and name not in derive for at, name in names):
            return False
        dated = dated or bool(inside)
    return dated and not _looks_back(formulas)
