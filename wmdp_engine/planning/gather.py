"""Gathering a log from a user's simulator.

A simulator is called as `simulator(state, action, rng)` and returns the next state or, if the
model's cost is a logged column, the next state and that cost. States and actions are dictionaries.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from wmdp_engine.choosing.limits import require_pairs_fit
from wmdp_engine.parsing import parse_problem
from wmdp_engine.planning.stretches import clocked
from wmdp_engine.refusals import worded
from wmdp_engine.trusted.arrays import Columns, Indices, Mask
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.certificate import SampleSize, Scalar
from wmdp_engine.trusted.documents.models import NO_ACTION, Finite, Transitions
from wmdp_engine.trusted.documents.parts import Variable
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import NEXT
from wmdp_engine.trusted.errors import ProblemError, TooLargeError
from wmdp_engine.trusted.expressions import evaluate
from wmdp_engine.trusted.models.logs.build import logged_cost
from wmdp_engine.trusted.models.pairs import (
    action_grid,
    allowed_expression,
    bound,
    even_edges,
    state_grid,
)
from wmdp_engine.trusted.space.grid import Grid

Point = dict[str, Scalar]
Simulator = Callable[[Point, Point, np.random.Generator], Any]
Log = dict[str, dict[str, list[Scalar]]]
MOST_ROWS = 5 * 10**7
# How many values of a range are drawn, in turn, to find one that is allowed.
TRIES = (8, 256, 2**15)


def gather_pairs(
    problem: Problem | Mapping[str, Any],
    simulator: Simulator,
    plan: SampleSize | Mapping[str, Any] | int,
    seed: int | None = None,
) -> Log:
    """Independent draws, as the model's `data`.

    `plan` is a plan, a certificate's `sample_size`, whose allocation is followed, or a number of
    draws for each cell and action. Continuous states are uniform in the plan's cells, or in the
    model's own. An action that takes any value is uniform over what is allowed of its range.
    """
    recorder = _Recorder(problem, simulator, np.random.default_rng(seed))
    model, rng = recorder.model, recorder.rng
    advice = None if isinstance(plan, int) else SampleSize.model_validate(plan)
    draws = plan if isinstance(plan, int) else advice and advice.draws_per_pair
    cells = {state.name: state.cells for state in model.state} | ((advice and advice.cells) or {})
    if loose := [state.name for state in model.state if state.continuous and not cells[state.name]]:
        raise ProblemError(f"state '{loose[0]}' needs `cells`, to have cells to draw from")
    sizes = [cells[state.name] or state.count for state in model.state]
    counts = [action.count for action in model.action if not action.ranged]
    require_pairs_fit(float(np.prod(sizes)), float(np.prod(counts)))
    edges = {s.name: even_edges(s, cells[s.name] or 1) for s in model.state if s.continuous}
    grid = state_grid(model, edges)
    if draws:
        _require_few_enough(draws * grid.size * recorder.actions.size)
        listed = [recorder.actions.labels(action) for action in range(recorder.actions.size)]
        work = [
            (grid.labels(cell), action, draws) for cell in range(grid.size) for action in listed
        ]
    elif advice and advice.allocation:
        _require_few_enough(sum(each.samples for each in advice.allocation))
        work = [(each.state, each.action, each.samples) for each in advice.allocation]
    else:
        raise ProblemError(
            "the plan has no draws for each pair and no allocation; see its `reason`"
        )
    for centre, action, count in work:
        for state in _scattered(grid, centre, count, rng):
            if not recorder.ended(state) and (taken := recorder.completed(state, action)):
                recorder.step(state, taken)
    return {"columns": recorder.columns}


def gather_trajectory(
    problem: Problem | Mapping[str, Any],
    simulator: Simulator,
    start: Mapping[str, Scalar],
    steps: int,
    seed: int | None = None,
) -> Log:
    """One run under allowed actions drawn at random, as the model's `data`.

    Where the run ends, another begins at `start`.
    """
    _require_few_enough(steps)
    rng = np.random.default_rng(seed)
    recorder, state = _Recorder(problem, simulator, rng), dict(start)
    if recorder.ended(state):
        raise ProblemError(f"start: a run ends at once at {state}; begin elsewhere")
    for _ in range(steps):
        state = dict(start) if recorder.ended(state) else state
        if not (action := recorder.drawn(state)):
            raise ProblemError(f"model.allowed: no action is allowed at {state}; allow one there")
        state = recorder.step(state, action)
    return {"columns": recorder.columns}


class _Recorder:
    def __init__(
        self, problem: Problem | Mapping[str, Any], simulator: Simulator, rng: np.random.Generator
    ) -> None:
        problem = parse_problem(problem).at()
        model, goal = problem.model, problem.criterion
        if isinstance(model, Finite):
            raise ProblemError("a finite model is given whole, so there is nothing to gather")
        self.model, self.simulator, self.rng = model, simulator, rng
        self.actions = action_grid(model)
        self._listed = [self.actions.labels(action) for action in range(self.actions.size)]
        self._ranged = [action for action in model.action if action.ranged]
        timed = clocked(model, range(goal.steps)) if goal.steps else model
        ends = {
            "model.terminal": model.terminal,
            "criterion.reach": goal.reach,
            "criterion.avoid": goal.avoid,
        }
        with worded():
            self._allowed = allowed_expression(timed)
            sets = [
                bound(timed, text, place, model.state, timed.action[len(model.action) :])
                for place, text in ends.items()
                if isinstance(text, str)
            ]
        # A log serves every step, so it takes what any step allows, wherever any step goes on.
        clock = np.arange(goal.steps or 0)[:, None]
        self._clock = {STEP: clock} if goal.steps and STEP in self._allowed.names else {}
        self._ends = [each for each in sets if not (goal.steps and STEP in each.names)]
        self._read = [each for each in model.state if each.name in self._allowed.names]
        self._known: dict[tuple[Scalar, ...], list[Point]] = {}
        self._cost = logged_cost(model) if isinstance(model, Transitions) else None
        self.columns: dict[str, list[Scalar]] = {}

    def ended(self, state: Point) -> bool:
        stopping = (each for each in self.model.state if each.outside == "stop")
        if any(not v.span[0] <= float(state[v.name]) <= v.span[1] for v in stopping):
            return True
        return any(evaluate(each, _numbers(state, self.model.state)) for each in self._ends)

    def drawn(self, state: Point) -> Point | None:
        """Evenly from the allowed actions, if there are any."""
        if self._ranged:
            return self._with_ranges(state, np.arange(self.actions.size))
        options = self._allowed_at(state)
        return options[self.rng.integers(len(options))] if options else None

    def completed(self, state: Point, listed: Point) -> Point | None:
        """The listed action, with a value drawn from each range, if that can be allowed."""
        if self._ranged:
            return self._with_ranges(state, np.array([self._listed.index(listed)]))
        return listed if listed in self._allowed_at(state) else None

    def _with_ranges(self, state: Point, listed: Indices) -> Point | None:
        for tries in TRIES:
            chosen = self.rng.choice(listed, tries)
            values = {each.name: self.rng.uniform(*each.span, tries) for each in self._ranged}
            held = {name: each[chosen] for name, each in self.actions.centres().items()}
            if (truth := self._truth(state, held | values, tries)).any():
                first = int(truth.argmax())
                drawn = {name: float(each[first]) for name, each in values.items()}
                return self._listed[int(chosen[first])] | drawn
        return None

    def _truth(self, state: Point, actions: Columns, count: int) -> Mask:
        truth = evaluate(self._allowed, _numbers(state, self._read) | actions | self._clock)
        return np.broadcast_to(np.atleast_2d(truth).any(axis=0), count)

    def _allowed_at(self, state: Point) -> list[Point]:
        key = tuple(state[variable.name] for variable in self._read)
        if key not in self._known:
            truth = self._truth(state, self.actions.centres(), len(self._listed))
            self._known[key] = [
                action for action, holds in zip(self._listed, truth, strict=True) if holds
            ]
        return self._known[key]

    def step(self, state: Point, action: Point) -> Point:
        answer = self.simulator(dict(state), dict(action), self.rng)
        try:
            ahead, cost = answer if self._cost else (answer, 0.0)
            arrived = {v.name: np.asarray(ahead[v.name]).item() for v in self.model.state}
            paid = {self._cost.column: float(cost)} if self._cost else {}
        except (KeyError, IndexError, TypeError, ValueError):
            wanted = "the next state and the cost" if self._cost else "the next state"
            raise ProblemError(
                f"the simulator returned {answer!r:.80}; return {wanted}, with the state as a "
                f"dictionary of {', '.join(variable.name for variable in self.model.state)}"
            ) from None
        logged = {} if self.model.action == [NO_ACTION] else action
        for name, value in (
            state | logged | paid | {NEXT + n: x for n, x in arrived.items()}
        ).items():
            self.columns.setdefault(name, []).append(value)
        return arrived


def _numbers(state: Point, variables: Iterable[Variable]) -> dict[str, Any]:
    """As expressions hold them."""
    return {
        v.name: v.names.index(str(state[v.name])) if v.names else state[v.name] for v in variables
    }


def _require_few_enough(rows: int) -> None:
    if rows > MOST_ROWS:
        raise TooLargeError(
            f"that is {rows:,} rows, and the limit is {MOST_ROWS:,}; gather a pilot sample, and "
            "follow its advice"
        )


def _scattered(grid: Grid, centre: Point, count: int, rng: np.random.Generator) -> Iterator[Point]:
    """States drawn evenly from the cell that holds this one."""
    continuous = [
        (axis, axis.locate(np.array(centre[axis.name]))) for axis in grid.axes if axis.continuous
    ]
    for _ in range(count):
        yield centre | {
            axis.name: float(rng.uniform(axis.low[at], axis.high[at])) for axis, at in continuous
        }
