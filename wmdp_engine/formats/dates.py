"""Dates and times as people write them, as seconds since 1970.

A cell is cut into its day and its clock, and dateutil reads each distinct one. A million rows have
few of either.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.arrays import Indices, Vector
from wmdp_engine.trusted.errors import ProblemError

HOUR, DAY = 3600, 86400
EXPECTED = "a date such as 2024-01-31, 31.01.2024 or Jan 31, 2024 2:30 PM"
EPOCH = datetime(1970, 1, 1)
LAST_SECOND = (datetime.max - EPOCH).total_seconds() - 1
# Hours east of Greenwich. IST and others that name several zones far apart are left out.
ZONES = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2}
ZONES |= {"EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EST": -5, "EDT": -4}
ZONES |= {"CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}

_PARTS = (
    r"^(?P<day>.*?)(?:(?:T|,?\s+(?:at\s+)?)(?P<clock>\d\d?(?::\d\d|\s?[AaPp]\.?[Mm]\.?))"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?(?P<zone>.*))?$"
)
_WEEKDAY = rf"(?:(?:{'|'.join(chain(*parser.parserinfo.WEEKDAYS))})\.?,? )?"
_MONTH = rf"(?:{'|'.join(chain(*parser.parserinfo.MONTHS))})\.?"
_ORDINAL, _YEAR = r"\d\d?(?:st|nd|rd|th|\.)?", r"(?:\d{4}|\d\d)"
_YEAR_LAST = re.compile(rf"{_WEEKDAY}(\d\d?)([./-]) ?(\d\d?)\2 ?({_YEAR})", re.I)
_YEAR_FIRST = re.compile(rf"{_WEEKDAY}\d{{4}}([./-])(?:\d\d?|{_MONTH})\1\d\d?|[12]\d{{7}}", re.I)
_NAMED_MONTH = re.compile(
    rf"{_WEEKDAY}(?:{_ORDINAL}[ /-]?{_MONTH}|{_MONTH}[ /-]{_ORDINAL}),?[ /-]?{_YEAR}", re.I
)
_WHOLE_MONTH = re.compile(rf"\d{{4}}[/-](?:\d\d?|{_MONTH})|(?:\d\d?/|{_MONTH}[ -])\d{{4}}", re.I)


class _English(parser.parserinfo):  # type: ignore[misc]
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
        self._plain = _plain_iso(text)
        if self._plain is not None:
            text = pa.array([], pa.string())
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

    @property
    def year_may_lead(self) -> bool:
        """Whether the last numbers of dates such as 24-01-31 change as days do."""
        found = [each for each in self._year_last if each]
        firsts, seconds, lasts = ({int(each[i]) for each in found} for i in (1, 3, 4))
        return (
            len(lasts) > max(len(firsts), len(seconds)) and max(lasts) <= 31 and max(seconds) <= 12
        )

    def read(self, day_first: bool | None) -> Times:
        if self._plain is not None:
            return Times(self._plain, self._plain, day_first=day_first)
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
        local[local >= LAST_SECOND] = np.nan
        instant = local - offset
        others = np.isnan(local) & np.asarray(pc.match_substring_regex(self._cells, r"^\d{4}"))
        for index, cell in zip(
            np.flatnonzero(others), self._cells.filter(others).to_pylist(), strict=True
        ):
            instant[index], local[index] = _rarer_iso(cell)
        return Times(instant[self._codes], local[self._codes], day_first=day_first)


def quoted_date(text: str, day_first: bool | None, place: str) -> Times:
    """It takes its column's order of day and month, unless it shows another."""
    written = Written(pa.array([text]))
    readings = {order: written.read(order) for order in (True, False)}
    valid = {order: each for order, each in readings.items() if not np.isnan(each.instant[0])}
    if day_first is not None and day_first in valid:
        return valid[day_first]
    if len({each.instant[0] for each in valid.values()}) != 1:
        raise ProblemError(
            f"{place}: {quoted(text)} must be {EXPECTED}, whose day can be told from its month"
        )
    return valid.popitem()[1]


def as_precise_as(text: str, date: Times, times: Times) -> Vector:
    """The times to compare with a quoted date: by the wall clock, and cut to its day or month."""
    text = text.strip()
    if date.instant != date.local or re.search(r"(Z|UTC|GMT|\+00:?00)$", text):
        return times.instant
    if _WHOLE_MONTH.fullmatch(text):
        return np.where(
            np.isnan(times.local), np.nan, month_starts(months(np.nan_to_num(times.local)))
        )
    has_clock = re.search(r":|\dT\d|\d\s?[ap]\.?m", text, re.I)
    return times.local if has_clock else times.local // DAY * DAY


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


def look_like_clocks(cells: list[object]) -> bool:
    clocks = (
        re.fullmatch(r"\d\d?:\d\d[\d:.,]*( ?[AP]M)?", str(each).strip(), re.I) for each in cells
    )
    return 2 * sum(map(bool, clocks)) > len(cells)


def iso(seconds: float) -> str:
    moment = EPOCH + timedelta(seconds=float(seconds))
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def calendar(function: str, local: Vector) -> Vector:
    """`weekday`, `hour` or `month`."""
    if function == "month":
        return np.where(np.isnan(local), np.nan, months(np.nan_to_num(local)) % 12 + 1)
    # 1 January 1970 was a Thursday.
    return np.asarray((local // DAY + 3) % 7 if function == "weekday" else local // HOUR % 24)


def months(local: Vector) -> Indices:
    """Counted from January 1970."""
    return (local // DAY).astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64)


def month_starts(months: Indices) -> Vector:
    return months.astype("M8[M]").astype("M8[s]").astype(np.int64).astype(float)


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
    return float((day.replace(tzinfo=None) - EPOCH).total_seconds())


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


def _plain_iso(text: pa.Array) -> Vector | None:
    """The fast way, for text in which every cell is a time with no zone, as a program writes it."""
    try:
        # Arrow goes through every cell before it refuses, and is slow on each bad one.
        text[:10].cast(pa.timestamp("us"))
        seconds = np.asarray(text.cast(pa.timestamp("us")).cast(pa.int64())) / 1e6
    except pa.ArrowInvalid:
        return None
    return None if (seconds < (datetime.min - EPOCH).total_seconds()).any() else seconds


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
