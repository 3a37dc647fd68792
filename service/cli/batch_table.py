"""A batch's results for people: mended, shown in short, and saved as CSV or as a workbook."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from service.cli.display import print_facts, print_table
from service.cli.files import write_file
from service.cli.mending import MOST_ROUNDS, changes
from service.web.numbers import about, at_least
from service.web.summaries import spelled
from wmdp.client import Client
from wmdp.joint_confidence import explained
from wmdp_engine.formats.export import safe_cell

# The table names each doubt, for programs, before its sentence.
_ASSUMPTION_NAME = re.compile(r"(?:^|(?<=\. ))[a-z_]+(?:\[.*?\])?: ")
SHOWN_ROWS, SHOWN_DOUBTS = 40, 3

Row = dict[str, str]

# What a manager reads comes first in a workbook.
_LEADING = [
    "name",
    "recommendation",
    "start",
    "action",
    "loss_share",
    "recommendation_text",
    "verdict",
    "improvement",
    "improvement_lower",
    "improvement_upper",
    "backtest_saving",
    "doubts",
    "remedies",
    "mended",
    "error",
]
_SHARES = {"loss_share", "backtest_saving", "relative_loss_bound"}
_WIDEST = {"name": 40, "recommendation": 16, "recommendation_text": 60}
_LABEL = "label: "
_TEXT = {"job_id", "name", "series", "certificate_id", "error"}


@dataclass
class Results:
    rows: list[Row]
    notes: list[str]

    @classmethod
    def of(cls, client: Client, batch_id: str) -> "Results":
        text = client.batch_results(batch_id).decode()
        return cls(list(csv.DictReader(io.StringIO(text, newline=""))), [])

    @property
    def all_good(self) -> bool:
        return all(
            row["status"] == "succeeded"
            and row["verdict"] in ("", "certified")
            and row["target"] in ("", "met")
            for row in self.rows
        )

    def mend(self, client: Client, batch_id: str, progress: Callable[[str, float], None]) -> None:
        """Put in each doubted row's place the certificate that follows its patches."""
        first = [row["job_id"] for row in self.rows]
        for _ in range(MOST_ROUNDS):
            if not (successors := client.mend_batch(batch_id)):
                break
            batch_id = str(next(iter(successors.values())).batch_id)
            client.wait_batch(batch_id, progress)
            again = {row["job_id"]: row for row in Results.of(client, batch_id).rows}
            for row in self.rows:
                if successor := successors.get(row["job_id"]):
                    self._replace(row, again[successor.id])
        for row, id in zip(self.rows, first, strict=True):
            row["mended"] = ""
            if row["job_id"] != id:
                before, after = client.problem(id), client.problem(row["job_id"])
                row["mended"] = "; ".join(changes(before, after))

    def _replace(self, row: Row, mended: Row) -> None:
        if mended["status"] == "succeeded":
            row.update(mended)
        else:
            why = mended["error"] or f"its job was {mended['status']}"
            self.notes.append(f"{row['name']} stays as it was, since with its patch: {why}")

    def csv(self) -> bytes:
        """The server has made the text safe, and a second `'` would spoil a negative number."""
        output = io.StringIO()
        csv.writer(output).writerows([self.rows[0], *(row.values() for row in self.rows)])
        return output.getvalue().encode()

    def save(self, path: Path) -> None:
        write_file(path, self._workbook() if path.suffix.lower() == ".xlsx" else self.csv())

    def show(self) -> None:
        """The columns that have anything to say, for the first rows."""
        lines = [dict(_in_short(row)) for row in self.rows[:SHOWN_ROWS]]
        header = [name for name in lines[0] if any(line[name] for line in lines)]
        print_table(header, ([line[name] or None for name in header] for line in lines))
        if len(self.rows) > SHOWN_ROWS:
            print(f"and {len(self.rows) - SHOWN_ROWS:,} more")
        for row in [row for row in self.rows if row["error"]][:SHOWN_ROWS]:
            print(f"{row['name'] or row['job_id']}: {row['error']}")
        mended = [row for row in self.rows[:SHOWN_ROWS] if row.get("mended")]
        facts = [("mended", f"{row['name']}: {row['mended']}") for row in mended]
        facts += [("not mended", note) for note in self.notes]
        doubted = [row for row in self.rows if row.get("doubts")]
        for row in doubted[:SHOWN_DOUBTS]:
            facts.append(("doubt", f"{row['name']}: {_ASSUMPTION_NAME.sub('', row['doubts'])}"))
        if len(doubted) > SHOWN_DOUBTS:
            facts.append(("doubt", f"and {len(doubted) - SHOWN_DOUBTS:,} more, in the whole table"))
        if doubted and "mended" not in doubted[0]:
            facts.append(("next", "--mend certifies these again, with their doubts' patches"))
        confidences = [float(row["confidence"]) for row in self.rows if row["confidence"]]
        print_facts([*facts, ("confidence", explained(confidences, len(self.rows)))])

    def _workbook(self) -> bytes:
        from openpyxl import Workbook
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
        from openpyxl.styles import Font

        rows = [_with_labels(row) for row in self.rows]
        present = dict.fromkeys(name for row in rows for name in row)
        labels = [name for name in present if name.startswith(_LABEL)]
        header = [
            name
            for name in dict.fromkeys(["name", *labels, *_LEADING, *present])
            if name in present
        ]
        book = Workbook()
        sheet = book.active
        sheet.append(header)
        for number, row in enumerate(rows, 2):
            for column, name in enumerate(header, 1):
                value = _typed(name, ILLEGAL_CHARACTERS_RE.sub("?", row.get(name, "")))
                cell = sheet.cell(number, column, value)
                if isinstance(value, str):
                    cell.data_type = "s"  # never a formula
                elif name in _SHARES:
                    cell.number_format = "0.0%"
        for cell, name in zip(sheet[1], header, strict=True):
            cell.font = Font(bold=True)
            longest = max(len(row.get(name, "")) for row in rows)
            width = max(len(name), min(longest, _WIDEST.get(name, 12)))
            sheet.column_dimensions[cell.column_letter].width = width + 3
        sheet.title, sheet.freeze_panes, sheet.auto_filter.ref = "results", "B2", sheet.dimensions
        book.save(output := io.BytesIO())
        return output.getvalue()


def _with_labels(row: Row) -> Row:
    """Each label in a column of its own, by which a spreadsheet can filter."""
    labels = json.loads(row["labels"] or "{}")
    others = {name: cell for name, cell in row.items() if name != "labels"}
    return others | {_LABEL + name: safe_cell(text) for name, text in labels.items()}


def _typed(column: str, cell: str) -> Any:
    is_text = column in _TEXT or column.startswith(_LABEL)
    if not is_text and (number := _number(cell)) is not None:
        return number
    return cell[1:] if cell.startswith("'") and safe_cell(cell[1:]) == cell else cell or None


def _number(cell: str) -> float | None:
    try:
        number = float(cell)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _in_short(row: Row) -> Iterator[tuple[str, str]]:
    def shown(column: str, spell: Callable[[float], str]) -> str:
        cell = row.get(column, "")
        return cell if (number := _number(cell)) is None else spell(number)

    yield "recommendation", spelled(row.get("recommendation") or row["status"])
    yield "name", _typed("name", row["name"]) or row["job_id"]
    yield "verdict", row["verdict"]
    yield "start", shown("start", about)
    yield "action", shown("action", about)
    loss = shown("loss_share", lambda share: f"{math.ceil(1000 * share) / 10:,.1f}%")
    yield "loss at most", "optimal" if row.get("optimal") == "true" else loss
    yield "saves at least", shown("improvement_lower", partial(at_least, digits=4))
    yield "backtest saves", shown("backtest_saving", lambda share: f"{share:.1%}")
