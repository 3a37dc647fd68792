"""A whole problem, and reading one with errors that name the place."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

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
from wmdp_engine.trusted.errors import ProblemError

State = dict[Name, Label]

LARGEST_DISCOUNT = 1 - 1e-9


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
    def beta(self) -> float:
        """The weight of the next state's value."""
        return 1.0 if self.discount is None else self.discount

    @property
    def unit(self) -> str:
        return {"discounted": "discounted total", "average": "per step"}.get(self.type, "total")

    @property
    def horizon(self) -> float:
        """What an error in each step is multiplied by, for discounted and average cost."""
        return 1.0 if self.discount is None else 1 / (1 - self.discount)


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


def parse_problem(document: Problem | Mapping[str, Any]) -> Problem:
    """Validate a problem, or raise a ProblemError that names the field."""
    if isinstance(document, Problem):
        return document
    try:
        return Problem.model_validate(document)
    except ValidationError as error:
        raise ProblemError(explain(error.errors(include_url=False), document)) from None


def without_twins(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A document's fields. Parsers let the last of two with one name win silently."""
    fields = {}
    for name, value in pairs:
        if name in fields:
            raise ProblemError(f"the field {name!r:.100} is given twice in one object; keep one")
        fields[name] = value
    return fields


def explain(errors: Sequence[Mapping[str, Any]], document: Any) -> str:
    """Pydantic's errors as one sentence for each place in the document."""
    found: dict[str, Mapping[str, Any]] = {}
    for error in errors[:200]:
        place = _place(error, document)
        # A union reports once for each member; the one of the right type says the most.
        if place not in found or found[place]["type"].endswith("_type"):
            found[place] = error
    deepest = [p for p in found if not any(o.startswith((p + ".", p + "[")) for o in found)]
    return "; ".join(f"{place or 'problem'}: {_message(found[place])}" for place in deepest[:5])


def _place(error: Mapping[str, Any], document: Any) -> str:
    """The error's path, without the union tags that pydantic mixes into it."""
    place, path = "", error["loc"]
    for depth, step in enumerate(path, 1):
        if isinstance(document, Mapping) and step in document:
            if document.get("type") == step and depth < len(path) and place.endswith("model"):
                place += "\0"  # the model's tag, though a field has the same name
                continue
            place, document = f"{place}.{step}", document[step]
        elif isinstance(document, list | tuple) and isinstance(step, int):
            place, document = f"{place}[{step}]", document[step]
        elif error["type"] == "missing" and depth == len(path):
            place = f"{place}.{step}"
    return place.replace("\0", "").lstrip(".").encode(errors="replace").decode()


def _message(error: Mapping[str, Any]) -> str:
    plain = {
        "missing": "this field is required",
        "extra_forbidden": "unknown field; remove it or correct its spelling",
        "finite_number": "NaN and infinity are not allowed; give a finite number",
        "string_pattern_mismatch": "this text is empty or holds a control character; retype it",
        "union_tag_not_found": "needs a `type`: 'finite', 'dynamics' or 'transitions'",
    }
    return plain.get(error["type"]) or str(error["msg"]).removeprefix("Value error, ")
