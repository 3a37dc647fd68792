"""PRISM's explicit files: .tra, .lab, .srew and .trew, or all of them in one .pexp."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from wmdp_engine.formats.importers import checkers
from wmdp_engine.formats.importers.checkers import LabelledModel, Lines, Objective, index, number
from wmdp_engine.formats.importers.imported import Imported
from wmdp_engine.formats.sources import COMPRESSED_SUFFIXES, plain_name
from wmdp_engine.trusted.errors import ProblemError

SECTIONS = {
    ".tra": "transitions",
    ".pexp": "transitions",
    ".lab": "labels",
    ".sta": "states",
    ".srew": "state rewards",
    ".rews": "state rewards",
    ".trew": "transition rewards",
    ".rewt": "transition rewards",
}
HEADING = re.compile(rf"#\s*({'|'.join(set(SECTIONS.values()))})\s*(?:\((\w+)\))?", re.I)
STRUCTURE = re.compile(r'#\s*Reward structure:?\s*"?([^"]*)"?', re.I)

FilePath = str | PathLike[str]


def from_prism(paths: FilePath | Sequence[FilePath], objective: Objective) -> Imported:
    """An MDP or a DTMC. One .tra file brings the files of the same stem beside it."""
    files = [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]
    for path in files:
        if _suffix(path) not in SECTIONS:
            raise ProblemError(f"{path}: PRISM's explicit files end in {', '.join(SECTIONS)}")
    if sum(map(_holds_transitions, files)) != 1:
        raise ProblemError("give one .tra or .pexp file, and any .lab, .srew and .trew files")
    if len(files) == 1 and _suffix(files[0]) == ".tra":
        files += _beside(files[0])
    reader = _Reader()
    for path in sorted(dict.fromkeys(files), key=_holds_transitions, reverse=True):
        reader.read(path)
        if not reader.model.size:
            raise ProblemError(f"{path}: the file has no states; export it again")
    return reader.finished().imported(objective)


def _beside(transitions: Path) -> Iterator[Path]:
    """The labels and rewards of the same stem, each from one file: a plain one if there is one."""
    for suffix, section in SECTIONS.items():
        if section not in ("transitions", "states"):
            plain = plain_name(transitions).with_suffix(suffix)
            forms = (Path(f"{plain}{ending}") for ending in ("", *COMPRESSED_SUFFIXES))
            yield from islice(filter(Path.is_file, forms), 1)


def _suffix(path: Path) -> str:
    return plain_name(path).suffix.lower()


def _holds_transitions(path: Path) -> bool:
    return SECTIONS[_suffix(path)] == "transitions"


class _Reader:
    def __init__(self) -> None:
        self.model = LabelledModel()
        self.nondeterministic = True
        self.choice_at: dict[tuple[int, int], int] = {}
        self.choices_of = Counter[int]()
        self.label_names: dict[int, str] = {}
        self.structure = ""
        self.rewards: dict[str, dict[tuple[int, ...], float]] = defaultdict(dict)
        """By structure, then by (state,) or (choice, successor)."""
        self.entries = 0
        """How many the present section has had."""

    def read(self, path: Path) -> None:
        lines, section = Lines(path), SECTIONS[_suffix(path)]
        self.structure, self.entries = "", 0
        declared: int | None = None
        counts = []
        with lines.located("PRISM's explicit files"):
            for line in lines:
                if heading := HEADING.fullmatch(line):
                    counts.append((section, declared, self.entries))
                    section, declared, self.entries = heading[1].lower(), None, 0
                    checkers.check_type(heading[2] or "MDP")
                elif structure := STRUCTURE.fullmatch(line):
                    self.structure = structure[1]
                elif line.startswith("#") or section == "states":
                    continue
                elif section == "labels":
                    self._label(line)
                elif declared is None:
                    declared = self._sizes(section, [index(word) for word in line.split()])
                elif section == "transitions":
                    self._transitions(line.split())
                else:
                    self._reward(section, line.split())
        for what, expected, found in [*counts, (section, declared, self.entries)]:
            checkers.check_count(path, what, expected or 0, found)

    def finished(self) -> LabelledModel:
        model = self.model
        if (idle := model.size - len(self.choices_of)) > len(model.transitions):
            raise ProblemError(f"{idle:,} declared states have no transitions; export them again")
        # PRISM gives a deadlocked state a loop.
        for state in range(model.size):
            if state not in self.choices_of:
                model.transitions.append((self._choice(state, 0, None), state, 1.0))
        for name, given in self.rewards.items():
            model.rewards[name] = np.array(
                [
                    given.get((model.choices[choice][0],), 0) + given.get((choice, to), 0)
                    for choice, to, _ in model.transitions
                ],
                dtype=float,
            )
        return model

    def _sizes(self, section: str, sizes: list[int]) -> int:
        """Take in a section's first line, and give the number of its entries."""
        if len(sizes) not in (2, 3):
            raise ProblemError("the first line should count the states, choices and transitions")
        if section == "transitions":
            self.model.size, self.nondeterministic = sizes[0], len(sizes) == 3
        elif sizes[0] != self.model.size:
            raise ProblemError(f"these rewards are not for a model of {self.model.size} states")
        else:
            self.rewards.setdefault(self.structure, {})
        return sizes[-1]

    def _choice(self, state: int, position: int, label: str | None) -> int:
        if (state, position) not in self.choice_at:
            self.choice_at[state, position] = len(self.model.choices)
            self.model.choices.append((state, label if self.nondeterministic else None))
            self.choices_of[state] += 1
        return self.choice_at[state, position]

    def _transitions(self, words: list[str]) -> None:
        state = index(words[0])
        if ":" in words[1]:  # the row form: a whole choice on one line
            label = None if ":" in words[-1] else words.pop()
            position, steps = self.choices_of[state], [word.split(":")[::-1] for word in words[1:]]
        else:
            position = index(words.pop(1)) if self.nondeterministic else 0
            label, steps = " ".join(words[3:]) or None, [words[1:3]]
        choice = self._choice(state, position, label)
        self.model.transitions += [(choice, index(to), number(chance)) for to, chance in steps]
        self.entries += len(steps)

    def _reward(self, section: str, words: list[str]) -> None:
        key: tuple[int, ...] = (self._state(words[0]),)
        if section == "transition rewards":
            position = index(words.pop(1)) if self.nondeterministic else 0
            key = self.choice_at[key[0], position], self._state(words.pop(1))
        if key in self.rewards[self.structure]:
            raise ProblemError("this reward is given twice; import one structure at a time")
        self.rewards[self.structure][key] = number(words[1])
        self.entries += 1

    def _label(self, line: str) -> None:
        if names := re.findall(r'(\d+)="([^"]*)"', line):
            self.label_names = {int(position): name for position, name in names}
            self.model.labels = {name: [] for name in self.label_names.values()}
            return
        state, positions = line.split(":")
        for position in positions.split():
            self.model.labels[self.label_names[int(position)]].append(self._state(state))

    def _state(self, text: str) -> int:
        if (state := index(text)) >= self.model.size:
            raise ProblemError(f"the model has no state {state}; export its files together")
        return state
