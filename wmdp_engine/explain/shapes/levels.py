"""Up to a level: with a reorder point, a largest amount, whole packs, or on a sum of stocks."""

from dataclasses import dataclass, replace

import numpy as np

from wmdp_engine.explain.shapes.phrases import amount, digits_for, figure, is_short, joined, rounded
from wmdp_engine.explain.shapes.rule import LARGEST, LEVEL, WITHIN_ALLOWED, Fit, Rows, Rule
from wmdp_engine.explain.shapes.runs import rounding_note
from wmdp_engine.explain.shapes.table import Table
from wmdp_engine.trusted.arrays import Indices, Mask, Vector

MOST_EXCEPTIONS = 3
MATCHES_PER_EXCEPTION = 4
NEAR_SHARE = 0.03


@dataclass(frozen=True)
class Level:
    level: float
    cap: float = np.inf
    pack: float = 0
    point: float = np.inf
    """Above this position, nothing."""
    limited: bool = False
    """Whether `allowed` cuts the amount short anywhere."""

    def amounts(self, position: Vector) -> Vector:
        short = np.maximum(self.level - position, 0)
        if self.pack:
            short = np.ceil(short / self.pack - 1e-9) * self.pack
        return np.where(position <= self.point, np.minimum(short, self.cap), 0.0)


def up_to_level(table: Table) -> Rule | None:
    if not table.is_numeric or table.span[0] < 0:
        return None
    taken = table.values[table.sample]
    sizes = np.unique(taken[taken > 0]).size
    if sizes < (1 if table.lever.orders else 3):
        return None
    if any(scale.continuous for scale in table.scales):
        return _near(table) if sizes > 3 else None
    return _exact(table, sizes) or (_near(table) if sizes > 8 else None)


def _sampled(table: Table) -> tuple[Vector, Vector, Mask]:
    """The position, the amount, and whether nothing but the level can have set it."""
    position = sum(s.centres[at] for s, at in zip(table.scales, table.sample, strict=True))
    taken, held = table.values[table.sample], table.at_limit[table.sample]
    ordering = taken > 0
    free = ordering & (taken < table.span[1]) & ~held
    return np.asarray(position), taken, free if free.any() else ordering


def _exact(table: Table, sizes: int) -> Rule | None:
    position, taken, free = _sampled(table)
    reached, most = (position + taken)[free], table.span[1]
    levels = {_commonest(reached), float(reached.max())}
    # A smaller cap would have an exception that breaks it.
    guesses = [Level(_tidy(level), most) for level in sorted(levels)]
    if sizes > 1 and np.ptp(reached) > 0:
        packs = {
            table.lever.pack,
            float(taken[taken > 0].min()),
            _commonest(np.diff(np.unique(taken))),
        }
        guesses += [Level(_tidy(float(reached.min())), most, _tidy(p)) for p in sorted(packs) if p]
    held = table.at_limit[table.sample]
    tried = [_matched(guess, position, taken, held) for guess in guesses]
    best = int(np.argmin([wrong.sum() for _, wrong in tried]))
    guess, wrong = guesses[best], tried[best][1]
    if wrong.sum() > MOST_EXCEPTIONS or not is_short(guess.level):
        return None
    position, taken = table.weighted(np.ones(len(table.scales)))[0], table.values
    found, wrong = _matched(guess, position, taken, table.at_limit)
    exceptions = np.flatnonzero(wrong)
    matches = np.unique(taken[~wrong & (taken > 0)]).size if exceptions.size else sizes
    if exceptions.size > min(MOST_EXCEPTIONS, matches // MATCHES_PER_EXCEPTION):
        return None
    if sizes == 1 and found != Level(found.level):
        return None  # one amount below a threshold
    return _with_exceptions(_worded(table, found, position), table, exceptions)


def _tidy(level: float) -> float:
    """Without the last bits of a sum of decimals."""
    return level if level.is_integer() else rounded(level, 13)


def _commonest(values: Vector) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[::-1][counts[::-1].argmax()])


def _matched(guess: Level, position: Vector, taken: Vector, held: Mask) -> tuple[Level, Mask]:
    """With only the conditions that these cells need, and the cells that it gets wrong."""
    most = float(np.nanmax(taken))
    slack = min(1e-11 * max(abs(guess.level), most), 1e-3)  # whole numbers must match exactly
    wanted = Level(guess.level, pack=guess.pack).amounts(position)
    capped = np.minimum(wanted, guess.cap)
    same, short = np.abs(capped - taken) <= slack, held & (taken < capped - slack)
    point = float(position[(same | short) & (taken > 0)].max(initial=-np.inf))
    below = position <= point + slack
    waits = (~below & (taken == 0) & (capped > slack) & ~short).any() and np.isfinite(point)
    below |= not waits
    cut = below & same & (wanted > capped + slack)
    if (below & short).any() and held[cut].all():  # `allowed` then accounts for the cap too
        short, cut = short | cut, np.zeros_like(cut)
    cap = guess.cap if cut.any() else np.inf
    right = np.where(below, np.abs(np.minimum(wanted, cap) - taken) <= slack, taken == 0)
    found = Level(
        guess.level, cap, guess.pack, point if waits else np.inf, bool((below & short).any())
    )
    return found, ~(right | (below & short) | np.isnan(taken))


def _near(table: Table) -> Rule | None:
    """Within a cell's width, the gap between listed amounts, or a small share of the largest."""
    position, taken, free = _sampled(table)
    widths = sum((s.high - s.low)[at] for s, at in zip(table.scales, table.sample, strict=True))
    most, reached = table.span[1], (position + taken)[free]
    tolerance = max(NEAR_SHARE * most, float(np.median(widths)) + table.lever.pack / 2)
    if np.ptp(reached) > 2 * tolerance or tolerance > np.ptp(taken[taken > 0]) / 3:
        return None
    middle = float(reached.min() + reached.max()) / 2
    detail = max(float(np.ptp(reached)), float(np.median(widths)), 1e-9 * most) / 2
    found = Level(rounded(middle, digits_for(middle, detail)))
    position, reach = table.weighted(np.ones(len(table.scales)))
    values, live = table.values, table.live
    if (found.amounts(position)[live] > most + tolerance).any():
        found = replace(found, cap=most if is_short(most) else rounded(most, 4))
    if len(table.scales) == 1 and (found.amounts(position)[values == 0] > tolerance).any():
        found = replace(found, point=float(position[values > 0].max()))
    # A reorder point lies on an edge, so each cell is wholly on one side of it.
    sloped, below = replace(found, point=np.inf), position <= found.point
    errors = [
        float(np.nanmax(np.abs(sloped.amounts(position + side * reach) * below - values)))
        for side in (0, -1, 1)
    ]
    if errors[0] > tolerance:
        return None
    rule = _worded(table, found, position, "about ")
    cases = [(when, Rule(do, error=max(errors)).text) for when, do in rule.cases]
    return replace(rule, fit=Fit.NEAR, error=max(errors), central_error=errors[0], cases=cases)


def _worded(table: Table, found: Level, position: Vector, about: str = "") -> Rule:
    lever, level, names = table.lever, figure(found.level), [s.name for s in table.scales]
    total = " + ".join(names)
    stock = total if len(names) == 1 else f"({total})"
    aim = "order up to" if lever.orders else f"set {lever.name} so that {total} + {lever.name} is"
    terms = f" or just above, in multiples of {figure(found.pack)}" * bool(found.pack)
    counting = f", counting {total}" * (lever.orders and not table.scales[0].alone)
    limits = [f"at most {amount(found.cap)} at a time"] if found.cap < np.inf else []
    limits += [WITHIN_ALLOWED] * found.limited
    but = f", but {joined(limits)}" * bool(limits)
    gap = f"{about}{level} minus {stock}"
    gap += f", rounded up to a multiple of {figure(found.pack)}" * bool(found.pack)
    figures, notes, more = {LEVEL: found.level}, tuple[str, ...](), tuple[str, ...]()
    low, high, family = f"below {level}", f"{level} or more", f"{aim} a level{terms}{counting}"
    if found.point < np.inf:
        low, high, figures["the reorder point"], notes = _sides(table, found.point, position)
        family = f"{aim} a level{terms} once {total} falls to a reorder point"
    if found.point < np.inf or not lever.orders:
        clause = f"when {total} is {low}, {aim} {about}{level}{terms}{but}; otherwise {lever.do(0)}"
    else:
        clause = f"{aim} {about}{level}{terms}{counting}{but}"
        more = (f"That is {gap}, or nothing from {about}{level} up.",) * (
            not (found.pack or limits)
        )
        more += (f"Order nothing when {total} is {about}{high}.",)
    if found.cap < np.inf:
        figures[LARGEST] = found.cap
    cases = [(f"{total} is {low}", f"{lever.verb} {gap}{but}")]
    if (position[table.live] >= min(found.level, np.nextafter(found.point, np.inf))).any():
        cases.append((f"{total} is {high}", lever.do(0)))
    legend = f"The amount is the level minus {stock}, and never below 0."
    return Rule(
        clause,
        more=more,
        cases=cases,
        notes=notes,
        legend=legend,
        family=family,
        figures=figures,
        limited=found.limited,
    )


def _sides(table: Table, point: float, position: Vector) -> tuple[str, str, float, tuple[str, ...]]:
    scale = table.scales[0]
    if not scale.continuous:
        return f"{figure(point)} or less", f"above {figure(point)}", point, ()
    last = int(np.searchsorted(position, point))
    low, high = scale.stretch(None, last), scale.stretch(last + 1, None)
    return low, high, float(scale.high[last]), rounding_note(scale, [last + 1])


def _with_exceptions(rule: Rule, table: Table, cells: Indices) -> Rule:
    if not cells.size:
        return rule
    rows: Rows = [(table.place(cell), table.lever.do(table.values.flat[cell])) for cell in cells]
    but = "; ".join(f"when {when}, {do}" for when, do in rows)
    return Rule(
        f"{rule.clause}. As {'an exception' if cells.size == 1 else 'exceptions'}, {but}",
        Fit.NEAR,
        legend=rule.legend,
        cases=rows + [(f"otherwise, {when}", do) for when, do in rule.cases],
    )
