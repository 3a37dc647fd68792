"""Dates and times as people write them, as seconds since 1970.

A cell is cut into its day and its clock, and dateutil reads each distinct one. A million rows have
few of either.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from wmdp_engine.trusted.arrays import Indices, Vector

HOUR, DAY = 3600, 86400
EXPECTED = "a date such as 2024-01-31, 31.01.2024 or Jan 31, 2024 2:30 PM"
EPOCH = datetime(1970, 1, 1)
# Hours east of Greenwich. IST and others that name several zones far apart are left out.
ZONES = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2}
ZONES |= {"EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EST": -5, "EDT": -4}
ZONES |= {"CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}

_PARTS = (
    r"^(?P<day>.*?)(?:(?:T|,?\s+(?:at\s+)?)(?P<clock>\d\d?(?::\d\d|\s?[AaPp]\.?[Mm]\.?))"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?(?P<zone>.*))?$"
)
_WEEKDAY = r"(?:[a-z]{3,9}\.?,? )?"
_MONTH, _ORDINAL, _YEAR = r"[a-z]{3,9}\.?", r"\d\d?(?:st|nd|rd|th|\.)?", r"(?:\d{4}|\d\d)"
_YEAR_LAST = re.compile(rf"{_WEEKDAY}(\d\d?)([./-]) ?(\d\d?)\2 ?{_YEAR}", re.I)
_YEAR_FIRST = re.compile(rf"{_WEEKDAY}\d{{4}}([./-])(?:\d\d?|{_MONTH})\1\d\d?|[12]\d{{7}}", re.I)
_NAMED_MONTH = re.compile(
    rf"{_WEEKDAY}(?:{_ORDINAL}[ /-]?{_MONTH}|{_MONTH}[ /-]{_ORDINAL}),?[ /-]?{_YEAR}", re.I
)
_WHOLE_MONTH = re.compile(rf"\d{{4}}[/-](?:\d\d?|{_MONTH})|(?:\d\d?/|{_MONTH}[ -])\d{{4}}", re.I)


class _English(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        # dateutil's own rule follows today's date, and a file must read the same in any year.
        return year if century_specified or year > 99 else year + (1900 if year > 68 else 2000)


ENGLISH = _English()


@dataclass(frozen=True)
class Times:
    """For each row; NaN where it has none."""

    instant: Vector
    """Puts the rows in order. A time with no zone is taken to be in UTC."""
    local: Vector
    """What the clock on the wall showed."""
    dated: bool = True
    """Whether these are dates, and not plain numbers in a unit of their own."""
    day_first: bool | None = None

    def text(self, row: int) -> str:
        return iso(self.local[row]) if self.dated else f"{self.local[row]:.15g}"

    def at(self, rows: Indices) -> "Times":
        return Times(self.instant[rows], self.local[rows], self.dated, self.day_first)


class Written:
    """A column of text, before the order of its days and months is settled."""

    def __init__(self, text: pa.Array) -> None:
        encoded = pc.utf8_trim_whitespace(pc.fill_null(text, "")).dictionary_encode()
        self._codes, self._cells = encoded.indices.to_numpy(), encoded.dictionary
        self._parts = pc.extract_regex(self._cells, _PARTS)
        days = pc.fill_null(pc.struct_field(self._parts, "day"), "").dictionary_encode()
        self._day_codes = days.indices.to_numpy()
        self._days = [" ".join(day.split()) for day in days.dictionary.to_pylist()]
        self._year_last = [_YEAR_LAST.fullmatch(day) for day in self._days]

    def first_row(self, holds: Callable[[int, int], bool]) -> int | None:
        """The first row, of the form 01/02/2024, whose first two numbers pass the test."""
        passing = [bool(each and holds(int(each[1]), int(each[3]))) for each in self._year_last]
        return (
            int(np.array(passing)[self._day_codes][self._codes].argmax()) if any(passing) else None
        )

    def read(self, day_first: bool | None) -> Times:
        days = np.array([_day(day, bool(day_first)) for day in self._days])[self._day_codes]
        clock, second, zone = (
            pc.fill_null(pc.struct_field(self._parts, name), "")
            for name in ("clock", "second", "zone")
        )
        clocks = pc.binary_join_element_wise(clock, zone, "").dictionary_encode()
        read = np.array([_clock(each) for each in clocks.dictionary.to_pylist()]).reshape(-1, 2)
        since_midnight, offset = read[clocks.indices.to_numpy()].T
        second = pc.utf8_lpad(pc.replace_substring(second, ",", "."), 1, "0")
        local = days + since_midnight + second.cast(pa.float64()).to_numpy()
        instant = local - offset
        others = np.isnan(local) & np.asarray(pc.match_substring_regex(self._cells, r"^\d{4}"))
        for index, cell in zip(
            np.flatnonzero(others), self._cells.filter(others).to_pylist(), strict=True
        ):
            instant[index], local[index] = _rarer_iso(cell)
        return Times(instant[self._codes], local[self._codes], day_first=day_first)


def one_date(text: str, day_first: bool | None) -> Times | None:
    """None if it is no date, or could be either of two."""
    written = Written(pa.array([text]))
    readings = [written.read(order) for order in (True, False) if day_first in (None, order)]
    found = {each.instant[0]: each for each in readings if not np.isnan(each.instant[0])}
    return found.popitem()[1] if len(found) == 1 else None


def has_zone(text: str, date: Times) -> bool:
    return bool(date.instant != date.local or re.search(r"(Z|UTC|GMT|\+00:?00)$", text.strip()))


def look_like_dates(cells: list[object]) -> bool:
    """Whether most of these first cells of a column are dates."""
    words = [word for cell in cells if cell is not None and (word := str(cell).strip())]
    days = (re.match(_PARTS, word[:80], re.S) for word in words)
    known = (
        not np.isnan(
            [_day(each["day"], True), _day(each["day"], False), _rarer_iso(each[0])[0]]
        ).all()
        for each in days
        if each
    )
    return 2 * sum(known) > len(words)


def iso(seconds: float) -> str:
    moment = EPOCH + timedelta(seconds=float(seconds))
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def calendar(function: str, local: Vector) -> Vector:
    """`weekday`, `hour` or `month`."""
    if function == "month":
        return np.where(np.isnan(local), np.nan, months(np.nan_to_num(local)) % 12 + 1)
    # 1 January 1970 was a Thursday.
    return (local // DAY + 3) % 7 if function == "weekday" else local // HOUR % 24


def months(local: Vector) -> Indices:
    """Counted from January 1970."""
    return (local // DAY).astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64)


def _day(text: str, day_first: bool) -> float:
    """dateutil fills in what is missing and swaps what does not fit, so the form is fixed first."""
    year_last = _YEAR_LAST.fullmatch(text)
    if year_last:
        if int(year_last[3 if day_first else 1]) > 12:
            return math.nan
        text = text[year_last.start(1) :].replace(" ", "")
    elif not any(form.fullmatch(text) for form in (_YEAR_FIRST, _NAMED_MONTH, _WHOLE_MONTH)):
        return math.nan
    try:
        day = parser.parse(text, ENGLISH, default=EPOCH, dayfirst=bool(year_last) and day_first)
    except (ValueError, OverflowError):
        return math.nan
    if _WHOLE_MONTH.fullmatch(text) and day.day != 1:
        return math.nan
    return (day.replace(tzinfo=None) - EPOCH).total_seconds()


def _clock(text: str) -> tuple[float, float]:
    """The seconds since midnight, and the zone's offset."""
    if not text:
        return 0, 0
    # Meters end a day at 24:00. dateutil would read GMT+1 as POSIX does, as an hour west.
    late = DAY * text.startswith("24:00")
    text = re.sub(r"(GMT|UTC)(?=[-+])|\[.*\]$", "", "00" + text[2:] if late else text)
    try:
        moment = parser.parse(" ".join(text.split()), ENGLISH, default=EPOCH, tzinfos=_offset)
        offset = moment.utcoffset() or timedelta()
    except (ValueError, OverflowError, KeyError):
        return math.nan, 0
    if moment.date() != EPOCH.date():
        return math.nan, 0
    return (moment.replace(tzinfo=None) - EPOCH).total_seconds() + late, offset.total_seconds()


def _offset(name: str | None, seconds: int | None) -> int:
    return ZONES[name] * HOUR if name and seconds is None else seconds or 0


def _rarer_iso(text: str) -> tuple[float, float]:
    """Such as 2024-W05-3 and 20240131T1430. Digits alone are a number."""
    if re.fullmatch(r"[\d.,]*", text):
        return math.nan, math.nan
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return math.nan, math.nan
    instant = moment.replace(tzinfo=moment.tzinfo or UTC)
    return instant.timestamp(), moment.replace(tzinfo=UTC).timestamp()
