"""Cell edges that are settled before any search: by `cells`, a supplied policy or a log's size."""

import math

import numpy as np

from wmdp_engine.choosing.edges import among
from wmdp_engine.choosing.limits import MAX_PAIRS
from wmdp_engine.choosing.plant_sizes import dimensions
from wmdp_engine.trusted.documents.models import Dynamics, Transitions
from wmdp_engine.trusted.documents.parts import StateVariable
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.documents.samples import DATA, EARLIER_POLICY, POLICY_TABLE, Tables
from wmdp_engine.trusted.models.logs.grids import log_grids
from wmdp_engine.trusted.models.pairs import even_edges, state_grid
from wmdp_engine.trusted.models.ranges import has_ranges, own_grid
from wmdp_engine.trusted.models.supplied import earlier_policy

Edges = dict[str, list[float]]

# The cells of each axis for a table of a few rows, by the number of continuous state variables.
TABLE_CELLS = {1: 200, 2: 40, 3: 12, 4: 6}


def fixed_edges(model: Dynamics, tables: Tables) -> Edges:
    """The user's `cells`, or those of a supplied policy, on which it is certified most tightly."""
    supplied, edges = _supplied_edges(model, tables), {}
    for state in model.state:
        kept = supplied.get(state.name)
        if state.cells:
            edges[state.name] = even_edges(state, state.cells).tolist()
        elif state.continuous and kept and (kept[0], kept[-1]) == state.span:
            if POLICY_TABLE in tables:
                kept = _divided(model, state, kept)
            if kept[-2] == kept[-1]:  # the range's end has a cell to itself
                kept = [*kept[:-2], *[math.nextafter(kept[-1], -math.inf)] * 2, kept[-1]]
            edges[state.name] = kept
    return edges


def _divided(model: Dynamics, state: StateVariable, edges: list[float]) -> list[float]:
    """A few wide rows would make a poor grid. An export's many cells stay as they are."""
    axes = dimensions(model)
    listed = math.prod(v.count for v in (*model.state, *model.action) if math.isfinite(v.count))
    affordable = (MAX_PAIRS / 4 / listed) ** (1 / axes)
    count = int(min(TABLE_CELLS[axes], affordable))
    if len(edges) - 1 > max(count / 4, 4):
        return edges
    even = even_edges(state, count)
    apart = np.abs(even[:, None] - edges).min(axis=1) > (even[1] - even[0]) / 4
    return sorted([*edges, *even[apart].tolist()])


def _supplied_edges(model: Dynamics | Transitions, tables: Tables) -> Edges:
    """Those of an earlier policy, or of a table of ranges, as they are exported."""
    axes = earlier_policy(tables).axes if EARLIER_POLICY in tables else []
    if table := tables.get(POLICY_TABLE):
        whole = state_grid(model, {state.name: state.span for state in model.state})
        if has_ranges(table, whole):
            axes = [axis.exported() for axis in own_grid(table, whole).axes]
    return {axis["name"]: axis["edges"] for axis in axes if "edges" in axis}


def log_edges(problem: Problem, model: Transitions, tables: Tables) -> Edges:
    """The rung that suits the number of rows, among any that have a supplied table's edges."""
    axes, discrete, n = dimensions(model), discrete_pairs(model), tables[DATA].total
    # The power balances the grid's part against the data's, and the factor is measured.
    factor = np.clip(0.8 + 0.1 * math.log(n / discrete), 1, 2) / max(axes, 1)
    side = factor * (n / discrete) ** (1 / (axes + 2))
    wanted = side**axes

    def misfit(edges: Edges) -> float:
        cells = math.prod(len(each) - 1 for each in edges.values())
        return math.inf if cells * discrete > MAX_PAIRS else abs(math.log(cells / wanted))

    rungs = sorted(log_grids(model, problem.criterion), key=misfit)
    needed = _supplied_edges(model, tables) if POLICY_TABLE in tables else {}
    fitting = (
        rung
        for rung in rungs
        if misfit(rung) < math.inf and all(among(own, rung[name]) for name, own in needed.items())
    )
    return next(fitting, rungs[0])


def discrete_pairs(model: Dynamics | Transitions) -> float:
    states = (state.count for state in model.state if not state.continuous)
    return math.prod(states) * math.prod(action.count for action in model.action)
