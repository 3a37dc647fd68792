"""Transitions and labels in the explicit files of PRISM and of Storm.

PRISM's transitions begin with their counts, and Storm's with the model's type.
"""

import re
from collections import defaultdict

from wmdp_engine.formats.importers.checkers import LabelledModel
from wmdp_engine.formats.importers.lines import check_type, index, interval, state_of
from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.errors import ProblemError

NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.I)


class Transitions:
    """Fills a model, line by line."""

    def __init__(self) -> None:
        self.model = LabelledModel()
        self.nondeterministic, self.from_storm = True, False
        self.choices_of: dict[int, dict[int, int]] = defaultdict(dict)
        """By state, then by the choice's position in it."""
        self._labelled_chain = False

    def begin(self, words: list[str]) -> int | None:
        """Take in the first line, and give the number of transitions that it declares."""
        if len(words) == 1 and words[0].isalpha():
            check_type(words[0])
            self.from_storm, self.nondeterministic = True, words[0].upper().endswith("MDP")
            return None
        if words[0] == "STATES":
            raise ProblemError("this is MRMC's format; export the model in PRISM's plain one")
        if len(words) == 1 or words[0] == "0" or not all(map(str.isdecimal, words)):
            raise ProblemError(
                "the first line should be `mdp` or `dtmc`, as in Storm, or count the states, any "
                "choices and the transitions, as in PRISM; add it"
            )
        if len(words) > 3:
            raise ProblemError(
                "a fourth count is of observations, so the model is partially observable; only an "
                "MDP or a DTMC can be read"
            )
        self.model.size, self.nondeterministic = index(words[0]), len(words) == 3
        return index(words[-1])

    def add(self, words: list[str]) -> int:
        """Take in a line, and give the number of its transitions."""
        state = self._state(words[0])
        if is_row(words):
            steps, label = row_entries(words)
            if not steps and not self.nondeterministic:
                return 0
            position = len(self.choices_of[state]) if self.nondeterministic else 0
        else:
            at = 1 + self.nondeterministic
            if len(words) < at + 2:
                raise ProblemError(f"the line needs {self.layout}, and a probability")
            position = index(words[1]) if self.nondeterministic else 0
            steps, label = [(words[at], words[at + 1])], " ".join(words[at + 2 :]) or None
            if label and NUMBER.fullmatch(words[at + 2]) and not self._may_name_a_choice(label):
                raise ProblemError(
                    f"the line has more numbers than {self.layout}, and a probability; check the "
                    "first line, write an interval as [0.25,0.5], and put rewards in their own file"
                )
        choice = self._choice(state, position, label)
        self.model.transitions += [(choice, self._state(to), *interval(p)) for to, p in steps]
        return len(steps)

    @property
    def layout(self) -> str:
        return f"a state, {'a choice, ' * self.nondeterministic}a successor"

    def finish(self) -> None:
        model, known = self.model, len(self.model.choices)
        model.loop_idle_states()
        for choice in range(known, len(model.choices)):
            self.choices_of[model.choices[choice][0]][0] = choice
        if self._labelled_chain:
            model.notes.append("not read: the actions' names, as a Markov chain has no choices")

    def choice(self, state: int, position: int) -> int:
        if position not in self.choices_of[state]:
            raise ProblemError(f"state {state} has no choice {position}; export the files together")
        return self.choices_of[state][position]

    def number_unnamed_choices(self) -> None:
        """If no choice has a name, each keeps its number, in whatever order they came."""
        if not any(label for _, label in self.model.choices):
            for state, choices in self.choices_of.items():
                for position, choice in choices.items():
                    self.model.choices[choice] = state, str(position)

    def _may_name_a_choice(self, label: str) -> bool:
        """IntervalMDP.jl has named its actions by number."""
        return self.nondeterministic and not self.from_storm and label.isdecimal()

    def _state(self, text: str) -> int:
        if self.from_storm:
            self.model.size = max(self.model.size, index(text) + 1)
        return state_of(text, self.model.size)

    def _choice(self, state: int, position: int, label: str | None) -> int:
        if not self.nondeterministic:
            self._labelled_chain, label = self._labelled_chain or label is not None, None
        choices = self.model.choices
        if (choice := self.choices_of[state].setdefault(position, len(choices))) == len(choices):
            choices.append((state, label))
        elif label is not None:
            if (first := choices[choice][1]) not in (None, label):
                raise ProblemError(
                    f"choice {position} of state {state} is named both {quoted(first)} and "
                    f"{quoted(label)}; give it one name"
                )
            choices[choice] = state, label
        return choice


def is_row(words: list[str]) -> bool:
    """Whether the line is in PRISM's row form, which holds a whole choice."""
    return len(words) == 1 or ":" in words[1]


def row_entries(words: list[str]) -> tuple[list[tuple[str, str]], str | None]:
    """Each successor and its value, from `value:successor`, and the action's name."""
    label = words[-1] if len(words) > 1 and ":" not in words[-1] else None
    entries = []
    for word in words[1 : len(words) - bool(label)]:
        value, to, *named = word.split(":")
        label = label or ":".join(named) or None
        entries.append((to, value))
    return entries, label


class Labels:
    """One file or section of labels, in PRISM's form or in Storm's."""

    def __init__(self, transitions: Transitions, of_choices: bool) -> None:
        self.transitions, self.model, self.of_choices = transitions, transitions.model, of_choices
        self.names: dict[str, str] = {}
        """By the word that stands for each in a line."""
        self.from_storm = self.declaring = False

    def add(self, line: str) -> None:
        if self.declaring or line.startswith("#DECLARATION"):
            declared, end, _ = line.removeprefix("#DECLARATION").partition("#END")
            self.from_storm, self.declaring = True, not end
            self.names |= {name: name for name in declared.split()}
        elif not self.from_storm and (names := re.findall(r'(\d+)\s*=\s*"([^"]*)"', line)):
            self.names |= dict(names)
        elif not self.names:
            raise ProblemError(
                'labels are declared first: as 0="init" 1="done" in PRISM, or between '
                "#DECLARATION and #END in Storm"
            )
        else:
            self._assign(line.split() if self.from_storm else line.replace(":", " ", 1).split())

    def finish(self) -> None:
        if self.declaring:
            raise ProblemError("the labels' #DECLARATION has no #END; add it")
        for name in () if self.of_choices else self.names.values():
            self.model.labels.setdefault(name, [])

    def _assign(self, words: list[str]) -> None:
        state, position = state_of(words.pop(0), self.model.size), 0
        numbered = self.from_storm and words and words[0].isdecimal() and words[0] not in self.names
        if self.transitions.nondeterministic and (self.of_choices or numbered):
            self.of_choices, position = True, index(words.pop(0))
        if unknown := [word for word in words if word not in self.names]:
            raise ProblemError(f"the label {quoted(unknown[0])} is not declared; declare it")
        names = [self.names[word] for word in words]
        if not self.of_choices:
            for name in names:
                self.model.labels.setdefault(name, []).append(state)
        elif names:
            self.model.choices[self.transitions.choice(state, position)] = state, " ".join(names)
