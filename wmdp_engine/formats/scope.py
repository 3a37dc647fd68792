"""What the names in `where` and `derive` stand for, and which cells each expression reaches."""

from collections.abc import Collection
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from wmdp_engine.formats.cells import Cells
from wmdp_engine.formats.clauses import part
from wmdp_engine.formats.query import Query
from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.documents.samples import NEXT
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, evaluate
from wmdp_engine.trusted.expressions.binding import bind_parsed
from wmdp_engine.trusted.expressions.program import Step
from wmdp_engine.trusted.expressions.syntax import CALENDAR, LOOKING_BACK, mistake

MOST_ROWS_BACK = 10**7
LONGEST_CHAIN = 30


class Meaning(NamedTuple):
    source: int | str
    """A column, or a derived name."""
    ahead: bool
    """From the next row."""


class Read(NamedTuple):
    column: int
    offset: int
    """Rows ahead; of a mean, the nearest."""
    calendar: bool = False
    """Only for its weekday, hour or month."""


@dataclass
class Scope:
    query: Query
    cells: Cells
    paired: bool
    """Whether `next_<name>` can read the next row."""
    _depths: dict[str, int] = field(default_factory=dict)
    _reads: dict[tuple[str, int, frozenset[str]], frozenset[Read]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        derive = self.query.derive
        uses = {name: self.derived_in(each) for name, each in derive.items()}
        try:
            ordered = list(TopologicalSorter(uses).static_order())
        except CycleError as error:
            circle = " → ".join(map(quoted, reversed(error.args[1])))
            raise ProblemError(
                f"{self.query.place}.derive: {circle} is a circle, and {self.cells.place} has no "
                "column of such a name; compute one of them from the file's columns"
            ) from None
        chains: dict[str, int] = {}
        for name in ordered:
            chains[name] = 1 + max((chains[each] for each in uses[name]), default=0)
            if chains[name] > LONGEST_CHAIN:
                raise ProblemError(
                    f"{derive[name].place} rests on a chain of over {LONGEST_CHAIN} derived names; "
                    "write some of them as one expression"
                )
            self._depths[name] = self.depth(derive[name])

    def meaning(self, name: str, place: str) -> Meaning | None:
        """None for a constant, which yields only to a column of its exact name."""
        constant = name in self.query.constants and name not in self.query.derive
        if constant and name not in self.cells.table.header:
            return None
        spellings = [(name, False), (name.removeprefix(NEXT), True)][: 1 + self.paired]
        for spelled, ahead in spellings:
            if (column := self.cells.find(spelled)) is not None:
                return Meaning(column, ahead)
            if spelled in self.query.derive and self.query.derive[spelled].place != place:
                return Meaning(spelled, ahead)
        return Meaning(self.cells.require(spellings[-1][0], f"which {place} reads"), False)

    def derived_in(self, parsed: Expression) -> set[str]:
        meanings = (self.meaning(name, parsed.place) for name in sorted(parsed.names))
        return {each.source for each in meanings if each and isinstance(each.source, str)}

    def window(self, parsed: Expression, step: Step) -> tuple[int, int]:
        """How many rows a `lag` or a `mean_before` reads, and how far apart they lie."""
        counts = [self._count(parsed, step, arg) for arg in step.args[1:]]
        return (1, counts[0]) if step.op == "lag" else (counts[0], [*counts, 1][1])

    def depth(self, parsed: Expression) -> int:
        """How many earlier rows it needs."""

        def apply(step: Step, depths: list[int]) -> int:
            if step.op in LOOKING_BACK:
                count, stride = self.window(parsed, step)
                return depths[0] + count * stride
            meaning = self.meaning(step.value, parsed.place) if step.op == "name" else None
            if meaning and isinstance(meaning.source, str):
                return max(self._depths[meaning.source] - meaning.ahead, 0)
            return max(depths, default=0)

        return parsed.run(apply)

    def reads(
        self, parsed: Expression, offset: int = 0, settled: frozenset[str] = frozenset()
    ) -> frozenset[Read]:
        """The cells behind it, but for those behind the `settled` names of the row itself."""
        found: set[Read] = set()
        wanted: list[set[tuple[int, bool]]] = [set() for _ in parsed.steps]
        wanted[-1].add((offset, False))
        for step, uses in reversed(list(zip(parsed.steps, wanted, strict=True))):
            back = self.window(parsed, step)[1] if step.op in LOOKING_BACK else 0
            for arg in step.args:
                # Which earlier row it is matters to no caller.
                wanted[arg] |= {(max(at - back, -2), c or step.op in CALENDAR) for at, c in uses}
            meaning = self.meaning(step.value, parsed.place) if step.op == "name" else None
            if meaning:
                for at, calendar in uses:
                    own = self.behind(meaning.source, at + meaning.ahead, settled)
                    found |= {read._replace(calendar=calendar or read.calendar) for read in own}
        return frozenset(found)

    def behind(
        self, source: int | str, offset: int = 0, settled: frozenset[str] = frozenset()
    ) -> frozenset[Read]:
        if isinstance(source, int):
            known = offset == 0 and source in self.columns_of(settled - self.query.derive.keys())
            return frozenset() if known else frozenset([Read(source, offset)])
        if offset == 0 and source in settled:
            return frozenset()
        if (key := (source, offset, settled)) not in self._reads:
            self._reads[key] = self.reads(self.query.derive[source], offset, settled)
        return self._reads[key]

    def source(self, name: str) -> int | str | None:
        """Where a name of the model comes from. Here `derive` goes before a column."""
        return name if name in self.query.derive else self.cells.find(name)

    def columns_of(self, names: Collection[str]) -> set[int]:
        """The columns that these names of the model are, as they stand or renamed."""
        found = set()
        for name in names:
            source = self.source(name)
            while isinstance(source, str):
                parsed = self.query.derive[source]
                renames = parsed.steps[-1].op == "name"
                meaning = self.meaning(parsed.steps[-1].value, parsed.place) if renames else None
                source = meaning.source if meaning and not meaning.ahead else None
            if source is not None:
                found.add(source)
        return found

    def _count(self, parsed: Expression, step: Step, arg: int) -> int:
        own, value = part(parsed, arg), 0.0
        if not any(self.meaning(name, parsed.place) for name in own.names):
            value = evaluate(bind_parsed(own, {}, self.query.constants), {}).item()
        if not 1 <= value <= MOST_ROWS_BACK or value % 1:
            what = f"{step.op} counts rows back, by a fixed whole number"
            remedy = f"write one from 1 to {MOST_ROWS_BACK:,}"
            raise mistake(parsed.text, parsed.place, parsed.steps[arg].at, what, remedy)
        return int(value)
