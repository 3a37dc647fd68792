"""What calamine does not tell of a workbook, from its XML.

It gives errors and unsaved formulas as empty text. It also copies a shared string into each cell
that uses it, and allocates a sheet's whole rectangle, so both are measured before it runs.
"""

import re
import zipfile
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from xml.parsers import expat

import pyarrow as pa

from wmdp_engine.formats.numbers import matching
from wmdp_engine.formats.readers.table import UNSAVED, Request, column_letters
from wmdp_engine.formats.text import quoted
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

MAX_SHEET_AREA = 30_000_000
SPARE_AREA = 1_000_000
AREA_PER_CELL = 20
SPARE_XML_BYTES = 2**22
SPARE_TEXT_BYTES = 2**25

Attributes = dict[str, str]

_PLAIN_ROWS = (
    r"^<sheetData>(?:<row [^<>]*>|</row>|"
    r'<c r="[A-Z]{1,3}\d{1,7}"(?: s="\d+"| t="(?:[snb]|inlineStr)")*'
    r"(?: ?/>|>(?:<v>[^<]+</v>|<is><t>[^<]*</t></is>)</c>))*$"
)
_ADDRESS = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*>')
_AGGREGATE = r"\b(?:SUM|SUBTOTAL|AGGREGATE|AVERAGE|MEDIAN|MIN|MAX|COUNT|STDEV|VAR)[A-Z.]{0,4}\("
_OF_RANGE = re.compile(rf"{_AGGREGATE}(?:\d+,){{0,2}}([A-Z]+)(\d+):\1(\d+)")
_OF_TABLE = re.compile(rf"{_AGGREGATE}(?:\d+,){{0,2}}\w*\[[^@#\[\]]+\]\)")
_OF_CELLS = re.compile(r"(?:SUM\()?([A-Z]+)\d+(?:[+,]\1\d+)+\)?")


class Archive:
    def __init__(self, archive: zipfile.ZipFile, request: Request) -> None:
        self.archive, self.request = archive, request
        self.parts = {_part_name(each.filename): each for each in archive.infolist()}
        if "xl/workbook.xml" not in self.parts:
            raise ProblemError(
                "the file is a zip archive but no xlsx workbook; unpack it, or save it as xlsx"
            )
        if len(self.parts) < len(archive.infolist()):
            raise zipfile.BadZipFile("two of its parts have one name")
        size = sum(each.file_size for each in archive.infolist())
        request.check_unpacked(size, "the unpacked workbook", SPARE_XML_BYTES)
        self.spare_area, self.text, self.surveyed = SPARE_AREA, 0, set[str]()
        self.sheets: dict[str, str] = {}
        self.targets: dict[str, str] = {}
        self.recalculates = False
        self.lengths: list[int] = []
        for part in ("workbook.xml", "_rels/workbook.xml.rels", "styles.xml"):
            self._parse(f"xl/{part}", self._note)
        self._parse("xl/sharedstrings.xml", self._note, self._lengthen)

    def survey(self, name: str) -> "Survey":
        """Refuses a sheet that calamine could not load cheaply."""
        target = _part_name(self.targets.get(self.sheets.get(name, ""), ""))
        part = target if target.startswith("xl/") else f"xl/{target}"
        if part in self.surveyed or part not in self.parts:
            raise zipfile.BadZipFile(f"sheet {quoted(name)} has no part of its own")
        self.surveyed.add(part)
        survey = Survey(self.lengths)
        spare_text = self.request.most_unpacked(SPARE_TEXT_BYTES) - self.text
        if not survey.skim(self.archive.read(self.parts[part]), spare_text // 2):
            self._parse(part, survey.start, survey.texts.append)
            survey.finish(self.recalculates)
        self.text += survey.shared_text
        what = "the text that the workbook's cells repeat"
        self.request.check_repeated(self.text, what, SPARE_TEXT_BYTES)
        area = survey.height * survey.width
        self.spare_area -= max(0, area - AREA_PER_CELL * survey.cells)
        if area > MAX_SHEET_AREA or (self.spare_area < 0 and not self.request.stored):
            raise TooLargeError(
                f"sheet {quoted(name)} reaches to cell {column_letters(survey.width - 1)}"
                f"{survey.height}, which spans {area:,} cells, and fills {survey.cells:,}; "
                "delete stray cells, or save it as CSV"
            )
        return survey

    def _parse(
        self,
        part: str,
        start: Callable[[str, Attributes], None],
        text: Callable[[str], None] | None = None,
    ) -> None:
        if part not in self.parts:
            return
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.CharacterDataHandler = start, text
        parser.StartDoctypeDeclHandler = _refuse_doctype
        with self.archive.open(self.parts[part]) as stream:
            while piece := stream.read(2**20):
                parser.Parse(piece)
        parser.Parse(b"", True)

    def _note(self, tag: str, attributes: Attributes) -> None:
        match tag.rpartition(":")[2]:
            case "si":
                self.lengths.append(0)
            case "sheet":
                ids = (value for key, value in attributes.items() if key.endswith(":id"))
                self.sheets.setdefault(attributes.get("name", ""), next(ids, ""))
            case "Relationship":
                self.targets[attributes.get("Id", "")] = attributes.get("Target", "")
            case "calcPr":
                self.recalculates = attributes.get("fullCalcOnLoad") in ("1", "true")

    def _lengthen(self, text: str) -> None:
        if self.lengths:
            self.lengths[-1] += len(text.encode())


class Survey:
    """Of one sheet. Rows and columns count from 0."""

    def __init__(self, lengths: list[int]) -> None:
        self.height = self.width = self.cells = self.shared_text = 0
        self.errors: dict[int, dict[int, str]] = defaultdict(dict)
        """Row → column → what the cell shows."""
        self.summaries: dict[int, list[int]] = defaultdict(list)
        """Column → the rows whose formula sums up that column."""
        self.texts: list[str] = []
        self._lengths = lengths
        self._row = self._column = self._next_row = -1
        self._kind: str | None = None
        self._open = self._value = ""
        self._formula: str | None = None
        self._group: str | None = None
        self._summing_groups: set[str] = set()
        self._zeros: list[tuple[int, int]] = []
        self._calculated = False

    def skim(self, xml: bytes, spare_text: int) -> bool:
        """Whether a quick look was enough: every cell is a plain value with an address."""
        start, end = xml.find(b"<sheetData>"), xml.find(b"</sheetData>")
        text = xml.count(b' t="s"') * max(self._lengths, default=0)
        if not 0 < start < end or xml.count(b"sheetData") != 2 or text > spare_text:
            return False
        if not matching(pa.array([memoryview(xml)[start:end]], pa.binary()), _PLAIN_ROWS)[0]:
            return False
        self.shared_text = text
        while start < end:
            stop = xml.find(b"</row>", start + 2**22, end) + 1 or end
            if found := _ADDRESS.findall(xml, start, stop):
                letters, numbers = map(set, zip(*found, strict=True))
                self._row = max(map(int, numbers)) - 1
                self._column = max(_position(each.decode()) for each in letters)
                self._reach()
            self.cells, start = self.cells + len(found), stop
        return True

    def start(self, tag: str, attributes: Attributes) -> None:
        if self._open:
            self._close_text()
        if ":" in tag:
            tag = tag.rpartition(":")[2]
        if tag == "c":
            self._close_cell()
            self._kind, self._value, self._formula = attributes.get("t", "n"), "", None
            if place := attributes.get("r"):
                letters = place.rstrip("0123456789")
                self._row, self._column = int(place[len(letters) :]) - 1, _position(letters)
            else:
                self._row, self._column = self._next_row, self._column + 1
        elif tag == "v" or tag == "f":
            self.texts.clear()
            self._open = tag
            if tag == "f":
                self._group = attributes.get("si")
        elif tag == "is":
            self._value = self._value or " "
        elif tag == "row":
            self._close_cell()
            self._next_row, self._column = int(attributes.get("r", self._next_row + 2)) - 1, -1

    def finish(self, recalculates: bool) -> None:
        self.start("row", {})
        # A program that cannot calculate may save 0 for every formula, and leave it to Excel.
        if recalculates and not self._calculated:
            for row, column in self._zeros:
                self.errors[row][column] = UNSAVED

    def _close_text(self) -> None:
        text = "".join(self.texts).strip()
        if self._open == "f":
            self._formula = text
        else:
            self._value = text
            if not text:  # calamine keeps empty text in the rectangle
                self._reach()
            if self._kind == "s":  # calamine reads the first string for an index that is none
                index = int(text) if text.isdecimal() else 0
                self.shared_text += self._lengths[index] if index < len(self._lengths) else 0
        self._open = ""

    def _reach(self) -> None:
        self.height, self.width = max(self.height, self._row + 1), max(self.width, self._column + 1)

    def _close_cell(self) -> None:
        kind, self._kind = self._kind, None
        if kind is None or not (self._value or self._formula is not None or kind == "e"):
            return
        self.cells += 1
        if self._row >= self.height or self._column >= self.width:
            self._reach()
        if kind == "e":
            self.errors[self._row][self._column] = self._value or "#VALUE!"
        if self._formula is not None:
            self._close_formula(self._formula, kind)

    def _close_formula(self, formula: str, kind: str) -> None:
        if not self._value and kind != "str":
            self.errors[self._row][self._column] = UNSAVED
        elif self._value == "0":
            self._zeros.append((self._row, self._column))
        elif self._value:
            self._calculated = True
        if _sums_up(formula, self._column) if formula else self._group in self._summing_groups:
            self.summaries[self._column].append(self._row)
            self._summing_groups.update(filter(None, [self._group]))


def _sums_up(formula: str, column: int) -> bool:
    """Whether it aggregates the cells of its own column."""
    formula, own = formula[:500].replace("$", "").upper(), column_letters(column)
    if any(each[1] == own and each[2] != each[3] for each in _OF_RANGE.finditer(formula)):
        return True
    added = _OF_CELLS.fullmatch(formula)
    return added[1] == own if added else bool(_OF_TABLE.fullmatch(formula))


@cache
def _position(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError(f"a cell is in column {quoted(letters)}")
    return sum((ord(each) - 64) * 26**i for i, each in enumerate(reversed(letters.upper()))) - 1


def _part_name(path: str) -> str:
    return path.replace("\\", "/").lstrip("/").lower()


def _refuse_doctype(*_: object) -> None:
    raise ValueError("its XML declares a document type")
