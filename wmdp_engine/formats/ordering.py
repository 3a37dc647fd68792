"""What `time` refuses, and what it says of the steps between the rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from wmdp_engine.formats import dates
from wmdp_engine.formats.dates import Times
from wmdp_engine.formats.formulas import Formulas
from wmdp_engine.formats.text import counted, quoted
from wmdp_engine.formats.timeline import GAP, Timeline, duration
from wmdp_engine.trusted.arrays import Indices
from wmdp_engine.trusted.errors import ProblemError
from wmdp_engine.trusted.expressions import Expression


def check_timed(formulas: Formulas, clauses: Sequence[Expression]) -> None:
    """Rows with no time are refused, unless one of the conditions leaves them out."""
    cells, data = formulas.cells, formulas.query.data
    column = cells.require(data.time or "", "which `time` names")
    times, expected = formulas.times_of(column), dates.EXPECTED
    rows = untimed = np.flatnonzero(np.isnan(times.instant))
    if 0 < untimed.size < times.instant.size:
        for clause in clauses:
            rows = rows[formulas.values(clause).numbers[rows] != 0]
    if not times.instant.size:
        raise ProblemError(f"{cells.place} has no rows; add data")
    if not rows.size:
        return
    if rows[0] in cells.totals:
        raise cells.total_fault(rows[0])
    if data.day_first is not None:
        expected += f", with the {'day' if data.day_first else 'month'} first as `day_first` says"
    raise cells.fault(column, rows[0], expected if times.dated else "a number")


def refuse_repeats(formulas: Formulas, times: Times, rows: Indices, filtered: bool) -> None:
    cells, data, episodes = formulas.cells, formulas.query.data, formulas.timeline.episodes
    own = Timeline(rows.size, None if episodes is None else episodes[rows], times.instant[rows])
    if not (repeated := own.steps == 0).any():
        return
    first, second = rows[own.order[repeated.argmax() :][:2]]
    remedy = "name the column that tells the series apart in `episode`"
    if times.dated:
        remedy = f"sum the rows of each period with `per`, or {remedy}"
    if data.where and not filtered:
        remedy += ". Rows look at their neighbours before `where` leaves any out"
    at_night = times.dated and 1 <= dates.calendar("hour", times.local[first]) <= 3
    if at_night and repeated.sum() * 100 < rows.size:
        remedy += ". If the clocks went back then, write the times with their offsets, or in UTC"
    raise ProblemError(
        f"{cells.row_place(second)}: {quoted(data.time)} is {times.text(second)}, as in "
        f"{cells.row_place(first)}; {remedy}"
    )


def short_history(formulas: Formulas, rows: Indices, depth: int) -> Iterator[str]:
    """Counts the rows that cannot look so far back, and refuses a table in which none can."""
    timeline, unit = formulas.timeline, formulas.query.data.per or "row"
    history = timeline.history[rows]
    if rows.size and history.max() < depth:
        remedy = "look less far back, or add data"
        if (timeline.same_episode & ~timeline.linked).any():
            remedy += (
                ". No row looks across a gap in `time`: `per` fills the gaps, and `where` can then "
                "leave those periods out"
            )
        raise ProblemError(
            f"{formulas.cells.place}: `lag` and `mean_before` need {counted(depth, unit)} of "
            f"history, and no {unit} has over {history.max():,}; {remedy}"
        )
    if short := int((history < depth).sum()):
        yield (
            f"`lag` and `mean_before` look {counted(depth, unit)} back, "
            f"which leaves out {counted(short, unit)} with too little history."
        )


def uneven_steps(formulas: Formulas, times: Times, rows: Indices) -> Iterator[str]:
    """Where rows were not joined, and where those that were lie unevenly."""
    timeline = formulas.timeline
    name, order = quoted(formulas.query.data.time), timeline.order
    if (gaps := timeline.steps > GAP * timeline.usual).any():
        step = int(gaps.argmax())
        yield (
            f"{name} has {counted(int(gaps.sum()), 'gap')}, the first from "
            f"{times.text(order[step])} to {times.text(order[step + 1])}, where the usual step is "
            f"{duration(timeline.usual[step], times.dated)}. No row reads across one."
        )
    used = timeline.steps[timeline.position[rows] - (not formulas.scope.paired)]
    if used.size and used.max() > 2 * used.min():
        yield (
            f"the steps of {name} run from {duration(used.min(), times.dated)} to "
            f"{duration(used.max(), times.dated)}, and each counts as one step of the model. Keep "
            "one length with `where`."
        )
