"""Which columns are summed, and what is computed before the sums and after."""

from collections.abc import Callable, Collection, Iterator
from graphlib import TopologicalSorter

from wmdp_engine.formats.clauses import part
from wmdp_engine.formats.operands import EQUALITIES
from wmdp_engine.formats.scope import Scope
from wmdp_engine.trusted.documents.samples import NEXT
from wmdp_engine.trusted.expressions import Expression
from wmdp_engine.trusted.expressions.program import Step
from wmdp_engine.trusted.expressions.syntax import CALENDAR, LOOKING_BACK

TESTS = (*EQUALITIES, *CALENDAR, "index", "position", "not", "and", "or")
# The calendar functions that change within a period.
FINER = {"day": ("hour",), "week": ("hour", "weekday"), "month": ("hour", "weekday")}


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
        modelled = [name for name in outcomes if not self.query.needs[name].figure]
        others = self.flags | {time} | (scope.columns_of(known) - scope.columns_of(modelled))
        sources = [each for each in map(scope.source, outcomes) if each is not None]
        self.amounts = {c for each in sources for c in self._quantities(each)} - others
        self.counts = self._counts(sources)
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
        names = self.scope.derived_in(parsed)
        if not self.scope.reads(parsed) and any(self._terms(name) & self.counts for name in names):
            return True
        behind = (self.scope.behind(name) for name in names)
        return any(read.column in self.amounts for reads in behind for read in reads)

    def by_row(self, amounts: set[int], varies: Callable[[int], bool]) -> frozenset[str]:
        """The derived names that make sense only on each row, as price * quantity does."""
        uses = {name: self.scope.derived_in(each) for name, each in self.query.derive.items()}
        found = frozenset[str]()
        for name in TopologicalSorter(uses).static_order():
            if self._is_by_row(name, found, amounts, varies):
                found |= {name}
        return found

    def _is_by_row(
        self, name: str, summed: frozenset[str], amounts: set[int], varies: Callable[[int], bool]
    ) -> bool:
        parsed, need = self.query.derive[name], self.query.needs.get(name)
        if name in self.query.known or (need and need.names) or self._reads_other_rows(parsed):
            return False
        if not (need or name in self.counts or self._quantities(name) & amounts):
            return False
        if parsed.steps[-1].op == "name" or self.scope.derived_in(parsed) & self.query.known:
            return False
        # What is already summed, as in min(sold, 9), needs no second look at the rows.
        summed = frozenset(each for each in summed if each in self._terms(name))
        reads = self.scope.reads(parsed, settled=summed)
        if not reads and not summed:
            return True
        finer = FINER.get(self.query.data.per or "", ())
        if any(step.op in finer for step in self._steps(parsed, summed)):
            return True
        described = {read.column for read in reads} - amounts - {self.time}
        return self._multiplies(parsed, {*amounts, *summed}) or any(map(varies, described))

    def _counts(self, outcomes: list[int | str]) -> set[str]:
        """The names that stand for an amount, where no column does. Other constants are factors."""
        found = set[int | str]()
        amounts = [self._terms(each) for each in outcomes]
        for parsed in self.query.expressions:
            for step in parsed.steps:
                if step.op in LOOKING_BACK:
                    amounts.append(terms := self._terms_in(part(parsed, step.args[0])))
                    found |= terms if len(terms) == 1 else set()
        for terms in amounts:
            if all(isinstance(each, str) for each in terms):
                found |= {each for each in terms if self._may_count(self.query.derive[str(each)])}
        return {each for each in found if isinstance(each, str)}

    def _may_count(self, parsed: Expression) -> bool:
        return bool(self.scope.reads(parsed)) or [step.value for step in parsed.steps] == [1]

    def _reads_other_rows(self, parsed: Expression) -> bool:
        return self.scope.depth(parsed) > 0 or any(read.offset for read in self.scope.reads(parsed))

    def _steps(self, parsed: Expression, apart: Collection[str] = ()) -> Iterator[Step]:
        seen = set(apart)
        waiting = [parsed]
        while waiting:
            yield from (current := waiting.pop()).steps
            fresh = self.scope.derived_in(current) - seen
            seen |= fresh
            waiting += [self.query.derive[name] for name in fresh]

    def _quantities(self, source: int | str) -> set[int]:
        return {each for each in self._terms(source) if isinstance(each, int)}

    def _terms(self, source: int | str) -> set[int | str]:
        """The columns and names that it calculates with, as against those that it only tests."""
        if isinstance(source, int):
            return {source}
        if source in self.query.known:
            return set()
        return {source} | self._terms_in(self.query.derive[source])

    def _terms_in(self, parsed: Expression) -> set[int | str]:
        def apply(step: Step, args: list[set[int | str]]) -> set[int | str]:
            if meaning := step.op == "name" and self.scope.meaning(step.value, parsed.place):
                return self._terms(meaning.source)
            if step.op in TESTS:
                return set()
            return set[int | str]().union(*args[step.op == "if" :])

        return parsed.run(apply)

    def _multiplies(self, parsed: Expression, amounts: set[int | str]) -> bool:
        has_amount: list[bool] = []
        for step in parsed.steps:
            meaning = self.scope.meaning(step.value, parsed.place) if step.op == "name" else None
            sides = [has_amount[arg] for arg in step.args]
            if step.op == "*" and all(sides):
                return True
            own = meaning is not None and bool(self._terms(meaning.source) & amounts)
            has_amount.append(own or any(sides))
        return False
