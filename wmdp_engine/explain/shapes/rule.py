"""What is said of one action variable."""

from dataclasses import dataclass, field
from enum import IntEnum

from wmdp_engine.explain.shapes.phrases import at_most, sentence

LONGEST_HEADLINE = 200
MOST_ROWS = 14
LEVEL, LARGEST = "the level", "the largest amount"
WITHIN_ALLOWED = "no more than is allowed"

Rows = list[tuple[str, str]]


class Fit(IntEnum):
    EXACT = 0
    NEAR = 1
    """But for a stated deviation, or a few stated exceptions."""
    RANGES = 2


@dataclass(frozen=True)
class Rule:
    clause: str
    """An instruction that is true of the table, to within `error`."""
    fit: Fit = Fit.EXACT
    error: float = 0
    central_error: float = 0
    """The same at the cells' centres alone."""
    more: tuple[str, ...] = ()
    """Sentences to follow it, of which a headline takes the first that it has room for."""
    cases: Rows = field(default_factory=list)
    notes: tuple[str, ...] = ()
    legend: str = ""
    """What the clause means, for where the cases cannot spell it out."""
    family: str = ""
    """The instruction without its `figures`, which rules for several days or steps may share."""
    figures: dict[str, float] = field(default_factory=dict)
    limited: bool = False
    """Whether `allowed` cuts the amount short anywhere, which `family` leaves unsaid."""

    @property
    def text(self) -> str:
        return f"{self.clause}, to within {at_most(self.error)}" if self.error else self.clause

    @property
    def headline(self) -> str:
        first = sentence(self.text)
        longer = (f"{first} {second}" for second in self.more)
        return next((each for each in longer if len(each) <= LONGEST_HEADLINE), first)

    @property
    def deviation(self) -> tuple[str, ...]:
        """A note, where the cells' width is much of the error."""
        if self.central_error >= 0.8 * self.error:
            return ()
        close = self.central_error < 1e-6 * self.error
        gap = "agrees with" if close else f"is within {at_most(self.central_error)} of"
        return (
            f"The table holds one action over each cell. It {gap} the formula at the cells' "
            f"centres, and is within {at_most(self.error)} of it everywhere.",
        )
