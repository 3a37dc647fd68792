"""What a certificate says of each state: the action, its value and its loss bound."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from wmdp_engine.packing import to_json, to_npy
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.documents.archive import DECISIONS, POLICY, from_npy
from wmdp_engine.trusted.documents.certificate import Decision, Value
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import ProblemError

_ARRAYS = {name: f"{DECISIONS}{name}.npy" for name in ("estimate", "lower", "upper", "loss_bound")}


@dataclass(frozen=True)
class DecisionTable:
    """The arrays have an entry for each of the policy's cells, in the user's own sign."""

    FILES: ClassVar[tuple[str, ...]] = (POLICY, *_ARRAYS.values())

    policy: Policy
    estimate: Vector
    lower: Vector
    upper: Vector
    loss_bound: Vector

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        arrays = {name: from_npy(files[file]) for name, file in _ARRAYS.items()}
        return cls(Policy.from_dict(json.loads(files[POLICY])), **arrays)

    def to_files(self) -> dict[str, bytes]:
        arrays = {file: to_npy(getattr(self, name)) for name, file in _ARRAYS.items()}
        return {POLICY: to_json(self.policy.to_dict()), **arrays}

    def value(self, cell: int) -> Value:
        lower, upper = self.lower.item(cell), self.upper.item(cell)
        return Value(estimate=self.estimate.item(cell), lower=lower, upper=upper)

    def bounds(self, cell: int) -> tuple[Value, float] | tuple[None, None]:
        """The value and the loss bound, unless the total cost may be infinite."""
        if not math.isfinite(self.upper.item(cell) - self.lower.item(cell)):
            return None, None
        return self.value(cell), self.loss_bound.item(cell)

    def decide(self, states: Sequence[Mapping[str, Any]], clip: bool = False) -> list[Decision]:
        """A state outside the model is refused or, with `clip`, gets an action and no bound.

        Nor does a state get one whose total cost may be infinite.
        """
        decisions = []
        for index, state in enumerate(states):
            try:
                cell, clipped = self.policy.locate(state, clip)
            except ProblemError as error:
                raise ProblemError(f"states[{index}]: {error.detail}") from None
            value, loss_bound = (None, None) if clipped else self.bounds(cell)
            decisions.append(
                Decision(
                    action=self.policy.actions[self.policy.table.item(cell)],
                    value=value,
                    loss_bound=loss_bound,
                    clipped=clipped,
                )
            )
        return decisions
