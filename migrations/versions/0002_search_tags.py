"""Tags for the names and recommendations of the jobs and certificates that are already stored."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from service.store.tags import name_tag, recommendation_tag
from wmdp_engine.explain.recommendation import recommended
from wmdp_engine.trusted.documents.certificate import Certificate

revision = "0002"
down_revision = "0001"

jobs = sa.table("jobs", *map(sa.column, ("id", "rank", "name")))
certificates = sa.table("certificates", *map(sa.column, ("job_id", "rank", "document")))


def upgrade() -> None:
    every = sa.select(
        jobs.c.rank, jobs.c.name, certificates.c.rank.label("issued"), certificates.c.document
    ).outerjoin(certificates, certificates.c.job_id == jobs.c.id)
    for rows in _in_parts(every):
        tags = [(row, tag) for row in rows for tag in _tags(row)]
        _add("job_tags", [(tag, row.rank) for row, tag in tags])
        _add("certificate_tags", [(tag, row.issued) for row, tag in tags if row.issued])


def _in_parts(query: sa.Select[Any]) -> Iterator[list[sa.Row[Any]]]:
    last, query = "", query.order_by(jobs.c.rank).limit(500)
    while rows := list(op.get_bind().execute(query.where(jobs.c.rank > last))):
        yield rows
        last = rows[-1].rank


def _tags(row: sa.Row[Any]) -> list[str]:
    tags = [name_tag(row.name)] if row.name else []
    try:
        certificate = row.document and Certificate.model_validate_json(row.document)
    except ValueError:  # a damaged row must not keep the server, and so an audit, from starting
        return tags
    return [*tags, recommendation_tag(recommended(certificate).action)] if certificate else tags


def _add(name: str, tags: list[tuple[str, str]]) -> None:
    table = sa.table(name, sa.column("tag"), sa.column("rank"))
    op.bulk_insert(table, [{"tag": tag, "rank": rank} for tag, rank in tags])
