"""`where` and `derive`: expressions whose variables are a table's columns."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from wmdp_engine.formats import dates
from wmdp_engine.formats.cells import respelled
from wmdp_engine.formats.clauses import part
from wmdp_engine.formats.date_columns import read_times
from wmdp_engine.formats.date_comparisons import DateComparisons
from wmdp_engine.formats.dates import Times
from wmdp_engine.formats.operands import (
    EQUALITIES,
    Column,
    Names,
    Operand,
    Values,
    calendar_names,
    looked_at,
    moved,
    read,
    within_range,
)
from wmdp_engine.formats.scope import Scope
from wmdp_engine.formats.text import listed, quoted
from wmdp_engine.formats.timeline import Timeline
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.conventions import LARGEST_NUMBER
from wmdp_engine.trusted.documents.samples import NEXT
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, evaluate
from wmdp_engine.trusted.expressions.binding import bind_parsed
from wmdp_engine.trusted.expressions.program import Step
from wmdp_engine.trusted.expressions.syntax import CALENDAR, LOOKING_BACK, mistake


@dataclass
class Formulas:
    """A bad cell is a fault only where the result depends on it, so `and` and `if` can guard."""

    scope: Scope
    timeline: Timeline
    compared: dict[tuple[str, str], bool] = field(default_factory=dict)
    """Whether each column ever holds each quoted value that it is compared with."""
    times: dict[int, Times] = field(default_factory=dict)
    derived: dict[tuple[str, bool], Operand] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.query, self.cells = self.scope.query, self.scope.cells

    def evaluate(self, parsed: Expression, rows: Indices) -> Vector:
        return self.checked(self.values(parsed), parsed.place, rows)

    def values(self, parsed: Expression) -> Values:
        return self._as(self._operand(parsed, None, False), parsed, None)

    def named(self, name: str, result: Names | None, then: bool = False) -> Values:
        """A derived name; with `then`, what it will be after the step, by the next_ columns."""
        return self._as(self._derived(name, then), self.query.derive[name], result)

    def checked(
        self, values: Values, place: str, rows: Indices, result: Names | None = None
    ) -> Vector:
        """The value on each of the rows, or its position in `result`."""
        found = values.numbers[rows]
        good = found < len(result) if result else np.abs(found) <= LARGEST_NUMBER
        if good.all():
            return found
        row = int(rows[good.argmin()])
        if not result or not values.names or np.isnan(values.numbers[row]):
            raise values.fault(row)
        word = quoted(values.names[int(values.numbers[row])])
        raise ProblemError(
            f"{self.cells.row_place(row)}: {place} gives {word}; make it one of {listed(result)}"
        )

    def times_of(self, column: int) -> Times:
        if column not in self.times:
            self.times[column] = read_times(self.cells, column, self.query.data.day_first)
        return self.times[column]

    def _as(self, operand: Operand, parsed: Expression, result: Names | None) -> Values:
        """As numbers, or as positions in a list that starts with `result`."""
        if isinstance(operand, Values) and operand.calendar and result:
            return calendar_names(operand, result, parsed.place)
        if isinstance(operand, Values) and operand.names is None and result is None:
            return operand
        last = parsed.steps[-1]
        name = operand.name if isinstance(operand, Column) else last.value or last.op
        alone = replace(parsed, steps=(Step("name", (), str(name), last.at),))
        return self._combined(alone, {str(name): operand}, result)

    def _derived(self, name: str, then: bool) -> Operand:
        if (name, then) not in self.derived:
            need = self.query.needs.get(name) or self.query.also.get(name)
            parsed, result = self.query.derive[name], need.names if need else None
            found = self._operand(parsed, result, then)
            self.derived[name, then] = self._as(found, parsed, result) if result else found
        return self.derived[name, then]

    def _operand(self, parsed: Expression, result: Names | None, then: bool) -> Operand:
        """Names, and calls that read other rows or dates, become the operands of the rest."""
        operands: dict[str, Operand] = {}
        swaps: dict[int, Step] = {}
        outer = {len(parsed.steps) - 1}
        for index, step in reversed(list(enumerate(parsed.steps))):
            if index not in outer:
                continue
            if step.op in (*LOOKING_BACK, *CALENDAR):
                key = f"{step.op}(…) at {step.at + 1}"
                operands[key] = self._call(parsed, step, result, then)
                swaps[index] = Step("name", (), key, step.at)
                continue
            outer.update(step.args)
            fresh = step.op == "name" and step.value not in operands
            if fresh and (found := self._name(step.value, parsed.place, then)):
                operands[step.value] = found
        rest = part(parsed, len(parsed.steps) - 1, swaps)
        if rest.steps[-1].op == "name" and operands:
            return operands[rest.steps[-1].value]
        comparisons = DateComparisons(self.cells, self.query.data.time, self.times_of, self._note)
        return self._combined(comparisons.settle(rest, operands), operands, result, any_kind=True)

    def _name(self, name: str, place: str, then: bool) -> Operand | None:
        if (meaning := self.scope.meaning(name, place)) is None:
            return None
        if isinstance(meaning.source, str):
            found = self._derived(meaning.source, then)
        elif then:
            why = f"from which the next value of {place} follows"
            found = Column(self.cells.require(NEXT + name, why), NEXT + name)
        else:
            found = Column(meaning.source, name)
        if not meaning.ahead:
            return found
        refusal = ProblemError(f"{place}: a state cannot read the next row; remove next_")
        ahead = moved(found, self.timeline.following, lambda _: refusal)
        return replace(ahead, name=name) if isinstance(ahead, Column) else ahead

    def _call(self, parsed: Expression, step: Step, result: Names | None, then: bool) -> Operand:
        inner = part(parsed, step.args[0])
        if step.op in CALENDAR:
            column = self._operand(inner, None, then)
            if not isinstance(column, Column) or not self.times_of(column.index).dated:
                what, remedy = f"{step.op} needs a column of dates", f"write {step.op}(date)"
                raise mistake(parsed.text, parsed.place, step.at, what, remedy)
            local = self.times_of(column.index).local
            found = read(self.cells, column, dates.calendar(step.op, local), dates.EXPECTED)
            return replace(found, calendar=step.op)
        count, stride = self.scope.window(parsed, step)
        nearest = stride - then

        def too_early(row: int) -> ProblemError:
            return ProblemError(
                f"{self.cells.row_place(row)} has too little history for {parsed.place}"
            )

        if step.op == "lag":
            whole = result if step is parsed.steps[-1] else None
            return moved(
                self._operand(inner, whole, False), self.timeline.back(nearest), too_early, True
            )
        values = self.values(inner)

        def fault(row: int) -> ProblemError:
            backs = nearest + stride * np.arange(count)
            if backs[-1] > self.timeline.history[row]:
                return too_early(row)
            rows = self.timeline.order[self.timeline.position[row] - backs]
            return looked_at(values.fault(rows[np.abs(values.numbers[rows]).argmax()]))

        means = self.timeline.mean_before(within_range(values.numbers), count, stride, nearest)
        return Values(means, fault)

    def _combined(
        self,
        parsed: Expression,
        operands: dict[str, Operand],
        result: Names | None,
        any_kind: bool = False,
    ) -> Values:
        """With `any_kind`, an expression that gives names need not say which beforehand."""
        parsed, operands = self._split_uses(parsed, operands) if not result else (parsed, operands)
        comparisons, subscripts = _uses(parsed)
        inputs = {}
        for name in sorted(parsed.names & operands.keys()):
            found = operands[name]
            if isinstance(found, Column):
                wordy = bool(comparisons[name]) or (len(parsed.steps) == 1 and result is not None)
                found = self._cells(found, wordy, result, comparisons[name])
            if name in subscripts and (own := self._declared(name)) and found.names:
                inside = np.where(found.numbers < len(own), found.numbers, np.nan)
                found = replace(found, numbers=inside, names=own)
            inputs[name] = found
        kinds = {name: each.names for name, each in inputs.items()}
        words = [word for names in kinds.values() for word in names or ()]
        if any_kind and not result and _gives_names(parsed, kinds):
            result = tuple(dict.fromkeys([*sorted(parsed.quoted), *words]))
        possible = result and tuple(dict.fromkeys([*result, *words]))
        bound = bind_parsed(parsed, kinds, self.query.constants, possible)
        numbers = evaluate(bound, {name: each.numbers for name, each in inputs.items()})

        def fault(row: int) -> ProblemError:
            for each in inputs.values():
                if not abs(each.numbers[row]) <= LARGEST_NUMBER:
                    return each.fault(row)
            return ProblemError(
                f"{self.cells.row_place(row)}: {parsed.place} is undefined or too large; guard "
                "it with if(…)"
            )

        return Values(np.broadcast_to(numbers, self.timeline.size), fault, possible)

    def _split_uses(
        self, parsed: Expression, operands: dict[str, Operand]
    ) -> tuple[Expression, dict[str, Operand]]:
        """A column of numbers may be compared with a word too, as in if(x == '', 0, x)."""
        comparisons, _ = _uses(parsed)
        steps, operands = list(parsed.steps), dict(operands)
        for step in parsed.steps:
            sides = {parsed.steps[arg].op for arg in step.args}
            wordy = step.op in EQUALITIES and sides <= {"name", "quoted"}
            for arg in () if wordy or step.op in ("position", "index") else step.args:
                name = parsed.steps[arg].value
                column = operands.get(name) if parsed.steps[arg].op == "name" else None
                if (
                    isinstance(column, Column)
                    and comparisons[name]
                    and not self._holds_words(column)
                ):
                    operands[f"{name} "] = column
                    steps[arg] = steps[arg]._replace(value=f"{name} ")
        return replace(parsed, steps=tuple(steps)), operands

    def _declared(self, name: str) -> Names | None:
        need = self.query.needs.get(name)
        source = self.scope.source(name) if need or name in self.query.also else None
        if isinstance(source, str) and self.cells.find(name) is not None:
            return None
        if need or source is None:
            return need.names if need else None
        names = self.query.also[name].names
        if isinstance(source, str) or not names:
            return names
        # A state that is not needed lends its order only to a column of its own values.
        words = list(filter(None, self.cells.coded(source).words))
        return (
            names if self.cells.is_text(source) and (respelled(words, names) >= 0).all() else None
        )

    def _holds_words(self, column: Column) -> bool:
        return self._declared(column.name) is not None or self.cells.is_text(column.index)

    def _cells(self, column: Column, wordy: bool, result: Names | None, words: list[str]) -> Values:
        if not wordy and not self._holds_words(column):
            return read(self.cells, column, self.cells.any_numbers(column.index), "a number")
        declared = self._declared(column.name)
        known = declared or result or ()
        names = list(dict.fromkeys([*known, *words]))
        coded = self.cells.coded(column.index)
        positions = respelled(coded.words, names).astype(float)
        for word in words:
            self._note(
                column.name, word, not word or word in known or names.index(word) in positions
            )
        for index in np.flatnonzero(positions < 0):
            positions[index] = len(names) if coded.words[index] else np.nan
            names += filter(None, [coded.words[index]])
        expected = "a value, unless the expression compares it with ''"
        if declared:
            expected = f"one of {listed(declared)}"
        return replace(
            read(self.cells, column, positions[coded.codes], expected), names=tuple(names)
        )

    def _note(self, name: str, word: str, held: bool) -> None:
        self.compared[name, word] = self.compared.get((name, word), False) or held


def _gives_names(parsed: Expression, kinds: dict[str, Names | None]) -> bool:
    step = parsed.steps[-1]
    while step.op == "if":
        step = parsed.steps[step.args[1]]
    return step.op == "quoted" or (step.op == "name" and kinds.get(step.value) is not None)


def _uses(parsed: Expression) -> tuple[dict[str, list[str]], set[str]]:
    """The quoted values that each name is compared with, and the names that index a list."""
    comparisons: dict[str, list[str]] = defaultdict(list)
    subscripts = set()
    for step in parsed.steps:
        operands = [parsed.steps[arg] for arg in step.args]
        names = [operand.value for operand in operands if operand.op == "name"]
        if step.op in EQUALITIES and names:
            comparisons[names[0]] += [word.value for word in operands if word.op == "quoted"]
        elif step.op == "index":
            subscripts.update(names)
    return comparisons, subscripts
