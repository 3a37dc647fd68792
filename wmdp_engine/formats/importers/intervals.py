"""Probabilities that are known to lie in intervals: which moves can happen, and which must."""

import numpy as np

from wmdp_engine.trusted.arrays import Columns, Indices, Mask, Vector
from wmdp_engine.trusted.errors import ProblemError

ROW_SUM_TOLERANCE = 1e-4
# IntervalMDP.jl raises every lower end to 1e-12 for PRISM, even where the upper end is 0.
ROUNDING = 1e-9


def possible_intervals(
    state: Indices, action: Vector, to: Indices, pairs: Indices, lower: Vector, upper: Vector
) -> tuple[Mask, Columns]:
    """The rows that can happen, and the columns of the ends. `pairs` numbers the choices."""

    def refuse(faults: Mask, cause: str) -> None:
        if faults.any():
            row = faults.argmax()
            values = {"to": to, "lower": lower, "upper": upper, "least": least, "most": most}
            told = cause.format(**{name: column[row] for name, column in values.items()})
            raise ProblemError(f"state {state[row]}, action {action[row]}: {told}")

    least, most = np.bincount(pairs, lower)[pairs], np.bincount(pairs, upper)[pairs]
    refuse(
        ~((lower >= 0) & (lower <= upper + ROUNDING) & (upper >= 0) & (upper < np.inf)),
        "[{lower:g}, {upper:g}] is no interval of probabilities; give 0 ≤ lower ≤ upper",
    )
    order, repeated = np.lexsort((to, pairs)), np.zeros(to.size, dtype=bool)
    repeated[order[1:]] = (np.diff(pairs[order]) == 0) & (np.diff(to[order]) == 0)
    refuse(repeated, "the successor {to} has two intervals; give it one")
    no_law = "so no law lies within the intervals; check that the source is complete and correct"
    refuse(least > 1 + ROW_SUM_TOLERANCE, "the lower ends sum to {least:g}, above 1, " + no_law)
    refuse(most < 1 - ROW_SUM_TOLERANCE, "the upper ends sum to {most:g}, below 1, " + no_law)
    # Storm adds the intervals of updates that meet, so an upper end may pass 1.
    columns = {"lower": np.minimum(lower, upper).clip(max=1), "upper": upper.clip(max=1)}
    return pulls(pairs, lower, upper) > 0, columns


def pulls(pairs: Indices, lower: Vector, upper: Vector) -> Vector:
    """0 for a move that cannot happen. Moves whose pulls sum to 1 cannot all be done without.

    A law can do without moves whose lower ends are 0 if the others' upper ends still sum to 1.
    Rounding errs towards its being able to.
    """
    least, most = np.bincount(pairs, lower)[pairs], np.bincount(pairs, upper)[pairs]
    spare = np.maximum(most - 1, 0) + ROUNDING
    return np.where(lower > 0, upper > 0, np.where(least < 1, upper / spare, 0))
