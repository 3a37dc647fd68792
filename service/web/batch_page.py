"""A batch's page: its counts, its failures and its results."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import sqlalchemy as sa
from pydantic import BaseModel, Field

from service.store import batch_lists, batches, jobs
from service.web import summaries
from service.web.rendering import render
from wmdp.schemas import Status
from wmdp_engine.trusted.documents.certificate import NextStep

_RESULTS, _FAILURES = 50, 20

# What turns some jobs' ids into their rows, in the order of submission.
RowsOf = Callable[[sa.Connection, Sequence[str]], list[Any]]


class View(BaseModel):
    """Which rows are shown."""

    page: Annotated[int, Field(ge=1)] = 1
    failures_page: Annotated[int, Field(ge=1)] = 1
    show: Literal[Status, NextStep, "revoked"] | None = None


@dataclass(frozen=True)
class Stretch:
    """One page of a table."""

    rows: list[tuple[int, Any]]
    """Each with its position in the batch, from 1."""
    start: int
    total: int
    links: dict[str, str]


def batch_page(
    connection: sa.Connection,
    id: str,
    view: View,
    rows_of: RowsOf,
    caller: str | None,
    may_cancel: bool,
) -> str:
    batch = batches.get(connection, id)
    advised = batch_lists.advice_counts(connection, id)
    totals: dict[str | None, int] = {None: batch.size}
    totals.update([*advised.items(), *batch.counts.items()])

    def address(section: str, **changes: Any) -> str:
        query = urlencode(view.model_copy(update=changes).model_dump(exclude_defaults=True))
        return f"/batches/{batch.id}?{query}".removesuffix("?") + f"#{section}"

    def stretch(section: str, field: str, kind: str | None, size: int, read: RowsOf) -> Stretch:
        last = max(1, math.ceil(totals[kind] / size))
        page = min(getattr(view, field), last)
        start = (page - 1) * size
        positions = batch_lists.positions(connection, batch_lists.members(id, kind), start, size)
        numbers = (position + 1 for position in positions.values())
        pages = {"First": 1, "Previous": page - 1, "Next": page + 1, "Last": last}
        links = {
            title: address(section, **{field: other})
            for title, other in pages.items()
            if other != page and 1 <= other <= last and (last > 2 or title in ("Previous", "Next"))
        }
        rows = list(zip(numbers, read(connection, list(positions)), strict=True))
        return Stretch(rows, start, totals[kind], links)

    return render(
        "batch.html",
        batch=batch,
        advised=advised,
        failures=stretch("failures", "failures_page", "failed", _FAILURES, jobs.several),
        results=stretch("results", "page", view.show, _RESULTS, rows_of),
        show=view.show,
        showing=lambda kind: address("results", show=kind, page=1),
        caller=caller,
        may_cancel=may_cancel,
        summaries=summaries,
    )
