"""An error's sentences, each with the field of the form and the line or file that it is about."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import yaml

from service.web.attachments import Attachment

# Finding a line parses the text again, and slowly. In a longer one, the path must do.
_MAX_CHARACTERS = 200_000
_PATH = r"\w+(?:\.[^\s.:;,\[]+|\[\d+\])*"
_UPLOAD = re.compile(rf"({_PATH}) \(data set [0-9a-f]{{12}}\)")
_OWNERS = {"policy.table": "policy's ", "baseline.table": "baseline's "}
_CELL = re.compile(rf"({_PATH}), row ([\d,]+): column '([^']*)'")


@dataclass(frozen=True)
class Fault:
    field: Literal["problem", "table"]
    text: str
    line: int | None = None
    table: str | None = None
    """The name of the attached file."""


def cause(detail: str) -> str:
    """For a reader who does not have the tables' names, and knows no data set by its id."""

    def table(found: re.Match[str]) -> str:
        return f"{'the' if found.start() else 'The'} {_OWNERS.get(found[1], '')}table"

    return _UPLOAD.sub(table, detail)


def located(detail: str, text: str, tables: Sequence[Attachment]) -> list[Fault]:
    for table in tables:
        id = table.dataset
        mention = re.compile(rf"{_PATH} \((?:data set {id[:12]}|{id})\)")
        if mention.search(detail):
            return [Fault("table", table.name.join(mention.split(detail)), table=table.name)]
    if found := re.match(r"line (\d+), column", detail):
        return [Fault("problem", "L" + detail[1:], int(found[1]))]
    root = _nodes(text)
    clauses = re.split(rf"; (?={_PATH}: )", detail)
    return [Fault("problem", clause, _line(root, clause)) for clause in clauses]


def _nodes(text: str) -> yaml.Node | None:
    """JSON is YAML too, but for its tabs."""
    if len(text) > _MAX_CHARACTERS:
        return None
    try:
        root: yaml.Node | None = yaml.compose(text.replace("\t", " "), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError):
        return None
    return root


def _steps(clause: str) -> list[str]:
    """Of the path that opens the clause, and on to its cell if the table is in the text."""
    if cell := _CELL.match(clause):
        return [*cell[1].split("."), "columns", cell[3], str(int(cell[2].replace(",", "")) - 1)]
    path = re.match(rf"{_PATH}(?=[:,]| \()|\w+[.\[]\S+", clause)
    return re.findall(r"[^.\[\]]+", path[0] if path else "")


def _line(node: yaml.Node | None, clause: str) -> int | None:
    """Of the clause's place, as far as the text has it."""
    line = None
    for step in _steps(clause):
        if isinstance(node, yaml.MappingNode):
            children = [pair for pair in node.value if pair[0].value == step]
        elif isinstance(node, yaml.SequenceNode) and step.isdecimal():
            children = [(each, each) for each in node.value[int(step) :][:1]]
        else:
            break
        if not children:
            break
        key, node = children[0]
        line = key.start_mark.line + 1
    return line
