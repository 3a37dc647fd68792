"""Rows of units under a header, and notes under a table, told from rows of data.

A row that could be a damaged row of data is neither, so that it is refused by its number.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from wmdp_engine.formats.dates import look_like_dates
from wmdp_engine.formats.text import column_key

SAMPLE_ROWS = 50
MOST_UNIT_ROWS = 3
MOST_NOTE_ROWS = 200

Row = Sequence[str]

_FIGURE = re.compile(r"[-+−$€£]?[.,]?\d[-+\d.,:/' TZeE%]*")
_WORD = re.compile(r"[^\W\d_]{2,}|[\u3040-\u9fff]")
_SHEET_ERROR = re.compile(r"#[A-Z][A-Z/0_]+[!?]?")
_MISSING = re.compile(r"n[./]?a\.?|nan|null|none|nil|missing|unknown|closed|error|-?inf|\?+", re.I)
_RULE = re.compile(r":?[-=_+]{3,}:?")
_SYMBOL = (
    r"([kMGcmdhµμnk]?(m|g|s|l|L|W|Wh|J|Pa|V|A|Hz|N|bar|mol)|[°º] ?[CF]?|(?i:deg ?[cft]?)|K|C|%|"
    r"[$€£¥]|h|d|t|min|sec|rad|rpm|ppm|psi|ft|lbs?|oz|mph|kts?|EUR|USD|GBP|CHF|"
    r"(?i:units?|pcs|pieces?|items?|each|stk|stück|days?|hours?|weeks?|years?|percent))"
    r"(\^?-?[123]|[²³])?\.?"
)
_UNIT = re.compile(rf"\[[^\]]*\]|\(\D[^)]*\)|(in )?{_SYMBOL}(( ?/ ?| per | ){_SYMBOL}){{0,3}}")
_NOTE_START = re.compile(
    r"(#|\*+|†|©|//|\(c\)|\(?\d\)|\[\d\])(?![*\s\d.,]*$)|[#*]+$|```$|"
    r"[^:=]{1,40}(: +| ?= ?)\S*.*[^\W\d_]{2}|page \d+( of \d+)?$|\(?\d+ (rows?|records?)\b\D*$|"
    r"(generated|exported|printed|created|updated|as of):? \d|"
    r"(notes?|sources?|legend|key|remarks?|copyright|generated|exported|printed|created|"
    r"quelle|hinweise?|legende|anmerkung(en)?|légende|remarques?|nota|fonte|fuente|bron|注|备注)"
    r"( ?[:：]|$| (on|by|at|from) )",
    re.I,
)


def filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def is_unit(cell: str) -> bool:
    return len(cell) <= 40 and bool(_UNIT.fullmatch(cell)) and not _MISSING.search(cell[1:-1])


def _is_figure(cell: str) -> bool:
    """A number, a date or a time."""
    if _FIGURE.fullmatch(cell):
        return True
    return len(cell) < 40 and bool(re.search(r"\d\d", cell)) and look_like_dates([cell])


def _cell(row: Row, column: int) -> str:
    return row[column].strip() if column < len(row) else ""


class Pattern:
    """What the first rows below a header show of its columns."""

    def __init__(self, header: Row, body: Sequence[Row]) -> None:
        self.header, self.body = header, body
        rows = list(islice(filter(filled, body), SAMPLE_ROWS))
        self.rows = [row for row in rows if len(filled(row)) > 1]
        self.single = len(filled(header)) == 1 and 2 * len(self.rows) <= len(rows)
        if self.single:
            self.rows = rows

    @cached_property
    def figures(self) -> list[int]:
        """The columns of numbers, dates or times."""
        some = self.rows[: max(5, 2000 // len(self.header))]

        def mostly_figures(column: int) -> bool:
            cells = filled([_cell(row, column) for row in some])
            return bool(cells) and 2 * sum(map(_is_figure, cells)) >= len(cells)

        return list(filter(mostly_figures, range(len(self.header))))

    @cached_property
    def key(self) -> int | None:
        """The first column, such as the date, if it is usually filled and is not the only one."""
        first = next((at for at, name in enumerate(self.header) if name), 0)
        count = sum(bool(_cell(row, first)) for row in self.body[:SAMPLE_ROWS])
        usual = count >= 0.6 * sum(bool(filled(row)) for row in self.body[:SAMPLE_ROWS])
        return first if usual and not self.single else None

    def unit_rows(self) -> int:
        """How many rows at the top give units, or rule the header off."""
        count = 0
        while count < min(MOST_UNIT_ROWS, len(self.body) - 1) and self._gives_units(count):
            count += 1
        return count

    def _gives_units(self, index: int) -> bool:
        row = self.body[index]
        if not (cells := filled(row)) or any(map(_SHEET_ERROR.fullmatch, cells)):
            return False
        if (len(cells) > 1 or not self.single) and all(map(_RULE.fullmatch, cells)):
            return True
        if any(map(_is_figure, cells)):
            return False
        units = filled([_cell(row, column) for column in self.figures])
        later = self.body[index + 1 : index + SAMPLE_ROWS]
        recurs = (
            cell in (_cell(each, at) for each in later) for at, cell in enumerate(row) if cell
        )
        if not units or any(map(_MISSING.fullmatch, units)) or any(recurs):
            return False
        if cells[0].startswith("#") or any(map(is_unit, units)):
            return True
        # Words of any kind, where even the date or the row's number is missing.
        wordy = all(_WORD.match(unit) for unit in units)
        return wordy and self.key in self.figures and len(self.figures) > 1

    def notes_start(self, tail: Sequence[Row]) -> int:
        """Where the notes start among the table's last rows, or how many rows those are."""
        rows = [index for index, row in enumerate(tail) if filled(row)]
        start, with_figures = len(tail), False
        for order in reversed(range(1, len(rows))):
            row = tail[rows[order]]
            if not self.figures or self._starts_as_data(row):
                break
            with_figures |= self._has_figures(row)
            gap = rows[order] - rows[order - 1]
            set_off = gap > (rows[order - 1] - rows[order - 2] if order > 1 else 1)
            if (set_off or not with_figures) and self._opens_notes(row, set_off):
                start = rows[order]
        return start

    def _names(self, column: int) -> set[str]:
        return {_cell(row, column) for row in self.rows if self._has_figures(row)}

    def _is_column(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.header)

    def _has_figures(self, row: Row) -> bool:
        return any(_is_figure(_cell(row, column)) for column in self.figures)

    def _starts_as_data(self, row: Row) -> bool:
        cells = filled(row)
        column, first = _first(row)
        if _is_figure(first) or _SHEET_ERROR.fullmatch(first) or _MISSING.fullmatch(first):
            return True
        if column not in self.figures:
            return self._has_figures(row) or first in self._names(column)
        if sum(map(_is_figure, cells)) > 1:
            return True
        if self._is_column(first):
            return False
        numbers = len(re.findall(r"\d+", first))
        wordy = not first[0].isdigit() and len(_WORD.findall(first)) > numbers / 3
        return not (wordy or _RULE.fullmatch(first) or _NOTE_START.match(first[:200]))

    def _opens_notes(self, row: Row, set_off: bool) -> bool:
        column, first = _first(row)
        names = set() if column in self.figures else self._names(column)
        if _NOTE_START.match(first[:200]):
            return not any(_NOTE_START.match(name[:200]) for name in names)
        if set_off and self._is_column(first):
            return True
        words = len(_WORD.findall(first))
        if column in self.figures and not self.single:
            return (words > 0 and not self._has_figures(row)) if set_off else words > 2
        longest = max((len(_WORD.findall(name)) for name in names), default=1)
        return words >= longest + (2 if set_off else 3)


def _first(row: Row) -> tuple[int, str]:
    return next((column, cell.strip()) for column, cell in enumerate(row) if cell.strip())


def as_prose(words: Row) -> Row:
    """A line that was split at its spaces, as one cell again unless it is largely numbers."""
    return words if 2 * sum(map(_is_figure, words)) >= len(words) else [" ".join(words)]
