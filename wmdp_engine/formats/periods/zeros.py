"""Empty periods that look like a closed shop, or a product that was not on sale."""

from collections.abc import Iterator

import numpy as np

from wmdp_engine.formats import dates
from wmdp_engine.formats.periods.calendar import Calendar
from wmdp_engine.formats.text import counted
from wmdp_engine.trusted.arrays import Mask

# Fewer empty periods in a row, or at one time of the week or day, may well be chance.
TELLING = 8
UNLIKELY = 1e-3
# A daily record with holidays has fewer runs of empty periods than this, for each filled one.
SPARSE = 0.1
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def suspect_zeros(calendar: Calendar, kept: Mask, filled: Mask, time: str) -> Iterator[str]:
    periods, times = np.flatnonzero(kept), calendar.times
    empty = ~filled[periods]
    function = {"day": "weekday", "hour": "hour"}.get(calendar.per)
    if function and empty.any():
        slots = dates.calendar(function, times.local[periods]).astype(int)
        counts = np.bincount(slots)
        never = np.flatnonzero((np.bincount(slots, ~empty) == 0) & (counts >= TELLING))
        others = ~np.isin(slots, never)
        if never.size and _share(empty[others]) ** counts[never].max() < UNLIKELY:
            names = [WEEKDAYS[slot] if function == "weekday" else f"{slot}:00" for slot in never]
            yield (
                f"there is never a row for {', '.join(names)}, which counts as 0 each time. If "
                f"that is a closing time, leave it out, as in `where: {function}({time}) != "
                f"{never[0]}`."
            )
            periods, empty = periods[others], empty[others]
    if not empty.any():
        return
    runs = np.cumsum(~empty | (np.diff(calendar.episodes[periods], prepend=-1) != 0))
    longest = empty & (runs == np.bincount(runs, empty).argmax())
    run = periods[longest]
    if run.size >= TELLING and empty.size * _share(empty[~longest]) ** run.size < UNLIKELY:
        yield (
            f"the {counted(run.size, calendar.per)} from {times.text(run[0])} to "
            f"{times.text(run[-1])} have no row, and count as 0. If nothing was on sale or "
            "recorded then, leave them out with `where`."
        )


def is_sparse(calendar: Calendar) -> bool:
    """Whether periods with no row are strewn throughout, apart from regular closing times."""
    filled = calendar.count(calendar.rows) > 0
    usual = np.ones_like(filled)
    for function in {"day": ["weekday"], "hour": ["weekday", "hour"]}.get(calendar.per, []):
        slots = dates.calendar(function, calendar.times.local)
        usual &= np.isin(slots, slots[filled])
    runs = int((np.diff(filled[usual].astype(int)) < 0).sum())
    return runs >= max(TELLING, SPARSE * int(filled.sum()))


def _share(empty: Mask) -> float:
    return float(empty.sum() + 1) / (empty.size + 2)
