"""The heater with any input from −0.5 to 0.5, and its truth by plain value iteration."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import signal

from tests.engine.truth import Heater
from wmdp import Policy

Array = np.typing.NDArray[Any]
STEP = 0.001
POINTS = np.linspace(-2, 2, 4001)


class FreeHeater(Heater):
    def problem(self, cells: int | None = None, **model: Any) -> dict[str, Any]:
        return super().problem(cells, action=[{"name": "u", "min": -0.5, "max": 0.5}], **model)

    def values(self, inputs: Array) -> Array:
        """The least cost over each point's row of inputs, or the gain."""
        law = np.bartlett(round(1 / STEP) + 1)
        costs, aims = np.abs(POINTS)[:, None] + 0.5 * inputs**2, 0.7 * POINTS[:, None] + inputs
        value, beta = np.zeros(POINTS.size), self.discount or 1.0
        while True:
            padded = np.pad(value, law.size // 2, mode="edge")
            ahead = signal.fftconvolve(padded, law / law.sum(), "valid")
            change = (costs + beta * np.interp(aims, POINTS, ahead)).min(axis=1) - value
            value += change
            if np.ptp(change) < 1e-8:
                return value + change * beta / (1 - beta) if self.discount else change

    @cached_property
    def optimum(self) -> Array:
        return self.values(np.linspace(-0.5, 0.5, 501))

    def truth(self, policy: Policy) -> tuple[Array, Array, Array]:
        cells = np.searchsorted(policy.axes[0]["edges"][1:-1], POINTS, side="right")
        inputs = np.array([action["u"] for action in policy.actions])[policy.table[cells]]
        return self.optimum, self.values(inputs[:, None]), cells
