"""The rows that may sum up others, noted while every column is still at hand."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmdp_engine.formats.numbers import matching
from wmdp_engine.formats.readers.margins import Pattern
from wmdp_engine.formats.readers.table import Hints
from wmdp_engine.trusted.arrays import Mask

SUMS = (
    r"(?:grand ?|sub[ -]?|sous[ -])?tota(?:ls?|le|li|les|al|ux)|sum|somme|somma|suma|som|"
    r"[a-z]*summe|(?:ins)?gesamt(?:ergebnis)?|ergebnis|eindtotaal"
)
MEANS = r"average|avg|mean|mittel(?:wert)?|durchschnitt|moyenne|media|promedio|gemiddelde?"
OTHERS = (
    r"min(?:imum|imo)?|max(?:imum|imo)?|massimo|count|anzahl|aantal|nombre|median|"
    r"st(?:d|andard)?\.? ?dev(?:iation)?|std|variance"
)
# These scripts put no spaces between words.
JOINED_SUMS, JOINED_MEANS = "合计|合計|小计|小計|总计|總計|総計", "平均[值値]?"
JOINED_OTHERS = "最[大小][值値]?|计数|件数"


def whole_word(words: str, joined: str) -> str:
    return rf"(?i)(?:^|[^a-zà-ÿ])(?:{words})(?:$|[^a-zà-ÿ])|{joined}"


WORDS, JOINED = f"{SUMS}|{MEANS}|{OTHERS}", f"{JOINED_SUMS}|{JOINED_MEANS}|{JOINED_OTHERS}"
# Too common to mean anything, except where a date belongs.
_FOR_A_DATE = r"(?i)^\s*(?:all(?: \pL+)?|overall|[ymq]td|\pL+ to date|target|budget):?\s*$"
_LONGEST_LABEL = 80
_OFTEN = 100


def hints_in(batch: pa.RecordBatch, pattern: Pattern, first_row: int, last_column: int) -> Hints:
    """Rows with a word such as "total" in any column, or with no first cell.

    `last_column` is the last one that is read.
    """
    labelled = {
        at: found for at, cells in enumerate(batch.columns) if (found := _labels(cells)).any()
    }
    for at in labelled:
        # A box of totals beside the table labels its own numbers.
        if "" in pattern.header[last_column + 1 : at + 1] and at + 1 < batch.num_columns:
            labelled[at] &= _empty(batch.column(at + 1))
    keyless = np.zeros(batch.num_rows, dtype=bool)
    if pattern.key is not None:
        keyless = _empty(keys := batch.column(pattern.key))
        if pattern.key in pattern.figures and _has_letters(keys):
            undated = matching(keys, _FOR_A_DATE)
            labelled[pattern.key] = labelled.get(pattern.key, undated) | undated
    parts, taken = [], np.zeros(batch.num_rows, dtype=bool)
    for column, found in labelled.items():
        rows = np.flatnonzero(found & ~taken)
        taken |= found
        misplaced = (keyless[rows] | (column == pattern.key)) & (pattern.key in pattern.figures)
        labels = pc.utf8_trim_whitespace(batch.column(column).take(rows))
        parts.append(Hints(rows + first_row, np.full(rows.size, column), labels, misplaced))
    rows = np.flatnonzero(keyless & ~taken)
    return Hints.joined([*parts, Hints.unlabelled(rows + first_row)])


def without_frequent(hints: Hints) -> Hints:
    """Once there is a flood of them, its start shows what the frequent labels mean."""
    codes = hints.labels.dictionary_encode().indices.to_numpy()
    kept = np.bincount(codes)[codes] < _OFTEN
    kept[-_OFTEN:] = True
    return Hints(
        hints.rows[kept], hints.columns[kept], hints.labels.filter(kept), hints.misplaced[kept]
    )


def _empty(cells: pa.Array) -> Mask:
    return np.asarray(pc.binary_length(cells).to_numpy() == 0)


def _has_letters(cells: pa.Array) -> bool:
    text = cells.buffers()[2] if len(cells) else None
    return text is not None and bool(np.frombuffer(text, np.uint8).max(initial=0) >= ord("A"))


def _labels(cells: pa.Array) -> Mask:
    """Most columns are ruled out at once, by all their text as one string."""
    none = np.zeros(0, dtype=bool)
    if not _has_letters(cells):
        return none
    text = cells.buffers()[2]
    ends = pa.py_buffer(np.array([0, text.size], np.int32))
    whole = pa.Array.from_buffers(pa.string(), 1, [None, ends, text])
    if not matching(whole, f"(?i){WORDS}|{JOINED}")[0]:
        return none
    encoded = cells.dictionary_encode()
    found = matching(encoded.dictionary, whole_word(WORDS, JOINED))
    found = found & (pc.utf8_length(encoded.dictionary).to_numpy() <= _LONGEST_LABEL)
    words = encoded.indices.to_numpy()
    # What often comes three times in a row is a name.
    thrice = words[2:][(words[2:] == words[1:-1]) & (words[2:] == words[:-2])]
    return np.asarray((found & (np.bincount(thrice, minlength=found.size) < 20))[words])
