"""What every kind of model is made of: variables, data and expressions."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, model_validator
from pydantic_core import core_schema

from wmdp_engine.trusted.conventions import (
    LARGEST_NUMBER,
    LARGEST_WHOLE,
    MAX_EXPRESSION_LENGTH,
    MAX_VARIABLES,
)

Number = Annotated[float, Field(strict=True, ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]
NonNegative = Annotated[float, Field(strict=True, ge=0, le=LARGEST_NUMBER)]
Positive = Annotated[float, Field(strict=True, gt=0, le=LARGEST_NUMBER)]
Whole = Annotated[int, Field(strict=True, ge=-LARGEST_WHOLE, le=LARGEST_WHOLE)]
Flag = Annotated[bool, Field(strict=True)]
Text = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f`]+$")]
Label = Whole | Number | Text
Constants = dict[Name, Number | list[Number] | list[list[Number]]]
Formula = Annotated[
    str,
    GetPydanticSchema(
        # A YAML or JSON author writes a constant expression as a bare number.
        lambda *_: core_schema.str_schema(
            min_length=1, max_length=MAX_EXPRESSION_LENGTH, coerce_numbers_to_str=True
        )
    ),
]


class Strict(BaseModel):
    """Part of a request: unknown fields, NaN and infinity are refused."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, frozen=True, use_attribute_docstrings=True
    )

    def _given(self, *fields: str) -> list[str]:
        return [field for field in fields if getattr(self, field) is not None]

    def _exactly_one(self, *fields: str) -> None:
        if len(self._given(*fields)) != 1:
            raise ValueError(f"give exactly one of {' and '.join(f'`{f}`' for f in fields)}")

    def _at_most_one(self, *fields: str) -> None:
        if len(given := self._given(*fields)) > 1:
            raise ValueError(f"give only one of {' and '.join(f'`{f}`' for f in given)}")


class Data(Strict):
    """A table, and how to get the needed columns from it."""

    dataset: Text | Annotated[list[Text], Field(min_length=1, max_length=1000)] | None = None
    """The id of an uploaded data set, or several, joined in order."""
    columns: dict[Name, list[Label | Flag | None]] | None = None
    """The table itself, column by column."""
    file: str | None = None
    """A path. For the command line and the library only."""
    sheet: Text | None = None
    """The worksheet of a workbook. By default, the one that has the needed columns."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where a file does not show it, as in 1,200."""
    episode: Name | None = None
    """The column within which consecutive rows follow each other."""
    where: Formula | None = None
    """Keeps the rows on which this expression holds."""
    derive: dict[Name, Formula] = {}
    """Needed name → an expression of the table's columns."""
    repeats: Name | None = None
    """A column that says how many times each row was seen."""
    time: Name | None = None
    """The column of dates or times. Rows are put in its order, and not paired across a gap."""
    per: Literal["hour", "day", "week", "month"] | None = None
    """Sums the needed columns over each such period, with 0 for a period that has no row."""
    day_first: Flag | None = None
    """Whether 01/02/2024 is the first of February, where the file does not show it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self._exactly_one("dataset", "columns", "file")
        if self.per and not self.time:
            raise ValueError("`per` needs `time`, the column of dates or times")
        lengths = {name: len(column) for name, column in (self.columns or {}).items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns have different lengths, {lengths}; make them equal")
        return self

    @property
    def dataset_ids(self) -> list[str]:
        return [self.dataset] if isinstance(self.dataset, str) else list(self.dataset or [])


class Variable(Strict):
    """A quantity that takes listed `values`, or those from `min` to `max`."""

    name: Name
    values: Annotated[list[Label], Field(min_length=1)] | None = None
    min: Number | None = None
    max: Number | None = None
    integer: Flag = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        ends = [end for end in (self.min, self.max) if end is not None]
        if self.values is not None:
            if ends:
                raise ValueError(f"'{self.name}' has `values` and a range; keep one")
            if len({isinstance(value, str) for value in self.values}) > 1:
                raise ValueError(f"'{self.name}' mixes numbers and names; use one sort")
            if len(set(self.values)) < len(self.values):
                raise ValueError(f"'{self.name}' lists a value twice; list each once")
        elif len(ends) < 2 and not self._may_be_unbounded():
            raise ValueError(f"'{self.name}' needs `values`, or both `min` and `max`")
        elif len(ends) == 2 and (ends[0] > ends[1] or (ends[0] == ends[1] and not self.integer)):
            raise ValueError(f"'{self.name}' needs a `min` below its `max`")
        elif self.integer and any(end % 1 or abs(end) > LARGEST_WHOLE for end in ends):
            raise ValueError(f"'{self.name}' is an integer, so give a whole `min` and `max`")
        return self

    def _may_be_unbounded(self) -> bool:
        return False

    @property
    def names(self) -> tuple[str, ...] | None:
        """The values of a named variable. Expressions and columns hold their positions."""
        named = tuple(value for value in self.values or () if isinstance(value, str))
        return named or None

    @property
    def continuous(self) -> bool:
        return self.values is None and not self.integer

    @property
    def span(self) -> tuple[float, float]:
        """The least and greatest value, or position for a named variable."""
        if self.names:
            return 0.0, len(self.names) - 1.0
        if self.values:
            numbers = [float(value) for value in self.values]
            return min(numbers), max(numbers)
        low = float("-inf") if self.min is None else self.min
        return low, float("inf") if self.max is None else self.max

    @property
    def count(self) -> float:
        """How many values it takes, which may be infinite."""
        if self.values:
            return len(self.values)
        return self.span[1] - self.span[0] + 1 if self.integer else float("inf")


class StateVariable(Variable):
    cells: Annotated[int, Field(strict=True, ge=1, le=10**7)] | None = None
    """For a continuous state: how many equal cells. By default the engine chooses."""
    weight: Annotated[float, Field(strict=True, ge=1e-30, le=1e30)] = 1.0
    """Its weight in the ℓ1 metric."""
    outside: Literal["saturate", "wrap", "stop"] | None = None
    """What a next value beyond the range does. Left out, it saturates, with a warning;
    under `probability` it stops, which counts as `avoid`."""

    @model_validator(mode="after")
    def _cells_are_continuous(self) -> Self:
        if self.cells is not None and not self.continuous:
            raise ValueError(f"'{self.name}' is discrete, so remove its `cells`")
        if self.outside == "wrap" and not self.continuous:
            raise ValueError(f"'{self.name}' is discrete, so wrap it with mod() in `next`")
        return self


class ActionVariable(Variable):
    points: Annotated[int, Field(strict=True, ge=2, le=10**6)] | None = None
    """Lists this many evenly spaced values. Without it, a continuous action takes any value."""

    @model_validator(mode="after")
    def _points_are_continuous(self) -> Self:
        if not self.continuous and self.points is not None:
            raise ValueError(f"action '{self.name}' is discrete, so remove its `points`")
        return self

    @property
    def ranged(self) -> bool:
        return self.continuous and self.points is None

    @property
    def count(self) -> float:
        return self.points or super().count


class Tail(Strict):
    """E exp(λw) ≤ exp(λ²·subgaussian²/2), or E|w|^moment ≤ bound."""

    subgaussian: Positive | None = None
    moment: Annotated[float, Field(strict=True, gt=1, le=100)] | None = None
    bound: Positive | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self._given("subgaussian", "moment", "bound") not in (
            ["subgaussian"],
            ["moment", "bound"],
        ):
            raise ValueError("give `subgaussian`, or both `moment` and `bound`")
        return self


class Distribution(BaseModel):
    """A law by its name in scipy.stats, with that law's parameters beside it."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, frozen=True)
    __pydantic_extra__: dict[str, Number]

    name: Name

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class NoiseVariable(Variable):
    tail: Tail | None = None
    given: Name | Annotated[list[Name], Field(min_length=1, max_length=MAX_VARIABLES)] | None = None
    """A discrete state variable on whose current value the law depends, or several."""
    drift: NonNegative | None = None
    """At every future step, each quantile of the law is within this of the data's average law."""
    censored: Name | None = None
    """A column or derived name that is 1 where the true value is at least the recorded one."""
    distribution: Distribution | None = None
    """A known law, in place of data."""
    radius: NonNegative | None = None
    """The true law is within this Wasserstein distance of `distribution`."""

    def _may_be_unbounded(self) -> bool:
        return True

    @property
    def givens(self) -> tuple[str, ...]:
        return (self.given,) if isinstance(self.given, str) else tuple(self.given or ())

    @property
    def whole(self) -> bool:
        """Whether it takes whole numbers alone. A drift then moves the quantiles of w + U(0, 1)."""
        if self.values is None:
            return self.integer
        return not self.names and all(float(value).is_integer() for value in self.values)

    @model_validator(mode="after")
    def _known_law_fits(self) -> Self:
        if self.radius is not None and self.distribution is None:
            raise ValueError(f"'{self.name}' has a `radius`, which needs a `distribution`")
        if self.distribution is not None and (self.given or self.values):
            raise ValueError(
                f"'{self.name}' has a `distribution`, so remove its `given` and `values`; "
                "put what varies into the expressions"
            )
        for field in self._given("drift", "censored"):
            if self.distribution is not None:
                raise ValueError(
                    f"'{self.name}' has a `distribution`, and `{field}` speaks of data; remove one"
                )
            if self.names:
                raise ValueError(
                    f"the named values of '{self.name}' have no order, so remove its `{field}`"
                )
        if len(set(self.givens)) < len(self.givens):
            raise ValueError(f"`given` of '{self.name}' lists a variable twice; list each once")
        return self
