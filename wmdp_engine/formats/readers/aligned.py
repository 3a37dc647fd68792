"""Columns that are aligned by spaces, rewritten with one delimiter between cells."""

from collections.abc import Iterator

import numpy as np

from wmdp_engine.formats.readers.lines import pieces
from wmdp_engine.trusted.arrays import Indices

# What stands between cells: any space or, where cells hold single spaces, two or more.
SPACES, GAPS = " ", "\t"
REMEDY = (
    "where spaces align the columns, every cell and name must be filled, and two spaces must part "
    "cells that hold one; correct that, or save the table as CSV"
)


def with_delimiter(text: bytes, delimiter: str) -> bytes:
    return b"".join(_delimited(piece, delimiter.encode()) for piece in pieces(text, 0, len(text)))


def _delimited(piece: bytes, delimiter: bytes) -> bytes:
    codes = np.frombuffer(b"\n" + piece + b"\n", np.uint8).copy()
    tabs = codes == ord("\t")
    between = tabs | (codes == ord(" "))
    if delimiter == GAPS.encode():
        edge = between | (codes == ord("\n")) | (codes == ord("\r"))
        between[1:-1] &= tabs[1:-1] | edge[:-2] | edge[2:]
    codes[between] = ord(delimiter)
    codes = codes[np.append(True, ~(between[1:] & between[:-1]))]
    ends = (codes == ord("\n")) | (codes == ord("\r"))
    kept = (codes[1:-1] != ord(delimiter)) | ~(ends[:-2] | ends[2:])
    return bytes(codes[1:-1][kept])


def shifted_rows(text: bytes, header: bytes, start: int) -> Iterator[int]:
    """The lines, from 0, with a word for each name, but with one that is not under its own.

    A space within a cell or a name has then made up for an empty one.
    """
    _, firsts, lasts = _words(header.replace(b"# ", b"  ", 1))
    gaps, lines_before = firsts[1:] - lasts[:-1], 0
    if not gaps.size or gaps.max() < 2 or b"\t" in header:
        return
    for piece in pieces(text, start, len(text)):
        lines, starts, stops = _words(piece)
        whole = np.bincount(lines)[lines] == firsts.size
        starts, stops = (each[whole].reshape(-1, firsts.size) for each in (starts, stops))
        own = (starts < lasts) & (stops > firsts)
        flush = np.isin(starts, firsts) | np.isin(stops, lasts)
        # Cells that are merely parted by so many spaces line up by chance alone.
        spaces = starts[:, 1:] - stops[:, :-1]
        padded = spaces.min(1) < spaces.max(1)
        under_another = (flush & ~own).any(1) & (flush.sum(1) >= max(2, firsts.size / 2))
        close = np.pad(spaces == 1, [(0, 0), (1, 1)])
        stray = ~own & (close[:, 1:] | close[:, :-1])
        adrift = stray.any(1) & (stray | flush & own).all(1) & (own.sum(1) > 1)
        shifted = padded & (under_another & (close.any(1) | (gaps == 1).any()) | adrift)
        yield from (lines_before + lines[whole][:: firsts.size][shifted]).tolist()
        lines_before += len(piece.splitlines())


def _words(piece: bytes) -> tuple[Indices, Indices, Indices]:
    """Each word's line, and the characters in that line at which it starts and stops."""
    codes = np.frombuffer(b"\n" + piece.replace(b"\r\n", b"\n") + b"\n", np.uint8)
    codes = codes[codes & 0xC0 != 0x80]  # a character's further bytes
    ends = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    # A tab has no one width, so it leaves its line's words uncounted.
    edges = np.flatnonzero(np.diff((codes > ord(" ")) | (codes == ord("\t"))))
    lines = np.searchsorted(ends, edges[::2], side="right") - 1
    return lines, edges[::2] - ends[lines], edges[1::2] - ends[lines]
