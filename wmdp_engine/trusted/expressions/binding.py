"""Gives a parsed expression its meaning: checks names and types, and reduces it to numbers."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions.builder import Builder
from wmdp_engine.trusted.expressions.program import Expression, Step
from wmdp_engine.trusted.expressions.syntax import CALENDAR, LOOKING_BACK, mistake, parse, suggest

Names = tuple[str, ...]


class _Named(NamedTuple):
    """A part whose value is a name. Its number depends on the list that it is looked up in."""

    names: Names
    position_in: Callable[[Names], int]
    source: Step
    declared: bool
    """Whether `names` comes from variables, and not only from quoted values."""


_Part = int | _Named


def bind(
    text: str,
    place: str,
    variables: Mapping[str, Names | None],
    constants: Mapping[str, Any] = MappingProxyType({}),
    result: Names | None = None,
) -> Expression:
    """An expression that is ready to evaluate.

    `variables` gives each named variable's values, and None for a numeric one. A named variable
    is held as its position in its values, and so is the result if `result` lists names.
    """
    return bind_parsed(parse(text, place), variables, constants, result)


def bind_parsed(
    parsed: Expression,
    variables: Mapping[str, Names | None],
    constants: Mapping[str, Any],
    result: Names | None = None,
) -> Expression:
    for step in parsed.steps:
        if step.op in (*LOOKING_BACK, *CALENDAR):
            what = f"{step.op} reads a table's rows, which only `where` and `derive` can"
            remedy = "make it a state, and give that its value in the data's `derive`"
            raise mistake(parsed.text, parsed.place, step.at, what, remedy)
    binder = _Binder(parsed, variables, constants)
    whole = parsed.run(binder.apply)
    if result is None:
        root = binder.numeric(whole)
    elif isinstance(whole, _Named):
        root = whole.position_in(result)
    elif any(step.op == "position" for step in parsed.steps):
        root = whole
    else:
        raise ProblemError(
            f"{parsed.place}: the expression gives a number, but a named value is needed; write "
            f"it in quotes, as in if(condition, {result[0]!r}, {result[-1]!r})"
        )
    return binder.builder.finish(root, parsed)


class _Binder:
    def __init__(
        self,
        parsed: Expression,
        variables: Mapping[str, Names | None],
        constants: Mapping[str, Any],
    ) -> None:
        self.builder = Builder()
        self._parsed = parsed
        self._variables = variables
        self._constants = constants
        self._lists: dict[str, tuple[Vector, int]] = {}

    def apply(self, step: Step, parts: list[_Part]) -> _Part:
        match step.op, parts:
            case "number", _:
                return self.builder.number(step.value)
            case "quoted", _:
                return self._quoted(step)
            case "name", _:
                return self._name(step)
            case "index", _:
                return self._index(step, parts)
            case "position", [_Named(declared=True) as named]:
                return named.position_in(named.names)
            case "position", _:
                raise self._mistake(step, "position needs a named variable", "remove it")
            case "if", [condition, _Named() as then, _Named() as otherwise]:
                return self._choice(self.numeric(condition), then, otherwise)
            case (("==" | "!="), [_Named() as left, _Named() as right]):
                names = _shared(left, right)
                return self.builder.add(step.op, left.position_in(names), right.position_in(names))
        return self._arithmetic(step.op, [self.numeric(part) for part in parts])

    def numeric(self, part: _Part) -> int:
        if not isinstance(part, _Named):
            return part
        name = part.source.value
        if part.source.op == "quoted":
            what = f"the quoted value {name[:40]!r} stands where a number is needed"
            remedy = "compare it with a named variable by == or !=, or use `backticks` for a name"
        else:
            what = f"{name!r} takes named values, but stands where a number is needed"
            example = f"{name} == {part.names[0]!r}" if part.names else "a == 'b'"
            remedy = f"compare it, as in {example}, index a list by it, or write position({name})"
        raise self._mistake(part.source, what, remedy)

    def _arithmetic(self, op: str, args: list[int]) -> int:
        build = self.builder
        match op:
            case "positive":
                return args[0]
            case ">" | ">=":
                return build.add(op.replace(">", "<"), args[1], args[0])
            case "not":
                return build.add("==", args[0], build.number(0))
            case "and":
                return build.add("if", args[0], build.truth(args[1]), build.number(0))
            case "or":
                return build.add("if", args[0], build.number(1), build.truth(args[1]))
            case "clip":
                return build.add("min", build.add("max", args[0], args[1]), args[2])
            case "min" | "max":
                return reduce(lambda left, right: build.add(op, left, right), args)
        return build.add(op, *args)

    def _quoted(self, step: Step) -> _Named:
        def position_in(names: Names) -> int:
            if step.value not in names:
                what = f"unknown value {step.value[:40]!r}"
                raise self._mistake(step, what, suggest(step.value, names))
            return self.builder.number(names.index(step.value))

        return _Named((step.value,), position_in, step, declared=False)

    def _name(self, step: Step) -> _Part:
        name = step.value
        if name in self._variables:
            held, own = self.builder.add("name", value=name), self._variables[name]
            if own is None:
                return held
            return _Named(own, lambda names: self._renumber(step, held, own, names), step, True)
        if name not in self._constants:
            raise self._unknown(step)
        if isinstance(self._constants[name], Sequence | np.ndarray):
            raise self._mistake(step, f"{name!r} is a list", f"pick an entry, as in {name}[0]")
        return self.builder.number(self._constants[name])

    def _renumber(self, step: Step, held: int, own: Names, names: Names) -> int:
        if names[: len(own)] == own:
            return held
        position = {name: index for index, name in enumerate(names)}
        if foreign := [name for name in own if name not in position]:
            what = f"{step.value!r} can be {foreign[0]!r}, which the result cannot be"
            raise self._mistake(step, what, "choose among quoted values with if(…)")
        table = np.array([[position[name]] for name in own], dtype=np.float64)
        return self.builder.add("lookup", held, self.builder.number(0), value=table)

    def _choice(self, condition: int, then: _Named, otherwise: _Named) -> _Named:
        def position_in(names: Names) -> int:
            branches = then.position_in(names), otherwise.position_in(names)
            return self.builder.add("if", condition, *branches)

        names = tuple(dict.fromkeys(then.names + otherwise.names))
        return _Named(names, position_in, then.source, then.declared and otherwise.declared)

    def _index(self, step: Step, parts: list[_Part]) -> int:
        name = step.value
        table, rank = self._list(step)
        if len(parts) != rank:
            what = f"{name!r} is a list{' of lists' * (rank - 1)}"
            raise self._mistake(step, what, f"write {name}{'[i][j]'[: 3 * rank]}")
        indices = [self._subscript(step, *pair) for pair in zip(parts, table.shape, strict=False)]
        indices += [self.builder.number(0)] * (2 - rank)
        return self.builder.add("lookup", *indices, value=table)

    def _subscript(self, step: Step, part: _Part, length: int) -> int:
        if isinstance(part, _Named) and part.declared:
            if len(part.names) != length:
                what = (
                    f"{step.value!r} has {length} entries for the {len(part.names)} values of "
                    f"{part.source.value!r}"
                )
                raise self._mistake(step, what, "list one for each value, in the same order")
            return part.position_in(part.names)
        index = self.numeric(part)
        fixed = self.builder.constant(index)
        if fixed is not None and (fixed % 1 or not 0 <= fixed < length):
            what = f"{step.value!r} has no entry {fixed:g}"
            raise self._mistake(step, what, f"use a whole number from 0 to {length - 1}")
        return index

    def _list(self, step: Step) -> tuple[Vector, int]:
        """A list constant as a matrix, and how many indices it takes."""
        name = step.value
        if name not in self._lists:
            if name not in self._variables and name not in self._constants:
                raise self._unknown(step)
            entries = self._constants.get(name)
            if not isinstance(entries, Sequence | np.ndarray):
                raise self._mistake(step, f"{name!r} is not a list", "remove the index")
            shapes = {np.shape(entry) for entry in entries}
            if len(shapes) != 1 or (0,) in shapes:
                what = f"the list {name!r} is empty or has rows of different lengths"
                raise self._mistake(step, what, "fill it out in `constants`")
            table = np.array(entries, dtype=np.float64)
            self._lists[name] = table.reshape(len(table), -1), table.ndim
        return self._lists[name]

    def _unknown(self, step: Step) -> ProblemError:
        name = step.value
        if any(name in (names or ()) for names in self._variables.values()):
            remedy = f"write a named value in quotes, as {name!r}"
        else:
            remedy = suggest(name, [*self._variables, *self._constants])
        return self._mistake(step, f"unknown name {name[:200]!r}", remedy)

    def _mistake(self, step: Step, what: str, remedy: str) -> ProblemError:
        return mistake(self._parsed.text, self._parsed.place, step.at, what, remedy)


def _shared(left: _Named, right: _Named) -> Names:
    """The list in which two parts are compared. A quoted value must be one of the variable's."""
    first, second = (left, right) if left.declared else (right, left)
    if first.declared and not second.declared and len(second.names) == 1:
        return first.names
    return tuple(dict.fromkeys(first.names + second.names))
