"""The files of `examples/`, which the form offers."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from wmdp.documents import files_named
from wmdp_engine.explain.plain import capitalized

_FIRST = "inventory"


class Example(NamedTuple):
    title: str
    text: str
    tables: dict[str, Path]
    """By their files' names."""


@cache
def examples() -> dict[str, Example]:
    package = Path(__file__).parent.parent
    # A wheel holds the folder inside the package, and a checkout beside it.
    folder = next(f for f in (package / "examples", package.parent / "examples") if f.is_dir())
    files = sorted(folder.glob("*.json"), key=lambda file: (not file.match(f"{_FIRST}*"), file))
    return {file.stem: _read(file) for file in files}


def _read(file: Path) -> Example:
    text = file.read_text(encoding="utf-8")
    problem = json.loads(text)
    tables = (file.parent / name for name in files_named(problem))
    return Example(capitalized(problem["name"]), text, {table.name: table for table in tables})
