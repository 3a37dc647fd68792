"""The explicit files of PRISM and Storm: transitions, labels and rewards, or one .pexp of all."""

import re
from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from wmdp_engine.formats.importers import companions
from wmdp_engine.formats.importers.archives import FilePath
from wmdp_engine.formats.importers.checkers import Objective
from wmdp_engine.formats.importers.companions import LABELS, PAYING, TRANSITIONS, Part
from wmdp_engine.formats.importers.drn import from_drn
from wmdp_engine.formats.importers.explicit import Labels, Transitions
from wmdp_engine.formats.importers.imported import Imported
from wmdp_engine.formats.importers.lines import Lines, check_count, check_type, words
from wmdp_engine.formats.importers.reward_files import Rewards, add_structures
from wmdp_engine.formats.importers.unread import unread
from wmdp_engine.trusted.errors import ProblemError

UNUSED_SECTIONS = "states", "observations"
SECTIONS = TRANSITIONS, LABELS, *PAYING[:2], *UNUSED_SECTIONS
HEADING = re.compile(rf"#\s*({'|'.join(SECTIONS)})\s*(?:\((\w+)\))?", re.I)
STRUCTURE = re.compile(r'#\s*Reward structure:?\s*"?([^"]*)"?', re.I)


def from_prism(paths: FilePath | Sequence[FilePath], objective: Objective) -> Imported:
    """An MDP or a DTMC, perhaps with intervals. One .tra file brings its companions along."""
    parts, notes = companions.model_files(as_paths(paths), objective.reward is not None)
    reader = _Reader()
    for part in parts:
        reader.read(part)
    add_structures(reader.transitions, reader.rewards)
    reader.transitions.number_unnamed_choices()
    reader.model.notes += notes + unread("section", reader.skipped)
    return reader.model.imported(objective)


def from_storm(paths: FilePath | Sequence[FilePath], objective: Objective) -> Imported:
    """A DRN file, or explicit files as for `from_prism`."""
    files = as_paths(paths)
    if len(files) == 1 and not companions.is_explicit(files[0]):
        return from_drn(files[0], objective)
    return from_prism(files, objective)


def as_paths(paths: FilePath | Sequence[FilePath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]


class _Reader:
    """Hands each line to its section. A section begins with its first line that is no comment."""

    def __init__(self) -> None:
        self.transitions = Transitions()
        self.model = self.transitions.model
        self.rewards: list[Rewards] = []
        self.skipped: list[str] = []
        self.section: Transitions | Labels | Rewards | None = None
        self.declared: int | None = None
        self.entries = 0

    def read(self, part: Part) -> None:
        lines, holds, structure, seen = Lines(part.path), part.holds, "", Counter[str]()
        counts = []
        with lines.located("an explicit model file"):
            for line in lines:
                if line[0] == "#" and not line.startswith(("#DECLARATION", "#END")):
                    if heading := HEADING.fullmatch(line):
                        check_type(heading[2] or "MDP")
                        counts.append((holds, *self._end()))
                        holds = heading[1].lower()
                        self.skipped += [holds] * (holds in UNUSED_SECTIONS)
                    elif named := STRUCTURE.fullmatch(line):
                        counts.append((holds, *self._end()))
                        structure = named[1]
                elif holds in UNUSED_SECTIONS or line.startswith("//"):
                    continue
                elif self.section is None:
                    seen[holds] += 1
                    tag = str(seen[holds]) if part.holds == TRANSITIONS else part.tag
                    self._begin(part.path, holds, tag, structure, line)
                elif isinstance(self.section, Labels):
                    self.section.add(line)
                else:
                    self.entries += self.section.add(words(line))
            counts.append((holds, *self._end()))
        for what, declared, found in counts:
            check_count(part.path, what, found if declared is None else declared, found)
        if not self.model.size:
            raise ProblemError(f"{part.path}: the file has no states; export it again")
        if not seen:
            self.model.notes.append(f"{part.path} has no entries")
        if part.holds in PAYING and not seen:
            if not self.transitions.from_storm:
                raise ProblemError(
                    f"{part.path} holds no rewards, nor their count; export it again"
                )
            self.rewards.append(
                Rewards(self.transitions, str(part.path), holds, part.tag, structure)
            )

    def _begin(self, path: Path, holds: str, tag: str, structure: str, line: str) -> None:
        if (holds == TRANSITIONS) == bool(self.model.size):
            raise ProblemError("the transitions come first, and once; export the model again")
        if holds == TRANSITIONS:
            if line.startswith("@"):
                raise ProblemError("this is Storm's DRN format; import it as `drn`")
            self.section, self.declared = self.transitions, self.transitions.begin(words(line))
        elif holds in PAYING:
            self.section = rewards = Rewards(self.transitions, str(path), holds, tag, structure)
            self.declared = rewards.begin(words(line))
            self.rewards.append(rewards)
        else:
            self.section = labels = Labels(self.transitions, of_choices=holds != LABELS)
            labels.add(line)

    def _end(self) -> tuple[int | None, int]:
        """How many entries the section declared, and how many it had."""
        section, counts = self.section, (self.declared, self.entries)
        self.section, self.declared, self.entries = None, None, 0
        if isinstance(section, Transitions | Labels):
            section.finish()
        return counts
