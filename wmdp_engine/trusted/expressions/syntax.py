"""Text → steps. The text is only ever parsed, never run."""

import difflib
import math
import re
from collections.abc import Iterable
from functools import cache, lru_cache

from lark import Lark, Token, Tree, UnexpectedInput

from wmdp_engine.trusted.conventions import MAX_EXPRESSION_LENGTH, MAX_NESTING
from wmdp_engine.trusted.errors import ProblemError, TooLargeError
from wmdp_engine.trusted.expressions.program import Expression, Step

_GRAMMAR = r"""
?either: both | either OR both -> binary
?both: negation | both AND negation -> binary
?negation: comparison | NOT negation -> prefix
?comparison: sum (COMPARE sum)*
?sum: product | sum SIGN product -> binary
?product: signed | product TIMES signed -> binary
?signed: power | SIGN signed -> prefix
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number
     | QUOTED -> quoted
     | (NAME | BACKTICKED) -> name
     | (NAME | BACKTICKED) ("[" either "]")+ -> index
     | NAME "(" (either ("," either)*)? ")" -> call
     | "(" either ")"

OR: "or"
AND: "and"
NOT: "not"
COMPARE: "<=" | ">=" | "==" | "!=" | "<" | ">"
SIGN: "+" | "-"
POWER.2: "^" | "**"
TIMES: "*" | "/"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
NAME: /[^\W\d]\w*/
BACKTICKED: /`[^`]+`/
QUOTED: /'[^']*'|"[^"]*"/
%ignore /\s+/
"""

_OF_ONE = ("abs", "floor", "ceil", "round", "sqrt", "exp", "log", "sin", "cos", "tanh")
# Functions of a table's rows, which only `where` and `derive` have.
LOOKING_BACK = ("lag", "mean_before")
CALENDAR = ("weekday", "hour", "month")
# Each function's least and greatest number of arguments, and how it is written.
_FUNCTIONS: dict[str, tuple[int, float, str]] = {
    **{name: (1, 1, f"{name}(x)") for name in _OF_ONE},
    "min": (2, math.inf, "min(a, b, …)"),
    "max": (2, math.inf, "max(a, b, …)"),
    "clip": (3, 3, "clip(x, low, high)"),
    "if": (3, 3, "if(condition, then, otherwise)"),
    "mod": (2, 2, "mod(x, divisor)"),
    "position": (1, 1, "position(named variable)"),
    "lag": (2, 2, "lag(x, rows back)"),
    "mean_before": (2, 3, "mean_before(x, count) or mean_before(x, count, stride)"),
    **{name: (1, 1, f"{name}(column of dates)") for name in CALENDAR},
}


class UnreadableError(ProblemError):
    """Text that the grammar does not allow. Its cause is the parser's own error."""

    def __init__(self, text: str, place: str) -> None:
        super().__init__(f"{place}: the expression cannot be read")
        self.text, self.place = text, place


def parse(text: str, place: str) -> Expression:
    """Check the syntax alone. `place` says, in errors, where the text came from."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise TooLargeError(
            f"{place}: the expression has {len(text):,} characters and the limit is "
            f"{MAX_EXPRESSION_LENGTH:,}; move tables of numbers into `constants`"
        )
    if not text.strip():
        raise ProblemError(f"{place}: the expression is empty; write a number or a formula")
    try:
        tree = _tree(text)
    except UnexpectedInput as error:
        raise UnreadableError(text, place) from error
    _check_nesting(text, place)
    return Expression(text, place, _flatten(tree, text, place))


def mistake(text: str, place: str, at: int | None, what: str, remedy: str) -> ProblemError:
    at = at or 0
    start, end = max(0, at - 30), at + 30
    excerpt = "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
    return ProblemError(f"{place}: {what} at character {at + 1} of {excerpt!r}; {remedy}")


def suggest(word: str, known: Iterable[str]) -> str:
    """The nearest of the known words, or a list of them."""
    spelled = {name.casefold(): name for name in known}
    if near := difflib.get_close_matches(word.casefold()[:200], spelled, 1):
        return f"did you mean {spelled[near[0]]!r}?"
    listed = ", ".join(map(repr, list(spelled.values())[:20])) + ", …" * (len(spelled) > 20)
    return f"use one of {listed}" if spelled else "only numbers can be used here"


@lru_cache(maxsize=32)
def _tree(text: str) -> Tree[Token]:
    """One certificate reads each of its expressions many times."""
    return _parser().parse(text)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="either", parser="lalr", lexer="basic", maybe_placeholders=False)


def _check_nesting(text: str, place: str) -> None:
    depth = 0
    for match in re.finditer(r"""`[^`]*`|'[^']*'|"[^"]*"|[][()]""", text):
        depth += (match[0] in ("(", "[")) - (match[0] in (")", "]"))
        if depth > MAX_NESTING:
            raise TooLargeError(
                f"{place}: brackets nest more than {MAX_NESTING} deep at character "
                f"{match.start() + 1}; replace a chain of `if` by a list in `constants`"
            )


def _flatten(tree: Tree[Token], text: str, place: str) -> tuple[Step, ...]:
    """Children first and left to right, with a stack of our own: a long sum is a deep tree."""
    order, waiting = [], [tree]
    while waiting:
        order.append(waiting.pop())
        waiting += [child for child in order[-1].children if isinstance(child, Tree)]
    steps: list[Step] = []
    step_of: dict[int, int] = {}
    for node in reversed(order):
        tokens = [child for child in node.children if isinstance(child, Token)]
        args = tuple(step_of[id(child)] for child in node.children if isinstance(child, Tree))
        if node.data == "comparison":
            # a < b < c is a < b and b < c.
            for link, token in enumerate(tokens):
                at = token.start_pos or 0
                steps.append(Step(str(token), args[link : link + 2], at=at))
                if link:
                    steps.append(Step("and", (len(steps) - 2, len(steps) - 1), at=at))
        else:
            steps.append(_step(node.data, tokens[0], args, text, place))
        step_of[id(node)] = len(steps) - 1
    return tuple(steps)


def _step(rule: str, token: Token, args: tuple[int, ...], text: str, place: str) -> Step:
    word, at = str(token), token.start_pos or 0
    match rule:
        case "number":
            if math.isinf(float(word)):
                raise mistake(text, place, at, "the number is too large", "keep it below 1e308")
            return Step(rule, (), float(word), at)
        case "quoted":
            return Step(rule, (), word[1:-1], at)
        case "name" | "index":
            return Step(rule, args, word.strip("`"), at)
        case "prefix":
            return Step({"-": "negative", "+": "positive", "not": "not"}[word], args, at=at)
        case "binary":
            return Step("^" if word == "**" else word, args, at=at)
    if word.lower() not in _FUNCTIONS:
        raise mistake(text, place, at, f"unknown function {word[:40]!r}", suggest(word, _FUNCTIONS))
    least, most, form = _FUNCTIONS[word.lower()]
    if not least <= len(args) <= most:
        raise mistake(
            text, place, at, f"{word} cannot take {len(args)} argument(s)", f"write {form}"
        )
    return Step(word.lower(), args, at=at)
