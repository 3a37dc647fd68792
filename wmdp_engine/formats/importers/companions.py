"""Which explicit files make up a model, and what each holds, by their names."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wmdp_engine.formats.importers.lines import Lines
from wmdp_engine.formats.importers.unread import unread
from wmdp_engine.formats.sources import plain_name
from wmdp_engine.trusted.errors import ProblemError

TRANSITIONS, LABELS, CHOICE_LABELS = "transitions", "labels", "choice labels"
STATE_REWARDS, TRANSITION_REWARDS = "state rewards", "transition rewards"
REWARDS = "rewards"
"""Of states or of transitions, as the lines will show."""
UNUSED = "unused"
# Storm prescribes no endings; these are its examples', and others in use. The first match counts.
ENDINGS = {
    TRANSITIONS: ".tra .pexp",
    CHOICE_LABELS: ".chlab .clab .choicelab .choice.lab .choices.lab",
    LABELS: ".lab",
    STATE_REWARDS: ".srew .rews .state.rew .sta.rew .staterew",
    TRANSITION_REWARDS: ".trew .rewt .trans.rew .tra.rew .transrew",
    REWARDS: ".rew",
    UNUSED: ".sta .obs .pctl .props .prop .csl",
}
OUR_OWN = ".json", ".csv"
"""What an earlier import may have written beside the model."""
PAYING = STATE_REWARDS, TRANSITION_REWARDS, REWARDS


class Part(NamedTuple):
    path: Path
    holds: str
    stem: str
    tag: str = ""
    """What follows the model's stem: PRISM's number for a reward structure, or a name."""


def model_files(paths: Sequence[Path], choosing: bool) -> tuple[list[Part], list[str]]:
    """The files to read, with the transitions first, and the note on those left unread.

    As in PRISM, m.srew hides m1.srew, unless the user is `choosing` among reward structures.
    """
    given = [_part(path) or _refuse(path) for path in dict.fromkeys(paths)]
    if len(mains := [part for part in given if part.holds == TRANSITIONS]) != 1:
        raise ProblemError("give one .tra or .pexp file, and any files of labels and rewards")
    main = mains[0]
    beside = _beside(main)
    if len(given) == 1 and plain_name(main.path).suffix.lower() == ".tra":
        given += _brought_along(beside, choosing)
    parts = [main] + [_tagged(p, main) for p in given if p.holds not in (TRANSITIONS, UNUSED)]
    read = {part.path.resolve() for part in parts}
    left = [part.path.name for part in given + beside if part.path.resolve() not in read]
    return parts, unread("file", dict.fromkeys(left))


def _part(path: Path) -> Part | None:
    name = plain_name(path).name
    for holds, endings in ENDINGS.items():
        for ending in endings.split():
            if name.lower().endswith(ending):
                return Part(path, holds, name[: -len(ending)])
    return None


def _refuse(path: Path) -> Part:
    if "@model" in Lines(path).text:
        raise ProblemError(f"{path} is in Storm's DRN format; import it alone, as `storm`")
    raise ProblemError(
        f"{path}: the ending does not tell what the file holds; name explicit files .tra or .pexp, "
        ".lab, .chlab for choices' labels, and .srew and .trew for state and transition rewards"
    )


def _tagged(part: Part, main: Part) -> Part:
    if found := re.fullmatch(rf"{re.escape(main.stem)}(?:(\d+)|\.(.+))", part.stem):
        return part._replace(tag=found[1] or found[2])
    return part


def _beside(main: Part) -> list[Part]:
    """The files whose names begin with the model's stem, and with no other model's longer one."""
    try:
        paths = sorted(main.path.parent.iterdir(), key=lambda path: (len(path.name), path.name))
    except OSError:  # reading the transitions will name the cause
        return []
    near = [path for path in paths if path.name.startswith(main.stem) and path.is_file()]
    parts = [part for part in map(_part, near) if part]
    others = tuple(p.stem for p in parts if p.holds == TRANSITIONS and p.stem != main.stem)
    own = [part for part in parts if part.holds != TRANSITIONS and not part.stem.startswith(others)]
    unknown = [
        Part(path, UNUSED, main.stem)
        for path in near
        if path.name.startswith(f"{main.stem}.") and not _part(path) and path.suffix not in OUR_OWN
    ]
    return unknown + [
        tagged if tagged.tag or tagged.stem == main.stem else tagged._replace(holds=UNUSED)
        for tagged in (_tagged(part, main) for part in own)
    ]


def _brought_along(beside: list[Part], choosing: bool) -> list[Part]:
    """Each from one file: a plain one if there is one."""
    untagged = {part.holds for part in beside if not part.tag}
    chosen: dict[Path, Part] = {}
    for part in beside:
        hidden = part.holds in untagged and not choosing
        if not part.tag or (part.holds in PAYING and not hidden):
            chosen.setdefault(plain_name(part.path), part)
    return list(chosen.values())


def is_explicit(path: Path) -> bool:
    return _part(path) is not None
