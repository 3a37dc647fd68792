"""An action that is nearly linear in the state, between the values at which it saturates."""

import numpy as np

from wmdp_engine.explain.shapes.phrases import digits_for, figure, is_short, rounded
from wmdp_engine.explain.shapes.rule import Fit, Rule
from wmdp_engine.explain.shapes.table import Table
from wmdp_engine.trusted.arrays import Vector

NEAR_SHARE = 0.1
"""Of the action's range: the largest deviation, at cells' centres, of what counts as linear."""
ROUGH_SHARE = 0.04
RIPPLE_SHARE = 0.005
FEWEST_VALUES = 5


def nearly_constant(table: Table) -> Rule | None:
    """For an action of any value, whose ripples come from the solver's grid."""
    low, high = table.span
    if table.lever.labels is not None or high - low > RIPPLE_SHARE * min(abs(low), abs(high)):
        return None
    if table.lever.pack or np.unique(table.values[table.sample]).size < FEWEST_VALUES:
        return None
    middle = rounded((low + high) / 2, digits_for(low, high - low))
    error = max(high - middle, middle - low)
    return Rule(f"{table.lever.verb} about {figure(middle)}", Fit.NEAR, error, error)


def linear_gain(table: Table) -> Rule | None:
    if not table.is_numeric:
        return None
    (low, high), taken = table.span, table.values[table.sample]
    states = np.column_stack(
        [s.centres[at] for s, at in zip(table.scales, table.sample, strict=True)]
    )
    inner = (low < taken) & (taken < high)
    if np.unique(taken).size < FEWEST_VALUES or inner.sum() < states.shape[1] + 2:
        return None
    tolerance = NEAR_SHARE * (high - low)
    gains, offset = _fitted(states[inner], taken[inner])
    if _deviation(states @ gains + offset, taken, low, high) > tolerance:
        return None
    gains, offset, point = _simplest(states, taken, inner, gains, offset, (low, high))
    if not gains.any():
        return None
    middle, reach = table.weighted(gains)
    middle = np.where(table.live, middle + offset - gains[0] * point, np.nan)
    margin = max(_deviation(middle, table.values, low, high), 1e-9 * (high - low))
    floor = _short(low, high - low) if np.nanmin(middle) < low - margin else -np.inf
    ceiling = _short(high, high - low) if np.nanmax(middle) > high + margin else np.inf
    errors = [
        _deviation(middle + side * reach, table.values, floor, ceiling) for side in (0, -1, 1)
    ]
    if errors[0] > tolerance:
        return None
    error = max(errors) if max(errors) > min(1e-11 * (high - low), 1e-3) else 0
    about = "roughly " if errors[0] > ROUGH_SHARE * (high - low) else "about " * bool(error)
    formula, lever = _formula(table, gains, offset, point), table.lever
    names = [scale.name for scale in table.scales]
    return Rule(
        f"{lever.verb} {about}{formula}{_limits(floor, ceiling)}",
        Fit.NEAR if error else Fit.EXACT,
        error,
        errors[0] if error else 0,
        family=f"{lever.verb} a near-linear function of {' and '.join(names)}",
        figures={f"the gain on {n}": float(g) for n, g in zip(names, gains, strict=True)},
    )


def _fitted(states: Vector, taken: Vector) -> tuple[Vector, float]:
    centre, spread = states.mean(axis=0), np.ptp(states, axis=0)
    spread = np.where(spread > 0, spread, 1)
    gains = (
        np.linalg.lstsq((states - centre) / spread, taken - taken.mean(), rcond=None)[0] / spread
    )
    return gains, float(taken.mean() - centre @ gains)


def _deviation(line: Vector, taken: Vector, low: float, high: float) -> float:
    return float(np.fmax.reduce(np.abs(np.clip(line, low, high) - taken), axis=None))


def _simplest(
    states: Vector,
    taken: Vector,
    inner: Vector,
    gains: Vector,
    offset: float,
    span: tuple[float, float],
) -> tuple[Vector, float, float]:
    """The gains, offset and set point with the fewest terms and digits that fit about as well."""
    best, size = _deviation(states @ gains + offset, taken, *span), span[1] - span[0]
    enough = 1.25 * best + 1e-9 * size
    gains = np.where(np.abs(gains) * np.ptp(states, axis=0) > enough / 20, gains, 0)
    through_zero = np.linalg.lstsq(states[inner] * (gains != 0), taken[inner], rcond=None)[0]
    for exact, shifted in ((through_zero * (gains != 0), False), (gains, True)):
        for digits in range(2, 13 if shifted else 6):
            short = np.array([rounded(gain, digits) for gain in exact])
            rest = float((taken - states @ short)[inner].mean()) if shifted else 0.0
            rest, point = _offset_or_point(short, rest, states, span, max(best / 3, 1e-9 * size))
            if _deviation(states @ short + rest - short[0] * point, taken, *span) <= enough:
                return short, rest, point
    return np.array([rounded(gain, 12) for gain in gains]), rounded(offset, 12), 0.0


def _offset_or_point(
    gains: Vector, offset: float, states: Vector, span: tuple[float, float], detail: float
) -> tuple[float, float]:
    """An action of one state that changes sign is written around the state at which it does."""
    if gains.size == 1 and gains[0] and offset and span[0] < 0 < span[1]:
        point = -offset / gains[0]
        if states.min() < point < states.max():
            return 0.0, rounded(point, digits_for(point, detail / abs(gains[0])))
    return (rounded(offset, digits_for(offset, detail)) if abs(offset) > detail else 0.0), 0.0


def _short(limit: float, size: float) -> float:
    return limit if is_short(limit) else rounded(limit, digits_for(limit, size / 1000))


def _formula(table: Table, gains: Vector, offset: float, point: float) -> str:
    names = [scale.name for scale in table.scales]
    if point:
        names = [f"({names[0]} {'-' if point > 0 else '+'} {figure(abs(point))})"]
    terms = [
        (gain, name if abs(gain) == 1 else f"{figure(abs(gain))} × {name}")
        for gain, name in zip(gains, names, strict=True)
        if gain
    ]
    if offset:
        terms.insert(0 if offset > 0 > terms[0][0] else len(terms), (offset, figure(abs(offset))))
    rest = "".join(f" {'-' if sign < 0 else '+'} {term}" for sign, term in terms[1:])
    return f"{'-' if terms[0][0] < 0 else ''}{terms[0][1]}{rest}"


def _limits(floor: float, ceiling: float) -> str:
    if np.isfinite(floor) and np.isfinite(ceiling):
        return f", kept between {figure(floor)} and {figure(ceiling)}"
    if np.isfinite(floor):
        return f", but at least {figure(floor)}"
    return f", but at most {figure(ceiling)}" if np.isfinite(ceiling) else ""
