"""Times as a query gives them. Pydantic alone reads every number as a Unix time, 20240101 too."""

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator

_NUMBER = re.compile(r"[-+]?\d*\.?\d*")
# ISO 8601, with or without its separators. A URL turns the offset's + into a space.
_ISO = re.compile(
    r"(?P<year>\d{4})(?P<dash>-?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)"
    r"(?:[T_ ]?(?P<hour>\d\d)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r"(?: ?Z|(?P<sign> ?[-+−]|  ?)(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)?)?",
    re.IGNORECASE,
)
# Ten digits that may as well be a date and an hour.
_DATE_AND_HOUR = re.compile(r"(19[7-9]|20\d)\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])")
# Seconds, then milliseconds. Numbers between and below these are likelier dates, or parts of one.
_UNIX_TIMES = ((0, 0), (1e8, 2e10), (3e11, 1e13), (1e14, 1e15))
_REMEDY = "write it as 2024-01-31, or as 2024-01-31T08:30:00Z"


def _read(given: Any, as_datetime: ValidatorFunctionWrapHandler) -> Any:
    if not isinstance(given, str):
        return as_datetime(given)
    text = given.strip()
    try:
        if _DATE_AND_HOUR.fullmatch(text):
            raise ValueError(f"{text} may be a date and an hour, or a Unix time; {_REMEDY}")
        return as_datetime(text if _is_unix_time(text) else _in_full(text))
    except ValidationError:
        raise ValueError(f"{text!r:.60} is no date or time; {_REMEDY}") from None


def _is_unix_time(text: str) -> bool:
    is_number = _NUMBER.fullmatch(text) and text.strip("-+.")
    return bool(is_number) and any(low <= float(text) <= high for low, high in _UNIX_TIMES)


def _in_full(text: str) -> str:
    found = _ISO.fullmatch(text)
    # After a bare hour, a space may stand before its minutes as well as before an offset.
    if not found or ((found["sign"] or "").isspace() and not found["minute"]):
        raise ValueError(f"{text!r:.60} is not a whole date or time; {_REMEDY}")
    parts = found.groupdict("00") | {"sign": (found["sign"] or "").strip() or "+"}
    return "{year}-{month}-{day}T{hour}:{minute}:{second}{sign}{hours}:{minutes}".format(**parts)


Moment = Annotated[datetime, WrapValidator(_read)]
"""An ISO 8601 date or time, in UTC unless it has an offset, or a Unix time."""
