"""Jobs, from their submission until they are about to end. `outcomes` ends them."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from service.store import blobs, certificates, log
from service.store.clock import timestamp
from service.store.database import NotFoundError
from service.store.listing import JobQuery, Rank, fetch_page, filtered, rank_of, tag_rows
from service.store.payloads import Request
from service.store.tables import certificates as certificate_rows
from service.store.tables import job_tags, jobs
from service.store.tags import dataset_tag, tags_of
from wmdp.schemas import STATUSES, UNENDED, Job, JobPage, Progress, Status, Tries

_WITH_CERTIFICATE = sa.select(jobs, certificate_rows.c.document).outerjoin(certificate_rows)
_THIS = jobs.c.id == sa.bindparam("job")
_ONE = _WITH_CERTIFICATE.where(_THIS)
_STATUS = sa.select(jobs.c.status).where(_THIS)
_UPDATE = jobs.update().where(_THIS, jobs.c.status.in_(UNENDED))
_START = _UPDATE.values(attempts=jobs.c.attempts + 1).returning(jobs)


def add(
    connection: sa.Connection,
    requests: dict[str, Request],
    submitted_by: str | None,
    request_id: str | None,
    batch_id: str | None = None,
) -> None:
    """A queued job for each id and request."""
    now, rows, tags, documents = timestamp(), [], [], {}
    for position, (id, request) in enumerate(requests.items()):
        rank, digest = rank_of(now, id, position), blobs.digest_of(request.document)
        documents[digest] = request.document
        data = [*request.datasets, *request.inline_data]
        tags += tag_rows(rank, tags_of(request.name, request.labels, data))
        rows.append(
            {
                "id": id,
                "rank": rank,
                "status": "queued",
                "batch_id": batch_id,
                "problem_blob": digest,
                "datasets": list(request.datasets),
                "inline_data": request.inline_data,
                "name": request.name,
                "series": request.series,
                "labels": request.labels,
                "submitted_at": now,
                "submitted_by": submitted_by,
                "request_id": request_id,
                "attempts": 0,
                "stage": "queued",
                "fraction": 0.0,
            }
        )
    blobs.put(connection, documents)
    connection.execute(jobs.insert(), rows)
    if tags:
        connection.execute(job_tags.insert(), tags)


def start(connection: sa.Connection, id: str) -> sa.Row[Any] | None:
    """Count an attempt and return the job's row, unless it has ended."""
    change = {"status": "running", "started_at": timestamp(), "stage": "starting", "fraction": 0.0}
    return connection.execute(_START, {"job": id, **change}).one_or_none()


def report(connection: sa.Connection, id: str, stage: str, fraction: float) -> None:
    change = {"status": "running", "stage": stage, "fraction": fraction}
    connection.execute(_UPDATE, {"job": id, **change})


def requeue(connection: sa.Connection, id: str) -> None:
    """Show that the job's worker has let go of it."""
    change = {"status": "queued", "started_at": None, "stage": "queued", "fraction": 0.0}
    connection.execute(_UPDATE, {"job": id, **change})


def has_ended(connection: sa.Connection, id: str) -> bool:
    return connection.scalar(_STATUS, {"job": id}) not in UNENDED


def get(connection: sa.Connection, id: str) -> Job:
    return _shown(connection, [_row(connection, id)])[0]


def problem(connection: sa.Connection, id: str) -> bytes:
    document = blobs.get(connection, _row(connection, id).problem_blob)
    log.require_unerased(connection, id, "job_id")
    return document


def fitting(
    connection: sa.Connection, rows: sa.Select[Any], query: JobQuery, label_word: str | None
) -> tuple[sa.Select[Any], Rank]:
    equal = {"status": query.status, "batch_id": query.batch}
    return filtered(connection, rows, jobs, job_tags, query, label_word, **equal)


def page(
    connection: sa.Connection,
    query: JobQuery,
    label_word: str | None = None,
    in_batches: bool = True,
) -> JobPage:
    keys = sa.select(jobs.c.id, jobs.c.rank)
    keys = keys if in_batches else keys.where(jobs.c.batch_id.is_(None))
    rows, older, newer = fetch_page(
        connection, *fitting(connection, keys, query, label_word), query
    )
    # A job may have moved on since it was picked.
    picked = several(connection, [row.id for row in rows])[::-1]
    items = [job for job in picked if query.status in (None, job.status)]
    return JobPage(items=items, next_cursor=older, previous_cursor=newer)


def several(connection: sa.Connection, ids: Sequence[str]) -> list[Job]:
    """In the order of their submission."""
    wanted = _WITH_CERTIFICATE.where(jobs.c.id.in_(ids)).order_by(jobs.c.rank)
    return _shown(connection, connection.execute(wanted).all())


def tries(connection: sa.Connection, certificate_id: str, limit: int = 20) -> Tries:
    job = _row(connection, certificates.job_id(connection, certificate_id))
    tags = [dataset_tag(id) for id in job.datasets + job.inline_data]
    rank = job_tags.c.rank
    ranks = sa.select(rank).where(job_tags.c.tag.in_(tags)).distinct()
    earlier, later = ranks.where(rank < job.rank), ranks.where(rank > job.rank)
    recent = _WITH_CERTIFICATE.where(jobs.c.rank.in_(earlier.order_by(rank.desc()).limit(limit)))
    return Tries(
        earlier=_count(connection, earlier),
        later=_count(connection, later),
        items=_shown(connection, connection.execute(recent.order_by(jobs.c.rank.desc())).all()),
    )


def counts(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> dict[Status, int]:
    query = sa.select(jobs.c.status, sa.func.count()).where(*conditions).group_by(jobs.c.status)
    return dict.fromkeys(STATUSES, 0) | dict(connection.execute(query).all())


_WAITING = sa.select(sa.func.count()).where(jobs.c.status == "queued")


def waiting(connection: sa.Connection, in_batches: bool) -> int:
    kind = jobs.c.batch_id.is_not(None) if in_batches else jobs.c.batch_id.is_(None)
    return connection.execute(_WAITING.where(kind)).scalar_one()


def oldest_waiting(connection: sa.Connection) -> str | None:
    """When the first of the queued jobs was submitted."""
    queued = sa.select(jobs.c.submitted_at).where(jobs.c.status == "queued")
    submitted_at: str | None = connection.scalar(queued.order_by(jobs.c.rank).limit(1))
    return submitted_at


def unended(connection: sa.Connection) -> dict[str, str | None]:
    """Job → its batch."""
    query = sa.select(jobs.c.id, jobs.c.batch_id).where(jobs.c.status.in_(UNENDED))
    return dict(connection.execute(query.order_by(jobs.c.rank)).all())


def _count(connection: sa.Connection, rows: sa.Select[Any]) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(rows.subquery())).scalar_one()


def _row(connection: sa.Connection, id: str) -> sa.Row[Any]:
    row = connection.execute(_ONE, {"job": id}).one_or_none()
    if row is None:
        raise NotFoundError("job", id)
    return row


def _shown(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[Job]:
    issued = iter(certificates.current(connection, (row.document for row in rows if row.document)))
    erased = log.erasures(connection, [row.id for row in rows if row.status not in UNENDED])
    return [
        Job(
            **row._asdict(),
            progress=Progress(stage=row.stage, fraction=row.fraction),
            certificate=next(issued) if row.document else None,
            request_digest=f"sha256:{row.problem_blob}",
            erasure=erased.get(row.id),
        )
        for row in rows
    ]
