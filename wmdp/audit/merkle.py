"""The Merkle tree of RFC 9162, section 2.1, with SHA-256.

A tree is known by its complete subtrees: the node (level, position) is the root over the
2**level leaves from position·2**level on. These never change as the tree grows, and every root
and proof is made from O(log² n) of them.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

HASH_BYTES = 32

Node = tuple[int, int]
Span = tuple[int, int]


def leaf_hash(content: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + content).digest()


def parent_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


class Frontier:
    """The largest complete subtrees, left to right: all that appending and the root need."""

    def __init__(self, size: int = 0, peaks: Iterable[bytes] = ()) -> None:
        self.size = size
        self.peaks = list(peaks)

    def append(self, content: bytes) -> list[bytes]:
        """Add a leaf, and return the nodes that end with it, by level."""
        completed = [leaf_hash(content)]
        while self.size >> (len(completed) - 1) & 1:
            completed.append(parent_hash(self.peaks.pop(), completed[-1]))
        self.peaks.append(completed[-1])
        self.size += 1
        return completed

    @property
    def root(self) -> bytes:
        return _join(self.peaks) if self.peaks else hashlib.sha256().digest()


def last_leaf(node: Node) -> int:
    level, position = node
    return ((position + 1) << level) - 1


def nodes_of(span: Span) -> list[Node]:
    """The complete subtrees that make up a subtree's leaves, from `start` to before `end`."""
    (start, end), nodes = span, []
    while start < end:
        level = (end - start).bit_length() - 1
        nodes.append((level, start >> level))
        start += 1 << level
    return nodes


def span_hash(span: Span, hashes: Mapping[Node, bytes]) -> bytes:
    return _join([hashes[node] for node in nodes_of(span)])


def inclusion_spans(index: int, size: int) -> list[Span]:
    """The subtrees whose hashes are PATH(index, D[size]), for index < size."""
    start, end, spans = 0, size, []
    while end - start > 1:
        middle = _split(start, end)
        if index < middle:
            spans.append((middle, end))
            end = middle
        else:
            spans.append((start, middle))
            start = middle
    return spans[::-1]


def consistency_spans(first: int, second: int) -> list[Span]:
    """The subtrees whose hashes are PROOF(first, D[second]), for 0 < first ≤ second."""
    start, end, spans = 0, second, []
    while first < end:
        middle = _split(start, end)
        if first <= middle:
            spans.append((middle, end))
            end = middle
        else:
            spans.append((start, middle))
            start = middle
    if start:
        spans.append((start, end))
    return spans[::-1]


def includes(root: bytes, size: int, index: int, content: bytes, path: Sequence[bytes]) -> bool:
    """Whether `path` shows `content` to be leaf `index` of the tree with this root and size."""
    if not 0 <= index < size or len(path) != len(spans := inclusion_spans(index, size)):
        return False
    found = leaf_hash(content)
    for (start, _), sibling in zip(spans, path, strict=True):
        found = parent_hash(found, sibling) if start > index else parent_hash(sibling, found)
    return found == root


def extends(
    first: int, first_root: bytes, second: int, second_root: bytes, path: Sequence[bytes]
) -> bool:
    """Whether `path` shows the second tree to begin with the first."""
    if not 0 < first <= second or len(path) != len(spans := consistency_spans(first, second)):
        return False
    steps = list(zip(spans, path, strict=True))
    # A first tree that is itself a node of the second is left out of the proof.
    old = new = steps.pop(0)[1] if spans and spans[0][1] == first else first_root
    for (start, _), sibling in steps:
        if start >= first:
            new = parent_hash(new, sibling)
        else:
            old, new = parent_hash(sibling, old), parent_hash(sibling, new)
    return old == first_root and new == second_root


def _split(start: int, end: int) -> int:
    """After the largest power of two that is below the number of leaves."""
    return start + (1 << (end - start - 1).bit_length() - 1)


def _join(peaks: Sequence[bytes]) -> bytes:
    return reduce(lambda right, left: parent_hash(left, right), reversed(peaks))
