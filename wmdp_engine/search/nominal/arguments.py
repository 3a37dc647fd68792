"""`solve`: check a caller's arrays, and solve the model that they describe."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from wmdp_engine.search.nominal.average import solve_average
from wmdp_engine.search.nominal.criteria import solve_discounted
from wmdp_engine.search.nominal.reordering import add_in_any_order
from wmdp_engine.search.nominal.rows import Rows, frozen, in_slices
from wmdp_engine.search.nominal.solution import Solution
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.parallel import compiled
from wmdp_engine.trusted.rounding import EPSILON

ROW_SUM_TOLERANCE = 1e-4
LARGEST_COST = 1e150


def solve(
    transitions: Any, costs: Any, discount: float | None = None, tolerance: float = 1e-6
) -> Solution:
    """Minimise the discounted cost of a finite model or, with no discount, its average cost.

    `costs` is states × actions, with infinity for an unavailable action. `transitions` is dense
    or sparse, with a row for each pair, state by state; dense, it may also be states × actions ×
    states. A row within 10⁻⁴ of summing to 1 is rescaled.

    The result's `values` are within its `error_bound` of both the optimum and the cost of its
    `policy`. `converged` is false if that bound could not be brought within `tolerance`.

    >>> solution = solve([[1, 0], [0, 1], [0, 1], [1, 0]], [[2, 3], [1, 5]], discount=0.9)
    >>> solution.policy.tolist(), solution.values.round(4).tolist()
    ([1, 0], [12.0, 10.0])
    """
    if discount is not None and not (isinstance(discount, Real) and 0 <= discount < 1):
        raise ProblemError(
            f"`discount` is {discount!r:.60}; give a number from 0 to below 1, "
            "or None for average cost"
        )
    if not (isinstance(tolerance, Real) and tolerance >= 0):
        raise ProblemError(f"`tolerance` is {tolerance!r:.60}; give a number, 0 or more")
    costs = _checked_costs(costs)
    rows = _checked_rows(_as_rows(transitions, *costs.shape), costs)
    if discount is None:
        return solve_average(rows, costs, float(tolerance), None)
    return solve_discounted(rows, costs, float(discount), float(tolerance), None)


def _as_numbers(array: Any, name: str) -> Vector:
    try:
        numbers = np.asarray(array)
    except ValueError:
        raise ProblemError(f"the rows of `{name}` differ in length; make them equal") from None
    if numbers.dtype.kind not in "biuf":
        raise ProblemError(
            f"`{name}` must be an array of real numbers alone; an unavailable action costs inf"
        )
    return numbers.astype(np.float64, copy=False)


def _checked_costs(given: Any) -> Vector:
    costs = _as_numbers(given, "costs")
    if costs.ndim != 2 or not costs.size:
        raise ProblemError(f"`costs` has shape {costs.shape}; give it as states × actions")
    if costs.min() >= -LARGEST_COST and costs.max() <= LARGEST_COST:
        return costs
    wrong = ~(np.abs(costs) <= LARGEST_COST) & (costs != np.inf)
    if wrong.any():
        state, action = np.argwhere(wrong)[0]
        raise ProblemError(
            f"the cost of state {state}, action {action} is {costs[state, action]}; "
            f"give a number within ±{LARGEST_COST:g}, or inf for an unavailable action"
        )
    stuck = np.isinf(costs).all(axis=1)
    if stuck.any():
        raise ProblemError(
            f"state {stuck.argmax()} has no available action; give one of them a finite cost"
        )
    return costs


def _as_rows(transitions: Any, states: int, actions: int) -> Rows:
    compressed = sparse.issparse(transitions)
    matrix: Any = transitions if compressed else _as_numbers(transitions, "transitions")
    if matrix.shape not in ((states * actions, states), (states, actions, states)):
        raise ProblemError(
            f"`transitions` has shape {matrix.shape}, but `costs` has {states} states and "
            f"{actions} actions; give it shape {(states * actions, states)}, "
            "with a row for each pair, state by state"
        )
    matrix = matrix.reshape(states * actions, states)
    if not compressed:
        return Rows.from_dense(matrix)
    matrix = matrix.tocsr()
    _as_numbers(matrix.data[:0], "transitions")
    return Rows.from_sparse(matrix)


def _checked_rows(rows: Rows, costs: Vector) -> Rows:
    """The rows, rescaled unless each available one sums to 1 to within rounding."""
    sums = np.empty(costs.size)
    arguments = *rows.arrays, rows.states, frozen(costs, np.float64), sums
    defects = in_slices(_row_sums, arguments, costs.size, rows.weights.size)
    if max(defects) <= (rows.longest / 2 + 1) * EPSILON:
        return rows
    defect = np.abs(sums - 1)
    if not defect.max() <= ROW_SUM_TOLERANCE:
        pair = int((~(defect <= ROW_SUM_TOLERANCE)).argmax())
        place = "the row of state {}, action {}".format(*divmod(pair, costs.shape[1]))
        if np.isnan(sums[pair]):
            raise ProblemError(
                f"{place} in `transitions` has an entry that is negative, NaN or outside the "
                "matrix; give probabilities"
            )
        raise ProblemError(
            f"{place} in `transitions` sums to {sums[pair]:.6g}; make it sum to 1, "
            "or give an unavailable action the cost inf"
        )
    weights = rows.weights / np.repeat(sums, np.diff(rows.starts))
    return Rows(rows.starts, rows.targets, frozen(weights, np.float64), rows.states)


@compiled
def _row_sums(
    starts: Indices,
    targets: Indices,
    weights: Vector,
    states: int,
    costs: Vector,
    sums: Vector,
    first: int,
    last: int,
) -> float:
    """NaN for a row with a bad entry, else 1 for an unavailable pair. Gives the worst defect."""
    worst, one, dense = 0.0, np.uint64(1), targets.size < weights.size
    if dense:
        _dense_sums(weights, states, sums, first, last)
    # Bad entries are sought a block at a time: such a loop takes several entries in one step.
    block = max(1, 2048 * sums.size // max(weights.size, 1))
    for top in range(first, last, block):
        bottom, suspect = min(top + block, last), False
        if not dense:
            suspect = _holds_a_bad_entry(targets, weights, states, starts[top], starts[bottom])
        for pair in range(np.uint64(top), np.uint64(bottom)):
            entry, end, total = np.uint64(starts[pair]), np.uint64(starts[pair + one]), 0.0
            if dense:
                total = sums[pair]
                suspect |= not total < np.inf
            else:
                while entry < end:
                    total += weights[entry]
                    entry += one
            sums[pair] = total if costs[pair] < np.inf else 1.0
            worst = max(worst, abs(sums[pair] - 1))
        for row in range(top, bottom if suspect else top):
            if _holds_a_bad_entry(targets, weights, states, starts[row], starts[row + 1]):
                sums[row], worst = np.nan, np.inf
    return worst


@compiled
def _dense_sums(weights: Vector, states: int, sums: Vector, first: int, last: int) -> None:
    """NaN or +inf where an entry is bad. Memory serves two distant rows faster than one."""
    half = (last - first + 1) // 2
    for near in range(first, first + half):
        far = min(near + half, last - 1)
        here, there = np.uint64(near * states), np.uint64(far * states)
        near_sum = far_sum = 0.0
        for entry in range(np.uint64(states)):
            one, other = weights[here + entry], weights[there + entry]
            near_sum = add_in_any_order(near_sum, one if one >= 0 else np.nan)
            far_sum = add_in_any_order(far_sum, other if other >= 0 else np.nan)
        sums[near], sums[far] = near_sum, far_sum


@compiled
def _holds_a_bad_entry(
    targets: Indices, weights: Vector, states: int, first: int, last: int
) -> bool:
    good, largest = 0, np.uint32(0)
    for entry in range(np.uint64(first), np.uint64(last)):
        good += (weights[entry] >= 0) & (weights[entry] < np.inf)
    if targets.size:
        for entry in range(np.uint64(first), np.uint64(last)):
            largest = max(largest, targets[entry])
    return bool(good + first < last or largest >= states)
