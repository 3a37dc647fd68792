"""Which attached file stands for which of a problem's tables."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Annotated, Any

from pydantic import BaseModel, Field

from wmdp_engine.formats.payloads import TABLE_PLACES
from wmdp_engine.formats.text import listed, quoted

Place = tuple[str, ...]


class Attachment(BaseModel, frozen=True):
    name: Annotated[str, Field(max_length=255)]
    dataset: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


def assigned(
    problem: Mapping[str, Any], attached: Sequence[Attachment]
) -> tuple[dict[Place, Attachment], list[str]]:
    """The file for each place, and a sentence for each thing that does not fit.

    Files go by their names. If just one is left over, and just one table, they belong together.
    """
    paths = {place: path for place in TABLE_PLACES if (path := _path(problem, place)) is not None}
    distinct = list(dict.fromkeys(paths.values()))
    names = [_file_name(path) for path in distinct]
    if twins := [path for path in distinct if names.count(_file_name(path)) > 1]:
        return {}, [
            f"The problem reads {listed(twins)}, and a browser tells only a file's name. "
            "Rename one, both on your disk and in the problem."
        ]
    by_name = {_file_name(each.name): each for each in attached}
    found = {path: by_name[n] for path, n in zip(distinct, names, strict=True) if n in by_name}
    missing = [path for path in distinct if path not in found]
    spare = [each for each in attached if each not in found.values()]
    if len(missing) == len(spare) == 1:
        found[missing.pop()] = spare.pop()
    tables: dict[Place, Attachment] = {at: found[p] for at, p in paths.items() if p in found}
    if len(spare) == 1 and not missing and (place := _vacancy(problem, paths)):
        tables[place] = spare.pop()
    return tables, [
        *(
            f"Attach {quoted(PureWindowsPath(path).name)}, which the problem reads as "
            f"`{'.'.join(next(place for place in paths if paths[place] == path))}`."
            for path in missing
        ),
        *(
            f"The problem does not read {quoted(each.name)}. Remove it, or give its name as the "
            "`file` of a table such as `model.data`."
            for each in spare
        ),
    ]


def part_at(problem: Any, place: Place) -> Any:
    for field in place:
        problem = problem.get(field) if isinstance(problem, Mapping) else None
    return problem


def with_part(problem: Mapping[str, Any], place: Place, part: Any) -> dict[str, Any]:
    """A copy, since YAML's aliases let two places share one object."""
    field, inner = place[0], place[1:]
    return {**problem, field: with_part(problem[field], inner, part) if inner else part}


def _path(problem: Mapping[str, Any], place: Place) -> str | None:
    data = part_at(problem, place)
    path = data.get("file") if isinstance(data, Mapping) else data
    return path if isinstance(path, str) else None


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name.casefold()  # which splits at either kind of slash


def _vacancy(problem: Mapping[str, Any], taken: Collection[Place]) -> Place | None:
    """The model's own table, unless the problem holds it. It may name an earlier data set."""
    model = problem.get("model")
    if not isinstance(model, Mapping) or "transitions" in model:
        return None
    place = "model", "table" if model.get("type") == "finite" else "data"
    return None if place in taken or part_at(model, (place[1], "columns")) else place
