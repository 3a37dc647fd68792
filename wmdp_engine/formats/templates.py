"""`let`: names in a problem file that stand for a product, or for figures from its data.

They are filled in on the user's machine, so that a server and a certificate see a plain problem.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wmdp_engine.formats.text import listed, number_text, quoted
from wmdp_engine.trusted.errors import ProblemError

LET = "let"

Values = Mapping[str, str | float]

_NAME = re.compile(r"\$(\$|[^\W\d]\w*)")
_PIECES = re.compile(r"""(`[^`]*`|'[^']*'|"[^"]*")""")
# The language has no escapes. Columns and values match their full-width forms, which end no quote.
_FULL_WIDTH = str.maketrans("`'\"", "｀＇＂")
_PLAIN_FIELDS = {"name", "series", "labels", "file", "sheet", "time", "censored", "start", "values"}


def filled(document: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The problem without its `let`. Its files are relative to the folder."""
    if LET not in document:
        return dict(document)
    problem = {field: part for field, part in document.items() if field != LET}
    values, pending = _entries(document[LET])
    model = problem.get("model")
    data = model.get("data") if isinstance(model, Mapping) else None
    if early := names_in(data) & pending.keys():
        raise ProblemError(f"model.data: ${min(early)} comes from these data; write a number")
    _replaced(data, values)  # a misspelt name is the likelier fault
    while pending:
        # Only a figure needs the readers of tables, which are slow to import.
        from wmdp_engine.formats.figures import figures_of

        ready = {name: each for name, each in pending.items() if names_in(each) <= values.keys()}
        if not ready:
            name, figure = next(iter(pending.items()))
            raise ProblemError(
                f"{LET}.{name}: it reads ${min(names_in(figure) - values.keys())}, which `{LET}` "
                "does not give, or gives in a circle; correct it"
            )
        figures = {name: _replaced(figure, values) for name, figure in ready.items()}
        values |= figures_of(figures, outline(document), folder)
        pending = {name: figure for name, figure in pending.items() if name not in ready}
    return dict(_replaced(problem, values))


def outline(document: Mapping[str, Any]) -> dict[str, Any]:
    """The problem with the values that `let` gives, and with its figures still unknown."""
    problem = {field: part for field, part in document.items() if field != LET}
    if LET not in document:
        return problem
    return dict(_replaced(problem, _entries(document[LET])[0], strict=False))


def names_in(part: Any) -> set[str]:
    """The names that follow a `$` anywhere in it."""
    if isinstance(part, str):
        return set(_NAME.findall(part)) - {"$"}
    children = part.values() if isinstance(part, Mapping) else part if type(part) is list else ()
    return set[str]().union(*map(names_in, children))


def column_literal(name: str) -> str:
    """A column's name as an expression."""
    return _enclosed(name, "`")


def text_literal(text: str) -> str:
    """A value of a column of text, as an expression."""
    return _enclosed(text, '"' if "'" in text and '"' not in text else "'")


def _enclosed(text: str, mark: str) -> str:
    return mark + text.replace(mark, mark.translate(_FULL_WIDTH)) + mark


def _entries(let: Any) -> tuple[dict[str, str | float], dict[str, Any]]:
    """The values that are given, and the figures to be found."""
    if not isinstance(let, Mapping):
        raise ProblemError(f"{LET}: give names and their values, such as {{product: Croissant}}")
    for name, value in let.items():
        if not (isinstance(name, str) and name.isidentifier()):
            raise ProblemError(f"{LET}: {quoted(name)} is no name; use letters, digits and _")
        if type(value) not in (str, int, float, dict):
            raise ProblemError(f"{LET}.{name}: give text, a number, or a figure such as {{max: x}}")
    figures = {name: value for name, value in let.items() if isinstance(value, dict)}
    return {name: value for name, value in let.items() if name not in figures}, figures


def _replaced(part: Any, values: Values, strict: bool = True, plain: bool = False) -> Any:
    """Text outside the `plain` fields is an expression. Unless `strict`, unknown names stay."""
    if isinstance(part, Mapping):
        # The keys of `derive` and its like are the user's own, and say nothing of their values.
        return {
            field: _replaced(child, values, strict, plain or field in _PLAIN_FIELDS)
            if field not in ("derive", "rule", "next") or not isinstance(child, Mapping)
            else {name: _replaced(text, values, strict) for name, text in child.items()}
            for field, child in part.items()
        }
    if isinstance(part, list):
        return [_replaced(child, values, strict, plain) for child in part]
    if not isinstance(part, str) or "$" not in part:
        return part
    if unknown := names_in(part) - values.keys():
        if not strict:
            return part
        raise ProblemError(
            f"${min(unknown)} in {quoted(part)} is not in `{LET}`, which has {listed(values)}; "
            "add it, or write $$ for a dollar sign"
        )
    if part[0] == "$" and not isinstance(number := values.get(part[1:], ""), str):
        return number
    return _as_text(part, values) if plain else _as_expression(part, values)


def _as_text(text: str, values: Values) -> str:
    def spelled(found: re.Match[str]) -> str:
        value = values.get(found[1], "$")
        return value if isinstance(value, str) else number_text(value)

    return _NAME.sub(spelled, text)


def _as_expression(text: str, values: Values) -> str:
    """Text can never end its quotes. Outside any, it names a column."""

    def operand(found: re.Match[str]) -> str:
        value = values.get(found[1], "$")
        if isinstance(value, str):
            return column_literal(value)
        return f"({number_text(value)})" if value < 0 else number_text(value)

    pieces = _PIECES.split(text)
    pieces[::2] = [_NAME.sub(operand, piece) for piece in pieces[::2]]
    pieces[1::2] = [
        (column_literal if piece[0] == "`" else text_literal)(_as_text(piece[1:-1], values))
        for piece in pieces[1::2]
    ]
    return "".join(pieces)
