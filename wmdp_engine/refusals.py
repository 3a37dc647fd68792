"""Fuller words for what the trusted code refuses: where the mistake is, and what to write."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lark import UnexpectedCharacters, UnexpectedToken

from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions.syntax import UnreadableError, mistake
from wmdp_engine.trusted.models.finite.kernel import RaggedError

# What people bring from other languages and from word processors.
_REMEDIES = {
    "=": "compare with ==, !=, <= or >=",
    "%": "write mod(x, divisor) for a remainder, and 0.05 for 5%",
    ",": "commas only separate a function's arguments; write 1.5 for a decimal and m[i][j] "
    "for a list of lists",
    ";": "separate arguments with commas",
    "[": "only a list in `constants` takes an index",
    ".": "put a name that has a dot in `backticks`, and write functions with no prefix",
    "`": "close the name with a second backtick",
    "≤": "write <=",
    "≥": "write >=",
    "≠": "write !=",
    "÷": "write /",
    **dict.fromkeys(("&", "AND"), "write `and`"),
    **dict.fromkeys(("|", "OR"), "write `or`, or abs(x) for a size"),
    **dict.fromkeys("!~", "write `not`, or != for unequal"),
    **dict.fromkeys(("?", "if"), "write if(condition, then, otherwise)"),
    **dict.fromkeys("'\"", "close the value with the same quotation mark"),
    **dict.fromkeys("‘’“”", "use straight quotation marks, as in 'value'"),
    **dict.fromkeys("−–—", "use the keyboard's - for minus"),
    **dict.fromkeys("×·", "write *"),
}


@contextmanager
def worded() -> Iterator[None]:
    """Goes around, or decorates, each way into the engine."""
    try:
        yield
    except RaggedError as error:
        where = _ragged(error.nested, error.place)
        raise ProblemError(f"{where}; give every row the same length") from None
    except UnreadableError as error:
        text, place, cause = error.text, error.place, error.__cause__
        if isinstance(cause, UnexpectedToken):
            raise _misplaced(text, place, cause) from None
        assert isinstance(cause, UnexpectedCharacters)
        remedy = _REMEDIES.get(cause.char, "remove it, or put the name that has it in `backticks`")
        what = f"unexpected {cause.char!r}"
        raise mistake(text, place, cause.pos_in_stream, what, remedy) from None


def _misplaced(text: str, place: str, error: UnexpectedToken) -> ProblemError:
    token, wants_value = error.token, "NUMBER" in error.expected
    if token.type == "$END":
        remedy = "add the missing value" if wants_value else "close each ( and ["
        return mistake(text, place, len(text.rstrip()), "the expression ends too early", remedy)
    if token in _REMEDIES and not (wants_value and token == ","):
        remedy = _REMEDIES[token]
    elif wants_value:
        remedy = "put a number, a name or a bracketed expression before it"
    elif token in (")", "]"):
        remedy = "make the brackets match"
    else:
        remedy = "put an operator such as * before it, or `backticks` round a name with spaces"
    return mistake(text, place, token.start_pos, f"unexpected {token[:40]!r}", remedy)


def _ragged(nested: Any, place: str) -> str:
    level = [(place, nested)]
    while level:
        sizes = [len(item) if isinstance(item, list) else None for _, item in level]
        for (name, _), size in zip(level, sizes, strict=True):
            if size != sizes[0]:
                told = [
                    "is a single entry" if n is None else f"has {n} entries"
                    for n in (size, sizes[0])
                ]
                return f"{name} {told[0]}, but {level[0][0]} {told[1]}"
        level = [
            (f"{name}[{i}]", x) for name, item in level if sizes[0] for i, x in enumerate(item)
        ]
    return f"{place} is ragged"
