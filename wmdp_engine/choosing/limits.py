"""The work budget. A problem past it is refused before anything is allocated."""

from wmdp_engine.trusted.errors import TooLargeError
from wmdp_engine.trusted.models.context import Limits

MAX_CELLS = 10**7
MAX_DECISIONS = 2 * 10**7
MAX_ACTIONS = 10**5
MAX_PAIRS = 2**22
MAX_PLANT_ROWS = 6 * 10**6
MAX_FINITE_PAIRS = 5 * 10**7
MAX_OUTCOMES = 10**9
MAX_STORED_OUTCOMES = 10**8
MAX_PAIRWISE_STATES = 5000

_REDUCE = "use fewer `cells`, narrower integer ranges or fewer actions"


def require_pairs_fit(cells: float, actions: float, limit: int = MAX_PAIRS) -> None:
    if cells > MAX_CELLS or actions > MAX_ACTIONS or cells * actions > limit:
        raise TooLargeError(
            f"the model has {cells:,.0f} cells × {actions:,.0f} actions, and the limits are "
            f"{MAX_CELLS:,} cells, {MAX_ACTIONS:,} actions and {limit:,} pairs; {_REDUCE}"
        )


def require_steps_fit(steps: int, cells: float) -> None:
    """A policy has an action, and a certificate its values, for each step and cell."""
    if steps * cells > MAX_DECISIONS:
        raise TooLargeError(
            f"the policy would have {steps:,} steps × {cells:,.0f} cells, and the limit is "
            f"{MAX_DECISIONS:,}; use fewer `steps`, fewer `cells` or narrower integer ranges, or a "
            "criterion with no `steps`"
        )


def require_outcomes_fit(cells: float, actions: float, bins: float, own_bins: float) -> None:
    pairs = cells * actions
    if pairs * bins > MAX_OUTCOMES or pairs * own_bins > MAX_STORED_OUTCOMES or bins > 10**6:
        raise TooLargeError(
            f"the model has {cells:,.0f} cells × {actions:,.0f} actions × {bins:,.0f} bins of "
            f"noise, of which {pairs * own_bins:,.0f} outcomes must be stored; the limits are "
            f"{MAX_OUTCOMES:,} outcomes, {MAX_STORED_OUTCOMES:,} stored and 1,000,000 bins; "
            f"{_REDUCE}, or fewer noise `values`"
        )


def require_rows_fit(cells: float, modes: float, segments: int) -> None:
    """For a plant whose ranges of actions need this many segments at least."""
    if cells * modes * segments > MAX_PLANT_ROWS or modes > MAX_ACTIONS:
        raise TooLargeError(
            f"the model has {cells:,.0f} cells × {modes:,.0f} listed actions, and the limit is "
            f"{MAX_PLANT_ROWS // segments:,}; {_REDUCE}, or leave `cells` to the engine"
        )


class WorkBudget(Limits):
    def finite_pairs(self, states: int, actions: int) -> None:
        require_pairs_fit(states, actions, MAX_FINITE_PAIRS)

    def pairwise_states(self, states: int) -> None:
        if states > MAX_PAIRWISE_STATES:
            raise TooLargeError(
                f"this metric needs all pairs of {states:,} states, and the limit is "
                f"{MAX_PAIRWISE_STATES:,} states; put them on a line, or on a full grid under 'l1'"
            )

    def outcomes(self, cells: int, actions: int, bins: int, own_bins: int) -> None:
        require_outcomes_fit(cells, actions, bins, own_bins)
