"""What a problem optimises, and what else it measures."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wmdp_engine.trusted import criteria
from wmdp_engine.trusted.conventions import LARGEST_DISCOUNT, MOST_STEPS
from wmdp_engine.trusted.documents.models import LoggedCost
from wmdp_engine.trusted.documents.parts import Flag, Formula, Label, NonNegative, Number, Strict

StateSet = Formula | list[Label]

_FIELDS = {
    "discounted": {"discount"},
    "horizon": {"steps", "discount"},
    "probability": {"steps", "reach", "avoid", "minimize"},
}


class Criterion(Strict):
    type: Literal["discounted", "average", "total", "horizon", "probability"]
    discount: Annotated[float, Field(strict=True)] | None = None
    steps: Annotated[int, Field(strict=True, ge=1, le=MOST_STEPS)] | None = None
    """How many decisions there are. A `probability` without it has no limit."""
    reach: StateSet | None = None
    """An expression of the state or, in a finite model, a list of states."""
    avoid: StateSet | None = None
    """Likewise. It wins where both hold."""
    minimize: Flag | None = None
    """Whether to make the probability least. By default it is made greatest."""

    @model_validator(mode="after")
    def _fields_fit(self) -> Self:
        for field in self._given("discount", "steps", "reach", "avoid", "minimize"):
            if field not in _FIELDS.get(self.type, ()):
                raise ValueError(f"the {self.type} criterion takes no `{field}`; remove it")
        if self.type == "discounted" and (
            self.discount is None or not 0 <= self.discount <= LARGEST_DISCOUNT
        ):
            raise ValueError(
                "`discount` must be at least 0 and below 1; for no discounting use the "
                "'average', the 'total' or the 'horizon' criterion"
            )
        if self.type == "horizon" and self.steps is None:
            raise ValueError("a horizon needs `steps`, the number of decisions")
        if self.discount is not None and not 0 <= self.discount <= 1:
            raise ValueError("`discount` must be from 0 to 1")
        return self

    @property
    def meaning(self) -> criteria.Criterion:
        """The one place where a criterion's name becomes its class."""
        minimize, reaching = bool(self.minimize), self.reach is not None
        match self.type, self.steps, self.discount:
            case "discounted", None, float(discount):
                return criteria.Discounted(discount)
            case "average", None, None:
                return criteria.Average()
            case "total", None, None:
                return criteria.Total()
            case "horizon", int(steps), discount:
                return criteria.Horizon(steps, 1.0 if discount is None else discount)
            case "probability", int(steps), None:
                return criteria.Within(steps, minimize=minimize, reaching=reaching)
            case "probability", None, None:
                return criteria.Eventually(minimize=minimize, reaching=reaching)
        raise ValueError(f"no bound is known for the criterion {self.type!r}")

    @property
    def beta(self) -> float:
        return self.meaning.beta

    @property
    def unit(self) -> str:
        return self.meaning.unit

    @property
    def horizon(self) -> float:
        """For callers of the library. The bounds ask `meaning`, which has none for total cost."""
        return getattr(self.meaning, "horizon", 1.0)


class LoggedMeasure(LoggedCost):
    """A column of the log, with the range that it can ever take."""

    lipschitz: NonNegative | None = None
    """For continuous states: how fast its mean can change with the state, as for the cost."""


class Measure(Strict):
    """A mean for one step under the certified policy, and perhaps a limit on it."""

    of: Formula | LoggedMeasure
    at_most: Number | None = None
    at_least: Number | None = None

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        self._at_most_one("at_most", "at_least")
        return self

    @property
    def limit(self) -> float | None:
        return self.at_least if self.at_most is None else self.at_most

    @property
    def sign(self) -> int:
        """Times this, a limit is an upper one."""
        return 1 if self.at_least is None else -1


def logged_measures(measures: Mapping[str, Measure]) -> dict[str, LoggedMeasure]:
    """Those that are read from a column, by the statement whose share of α each spends."""
    return {
        mean_of(name): each.of for name, each in measures.items() if not isinstance(each.of, str)
    }


def mean_of(measure: str) -> str:
    return f"the mean of the measure '{measure}'"
