"""Figures from a problem's own data, such as its largest forecast, for `let`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import Field, ValidationError, model_validator

from wmdp_engine.formats.selection import Need, select
from wmdp_engine.formats.sources import LocalSources
from wmdp_engine.parsing import explain
from wmdp_engine.refusals import worded
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.documents.parts import Data, Formula, Strict
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import parse

Part = TypeVar("Part", bound=Strict)

_KINDS = ("min", "max", "mean", "of", "last")


class Figure(Strict):
    """Each field but `quantile` is an expression of the columns and the derived names."""

    min: Formula | None = None
    max: Formula | None = None
    mean: Formula | None = None
    quantile: Annotated[float, Field(ge=0, le=1)] | None = None
    of: Formula | None = None
    last: Formula | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.quantile is None) != (self.of is None):
            raise ValueError("write a quantile as {quantile: 0.75, of: sold}")
        self._exactly_one(*_KINDS)
        return self

    @property
    def expression(self) -> str:
        return str(getattr(self, self._given(*_KINDS)[0]))

    def over(self, values: Vector) -> float:
        if self.quantile is not None:
            return float(np.quantile(values, self.quantile, method="inverted_cdf"))
        if self.last:
            return float(values[-1])
        return float(values.min() if self.min else values.max() if self.max else values.mean())


def data_of(problem: Mapping[str, Any]) -> Data:
    """A problem's `model.data`, whatever state its other parts are in."""
    model = problem.get("model")
    if not isinstance(model, Mapping) or model.get("data") is None:
        raise ProblemError("model.data is missing; name the file there")
    return _parsed(Data, model["data"], "model.data")


def figures_of(
    written: Mapping[str, Any], problem: Mapping[str, Any], folder: Path
) -> dict[str, float]:
    figures = {name: _parsed(Figure, each, f"let.{name}") for name, each in written.items()}
    data = data_of(problem)
    wanted = {f"let.{name}": figure.expression for name, figure in figures.items()}
    data = data.model_copy(update={"derive": _with_what_they_read(wanted, data)})
    needs = [Need(name) for name in wanted]
    constants = problem["model"].get("constants")
    columns = select(data, needs, LocalSources(folder), "model.data", constants).columns
    return {name: _tidy(figure.over(columns[f"let.{name}"])) for name, figure in figures.items()}


def _with_what_they_read(wanted: Mapping[str, str], data: Data) -> dict[str, str]:
    derive, unread = dict(wanted), [*wanted.items(), ("model.data.where", data.where or "1")]
    while unread:
        place, text = unread.pop()
        with worded():
            names = parse(text, place).names & data.derive.keys() - derive.keys()
        derive |= {name: data.derive[name] for name in sorted(names)}
        unread += [(f"model.data.derive.{name}", derive[name]) for name in names]
    return derive


def _tidy(number: float) -> float:
    """A whole number as an int, which is what a count such as `cells` needs."""
    return int(number) if number.is_integer() else number


def _parsed(shape: type[Part], written: Any, place: str) -> Part:
    try:
        return shape.model_validate(written)
    except ValidationError as error:
        fault = explain(error.errors(include_url=False), written)
        whole = fault.startswith("problem: ")
        raise ProblemError(
            place + (fault.removeprefix("problem") if whole else f".{fault}")
        ) from None
