"""What every importer gives: a model, and its table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wmdp_engine.formats.export import csv_text
from wmdp_engine.trusted.arrays import Columns, Indices, Vector
from wmdp_engine.trusted.errors import ProblemError

ROW_SUM_TOLERANCE = 1e-4
MAX_START_STATES = 1000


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

    def problem(
        self, discount: float | None = None, criterion: str | None = None, file: str | None = None
    ) -> dict[str, Any]:
        """A problem with the table inline or, given a `file` that holds `csv()`, by that path.

        A discount of 1 means the total criterion, under which the states that can only stay
        where they are, at no cost, are terminal.
        """
        if discount is None and criterion in (None, "discounted"):
            discount = self.discount
        if discount == 1 and criterion in (None, "total"):
            discount, criterion = None, "total"
        if discount is None and criterion in (None, "discounted"):
            raise ProblemError(
                "the source has no discount; give one, or the criterion 'average' or 'total'"
            )
        goal = {"type": criterion or "discounted"} | (
            {} if discount is None else {"discount": discount}
        )
        data: dict[str, Any] = {"file": file}
        if file is None:
            data = {"columns": {name: cells.tolist() for name, cells in self.columns.items()}}
        model = dict(self.model)
        if model["type"] == "finite":
            if criterion == "total":
                model["terminal"] = self._resting_states().tolist()
            model["table"] = data
        else:
            model["data"] = data | model.get("data", {})
        start = {"start": self.start} if 0 < len(self.start) <= MAX_START_STATES else {}
        return {"criterion": goal, "model": model, **start}

    def csv(self) -> str:
        rows = zip(*(cells.tolist() for cells in self.columns.values()), strict=True)
        return csv_text([list(self.columns)]) + csv_text(rows)

    def _resting_states(self) -> Indices:
        state, payoff = self.columns["state"], self.columns.get("cost", self.columns.get("reward"))
        active = (state != self.columns["next_state"]) | (payoff != 0)
        return np.setdiff1d(state, state[active])


def finite_model(
    state: Indices,
    action: Vector,
    next_state: Indices,
    probability: Vector,
    payoff: Vector,
    terminal: Iterable[int] = (),
    minimize: bool = False,
) -> tuple[dict[str, Any], Columns]:
    """A finite model from its transitions. A terminal state's own rows become one free loop."""
    if not state.size:
        raise ProblemError("the model has no transitions; export it again")
    ends = np.unique(np.array(list(terminal), dtype=np.int64))
    live = ~np.isin(state, ends)
    _check_sums(state[live], action[live], probability[live])
    keep = live & (probability != 0)
    if (bad := keep & ~((probability > 0) & np.isfinite(payoff))).any():
        row = bad.argmax()
        raise ProblemError(
            f"state {state[row]}, action {action[row]}: the probability {probability[row]} with "
            f"the reward {payoff[row]}; a probability is at least 0, and a reward is finite"
        )
    if (stuck := np.setdiff1d(next_state[keep], np.union1d(state[keep], ends))).size:
        raise ProblemError(f"state {stuck[0]} can be reached but has no action; give it one")
    loops: Sequence[Vector] = (
        ends,
        np.repeat(action[:1], ends.size),
        ends,
        np.ones(ends.size),
        np.zeros(ends.size),
    )
    names = "state", "action", "next_state", "probability", "cost" if minimize else "reward"
    given = state, action, next_state, probability, payoff
    columns = {
        name: np.concatenate([cells[keep], loop])
        for name, cells, loop in zip(names, given, loops, strict=True)
    }
    model: dict[str, Any] = {"type": "finite"}
    if action.dtype.kind == "U":
        model["actions"] = list(dict.fromkeys(columns["action"].tolist()))
    if ends.size:
        model["terminal"] = ends.tolist()
    return model, columns


def _check_sums(state: Indices, action: Vector, probability: Vector) -> None:
    actions, action_codes = np.unique(action, return_inverse=True)
    state_codes = np.unique(state, return_inverse=True)[1]
    pairs = np.unique(state_codes * actions.size + action_codes, return_inverse=True)[1]
    sums = np.bincount(pairs, probability)[pairs]
    if (off := ~(np.abs(sums - 1) <= ROW_SUM_TOLERANCE)).any():
        row = off.argmax()
        raise ProblemError(
            f"state {state[row]}, action {action[row]}: the probabilities sum to {sums[row]:g}, "
            "not 1; check the order of the axes, and that the source is complete"
        )
