"""Comparing a column with a quoted date."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wmdp_engine.formats import dates
from wmdp_engine.formats.cells import Cells, respelled
from wmdp_engine.formats.clauses import part
from wmdp_engine.formats.dates import Times
from wmdp_engine.formats.operands import EQUALITIES, ORDERINGS, Column, Operand, Values, read
from wmdp_engine.formats.readers.table import FIRST_CELLS
from wmdp_engine.trusted.expressions import Expression
from wmdp_engine.trusted.expressions.program import Step


@dataclass(frozen=True)
class DateComparisons:
    cells: Cells
    time: str | None
    times_of: Callable[[int], Times]
    note: Callable[[str, str, bool], None]
    """Told whether a column ever holds a date that it should equal."""

    def settle(self, parsed: Expression, operands: dict[str, Operand]) -> Expression:
        """The expression with a new operand in place of each such comparison."""
        comparisons = []
        for index, step in enumerate(parsed.steps):
            sides = {parsed.steps[arg].op: parsed.steps[arg].value for arg in step.args}
            compares = step.op in ORDERINGS | EQUALITIES and "quoted" in sides
            if compares and isinstance(column := operands.get(sides.get("name", "")), Column):
                comparisons.append((index, step, column, sides["quoted"]))
        ordered = {column.index for _, step, column, _ in comparisons if step.op in ORDERINGS}
        swaps = {}
        for index, step, column, word in comparisons:
            is_ordered = column.index in ordered
            if step.op in EQUALITIES and not self._means_date(column, word, is_ordered):
                continue
            key = f"{step.op} at {step.at + 1}"
            operands[key] = self._truth(parsed, step, column, word, is_ordered)
            swaps[index] = Step("name", (), key, step.at)
        return part(parsed, len(parsed.steps) - 1, swaps)

    def _is_time(self, column: Column) -> bool:
        return self.time is not None and self.cells.find(self.time) == column.index

    def _means_date(self, column: Column, word: str, ordered: bool) -> bool:
        """Whether an equality is one of dates. Words that are spelled alike need no reading."""
        if not dates.look_like_dates([word]):
            return False
        if ordered or self._is_time(column):
            return True
        if (respelled(self.cells.coded(column.index).words, [word]) == 0).any():
            return False
        return dates.look_like_dates(self.cells.text(column.index)[:FIRST_CELLS].to_pylist())

    def _truth(
        self, parsed: Expression, step: Step, column: Column, word: str, ordered: bool
    ) -> Values:
        times = self.times_of(column.index)
        date = dates.quoted_date(word, times.day_first, parsed.place)
        own = times.instant if times.dated else np.full_like(times.instant, np.nan)
        if times.dated and (self._is_time(column) or not ordered):
            own = dates.as_precise_as(word, date, times)
        if not ordered and not self._is_time(column):
            self.note(column.name, word, bool((own == date.instant).any()))
        flipped = parsed.steps[step.args[0]].op == "quoted"
        sides = (date.instant, own) if flipped else (own, date.instant)
        truth = np.where(np.isnan(own), np.nan, (ORDERINGS | EQUALITIES)[step.op](*sides))
        return read(self.cells, column, truth, dates.EXPECTED)
