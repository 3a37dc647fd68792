"""The grids that a log may be counted on: a fixed ladder, because its length can be random."""

from collections.abc import Sequence

import numpy as np

from wmdp_engine.trusted.conventions import GRID_LADDER, LISTED_WITHIN, RUNG_LEEWAY
from wmdp_engine.trusted.documents.models import Transitions
from wmdp_engine.trusted.documents.objective import Criterion
from wmdp_engine.trusted.documents.parts import StateVariable
from wmdp_engine.trusted.models.pairs import even_edges
from wmdp_engine.trusted.models.thresholds import Threshold, thresholds_of


def log_grids(model: Transitions, objective: Criterion) -> list[dict[str, list[float]]]:
    """From coarse to fine, with cells about as wide, in the metric, on every axis."""
    continuous = [state for state in model.state if state.continuous]
    widths = {s.name: s.weight * (s.span[1] - s.span[0]) for s in continuous if not s.cells}
    shares = {name: width / max(widths.values()) for name, width in widths.items()}
    thresholds = thresholds_of(model, objective)

    def edges(state: StateVariable, rung: int) -> list[float]:
        own = thresholds[state.name]
        cells = state.cells or _fitting(state, max(1, round(rung * shares[state.name])), own)
        return on_edges(even_edges(state, cells).tolist(), own)

    return [
        {state.name: edges(state, rung) for state in continuous}
        for rung in (GRID_LADDER if widths else GRID_LADDER[:1])
    ]


def on_edges(edges: list[float], thresholds: Sequence[Threshold]) -> list[float]:
    """Each inner edge that is a threshold, up to rounding, becomes exactly the first such."""
    cuts = np.unique(edges)
    listed, within = [[edge] for edge in cuts.tolist()], LISTED_WITHIN * np.diff(cuts).min()
    for threshold in reversed(thresholds):
        at = int(np.abs(cuts - threshold.edge).argmin())
        roomy = 0 < at < cuts.size - 1 and np.nextafter(cuts[at], np.inf) < cuts[at + 1]
        if roomy and abs(cuts[at] - threshold.edge) < within:
            listed[at] = threshold.listed
    return [edge for each in listed for edge in each]


def _fitting(state: StateVariable, cells: int, thresholds: Sequence[Threshold]) -> int:
    """A ball needs equal cells, so their number is what moves the edges onto thresholds."""
    low, high = state.span
    places = np.array([(each.edge - low) / (high - low) for each in thresholds])

    def misses(count: int) -> tuple[int, int]:
        off = np.abs(places * count - np.round(places * count))
        return int((off > LISTED_WITHIN / 2).sum()), abs(count - cells)

    leeway = int(RUNG_LEEWAY * cells) if thresholds else 0
    return min(range(cells - leeway, cells + leeway + 1), key=misses)
