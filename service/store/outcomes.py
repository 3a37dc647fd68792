"""Ending jobs, each exactly once.

One transaction takes the log's head, moves the job to its end, adds its certificate and appends
its outcome. Whoever comes second finds the job ended and changes nothing, so every function here
may be repeated.
"""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from service.store import blobs, certificates, log
from service.store.database import Database, new_id
from service.store.payloads import Solved
from service.store.tables import jobs
from wmdp.audit.envelopes import seal
from wmdp.audit.keys import Signer
from wmdp.audit.records import Outcome, digest
from wmdp.schemas import UNENDED, ErrorBody
from wmdp_engine.trusted.documents.certificate import Certificate

_END = jobs.update().where(jobs.c.status.in_(UNENDED)).returning(jobs)
_END_ONE = _END.where(jobs.c.id == sa.bindparam("job"))


def succeed(database: Database, signer: Signer, job_id: str, solved: Solved) -> bool:
    """Whether this call ended the job."""
    certificate, plan, files = solved
    digests = {name: blobs.digest_of(content) for name, content in files.items()}
    with database.write() as connection:
        if certificate is not None:
            # Before the head is taken, so that large files delay no other issuer.
            blobs.put(connection, {digests[name]: content for name, content in files.items()})
        head = log.lock_head(connection, signer)
        change = {
            "status": "succeeded",
            "ended_at": head.now,
            "stage": "done",
            "fraction": 1.0,
            "plan": plan and plan.model_dump(mode="json"),
        }
        job = connection.execute(_END_ONE, {"job": job_id, **change}).one_or_none()
        if job is None:
            connection.rollback()
            return False
        issued = {} if certificate is None else _issue(head, job, certificate, digests)
        head.append(_outcome(job, **issued))
    return True


def _issue(
    head: log.Head, job: sa.Row[Any], certificate: Certificate, digests: Mapping[str, str]
) -> dict[str, str]:
    certificate = certificate.model_copy(
        update={"id": new_id(), "issued_at": head.now, "submitted_by": job.submitted_by}
    )
    envelope = seal(head.signer, certificate, {n: f"sha256:{d}" for n, d in digests.items()})
    certificates.add(head.connection, job.id, certificate, envelope, digests)
    return {"certificate_id": certificate.id, "envelope_digest": digest(envelope)}


def fail(database: Database, signer: Signer, job_id: str, error: ErrorBody) -> bool:
    """Whether this call ended the job."""
    return bool(_stop(database, signer, jobs.c.id == job_id, "failed", error))


def cancel_job(database: Database, signer: Signer, job_id: str) -> list[str]:
    """The ids of the jobs that this call ended."""
    return _stop(database, signer, jobs.c.id == job_id, "cancelled")


def cancel_batch(database: Database, signer: Signer, batch_id: str) -> list[str]:
    return _stop(database, signer, jobs.c.batch_id == batch_id, "cancelled")


def _stop(
    database: Database,
    signer: Signer,
    which: sa.ColumnElement[bool],
    status: str,
    error: ErrorBody | None = None,
) -> list[str]:
    with database.write() as connection:
        head = log.lock_head(connection, signer)
        ending = _END.where(which).values(
            status=status, stage=status, ended_at=head.now, error=error and error.model_dump()
        )
        ended = sorted(connection.execute(ending), key=lambda job: job.rank)
        head.append(*map(_outcome, ended))
    return [job.id for job in ended]


def _outcome(job: sa.Row[Any], **issued: str) -> Outcome:
    return Outcome(
        job_id=job.id,
        status=job.status,
        submitted_at=job.submitted_at,
        submitted_by=job.submitted_by,
        request_digest=f"sha256:{job.problem_blob}",
        datasets=job.datasets,
        inline_data=job.inline_data,
        batch_id=job.batch_id,
        plan=job.plan,
        error=job.error and job.error["detail"],
        **issued,
    )
