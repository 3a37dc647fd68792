"""Minari's episodes, in each of which `observations` has one more row than `actions`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wmdp_engine.formats.importers import archives
from wmdp_engine.formats.importers.archives import Arrays, as_numbers, leaves
from wmdp_engine.formats.importers.unread import unread
from wmdp_engine.formats.text import listed, quoted
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.errors import ProblemError

MAIN_FILE = "main_data.hdf5"
EPISODE = re.compile(r"episode_(\d+)")
PARTS = "observations", "actions", "rewards", "terminations", "truncations"


def main_file(folder: Path) -> Path:
    """The file of episodes in a data set's folder."""
    for data in (folder, folder / "data"):
        if (data / MAIN_FILE).is_file():
            return data / MAIN_FILE
        if (data / "metadata.json").is_file():
            raise ProblemError(
                f"{data} has no {MAIN_FILE}; if Minari stored it as Arrow or Parquet, import it "
                "from Python, with wmdp.from_minari(minari.load_dataset(ID))"
            )
    inner = sorted(str(path.parents[1]) for path in folder.glob(f"*/data/{MAIN_FILE}"))
    raise ProblemError(
        f"{folder} is a folder with no data/{MAIN_FILE}; give "
        + (f"one data set, of {listed(inner)}" if inner else "a Minari data set's, or a file")
    )


def files_beside(path: Path) -> list[str]:
    """The note on the rest of a data set's folder."""
    if path.name != MAIN_FILE:
        return []
    return unread("file", sorted(other.name for other in path.parent.iterdir() if other != path))


def holds_episodes(archive: Any) -> bool:
    return any(EPISODE.fullmatch(str(name)) for name in archive)


def from_groups(archive: Any) -> Arrays:
    """One log from the groups `episode_N`."""
    numbers = {name: int(found[1]) for name in archive if (found := EPISODE.fullmatch(str(name)))}
    names = sorted(numbers, key=numbers.__getitem__)
    # To size every episode first would slow a file of many short ones.
    if _stored_size(archive[names[0]]) * len(names) > archives.MAX_NUMBERS // 8:
        archives.check_size(sum(_stored_size(archive[name]) for name in names))
    log = _joined((name, archive[name]) for name in names)
    log.others = [*log.others, *(name for name in archive if name not in numbers)]
    return log


def _stored_size(episode: Any) -> int:
    parts = [episode.get(part) for part in PARTS] if isinstance(episode, Mapping) else []
    return archives.stored_size(_stored(map(leaves, parts)))


def _stored(parts: Iterable[list[Any]]) -> Iterator[Any]:
    """HDF5's arrays, which tell their size before they are read."""
    return (leaf for part in parts for leaf in part if hasattr(type(leaf), "chunks"))


def from_episodes(source: Any) -> Arrays:
    """One log from a `MinariDataset`, or from its episodes as objects or dicts."""
    if not isinstance(source, Iterable):
        raise ProblemError("give a log as a file, a dict of arrays, or a list of episodes")
    return _joined(_named(source))


def _named(episodes: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for position, episode in enumerate(episodes):
        if hasattr(episode, "observations"):
            episode = {name: getattr(episode, name, None) for name in (*PARTS, "infos")}
            episode = {name: part for name, part in episode.items() if part is not None}
        yield f"episode {position}", episode


def _joined(episodes: Iterable[tuple[str, Any]]) -> Arrays:
    logs: list[dict[str, Vector]] = []
    others, layouts, numbers = set[str](), set[object](), 0
    for name, episode in episodes:
        held = set(episode) if isinstance(episode, Mapping) else set()
        if missing := [part for part in PARTS if part not in held]:
            raise ProblemError(f"{name} has no {quoted(missing[0])}; it needs {listed(PARTS)}")
        others |= held.difference(PARTS)
        parts = {part: leaves(episode[part]) for part in PARTS}
        archives.check_size(numbers := numbers + archives.stored_size(_stored(parts.values())))
        log = _steps(name, {part: side_by_side(parts[part], f"{name}: `{part}`") for part in PARTS})
        layouts.add(tuple(array.shape[1] for array in log.values()))
        if len(layouts) > 1:
            raise ProblemError(f"{name} has other spaces than the episodes before it; remove it")
        logs.append(log)
    if not logs:
        raise ProblemError("the data set has no episodes; collect some")
    joined = Arrays({name: np.concatenate([log[name] for log in logs]) for name in logs[0]})
    joined.others = sorted(others)
    return joined


def side_by_side(parts: list[Any], name: str) -> Vector:
    """A row of numbers for each step, from the parts of a space."""
    arrays = [as_numbers(part, name) for part in parts]
    if len({array.shape[:1] for array in arrays}) != 1 or not all(a.ndim for a in arrays):
        raise ProblemError(f"{name} needs a row for each step, in each of its parts")
    return np.hstack([a.reshape(len(a), int(np.prod(a.shape[1:]))) for a in arrays])


def _steps(name: str, episode: dict[str, Vector]) -> dict[str, Vector]:
    seen, steps = episode["observations"], len(episode["actions"])
    for part, array in episode.items():
        if len(array) != (needed := steps + (part == "observations")):
            raise ProblemError(
                f"{name} has {steps} actions, so `{part}` needs {needed} rows, not {len(array)}; "
                "an episode's observations include the first and the last"
            )
    for part in PARTS[3:]:
        if (early := np.flatnonzero(episode[part][:-1])).size:
            raise ProblemError(
                f"{name} goes on after step {early[0]}, where `{part}` is true; split it there"
            )
    last = np.arange(steps)[:, None] == steps - 1
    return {
        "observations": seen[:-1],
        "next_observations": seen[1:],
        "actions": episode["actions"],
        "rewards": episode["rewards"],
        "terminals": episode["terminations"],
        "timeouts": last & (episode["terminations"] == 0),
    }
