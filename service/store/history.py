"""What the service knows of a certificate beyond what is signed."""

import json
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from service.store import blobs, certificates, jobs, log, series, tables
from service.store.data_parts import DataPart
from service.store.database import NotFoundError
from service.store.tags import dataset_tag
from wmdp.audit.envelopes import peek
from wmdp.audit.records import Statement
from wmdp.audit_schemas import Activation, Filing
from wmdp.schemas import MAX_BATCH_SIZE, Tries
from wmdp_engine.trusted.documents.certificate import Certificate

_TRIES_LISTED = 20
# A job whose problem is beyond these is not read, and so counts as a try.
_MOST_PROBLEMS, _MOST_BYTES = MAX_BATCH_SIZE, 32 * 2**20


@dataclass(frozen=True)
class History:
    as_of: str
    job_id: str
    log_index: int | None
    key_id: str
    tries: Tries
    """Without the jobs that `other_parts` counts."""
    periods: list[tuple[Activation, str | None]]
    """Each time that it was put in force, and when that ended."""
    batch_id: str | None = None
    other_parts: int = 0
    """How many jobs read only other rows or columns of its data, as other products do."""


def filing(connection: sa.Connection, id: str) -> Filing:
    columns = tables.certificates.c
    copies = sa.select(*(columns[name] for name in Filing.model_fields)).where(columns.id == id)
    if (row := connection.execute(copies).one_or_none()) is None:
        raise NotFoundError("certificate", id)
    return Filing(**row._asdict())


def of(connection: sa.Connection, certificate: Certificate) -> History:
    id = certificate.id
    own = tables.jobs.c.id == certificates.job_id(connection, id)
    job = connection.execute(sa.select(tables.jobs).where(own)).one()
    tries, other_parts = _tries(connection, job)
    return History(
        as_of=log.now(connection),
        job_id=job.id,
        log_index=log.position(connection, id, "outcome"),
        key_id=peek(Statement, certificates.envelope(connection, id))[1],
        tries=tries,
        periods=series.periods(connection, certificate),
        batch_id=job.batch_id,
        other_parts=other_parts,
    )


def _tries(connection: sa.Connection, job: sa.Row[Any]) -> tuple[Tries, int]:
    """The other jobs that may share a sample with this one, and how many more name its data."""
    rows, tags = tables.jobs.c, tables.job_tags.c
    wanted = [dataset_tag(id) for id in job.datasets + job.inline_data]
    naming = rows.rank.in_(sa.select(tags.rank).where(tags.tag.in_(wanted)))
    query = sa.select(rows.id, rows.rank, rows.problem_blob).where(naming, rows.id != job.id)
    others = connection.execute(query.order_by(rows.rank.desc())).all()
    # The earlier ones first, as they are what the report warns of.
    by_need = sorted(others, key=lambda other: other.rank > job.rank)
    apart = _apart(connection, job, [other.problem_blob for other in by_need])
    tries = [other for other in others if other.problem_blob not in apart]
    earlier = [other.id for other in tries if other.rank < job.rank]
    items = jobs.several(connection, earlier[:_TRIES_LISTED])[::-1]
    found = Tries(earlier=len(earlier), later=len(tries) - len(earlier), items=items)
    return found, len(others) - len(tries)


def _apart(connection: sa.Connection, job: sa.Row[Any], problems: list[str]) -> set[str]:
    """Of these problems' digests, those that surely share no sample with the job's."""
    digests = [each for each in dict.fromkeys(problems) if each != job.problem_blob]
    if not (digests := digests[:_MOST_PROBLEMS]):
        return set()
    stored = tables.blobs.c
    size = sa.func.sum(sa.func.length(stored.content))
    query = sa.select(stored.digest, size).where(stored.digest.in_(digests)).group_by(stored.digest)
    sizes = dict(connection.execute(query).all())
    totals = accumulate(sizes.get(digest, 0) for digest in digests)

    def part(digest: str) -> DataPart:
        request = blobs.get(connection, digest)  # an erased one may have read any part
        return DataPart.of(json.loads(request)) if request else DataPart()

    own = part(job.problem_blob)
    return {
        digest
        for digest, total in zip(digests, totals, strict=True)
        if total <= _MOST_BYTES and own.apart_from(part(digest))
    }
