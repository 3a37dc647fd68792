"""Batches as the pages list them, and the parts of one batch."""

from dataclasses import dataclass
from typing import Any, get_args

import sqlalchemy as sa

from service.store import jobs, tables
from service.store.listing import JobQuery, fetch_page, position_of
from service.store.search import is_revoked
from service.store.tags import recommendation_tag
from wmdp.schemas import STATUSES, Status
from wmdp_engine.trusted.documents.certificate import NextStep

_batch, _job = tables.batches.c, tables.jobs.c
_RANK = _batch.submitted_at + "_" + _batch.id
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Entry:
    id: str
    submitted_at: str
    submitted_by: str | None
    counts: dict[Status, int]
    first_names: list[str]

    @property
    def size(self) -> int:
        return sum(self.counts.values())


@dataclass(frozen=True)
class EntryPage:
    items: list[Entry]
    next_cursor: str | None
    previous_cursor: str | None


def page(
    connection: sa.Connection, query: JobQuery, label_word: str | None, filtering: bool
) -> EntryPage:
    """The batches with a job that fits the query."""
    rows = sa.select(tables.batches, _RANK.label("rank"))
    if filtering:
        theirs, _ = jobs.fitting(connection, sa.select(_job.batch_id), query, label_word)
        rows = rows.where(_batch.id.in_(theirs))
    found, older, newer = fetch_page(connection, rows, _RANK, query)
    return EntryPage([_entry(connection, row) for row in found], older, newer)


def members(id: str, kind: str | None = None) -> sa.Select[Any]:
    """All its jobs, or those of a status, of a recommendation, or `revoked`."""
    rows = sa.select(_job.id, _job.rank).where(_job.batch_id == id)
    if kind is None:
        return rows
    if kind in STATUSES:
        return rows.where(_job.status == kind)
    if kind == "revoked":
        return rows.where(is_revoked(tables.jobs))
    tags = tables.job_tags.c
    advised = sa.exists().where(tags.tag == recommendation_tag(kind), tags.rank == _job.rank)
    return rows.where(advised, ~is_revoked(tables.jobs))


def advice_counts(connection: sa.Connection, id: str) -> dict[str, int]:
    """How many of its certificates recommend each action, and how many are revoked."""
    return {
        kind: connection.execute(members(id, kind).with_only_columns(sa.func.count())).scalar_one()
        for kind in (*get_args(NextStep), "revoked")
    }


def positions(
    connection: sa.Connection, rows: sa.Select[Any], start: int, limit: int
) -> dict[str, int]:
    """A stretch of `members`: each job's id → its position in the batch, from 0."""
    stretch = connection.execute(rows.order_by(_job.rank).offset(start).limit(limit))
    return {row.id: position_of(row.rank) for row in stretch}


def _entry(connection: sa.Connection, batch: sa.Row[Any]) -> Entry:
    its = _job.batch_id == batch.id
    # With the statuses named, one index answers alone.
    counts = jobs.counts(connection, its, _job.status.in_(STATUSES))
    names = sa.select(_job.name).where(its).order_by(_job.rank).limit(_NAMES_SHOWN)
    first = list(dict.fromkeys(filter(None, connection.scalars(names))))
    return Entry(batch.id, batch.submitted_at, batch.submitted_by, counts, first)
