"""Which rows sum up others: totals, subtotals, averages, extremes and counts.

A word alone seldom decides, as a product may be called "Total Care" and a customer "Max". Nor does
a number alone, unless an honest sample would hardly ever hit it.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from wmdp_engine.formats.dates import ENGLISH
from wmdp_engine.formats.numbers import matching
from wmdp_engine.formats.readers import hints as words
from wmdp_engine.formats.readers.table import Hints
from wmdp_engine.trusted.arrays import Indices, Mask, Vector

MOST_FOOTER_ROWS = 6
LONGEST_BARE_BLOCK = 1000
MOST_BARE_BLOCKS = 1000
# A match is no accident if the column spreads over this many units of the number's last digit.
FINE = 3000

_EXTREMES = "(?i)min|最小", "(?i)max|massimo|最大", "(?i)count|anzahl|aantal|nombre|数"
_NEVER_NAMES = "(?i)sub|sous|grand|zwischen|小[计計]"
_SELDOM_NAMES = rf"(?i)tota|summe|gesamt|{words.JOINED_SUMS}"
_FILLER = "|".join(
    [
        r"all|the|for|of|per|to|overall|grand|g[eé]n[eé]ral|sales|sold|units|demand|rows|q|kw|ytd",
        r"days?|daily|week(?:ly)?|month(?:ly)?|quarter(?:ly)?|year(?:ly)?|annual|period|date",
        r"woche|monat|jahr|semaine|mois|januar|februar|m[aä]rz|mai|juni|juli|oktober|dezember",
        *chain(*ENGLISH.MONTHS, *ENGLISH.WEEKDAYS),
    ]
)
_NOTHING_ELSE = rf"(?i)^(?:[ -@\[-`{{-~：（）–—年月]|{_FILLER}|{words.WORDS}|{words.JOINED})*$"


def summary_rows(hints: Hints, columns: Sequence[Vector], size: int) -> Indices:
    """`columns` are the numbers at hand, with NaN for any other cell."""
    found = hints.rows[_confirmed(hints, columns, size)] if hints.rows.size else hints.rows
    bare = []
    for values in columns:
        if found.size:
            values = values.copy()
            values[found] = np.nan
        bare += [*_bare_footer(values), *_bare_subtotals(values)]
        bare += [*_group_totals(values), *_group_means(values)]
    return np.union1d(found, np.array(bare, dtype=int))


def _confirmed(hints: Hints, columns: Sequence[Vector], size: int) -> Mask:
    labels = _Labels(hints, size)
    mostly, at_end, rare = labels.mostly, labels.at_end, labels.counts <= 2
    total, mean, plain, bare = labels.total, labels.mean, labels.plain, labels.bare
    seldom_a_name = labels.say(_NEVER_NAMES) | rare & (at_end | labels.say(_SELDOM_NAMES))
    found = ~bare & mostly(hints.misplaced)
    found |= plain & (total & seldom_a_name | mean & mostly(at_end))
    fitting = np.zeros_like(found)
    for values in columns:
        fit = _Fit(values, hints.rows)
        found |= _totals(labels, fit)
        found |= mean & mostly(fit.means) & (plain & labels.any(fit.telling) & ~rare | fit.finer)
        for word, (of_block, of_all) in fit.extremes.items():
            named = plain & labels.say(word)
            found |= named & (labels.counts == 1) & at_end & of_all & fit.telling
            found |= named & (labels.counts > 3) & ~labels.any(~of_block) & mostly(fit.telling)
            fitting |= of_all
        found |= bare & fit.telling & (at_end & fit.means | mostly(fit.means) & ~rare)
        found |= bare & fit.adds & (at_end | fit.stands_out)
        fitting |= fit.means
    # "Min" and "Max" beside a total, or beside each other at the end.
    runs = np.cumsum(np.diff(hints.rows, prepend=-2) > 1)
    beside = np.bincount(runs, found)[runs] > 0
    footer = at_end & plain & (labels.counts == 1)
    found |= plain & mostly(beside | footer & (footer.sum() > 1))
    return np.asarray(found | beside & at_end & (bare & fitting | (total | mean) & rare))


def _totals(labels: "_Labels", fit: "_Fit") -> Mask:
    """Labels such as "Rye Total" differ in each row, and bear each other out."""
    loose = labels.total & ~labels.plain
    alike = (fit.adds & loose).sum() > 2 and (fit.sums & loose).sum() >= 0.8 * loose.sum()
    alike &= 2 * loose.sum() <= fit.samples
    adding = labels.mostly(fit.sums) & labels.any(fit.adds)
    return np.asarray(
        labels.total & labels.plain & (adding | labels.mostly(fit.stands_out))
        | loose & (adding & fit.stands_out & fit.beyond_chance | labels.mostly(fit.sums) & alike)
        | labels.bare & adding & (labels.counts > 2)
    )


class _Labels:
    """What the label of each hinted row says, and what holds of the rows that share it."""

    def __init__(self, hints: Hints, size: int) -> None:
        encoded = hints.labels.dictionary_encode()
        self._distinct, self._codes = encoded.dictionary, encoded.indices.to_numpy()
        self.counts = np.bincount(self._codes)[self._codes]
        self.at_end = hints.rows == size - np.arange(hints.rows.size, 0, -1)
        self.bare = self.say("^$")
        self.plain = ~self.bare & self.say(_NOTHING_ELSE)
        self.total = self.say(words.whole_word(words.SUMS, words.JOINED_SUMS))
        self.mean = self.say(words.whole_word(words.MEANS, words.JOINED_MEANS))

    def say(self, pattern: str) -> Mask:
        return np.asarray(matching(self._distinct, pattern)[self._codes])

    def mostly(self, holds: Mask) -> Mask:
        return np.asarray(np.bincount(self._codes, holds)[self._codes] >= 0.8 * self.counts)

    def any(self, holds: Mask) -> Mask:
        return np.asarray(np.bincount(self._codes, holds)[self._codes] > 0)


class _Fit:
    """How the numbers of some rows compare with the others: just above, just below, or all."""

    def __init__(self, values: Vector, rows: Indices) -> None:
        own, others = values[rows], np.isfinite(values)
        others[rows] = False
        samples = values[others] if others.any() else np.full(1, np.nan)
        self.samples = samples.size
        whole = bool((samples[:1000] % 1 == 0).all())
        self.stands_out = (np.abs(own) > 1.5 * np.abs(samples).max()) & (samples.size > 3)
        places = np.cumsum(others)[rows]
        edges = np.unique(np.concatenate([[0, samples.size], places]))
        starts, block = edges[:-1], np.searchsorted(edges, places)
        parts = [each.reduceat(samples, starts) for each in (np.add, np.minimum, np.maximum)]
        blocks = np.array([*parts, np.diff(edges)])
        above = blocks[:, np.maximum(block - 1, 0)]
        below = blocks[:, np.minimum(block, starts.size - 1)]
        everything = np.array([[samples.sum()], [samples.min()], [samples.max()], [samples.size]])
        slack = _last_digit(own) / 2
        self.sums = self.adds = self.means = np.zeros(rows.size, dtype=bool)
        for total, least, most, count in (above, below, everything):
            sums = _equal(own, total, slack * (not whole))
            self.sums = self.sums | sums
            self.adds = self.adds | sums & ((own > most) | (own < least))
            self.means = self.means | (count > 2) & _equal(own, total / count, slack)
        self.beyond_chance = (samples.size > 7) & (np.abs(own) > 18 * slack)
        self.finer = whole & (own % 1 > 0)
        # Among a few rows, or equal ones, any number is the least, the most or the mean.
        self.telling = (above[3] > 3) & (above[1] < above[2])
        self.extremes = {
            word: (own == above[at], own == everything[at]) for at, word in enumerate(_EXTREMES, 1)
        }


def _equal(written: Vector, exact: Vector | float, slack: Vector | float) -> Mask:
    return np.asarray(np.abs(written - exact) <= slack + 1e-9 * np.abs(exact))


def _last_digit(values: Vector) -> Vector:
    """1 for 12, and 0.01 for 4.37."""
    unit = np.full(values.shape, 1e-9)
    for digits in reversed(range(9)):
        unit[np.round(values, digits) == values] = 10.0**-digits
    return unit


def _is_sum(value: float, samples: Vector) -> bool:
    """Of several samples, and so much larger than each that it is not one of them."""
    return bool(
        _equal(np.array(value), samples.sum(), 0)
        and abs(value) > max(2 * np.abs(samples).max(), 9 * _last_digit(samples[:1000]).min())
        and np.count_nonzero(samples) > 3
    )


def _bare_footer(values: Vector) -> list[int]:
    """Last rows that each give a figure of all the rest, or a first row that gives their sum."""
    known = np.isfinite(values)
    rows = None if known.all() else np.flatnonzero(known)
    values = values if rows is None else values[rows]
    found: Sequence[int] = []
    if values.size > 4:
        total = values.sum()
        if _equal(2 * values[:1], total, 0)[0] and _is_sum(values[0], values[1:]):
            found = [0]
        for cut in range(max(4, values.size - MOST_FOOTER_ROWS), values.size):
            if _sums_up(values[cut:], values[:cut], total - values[cut:].sum()):
                found = range(cut, values.size)
                break
    return [row if rows is None else int(rows[row]) for row in found]


def _sums_up(footer: Vector, samples: Vector, total: float) -> bool:
    unit = _last_digit(footer)
    sums, means = _equal(footer, total, unit / 2), _equal(footer, total / samples.size, unit / 2)
    if not (sums | means).any():
        return False
    # A sample has no more digits than the others, so only a finer mean can be told from one.
    first = samples[:1000]
    finer = (unit < _last_digit(first).min() / (1 if samples.size > 19 else 10)) & means
    exact = (sums | means) & (FINE * unit < first.std()) & (np.unique(first).size > first.size / 2)
    sure = (finer | exact) & ~np.isin(footer, first)
    if not sure.any() and not any(_is_sum(value, samples) for value in footer[sums]):
        return False
    others = [samples.min(), samples.max(), samples.size, np.median(samples)]
    others += [samples.std(), samples.std(ddof=1)]
    return bool((sums | means | np.any([_equal(footer, x, unit / 2) for x in others], 0)).all())


def _bare_subtotals(values: Vector) -> list[int]:
    """Rows that each sum all since the one before, from the top. One could be an accident."""
    found, start = list[int](), 0
    while len(found) < MOST_BARE_BLOCKS:
        block = np.nan_to_num(values[start : start + LONGEST_BARE_BLOCK], posinf=0, neginf=0)
        ends = 1 + np.flatnonzero(_equal(block[1:], np.cumsum(block)[:-1], 0) & (block[1:] != 0))
        end = next((int(end) for end in ends if _is_sum(block[end], block[:end])), None)
        if end is None:
            break
        found.append(start + end)
        start += end + 1
    if len(found) < 2:
        return []
    grand = np.flatnonzero(_equal(values[start:], values[found].sum(), 0))
    return found + [start + int(row) for row in grand[:1]]


def _group_totals(values: Vector) -> list[int]:
    """A pivot table's rows that each sum the group below, or above, and bear only its name."""
    # A grand total may come last.
    for rows in (range(values.size), range(values.size - 1)):
        for order in (rows, rows[::-1]):
            if heads := _group_heads(values[: len(rows)][:: order.step]):
                return [order[head] for head in heads]
    return []


def _group_heads(values: Vector) -> list[int]:
    """None, unless the whole column falls into groups that each start with their sum."""
    heads, sums, large, start = list[int](), list[float](), 0, 0
    while start < values.size and len(heads) < MOST_BARE_BLOCKS:
        block = np.nan_to_num(values[start : start + LONGEST_BARE_BLOCK], posinf=0, neginf=0)
        if not (filled := np.flatnonzero(block)).size:
            break
        head, rest = block[filled[0]], block[filled[1:]]
        ends = np.flatnonzero(_equal(np.cumsum(rest), head, 0))
        # With both signs, a running sum comes to any number sooner or later.
        if not ends.size or (rest[: ends[0] + 1] * head < 0).any():
            return []
        if ends[0]:
            sums.append(head)
            large += _is_sum(head, rest[: ends[0] + 1])
        heads.append(start + int(filled[0]))
        start += int(filled[ends[0] + 1]) + 1
    # Small groups fit by accident, unless they are many and differ.
    return heads if large > 1 or (len(sums) > 4 and len(set(sums)) > 3) else []


def _group_means(values: Vector) -> list[int]:
    """Long fractions among whole numbers, each the mean of the rows below it, or above."""
    head = values[:LONGEST_BARE_BLOCK]
    rows = np.flatnonzero(head % 1 > 0)
    if not 2 < rows.size <= head.size / 3 or (_last_digit(head[rows]) < 1e-5).sum() < 3:
        return []

    def fits(row: int, step: int) -> Mask:
        """For each length of its group, up to the next fraction. A mean may be whole too."""
        block = values[row::step][1:LONGEST_BARE_BLOCK]
        block = block[np.cumsum(block % 1 != 0) == 0]
        return _equal(values[row], np.cumsum(block) / np.arange(1, block.size + 1), 1e-6)

    for step in (1, -1):
        groups = [fits(int(row), step) for row in rows]
        if all(each.any() for each in groups) and sum(each[-1] for each in groups) > 2:
            return [int(row) for row in rows]
    return []


def names_a_total(name: str) -> bool:
    """Whether a column's name starts as "Total sold" does."""
    return bool(matching(pa.array([name]), rf"(?i)^(?:(?:{words.SUMS})\b|{words.JOINED_SUMS})")[0])
