"""A whole problem."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from wmdp_engine.trusted import criteria
from wmdp_engine.trusted.conventions import LARGEST_DISCOUNT
from wmdp_engine.trusted.documents.models import Dynamics, Finite, Transitions
from wmdp_engine.trusted.documents.parts import (
    Data,
    Flag,
    Formula,
    Label,
    Name,
    Positive,
    Strict,
    Text,
)

State = dict[Name, Label]


class Criterion(Strict):
    type: Literal["discounted", "average", "total"]
    discount: Annotated[float, Field(strict=True)] | None = None

    @model_validator(mode="after")
    def _discount_fits(self) -> Self:
        if self.type != "discounted":
            if self.discount is not None:
                raise ValueError(f"the {self.type} criterion takes no `discount`; remove it")
        elif self.discount is None or not 0 <= self.discount <= LARGEST_DISCOUNT:
            raise ValueError(
                "`discount` must be at least 0 and below 1; for no discounting use the "
                "'average' or the 'total' criterion"
            )
        return self

    @property
    def meaning(self) -> criteria.Criterion:
        """The one place where a criterion's name is read."""
        match self.type, self.discount:
            case "discounted", float(discount):
                return criteria.Discounted(discount)
            case "average", None:
                return criteria.Average()
            case "total", None:
                return criteria.Total()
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


class SuppliedPolicy(Strict):
    """A policy to certify in place of the learned one."""

    rule: dict[Name, Formula] | None = None
    """Action name → an expression of the state."""
    table: Data | None = None
    """A row for each state, with a column for each state and action variable."""
    certificate: Text | None = None
    """The id of an earlier certificate."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self._exactly_one("rule", "table", "certificate")
        return self


class Problem(Strict):
    model: Annotated[Finite | Dynamics | Transitions, Field(discriminator="type")]
    criterion: Criterion
    confidence: Annotated[float, Field(strict=True, gt=0, le=1 - 1e-12)] = 0.95
    """The probability that the certificate is right."""
    target_loss: Positive | None = None
    target_relative_loss: Positive | None = None
    looks: Annotated[int, Field(strict=True, ge=1, le=10**6)] = 1
    """How many times you may certify as data grow. The confidence holds for all of them."""
    start: Annotated[list[State], Field(min_length=1)] | None = None
    """The states that the headline figures cover. All, by default."""
    policy: SuppliedPolicy | None = None
    sample_advice: Flag = True
    task: Literal["certify", "plan"] = "certify"
    name: Text | None = None
    labels: Annotated[dict[Name, Text], Field(max_length=50)] = {}
    series: Name | None = None
    """The line of certificates for one plant."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        self._at_most_one("target_loss", "target_relative_loss")
        if self.criterion.type == "total" and not isinstance(self.model, Finite):
            raise ValueError("the total criterion is for finite models; use discounted or average")
        if self.task == "plan" and self.target_loss is None:
            raise ValueError("a plan needs a `target_loss`")
        if self.task == "plan" and self.policy is not None:
            raise ValueError("a plan is for the learned policy, so remove `policy`")
        return self

    @property
    def alpha(self) -> float:
        """The probability of error that one certificate may spend."""
        return (1 - self.confidence) / self.looks

    def data(self) -> dict[tuple[str, ...], Data]:
        """Every table that the problem names, by its path in the document."""
        found: dict[tuple[str, ...], Data] = {}
        for path in (
            ("model", "data"),
            ("model", "table"),
            ("model", "reference", "table"),
            ("policy", "table"),
        ):
            part: Any = self
            for field in path:
                part = getattr(part, field, None)
            if part is not None:
                found[path] = part
        return found
