"""A whole problem."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from wmdp_engine.trusted.conventions import MOST_MEASURES, RESCALE_WITHIN, STEP
from wmdp_engine.trusted.criteria import Average, Horizon, Probability, Total
from wmdp_engine.trusted.documents.models import Dynamics, Finite, Transitions
from wmdp_engine.trusted.documents.objective import Criterion, Measure
from wmdp_engine.trusted.documents.parts import (
    Data,
    Flag,
    Formula,
    Label,
    Name,
    NonNegative,
    Number,
    Positive,
    Strict,
    Text,
)

State = dict[Name, Label]
_STOP = {"outside": "stop"}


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


class Backtest(Strict):
    """The rows to hold out of the certificate, and replay through the equations."""

    model_config = ConfigDict(serialize_by_alias=True)

    last: Annotated[float, Field(strict=True, gt=0, lt=1)] | None = None
    """This share of the rows, from the end."""
    since: Text | Number | None = Field(None, alias="from")
    """The rows from this date or time on. It needs `model.data.time`."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.last is None) == (self.since is None):
            raise ValueError("give exactly one of `last` and `from`")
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
    start_weights: list[NonNegative] | None = None
    """A probability for each entry of `start`. The headline figures are then means."""
    measures: Annotated[dict[Name, Measure], Field(max_length=MOST_MEASURES)] = {}
    policy: SuppliedPolicy | None = None
    baseline: SuppliedPolicy | None = None
    """Today's policy. The certified one is compared with it."""
    backtest: Backtest | None = None
    sample_advice: Flag = True
    task: Literal["certify", "plan"] = "certify"
    name: Text | None = None
    labels: Annotated[dict[Name, Text], Field(max_length=50)] = {}
    series: Name | None = None
    """The line of certificates for one plant."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        self._at_most_one("target_loss", "target_relative_loss")
        self._require_payoff()
        self._require_stops()
        self._require_weights()
        if self.task == "plan" and self.target_loss is None:
            raise ValueError("a plan needs a `target_loss`")
        if self.task == "plan" and self.policy is not None:
            raise ValueError("a plan is for the learned policy, so remove `policy`")
        if self.task == "plan" and (compared := self._given("baseline", "backtest")):
            raise ValueError(f"a plan has no policy to compare, so remove `{compared[0]}`")
        return self

    def _require_payoff(self) -> None:
        model, criterion = self.model, self.criterion.meaning
        if not isinstance(criterion, Probability):
            model.require_payoff()
        if final := model._given("final_cost", "final_reward"):
            if not isinstance(criterion, Horizon) or isinstance(criterion, Probability):
                raise ValueError(f"`{final[0]}` is for the horizon criterion; remove it")
            model._at_most_one("final_cost", "final_reward")
        named = not isinstance(model, Finite) and STEP in model.declared_names
        if named and isinstance(criterion, Horizon):
            raise ValueError(f"with `steps`, the name '{STEP}' is kept for the time; rename it")

    def _require_stops(self) -> None:
        model, criterion = self.model, self.criterion.meaning
        for field in self.criterion._given("reach", "avoid"):
            listed = isinstance(getattr(self.criterion, field), list)
            if listed and not isinstance(model, Finite):
                raise ValueError(f"`{field}` must be an expression of the state, such as 'x >= 5'")
        if isinstance(model, Finite):
            if isinstance(criterion, Probability) and not self.criterion._given("reach", "avoid"):
                raise ValueError("in a finite model, a probability needs `reach` or `avoid`")
            return
        if isinstance(criterion, Total) and not model.can_stop:
            raise ValueError(
                "the total criterion needs an end: give the model a `terminal`, or a state "
                '"outside": "stop"'
            )
        if isinstance(criterion, Average) and model.can_stop:
            raise ValueError(
                'the average criterion does not go with `terminal` or "outside": "stop", as a run '
                "that ends costs 0 per step; use the total or the discounted criterion"
            )

    def _require_weights(self) -> None:
        if self.start_weights is None:
            return
        if len(self.start_weights) != len(self.start or ()):
            raise ValueError("`start_weights` needs one probability for each entry of `start`")
        if abs((total := math.fsum(self.start_weights)) - 1) > RESCALE_WITHIN:
            raise ValueError(f"`start_weights` sum to {total:.6g}; make them sum to 1")

    def at(self, step: int = 0) -> Self:
        """The problem as the engine reads it at this step. Applying it again changes `step` alone.

        Under a horizon, `step` is a constant. A probability costs nothing on the way, and its
        states stop at their ranges' ends unless they say otherwise.
        """
        model, criterion = self.model, self.criterion.meaning
        if isinstance(model, Finite):
            return self
        changes: dict[str, Any] = {}
        if isinstance(criterion, Horizon):
            changes["constants"] = model.constants | {STEP: step}
        if isinstance(criterion, Probability):
            changes["cost"], changes["reward"] = ("0", None) if criterion.minimize else (None, "0")
            changes["state"] = [
                state if state.outside or state.names else state.model_copy(update=_STOP)
                for state in model.state
            ]
        return self.model_copy(update={"model": model.model_copy(update=changes)})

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
            ("baseline", "table"),
        ):
            part: Any = self
            for field in path:
                part = getattr(part, field, None)
            if part is not None:
                found[path] = part
        return found
