"""What is said of one action variable."""

from dataclasses import dataclass, field
from enum import IntEnum

from wmdp_engine.explain.shapes.phrases import at_most, sentence

LONGEST_HEADLINE = 200
MOST_ROWS = 14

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
    more: tuple[str, ...] = ()
    """Sentences to follow it, of which a headline takes the first that it has room for."""
    cases: Rows = field(default_factory=list)
    notes: tuple[str, ...] = ()
    family: str = ""
    """The instruction without its `figures`, which rules for several days or steps may share."""
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return f"{self.clause}, to within {at_most(self.error)}" if self.error else self.clause

    @property
    def headline(self) -> str:
        first = sentence(self.text)
        longer = (f"{first} {second}" for second in self.more)
        return next((each for each in longer if len(each) <= LONGEST_HEADLINE), first)


def deviation_note(error: float, at_centres: float) -> tuple[str, ...]:
    if not error:
        return ()
    note = f"The table differs from this by at most {at_most(error)}"
    if at_centres > 0.8 * error:
        return (f"{note}.",)
    centres = f"by at most {at_most(at_centres)}" if at_centres > 1e-6 * error else "not at all"
    return (f"{note}, as it holds one action over each cell; at their centres, {centres}.",)
