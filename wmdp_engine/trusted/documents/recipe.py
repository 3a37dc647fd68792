"""Every choice that goes into an abstraction, so that it can be rebuilt with none.

The choices that place a confidence interval (`ranks`, `levels`, `bins`, `any_time`, `calendar`,
`ridge`, `shares`, and the resolution's `few_values` and `tail_reach`) must not depend on the data's
values. No check can see that, so it rests on the signature. The rest may be chosen in any way.
"""

import math
from typing import Annotated

from pydantic import Field

from wmdp_engine.trusted.documents.parts import (
    Flag,
    Name,
    NonNegative,
    Number,
    Positive,
    Strict,
    Whole,
)
from wmdp_engine.trusted.errors import ProblemError

Count = Annotated[int, Field(strict=True, ge=1, le=2**30)]
Levels = Annotated[list[Annotated[NonNegative, Field(le=1)]], Field(min_length=2, max_length=10**4)]
Ladder = Annotated[list[Positive], Field(max_length=100)]


class Resolution(Strict):
    """How much work goes into tightness. Any values give a sound abstraction."""

    few_values: Count
    """Integer noise with at most this many values has a threshold at each."""
    tail_reach: Positive
    """Fixed bins of unbounded noise cover this many of its `tail`'s scales."""
    mean_cuts: Count
    """Where a known law's mean has no closed form, it is bounded on this many bins."""
    boxes: Count
    """Past this many boxes of next cells, their sides are rounded up."""
    difference_boxes: Count
    slope_boxes: Count
    """A Lipschitz constant is proved on this many boxes, by differences and by derivatives."""
    slope_pieces: Count
    """A continuous variable is cut into this many pieces for that."""
    coupled_outcomes: Count
    """There is no `paired` bound past this many pairs × bins."""
    coupled_successors: Count
    """A step that can lead to more couples than this falls back on the bracket."""
    joint_entries: Count
    """Up to this many transitions × states, a ball acts on cost and value together."""
    closed_form_comparisons: Count
    planned_comparisons: Count
    """A finite kernel's constant is ∞ past this many distances, of each sort, between rows."""
    ball_slopes: Ladder
    binned_ball_slopes: Ladder
    """The λ that a ball tries, on states and on bins of noise, as shares of the steepest slope."""


class PlantRecipe(Strict):
    """For equations that are bounded through their post-decision values."""

    posts: dict[str, list[Number]] = {}
    """The inner cell edges of each continuous post-decision value, by its number."""
    relaxed: Flag = False
    """Whether listed numeric actions are also compared with their whole range."""
    mean_steps: Count = 1
    """A known law's mean in each bin is bounded on this many steps."""
    formulas: Flag = False
    """Whether the nominal model is built, for `measured` and `regular`."""
    jumps_inside: Flag = False
    """Whether a jump of the cost is bounded in the same expectation as the values at the nodes."""
    points: dict[str, Count] = {}
    segments: dict[str, Count] = {}
    """On plain cells, for each range of actions: how many even points the policy may take, and
    into how many equal segments the range is cut for the optimum."""


class Pricing(Strict):
    """All that may differ between a problem and the same one with another cost.

    Nothing here places a confidence interval, so both rest on one event.
    """

    multipliers: dict[Name, NonNegative] = {}
    """λ, for measures that have a limit."""
    plant: PlantRecipe | None = None


class Recipe(Strict):
    resolution: Resolution
    plant: PlantRecipe | None = None
    atoms: Count = 1
    """At most how many points stand for each continuous noise in the nominal model."""
    edges: dict[str, list[Number]] = {}
    """The cell edges of each continuous state variable. One listed twice is the lower cell's."""
    ranks: dict[str, list[Whole]] = {}
    """For noise with a band of order statistics: which, counted from 1."""
    levels: dict[str, Levels] = {}
    """For noise with a band for each class, or a drift: the levels at which it is pinned."""
    bins: dict[str, Annotated[int, Field(ge=1, le=10**5)]] = {}
    """For noise on fixed bins: how many."""
    top_bins: dict[str, Annotated[int, Field(ge=1, le=1000)]] = {}
    """For censored noise: into how many pieces its band's last bin is cut."""
    any_time: Flag = False
    """Whether earlier noise may have decided which rows were kept, so that no n is fixed."""
    calendar: list[Name] = []
    """The `given` variables whose sequence is fixed in advance."""
    cuts: dict[str, list[Number]] = {}
    """For noise with a known law: where its distribution function is read."""
    ridge: dict[str, Positive] = {}
    """λ, for each equation with unknowns."""
    shares: dict[str, Positive] = {}
    """The probability of error that each statistical statement spends."""
    imposed: Flag = False
    """The exported policy was chosen for the limits, and is checked as a supplied one."""


class Budget:
    """Hands out each share of α once, so that all statements hold but with probability α."""

    def __init__(self, recipe: Recipe, alpha: float) -> None:
        if (total := math.fsum(recipe.shares.values())) > alpha:
            raise ProblemError(
                f"the recipe spends α = {total:.6g}, but the confidence allows {alpha:.6g}"
            )
        self._unspent = dict(recipe.shares)

    def spend(self, statement: str) -> float:
        if statement not in self._unspent:
            raise ProblemError(f"the recipe has no share of α left for {statement}")
        return self._unspent.pop(statement)
