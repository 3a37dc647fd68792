"""State and transition rewards in explicit files, gathered into reward structures."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from wmdp_engine.formats.importers.companions import REWARDS, STATE_REWARDS, TRANSITION_REWARDS
from wmdp_engine.formats.importers.explicit import Transitions, is_row, row_entries
from wmdp_engine.formats.importers.lines import Interval, index, interval, state_of
from wmdp_engine.trusted.errors import ProblemError

Row = tuple[dict[int, Interval], str | None]
"""Rewards by successor, and the action's name."""
NONE = 0.0, 0.0


@dataclass
class Rewards:
    """One file or section."""

    transitions: Transitions
    source: str
    holds: str
    tag: str
    """From the file's name, or the section's position."""
    name: str
    """From the heading."""
    given: dict[tuple[int, ...], Interval] = field(default_factory=dict)
    """By (state,) or (choice, successor)."""
    rows: dict[int, list[Row]] = field(default_factory=lambda: defaultdict(list))

    def begin(self, words: list[str]) -> int | None:
        """Take in the first line, and give the number of rewards that it declares."""
        size = self.transitions.model.size
        if self.transitions.from_storm:
            if not words[0].isalpha():  # else the model's type again
                self.add(words)
            return None
        if len(words) not in (2, 3) or not all(map(str.isdecimal, words)) or words[0] == "0":
            raise ProblemError(
                "beside PRISM's transitions, rewards begin with a line that counts the states, "
                "any choices and the rewards; add it"
            )
        if index(words[0]) != size:
            raise ProblemError(f"these rewards are not for a model of {size} states")
        return index(words[-1])

    def add(self, words: list[str]) -> int:
        """Take in a line, and give the number of its rewards."""
        transitions, size = self.transitions, self.transitions.model.size
        state = state_of(words[0], size)
        if self.holds == REWARDS:
            self.holds = (
                STATE_REWARDS if len(words) == 2 and not is_row(words) else TRANSITION_REWARDS
            )
        if self.holds == STATE_REWARDS:
            if len(words) != 2:
                raise ProblemError("a line of state rewards is a state and its reward")
            self._set((state,), interval(words[1]))
            return 1
        if is_row(words):
            entries, label = row_entries(words)
            row = {state_of(to, size): interval(reward) for to, reward in entries}
            self.rows[state].append((row, label))
            return len(row)
        at = 1 + transitions.nondeterministic
        if len(words) < at + 2 or not all(word.isidentifier() for word in words[at + 2 :]):
            raise ProblemError(f"a line of transition rewards is {transitions.layout} and a reward")
        choice = transitions.choice(state, index(words[1]) if transitions.nondeterministic else 0)
        self._set((choice, state_of(words[at], size)), interval(words[at + 1]))
        return 1

    def place(self, successors: dict[int, set[int]]) -> None:
        """Give each row its choice, and check that all that is paid can happen."""
        choices = self.transitions.model.choices
        for state, rows in self.rows.items():
            own = list(self.transitions.choices_of[state].values())
            for position, (row, label) in enumerate(rows):
                # PRISM writes a row for each choice, even an empty one.
                fitting = (
                    [own[position]]
                    if len(rows) == len(own)
                    else [
                        choice
                        for choice in own
                        if row.keys() <= successors[choice] and label in (None, choices[choice][1])
                    ]
                )
                if row and len(fitting) != 1:
                    raise ProblemError(
                        f"state {state} has {len(own)} choices, and its rows of rewards do not "
                        "tell which is meant; give a row for each, of just the state if it is empty"
                    )
                for to, reward in row.items():
                    self._set((fitting[0], to), reward)
        for key, reward in self.given.items():
            if len(key) == 2 and key[1] not in successors[key[0]] and reward != NONE:
                raise ProblemError(
                    f"a reward is for a transition from state {choices[key[0]][0]} to {key[1]} "
                    "that its choice does not have; export the files together"
                )

    def _set(self, key: tuple[int, ...], reward: Interval) -> None:
        if key in self.given:
            raise ProblemError("a reward is given twice; give it once")
        self.given[key] = reward


def add_structures(transitions: Transitions, parts: list[Rewards]) -> None:
    """Give the model its reward structures. Parts belong together by their names or their tags."""
    model, successors = transitions.model, defaultdict[int, set[int]](set)
    if any(part.holds == TRANSITION_REWARDS for part in parts):
        for choice, to, _, _ in model.transitions:
            successors[choice].add(to)
    structures: dict[str, dict[str, Rewards]] = defaultdict(dict)
    for part in parts:
        try:
            part.place(successors)
        except ProblemError as error:
            raise ProblemError(f"{part.source}: {error.detail}") from None
        name = part.name or _name_by_tag(part, parts)
        if (other := structures[name].setdefault(part.holds, part)) is not part:
            raise ProblemError(
                f"{other.source} and {part.source} both hold the {part.holds} of one structure; "
                'give one of them, or begin each with a line such as # Reward structure "time"'
            )
    for number, (name, own) in enumerate(structures.items(), 1):
        given = {key: reward for part in own.values() for key, reward in part.given.items()}
        of_states = [given.get((state,), NONE) for state, _ in model.choices]
        model.rewards[name] = np.add(
            np.array(of_states)[[transition[0] for transition in model.transitions]],
            [given.get(transition[:2], NONE) for transition in model.transitions],
        )
        tag = next(iter(own.values())).tag
        if tag.isdecimal() or len(structures) == 1:
            model.reward_numbers.setdefault(tag if tag.isdecimal() else str(number), name)


def _name_by_tag(part: Rewards, parts: list[Rewards]) -> str:
    """A part with no name completes the one named structure that has its tag and lacks its kind."""
    whole = {other.name for other in parts if other.holds == part.holds}
    names = {other.name for other in parts if other.tag == part.tag} - whole - {""}
    if len(names) > 1:
        raise ProblemError(
            f"{part.source} could belong to several reward structures; begin it with a line such "
            f'as # Reward structure "{min(names)}"'
        )
    return names.pop() if names else part.tag
