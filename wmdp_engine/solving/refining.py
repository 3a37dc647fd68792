"""Solving on ever finer grids, until a target or the work budget ends that."""

from collections.abc import Callable

from wmdp_engine.explain.solved import Solved
from wmdp_engine.trusted.documents.request import Problem

# The efforts that are tried in turn while a target is not met, by the number of continuous states.
EFFORTS = {0: (1, 4, 16), 1: (1, 4, 16), 2: (1, 3.5), 3: (1, 3.5), 4: (1, 3.5)}
# A finer grid that leaves more than this share of the bound no longer matters.
WORTH_REFINING = 0.85


def until_enough(
    problem: Problem,
    dimensions: int,
    declared: bool,
    solve_at: Callable[[float, Solved | None], Solved],
) -> Solved:
    """`solve_at` gets an effort, and the best solution so far. `declared` cells are not refined."""
    best, ending = None, "the work budget ended"
    for effort in EFFORTS[dimensions]:
        found, last = solve_at(effort, best), best
        best = found if last is None or found.claims.loss < last.claims.loss else last
        target = best.claims.target(problem, "certified")
        if declared:
            ending = "the cells are the problem's own"
        elif target is None:
            ending = "the default work budget ended; a target refines further"
        elif target != "undecided":
            ending = f"the target is {target}"
        elif last and found.claims.loss > WORTH_REFINING * last.claims.loss:
            ending = "the grid no longer matters"
        else:
            continue
        break
    assert best is not None
    best.refinement = ending
    return best
