"""Which columns are summed, and what is computed before the sums and after."""

from collections.abc import Callable, Collection, Iterator

from wmdp_engine.formats.operands import EQUALITIES
from wmdp_engine.formats.scope import Scope
from wmdp_engine.trusted.documents.samples import NEXT
from wmdp_engine.trusted.expressions import Expression
from wmdp_engine.trusted.expressions.program import Step
from wmdp_engine.trusted.expressions.syntax import CALENDAR

TESTS = (*EQUALITIES, *CALENDAR, "index", "position", "not", "and", "or")


class Roles:
    """A till's rows may all say 1, so the values cannot show what is an amount. Its use does."""

    def __init__(self, scope: Scope, time: int) -> None:
        self.scope, self.query, self.time = scope, scope.query, time
        episode = self.query.data.episode
        self.episode = scope.cells.find(episode) if episode else None
        needs, known = self.query.needs.values(), self.query.known
        self.flags = scope.columns_of([need.name for need in needs if need.flag])
        outcomes = [
            need.name
            for need in needs
            if not (need.flag or need.names or need.name.removeprefix(NEXT) in known)
        ]
        others = self.flags | {time} | (scope.columns_of(known) - scope.columns_of(outcomes))
        sources = (scope.source(name) for name in outcomes)
        self.amounts = {c for each in sources if each is not None for c in self._quantities(each)}
        self.amounts -= others
        reads = (read for each in self.query.expressions for read in scope.reads(each))
        earlier = {read.column for read in reads if read.offset < 0} - others
        self.looked_back = {each for each in earlier if not scope.cells.is_text(each)}

    def uses(self, parsed: Expression, operations: Collection[str]) -> bool:
        return any(step.op in operations for step in self._steps(parsed))

    def reads_time_alone(self, parsed: Expression) -> bool:
        return {read.column for read in self.scope.reads(parsed)} == {self.time}

    def needs_sums(self, parsed: Expression) -> bool:
        """Whether a condition reads other periods, or a name that is derived from an amount."""
        if self._reads_other_rows(parsed):
            return True
        behind = (self.scope.behind(name) for name in self.scope.derived_in(parsed))
        return any(read.column in self.amounts for reads in behind for read in reads)

    def is_by_row(self, name: str, amounts: set[int], varies: Callable[[int], bool]) -> bool:
        """Whether a derived name makes sense only on each row, as price * quantity does."""
        parsed, need = self.query.derive[name], self.query.needs.get(name)
        reads = self.scope.reads(parsed)
        if name in self.query.known or (need and need.names) or self._reads_other_rows(parsed):
            return False
        if parsed.steps[-1].op == "name" or not (need or self._quantities(name) & amounts):
            return False
        if self.scope.derived_in(parsed) & self.query.known:
            return False
        if not reads:
            return need is not None
        described = {read.column for read in reads} - amounts - {self.time}
        return self._multiplies(parsed, amounts) or any(map(varies, described))

    def _reads_other_rows(self, parsed: Expression) -> bool:
        return self.scope.depth(parsed) > 0 or any(read.offset for read in self.scope.reads(parsed))

    def _steps(self, parsed: Expression) -> Iterator[Step]:
        seen: set[str] = set()
        waiting = [parsed]
        while waiting:
            yield from (current := waiting.pop()).steps
            fresh = self.scope.derived_in(current) - seen
            seen |= fresh
            waiting += [self.query.derive[name] for name in fresh]

    def _quantities(self, source: int | str) -> set[int]:
        """The columns that it calculates with, as against those that it only tests."""
        if isinstance(source, int):
            return {source}
        if source in self.query.known:
            return set()
        parsed = self.query.derive[source]

        def apply(step: Step, args: list[set[int]]) -> set[int]:
            if meaning := step.op == "name" and self.scope.meaning(step.value, parsed.place):
                return self._quantities(meaning.source)
            if step.op in TESTS:
                return set()
            return set[int]().union(*args[step.op == "if" :])

        return parsed.run(apply)

    def _multiplies(self, parsed: Expression, amounts: set[int]) -> bool:
        has_amount: list[bool] = []
        for step in parsed.steps:
            meaning = self.scope.meaning(step.value, parsed.place) if step.op == "name" else None
            sides = [has_amount[arg] for arg in step.args]
            if step.op == "*" and all(sides):
                return True
            own = meaning is not None and bool(self._quantities(meaning.source) & amounts)
            has_amount.append(own or any(sides))
        return False
