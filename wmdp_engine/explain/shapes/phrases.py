"""Numbers, names and lists as a sentence holds them."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context

LONGEST_NAME = 32
EXACT_DIGITS = 7
SHOWN_DIGITS = 4


def figure(number: float) -> str:
    """In full, but for the last bits of a float's arithmetic."""
    if number == round(number) and abs(number) < 1e16:
        return f"{round(number):,}"
    return f"{number:,.14g}"


def rounded(number: float, digits: int, rounding: str = ROUND_HALF_EVEN) -> float:
    return float(Context(digits, rounding).create_decimal(f"{number:.14g}"))


def is_short(number: float) -> bool:
    return number == round(number) or rounded(number, EXACT_DIGITS) == rounded(number, 14)


def digits_for(number: float, detail: float) -> int:
    """The significant digits that show a number to within `detail`."""
    if not (number and detail > 0):
        return SHOWN_DIGITS
    return min(max(math.floor(math.log10(abs(number))) - math.floor(math.log10(detail)) + 1, 1), 14)


def amount(number: float) -> str:
    if is_short(number):
        return figure(number)
    return f"about {figure(rounded(number, max(SHOWN_DIGITS, digits_for(number, 0.1))))}"


def at_most(number: float) -> str:
    return figure(rounded(rounded(number, 10), 2, ROUND_CEILING))


def between(low: float, high: float) -> str:
    """Rounded outward."""
    detail = (high - low) / 10
    ends = (
        end if is_short(end) else rounded(end, max(3, digits_for(end, detail)), rounding)
        for end, rounding in ((low, ROUND_FLOOR), (high, ROUND_CEILING))
    )
    return "between {} and {}".format(*map(figure, ends))


def shortened(name: str) -> str:
    """Long names often differ only at their ends."""
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def joined(parts: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else "".join(parts)


def sentence(clause: str) -> str:
    """The clause must begin with a word of ours, as a user's name keeps its letter case."""
    return f"{clause[0].upper()}{clause[1:]}."
