"""Logs in D4RL's layout: observations, actions, rewards, terminals, timeouts."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from wmdp_engine.formats.importers.archives import as_numbers, load_arrays
from wmdp_engine.formats.importers.imported import MAX_START_STATES, Imported
from wmdp_engine.trusted.arrays import Columns, Mask, Vector
from wmdp_engine.trusted.conventions import MAX_CONTINUOUS_STATES, MAX_VARIABLES
from wmdp_engine.trusted.errors import ProblemError

REQUIRED = "observations", "actions", "rewards"
OPTIONAL = "terminals", "timeouts", "next_observations"
MAX_ACTION_VALUES = 256


def from_d4rl(
    source: Mapping[str, Any] | str | PathLike[str],
    lipschitz: tuple[float, float] | None = None,
    stored_as: Mapping[str, str] | None = None,
) -> Imported:
    """A dict of arrays, or an `.npz` or HDF5 file. `lipschitz` is (cost, kernel).

    A terminal step leads to an added `terminal` state. A timeout only cuts the
    log: without `next_observations` its successor is unknown, so its step is left out.
    """
    if not isinstance(source, Mapping):
        source = load_arrays(source, REQUIRED, OPTIONAL, stored_as)
    log = _matrices(source)
    seen, size = log["observations"], len(log["observations"])
    ends, cut = (log.get(name, np.zeros((size, 1)))[:, 0] != 0 for name in OPTIONAL[:2])
    first = np.append(True, (ends | cut)[:-1])
    notes = ["the ranges are those that the log shows: widen them to all that can happen"]
    known, following = np.ones(size, dtype=bool), log.get("next_observations")
    if following is None:
        following, known = np.roll(seen, -1, axis=0), ~(cut | _at_time_limit(first, cut))
        known[-1] &= ends[-1]
        if "timeouts" not in log:
            notes.append("with no `timeouts`, each episode is taken to run until a terminal step")
    if not known.any():
        raise ProblemError("no step of the log has a known successor; add `next_observations`")
    states = _state_variables(np.concatenate([seen, following[~ends]]))
    actions = _action_variables(log["actions"])
    names = [variable["name"] for variable in states]
    columns = {
        **dict(zip(names, seen[known].T, strict=True)),
        **dict(zip((v["name"] for v in actions), log["actions"][known].T, strict=True)),
        **dict(zip((f"next_{name}" for name in names), following[known].T, strict=True)),
        "reward": log["rewards"][known, 0],
    }
    points, counts = np.unique(seen[first], axis=0, return_counts=True)
    if len(points) > MAX_START_STATES:
        points, counts = np.unique(seen[first][:MAX_START_STATES], axis=0, return_counts=True)
    start = [dict(zip(names, row, strict=True)) for row in points.tolist()]
    if len(start) > 1:
        notes.append(f"`start_weights` are the shares of {counts.sum():,} logged episodes")
    model: dict[str, Any] = {"type": "transitions", "state": states, "action": actions}
    if ends.any():
        marker = _add_end(states, columns, ends[known])
        start = [{marker["name"]: 0} | state for state in start]
        model["terminal"] = f"{marker['name']} == {marker['max']}"
        notes.append(f"`{model['terminal']}` was added, and is terminal: terminal steps lead to it")
    low, high = float(columns["reward"].min()), float(columns["reward"].max())
    model["reward"] = {"column": "reward", "min": low, "max": high if high > low else low + 1}
    if lipschitz:
        model["lipschitz"] = {"cost": lipschitz[0], "kernel": lipschitz[1]}
    elif not all(variable.get("integer") for variable in states):
        raise ProblemError(
            "continuous observations need `lipschitz`: how fast the reward and the law of the "
            "next state can change with the state"
        )
    weights = (counts / counts.sum()).tolist()
    return Imported(model, columns, start=start, notes=notes, start_weights=weights)


def _at_time_limit(first: Mask, cut: Mask) -> Mask:
    """The last steps of the longest episodes, if any of those timed out.

    Many logs mark such a step as a timeout only if it is not terminal. To keep the terminal ones
    alone would make ending look likelier than it is.
    """
    rows = np.arange(first.size)
    age = rows - np.maximum.accumulate(rows * first)
    last = age == age.max()
    return np.asarray(last & cut[last].any())


def _matrices(source: Mapping[str, Any]) -> dict[str, Vector]:
    """Each array with a row for each step."""
    if missing := [name for name in REQUIRED if name not in source]:
        raise ProblemError(f"the log has no `{missing[0]}`; it needs {', '.join(REQUIRED)}")
    log = {name: as_numbers(source[name], name) for name in REQUIRED + OPTIONAL if name in source}
    steps = log["observations"].shape[:1]
    for name, array in log.items():
        if array.ndim == 0 or array.shape[:1] != steps or not array.size:
            raise ProblemError(f"`{name}` has the shape {array.shape}; give a row for each step")
        log[name] = array = array.reshape(len(array), -1)
        width = {"actions": array.shape[1]}.get(name, 1)
        if array.shape[1] != (log["observations"].shape[1] if "observations" in name else width):
            raise ProblemError(f"`{name}` has {array.shape[1]} numbers in each step; check it")
        if not (finite := np.isfinite(array).all(axis=1)).all():
            raise ProblemError(f"`{name}` is not finite in step {finite.argmin()}; correct it")
    return log


def _names(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{position}" for position in range(count)]


def _state_variables(points: Vector) -> list[dict[str, Any]]:
    whole = (points == np.floor(points)).all(axis=0)
    if whole.size > MAX_VARIABLES or (~whole).sum() > MAX_CONTINUOUS_STATES:
        raise ProblemError(
            f"an observation has {whole.size} numbers; reduce it to at most {MAX_VARIABLES}, of "
            f"which at most {MAX_CONTINUOUS_STATES} are continuous"
        )
    variables: list[dict[str, Any]] = []
    for name, values, integer in zip(_names("state", whole.size), points.T, whole, strict=True):
        low, high = float(values.min()), float(values.max())
        if integer:
            variables.append({"name": name, "min": int(low), "max": int(high), "integer": True})
        else:
            variables.append({"name": name, "min": low, "max": high if high > low else low + 1})
    return variables


def _action_variables(taken: Vector) -> list[dict[str, Any]]:
    levels = [np.unique(values).tolist() for values in taken.T]
    if len(levels) > MAX_VARIABLES or np.prod([float(len(v)) for v in levels]) > MAX_ACTION_VALUES:
        raise ProblemError(
            f"the log's actions take over {MAX_ACTION_VALUES} values, but a certificate from a log "
            "compares listed actions; log a few levels, or fit a `dynamics` model with `unknowns`"
        )
    return [
        {"name": name, "values": [int(value) if value.is_integer() else value for value in values]}
        for name, values in zip(_names("action", len(levels)), levels, strict=True)
    ]


def _add_end(states: list[dict[str, Any]], columns: Columns, ends: Mask) -> dict[str, Any]:
    """Lead the steps that end to one more value of an integer variable, and give that variable."""
    marker = next((variable for variable in states if variable.get("integer")), None)
    if marker is None:
        states.append(marker := {"name": "ended", "min": 0, "max": 0, "integer": True})
        columns |= {"ended": np.zeros(ends.size), "next_ended": np.zeros(ends.size)}
    marker["max"] += 1
    for variable in states:
        column, end = f"next_{variable['name']}", variable["max" if variable is marker else "min"]
        columns[column] = np.where(ends, end, columns[column])
    return marker
