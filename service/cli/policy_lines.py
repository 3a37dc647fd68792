"""A few lines of a policy's table, for a terminal. `ended` marks where runs are over."""

import math
from collections.abc import Mapping
from itertools import groupby, islice, product
from typing import Any

import numpy as np

from service.web.numbers import about, assignments, label
from wmdp_engine.formats.export import is_timed
from wmdp_engine.trusted.arrays import Mask
from wmdp_engine.trusted.documents.policy import Policy

ENDED = "the run is over"
POLICY_LINES = 12
# The values shown of each state variable, by the number of those that vary.
SAMPLED_VALUES = {1: 9, 2: 3}


def policy_lines(policy: Policy, ended: Mask) -> list[str]:
    """The whole of a short policy. Of a long one, its start or a spread of its cells and steps."""
    lines = _runs(policy, ended)
    continuous = any("edges" in axis for axis in policy.axes)
    if len(lines) > POLICY_LINES and (continuous or is_timed(policy)):
        return _samples(policy, ended)
    return lines


def _samples(policy: Policy, ended: Mask) -> list[str]:
    count = SAMPLED_VALUES.get(sum(size > 1 for size in policy.shape), 2)
    spread = [_spread(a, min(count, n)) for a, n in zip(policy.axes, policy.shape, strict=True)]
    lines = []
    for values in islice(product(*spread), POLICY_LINES):
        state = {axis["name"]: value for axis, value in zip(policy.axes, values, strict=True)}
        lines.append(acting(policy, ended, state))
    return [*lines, f"of {policy.table.size:,} cells in all; --save-policy writes them"]


def acting(policy: Policy, ended: Mask, state: Mapping[str, Any]) -> str:
    if ended[policy.locate(state)[0]]:
        return f"at {assignments(state)}: {ENDED}"
    action = {n: about(x) if isinstance(x, float) else x for n, x in policy.act(state).items()}
    return f"at {assignments(state)}: {assignments(action)}"


def _spread(axis: dict[str, Any], count: int) -> list[Any]:
    """Evenly spaced values, each just as it is printed. A few keep away from the range's ends."""
    if "values" in axis:
        places = np.linspace(0, len(axis["values"]) - 1, count).round()
        return [axis["values"][int(place)] for place in places]
    low, high = axis["edges"][0], axis["edges"][-1]
    points = np.linspace(low, high, count) if count > 3 else np.linspace(low, high, count + 2)[1:-1]
    digits = 3 - math.floor(math.log10(high - low))
    return [min(max(round(point, digits) + 0.0, low), high) for point in points.tolist()]


def _runs(policy: Policy, ended: Mask) -> list[str]:
    """The first runs of cells along the last axis that share an action."""
    *outer, last = policy.axes
    lines: list[str] = []
    for index, row in enumerate(
        np.where(ended, -1, policy.table.astype(int)).reshape(-1, policy.shape[-1])
    ):
        cell = np.unravel_index(index, policy.shape[:-1])
        fixed = [_span(axis, int(i), int(i)) for axis, i in zip(outer, cell, strict=True)]
        first = 0
        for action, run in groupby(row.tolist()):
            if len(lines) == POLICY_LINES:
                left = policy.table.size - index * row.size - first
                return [*lines, f"and {left:,} more states or cells"]
            end = first + len(list(run))
            states = ", ".join([*fixed, _span(last, first, end - 1)])
            lines.append(
                f"{states}: {ENDED if action < 0 else assignments(policy.actions[action])}"
            )
            first = end
    return lines


def _span(axis: dict[str, Any], first: int, last: int) -> str:
    if "edges" in axis:
        return f"{axis['name']} {label(axis['edges'][first])} to {label(axis['edges'][last + 1])}"
    run = axis["values"][first : last + 1]
    if isinstance(run[0], str) or len(run) == 2:
        more = f" or {len(run) - 6:,} more" * (len(run) > 6)
        return f"{axis['name']} {' or '.join(map(label, run[:6]))}{more}"
    ends = dict.fromkeys(label(axis["values"][end]) for end in (first, last))
    return f"{axis['name']} {' to '.join(ends)}"
