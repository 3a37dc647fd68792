"""What to do about a doubt of the noise's order, time or state, and the patch that does it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmdp_engine.choosing.diagnostics import Contrast, Echo, find_period
from wmdp_engine.choosing.subsets import MOST_LEVELS, State, Subset
from wmdp_engine.explain.examining import Examined, Finding
from wmdp_engine.explain.mending import Mending
from wmdp_engine.explain.places import Places, name_in_formula
from wmdp_engine.formats.selection import Selection
from wmdp_engine.patches import Patch
from wmdp_engine.trusted.arrays import Indices
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.expressions.syntax import LOOKING_BACK
from wmdp_engine.trusted.models.dynamics.influence import reached_from

FEWEST_IN_A_CLASS = 20
CYCLES = {7: "the weekday", 12: "the month", 24: "the hour", 168: "the weekday and the hour"}


def lasting_from(period: Subset, count: int, steady: Callable[[Indices], bool]) -> int | None:
    """The row since which, for at least half of the data, nothing has changed again."""
    first, end = period.ends
    return end if first == 0 and 2 * end <= count and steady(np.arange(end, count)) else None


def changed_plant(data: Selection, start: int | None, mending: Mending) -> tuple[str, Patch | None]:
    if start is None:
        return (
            "What changed may come back, or go on changing. Add it to the state, such as a mode "
            "or a season; leave rows out only if you know that their cause is gone.",
            None,
        )
    condition = Places(data).where_since(start)
    return _keep_later(data, start), mending.keeping(condition) if condition else None


def _keep_later(data: Selection, start: int) -> str:
    places = Places(data)
    how = f", with {condition} in `where`" if (condition := places.where_since(start)) else ""
    return f"If you know that this change will last, keep only the data {places.since(start)}{how}."


@dataclass(frozen=True)
class _Answer:
    givens: tuple[str, ...] = ()
    """The states to add to `given`."""
    drift: float | None = None


@dataclass(frozen=True)
class Remedies:
    model: Dynamics
    data: Selection
    examined: list[Examined]
    mending: Mending

    @cached_property
    def patch(self) -> Patch | None:
        """One for all these doubts, as a patch replaces the whole list of the noise."""
        changes: dict[str, Patch] = {}
        for each in self._doubted:
            answer, change = self._answers[each.noise.name], dict[str, object]()
            if answer.givens:
                givens = [*each.noise.givens, *answer.givens]
                change["given"] = givens if len(givens) > 1 else givens[0]
            if answer.drift is not None:
                change["drift"] = answer.drift
            changes |= {each.noise.name: change} if change else {}
        if changes:
            return self.mending.noise(changes)
        if lagging := [state for each in self._doubted if (state := self._lagging(each))]:
            # Each further lag multiplies the grid, so only the first is added unasked.
            first = [state for state in lagging if not self.mending.lags_of(state)]
            return self.mending.lagged(first) if first else None
        starts = [start for each in self._doubted if (start := self._lasting(each))]
        return changed_plant(self.data, max(starts, default=None), self.mending)[1]

    def of(self, examined: Examined, found: Finding) -> str:
        if state := self._lagging(examined):
            return self._lag(state)
        answer, name = self._answers[examined.noise.name], examined.noise.name
        steps = []
        if answer.givens:
            steps.append(f"`given` {' and '.join(map(repr, answer.givens))}")
        if answer.drift is not None:
            steps.append(f"with a `drift` of {answer.drift:g}")
        advice = [f"Declare '{name}' {', '.join(steps)}."] if steps else []
        if answer.drift is not None:
            advice.append("That covers the shifts in these data; the future may hold larger ones.")
        if answer.drift is not None or not answer.givens:
            advice += self._modelling(examined, found)
        return " ".join(advice)

    @property
    def _doubted(self) -> list[Examined]:
        return [each for each in self.examined if each.found]

    @cached_property
    def _answers(self) -> dict[str, _Answer]:
        return {each.noise.name: self._answer(each) for each in self._doubted}

    @cached_property
    def _moved(self) -> set[str]:
        return reached_from(self.model, [action.name for action in self.model.action])

    def _answer(self, examined: Examined) -> _Answer:
        now = examined
        while now.found and (tried := [now.also_given(s) for s in self._conditions(now)]):
            # A state that an action moves may only mirror earlier noise, so it must explain all.
            useful = [e for e in tried if not e.found or e.givens[-1] not in self._moved]
            if not useful:
                break
            now = min(useful, key=lambda each: len(each.found))
        givens, model = now.givens[len(examined.givens) :], self.model
        joint = len(model.noise) > 1 and not model.independent_noise
        # No drift lets the noise depend on what an action moves.
        acted_on = set(now.found) == {"state"} and self._moved.issuperset(now.linked)
        if not now.found or acted_on or joint or model.unknowns or now.noise.names:
            return _Answer(givens)
        return _Answer(givens, now.shifts.proposal(now.noise.drift or 0.0))

    def _conditions(self, examined: Examined) -> Iterator[State]:
        """The states that the noise depends on, and could be `given`."""
        hidden = reached_from(self.model, [n.name for n in self.model.noise if n.censored])
        classes = examined.series.groups.sizes.size
        for state in examined.states if examined.residuals is None else ():
            count = len(state.levels)
            if (
                state.name in examined.linked
                and state.name not in hidden
                and 0 < count <= MOST_LEVELS
                and FEWEST_IN_A_CLASS * classes * count <= examined.series.size
                and np.isin(state.values, state.levels).all()
            ):
                yield state

    def _lagging(self, examined: Examined) -> str | None:
        """The fitted state whose residuals follow each other."""
        echo = examined.found.get("order")
        if examined.residuals and isinstance(echo, Echo) and echo.aspect == "size":
            equation = examined.residuals.fit.equation
            return equation.state if equation.unknowns else None
        return None

    def _lag(self, state: str) -> str:
        lag = self.mending.next_lag(state)
        opening = f"The plant remembers more than '{state}'."
        if kept := self.mending.lags_of(state):
            opening = (
                f"The plant remembers more than '{state}' and '{kept[-1]}'. Look for a delayed "
                "input, or sample less often; or else go one step further back."
            )
        return (
            f"{opening} Add a state '{lag.name}' with the range of '{state}', \"{lag.follows}\" as "
            f'its `next`, and "{lag.derive}" as its `derive`. Then add {lag.term} to the next '
            f"'{state}', with an unknown '{lag.unknown}' from -1 to 1."
        )

    def _lasting(self, examined: Examined) -> int | None:
        found, series = examined.found.get("time"), examined.series
        if not isinstance(found, Contrast):
            return None
        return lasting_from(
            found.subset, series.size, lambda rows: not find_period(series.at(rows), examined.level)
        )

    def _modelling(self, examined: Examined, found: Finding) -> Iterator[str]:
        """What would explain the finding, which is tighter than allowing for it."""
        noise = examined.noise
        if isinstance(found, Echo) and found.aspect == "spread" and not noise.names:
            yield f"Scaling '{noise.name}' by a state that holds its recent swings may explain it."
        elif isinstance(found, Echo) or found.subset.kind in ("after", "run"):
            yield self._carry_over(
                examined, found.lag if isinstance(found, Echo) else found.subset.lag
            )
        elif state := found.subset.state:
            if state in self._moved:
                yield f"If the column of '{state}' was read after the noise, take its `lag`."
            if noise.names:
                yield f"A discrete state that sorts '{state}' into a few classes can be `given`."
            elif isinstance(found, Contrast) and found.aspect == "spread":
                yield f"Scaling '{noise.name}' by a function of '{state}' would explain this."
            else:
                yield f"A term in '{state}' that takes this out of '{noise.name}' would explain it."
        elif start := self._lasting(examined):
            yield _keep_later(self.data, start)
        else:
            yield (
                "Keep those rows, as such a stretch may come again, or go on. A state that tells "
                "it apart, such as a season or a recent mean, would explain it."
            )

    def _carry_over(self, examined: Examined, lag: int) -> str:
        name, derived = examined.noise.name, " ".join(self.mending.data.derive.values())
        if lag in CYCLES and not examined.givens and not examined.residuals:
            return (
                f"A cycle of {lag} rows may be {CYCLES[lag]}: the noise can be `given` a discrete "
                "state that counts through it."
            )
        if any(f"{call}(" in derived for call in LOOKING_BACK):
            recent = f"the value {lag} rows back" if lag > 1 else "the latest values"
            return f"More weight on {recent}, in what `derive` takes from the past, may explain it."
        state = f"A state that holds lag({name_in_formula(name)}, {max(lag, 1)}) may explain it"
        if examined.noise.continuous or examined.noise.count > MOST_LEVELS:
            return f"{state}: write '{name}' as a term in that state, and a new noise for the rest."
        return f"{state}, if '{name}' is `given` that state."
