"""Reading a problem, with errors that name the place."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from wmdp_engine.screening import screen
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError

Shape = TypeVar("Shape", bound=BaseModel)

_A_VALID = "Input should be a valid "


def parse_problem(document: Problem | Mapping[str, Any]) -> Problem:
    """Validate a problem, or raise a ProblemError that names the field."""
    return document if isinstance(document, Problem) else validated(Problem, document)


def validated(shape: type[Shape], document: Any) -> Shape:
    try:
        screen(shape, document)
        return shape.model_validate(document)
    except ValidationError as error:
        raise ProblemError(explain(error.errors(include_url=False), document)) from None


def check_beginning(shape: type[BaseModel], beginning: Any) -> None:
    """Refuse a document, of which only the first part has been read, for what no more can mend."""
    try:
        screen(shape, beginning, unfinished=True)
    except ValidationError as error:
        detail = explain(error.errors(include_url=False), beginning)
        # How many items there are in all is not known.
        raise ProblemError(re.sub(r" after validation, not \w+", "", detail)) from None


def without_twins(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A document's fields. Parsers let the last of two with one name win silently."""
    fields = {}
    for name, value in pairs:
        if name in fields:
            raise ProblemError(f"the field {name!r:.100} is given twice in one object; keep one")
        fields[name] = value
    return fields


def explain(errors: Sequence[Mapping[str, Any]], document: Any) -> str:
    """Pydantic's errors as one sentence for each place in the document."""
    found: dict[str, Mapping[str, Any]] = {}
    for error in errors[:200]:
        place = _place(error, document)
        # A union reports once for each member; the one of the right type says the most.
        if place not in found:
            found[place] = error
        elif found[place]["type"].endswith("_type"):
            found[place] = _either(found[place], error)
    deepest = [p for p in found if not any(o.startswith((p + ".", p + "[")) for o in found)]
    return "; ".join(f"{place or 'problem'}: {_message(found[place])}" for place in deepest[:5])


def _either(first: Mapping[str, Any], second: Mapping[str, Any]) -> Mapping[str, Any]:
    """The second error, but where both ask for a type, with each type that would do."""
    asked = [error["msg"].partition(_A_VALID)[2] for error in (first, second)]
    if not (all(asked) and second["type"].endswith("_type")):
        return second
    kinds = dict.fromkeys(" or ".join(asked).split(" or "))
    return {**second, "msg": _A_VALID + " or ".join(kinds)}


def _place(error: Mapping[str, Any], document: Any) -> str:
    """The error's path, without the union tags that pydantic mixes into it."""
    place, path = "", error["loc"]
    for depth, step in enumerate(path, 1):
        if isinstance(document, Mapping) and step in document:
            if document.get("type") == step and depth < len(path) and place.endswith("model"):
                place += "\0"  # the model's tag, though a field has the same name
                continue
            place, document = f"{place}.{step!s:.200}", document[step]
        elif isinstance(document, list | tuple) and isinstance(step, int):
            place, document = f"{place}[{step}]", document[step]
        elif error["type"] == "missing" and depth == len(path):
            place = f"{place}.{step}"
    return place.replace("\0", "").lstrip(".").encode(errors="replace").decode()


def _message(error: Mapping[str, Any]) -> str:
    plain = {
        "missing": "this field is required",
        "extra_forbidden": "unknown field; remove it or correct its spelling",
        "finite_number": "NaN and infinity are not allowed; give a finite number",
        "string_pattern_mismatch": "this text is empty or holds a control character; retype it",
        "union_tag_not_found": "needs a `type`: 'finite', 'dynamics' or 'transitions'",
    }
    return plain.get(error["type"]) or str(error["msg"]).removeprefix("Value error, ")[:1000]
