"""Bytes as text, and text that is matched as a name or quoted in a message."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from wmdp_engine.trusted.documents.policy import folded


def decode(content: bytes) -> tuple[str, str]:
    """The text and its encoding: what a byte-order mark says, UTF-8 or Windows-1252."""
    if not content:  # the library logs a failure for no bytes
        return "", "utf-8"
    from bs4.dammit import UnicodeDammit  # slow to import, and seldom needed

    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or "", decoded.original_encoding or "utf-8"


def to_utf8(content: bytes) -> tuple[bytes, str]:
    """The text in UTF-8, and its own encoding. A large log is usually ASCII, and is not copied."""
    if content.isascii():
        return content, "utf-8"
    text, encoding = decode(content)
    return text.encode(errors="replace"), encoding


def column_key(name: str) -> str:
    """What `Next State` and `next_state` have in common. An export writes `-x` as `'-x`."""
    return folded(name.replace("_", " ")).removeprefix("'").lstrip()


def quoted(value: object) -> str:
    """In quotes, shortened, and with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:59] + "…")


def number_text(number: Any) -> str:
    """The shortest text that reads back as this number."""
    return repr(float(number)).removesuffix(".0")


def listed(values: Iterable[Any], most: int = 20, show: Callable[[Any], str] = quoted) -> str:
    shown = [show(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most] + ["…"] * (len(shown) > most))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
