"""What a test of the noise found, in the user's dates and units."""

from dataclasses import dataclass

import numpy as np

from wmdp_engine.choosing.bets import Aspect
from wmdp_engine.choosing.diagnostics import Contrast, Echo
from wmdp_engine.choosing.shifts import Shift
from wmdp_engine.choosing.subsets import RUN, Subset, subsets_after
from wmdp_engine.explain.examining import Examined, Finding
from wmdp_engine.explain.places import Places, amount, label, told_apart
from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.documents.models import Dynamics

QUARTILES = {0.25: "lower quartile", 0.5: "median", 0.75: "upper quartile"}


@dataclass(frozen=True)
class Findings:
    model: Dynamics
    examined: Examined
    data: Selection

    def of(self, found: Finding) -> str:
        if isinstance(found, Echo):
            return self._echo(found)
        if isinstance(found, Contrast):
            return self._contrast(found.subset, found.aspect)
        return self._shift(found)

    @property
    def _name(self) -> str:
        return f"'{self.examined.noise.name}'"

    @property
    def _allowing(self) -> str:
        givens = self.examined.givens
        return f", allowing for {' and '.join(map(repr, givens))}" if givens else ""

    def _echo(self, echo: Echo) -> str:
        earlier, strength = _rows_earlier(echo.lag), f"(correlation {echo.correlation:.2g})"
        if self.examined.noise.names:
            return f"{self._name} depends on its value {earlier}{self._allowing}"
        high = next(subsets_after(self.examined.series, echo.lag), None)
        if echo.aspect == "size" and high and high.rows.size:
            return f"{self._contrast(high, 'size')} {strength}"
        swing = "large" if echo.correlation > 0 else "small"
        return f"{self._name} tends to make a {swing} swing after a large one {earlier} {strength}"

    def _contrast(self, subset: Subset, aspect: Aspect) -> str:
        series, noise, where = self.examined.series, self.examined.noise, self._where(subset)
        inside = np.zeros(series.size, bool)
        inside[subset.rows] = True
        if noise.names:
            own, rest = (
                np.bincount(series.values[rows].astype(np.int64), minlength=len(noise.names))
                / rows.sum()
                for rows in (inside, ~inside)
            )
            most = int((own - rest).argmax())
            return (
                f"{where}, {self._name} was {label(noise, most)} {own[most]:.0%} of the time, "
                f"against {rest[most]:.0%} on the other rows"
            )
        values, verb = series.values - series.groups.mean(series.values), "averaged"
        if aspect == "size":
            values += series.values.mean()
        else:
            values, verb = np.abs(values), "strayed from its mean by"
        first, second = told_apart(values[inside].mean(), values[~inside].mean())
        return (
            f"{where}, {self._name} {verb} {first}, against {second} on the other rows"
            f"{self._allowing}"
        )

    def _shift(self, shift: Shift) -> str:
        where, size = self._where(shift.subset), abs(shift.amount)
        side = "above" if shift.amount >= 0 else "below"
        if size <= (self.examined.noise.drift or 0.0):
            return f"{where}, some quantiles of {self._name} lie too far {side} those of all rows"
        return (
            f"{where}, the {QUARTILES[shift.quartile]} of {self._name} lies {amount(size, 2)} "
            f"{side} that of all rows{self._allowing}"
        )

    def _where(self, subset: Subset) -> str:
        if subset.kind == "period":
            return Places(self.data).during(subset)
        if subset.kind == "state":
            state = next(each for each in self.model.state if each.name == subset.state)
            value = f"{subset.relation} {label(state, subset.value)}".lstrip()
            return f"where '{state.name}' was {value}"
        value = f"{subset.relation} {amount(subset.value)}"
        if subset.kind == "run":
            return f"after {RUN} rows that averaged {value}"
        return f"after a value of {value} {_rows_earlier(subset.lag)}"


def _rows_earlier(lag: int) -> str:
    return "in the row before" if lag == 1 else f"from {lag} rows before"
