"""Fitting the ranges of a user's table to the model. `trusted.models.ranges` defines them."""

import math

import numpy as np

from wmdp_engine.choosing.given_edges import fixed_edges, log_edges
from wmdp_engine.choosing.thresholds import LEAST_WIDTH, problem_thresholds, with_thresholds
from wmdp_engine.formats.rounded import Rounded, nearest
from wmdp_engine.formats.selection import Selection
from wmdp_engine.trusted.arrays import Vector
from wmdp_engine.trusted.conventions import STEP
from wmdp_engine.trusted.documents.models import Dynamics, Finite
from wmdp_engine.trusted.documents.parts import StateVariable
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import FROM, POLICY_TABLE, TO, Samples, Tables
from wmdp_engine.trusted.errors import ProblemError, TooLargeError
from wmdp_engine.trusted.models.pairs import Model, even_edges, state_grid
from wmdp_engine.trusted.models.plants.plain import on_plain_cells
from wmdp_engine.trusted.models.ranges import covered, extent, own_grid
from wmdp_engine.trusted.models.stops import going_on, stops_of
from wmdp_engine.trusted.models.thresholds import Threshold, thresholds_of
from wmdp_engine.trusted.space.grid import Axis, Grid, with_steps

# Rows that do not line up make more cells than there are rows.
MOST_CELLS = 10**6


def settle_ranges(
    problem: Problem, tables: Tables, found: Selection, place: str, rounded: Rounded
) -> None:
    """Ends that are the model's own edges, but for rounding, become exactly those."""
    model = _model(problem)
    continuous = [state for state in model.state if state.continuous]
    counted = None
    if place == POLICY_TABLE and not isinstance(model, Dynamics):
        counted = log_edges(problem, model, tables | {place: Samples(found.columns)})
    for state in continuous:
        names = state.name + FROM, state.name + TO
        start, end = written = np.array([found.columns[name] for name in names])
        if (backward := start > end).any():
            raise ProblemError(
                f"{found.place(int(backward.argmax()))}: '{names[0]}' is above '{names[1]}'; "
                "swap them"
            )
        edges = (
            _exported(state, counted[state.name])
            if counted
            else _known_edges(problem, state, start[start == end])
        )
        snapped = _snapped(written, edges, state)
        if _only_owners_differ(written, snapped, _thresholds(problem, state.name)):
            snapped = written
        read = rounded.noted(written, _with_points(snapped))
        # Where some rows go beyond the model, one that ends with it must still hold at that end.
        if read[0].max() < state.span[1]:
            read[1, read[1] == state.span[1]] = read[1].max()
        found.columns.update(zip(names, read, strict=True))
        (low, high), least, most = state.span, read.min(), read.max()
        if state.outside == "wrap" and (least < low or most > high):
            raise ProblemError(
                f"{place}: the angle '{state.name}' goes from {least:.10g} to {most:.10g} there, "
                f"and from {low:.10g} to {high:.10g} in the model; give them the same range"
            )


def require_fit(problem: Problem, tables: Tables, found: Selection, place: str) -> None:
    """A certificate exports one action for each of its cells, and that must be the table's."""
    model, samples = _model(problem), Samples(found.columns)
    whole = state_grid(model, {state.name: state.span for state in model.state})
    if STEP in samples.columns and problem.criterion.steps:
        whole = with_steps(whole, problem.criterion.steps)
    own = own_grid(samples, whole)
    counts = math.prod(extent(samples, axis)[1].astype(float) for axis in own.axes)
    if max(own.size, np.sum(counts)) > max(MOST_CELLS, 2 * samples.rows):
        raise TooLargeError(
            f"{place}: its ranges cut the states into over {MOST_CELLS:,} cells; let its rows "
            "share their ends, and not overlap"
        )
    if place != POLICY_TABLE:
        return
    grid = _certified_grid(problem, tables | {place: samples})
    _require_widths(problem, grid)
    for index, axis in enumerate(own.axes):
        if not axis.continuous:
            continue
        cells = grid.axes[grid.names.index(axis.name)]
        inside = np.flatnonzero(~np.isin(axis.low, cells.owned_low))
        for action in model.action if inside.size else ():
            table = np.moveaxis(_on_own_cells(samples, own, action.name), index, 0)
            changes = np.abs(table[inside] - table[inside - 1]).reshape(inside.size, -1) > 0
            if changes.any():
                edge = axis.low[inside[changes.any(axis=1).argmax()]]
                raise ProblemError(
                    f"{place}: '{action.name}' changes at {axis.name} = {edge:.10g}, inside one of "
                    f"the model's {cells.size:,} cells of '{axis.name}', so the certified policy "
                    f"would not be this table; {_remedy(model, cells, float(edge))}"
                )


def _require_widths(problem: Problem, grid: Grid) -> None:
    if not isinstance(problem.model, Dynamics) or on_plain_cells(problem.criterion.meaning):
        return
    for axis, at in zip(grid.axes, grid.positions, strict=True):
        if axis.continuous and (thin := (axis.high - axis.low < LEAST_WIDTH)[at]).any():
            stops = stops_of(_model(problem.at()), problem.criterion, grid)
            if (thin & going_on(stops, grid)).any():
                raise ProblemError(
                    f"{POLICY_TABLE}: a row holds at {axis.name} = 0 alone, which this criterion "
                    "cannot certify; give it a width, as from 0 to 0.000001"
                )


def _remedy(model: Model, cells: Axis, edge: float) -> str:
    if (above := math.nextafter(edge, math.inf)) in cells.owned_low:
        return (
            f"the problem counts that value itself with those below it, as in {cells.name} <= "
            f"{edge:.10g}, so write it as {above!r} in the table, or compare with < or >= there"
        )
    if isinstance(model, Dynamics):
        return "remove that state's `cells`, and the table's own are used"
    return "a log is counted on equal cells, so set `cells` to put an edge there"


def _model(problem: Problem) -> Model:
    assert not isinstance(problem.model, Finite)
    return problem.model


def _certified_grid(problem: Problem, tables: Tables) -> Grid:
    model = _model(problem)
    if not isinstance(model, Dynamics):
        return state_grid(model, log_edges(problem, model, tables))
    fixed = fixed_edges(model, tables)
    return state_grid(model, with_thresholds(problem, fixed, fixed))


def _on_own_cells(samples: Samples, own: Grid, action: str) -> Vector:
    """NaN where there is no row, or no such column."""
    table, (cells, rows) = np.full(own.size, np.nan), covered(samples, own)
    if action in samples.columns:
        table[cells] = samples.columns[action][rows]
    return table.reshape(own.shape)


def _exported(state: StateVariable, listed: list[float]) -> Vector:
    return np.append(Axis.of_edges(state.name, np.array(listed)).owned_low, listed[-1])


def _known_edges(problem: Problem, state: StateVariable, points: Vector) -> Vector:
    """Those that the problem fixes: by `cells`, or as the range's ends and its thresholds."""
    model = _model(problem)
    if isinstance(model, Dynamics) and state.cells:
        even = {state.name: even_edges(state, state.cells).tolist()}
        return _exported(state, with_thresholds(problem, even, even)[state.name])
    # Of two thresholds at one value, the first says which side owns it.
    owners = dict(reversed(_thresholds(problem, state.name)))
    # But one that has a row to itself is where that row begins.
    if points.size and owners:
        at = np.array(list(owners))
        owners |= dict.fromkeys(at[nearest(at, np.unique(points))[1]].tolist(), False)
    inner = (math.nextafter(edge, math.inf) if closed else edge for edge, closed in owners.items())
    return np.unique([*state.span, *inner])


def _thresholds(problem: Problem, name: str) -> list[Threshold]:
    model = _model(problem)
    if isinstance(model, Dynamics):
        return problem_thresholds(problem)[name]
    return thresholds_of(model, problem.criterion)[name]


def _only_owners_differ(written: Vector, snapped: Vector, thresholds: list[Threshold]) -> bool:
    """Then nothing shows that digits were lost, and the action at a threshold is the user's."""
    low, high = np.sort([written, snapped], axis=0)[:, written != snapped]
    at_threshold = np.isin(low, [each.edge for each in thresholds])
    return bool((at_threshold & (high == np.nextafter(low, np.inf))).all())


def _snapped(ends: Vector, edges: Vector, state: StateVariable) -> Vector:
    """Only its nearest end moves onto an edge, so that no range is lost."""
    distinct, codes = np.unique(ends, return_inverse=True)
    at, near = nearest(distinct, edges, state.span[1] - state.span[0])
    moves = near & (nearest(edges[at], distinct)[0] == np.arange(distinct.size))
    return np.where(moves, edges[at], distinct)[codes].reshape(ends.shape)


def _with_points(ends: Vector) -> Vector:
    """A row from a value to the same holds at that value alone, and the next begins just above."""
    start, end = ends
    point = (start == end) & (end < end.max())
    shifted = np.array([~point & np.isin(start, start[point]), point])
    return np.where(shifted, np.nextafter(ends, np.inf), ends)
