"""Deleting a data set, and erasing a job's data. The log says so, in the same transaction."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from service.store import blobs, certificates, datasets, holders, log, series, tables
from service.store.database import Database, NotFoundError
from service.store.holders import BlobHolders, JobRow, listed, title
from service.store.scrubbing import scrub
from service.store.series import ConflictError
from service.store.tags import dataset_tag
from wmdp.audit.keys import Signer
from wmdp.audit.records import Deleted, Erased, listing_digest
from wmdp.schemas import UNENDED, Kept, Removal

_RECORDS = Kept(
    what="the log's entries, the job's name, labels and error, and any signed certificate",
    why="they are the record. They hold digests and figures, and a message may quote a value",
)
_COPIES = Kept(
    what="earlier backups, and all that was downloaded", why="they are out of the service's reach"
)


def delete_dataset(database: Database, signer: Signer, id: str, by: str | None) -> None:
    with database.read() as connection:
        datasets.get(connection, id)
        _require_unused(connection, id)
        held = BlobHolders(connection, [id])
    with database.write() as connection:
        head = _lock(connection, signer)
        datasets.get(connection, id)
        _require_unused(connection, id)
        _delete(head, id, by)
        blobs.remove(connection, {id} - held.now(connection).keys())
    scrub(database)


def erase_certificate(
    database: Database, signer: Signer, id: str, reason: str, by: str | None
) -> Removal:
    with database.read() as connection:
        job_id = certificates.job_id(connection, id)
    return erase_job(database, signer, job_id, reason, by)


def erase_job(database: Database, signer: Signer, id: str, reason: str, by: str | None) -> Removal:
    """Repeating it with the same reason removes nothing more, and says again what stays."""
    with database.read() as connection:
        job = _ended(connection, id)
        files = _files(connection, job)
        copies = _copies(connection, job)
        digests = {*files.values(), *job.datasets, *(copy.problem_blob for copy in copies)}
        holding = BlobHolders(connection, digests)
    with database.write() as connection:
        head = _lock(connection, signer)
        if (erasure := log.erasures(connection, [id]).get(id)) is None:
            _require_not_in_force(connection, job)
            erased = log.erasures(connection, [copy.id for copy in copies])
            along = [copy for copy in copies if copy.id not in erased]
            head.append(*(_erased(each, reason, by) for each in (job, *along)))
            for dataset in _present(connection, job):
                if not holders.users(connection, dataset):
                    _delete(head, dataset, by)
        elif erasure.reason != reason:
            raise ConflictError(
                f"the data were erased at {erasure.erased_at} ({erasure.reason}), and the reason "
                "cannot be changed"
            )
        held = holding.now(connection)
        if erasure is None:
            blobs.remove(connection, digests - held.keys())
        removal = Removal(
            job_id=id,
            certificate_id=job.certificate_id,
            erasure=log.erasures(connection, [id])[id],
            kept=[*_kept_tables(connection, job), *_kept_files(files, held)],
        )
    removal.kept += [_RECORDS, *scrub(database), _COPIES]
    return removal


def _lock(connection: sa.Connection, signer: Signer) -> log.Head:
    """In the order in which a job that ends takes the two."""
    blobs.lock_for_removal(connection)
    return log.lock_head(connection, signer)


def _require_unused(connection: sa.Connection, id: str) -> None:
    if users := holders.users(connection, id):
        raise ConflictError(
            f"this data set is used by {listed(list(map(title, users)))}; first erase each "
            "certificate's data, and cancel each job or let it end"
        )


def _delete(head: log.Head, id: str, by: str | None) -> None:
    """A file that no job has named is unknown to the log, and leaves no trace in it."""
    head.connection.execute(tables.datasets.delete().where(tables.datasets.c.id == id))
    named = sa.exists().where(tables.job_tags.c.tag == dataset_tag(id))
    if head.connection.scalar(sa.select(named)):
        head.append(Deleted(dataset=id, by=by))


def _ended(connection: sa.Connection, id: str) -> JobRow:
    job = connection.execute(holders.JOBS.where(tables.jobs.c.id == id)).one_or_none()
    if job is None:
        raise NotFoundError("job", id)
    if job.status in UNENDED:
        raise ConflictError(f"this job is {job.status}; cancel it, or let it end")
    return job


def _require_not_in_force(connection: sa.Connection, job: JobRow) -> None:
    """A control loop may be acting by it."""
    issued = [certificates.get(connection, job.certificate_id)] if job.certificate_id else []
    if series.in_force(connection, issued):
        raise ConflictError(
            f"this certificate is in force for {job.series!r}, and its policy would be erased "
            "too; first activate another, or revoke it"
        )


def _files(connection: sa.Connection, job: JobRow) -> dict[str, str]:
    signed = certificates.file_digests(connection, job.certificate_id) if job.certificate_id else {}
    return {"the request": job.problem_blob, **signed}


def _copies(connection: sa.Connection, job: JobRow) -> list[JobRow]:
    """The other tries that ended with no certificate, and whose requests hold no other data."""
    found = holders.asking(connection, [job.problem_blob])
    for table in job.inline_data:
        found += (
            other
            for other in holders.naming(connection, table)
            if other.inline_data and set(other.inline_data) <= set(job.inline_data)
        )
    unneeded = {other.id: other for other in found if not holders.relies_on_data(other)}
    return [other for id, other in unneeded.items() if id != job.id]


def _erased(job: JobRow, reason: str, by: str | None) -> Erased:
    return Erased(
        job_id=job.id,
        certificate_id=job.certificate_id,
        reason=reason,
        by=by,
        listing_digest=listing_digest(job.name, job.series, job.labels),
    )


def _present(connection: sa.Connection, job: JobRow) -> list[str]:
    absent = datasets.missing(connection, job.datasets)
    return [id for id in job.datasets if id not in absent]


def _kept_tables(connection: sa.Connection, job: JobRow) -> Iterator[Kept]:
    for id in _present(connection, job):
        users = list(map(title, holders.users(connection, id)))
        why = f"it is used by {listed(users)}" if users else "nothing uses it now; delete it"
        yield Kept(what=f"data set {id}", why=why)
    for digest in dict.fromkeys(job.inline_data):
        if others := list(map(title, holders.naming(connection, digest))):
            yield Kept(what=f"inline table {digest}", why=f"it is also in {listed(others)}")


def _kept_files(files: Mapping[str, str], held: Mapping[str, list[str]]) -> Iterator[Kept]:
    by_holders = defaultdict(list)
    for name, digest in files.items():
        if digest in held:
            by_holders[listed(held[digest])].append(name)
    for others, names in by_holders.items():
        yield Kept(what=", ".join(names), why=f"the same bytes belong to {others}")
