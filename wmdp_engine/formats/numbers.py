"""Text as numbers, with a decimal point or a decimal comma, and marks between thousands."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmdp_engine.formats.readers.table import Mark
from wmdp_engine.trusted.arrays import Mask, Vector

SPACERS = " \u00a0\u202f\u2009'’"
# 1,200 and 1.200 are each either 1.2 or 1200.
EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
LIKE_A_NUMBER = rf"^\s*[-+−]?[\d.,{SPACERS}]+([eE][-+]?\d+)?\s*$"
PLAIN_LABEL = r"^-?(0|[1-9]\d{0,14})([.,]\d+)?([eE][-+]?\d+)?$"


def plain_numbers(text: pa.Array) -> Vector | None:
    """The fast way, for text in which every cell is a number as a program writes it."""
    try:
        return np.asarray(pc.cast(text, pa.float64()))
    except pa.ArrowInvalid:
        return None


def numbers(text: pa.Array, mark: Mark) -> Vector:
    """NaN for each cell that is no number under this decimal mark."""
    text = _tidied(text)
    valid = _written_with(text, mark)
    for separator in _separators(mark):
        if pc.any(pc.match_substring(text, separator)).as_py():
            text = pc.replace_substring(text, separator, "")
    text = pc.if_else(valid, pc.replace_substring(text, ",", "."), "nan")
    return np.asarray(pc.cast(text, pa.float64()))


def shown_marks(text: pa.Array) -> list[Mark]:
    """The decimal marks for which some cell is a number, and is none under the other mark."""
    text = _tidied(text)
    point, comma = _written_with(text, "."), _written_with(text, ",")
    shown: dict[Mark, Mask] = {".": point & ~comma, ",": comma & ~point}
    return [mark for mark, cells in shown.items() if cells.any()]


def matching(text: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.fill_null(pc.match_substring_regex(text, pattern), False), dtype=bool)


def either_way(text: pa.Array) -> Mask:
    return matching(_tidied(text), EITHER_WAY)


def _tidied(text: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.utf8_trim_whitespace(text), "\u2212", "-")


def _separators(mark: Mark) -> str:
    return SPACERS + ("," if mark == "." else ".")


def _written_with(text: pa.Array, mark: Mark) -> Mask:
    point = re.escape(mark)
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_separators(mark)}]\d{{3}})+)"
    return matching(text, rf"^[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?$")
