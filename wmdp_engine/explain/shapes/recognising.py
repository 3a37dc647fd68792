"""Finds the plainest true description of one action variable."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wmdp_engine.explain.shapes.gains import ROUGH_SHARE, linear_gain, nearly_constant
from wmdp_engine.explain.shapes.groups import Group, merged, rule_by_group
from wmdp_engine.explain.shapes.levels import up_to_level
from wmdp_engine.explain.shapes.ranges import RANGES_NOTE, in_ranges, rows_of
from wmdp_engine.explain.shapes.rule import MOST_ROWS, Fit, Rule
from wmdp_engine.explain.shapes.runs import few_actions
from wmdp_engine.explain.shapes.table import Table

MOST_SLICES = 400
"""Each is fitted by itself, so this limits the time."""


def rule_of(table: Table) -> Rule:
    """The table has a cell that acts, and is reduced."""
    found = _recognised(table)
    if found is None or found.fit != Fit.EXACT:
        free = table.where_free()
        if table.forced[table.live].any() and free.live.any():
            other = _recognised(free.reduced())
            if other and (found is None or other.fit < found.fit):
                found = _where_free(other)
    if found is None:
        return in_ranges(table)
    if table.scales and not found.cases:
        cases, notes = rows_of(table)
        # Beside a close formula, rows of ranges would say less than it does.
        rough = found.figures and found.central_error > ROUGH_SHARE * np.ptp(table.span)
        if cases and (rough or RANGES_NOTE not in notes):
            found = replace(found, cases=cases, notes=found.notes + notes)
    return replace(found, notes=found.deviation + found.notes)


def _where_free(rule: Rule) -> Rule:
    note = "Where the model allows only one action, take that one; the rows leave those states out."
    clause = f"where there is a choice, {rule.clause}"
    cases = rule.cases or [("there is a choice", rule.text)]
    return replace(rule, clause=clause, cases=cases, notes=(*rule.notes, note))


def _recognised(table: Table) -> Rule | None:
    best = _shape(table)
    if best and best.fit == Fit.EXACT:
        return best
    for axes in _splits(table):
        groups = _groups(table, axes)
        if not groups or (rule := rule_by_group(table, axes, groups)) is None:
            continue
        closer = best and max(group.rule.error for group in groups) < best.error / 2
        if best is None or rule.fit < best.fit or (closer and rule.fit == best.fit):
            best = rule
            if rule.fit == Fit.EXACT:
                break
    return best


def _shape(table: Table) -> Rule | None:
    if not table.scales:
        return Rule(table.lever.do(float(table.values)))
    level = up_to_level(table)
    if level and level.fit == Fit.EXACT:
        return level
    return few_actions(table) or level or nearly_constant(table) or linear_gain(table)


def _splits(table: Table) -> Iterator[tuple[int, ...]]:
    """The variables for each of whose values there may be a rule."""
    scales = table.scales
    if len(scales) < 2:
        return
    settings = tuple(axis for axis, scale in enumerate(scales) if not scale.is_quantity)
    if 0 < len(settings) < len(scales):
        yield settings
        return
    listed = [axis for axis, scale in enumerate(scales) if not scale.continuous]
    listed.sort(key=lambda axis: (not scales[axis].calendar, scales[axis].size))
    yield from ((axis,) for axis in listed[:3] if scales[axis].size <= 2 * MOST_ROWS or settings)
    if len(scales) > 2 and len(listed) > 1:
        pair = tuple(sorted(listed[:2]))
        if math.prod(scales[axis].size for axis in pair) <= MOST_ROWS:
            yield pair


def _groups(table: Table, axes: tuple[int, ...]) -> list[Group] | None:
    """A rule for each slice, unless over a quarter of them have no shape."""
    shape = tuple(table.scales[axis].size for axis in axes)
    slices = np.moveaxis(table.values, axes, range(len(axes))).reshape(math.prod(shape), -1)
    ended = np.isnan(slices)
    same = ((slices[1:] == slices[:-1]) | (ended[1:] & ended[:-1])).all(axis=1)
    if table.at_limit.any():
        held = np.moveaxis(table.at_limit, axes, range(len(axes))).reshape(slices.shape)
        same &= (held[1:] == held[:-1]).all(axis=1)
    same[shape[-1] - 1 :: shape[-1]] = False
    firsts = np.flatnonzero(np.append(True, ~same))
    if firsts.size > MOST_SLICES:
        return None
    groups, shapeless = [], 0
    for first, end in zip(firsts, np.append(firsts[1:], len(slices)), strict=True):
        if ended[first].all():
            continue
        part = table
        for axis, cell in reversed(list(zip(axes, np.unravel_index(first, shape), strict=True))):
            part = part.at(axis, int(cell))
        part = part.reduced()
        rule = _shape(part)
        shapeless += (end - first) * (rule is None)
        if shapeless > len(slices) // 4:
            return None
        groups.append(Group(np.arange(first, end), rule or in_ranges(part)))
    return merged(table, axes, groups)
