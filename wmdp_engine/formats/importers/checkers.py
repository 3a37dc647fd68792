"""What Storm's and PRISM's models share: choices, labels, named rewards, and no objective."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from wmdp_engine.formats.importers.imported import FINITE, GOAL, Imported, finite_model
from wmdp_engine.formats.importers.intervals import pulls
from wmdp_engine.formats.importers.missing import may_miss
from wmdp_engine.formats.text import counted, listed, quoted
from wmdp_engine.trusted.arrays import Columns, Indices, Vector
from wmdp_engine.trusted.errors import ProblemError


@dataclass(frozen=True)
class Objective:
    """What a property would say. `Rmin=? [F "done"]` is `Objective(True, until="done")`."""

    minimize: bool | None
    """None if the source says."""
    reward: str | int | None = None
    """The reward structure, if there are several: its name, or its number in PRISM."""
    until: str | None = None
    """The label of the states at which rewards stop."""
    reach: str | None = None
    """In place of a reward: the probability of reaching a state with this label."""
    avoid: str | None = None
    """A label that must not come before `reach` or, with no `reach`, at all."""


@dataclass
class LabelledModel:
    size: int = 0
    choices: list[tuple[int, str | None]] = field(default_factory=list)
    """Each one's state and action label."""
    transitions: list[tuple[int, int, float, float]] = field(default_factory=list)
    """Choice, successor, and the least and the greatest probability."""
    labels: dict[str, list[int]] = field(default_factory=dict)
    rewards: dict[str, Vector] = field(default_factory=dict)
    """By structure, an interval for each transition: its own, its choice's and its state's."""
    reward_numbers: dict[str, str] = field(default_factory=dict)
    """The name of each structure that also has a number."""
    notes: list[str] = field(default_factory=list)

    def loop_idle_states(self, first: int = 0) -> None:
        """As the model checkers do, let each state with no choice stay where it is."""
        busy = {state for state, _ in self.choices}
        if (count := self.size - first - len(busy)) > max(len(self.transitions), 1000):
            raise ProblemError(
                f"{count:,} of the {self.size - first:,} states have no transitions; check the "
                "number of states and the largest state, or export the model again"
            )
        idle = [state for state in range(first, self.size) if state not in busy]
        for state in idle:
            self.transitions.append((len(self.choices), state, 1.0, 1.0))
            self.choices.append((state, None))
        if idle:
            self.notes.append(
                f"a loop was added to {counted(len(idle), 'state')} with no transitions: "
                + listed(idle, show=str)
            )

    def imported(self, objective: Objective) -> Imported:
        if not self.transitions:
            raise ProblemError("the model has no transitions; export it again")
        if objective.minimize is None:
            raise ProblemError("the file holds no objective; pass --minimize or --maximize")
        found, used = self._with_objective(objective)
        notes = list(self.notes)
        if unused := [name or "unnamed" for name in self.rewards if name != used]:
            notes.append(f"rewards that the objective does not use: {listed(unused)}")
        return replace(found, notes=notes)

    def _with_objective(self, objective: Objective) -> tuple[Imported, str | None]:
        """The import, and the reward structure that it uses."""
        choice, to, lower, upper = (np.array(part) for part in zip(*self.transitions, strict=True))
        owners = np.array([state for state, _ in self.choices])
        state, action = owners[choice], self._actions()[choice]
        for states in (state, to):
            if (outside := (states < 0) | (states >= self.size)).any():
                raise ProblemError(
                    f"state {states[outside][0]} is not among the {self.size} declared states; "
                    "export the model again"
                )
        if (bare := np.setdiff1d(np.arange(owners.size), choice)).size:
            raise ProblemError(f"a choice of state {owners[bare[0]]} has no transitions; add them")
        start = [{"state": state} for state in dict.fromkeys(self.labels.get("init", []))]
        rows = _Rows(state, action, to, lower, upper)
        if objective.reach is not None or objective.avoid is not None:
            return replace(self._probability(objective, rows), start=start), None
        name, goals = self._structure(objective.reward), self._labelled(objective.until)
        payoff = self._exact_reward(name, rows, goals)
        model, columns = rows.absorbed(goals, payoff, bool(objective.minimize))
        if objective.until is None:
            return Imported(model, columns, start=start), name
        model["terminal"] = goals.tolist()
        if not objective.minimize:
            # A model checker's greatest reward is infinite wherever a policy can miss the goal.
            pull = pulls(choice, lower, upper)
            can = pull > 0
            infinite = may_miss(goals, owners, choice[can], to[can], self.size, pull[can])
            if infinite[columns["state"]].any():
                columns[FINITE] = (~infinite[columns["state"]]).astype(int)
        return Imported(model, columns, 1.0, start, until=objective.until), name

    def _probability(self, objective: Objective, rows: "_Rows") -> Imported:
        """As in `!bad U goal`, a state with both labels counts as reached."""
        if objective.until is not None and objective.reach is None:
            raise ProblemError(
                "`avoid` is for a probability, and `until` for rewards; give `reach` for the goal"
            )
        goals = self._labelled(objective.reach)
        bad = np.union1d(self._labelled(objective.avoid), self._labelled(objective.until))
        bad = np.setdiff1d(bad, goals)
        model, columns = rows.absorbed(np.union1d(goals, bad), np.zeros(rows.state.size), False)
        del columns["reward"]
        event: dict[str, Any] = {"minimize": True} if objective.minimize else {}
        if objective.reach is not None:
            event["reach"] = goals.tolist()
            columns[GOAL] = np.isin(columns["state"], goals).astype(int)
        if bad.size or objective.reach is None:
            event["avoid"] = bad.tolist()
        return Imported(model, columns, 1.0, event=event)

    def _actions(self) -> Vector:
        """A choice's label, or its position among its state's choices where labels do not tell."""
        uses, seen, names = Counter(self.choices), Counter[int](), []
        for state, label in self.choices:
            position = seen[state]
            seen[state] += 1
            if label is None:
                names.append(f"choice {position}")
            else:
                names.append(label if uses[state, label] == 1 else f"{label} {position}")
        numbers = [name.removeprefix("choice ") for name in names]
        if all(map(_is_whole, numbers)):
            pairs = {(state, n) for (state, _), n in zip(self.choices, numbers, strict=True)}
            if len(pairs) == len(numbers):
                return np.array(list(map(int, numbers)))
        return np.array(names)

    def _labelled(self, label: str | None) -> Indices:
        if label is not None and label not in self.labels:
            raise ProblemError(
                f"no state has the label {quoted(label)}; the labels are "
                f"{listed(self.labels) or 'missing: export them with the model'}"
            )
        return np.unique(np.array([] if label is None else self.labels[label], dtype=np.int64))

    def _structure(self, asked: str | int | None) -> str:
        if not self.rewards:
            raise ProblemError("the model has no rewards; export them too, or give `reach`")
        if asked is None and len(self.rewards) == 1:
            return next(iter(self.rewards))
        if asked is not None:
            for name in (str(asked), self.reward_numbers.get(str(asked))):
                if name is not None and name in self.rewards:
                    return name
        numbers = f", or by number: {listed(self.reward_numbers, show=str)}"
        raise ProblemError(
            ("" if asked is None else f"there is no reward structure {quoted(asked)}; ")
            + f"choose the `reward` structure among {listed(self.rewards)}"
            + numbers * bool(self.reward_numbers.keys() - self.rewards.keys())
        )

    def _exact_reward(self, name: str, rows: "_Rows", goals: Indices) -> Vector:
        low, high = self.rewards[name].T
        if (wide := ((low < high) | (low > high)) & ~np.isin(rows.state, goals)).any():
            row = wide.argmax()
            raise ProblemError(
                f"state {rows.state[row]}, action {rows.action[row]}: the reward is the interval "
                f"[{low[row]:g}, {high[row]:g}], but only probabilities may be intervals; export "
                "the model once with each end of its rewards, and certify both"
            )
        return np.asarray(low)


def _is_whole(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) < 10 and str(int(text)) == text


class _Rows(NamedTuple):
    state: Indices
    action: Vector
    to: Indices
    lower: Vector
    upper: Vector

    def absorbed(
        self, ends: Indices, payoff: Vector, minimize: bool
    ) -> tuple[dict[str, Any], Columns]:
        """The model in which each of `ends` stays where it is, at no cost."""
        live, ones = ~np.isin(self.state, ends), np.ones(ends.size)
        loops = ends, np.repeat(self.action[:1], ends.size), ends, ones, ones, 0 * ones
        state, action, to, lower, upper, payoff = (
            np.concatenate([cells[live], loop])
            for cells, loop in zip((*self, payoff), loops, strict=True)
        )
        return finite_model(state, action, to, lower, payoff, minimize=minimize, upper=upper)
