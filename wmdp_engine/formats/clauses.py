"""Taking a parsed expression apart."""

from collections.abc import Mapping
from dataclasses import replace

from wmdp_engine.trusted.expressions import Expression
from wmdp_engine.trusted.expressions.program import Step


def part(parsed: Expression, root: int, swaps: Mapping[int, Step] | None = None) -> Expression:
    """What one step computes, with some steps swapped for others. Errors quote the whole text."""
    steps = [(swaps or {}).get(index, step) for index, step in enumerate(parsed.steps[: root + 1])]
    needed = {root}
    for index in range(root, -1, -1):
        if index in needed:
            needed.update(steps[index].args)
    moved = {old: new for new, old in enumerate(sorted(needed))}
    kept = (steps[old]._replace(args=tuple(moved[a] for a in steps[old].args)) for old in moved)
    return replace(parsed, steps=tuple(kept))


def conditions(parsed: Expression) -> list[Expression]:
    """The conditions that must all hold for it to, from left to right."""
    found, waiting = [], [(len(parsed.steps) - 1, True)]
    while waiting:
        index, positive = waiting.pop()
        step = parsed.steps[index]
        if step.op == "not":
            waiting.append((step.args[0], not positive))
        elif step.op == ("and" if positive else "or"):
            waiting += [(arg, positive) for arg in reversed(step.args)]
        else:
            own = part(parsed, index)
            negated = (*own.steps, Step("not", (len(own.steps) - 1,), at=step.at))
            found.append(own if positive else replace(own, steps=negated))
    return found
