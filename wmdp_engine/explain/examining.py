"""Running the tests that suit one noise variable, and telling their findings apart."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from wmdp_engine.choosing import diagnostics
from wmdp_engine.choosing.bets import Series, classes_of
from wmdp_engine.choosing.diagnostics import Contrast, Echo
from wmdp_engine.choosing.residuals import Residuals
from wmdp_engine.choosing.shifts import Shift, Shifts
from wmdp_engine.choosing.subsets import State
from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.documents.models import Dynamics
from wmdp_engine.trusted.documents.parts import NoiseVariable
from wmdp_engine.trusted.noise.whole import noise_groups

Kind = Literal["order", "time", "state"]
Finding = Echo | Contrast | Shift

KINDS: dict[str, Kind] = {"after": "order", "run": "order", "period": "time", "state": "state"}


@dataclass(frozen=True)
class Examined:
    noise: NoiseVariable
    givens: tuple[str, ...]
    """Its own, and those of the variables with which it is learned."""
    series: Series
    states: list[State]
    """Those that the data hold, and that it is not `given`."""
    level: float
    residuals: Residuals | None
    found: dict[Kind, Finding] = field(default_factory=dict)
    linked: list[str] = field(default_factory=list)
    """Every state on which its law was found to depend."""
    asides: dict[Kind, str] = field(default_factory=dict)
    """Why a test's alarm is put down to another finding."""

    @cached_property
    def shifts(self) -> Shifts:
        return Shifts(self.series, self.states, self.level)

    def also_given(self, state: State) -> Self:
        others = [each for each in self.states if each is not state]
        series, givens = self.series.split_by(state.values), (*self.givens, state.name)
        return replace(self, givens=givens, series=series, states=others).run()

    def run(self) -> Self:
        fresh = replace(self, found={}, linked=[], asides={})
        if self.noise.drift is None and self.series.censored is None:
            fresh._bet()
        else:
            fresh._compare()
        return fresh

    def _compare(self) -> None:
        for shift in self.shifts.beyond(self.noise.drift or 0.0):
            self.found.setdefault(KINDS[shift.subset.kind], shift)
            if shift.subset.state and shift.subset.state not in self.linked:
                self.linked.append(shift.subset.state)

    def _bet(self) -> None:
        series, level = self.series, self.level / (2 + bool(self.states))
        echo = diagnostics.find_echo(series, level)
        if period := diagnostics.find_period(series, level):
            period = diagnostics.sharpened(series, period)
        # A shift of level makes neighbours alike, and persistence makes stretches differ.
        if echo and period:
            inside = np.zeros(series.size)
            inside[period.subset.rows] = 1
            if diagnostics.find_echo(series.split_by(inside), level) is None:
                echo = None
                self.asides["order"] = "Neighbours are alike, but the change of law explains that."
            elif not diagnostics.outlasts_echoes(series, period, level):
                period = None
                self.asides["time"] = "Some stretches differ, but persistence explains that."
        if echo:
            self.found["order"] = echo
        if period:
            self.found["time"] = period
        for state in self.states:
            if link := diagnostics.find_link(series, state, level / len(self.states)):
                self.found.setdefault("state", link)
                self.linked.append(state.name)


def examine(
    model: Dynamics,
    noise: NoiseVariable,
    data: Selection,
    residuals: Residuals | None,
    level: float,
) -> Examined:
    group = next(group for group in noise_groups(model) if noise in group)
    givens = tuple(dict.fromkeys(name for each in group for name in each.givens))
    flags = data.columns[noise.censored] != 0 if noise.censored else None
    series = Series(
        residuals.values if residuals else data.columns[noise.name],
        classes_of([data.columns[name] for name in givens]) if givens else None,
        data.episodes,
        flags if flags is not None and flags.any() else None,
        noise.whole and not residuals,
        residuals is not None,
    )
    held = {**data.seen, **data.columns}
    states = [
        State.of(state, held[state.name])
        for state in model.state
        if state.name in held and state.name not in givens and np.isfinite(held[state.name]).any()
    ]
    return Examined(noise, givens, series, states, level, residuals).run()
