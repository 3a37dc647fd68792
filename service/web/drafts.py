"""In a child: what the form sends, a problem's text and its tables, as a job or as faults."""

import json
import re
from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from service.documents import Body, read_as
from service.jobs.children import ask
from service.jobs.intake import check_problem
from service.store.payloads import Request
from service.web.attachments import Attachment, Place, assigned, part_at, with_part
from service.web.faults import Fault, located
from wmdp_engine.formats.payloads import TABLE_PLACES
from wmdp_engine.formats.problem_file import load_template
from wmdp_engine.formats.templates import LET, filled, outline
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

# YAML may open with a brace too, but then a bare name or a comment follows.
_JSON = re.compile(r"[\s\ufeff]*(\[|/[/*]|\{(?!\s*[\w$#]))")
_FENCE = re.compile(r"^```\w*[ \t\r]*$", re.MULTILINE)
_LINE_WIDTH = 100


class Draft(BaseModel):
    problem: Annotated[str, AfterValidator(lambda text: _FENCE.sub("", text))]
    """Without the fence of a Markdown page that it was copied from. Its lines stay in place."""
    tables: Annotated[list[Attachment], Field(max_length=20)] = []


def read_draft(body: Body, folder: Path) -> Request | list[Fault]:
    """The parent must answer `ask("part", data set, number)`, and remove the folder."""
    draft = read_as(Draft, body)
    if not draft.problem.strip():
        return [Fault("problem", "Paste a problem here, or pick an example.")]
    try:
        return _request(draft, folder)
    except ProblemError as error:
        return located(error.detail, draft.problem, draft.tables)
    except RecursionError:
        raise TooLargeError("the problem is nested too deeply; none needs 10 levels") from None


def reopened(problem: bytes, own: Body, error: str | None) -> tuple[Draft, list[Fault]]:
    """A job's problem as a draft, and its error in that draft. `own` is the one sent, if known."""
    draft = read_as(Draft, own) if own.sent else _draft_of(json.loads(problem))
    return draft, located(error, draft.problem, draft.tables) if error else []


def _request(draft: Draft, folder: Path) -> Request | list[Fault]:
    template = _template(draft.problem, folder)
    tables, unmatched = assigned(outline(template), draft.tables)
    if unmatched:
        return [Fault("table", text) for text in unmatched]
    # No path of the user's is left for `let` to open.
    template = _naming(template, "file", tables)
    if LET in template and (data := tables.get(("model", "data"))):
        with (folder / data.dataset).open("wb") as file:
            file.writelines(takewhile(bool, (ask("part", data.dataset, n) for n in count())))
    return check_problem(_naming(filled(template, folder), "dataset", tables))


def _template(text: str, folder: Path) -> dict[str, Any]:
    """Through a file, so that it is read exactly as the command reads one."""
    file = folder / ("problem.json" if _JSON.match(text) else "problem.yaml")
    file.write_bytes(text.encode(errors="replace"))
    try:
        return load_template(file)
    except ProblemError as error:
        detail = error.detail.removeprefix(f"{file}: ").replace(str(file), "This text")
        raise type(error)(detail) from None


def _naming(
    problem: dict[str, Any], source: str, tables: Mapping[Place, Attachment]
) -> dict[str, Any]:
    """With each table's id as its `file` or its `dataset`."""
    for place, table in tables.items():
        problem = _with_source(problem, place, source, table.dataset)
    return problem


def _with_source(problem: dict[str, Any], place: Place, source: str, name: str) -> dict[str, Any]:
    data = part_at(problem, place)
    fields = data.items() if isinstance(data, dict) else ()
    others = {field: part for field, part in fields if field not in ("file", "dataset")}
    return with_part(problem, place, {source: name} | others)


def _draft_of(problem: dict[str, Any]) -> Draft:
    """Each data set becomes an attached file, which another can then replace."""
    tables = {}
    for place in TABLE_PLACES:
        if isinstance(id := part_at(problem, (*place, "dataset")), str):
            tables[id] = Attachment(name=f"table-{id[:8]}", dataset=id)
            problem = _with_source(problem, place, "file", tables[id].name)
    return Draft(problem=_laid_out(problem) + "\n", tables=list(tables.values()))


def _laid_out(part: Any, indent: str = "") -> str:
    """JSON as people write it: what is short, and any column of values, stays on one line."""
    line, inner = json.dumps(part, ensure_ascii=False), indent + "  "
    if len(inner + line) > _LINE_WIDTH and isinstance(part, dict):
        rows = (f"{inner}{_laid_out(key)}: {_laid_out(each, inner)}" for key, each in part.items())
        return "{\n" + ",\n".join(rows) + f"\n{indent}}}"
    nested = isinstance(part, list) and any(isinstance(each, dict | list) for each in part)
    if len(inner + line) > _LINE_WIDTH and nested:
        return "[\n" + ",\n".join(inner + _laid_out(each, inner) for each in part) + f"\n{indent}]"
    return line
