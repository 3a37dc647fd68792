"""A log's arrays under D4RL's names, with a row for each step, from any of its layouts."""

from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wmdp_engine.formats.importers import minari
from wmdp_engine.formats.importers.archives import Arrays, leaves, opened, pick_arrays
from wmdp_engine.formats.importers.unread import Telling, unread
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.errors import ProblemError

REQUIRED = "observations", "actions", "rewards"
OPTIONAL = "terminals", "timeouts", "next_observations"
# Minari's and Gymnasium's names for the flags.
SYNONYMS = {"terminals": ("terminations", "terminated"), "timeouts": ("truncations", "truncated")}
ENDS = r"(is_?|episode_?)?(dones?|ends?|last|termin(al|ated|ation)s?)(_float|_flags?)?"
# What an unread array may be, if the log lacks the array of this name.
TELLING: dict[str, Telling] = {
    "terminals": {
        rf"{ENDS}|not_?dones?|masks?|discounts?": (
            "seems to mark where episodes end; if it is true at those steps, read it with "
            "--array terminals=NAME, or with --array timeouts=NAME if they were only cut short"
        )
    },
    "timeouts": {
        rf"{ENDS}|.*(truncat|time_?out|time_?limit).*|(is_?)?first|resets?|"
        r"(episode|ep|traj|trajectory)s?(_?(id|idx|index|start|length|len|number)s?)?": (
            "seems to divide the log into episodes; add `timeouts`, true at the last step of each "
            "that was cut short, or name such an array with --array timeouts=NAME"
        )
    },
    "next_observations": {
        r"(next|new)_?(obs|observation|state)s?|(obs|observation|state)s?_?next": (
            "seems to hold the successors; read it with --array next_observations=NAME"
        )
    },
}


def read_log(
    source: Any, stored_as: Mapping[str, str] | None, ignore: Collection[str]
) -> tuple[dict[str, Vector], list[str]]:
    """The arrays as matrices, and the notes on what was not read."""
    notes = []
    if isinstance(source, str | PathLike):
        source = minari.main_file(Path(source)) if Path(source).is_dir() else Path(source)
    if isinstance(source, Path | Mapping):
        with opened(source) as archive:
            if minari.holds_episodes(archive):
                arrays = minari.from_groups(archive)
            else:
                arrays = _flat(archive, stored_as or {}, ignore, source)
                stored_as = None
    else:
        arrays = minari.from_episodes(source)
    if stored_as:
        raise ProblemError("Minari's episodes have fixed names for their arrays; remove --array")
    if isinstance(source, Path):
        notes = minari.files_beside(source)
    telling: dict[str, str] = {}
    for name in OPTIONAL:
        telling |= {} if name in arrays else TELLING[name]
    return _matrices(arrays), unread("array", arrays.others, telling, ignore) + notes


def _flat(
    archive: Any, stored_as: Mapping[str, str], ignore: Collection[str], source: object
) -> Arrays:
    synonyms = [
        (name, other)
        for name, others in SYNONYMS.items()
        for other in others
        if name not in stored_as and other not in (*ignore, *stored_as.values())
    ]
    optional = *OPTIONAL, *(other for _, other in synonyms)
    arrays = pick_arrays(archive, source, REQUIRED, optional, stored_as)
    for name, other in synonyms:
        if other in arrays:
            flags = arrays.pop(other)
            if not np.array_equal(arrays.setdefault(name, flags), flags):
                raise ProblemError(
                    f"the log has two arrays for `{name}`, and `{other}` differs from the first; "
                    f"say which is meant, as in --array {name}={other}"
                )
    return arrays


def _matrices(arrays: Arrays) -> dict[str, Vector]:
    log = {
        name: minari.side_by_side(
            leaves(part) if isinstance(part, Mapping) else [part], f"`{name}`"
        )
        for name, part in arrays.items()
    }
    _split_successors(log)
    steps, width = log["observations"].shape
    for name, array in log.items():
        if len(array) != steps or not array.size:
            raise ProblemError(
                f"`{name}` has the shape {array.shape}, and `observations` {steps:,} rows; give "
                "each a row for each step"
            )
        if name != "actions" and array.shape[1] != (width if "observations" in name else 1):
            raise ProblemError(f"`{name}` has {array.shape[1]} numbers in each step; check it")
        if not (finite := np.isfinite(array).all(axis=1)).all():
            raise ProblemError(f"`{name}` is not finite in step {finite.argmin()}; correct it")
    return log


def _split_successors(log: dict[str, Vector]) -> None:
    """Where each episode also holds its last observation, those give `next_observations`."""
    seen, steps = log["observations"], len(log["actions"])
    flags = [log[name] for name in SYNONYMS if name in log]
    if "next_observations" in log or not steps or any(f.shape != (steps, 1) for f in flags):
        return
    last = np.hstack([np.zeros((steps, 1)), *flags]).any(axis=1)
    rows = np.arange(steps) + np.cumsum(last) - last
    if len(seen) == rows[-1] + 2:
        log |= {"observations": seen[rows], "next_observations": seen[rows + 1]}
