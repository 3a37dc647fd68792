"""The lines of a text file, looked over as bytes before a parser spends time and memory on them."""

import re
from collections.abc import Iterator

import numpy as np

from wmdp_engine.formats.readers.table import Request
from wmdp_engine.trusted.errors import TooLargeError

PIECE_BYTES = 2**20
MAX_LINE_BYTES = 2**22
SPARE_BLANK_ROWS = 100_000
# A parser gives a blank line a cell in every column.
MOST_BLANK_CELLS_IN_A_PIECE = 2**23
SPACE = b" \t\x0b\x0c\x1a\xc2\xa0"
LINE_END = re.compile(rb"\r\n?|\n")


def pieces(text: bytes, start: int, end: int) -> Iterator[bytes]:
    """Whole lines, about a megabyte at a time."""
    while start < end:
        stop = _line_end(text, min(start + PIECE_BYTES, end), end)
        yield text[start:stop]
        start = stop


def _line_end(text: bytes, at: int, end: int) -> int:
    if found := LINE_END.search(text, at, min(at + MAX_LINE_BYTES, end)):
        return found.end()
    if end > at + MAX_LINE_BYTES:
        raise TooLargeError(
            f"a line is over {MAX_LINE_BYTES // 2**20} MB long; put each row on a line of its own"
        )
    return end


def content_end(text: bytes, start: int, delimiters: bytes = b"") -> int:
    """Where the last line ends that is not blank."""
    empty, end = SPACE + delimiters + b"\r\n", len(text)
    while end > start:
        piece = text[max(start, end - 2**16) : end]
        end -= len(piece)
        if piece.translate(None, empty):
            return _line_end(text, end + len(piece.rstrip(empty)), len(text))
    return start


def count_lines(text: bytes, start: int = 0) -> int:
    ends = text.count(b"\n", start)
    if text.find(b"\r", start) >= 0:
        ends += text.count(b"\r", start) - text.count(b"\r\n", start)
    return ends + (start < len(text) and not text.endswith((b"\n", b"\r")))


def check_lines(
    text: bytes, start: int, end: int, request: Request, delimiters: bytes = b"", width: int = 1
) -> None:
    """Refuses an overlong line, far more blank lines than any layout has, and a flood of rows."""
    if request.stored:
        return
    blank = filled = 0
    for piece in pieces(text, start, end):
        lines, empty = _count_blank(piece, delimiters)
        blank, filled = blank + empty, filled + lines - empty
        allowed = SPARE_BLANK_ROWS + 3 * min(filled, request.packed_bytes)
        if blank > allowed or empty * width > MOST_BLANK_CELLS_IN_A_PIECE:
            raise TooLargeError(
                f"the table has at least {blank:,} blank rows amid its data; remove them"
            )
        request.check_rows(filled)


def _count_blank(piece: bytes, delimiters: bytes) -> tuple[int, int]:
    """The lines, and the blank ones but for the first line."""
    codes = np.frombuffer(piece, np.uint8)
    ends, following = codes[:-1] == ord("\n"), codes[1:]
    starts_filled = (following >= ord("-")) & (following <= ord("z")) & (following != ord(";"))
    lone_returns = b"\r" in piece and ((codes[:-1] == ord("\r")) & (following != ord("\n"))).any()
    if not lone_returns and not (ends & ~starts_filled).any():
        return int(np.count_nonzero(ends)) + 1, 0
    piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    ends = np.frombuffer(piece.translate(None, SPACE + delimiters + b'"'), np.uint8) == ord("\n")
    return int(np.count_nonzero(ends)), int(np.count_nonzero(ends[1:] & ends[:-1]))
