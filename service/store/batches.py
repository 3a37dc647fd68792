"""Batches: jobs that were accepted together."""

import math

import sqlalchemy as sa

from service.store import jobs, tables
from service.store.clock import timestamp
from service.store.database import NotFoundError
from wmdp.joint_confidence import explained
from wmdp.schemas import UNENDED, Batch

_job, _certificate = tables.jobs.c, tables.certificates.c
_GOES_ON = sa.select(
    sa.exists().where(_job.batch_id == sa.bindparam("batch"), _job.status.in_(UNENDED))
)


def add(connection: sa.Connection, id: str, submitted_by: str | None) -> None:
    row = {"id": id, "submitted_at": timestamp(), "submitted_by": submitted_by}
    connection.execute(tables.batches.insert(), row)


def get(connection: sa.Connection, id: str) -> Batch:
    batch = connection.execute(tables.batches.select().where(tables.batches.c.id == id)).first()
    if batch is None:
        raise NotFoundError("batch", id)
    counts = jobs.counts(connection, _job.batch_id == id)
    members = sa.select(_job.id, _certificate.confidence).outerjoin(tables.certificates)
    rows = connection.execute(members.where(_job.batch_id == id).order_by(_job.rank)).all()
    confidences = [row.confidence for row in rows if row.confidence is not None]
    risk = math.fsum(1 - confidence for confidence in confidences)
    return Batch(
        **batch._asdict(),
        size=len(rows),
        counts=counts,
        done=not any(counts[status] for status in UNENDED),
        confidence=max(0.0, 1 - risk),
        expected_wrong=risk,
        confidence_detail=explained(confidences, len(rows)),
        job_ids=[row.id for row in rows],
    )


def unended(connection: sa.Connection, id: str) -> list[str]:
    query = sa.select(_job.id).where(_job.batch_id == id, _job.status.in_(UNENDED))
    return list(connection.scalars(query.order_by(_job.rank)))


def has_ended(connection: sa.Connection, id: str) -> bool:
    return not connection.scalar(_GOES_ON, {"batch": id})
