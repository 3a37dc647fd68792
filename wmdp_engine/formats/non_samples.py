"""Refusing the rows that must not pass as samples: summaries, and a workbook's error cells."""

import numpy as np

from wmdp_engine.formats.cells import Cells
from wmdp_engine.formats.clauses import conditions
from wmdp_engine.formats.formulas import Formulas
from wmdp_engine.formats.query import Query
from wmdp_engine.formats.text import column_key
from wmdp_engine.trusted.arrays import Indices
from wmdp_engine.trusted.documents.samples import BASELINE_TABLE, POLICY_TABLE
from wmdp_engine.trusted.errors import ProblemError


def refuse_totals(formulas: Formulas, rows: Indices, paired: bool = False, depth: int = 0) -> None:
    """Those among the rows, and those that the rows lead to or look back at."""
    query, cells, timeline = formulas.query, formulas.cells, formulas.timeline
    # A policy or a finite model has rows for each state, and one may be named "total loss".
    of_states = any(need.label for need in query.needs.values())
    if of_states or query.place in (POLICY_TABLE, BASELINE_TABLE) or not cells.totals:
        return
    totals = np.array(cells.totals)
    kept = np.isin(totals, rows)
    read = np.isin(totals, timeline.following[rows]) if paired else np.zeros_like(kept)
    if depth and rows.size:
        places, own = np.sort(timeline.position[rows]), timeline.position[totals]
        after = places[np.minimum(np.searchsorted(places, own), places.size - 1)]
        read |= (own < after) & (after <= own + depth)
    chosen = _quoted(query)
    values = {column_key(name) for need in query.needs.values() for name in need.names or ()}
    for row, is_kept in zip(totals[kept | read], kept[kept | read], strict=True):
        label = column_key(cells.total_label(row)[1])
        if label in values or (is_kept and label and label in chosen):
            continue
        if is_kept:
            raise cells.total_fault(row)
        raise ProblemError(
            f"{cells.row_place(row)} looks like a total, not a sample, and its neighbours read "
            "it even where it is left out; remove it"
        )


def refuse_error_cells(formulas: Formulas) -> None:
    """Unless the problem names the error, or leaves its row out for another column's sake.

    Otherwise `product == 'Rye'` would drop a product of #N/A unseen.
    """
    query, cells = formulas.query, formulas.cells
    for column, rows in cells.errors.items():
        rows = _unnamed(cells, column, rows, _quoted(query))
        for clause in conditions(query.where) if query.where and rows.size else ():
            if column not in {read.column for read in formulas.scope.reads(clause)}:
                rows = rows[formulas.values(clause).numbers[rows] != 0]
        if rows.size:
            raise cells.error_fault(column, rows[0])


def _unnamed(cells: Cells, column: int, rows: Indices, named: set[str]) -> Indices:
    coded = cells.coded(column)
    codes = coded.codes[rows]
    known = [code for code in np.unique(codes) if column_key(coded.words[code]) in named]
    return rows[~np.isin(codes, known)]


def _quoted(query: Query) -> set[str]:
    steps = (step for each in query.expressions for step in each.steps)
    return {column_key(step.value) for step in steps if step.op == "quoted"}
