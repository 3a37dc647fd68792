"""What is asked of a problem's `Data`, with its expressions parsed and checked."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from wmdp_engine.formats.needs import Need
from wmdp_engine.formats.readers.table import Request
from wmdp_engine.formats.text import listed, quoted
from wmdp_engine.refusals import worded
from wmdp_engine.trusted.documents.parts import Constants, Data
from wmdp_engine.trusted.documents.samples import NEXT
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression, parse
from wmdp_engine.trusted.expressions.syntax import LOOKING_BACK


@dataclass(frozen=True)
class Query:
    data: Data
    place: str
    needs: dict[str, Need]
    successors: dict[str, str]
    """`next_<name>` → name."""
    where: Expression | None
    derive: dict[str, Expression]
    constants: Constants
    also: dict[str, Need]
    """Read where the data hold them, and never refused."""
    known: frozenset[str]
    """The states and actions, which are settled before a step's outcome."""

    @classmethod
    def of(
        cls,
        data: Data,
        needs: Sequence[Need],
        place: str,
        successors: Sequence[str] = (),
        constants: Constants | None = None,
        also: Sequence[Need] = (),
        known: Collection[str] = (),
    ) -> "Query":
        by_name = {need.name: need for need in needs}
        following = {NEXT + name: name for name in successors}
        by_name |= {key: replace(by_name[name], name=key) for key, name in following.items()}
        with worded():
            where = parse(data.where, f"{place}.where") if data.where else None
            derive = {
                name: parse(text, f"{place}.derive.{name}") for name, text in data.derive.items()
            }
        others = {need.name: need for need in also if need.name not in by_name}
        if data.per and data.repeats:
            raise ProblemError(
                f"{place}: `per` sums the rows, so `repeats` cannot count them; remove one"
            )
        query = cls(
            data,
            place,
            by_name,
            following,
            where,
            derive,
            constants or {},
            others,
            frozenset(known),
        )
        if by_name:
            query._check_used()
        return query

    @property
    def expressions(self) -> list[Expression]:
        return [*filter(None, [self.where]), *self.derive.values()]

    @cached_property
    def looks_back(self) -> bool:
        return any(step.op in LOOKING_BACK for each in self.expressions for step in each.steps)

    @property
    def read(self) -> frozenset[str]:
        """The names that `Data` itself mentions."""
        named = frozenset(filter(None, [self.data.episode, self.data.repeats, self.data.time]))
        return named.union(*(expression.names for expression in self.expressions))

    def request(self, dates: bool = False) -> Request:
        present = {name.removeprefix(NEXT) for name in self.read} if self.successors else set()
        names = self.read | present | (self.needs.keys() - self.derive.keys())
        optional = set(self.also)
        if self.looks_back:
            optional |= {NEXT + name for name in self.read}
        return Request(names, optional=frozenset(optional - names), dates=dates)

    def _check_used(self) -> None:
        used: set[str] = set()
        waiting: Iterable[str] = [
            *self.needs,
            *self.also,
            *(self.where.names if self.where else ()),
        ]
        while fresh := set(waiting) - used:
            used |= fresh
            waiting = [n for name in fresh & self.derive.keys() for n in self.derive[name].names]
            if self.successors:
                waiting += [name.removeprefix(NEXT) for name in fresh]
        if unused := [name for name in self.derive if name not in used]:
            raise ProblemError(
                f"{self.place}.derive: the model does not use {quoted(unused[0])}; remove it, or "
                f"rename it to one of {listed([*self.needs, *self.also])}"
            )
