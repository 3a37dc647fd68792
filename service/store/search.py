"""The filters that have no index of their own to walk. Each reads only narrow indexes."""

import re
from typing import Any

import sqlalchemy as sa

from service.store.log_tables import log_entries
from service.store.tables import batches, certificates, jobs
from service.store.tags import name_holds

# A shorter start would match ids by chance.
_ID_START = re.compile(r"[0-9a-f][0-9a-f-]{3,35}")


def found_by(text: str, table: sa.Table, tags: sa.Table) -> sa.ColumnElement[bool]:
    """Part of its name, or the start of the id of its job, its certificate or its batch."""
    named = sa.select(tags.c.rank).where(name_holds(tags, text))
    if not _ID_START.fullmatch(start := text.strip().lower()):
        return table.c.rank.in_(named)
    job_ids = sa.union_all(
        _ids(jobs, start),
        _where(jobs, "id", "batch_id", _ids(batches, start)),
        _where(certificates, "job_id", "id", _ids(certificates, start)),
    )
    identified = _where(table, "rank", "id" if table is jobs else "job_id", job_ids)
    return table.c.rank.in_(sa.union_all(named, identified))


def is_revoked(table: sa.Table) -> sa.ColumnElement[bool]:
    """Of a certificate, or of a job's certificate."""
    ids = sa.select(log_entries.c.certificate_id).where(log_entries.c.type == "revocation")
    return table.c.id.in_(_where(certificates, "job_id", "id", ids) if table is jobs else ids)


def _ids(table: sa.Table, start: str) -> sa.Select[Any]:
    id = table.alias().c.id
    return sa.select(id).where(id.like(f"{start}%"))


def _where(table: sa.Table, wanted: str, column: str, among: Any) -> sa.Select[Any]:
    own = table.alias()
    return sa.select(own.c[wanted]).where(own.c[column].in_(among))
