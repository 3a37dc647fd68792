"""What can be said of any table: which actions it takes where, and how they move."""

import math
from itertools import pairwise

import numpy as np

from wmdp_engine.explain.shapes.phrases import digits_for, figure, joined, rounded
from wmdp_engine.explain.shapes.rule import MOST_ROWS, Fit, Rows, Rule
from wmdp_engine.explain.shapes.runs import exact_rows
from wmdp_engine.explain.shapes.table import Table
from wmdp_engine.explain.shapes.variables import MOST_LISTED, Scale
from wmdp_engine.trusted.arrays import Vector

MOSTLY = 0.9
BANDS = 10
SETTLED_SHARE = 0.5
USUAL_SHARE, MOST_STRETCHES = 0.75, 3
RANGES_NOTE = "The rows give ranges; the table has the action for each state."


def in_ranges(table: Table) -> Rule:
    names = [scale.name for scale in table.scales]
    causes = joined(names) if len(", ".join(names)) <= 70 else f"{len(names)} variables"
    cases, notes = rows_of(table)
    clause = f"{table.lever.do_one_of(table.values)}, depending on {causes}"
    more = (*_by_step(table), *_trends(table)) if table.lever.labels is None else ()
    more = (*_settled(table), *more, *_commonest(table))
    return Rule(clause, Fit.RANGES, more=more, cases=cases, notes=notes)


def rows_of(table: Table, most: int = MOST_ROWS) -> tuple[Rows, tuple[str, ...]]:
    """A short table in full, and a long one by the variable that tells most."""
    if (exact := exact_rows(table)) and len(exact[0]) <= most:
        return exact
    if _is_a_list(table, most):
        return _by_action(table, most)
    axis = max(range(len(table.scales)), key=lambda axis: _telling(table, axis))
    scale, lines = table.scales[axis], np.moveaxis(table.values, axis, 0)
    rows = [
        (
            f"{scale.name} is {where}",
            table.lever.do_one_of(lines[cells]) + _usual(table, lines[cells]),
        )
        for where, cells in _bands(scale, most)
        if not np.isnan(lines[cells]).all()
    ]
    if len({do for _, do in rows}) == 1:
        return [], ("The table has the action for each state.",)
    return rows, (RANGES_NOTE,)


def _is_a_list(table: Table, most: int) -> bool:
    """Of states that have names, or whose numbers tell nothing of the action."""
    if len(table.scales) > 1 or table.scales[0].continuous:
        return False
    if table.scales[0].labels is not None:
        return True
    taken = table.values[table.live]
    jumpy = np.count_nonzero(np.diff(taken)) > taken.size / 5 and not _trend(taken)
    return bool(jumpy and np.unique(table.values[table.sample]).size <= min(most, 4))


def _usual(table: Table, values: Vector) -> str:
    """The action that most of these cells take, unless all do."""
    taken = values[~np.isnan(values)]
    middle = np.partition(taken, taken.size // 2)[taken.size // 2]
    share = 100 * int((taken == middle).sum()) // taken.size
    return f"; {table.lever.value(middle)} in {share}% of the cells" if 60 <= share < 100 else ""


def _telling(table: Table, axis: int) -> float:
    """How much of the action's spread a variable's bands account for."""
    scale, at, taken = table.scales[axis], table.sample[axis], table.values[table.sample]
    if scale.labels is not None and scale.size > MOST_ROWS:
        return -1
    bands = at * min(scale.size, MOST_ROWS) // scale.size
    sums = np.bincount(bands, taken - taken.mean())
    return float((sums**2 / np.maximum(np.bincount(bands), 1)).sum())


def _bands(scale: Scale, most: int) -> list[tuple[str, slice]]:
    if not scale.continuous:
        count = math.ceil(scale.size / most)
        ends = [(a, min(a + count, scale.size)) for a in range(0, scale.size, count)]
        return [(scale.stretch(a, b - 1), slice(a, b)) for a, b in ends]
    # Round limits need not be edges, so a band takes in every cell that it touches.
    low, high = float(scale.low[0]), float(scale.high[-1])
    least = (high - low) / max(min(BANDS, most - 1), 1)
    unit = 10.0 ** math.floor(math.log10(least))
    width = next(unit * k for k in (1, 2, 2.5, 5, 10, 20) if unit * k >= least)
    marks = {rounded(k * width, 12) for k in range(int(low // width), int(high // width) + 2)}
    inner = sorted(x for x in marks if low + width / 4 < x < high - width / 4)
    bands = []
    for a, b in pairwise([-np.inf, *inner[: most - 1], np.inf]):
        limits = [f"at least {figure(a)}"] if a > -np.inf else []
        limits += [f"below {figure(b)}"] if b < np.inf else []
        first = max(int(np.searchsorted(scale.low, a, "right")) - 1, 0)
        cells = slice(first, int(np.searchsorted(scale.low, b)))
        bands.append((" but ".join(limits) or "anything", cells))
    return bands


def _by_action(table: Table, most: int) -> tuple[Rows, tuple[str, ...]]:
    scale = table.scales[0]
    actions, counts = np.unique(table.values[table.live], return_counts=True)
    shown = np.argsort(-counts, kind="stable")[:most]
    rows = [
        (f"{scale.name} is {scale.among(np.flatnonzero(table.values == x))}", table.lever.do(x))
        for x in actions[shown]
    ]
    unnamed = counts.sum() - np.where(counts[shown] > MOST_LISTED, 3, counts[shown]).sum()
    note = f"The rows leave {unnamed:,} of the {counts.sum():,} states unnamed; the table has all."
    return rows, (note,) * bool(unnamed)


def _settled(table: Table) -> tuple[str, ...]:
    """The ends of a variable's range in which the action is the same, if they are most of it."""
    for axis, scale in enumerate(table.scales):
        if not scale.is_quantity:
            continue
        lines = np.moveaxis(table.values, axis, 0).reshape(scale.size, -1)
        least, greatest = np.fmin.reduce(lines, 1), np.fmax.reduce(lines, 1)
        acting = np.flatnonzero(~np.isnan(least))
        only = np.where(least == greatest, least, np.nan)[acting]
        first, last = int((only == only[0]).argmin()), int((only == only[-1])[::-1].argmin())
        ends: list[tuple[float, int | None, int | None]] = []
        ends += [(only[0], None, int(acting[first - 1]))] if first else []
        ends += [(only[-1], int(acting[-last]), None)] if last else []
        if first + last >= SETTLED_SHARE * acting.size:
            value, name = table.lever.value, scale.name
            said = [f"{value(x)} whenever {name} is {scale.stretch(a, b)}" for x, a, b in ends]
            return (f"It is {', and '.join(said)}.",)
    return ()


def _by_step(table: Table) -> tuple[str, ...]:
    """The steps in which the action is mostly high, and those in which it is mostly low."""
    steps, (low, high) = table.scales[0], table.span
    if not steps.is_step or len(table.scales) == 1:
        return ()
    middle = (low + high) / 2
    middle = 0 if low < 0 < high else rounded(middle, digits_for(middle, (high - low) / 4))
    lines, said = table.values.reshape(steps.size, -1), []
    acting = np.maximum((~np.isnan(lines)).sum(axis=1), 1)
    for side, cells in ("above", lines > middle), ("below", lines < middle):
        mostly = cells.sum(axis=1) >= USUAL_SHARE * acting
        runs = np.flatnonzero(np.diff(mostly, prepend=False, append=False)).reshape(-1, 2)
        if not 0 < len(runs) <= MOST_STRETCHES:
            return ()
        where = joined([steps.stretch(a, b - 1).replace(" or ", " to ") for a, b in runs.tolist()])
        said.append(f"{side} {figure(middle)} at step{'s' * int(mostly.sum() > 1)} {where}")
    return (f"It is mostly {said[0]}, and {said[1]}.",)


def _commonest(table: Table) -> tuple[str, ...]:
    taken = table.values[table.live]
    if table.lever.labels is not None:
        counts = np.bincount(taken.astype(int))
        top, share = table.lever.value(int(counts.argmax())), 100 * counts.max() // taken.size
        return (f"The commonest is {top}, in {share}% of the table's cells.",) if share else ()
    if np.unique(table.values[table.sample]).size == 2:
        lows, highs = (100 * int((taken == end).sum()) // taken.size for end in table.span)
        top = table.lever.value(table.span[highs > lows])
        return (f"The commonest is {top}, in {max(lows, highs)}% of the table's cells.",)
    share = 100 * int(((taken == table.span[0]) | (taken == table.span[1])).sum()) // taken.size
    if 60 <= share < 100:
        return (f"It is at one of those two ends in {share}% of the table's cells.",)
    return ()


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
