"""Which of the selected rows a backtest holds out of the certificate."""

import numpy as np

from wmdp_engine.formats import dates
from wmdp_engine.formats.dates import Times
from wmdp_engine.formats.text import counted, quoted
from wmdp_engine.trusted.arrays import Mask
from wmdp_engine.trusted.documents.parts import Data
from wmdp_engine.trusted.documents.request import Backtest
from wmdp_engine.trusted.errors import ProblemError


def check_backtest(backtest: Backtest, data: Data, place: str) -> None:
    if data.repeats:
        raise ProblemError(
            f"backtest: rows that `repeats` counts have no order to replay; give {place} one row "
            "for each step, or remove `backtest`"
        )
    if backtest.since is not None and not data.time:
        raise ProblemError(
            f"backtest.from needs `time` in {place}, the column of dates; add it, or hold out a "
            "share of the rows with `last`"
        )


def held_rows(backtest: Backtest, size: int, times: Times | None) -> Mask:
    """`times` are those of `time`, for rows that are in its order."""
    if backtest.last is not None:
        first = size - int(backtest.last * size + 0.5)
        held = np.arange(size) >= first
        if times and times.dated and first < size:
            # The episodes of one date go together.
            held = times.instant >= times.instant[first]
        if held.all() or not held.any():
            raise ProblemError(
                f"backtest.last: {backtest.last:g} of {counted(size, 'row')} leaves none for the "
                f"{'certificate' if held.any() else 'backtest'}; change the share, or add data"
            )
        return held
    assert times is not None and backtest.since is not None
    held = _since(backtest.since, times)
    if held.all() or not held.any():
        first_text, last_text = (
            times.text(int(row)) for row in (times.local.argmin(), times.local.argmax())
        )
        raise ProblemError(
            f"backtest.from: the selected rows run from {first_text} to {last_text}, so none is "
            f"left for the {'certificate' if held.any() else 'backtest'}; choose a time in between"
        )
    return held


def _since(start: str | float, times: Times) -> Mask:
    text = start if isinstance(start, str) else f"{start:.15g}"
    if not times.dated:
        try:
            return times.local >= float(text)
        except ValueError:
            raise ProblemError(
                f"backtest.from: `time` holds plain numbers, and {quoted(text)} is none; give one"
            ) from None
    if len(text) == 4 and text.isdecimal():
        text += "-01"
    date = dates.quoted_date(text, times.day_first, "backtest.from")
    return np.asarray(dates.as_precise_as(text, date, times) >= date.instant)
