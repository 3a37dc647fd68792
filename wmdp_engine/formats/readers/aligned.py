"""Columns that are aligned by spaces, rewritten with one delimiter between cells."""

import numpy as np

from wmdp_engine.formats.readers.lines import pieces

# What stands between cells: any space or, where cells hold single spaces, two or more.
SPACES, GAPS = " ", "\t"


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
