"""Merge patches of a problem as it was stated. Each counts a further look, and holds no data."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from decimal import ROUND_FLOOR
from typing import Any

from pydantic import BaseModel

from wmdp_engine.choosing.shifts import two_digits
from wmdp_engine.explain.places import name_in_formula
from wmdp_engine.formats.text import number_text
from wmdp_engine.patches import Patch, merged
from wmdp_engine.trusted.conventions import (
    MAX_CONTINUOUS_STATES,
    MAX_EXPRESSION_LENGTH,
    MAX_VARIABLES,
)
from wmdp_engine.trusted.documents.models import Dynamics, Finite
from wmdp_engine.trusted.documents.parts import Data, NoiseVariable, StateVariable
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.models.dynamics.regression import Equation

MOST_LOOKS = 10**6
MOST_UNKNOWNS = 32


@dataclass(frozen=True)
class Lagged:
    """A state that holds the last value of another, and the term that puts it to use."""

    name: str
    follows: str
    derive: str
    unknown: str
    term: str


@dataclass(frozen=True)
class Mending:
    stated: Problem

    def patch(self, **model: Any) -> Patch:
        return {"model": model, "looks": min(self.stated.looks + 1, MOST_LOOKS)}

    @property
    def data(self) -> Data:
        model = self.stated.model
        assert not isinstance(model, Finite) and model.data is not None
        return model.data

    def noise(self, changes: Mapping[str, Patch], **model: Any) -> Patch:
        noise = [merged(_written(n), changes.get(n.name, {})) for n in self._model.noise]
        return self.patch(noise=noise, **model)

    def censored_at(self, noise: NoiseVariable, cap: float) -> Patch:
        flag, formula = self._unused(f"{noise.name}_capped"), self._column(noise.name)
        derive = {flag: f"{formula} >= {number_text(cap)}"}
        return self.noise({noise.name: {"censored": flag}}, data={"derive": derive})

    def keeping(self, condition: str) -> Patch | None:
        where = f"({self.data.where}) and {condition}" if self.data.where else condition
        return self.patch(data={"where": where}) if len(where) <= MAX_EXPRESSION_LENGTH else None

    def learned_law(self, noise: NoiseVariable) -> Patch | None:
        if not (noise.tail and noise.tail.subgaussian) and math.inf in map(abs, noise.span):
            return None
        return self.noise({noise.name: {"distribution": None, "radius": None}})

    def offset(self, equation: Equation) -> Patch | None:
        name, size = self._unused(f"{equation.state}_offset"), two_digits(2 * equation.noise_scale)
        unknown = {"name": name, "min": -size, "max": size}
        return self._with_term(equation.state, name_in_formula(name), unknown)

    def wider_unknowns(self, intervals: Mapping[str, tuple[float, float]]) -> Patch:
        """The fit was pulled towards the old range, so the new one goes twice as far beyond it."""
        unknowns = [_written(each) for each in self._model.unknowns]
        for each in (each for each in unknowns if each["name"] in intervals):
            low, high = intervals[each["name"]]
            if low < each["min"]:
                each["min"] = two_digits(2 * low - each["min"], ROUND_FLOOR)
            if high > each["max"]:
                each["max"] = two_digits(2 * high - each["max"])
        return self.patch(unknowns=unknowns)

    def lags_of(self, name: str) -> list[str]:
        """The states that hold its earlier values, the latest first."""
        keepers = {text.strip(" `"): state for state, text in self._model.next.items()}
        chain = [name]
        while (keeper := keepers.get(chain[-1])) and keeper not in chain:
            chain.append(keeper)
        return chain[1:]

    def next_lag(self, name: str) -> Lagged:
        chain = [name, *self.lags_of(name)]
        suffix = f"lag{len(chain)}"
        lagged, unknown = (
            self._unused(f"{name}_{suffix}"),
            self._unused(f"{name}_carry{len(chain)}"),
        )
        last, factor = name_in_formula(chain[-1]), name_in_formula(unknown)
        derive = f"lag({self._column(name)}, {len(chain)})"
        term = f"{factor} * ({last} - {name_in_formula(lagged)})"
        return Lagged(lagged, last, derive, unknown, term)

    def lagged(self, names: Collection[str]) -> Patch | None:
        """None where the state has no room, or something else lists the states."""
        model, problem = self._model, self.stated
        added = len(names)
        supplied = (each for each in (problem.policy, problem.baseline) if each)
        if (
            len(model.state) + added > MAX_VARIABLES
            or sum(state.continuous for state in model.state) + added > MAX_CONTINUOUS_STATES
            or len(model.unknowns) + added > MOST_UNKNOWNS
            or isinstance(model.model_error, list)
            or any(each.rule is None for each in supplied)
        ):
            return None
        states, unknowns = list(map(_written, model.state)), list(map(_written, model.unknowns))
        equations, derive = dict[str, str](), dict[str, str]()
        starts = [dict(start) for start in problem.start or ()]
        for state in (state for state in model.state if state.name in names):
            lag = self.next_lag(state.name)
            states.append(_copy_of(state, lag.name))
            unknowns.append({"name": lag.unknown, "min": -1, "max": 1})
            equations |= {state.name: f"{model.next[state.name]} + {lag.term}"}
            equations[lag.name], derive[lag.name] = lag.follows, lag.derive
            for start in (start for start in starts if state.name in start):
                start[lag.name] = start[state.name]
        patch = self.patch(state=states, unknowns=unknowns, next=equations, data={"derive": derive})
        return patch | ({"start": starts} if starts else {})

    @property
    def _model(self) -> Dynamics:
        assert isinstance(self.stated.model, Dynamics)
        return self.stated.model

    def _with_term(self, state: str, term: str, unknown: Patch) -> Patch | None:
        if len(self._model.unknowns) >= MOST_UNKNOWNS:
            return None
        unknowns = [*map(_written, self._model.unknowns), unknown]
        return self.patch(unknowns=unknowns, next={state: f"{self._model.next[state]} + {term}"})

    def _column(self, name: str) -> str:
        """In `derive`, a file's column would hide a derived name, so its formula is repeated."""
        formula = self.data.derive.get(name)
        return name_in_formula(name) if formula is None else f"({formula})"

    def _unused(self, name: str) -> str:
        while name in (*self._model.declared_names, *self.data.derive):
            name += "_"
        return name


def _written(part: BaseModel) -> Patch:
    """As a user would write it."""
    return dict(_plain(part.model_dump(mode="json", exclude_defaults=True)))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {field: _plain(each) for field, each in value.items()}
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return int(value) if whole else value


def _copy_of(state: StateVariable, name: str) -> Patch:
    """It takes only values that the original had, so it never leaves its range."""
    copy = _written(state) | {"name": name}
    return copy if state.outside == "wrap" else copy | {"outside": "saturate"}
