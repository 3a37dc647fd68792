"""Excel workbooks."""

import datetime
import io
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from xml.parsers.expat import ExpatError

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from wmdp_engine.formats.numbers import either_way, shown_marks
from wmdp_engine.formats.readers import layout
from wmdp_engine.formats.readers.margins import MOST_NOTE_ROWS, Pattern, Row
from wmdp_engine.formats.readers.sheet_parts import Archive, Survey
from wmdp_engine.formats.readers.table import Mark, ReadAs, Request, Table, check_size
from wmdp_engine.formats.sources import ZIP_FAULTS
from wmdp_engine.formats.text import column_key, listed, number_text, quoted
from wmdp_engine.trusted.documents.policy import folded
from wmdp_engine.trusted.errors import ProblemError

BATCH_CELLS = 200_000


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    survey: Survey

    def rows(self, with_errors: Collection[int] = ()) -> Iterator[list[str]]:
        """From cell A1 on. Errors show in the given columns, and are empty in the others."""
        survey, end = self.survey, self.cells.end
        rows = chain(self.cells.iter_rows() if end else (), repeat([]))
        for number, cells in enumerate(islice(rows, survey.height)):
            row = [cell if type(cell) is str else _text(cell) for cell in cells]
            if len(row) < survey.width:
                before = end[1] + 1 - len(row) if end else 0
                row = ([""] * before + row + [""] * survey.width)[: survey.width]
            for column, error in survey.errors.get(number, {}).items():
                row[column] = error if column in with_errors else ""
            yield row


def read_workbook(content: bytes, request: Request) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as zipped:
            archive = Archive(zipped, request)
            with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
                sheet = _choose_sheet(workbook, archive, request)
                sheets = workbook.sheet_names
    except ProblemError:
        raise
    except (CalamineError, ExpatError, LookupError, *ZIP_FAULTS) as error:
        raise ProblemError(f"the workbook is damaged ({error}); save it again") from None
    check_size(0, sheet.survey.width)
    head = list(islice(sheet.rows(), layout.HEAD_ROWS))
    header = layout.find_header(head, request)
    layout.check_title(head, header)
    read_as = ReadAs(
        format="xlsx",
        decimal=_decimal(sheet),
        header_row=header + 1,
        sheet=sheet.cells.name,
        sheets=sheets,
    )
    return _table(sheet, layout.header_names(head[header]), request, read_as)


def _decimal(sheet: _Sheet) -> Mark | None:
    """Of the numbers that are saved as text. True numbers tell nothing about those."""
    head = islice(sheet.cells.iter_rows() if sheet.cells.end else (), layout.HEAD_ROWS)
    text = pa.array([cell for row in head for cell in row if isinstance(cell, str)], pa.string())
    if len(marks := shown_marks(text)) == 1:
        return marks[0]
    return None if either_way(text).any() else "."


def _table(sheet: _Sheet, names: list[str], request: Request, read_as: ReadAs) -> Table:
    needed = {i for i, name in enumerate(names) if column_key(name) in request.keys}
    shown, survey = needed or range(len(names)), sheet.survey
    pattern = Pattern(names, list(islice(sheet.rows(shown), read_as.rows_above, layout.HEAD_ROWS)))
    read_as.unit_rows = layout.unit_rows(pattern, read_as.rows_above)
    if request.header_only:
        return layout.collect(pattern, [], request, read_as)
    rows, notes = islice(sheet.rows(shown), read_as.rows_above, None), list[Row]()

    def without_notes() -> Iterator[Row]:
        yield from islice(rows, max(0, survey.height - read_as.rows_above - MOST_NOTE_ROWS))
        tail = list(rows)
        start = pattern.notes_start(tail)
        notes.extend(tail[start:])
        yield from tail[:start]

    table = layout.collect(pattern, _batches(without_notes(), len(names)), request, read_as)
    layout.report_notes(table, notes)
    errors = {
        column: table.rows_at([row + 1 for row, cells in survey.errors.items() if column in cells])
        for column in needed
    }
    # A column that is all such formulas is computed, and sums up no rows.
    summing = (survey.summaries[column] for column in needed)
    numbers = [row + 1 for rows in summing if 2 * len(rows) <= table.size for row in rows]
    errors = {column: rows for column, rows in errors.items() if rows.size}
    return replace(table, errors=errors, summing=table.rows_at(numbers))


def _choose_sheet(workbook: CalamineWorkbook, archive: Archive, request: Request) -> _Sheet:
    def load(name: str) -> _Sheet:
        survey = archive.survey(name)
        return _Sheet(workbook.get_sheet_by_name(name), survey)

    if request.sheet is not None:
        for name in workbook.sheet_names:
            if folded(name) == folded(request.sheet):
                return load(name)
        raise ProblemError(
            f"there is no sheet {quoted(request.sheet)}; the workbook has "
            f"{listed(workbook.sheet_names)}"
        )
    best: _Sheet | None = None
    most = -1
    names: list[str] = []
    for entry in workbook.sheets_metadata:
        if entry.visible != SheetVisibleEnum.Visible:
            continue
        sheet = load(entry.name)
        head = islice(sheet.rows(), layout.HEAD_ROWS)
        found = max((layout.matches(row, request) for row in head), default=-1)
        # With no name to go by, the longest sheet is the table, and the others are notes.
        if found > most or (
            best and found == most == 0 and sheet.survey.height > best.survey.height
        ):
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


def _text(cell: object) -> str:
    if isinstance(cell, float):
        # A true number must not look like text that could mean thousands, as 1.234 does.
        text = number_text(cell)
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return str(cell)


def _batches(rows: Iterator[Row], width: int) -> Iterator[pa.RecordBatch]:
    while part := list(islice(rows, BATCH_CELLS // max(width, 10))):
        columns = zip(*part, strict=True)
        yield pa.record_batch({str(i): pa.array(c, pa.string()) for i, c in enumerate(columns)})
