"""Splits an expression into the terms of a regression."""

from collections.abc import Iterable

from wmdp_engine.trusted.expressions.builder import Builder
from wmdp_engine.trusted.expressions.program import Expression, Step

# The step that holds each name's coefficient, and under None the rest.
_Terms = dict[str | None, int]


class _NotLinearError(Exception):
    pass


def linear_form(
    expression: Expression, names: Iterable[str]
) -> tuple[Expression, dict[str, Expression]] | None:
    """The expression as rest + Σ coefficient·name, or None if it is not written linearly in them.

    There is a coefficient for each of `names` that the expression uses, in the order given.
    """
    unknowns = [name for name in names if name in expression.names]
    build = Builder()
    zero = build.number(0)

    def scaled(op: str, terms: _Terms, factor: int) -> _Terms:
        return {
            key: zero if term == zero else build.add(op, term, factor)
            for key, term in terms.items()
        }

    def combined(op: str, first: _Terms, second: _Terms, *before: int) -> _Terms:
        return {
            key: build.add(op, *before, first.get(key, zero), second.get(key, zero))
            for key in first | second
        }

    def apply(step: Step, args: list[_Terms]) -> _Terms:
        if step.op == "name" and step.value in unknowns:
            return {None: zero, step.value: build.number(1)}
        known = [len(terms) == 1 for terms in args]
        if all(known):
            return {None: build.add(step.op, *(terms[None] for terms in args), value=step.value)}
        match step.op, known:
            case (("+" | "-"), _):
                return combined(step.op, args[0], args[1])
            case "negative", _:
                return combined("-", {}, args[0])
            case (("*" | "/"), [False, True]):
                return scaled(step.op, args[0], args[1][None])
            case "*", [True, False]:
                return scaled("*", args[1], args[0][None])
            case "if", [True, _, _]:
                return combined("if", args[1], args[2], args[0][None])
        raise _NotLinearError

    try:
        terms = expression.run(apply)
    except _NotLinearError:
        return None
    coefficients = {name: build.finish(terms[name], expression) for name in unknowns}
    return build.finish(terms[None], expression), coefficients
