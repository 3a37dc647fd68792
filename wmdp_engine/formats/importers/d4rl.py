"""A log of steps, in D4RL's layout or Minari's, as a `transitions` model."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from wmdp_engine.formats.importers.imported import MAX_START_STATES, Imported
from wmdp_engine.formats.importers.logs import read_log
from wmdp_engine.trusted.arrays import Columns, Mask, Vector
from wmdp_engine.trusted.conventions import MAX_CONTINUOUS_STATES, MAX_VARIABLES
from wmdp_engine.trusted.errors import ProblemError

MAX_ACTION_VALUES = 256


def from_d4rl(
    source: Any,
    lipschitz: tuple[float, float] | None = None,
    stored_as: Mapping[str, str] | None = None,
    ignore: Collection[str] = (),
) -> Imported:
    """A dict of arrays, an `.npz` or HDF5 file, or Minari's folder, data set or episodes.

    `lipschitz` is (cost, kernel), and `ignore` names the other arrays that do not matter.

    A terminal step leads to an added `terminal` state. A timeout only cuts the
    log: without `next_observations` its successor is unknown, so its step is left out.
    """
    log, unread = read_log(source, stored_as, ignore)
    seen, size = log["observations"], len(log["observations"])
    ends, cut = (
        log.get(name, np.zeros((size, 1)))[:, 0] != 0 for name in ("terminals", "timeouts")
    )
    first = np.append(True, (ends | cut)[:-1])
    notes = ["the ranges are those that the log shows: widen them to all that can happen", *unread]
    known, following = np.ones(size, dtype=bool), log.get("next_observations")
    if following is None:
        following, known = np.roll(seen, -1, axis=0), ~_cut_short(first, ends, cut)
        known[-1] &= ends[-1]
        if "timeouts" not in log and "terminals" not in log:
            notes.append("with no `terminals` or `timeouts`, the log is taken to be one run")
        elif "timeouts" not in log:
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


from_minari = from_d4rl


def _cut_short(first: Mask, ends: Mask, cut: Mask) -> Mask:
    """The timeouts, and the last steps of the longest episodes if any of those timed out.

    Many logs mark such a step as a timeout only if it is not terminal. To keep the terminal ones
    alone would make ending look likelier than it is.
    """
    rows = np.arange(first.size)
    age = rows - np.maximum.accumulate(rows * first)
    last = age == age.max()
    if cut[ends].all() and not last[ends].all():  # `timeouts` marks every episode's last step
        cut = cut & ~ends
    return np.asarray(cut | (last & cut[last].any()))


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
