"""Figures from a problem's own data, such as its largest forecast, for `let`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import Field, ValidationError, model_validator

from wmdp_engine.formats.cells import Cells
from wmdp_engine.formats.coming import coming_values
from wmdp_engine.formats.holdout import check_backtest, held_rows
from wmdp_engine.formats.needs import Need
from wmdp_engine.formats.query import Query
from wmdp_engine.formats.rows import Reading
from wmdp_engine.formats.sources import read_file
from wmdp_engine.formats.tables import read_table
from wmdp_engine.parsing import explain
from wmdp_engine.refusals import worded
from wmdp_engine.trusted.arrays import Mask, Vector
from wmdp_engine.trusted.documents.parts import Constants, Data, Formula, Strict
from wmdp_engine.trusted.documents.request import Backtest
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import parse

Part = TypeVar("Part", bound=Strict)

_KINDS = ("min", "max", "mean", "of", "last", "next")


class Figure(Strict):
    """Each field but `quantile` is an expression of the columns and the derived names."""

    min: Formula | None = None
    max: Formula | None = None
    mean: Formula | None = None
    quantile: Annotated[float, Field(ge=0, le=1)] | None = None
    of: Formula | None = None
    last: Formula | None = None
    next: Formula | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.quantile is None) != (self.of is None):
            raise ValueError("write a quantile as {quantile: 0.75, of: sold}")
        self._exactly_one(*_KINDS)
        return self

    @property
    def expression(self) -> str:
        return str(getattr(self, self._given(*_KINDS)[0]))

    def over(self, values: Vector, earlier: Mask) -> float:
        """A range must hold every row. What may shape a baseline sees none of the backtest."""
        if self.quantile is not None:
            return float(np.quantile(values[earlier], self.quantile, method="inverted_cdf"))
        if self.mean:
            return float(values[earlier].mean())
        return float(values.min() if self.min else values.max() if self.max else values[-1])


class _Constants(Strict):
    constants: Constants


def data_of(problem: Mapping[str, Any]) -> Data:
    """A problem's `model.data`, whatever state its other parts are in."""
    model = problem.get("model")
    if not isinstance(model, Mapping) or model.get("data") is None:
        raise ProblemError("model.data is missing; name the file there")
    return _parsed(Data, model["data"], "model.data")


def figures_of(
    written: Mapping[str, Any], problem: Mapping[str, Any], folder: Path
) -> dict[str, float | str]:
    """The problem's other parts need not be valid yet."""
    figures = {
        f"let.{name}": _parsed(Figure, each, f"let.{name}") for name, each in written.items()
    }
    query = _query(problem, figures)
    cells = _cells(query, folder)
    reading = Reading(query, cells, {})
    rows = reading.select(None)
    if not rows.size:
        raise ProblemError(f"{cells.place}: no rows are left; check `where`, or add data")
    earlier = np.ones(rows.size, dtype=bool)
    if problem.get("backtest") is not None:
        backtest = _parsed(Backtest, problem["backtest"], "backtest")
        check_backtest(backtest, query.data, "model.data")
        earlier = ~held_rows(backtest, rows.size, rows.times if query.data.time else None)
    found: dict[str, float | str] = {
        name: each.over(rows.columns[name], earlier)
        for name, each in figures.items()
        if not each.next
    }
    if coming := [name for name, figure in figures.items() if figure.next]:
        found.update(zip(coming, coming_values(query, cells, reading, coming), strict=True))
    return {name: _tidy(found[f"let.{name}"]) for name in written}


def variables_of(problem: Mapping[str, Any], field: str) -> dict[str, Mapping[str, Any]]:
    """A model's states, actions or noise as they are written, by name."""
    written = problem["model"].get(field)
    listed = written if isinstance(written, list) else []
    return {str(each.get("name")): each for each in listed if isinstance(each, Mapping)}


def _query(problem: Mapping[str, Any], figures: Mapping[str, Figure]) -> Query:
    """With the model's noise, from which `per` tells what to sum."""
    data, noise = data_of(problem), variables_of(problem, "noise")
    if data.repeats:
        raise ProblemError("let: a figure needs a row for each sample; remove `repeats`")
    constants = _parsed(_Constants, {"constants": problem["model"].get("constants", {})}, "model")
    known = [*variables_of(problem, "state"), *variables_of(problem, "action")]
    needs = [Need(name, figure=True) for name, figure in figures.items() if not figure.next]
    needs += [Need(name, optional=True) for name, each in noise.items() if "values" not in each]
    flags = (each.get("censored") for each in noise.values())
    needs += [Need(flag, flag=True) for flag in flags if isinstance(flag, str)]
    query = Query.of(data, [], "model.data", constants=constants.constants, known=known)
    with worded():
        derive = query.derive | {
            name: parse(each.expression, name) for name, each in figures.items()
        }
    return replace(query, needs={need.name: need for need in needs}, derive=derive)


def _cells(query: Query, folder: Path) -> Cells:
    data, request = query.data, replace(query.request(), sheet=query.data.sheet)
    if data.file is None:
        raise ProblemError("let: a figure is found on this machine; name the data with `file`")
    content, place = read_file(folder / data.file), f"model.data ({data.file})"
    try:
        return Cells(read_table(content, request), place, request.names, data.decimal)
    except ProblemError as error:
        raise type(error)(f"{place}: {error.detail}") from None


def _tidy(number: float | str) -> float | str:
    """Without a sum's rounding error. A count such as `cells` needs an int."""
    if isinstance(number, str):
        return number
    return int(number) if number.is_integer() else float(f"{number:.12g}")


def _parsed(shape: type[Part], written: Any, place: str) -> Part:
    try:
        return shape.model_validate(written)
    except ValidationError as error:
        fault = explain(error.errors(include_url=False), written)
        whole = fault.startswith("problem: ")
        raise ProblemError(
            place + (fault.removeprefix("problem") if whole else f".{fault}")
        ) from None
