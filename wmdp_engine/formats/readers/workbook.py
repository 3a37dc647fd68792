"""Excel workbooks."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from wmdp_engine.formats.readers import layout
from wmdp_engine.formats.readers.table import ReadAs, Request, Table
from wmdp_engine.formats.sources import ZIP_FAULTS, too_many_bytes
from wmdp_engine.formats.text import listed, number_text, quoted
from wmdp_engine.trusted.documents.policy import folded
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

MAX_SHEET_AREA = 30_000_000
BATCH_ROWS = 20_000
REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d{1,12})""")


def read_workbook(content: bytes, request: Request) -> Table:
    try:
        _check_archive(content, request.max_bytes)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            sheet = _choose_sheet(workbook, request)
            sheets = workbook.sheet_names
    except ProblemError:
        raise
    except (CalamineError, *ZIP_FAULTS) as error:
        raise ProblemError(f"the workbook is damaged ({error}); save it again") from None
    head = list(islice(_rows(sheet), layout.HEAD_ROWS))
    header = layout.find_header(head, request)
    layout.check_title(head, header)
    read_as = ReadAs(
        format="xlsx", decimal=".", header_row=header + 1, sheet=sheet.name, sheets=sheets
    )
    body = islice(_rows(sheet), header + 1, None)
    return layout.collect(layout.header_names(head[header]), _batches(body), request, read_as)


def _check_archive(content: bytes, max_bytes: int) -> None:
    """calamine unpacks without limit, and allocates the whole rectangle that a sheet uses."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise ProblemError(
                "the file is a zip archive but no xlsx workbook; unpack it, or save it as xlsx"
            )
        if sum(member.file_size for member in archive.infolist()) > max_bytes:
            raise too_many_bytes("the unpacked workbook", max_bytes)
        for member in archive.infolist():
            rows, letters = 0, {b"A"}
            with archive.open(member) as stream:
                while chunk := stream.read(2**22) + stream.readline(2**10):
                    if references := REFERENCE.findall(chunk):
                        letters.update(letter for letter, _ in references)
                        rows = max(rows, max(int(number) for _, number in references))
            last = max(letters, key=lambda name: (len(name), name)).upper()[:4]
            columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(last)))
            if "sheets/" in member.filename and rows * columns > MAX_SHEET_AREA:
                raise TooLargeError(
                    f"a sheet reaches to cell {last.decode()}{rows}, which spans over "
                    f"{MAX_SHEET_AREA:,} cells; delete stray cells, or save it as CSV"
                )


def _choose_sheet(workbook: CalamineWorkbook, request: Request) -> CalamineSheet:
    if request.sheet is not None:
        for name in workbook.sheet_names:
            if folded(name) == folded(request.sheet):
                return workbook.get_sheet_by_name(name)
        raise ProblemError(
            f"there is no sheet {quoted(request.sheet)}; the workbook has "
            f"{listed(workbook.sheet_names)}"
        )
    best: CalamineSheet | None = None
    most = -1
    names: list[str] = []
    for entry in workbook.sheets_metadata:
        if entry.visible != SheetVisibleEnum.Visible:
            continue
        sheet = workbook.get_sheet_by_name(entry.name)
        head = islice(_rows(sheet), layout.HEAD_ROWS)
        found = max((layout.matches(row, request) for row in head), default=-1)
        # With no name to go by, the longest sheet is the table, and the others are notes.
        if found > most or (best and found == most == 0 and sheet.height > best.height):
            best, most, names = sheet, found, []
        if found == most:
            names.append(entry.name)
    if best is None:
        raise ProblemError("the workbook is empty; export it again")
    if most > 0 and len(names) > 1:
        raise ProblemError(
            f"the sheets {listed(names)} each have the needed columns; choose one with `sheet`"
        )
    return best


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    if sheet.start is not None:
        for row in sheet.iter_rows():
            yield [_text(cell) for cell in row]


def _text(cell: object) -> str:
    if isinstance(cell, float):
        # A true number must not look like text that could mean thousands, as 1.234 does.
        text = number_text(cell)
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return str(cell)


def _batches(rows: Iterator[list[str]]) -> Iterator[pa.RecordBatch]:
    while part := list(islice(rows, BATCH_ROWS)):
        columns = zip(*part, strict=True)
        yield pa.record_batch({str(i): pa.array(c, pa.string()) for i, c in enumerate(columns)})
