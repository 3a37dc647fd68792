"""IntervalMDP.jl's model: sparse matrices of lower and upper ends, with a column for each choice.

The file is netCDF-4, which is HDF5. States and actions count from 1, as they do in Julia.
"""

from pathlib import Path
from typing import Any

import numpy as np

from wmdp_engine.formats.importers.archives import Arrays, as_indices, opened, pick_arrays
from wmdp_engine.formats.importers.checkers import LabelledModel
from wmdp_engine.formats.importers.unread import unread
from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.errors import ProblemError

MATRICES = [f"{end}_{part}" for end in ("lower", "upper") for part in ("colptr", "rowval", "nzval")]
LAYOUT = {
    "model": ("imdp", "imc"),
    "format": ("sparse_csc",),
    "rows": ("to",),
    "cols": ("from/action", "from"),
}


def read_netcdf(path: Path) -> LabelledModel:
    with opened(path) as archive:
        attributes = {name: _one(value) for name, value in getattr(archive, "attrs", {}).items()}
        for name, allowed in LAYOUT.items():
            if attributes.get(name) not in allowed:
                raise ProblemError(
                    f"{path} is not a model of IntervalMDP.jl, whose attribute `{name}` is "
                    f"{quoted(allowed[0])}; write it with write_intervalmdp_jl_model"
                )
        chain = attributes["cols"] == "from"
        required = MATRICES + ["stateptr"] * (not chain)
        if missing := [name for name in required if name not in archive]:
            raise ProblemError(f"{path} has no variable `{missing[0]}`; write the model again")
        arrays = pick_arrays(archive, path, required, ["initial_states"], {})
    try:
        model = _model(arrays, int(as_indices(attributes.get("num_states"), "`num_states`")))
    except ProblemError as error:
        raise ProblemError(f"{path}: {error.detail}") from None
    model.notes += unread("variable", arrays.others)
    return model


def _one(attribute: Any) -> Any:
    """netCDF stores a number as an array of one, and text as bytes."""
    value = np.ravel(attribute).tolist()[0] if np.size(attribute) == 1 else None
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _model(arrays: Arrays, size: int) -> LabelledModel:
    count = np.size(arrays["upper_colptr"]) - 1
    owners = _owners(arrays, "stateptr", count) if "stateptr" in arrays else np.arange(count)
    if (
        size >= 2**31
        or owners.max(initial=0) >= size
        or np.size(arrays["lower_colptr"]) != count + 1
    ):
        raise ProblemError(
            f"its matrices do not fit each other and {size:,} states; write it again"
        )
    (low_keys, lows), (high_keys, highs) = (
        _entries(arrays, end, size) for end in ("lower", "upper")
    )
    keys = np.union1d(low_keys, high_keys)
    lower, upper = np.zeros((2, keys.size))
    lower[np.searchsorted(keys, low_keys)], upper[np.searchsorted(keys, high_keys)] = lows, highs
    choice, to = np.divmod(keys, size)
    actions = np.arange(count) - np.searchsorted(owners, owners) + 1
    model = LabelledModel(size + 1)
    model.choices = list(zip((owners + 1).tolist(), map(str, actions.tolist()), strict=True))
    model.transitions = list(
        zip(choice.tolist(), (to + 1).tolist(), lower.tolist(), upper.tolist(), strict=True)
    )
    model.labels["init"] = states_from_1(
        arrays.get("initial_states", []), "`initial_states`", size
    ).tolist()
    model.loop_idle_states(first=1)
    return model


def _entries(arrays: Arrays, end: str, size: int) -> tuple[Indices, Vector]:
    """A key for each entry's column and row, and its value."""
    values = np.ravel(arrays[f"{end}_nzval"])
    columns = _owners(arrays, f"{end}_colptr", values.size)
    rows = states_from_1(arrays[f"{end}_rowval"], f"`{end}_rowval`", size) - 1
    if rows.size != values.size or np.unique(keys := columns * size + rows).size < values.size:
        raise ProblemError(f"`{end}_rowval` needs a state for each value, once in each column")
    return keys, values


def _owners(arrays: Arrays, name: str, count: int) -> Indices:
    """The run that each of `count` entries lies in, from where each run begins."""
    starts = as_indices(arrays[name], f"`{name}`").ravel()
    if not starts.size or starts[0] != 1 or starts[-1] != count + 1 or (np.diff(starts) < 0).any():
        raise ProblemError(f"`{name}` should rise from 1 to {count + 1:,}; write the model again")
    return np.repeat(np.arange(starts.size - 1), np.diff(starts))


def states_from_1(values: Any, name: str, size: int) -> Indices:
    states = as_indices(values, name).ravel()
    if (outside := (states < 1) | (states > size)).any():
        raise ProblemError(
            f"{name} holds {states[outside][0]}, but the states count from 1 to {size:,}"
        )
    return states
