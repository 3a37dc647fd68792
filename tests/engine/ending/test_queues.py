"""Long queues, whose cheapest service drifts away from the end for longer than floats can count."""

from fractions import Fraction

import numpy as np
import pytest

from tests.engine.pipeline import verified

SERVICES = [(0.25, 1), (0.5, 2), (0.75, 4)]
"""Each one's chance that the queue shrinks and does not grow, and its cost."""


def emptying(length):
    """The least cost from a full queue. Each fall by one is a problem of its own."""
    falls = [min(cost / Fraction(down) for down, cost in SERVICES)]
    for _ in range(length - 1):
        falls.append(min((c + Fraction(1 - p) * falls[-1]) / Fraction(p) for p, c in SERVICES))
    return sum(falls)


@pytest.mark.parametrize("length", [300, 3000])
def test_the_cost_of_emptying_a_queue(length):
    rows = [
        (state, action, min(state + move, length), chance, cost)
        for state in range(1, length + 1)
        for action, (down, cost) in enumerate(SERVICES)
        for move, chance in ((-1, down), (1, 1 - down))
    ]
    names = ("state", "action", "next_state", "probability", "cost")
    columns = dict(zip(names, np.transpose(rows).tolist(), strict=True))
    model = {"type": "finite", "table": {"columns": columns}, "terminal": [0]}
    problem = {"criterion": {"type": "total"}, "model": model, "start": [{"state": length}]}
    value = verified(problem).certificate.value
    assert value.lower <= emptying(length) <= value.upper <= value.lower * (1 + 1e-8)
