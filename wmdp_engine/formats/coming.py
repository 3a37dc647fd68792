"""The period after a table's last, and what `derive` makes of it, such as tomorrow's forecast."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmdp_engine.formats.cells import Cells
from wmdp_engine.formats.clauses import conditions
from wmdp_engine.formats.date_columns import read_times
from wmdp_engine.formats.dates import DAY, HOUR, Times, month_starts, months
from wmdp_engine.formats.query import Query
from wmdp_engine.formats.rows import Reading
from wmdp_engine.formats.timeline import UNITS, commonest
from wmdp_engine.trusted.arrays import Indices
from wmdp_engine.trusted.errors import ProblemError

# Far enough to pass a shop's closed hours or days. The periods on the way have no row, so are 0.
_REACH = {"hour": 7 * 24 * HOUR, "day": 62 * DAY, "week": 63 * DAY, "month": 124 * DAY}


def coming_values(
    query: Query, cells: Cells, present: Reading, names: list[str]
) -> list[float | str]:
    """Of derived names. Under `per`, in the first later period that `where` does not rule out."""
    data = query.data
    dated = {name for name in names if _is_time(present, name)}
    for name in sorted(set(names) - dated):
        reads = present.scope.reads(query.derive[name])
        if own := [read.column for read in reads if read.offset >= 0 and not read.calendar]:
            raise ProblemError(
                f"{name}: the next '{cells.table.header[min(own)]}' is not known yet; use `lag` "
                "or `mean_before`, or take the `last` value"
            )
    if data.episode:
        raise ProblemError(f"{names[0]}: each `episode` has a next row of its own; remove one")
    longer, day_first = _with_a_later_row(query, cells)
    query = replace(query, data=data.model_copy(update={"day_first": day_first}))
    reading = Reading(query, longer, {})
    rows = reading.rows[reading.rows > present.rows.max()]
    if not rows.size:
        raise ProblemError(f"{names[0]}: `where` keeps no {data.per} after the data; widen it")
    formulas, times = reading.formulas, reading.times
    if times and not _is_open(reading, rows[:1]):
        raise ProblemError(
            f"{names[0]}: `where` leaves out the next row, {times.text(rows[0])}; widen it, or "
            "add `per` to pass on to the first period that it keeps"
        )
    return [
        times.text(rows[0])
        if times and name in dated
        else formulas.checked(formulas.named(name, None), name, rows[:1]).item()
        for name in names
    ]


def _is_open(reading: Reading, row: Indices) -> bool:
    """By the conditions on the time alone, since nothing else of a coming row is known."""
    time = {reading.scope.cells.find(reading.query.data.time or "")}
    return all(
        reading.formulas.evaluate(condition, row).all()
        for where in reading.where
        for condition in conditions(where)
        if {read.column for read in reading.scope.reads(condition)} == time
    )


def _is_time(reading: Reading, name: str) -> bool:
    time = reading.query.data.time
    return time is not None and reading.scope.columns_of([name]) == {reading.cells.find(time)}


def _with_a_later_row(query: Query, cells: Cells) -> tuple[Cells, bool | None]:
    """It copies the latest row but for its time, and nothing else of it is used."""
    table, data = cells.table, query.data
    column = cells.require(data.time, "which `time` names") if data.time else None
    times = None if column is None else read_times(cells, column, data.day_first)
    latest = int(np.nanargmax(times.instant)) if times else table.size - 1
    columns = {
        index: pa.chunked_array([*each.chunks, *each.slice(latest, 1).chunks], each.type)
        for index, each in table.columns.items()
    }
    if times and column is not None:
        step = _REACH[data.per] if data.per else _next_step(times)
        later = _written(times, latest, step)
        known = np.append(~np.isnan(times.instant), True)
        as_it_was = pa.concat_arrays([cells.text(column), pa.array([""])])
        columns[column] = pa.chunked_array([pc.if_else(known, later, as_it_was)])
    longer = replace(table, columns=columns, size=table.size + 1, hints=None)
    day_first = times.day_first if times else None
    return Cells(longer, cells.place, cells.wanted, cells.decimal), day_first


def _next_step(times: Times) -> float:
    """Rows on one day of their months, or on the last, go on by the calendar."""
    step = commonest(np.diff(np.sort(times.instant)))
    if times.dated and 28 * DAY <= step < np.inf:
        for shift in (0, DAY):
            local = times.local[~np.isnan(times.local)] + shift
            numbers = months(local)
            if not np.ptp(local - month_starts(numbers)):
                ahead = np.array([0, round(step / UNITS["month"])])
                return float(np.ptp(month_starts(numbers.max() + ahead)))
    return step


def _written(times: Times, latest: int, step: float) -> pa.Array:
    """The times and one more, all in one form."""
    local, instant = (
        np.nan_to_num(np.append(each, each[latest] + step)) for each in (times.local, times.instant)
    )
    if not times.dated:
        return pa.array(local).cast(pa.string())
    minutes, codes = np.unique(np.round((local - instant) / 60).astype(int), return_inverse=True)
    zones = [f"{'+-'[m < 0]}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes.tolist()]
    clocks = pa.array(np.round(local * 1000).astype("M8[ms]")).cast(pa.string())
    return pc.binary_join_element_wise(clocks, pa.array(zones).take(codes), "")
