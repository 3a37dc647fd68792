"""The grids that a log may be counted on: a fixed ladder, because its length can be random."""

from wmdp_engine.trusted.conventions import GRID_LADDER
from wmdp_engine.trusted.documents.models import Transitions
from wmdp_engine.trusted.models.pairs import even_edges


def log_grids(model: Transitions) -> list[dict[str, list[float]]]:
    """From coarse to fine, with cells about as wide, in the metric, on every axis."""
    continuous = [state for state in model.state if state.continuous]
    widths = {s.name: s.weight * (s.span[1] - s.span[0]) for s in continuous if not s.cells}
    shares = {name: width / max(widths.values()) for name, width in widths.items()}
    return [
        {
            s.name: even_edges(s, s.cells or max(1, round(rung * shares[s.name]))).tolist()
            for s in continuous
        }
        for rung in (GRID_LADDER if widths else GRID_LADDER[:1])
    ]
