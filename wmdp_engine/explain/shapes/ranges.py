"""What can be said of any table: which actions it takes where, and how they move."""

import math
from itertools import pairwise

import numpy as np

from wmdp_engine.explain.shapes.phrases import figure, joined, rounded
from wmdp_engine.explain.shapes.rule import MOST_ROWS, Fit, Rows, Rule
from wmdp_engine.explain.shapes.runs import exact_rows
from wmdp_engine.explain.shapes.table import Table
from wmdp_engine.explain.shapes.variables import MOST_LISTED, Scale
from wmdp_engine.trusted.arrays import Vector

MOSTLY = 0.9
BANDS = 10


def in_ranges(table: Table) -> Rule:
    names = [scale.name for scale in table.scales]
    causes = joined(names) if len(", ".join(names)) <= 70 else f"{len(names)} variables"
    more = _trends(table) if table.lever.labels is None else _commonest(table)
    cases, notes = rows_of(table)
    clause = f"{table.lever.do_one_of(table.values)}, depending on {causes}"
    return Rule(clause, Fit.RANGES, more=more, cases=cases, notes=notes)


def rows_of(table: Table) -> tuple[Rows, tuple[str, ...]]:
    """A short table in full, and a long one by the variable that tells most."""
    if exact := exact_rows(table):
        return exact
    if len(table.scales) == 1 and table.scales[0].labels is not None:
        return _by_action(table)
    axis = max(range(len(table.scales)), key=lambda axis: _telling(table, axis))
    scale, lines = table.scales[axis], np.moveaxis(table.values, axis, 0)
    rows: list[tuple[str, str]] = []
    for where, cells in _bands(scale):
        if not np.isnan(lines[cells]).all():
            rows.append((f"{scale.name} is {where}", table.lever.do_one_of(lines[cells])))
    return rows, ("The rows give ranges; the table has the action for each state.",)


def _telling(table: Table, axis: int) -> tuple[bool, bool, float]:
    """Time first, and then the variable whose values leave the least spread in the action."""
    scale, at, taken = table.scales[axis], table.sample[axis], table.values[table.sample]
    bands = at * min(scale.size, BANDS) // scale.size
    between = np.bincount(bands, taken - taken.mean()) ** 2 / np.maximum(np.bincount(bands), 1)
    return scale.is_step, scale.labels is None or scale.size <= MOST_ROWS, float(between.sum())


def _bands(scale: Scale) -> list[tuple[str, slice]]:
    if not scale.continuous:
        width = math.ceil(scale.size / MOST_ROWS)
        ends = [(a, min(a + width, scale.size)) for a in range(0, scale.size, width)]
        return [(scale.stretch(a, b - 1), slice(a, b)) for a, b in ends]
    # Round limits need not be edges, so a band takes in every cell that it touches.
    low, high = float(scale.low[0]), float(scale.high[-1])
    unit = 10.0 ** math.floor(math.log10((high - low) / BANDS))
    width = next(unit * k for k in (1, 2, 5, 10, 20) if (high - low) / (unit * k) <= BANDS)
    marks = {rounded(k * width, 12) for k in range(int(low // width), int(high // width) + 2)}
    cuts = [-np.inf, *sorted(x for x in marks if low + width / 4 < x < high - width / 4), np.inf]
    bands = []
    for a, b in pairwise(cuts):
        ends = [f"at least {figure(a)}"] if a > -np.inf else []
        ends += [f"below {figure(b)}"] if b < np.inf else []
        first = max(int(np.searchsorted(scale.low, a, "right")) - 1, 0)
        cells = slice(first, int(np.searchsorted(scale.low, b)))
        bands.append((" but ".join(ends) or "anything", cells))
    return bands


def _by_action(table: Table) -> tuple[Rows, tuple[str, ...]]:
    scale = table.scales[0]
    actions, counts = np.unique(table.values[table.live], return_counts=True)
    shown = np.argsort(-counts, kind="stable")[:MOST_ROWS]
    rows = [
        (f"{scale.name} is {scale.among(np.flatnonzero(table.values == x))}", table.lever.do(x))
        for x in actions[shown]
    ]
    unnamed = counts.sum() - np.where(counts[shown] > MOST_LISTED, 3, counts[shown]).sum()
    note = f"The rows leave {unnamed:,} of the {counts.sum():,} states unnamed; the table has all."
    return rows, (note,) * bool(unnamed)


def _commonest(table: Table) -> tuple[str, ...]:
    counts = np.bincount(table.values[table.live].astype(int))
    top, share = table.lever.value(int(counts.argmax())), f"{counts.max():,} of {counts.sum():,}"
    return (f"The commonest is {top}, in {share} cases.",)


def _trends(table: Table) -> tuple[str, ...]:
    ways: dict[str, list[str]] = {}
    for axis, scale in enumerate(table.scales):
        if scale.labels is None and (way := _trend(np.moveaxis(table.values, axis, -1))):
            ways.setdefault(way, []).append(scale.name)
    said = [f"{way} as {joined(names, 'or')} rises" for way, names in ways.items()]
    return tuple(f"It {', and '.join(said[:count])}." for count in range(len(said), 0, -1))


def _trend(lines: Vector) -> str:
    """Along the last axis, from each cell that acts to the next."""
    if np.isnan(lines).any():
        latest = np.where(np.isnan(lines), 0, np.arange(lines.shape[-1]))
        lines = np.take_along_axis(lines, np.maximum.accumulate(latest, axis=-1), -1)
    moves = np.diff(lines)
    rise, fall = float(np.fmax(moves, 0).sum()), float(np.fmax(-moves, 0).sum())
    if max(rise, fall) <= MOSTLY * (rise + fall):
        return ""
    return f"{'mostly ' * bool(rise and fall)}{'rises' if rise > fall else 'falls'}"
