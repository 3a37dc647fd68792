"""One reading for a whole column of dates or times."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from wmdp_engine.formats import dates
from wmdp_engine.formats.cells import Cells
from wmdp_engine.formats.dates import Times, Written
from wmdp_engine.trusted.arrays import Vector

# Unix time from 2001 to 2096. No logger counts that far from its own start.
UNIX_RANGE = 1e9, 4e9
SAMPLE = 50


def read_times(cells: Cells, column: int, day_first: bool | None, clocks: bool = False) -> Times:
    """Dates or, where most cells are other numbers, those numbers."""
    text = cells.text(column)
    sample = text.take(np.linspace(0, len(text) - 1, min(SAMPLE, len(text)), dtype=int))
    if not dates.look_like_dates(sample.to_pylist()):
        numbers = cells.any_numbers(column)
        if 2 * np.isfinite(numbers).sum() > numbers.size:
            return _counted(np.where(np.isfinite(numbers), numbers, np.nan))
    written = Written(text)
    times = written.read(_order(written, cells, column) if day_first is None else day_first)
    return with_clocks(times, cells, column) if clocks else times


def with_clocks(days: Times, cells: Cells, column: int) -> Times:
    """Days that repeat take their times of day from the next column, if it has one for each."""
    clocks, known = cells.clocks_after(column), days.instant[~np.isnan(days.instant)]
    if clocks is None or (known % dates.DAY).any() or np.unique(known).size == known.size:
        return days
    later = Written(pc.binary_join_element_wise("1970-01-01", clocks, " ")).read(None).local
    if np.isnan(later[~np.isnan(days.instant)]).any():
        return days
    return replace(days, instant=days.instant + later, local=days.local + later)


def shown_orders(written: Written) -> dict[bool, int]:
    """For each value of `day_first` that some row proves, the first such row."""
    rows = {
        True: written.first_row(lambda first, second: second <= 12 < first <= 31),
        False: written.first_row(lambda first, second: first <= 12 < second <= 31),
    }
    return {order: row for order, row in rows.items() if row is not None}


def unclear_row(written: Written) -> int | None:
    return written.first_row(lambda first, second: first != second and max(first, second) <= 12)


def _order(written: Written, cells: Cells, column: int) -> bool | None:
    if written.year_may_lead:
        raise cells.fault(
            column,
            written.first_row(lambda *_: True) or 0,
            "a date whose year can be told from its day",
            "write the year with four digits or, if it does come last, set `day_first`",
        )
    shown = shown_orders(written)
    if len(shown) == 2:
        earlier, later = sorted(shown, key=shown.__getitem__)
        raise cells.fault(
            column,
            shown[later],
            f"the {'day' if earlier else 'month'} first, as in {cells.row_place(shown[earlier])}",
            "write all the dates in one way",
        )
    if not shown and (row := unclear_row(written)) is not None:
        raise cells.fault(
            column,
            row,
            "a date whose day can be told from its month",
            "set `day_first` to true if 01/02/2024 is in February, or else to false",
        )
    return next(iter(shown), None)


def _counted(numbers: Vector) -> Times:
    """Months such as 202401 and Unix times are dates. Other numbers have a unit of their own."""
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    known = numbers[~np.isnan(numbers)]
    if low > 190000 and high < 210000 and np.isin(known % 100, range(1, 13)).all():
        months = np.nan_to_num((numbers // 100 - 1970) * 12 + numbers % 100 - 1).astype(np.int64)
        seconds = np.where(np.isnan(numbers), np.nan, dates.month_starts(months))
        return Times(seconds, seconds)
    for per_second in (1, 1000):
        if UNIX_RANGE[0] <= low / per_second and high / per_second < UNIX_RANGE[1]:
            return Times(numbers / per_second, numbers / per_second)
    return Times(numbers, numbers, dated=False)
