"""What Storm's and PRISM's models share: choices, labels, named rewards, and no objective."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wmdp_engine.formats.importers.imported import FINITE, GOAL, Imported, finite_model
from wmdp_engine.formats.importers.missing import may_miss
from wmdp_engine.formats.sources import read_unpacked
from wmdp_engine.formats.text import decode, listed, quoted
from wmdp_engine.trusted.arrays import Columns, Indices, Vector
from wmdp_engine.trusted.errors import ProblemError


@dataclass(frozen=True)
class Objective:
    """What a property would say. `Rmin=? [F "done"]` is `Objective(True, until="done")`."""

    minimize: bool
    reward: str | None = None
    """The reward structure, if there are several."""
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
    transitions: list[tuple[int, int, float]] = field(default_factory=list)
    """Choice, successor and probability."""
    labels: dict[str, list[int]] = field(default_factory=dict)
    rewards: dict[str, Vector] = field(default_factory=dict)
    """By structure, for each transition: its own, its choice's and its state's."""

    def imported(self, objective: Objective) -> Imported:
        if not self.transitions:
            raise ProblemError("the model has no transitions; export it again")
        choice, to, probability = (np.array(part) for part in zip(*self.transitions, strict=True))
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
        start = [{"state": state} for state in self.labels.get("init", [])]
        rows = _Rows(state, action, to, probability)
        if objective.reach is not None or objective.avoid is not None:
            return replace(self._probability(objective, rows), start=start)
        payoff, goals = self._reward(objective.reward), self._labelled(objective.until)
        model, columns = rows.absorbed(goals, payoff, objective.minimize)
        if objective.until is None:
            return Imported(model, columns, start=start)
        model["terminal"] = goals.tolist()
        found = Imported(model, columns, 1.0, start, until=objective.until)
        if objective.minimize:
            return found
        # A model checker's greatest reward is infinite wherever a policy can miss the goal.
        possible = probability > 0
        infinite = may_miss(goals, owners, choice[possible], to[possible], self.size)
        if infinite.any():
            columns[FINITE] = (~infinite[columns["state"]]).astype(int)
        return found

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
        if any(label for _, label in self.choices):
            return np.array(names)
        return np.array([int(name.removeprefix("choice ")) for name in names])

    def _labelled(self, label: str | None) -> Indices:
        if label is not None and label not in self.labels:
            raise ProblemError(
                f"no state has the label {quoted(label)}; the labels are "
                f"{listed(self.labels) or 'missing: export them with the model'}"
            )
        return np.unique(np.array([] if label is None else self.labels[label], dtype=np.int64))

    def _reward(self, name: str | None) -> Vector:
        if name is None and len(self.rewards) == 1:
            return next(iter(self.rewards.values()))
        if not self.rewards:
            raise ProblemError("the model has no rewards; export them too, or give `reach`")
        if name not in self.rewards:
            raise ProblemError(f"choose the `reward` structure among {listed(self.rewards)}")
        return self.rewards[name or ""]


class _Rows(NamedTuple):
    state: Indices
    action: Vector
    to: Indices
    probability: Vector

    def absorbed(
        self, ends: Indices, payoff: Vector, minimize: bool
    ) -> tuple[dict[str, Any], Columns]:
        """The model in which each of `ends` stays where it is, at no cost."""
        live, ones = ~np.isin(self.state, ends), np.ones(ends.size)
        loops = ends, np.repeat(self.action[:1], ends.size), ends, ones, 0 * ones
        state, action, to, probability, payoff = (
            np.concatenate([cells[live], loop])
            for cells, loop in zip((*self, payoff), loops, strict=True)
        )
        return finite_model(state, action, to, probability, payoff, minimize=minimize)


class Lines:
    """A file's lines without the blank ones. What goes wrong while reading names the line."""

    def __init__(self, path: Path) -> None:
        self.path, self.number, self.line = path, 0, ""
        text = decode(read_unpacked(path))[0]
        if re.search("[\0-\x08]", text[:1024]):
            raise ProblemError(
                f"{path} is not text; export the model as text, plain or in gzip, xz or bzip2"
            )
        self._lines = text.splitlines()

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            self.number, self.line = self.number + 1, line.strip()
            if self.line:
                yield self.line

    @contextmanager
    def located(self, expected: str) -> Iterator[None]:
        try:
            yield
        except ProblemError as error:
            raise ProblemError(f"{self.path}, line {self.number}: {error.detail}") from None
        except (ValueError, LookupError, ArithmeticError):
            raise ProblemError(
                f"{self.path}, line {self.number}: {quoted(self.line)} is not as in {expected}; "
                "export the model again, with numbers for any parameters or intervals"
            ) from None


def number(text: str) -> float:
    """A decimal, or an exact model's fraction."""
    numerator, slash, denominator = text.partition("/")
    return int(numerator) / int(denominator) if slash else float(text)


def index(text: str) -> int:
    if not 0 <= (value := int(text)) < 2**31:
        raise ValueError
    return value


def check_type(name: str) -> None:
    if name.upper() not in ("MDP", "DTMC"):
        raise ProblemError(f"the model's type is {quoted(name)}; only an MDP or a DTMC can be read")


def check_count(path: Path, what: str, declared: int, found: int) -> None:
    if declared != found:
        raise ProblemError(
            f"{path} declares {declared:,} {what} but holds {found:,}; export it again"
        )
