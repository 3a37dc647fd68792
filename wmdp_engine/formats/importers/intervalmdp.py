"""IntervalMDP.jl's files: a netCDF model with its specification, bmdp-tool's text, or PRISM's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wmdp_engine.formats.importers import companions
from wmdp_engine.formats.importers.archives import HDF5, FilePath, as_indices, as_numbers
from wmdp_engine.formats.importers.bmdp import read_bmdp
from wmdp_engine.formats.importers.checkers import LabelledModel, Objective
from wmdp_engine.formats.importers.imported import Imported
from wmdp_engine.formats.importers.lines import Lines
from wmdp_engine.formats.importers.netcdf import read_netcdf, states_from_1
from wmdp_engine.formats.importers.prism import as_paths, from_prism
from wmdp_engine.formats.importers.unread import unread
from wmdp_engine.formats.problem_file import load_value
from wmdp_engine.formats.sources import plain_name, read_unpacked
from wmdp_engine.formats.text import listed, quoted
from wmdp_engine.trusted.errors import ProblemError

FIELDS = {
    "reachability": ["reach"],
    "reach-avoid": ["reach", "avoid"],
    "reward": ["reward", "discount"],
}


def from_intervalmdp(
    paths: FilePath | Sequence[FilePath], objective: Objective | None = None
) -> Imported:
    """A .nc model brings along the .json of its stem. What `objective` says overrides the files."""
    files, objective = as_paths(paths), objective or Objective(None)
    if any(map(companions.is_explicit, files)):
        return from_prism(files, objective)
    specifications = [path for path in files if plain_name(path).suffix.lower() == ".json"]
    if len(models := [path for path in files if path not in specifications]) != 1 or len(files) > 2:
        raise ProblemError(
            "give one model, as .nc or as bmdp-tool's text, and any .json specification"
        )
    path, content = models[0], read_unpacked(models[0])
    if content.startswith(b"CDF"):
        raise ProblemError(f"{path} is classic netCDF; convert it with `nccopy -k nc4`")
    if not content.startswith(HDF5):
        model = read_bmdp(Lines(path, content))
        if specifications:
            raise ProblemError("a .json specification goes with a .nc model; remove it")
        return model.imported(_or_else(objective, reach="reach"))
    model, specification = (
        read_netcdf(path),
        (*specifications, plain_name(path).with_suffix(".json"))[0],
    )
    if not specifications and not specification.is_file():
        raise ProblemError(
            f"{path} holds no goal and no rewards; write them with write_intervalmdp_jl_spec, as "
            f"{specification} or as a .json file that you name after the model"
        )
    return _specified(model, specification, objective)


def _or_else(objective: Objective, **labels: Any) -> Objective:
    """The source's property, unless the objective names its own."""
    return replace(objective, **labels) if objective == Objective(objective.minimize) else objective


def _specified(model: LabelledModel, path: Path, objective: Objective) -> Imported:
    document = load_value(path)
    try:
        minimize, steps, discount = _read_specification(model, document)
    except ProblemError as error:
        raise ProblemError(f"{path}: {error.detail}") from None
    if objective.minimize is None:
        objective = replace(objective, minimize=minimize)
    labels = {label: label for label in ("reach", "avoid") if label in model.labels}
    found = model.imported(_or_else(objective, **labels))
    return replace(found, steps=steps, discount=found.discount if discount is None else discount)


def _read_specification(
    model: LabelledModel, document: Any
) -> tuple[bool, int | None, float | None]:
    """Give the model its labels or rewards. The result is the direction, steps and discount."""
    asked = _field(document, "property")
    kind = _field(asked, "type", tuple(FIELDS))
    minimize = _field(document, "strategy_mode", ("minimize", "maximize")) == "minimize"
    steps, discount, read = None, None, ["type", "infinite_time", *FIELDS[kind]]
    if not _field(asked, "infinite_time", (True, False)):
        steps = int(as_indices(_number(asked, "time_horizon"), "`time_horizon`"))
        read.append("time_horizon")
    size = model.size - 1
    if kind == "reward":
        rewards, discount = (
            as_numbers(_field(asked, "reward"), "`reward`"),
            _number(asked, "discount"),
        )
        if rewards.shape != (size,):
            raise ProblemError(f"`reward` needs a number for each of the {size:,} states")
        earned = rewards[[model.choices[transition[0]][0] - 1 for transition in model.transitions]]
        model.rewards["reward"] = np.column_stack([earned, earned])
        if steps is not None:
            model.notes.append(
                f"rewards count at the times 0 to {steps}, so `steps` is {steps + 1}"
            )
            steps += 1
    else:
        for label in FIELDS[kind]:
            states = as_numbers(_field(asked, label), f"`{label}`")
            if states.size != len(np.atleast_1d(states)):
                raise ProblemError(
                    f"`{label}` lists states of several variables; give each one number"
                )
            model.labels[label] = states_from_1(states, f"`{label}`", size).tolist()
    if "satisfaction_mode" in document:
        model.notes.append(
            "`satisfaction_mode` is not used: the certificate's interval holds both the "
            "pessimistic and the optimistic value, and its policy is for the worst case"
        )
    others = document.keys() - {"property", "strategy_mode", "satisfaction_mode"}
    model.notes += unread("field", sorted(others | asked.keys() - set(read)))
    return minimize, steps, discount


def _field(part: Any, name: str, allowed: tuple[Any, ...] = ()) -> Any:
    if not isinstance(part, dict) or name not in part:
        raise ProblemError(f"there is no `{name}`; write the file with write_intervalmdp_jl_spec")
    if allowed and part[name] not in allowed:
        raise ProblemError(f"`{name}` is {quoted(part[name])}; give one of {listed(allowed)}")
    return part[name]


def _number(part: Any, name: str) -> float:
    if type(value := _field(part, name)) not in (int, float):
        raise ProblemError(f"`{name}` is {quoted(value)}; give a number")
    return float(as_numbers(value, f"`{name}`"))
