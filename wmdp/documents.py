"""Problems and variants as the client sends them: plain JSON, with an id for each local table."""

import hashlib
import os
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from wmdp_engine.formats.payloads import TABLE_PLACES, plain_problem, table_bytes
from wmdp_engine.patches import Patch

Store = Callable[[Any], str]

_SOURCES = {"dataset", "columns", "file"}


class LocalTables:
    """The tables that a request names, by the ids that a server will give them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.contents: dict[str, bytes] = {}
        self.paths: dict[str, str | None] = {}
        self._ids: dict[str | None, str] = {}

    def store(self, table: Any) -> str:
        """A file is read once, however many variants name it."""
        path = str(table) if isinstance(table, str | os.PathLike) else None
        if path is None or path not in self._ids:
            content = table_bytes(table, self.folder)
            id = self._ids[path] = hashlib.sha256(content).hexdigest()
            self.contents[id], self.paths[id] = content, path
        return self._ids[path]


def plain_patch(patch: Mapping[str, Any], store: Store) -> Patch:
    """Its nulls stay, and a table that it names takes the place of the problem's."""
    document = plain_problem(patch, store)
    for place in TABLE_PLACES:
        if not isinstance(data := _at(document, place), dict):
            continue
        if data.keys() & _SOURCES:
            data |= dict.fromkeys(sorted(_SOURCES - data.keys()))
        if isinstance(given := _at(patch, place), Mapping):
            data |= {name: None for name in given if given[name] is None and name not in data}
    return document


def files_named(problem: Mapping[str, Any]) -> list[str]:
    tables = (_at(problem, place) for place in TABLE_PLACES)
    files = (table.get("file") if isinstance(table, Mapping) else table for table in tables)
    return [file for file in files if isinstance(file, str)]


def difference(before: Mapping[str, Any], after: Mapping[str, Any]) -> Patch:
    """The merge patch that turns one document into the other."""
    patch: Patch = {field: None for field in before if field not in after}
    for field, value in after.items():
        if (old := before.get(field)) != value:
            nested = isinstance(old, Mapping) and isinstance(value, Mapping)
            patch[field] = difference(before[field], value) if nested else value
    return patch


def _at(document: Any, place: tuple[str, ...]) -> Any:
    return reduce(
        lambda part, field: part.get(field) if isinstance(part, Mapping) else None, place, document
    )
