"""Lipschitz constants of a model's expressions, proved over the whole declared domain.

Continuous variables use interval derivatives, and discrete ones exact differences. Two named
values are 1 apart. A constant that cannot be proved is infinite.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wmdp_engine.trusted.documents.parts import ActionVariable, StateVariable, Variable
from wmdp_engine.trusted.documents.recipe import Resolution
from wmdp_engine.trusted.expressions import Expression, Interval, enclose, slope
from wmdp_engine.trusted.rounding import largest, rate, up
from wmdp_engine.trusted.space.grid import Axis


def constants_of(
    expression: Expression,
    variables: Sequence[Variable],
    targets: Iterable[str],
    resolution: Resolution,
    parameters: Mapping[str, tuple[float, float]] | None = None,
) -> dict[str, float]:
    """The constant in each target, with each parameter anywhere in its interval."""
    used = {v.name: v for v in variables if v.name in expression.names}
    pieces = {name: _pieces(variable, resolution) for name, variable in used.items()}
    fixed = {n: Interval(np.array(a), np.array(b)) for n, (a, b) in (parameters or {}).items()}
    found = dict.fromkeys(targets, 0.0)
    fine = _coarsened(pieces, resolution.difference_boxes)
    coarse = _coarsened(pieces, resolution.slope_boxes)
    all_points = not fixed and all(_are_points(each) for each in fine.values())
    values = None
    for axis, name in enumerate(used):
        if name not in found:
            continue
        constant = math.inf
        if used[name].names or _are_points(fine[name]):
            values = values or enclose(expression, _env(fine) | fixed)
            constant = _differences(values, axis, None if used[name].names else fine[name])
        if not used[name].names and not all_points:
            joined = _joined(used[name], coarse[name])
            slopes = slope(expression, _env(coarse | {name: joined}) | fixed, name)
            constant = min(constant, largest([float(slopes.max())]))
        found[name] = up(constant)
    return found


def domain(variables: Sequence[Variable], resolution: Resolution, most: int) -> dict[str, Interval]:
    """At most so many boxes, which cover every value of these variables."""
    return _env(_coarsened({each.name: _pieces(each, resolution) for each in variables}, most))


def in_metric(constants: Mapping[str, float], states: Iterable[StateVariable]) -> float:
    """One constant for the weighted ℓ1 metric, from those of each variable."""
    return up(largest(float(rate(constants[state.name], state.weight)) for state in states))


def _pieces(variable: Variable, resolution: Resolution) -> Interval:
    listed = variable.values or (isinstance(variable, ActionVariable) and not variable.ranged)
    if listed or variable.count <= resolution.difference_boxes:
        return Interval.point(Axis.of_variable(variable).low)
    low, high = variable.span
    if math.isinf(high - low):
        return Interval(np.array([low]), np.array([high]))
    edges = np.linspace(low, high, resolution.slope_pieces + 1)
    return Interval(edges[:-1], edges[1:])


def _joined(variable: Variable, pieces: Interval) -> Interval:
    """Stretches whose slopes bound that between any two values, as each meets the next at a value.

    A list has entries at whole numbers alone, so it can be flat on both sides of an edge between
    two of them. The step across each such edge is therefore a stretch too.
    """
    low, high = pieces.lo, np.append(pieces.lo[1:], pieces.hi[-1])
    split = low[(low != np.floor(low)) & (variable.integer and not variable.values)]
    return Interval(np.append(low, np.floor(split)), np.append(high, np.ceil(split)))


def _are_points(pieces: Interval) -> bool:
    return pieces.lo is pieces.hi


def _coarsened(pieces: Mapping[str, Interval], limit: int) -> dict[str, Interval]:
    """Neighbours are merged, so the pieces still cover every value."""
    result = dict(pieces)
    while math.prod(each.lo.size for each in result.values()) > limit:
        name = max(result, key=lambda name: result[name].lo.size)
        low, high = result[name]
        result[name] = Interval(low[::2], np.append(high[1:-1:2], high[-1]))
    return result


def _env(pieces: Mapping[str, Interval]) -> dict[str, Interval]:
    shapes = [(-1,) + (1,) * (len(pieces) - 1 - axis) for axis in range(len(pieces))]
    return {
        name: Interval(each.lo.reshape(shape), each.hi.reshape(shape))
        for (name, each), shape in zip(pieces.items(), shapes, strict=True)
    }


def _differences(values: Interval, axis: int, points: Interval | None) -> float:
    """The steepest step between neighbouring points or, among names, the widest spread."""
    low, high = np.moveaxis(values.lo, axis, -1), np.moveaxis(values.hi, axis, -1)
    with np.errstate(invalid="ignore", over="ignore"):
        if points is None:
            slopes = high.max(axis=-1) - low.min(axis=-1)
        else:
            steps = np.maximum(high[..., 1:] - low[..., :-1], high[..., :-1] - low[..., 1:])
            slopes = rate(steps, np.diff(points.lo))
    return largest([float(np.max(slopes, initial=0.0))])
