"""Assembles steps, sharing equal ones and simplifying only where the real value stays the same."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from wmdp_engine.trusted.expressions import intervals
from wmdp_engine.trusted.expressions.enclosure import enclose_step
from wmdp_engine.trusted.expressions.program import COMPARISONS, Expression, Step


class Builder:
    """Each method returns the index of the step that holds its result."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._known: dict[Hashable, int] = {}

    def number(self, value: float) -> int:
        return self.add("number", value=float(value) + 0.0)

    def constant(self, index: int) -> float | None:
        step = self._steps[index]
        return step.value if step.op == "number" else None

    def truth(self, index: int) -> int:
        """1 where the step is not 0."""
        if self._steps[index].op in COMPARISONS:
            return index
        return self.add("!=", index, self.number(0))

    def add(self, op: str, *args: int, value: Any = None) -> int:
        step = Step(op, args, value)
        key = (op, args, id(value) if op == "lookup" else value)
        if key not in self._known:
            if (simpler := self._simplify(step)) is not None:
                return simpler
            self._known[key] = len(self._steps)
            self._steps.append(step)
        return self._known[key]

    def finish(self, root: int, source: Expression) -> Expression:
        """The steps that `root` needs."""
        needed = {root}
        for index in range(root, -1, -1):
            if index in needed:
                needed.update(self._steps[index].args)
        moved = {old: new for new, old in enumerate(sorted(needed))}
        kept = (self._steps[old] for old in moved)
        steps = tuple(step._replace(args=tuple(moved[a] for a in step.args)) for step in kept)
        return Expression(source.text, source.place, steps)

    def _simplify(self, step: Step) -> int | None:
        op, args = step.op, step.args
        known = [self.constant(arg) for arg in args]
        numbers = [number for number in known if number is not None]
        if args and len(numbers) == len(args):
            # A part such as 1/3 is left to be enclosed, as rounding it would change the problem.
            with np.errstate(all="ignore"):
                result = enclose_step(step, [intervals.number(x) for x in numbers])
            return self.number(result.lo.item()) if result.lo == result.hi else None
        if op == "if" and known[0] is not None:
            return args[1] if known[0] else args[2]
        if (op in ("+", "-") and known[1] == 0) or (op in ("*", "/", "^") and known[1] == 1):
            return args[0]
        if (op == "+" and known[0] == 0) or (op == "*" and known[0] == 1):
            return args[1]
        if op == "^" and known[1] == 0.5:
            return self.add("sqrt", args[0])
        return self._square(*args) if op == "*" else None

    def _square(self, left: int, right: int) -> int | None:
        """x*x and c*x*x as powers, whose enclosures know that both factors are the same."""
        if left == right:
            return self.add("^", left, self.number(2))
        first = self._steps[left]
        if first.op == "*" and first.args[1] == right:
            square = self.add("^", right, self.number(2))
            return self.add("*", square, first.args[0])
        return None
