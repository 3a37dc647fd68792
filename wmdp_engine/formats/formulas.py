"""`where` and `derive`: expressions whose variables are a table's columns."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wmdp_engine.formats import dates
from wmdp_engine.formats.cells import Cells, respelled
from wmdp_engine.formats.text import listed, quoted
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.conventions import LARGEST_NUMBER
from wmdp_engine.trusted.documents.parts import Constants
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, bind, evaluate

Names = tuple[str, ...]


class Read(NamedTuple):
    column: int
    ahead: bool
    """From the next row."""


@dataclass
class Formulas:
    """A bad cell is a fault only where the result depends on it, so `and` and `if` can guard."""

    cells: Cells
    constants: Constants
    declared: Mapping[str, Names]
    """The values of the named variables that are columns as they stand."""
    compared: dict[tuple[str, str], bool] = field(default_factory=dict)
    """Whether each column ever holds each quoted value that it is compared with."""
    following: Indices | None = None
    """Where rows are paired: each one's next row, or -1. `next_<column>` then reads that row."""

    def columns(self, parsed: Expression) -> dict[str, Read]:
        """What the expression reads. A constant yields only to a column of its exact name."""
        found = {}
        for name in sorted(parsed.names):
            if name in self.constants and name not in self.cells.table.header:
                continue
            base = name.removeprefix("next_")
            ahead = self.following is not None and base != name and self.cells.find(name) is None
            column = self.cells.require(base if ahead else name, f"which {parsed.place} reads")
            found[name] = Read(column, ahead)
        return found

    def evaluate(self, parsed: Expression, rows: Indices, result: Names | None = None) -> Vector:
        """The value on each row, or its position in `result`."""
        columns, (comparisons, subscripts) = self.columns(parsed), _uses(parsed)
        kinds: dict[str, Names | None] = {}
        values = {}
        text, dated = dates.without_dates(parsed)
        at = {
            name: self._next(parsed, rows) if ahead else rows
            for name, (_, ahead) in columns.items()
        }
        for name, (column, _) in columns.items():
            as_it_stands = len(parsed.steps) == 1 and result is not None
            if name in dated:
                coded = self.cells.coded(column)
                times = np.array([dates.seconds(word) for word in coded.words])
                kinds[name], values[name] = None, times[coded.codes[at[name]]]
            elif (
                as_it_stands or comparisons[name] or name in self.declared or self._is_text(column)
            ):
                known = self.declared.get(name, result or ())
                kinds[name], positions = self._words(name, column, known, comparisons[name])
                if name in subscripts and name in self.declared:
                    kinds[name] = known
                    positions[positions >= len(known)] = np.nan
                values[name] = positions[self.cells.coded(column).codes[at[name]]]
            else:
                kinds[name], values[name] = None, self.cells.any_numbers(column)[at[name]]
        words = [word for names in kinds.values() for word in names or ()]
        possible = result and tuple(dict.fromkeys([*result, *words]))
        bound = bind(text, parsed.place, kinds, self.constants, possible)
        found = np.broadcast_to(evaluate(bound, values), rows.shape)
        good = found < len(result) if result else np.abs(found) <= LARGEST_NUMBER
        if good.all():
            return found
        first = int(good.argmin())
        for name, (column, _) in columns.items():
            if np.isnan(values[name][first]):
                expected = dates.EXPECTED if name in dated else self._expected(name, kinds[name])
                raise self.cells.fault(column, at[name][first], expected)
        what = "is undefined or too large; guard it with if(…)"
        if result and possible and not np.isnan(found[first]):
            what = f"gives {quoted(possible[int(found[first])])}; make it one of {listed(result)}"
        raise ProblemError(f"{self.cells.row_place(rows[first])}: {parsed.place} {what}")

    def _next(self, parsed: Expression, rows: Indices) -> Indices:
        assert self.following is not None
        if (self.following[rows] < 0).any():
            raise ProblemError(f"{parsed.place}: a state cannot read the next row; remove next_")
        return self.following[rows]

    def _is_text(self, column: int) -> bool:
        return bool(np.isnan(self.cells.any_numbers(column)).all())

    def _words(
        self, name: str, column: int, known: Names, compared: list[str]
    ) -> tuple[Names, Vector]:
        """The column's values, and the position among them of each of its distinct words."""
        names = list(dict.fromkeys([*known, *compared]))
        words = self.cells.coded(column).words
        positions = respelled(words, names).astype(float)
        for word in compared:
            seen = not word or word in known or names.index(word) in positions
            self.compared[name, word] = self.compared.get((name, word), False) or seen
        for index in np.flatnonzero(positions < 0):
            positions[index] = len(names) if words[index] else np.nan
            names += filter(None, [words[index]])
        return tuple(names), positions

    def _expected(self, name: str, kind: Names | None) -> str:
        if name in self.declared:
            return f"one of {listed(self.declared[name])}"
        return "a number" if kind is None else "a value, unless the expression compares it with ''"


def _uses(parsed: Expression) -> tuple[dict[str, list[str]], set[str]]:
    """The quoted values that each name is compared with, and the names that index a list."""
    comparisons: dict[str, list[str]] = defaultdict(list)
    subscripts = set()
    for step in parsed.steps:
        operands = [parsed.steps[arg] for arg in step.args]
        names = [operand.value for operand in operands if operand.op == "name"]
        if step.op in ("==", "!=") and names:
            comparisons[names[0]] += [word.value for word in operands if word.op == "quoted"]
        elif step.op == "index":
            subscripts.update(names)
    return comparisons, subscripts
