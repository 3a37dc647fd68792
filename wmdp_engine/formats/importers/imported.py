"""What every importer gives: a model, and its table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wmdp_engine.formats.export import csv_text
from wmdp_engine.formats.importers.intervals import ROW_SUM_TOLERANCE, possible_intervals
from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.arrays import Columns, Indices, Vector
from wmdp_engine.trusted.errors import ProblemError

MAX_START_STATES = 10_000
GOAL = "goal"
"""A column that is 1 in the rows of the states to reach."""
FINITE = "finite"
"""A column that is 0 in the rows of the states whose total reward is infinite."""


@dataclass(frozen=True)
class Imported:
    model: dict[str, Any]
    """Without its table."""
    columns: Columns
    discount: float | None = None
    """The source's own, if it has one."""
    start: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the import added or guessed, for the user to read."""
    start_weights: list[float] = field(default_factory=list)
    """How likely an episode is to begin in each entry of `start`, if the source says."""
    until: str | None = None
    """The label of the `terminal` states, where they are a goal that runs must meet."""
    event: dict[str, Any] | None = None
    """For a probability: its criterion's `reach`, `avoid` and `minimize`."""
    steps: int | None = None
    """The source's own horizon, if it has one."""

    def __post_init__(self) -> None:
        note = f"the source has over {MAX_START_STATES:,} initial states, so `start` is left out"
        if len(self.start) > MAX_START_STATES and note not in self.notes:
            self.notes.append(note)

    def problem(
        self,
        discount: float | None = None,
        criterion: str | None = None,
        file: str | None = None,
        steps: int | None = None,
    ) -> dict[str, Any]:
        """A problem with the table inline or, given a `file` that holds `csv()`, by that path.

        `steps` means a horizon, and otherwise a discount of 1 means the total criterion. Under
        that, unless a goal was named, the states that can only rest at no cost are terminal.
        """
        goal = self._criterion(discount, criterion, steps)
        data: dict[str, Any] = {"file": file}
        if file is None:
            data = {"columns": {name: cells.tolist() for name, cells in self.columns.items()}}
        model = dict(self.model)
        if model["type"] != "finite":
            model["data"] = data | model.get("data", {})
            return {"criterion": goal, "model": model, **self._start()}
        if self.event is not None:
            if goal["type"] in ("total", "horizon") and goal.get("discount") is None:
                goal |= {"type": "probability", **self.event}
            else:
                data["derive"] = _reward_at_the_goal(self.event, goal)
        elif goal["type"] == "total" and self.until is None:
            ends = np.array(model.get("terminal", []), dtype=np.int64)
            model["terminal"] = np.union1d(ends, self._resting_states()).tolist()
        elif goal["type"] == "total" and FINITE in self.columns:
            self._refuse_infinite_start()
            data["where"] = f"{FINITE} == 1"
        return {"criterion": goal, "model": model | {"table": data}, **self._start()}

    def _criterion(
        self, discount: float | None, criterion: str | None, steps: int | None
    ) -> dict[str, Any]:
        if criterion == "probability":
            if self.event is None:
                raise ProblemError("a probability needs a label to `reach` or to `avoid`")
            criterion = None
        if steps is None and criterion in (None, "horizon"):
            steps = self.steps
        if discount is None and criterion in (None, "discounted", "horizon"):
            discount = self.discount
        if steps is not None and criterion not in (None, "horizon"):
            raise ProblemError(f"the {criterion} criterion takes no `steps`; remove one of them")
        if steps is not None or criterion == "horizon":
            if steps is None:
                raise ProblemError("a horizon needs `steps`, the number of decisions")
            weight = {} if discount in (None, 1) else {"discount": discount}
            return {"type": "horizon", "steps": steps, **weight}
        if discount == 1 and criterion in (None, "total"):
            return {"type": "total"}
        if discount is None and criterion in (None, "discounted"):
            raise ProblemError(
                "the source has no discount; give one, a number of `steps`, or the criterion "
                "'average' or 'total'"
            )
        weight = {} if discount is None else {"discount": discount}
        return {"type": criterion or "discounted", **weight}

    def _start(self) -> dict[str, Any]:
        if not 0 < len(self.start) <= MAX_START_STATES:
            return {}
        weights = {"start_weights": self.start_weights} if len(self.start_weights) > 1 else {}
        return {"start": self.start, **weights}

    def _refuse_infinite_start(self) -> None:
        states = self.columns["state"]
        starts = [each["state"] for each in self.start] or states
        if (infinite := np.intersect1d(starts, states[self.columns[FINITE] == 0])).size:
            is_so = (
                "can be infinite within the intervals" if "upper" in self.columns else "is infinite"
            )
            raise ProblemError(
                f"the greatest expected reward until {quoted(self.until)} {is_so}: from state "
                f"{infinite[0]}, a policy can miss that label. Ask for the probability with "
                "`reach`, or give a discount or a number of `steps`"
            )

    def csv(self) -> str:
        rows = zip(*(cells.tolist() for cells in self.columns.values()), strict=True)
        return csv_text([list(self.columns)]) + csv_text(rows)

    def _resting_states(self) -> Indices:
        state, payoff = self.columns["state"], self.columns.get("cost", self.columns.get("reward"))
        active = (state != self.columns["next_state"]) | (payoff != 0)
        return np.setdiff1d(state, state[active])


def _reward_at_the_goal(event: dict[str, Any], goal: dict[str, Any]) -> dict[str, str]:
    """A goal state stays where it is, and earns as much in each step as makes its value 1."""
    if "reach" not in event or "steps" in goal:
        raise ProblemError(
            "a probability with `steps`, or with no `reach`, takes no discount and no other "
            "criterion; remove it"
        )
    return {
        "cost" if event.get("minimize") else "reward": f"{GOAL} * (1 - {goal.get('discount', 0)})"
    }


def finite_model(
    state: Indices,
    action: Vector,
    next_state: Indices,
    probability: Vector,
    payoff: Vector,
    terminal: Iterable[int] = (),
    minimize: bool = False,
    upper: Vector | None = None,
) -> tuple[dict[str, Any], Columns]:
    """A finite model from its transitions. A terminal state has none of its own.

    With `upper`, `probability` holds the intervals' lower ends. Impossible moves are dropped.
    """
    if not state.size:
        raise ProblemError("the model has no transitions; export it again")
    ends = np.unique(np.array(list(terminal), dtype=np.int64))
    pairs = _pairs(state, action)
    if upper is None or np.array_equal(probability, upper):
        _check_sums(state, action, np.bincount(pairs, probability)[pairs])
        keep, chances = probability != 0, {"probability": probability}
    else:
        keep, chances = possible_intervals(state, action, next_state, pairs, probability, upper)
    ends = np.intersect1d(ends, next_state[keep])
    if (bad := keep & ~((probability >= 0) & np.isfinite(payoff))).any():
        row = bad.argmax()
        raise ProblemError(
            f"state {state[row]}, action {action[row]}: the probability {probability[row]} with "
            f"the reward {payoff[row]}; a probability is at least 0, and a reward is finite"
        )
    if (stuck := np.setdiff1d(next_state[keep], np.union1d(state[keep], ends))).size:
        raise ProblemError(f"state {stuck[0]} can be reached but has no action; give it one")
    names = "state", "action", "next_state", *chances, "cost" if minimize else "reward"
    given = state, action, next_state, *chances.values(), payoff
    columns = {name: cells[keep] for name, cells in zip(names, given, strict=True)}
    model: dict[str, Any] = {"type": "finite"}
    if action.dtype.kind == "U":
        model["actions"] = list(dict.fromkeys(columns["action"].tolist()))
    if ends.size:
        model["terminal"] = ends.tolist()
    return model, columns


def _pairs(state: Indices, action: Vector) -> Indices:
    """A number for each row's state and action."""
    actions, action_codes = np.unique(action, return_inverse=True)
    state_codes = np.unique(state, return_inverse=True)[1]
    return np.unique(state_codes * actions.size + action_codes, return_inverse=True)[1]


def _check_sums(state: Indices, action: Vector, sums: Vector) -> None:
    if (off := ~(np.abs(sums - 1) <= ROW_SUM_TOLERANCE)).any():
        row = off.argmax()
        raise ProblemError(
            f"state {state[row]}, action {action[row]}: the probabilities sum to {sums[row]:g}, "
            "not 1; check that the source is complete, that an array's axes are in order, and "
            "that these are not the rates of a continuous-time model"
        )
