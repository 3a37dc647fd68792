"""The values of a continuous state at which a comparison changes, so that edges can go there.

Any edges give sound bounds. These depend on the declarations alone, as a log's grids must.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.conventions import STEP, THRESHOLD_CASES, THRESHOLD_MESH
from wmdp_engine.trusted.documents.models import Dynamics, Transitions
from wmdp_engine.trusted.documents.objective import Criterion
from wmdp_engine.trusted.documents.parts import Variable
from wmdp_engine.trusted.expressions import Expression, Interval, Span, bind, enclose, enclose_open
from wmdp_engine.trusted.expressions.builder import Builder
from wmdp_engine.trusted.expressions.program import COMPARISONS, Step
from wmdp_engine.trusted.space.grid import Axis, Grid


class Threshold(NamedTuple):
    edge: float
    closed: bool
    """Whether the edge goes with the values below it, as in `x <= edge`."""

    @property
    def listed(self) -> list[float]:
        """As `Axis.of_edges` reads it."""
        return [self.edge] * (1 + self.closed)


def thresholds_of(
    model: Dynamics | Transitions,
    objective: Criterion,
    others: Iterable[object] = (),
    at_ends: bool = False,
) -> dict[str, list[Threshold]]:
    """Those of the sets that stop a run, and then of the other texts. Each is there once.

    They are those inside the range or, with `at_ends`, those at its ends.
    """
    variables: list[Variable] = [*model.state, *model.action]
    variables += [*model.noise, *model.unknowns] if isinstance(model, Dynamics) else []
    if objective.steps:
        variables.append(Variable(name=STEP, min=0, max=objective.steps, integer=True))
    names = {variable.name: variable.names for variable in variables}
    found: dict[str, list[Threshold]] = {s.name: [] for s in model.state if s.continuous}
    for text in (objective.avoid, objective.reach, model.terminal, *others) if found else ():
        if not isinstance(text, str):
            continue
        for comparison in _comparisons(bind(text, "model", names, model.constants)):
            read = [variable for variable in variables if variable.name in comparison.names]
            for state in (each for each in read if each.name in found):
                rest = [each for each in read if each is not state]
                if math.prod(each.count for each in rest) <= THRESHOLD_CASES:
                    changes = _changes(comparison, state, rest)
                    found[state.name] += (t for t in changes if (t.edge in state.span) == at_ends)
    return {name: list(dict.fromkeys(each)) for name, each in found.items()}


def _comparisons(expression: Expression) -> list[Expression]:
    """The innermost ones. An equality changes where one of its two inequalities does."""
    build, found = Builder(), list[int]()

    def apply(step: Step, args: list[tuple[int, bool]]) -> tuple[int, bool]:
        steps, nested = [each for each, _ in args], any(each for _, each in args)
        if step.op in COMPARISONS and not nested:
            ops = [step.op] if step.op in ("<", "<=") else ["<", "<="]
            found.extend(build.add(op, *steps) for op in ops)
        return build.add(step.op, *steps, value=step.value), nested or step.op in COMPARISONS

    expression.run(apply)
    return [build.finish(step, expression) for step in dict.fromkeys(found)]


def _changes(
    comparison: Expression, state: Variable, listed: Sequence[Variable]
) -> Iterator[Threshold]:
    """For each value of the listed variables: scan the range, and then each step that changes."""
    cases = Grid(tuple(map(Axis.of_variable, listed))).centres()

    def held(x: Vector, env: dict[str, Interval]) -> Vector:
        return np.asarray(enclose(comparison, env | {state.name: Interval.point(x)}).lo > 0)

    # No step may span 0, or the floats in it would be too many to count.
    mesh = np.union1d(np.linspace(*state.span, THRESHOLD_MESH + 1), np.clip(0.0, *state.span))
    truth = held(mesh[None], {name: Interval.point(x[:, None]) for name, x in cases.items()})
    case, at = np.argwhere(truth[:, 1:] != truth[:, :-1])[:THRESHOLD_CASES].T
    env = {name: Interval.point(x[case, None]) for name, x in cases.items()}
    before, below, above = truth[case, at, None], _ranks(mesh[at, None]), _ranks(mesh[at + 1, None])
    while (above - below > 1).any():
        stride = (above - below - 1) // THRESHOLD_MESH + 1
        tried = np.minimum(below + stride * np.arange(1, THRESHOLD_MESH + 1), above)
        changed = (held(_floats(tried), env) != before).argmax(axis=1, keepdims=True)
        below, above = below + stride * changed, np.take_along_axis(tried, changed, 1)
    below, above, yes = _floats(below), _floats(above), np.ones((), bool)

    def is_all(value: Vector, low: Vector, high: Vector) -> Vector:
        found = enclose_open(comparison, {**env, state.name: Span(low, high, yes, yes)})
        return np.asarray((found.lo == value) & (found.hi == value))

    # Rounding may blur a few floats around a round number, at which the real change is exact.
    digits = 12 - math.ceil(math.log10(max(map(abs, state.span))))
    neat = np.array([round(x, digits) + 0.0 for x in above.ravel().tolist()])[:, None]
    exact = is_all(before, neat - 10.0**-digits, neat) & is_all(~before, neat, neat + 10.0**-digits)
    closed = np.where(exact, held(neat, env) == before, is_all(~before, below, above))
    edges = np.where(exact, neat, np.where(closed, below, above))
    for edge, own in zip(edges.flat, closed.flat, strict=True):
        if state.span[0] <= edge <= state.span[1]:
            yield Threshold(float(edge), bool(own))


def _ranks(x: Vector) -> Vector:
    """Whole numbers that count the floats in order."""
    return np.asarray(np.abs(x).view(np.int64) * np.where(x < 0, -1, 1))


def _floats(ranks: Vector) -> Vector:
    return np.asarray(np.abs(ranks).view(np.float64) * np.where(ranks < 0, -1, 1))
