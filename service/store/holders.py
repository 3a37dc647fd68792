"""Who still needs stored data. Equal files are stored once, so many may hold the same one."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from service.store import log
from service.store.log_tables import log_entries
from service.store.tables import certificates, datasets, job_tags, jobs
from service.store.tags import dataset_tag
from wmdp.schemas import UNENDED

_MOST_NAMED = 10

_ERASED = sa.select(log_entries.c.job_id).where(log_entries.c.type == "erasure")
JOBS = sa.select(jobs, certificates.c.id.label("certificate_id")).outerjoin(certificates)
_UNERASED = JOBS.where(~_ERASED.where(log_entries.c.job_id == jobs.c.id).exists()).order_by(
    jobs.c.rank
)

JobRow = sa.Row[Any]
"""A job's row, with its `certificate_id`."""


def naming(connection: sa.Connection, table_digest: str) -> list[JobRow]:
    """The jobs, not erased, that name this data set or hold this inline table."""
    ranks = sa.select(job_tags.c.rank).where(job_tags.c.tag == dataset_tag(table_digest))
    return list(connection.execute(_UNERASED.where(jobs.c.rank.in_(ranks))))


def asking(connection: sa.Connection, digests: Collection[str]) -> list[JobRow]:
    """The jobs, not erased, whose request is one of these blobs."""
    return list(connection.execute(_UNERASED.where(jobs.c.problem_blob.in_(digests))))


def relies_on_data(job: JobRow) -> bool:
    return job.certificate_id is not None or job.status in UNENDED


def users(connection: sa.Connection, dataset_id: str) -> list[JobRow]:
    """Those that keep a data set from being deleted."""
    named = naming(connection, dataset_id)
    return [job for job in named if dataset_id in job.datasets and relies_on_data(job)]


def title(job: JobRow) -> str:
    if job.certificate_id:
        return f"certificate {job.certificate_id}"
    return f"job {job.id} ({job.status})"


def listed(titles: Collection[str]) -> str:
    more = len(titles) - _MOST_NAMED
    return ", ".join(list(titles)[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


class BlobHolders:
    """No index leads from a blob to its certificates, so all of them are read.

    Make it before any lock is taken. `now` then reads only those that were issued since.
    """

    def __init__(self, connection: sa.Connection, digests: Collection[str]) -> None:
        self._digests = set(digests)
        self._certificates: defaultdict[str, set[str]] = defaultdict(set)
        self._since = log.last_time(connection)
        self._read(connection)

    def now(self, connection: sa.Connection) -> dict[str, list[str]]:
        """Each of the blobs that something still holds → the titles of those that do."""
        self._read(connection, certificates.c.rank >= self._since)
        erased = set(connection.scalars(_ERASED.with_only_columns(log_entries.c.certificate_id)))
        held = defaultdict(list)
        for digest, ids in self._certificates.items():
            for id in sorted(ids - erased):
                held[digest].append(f"certificate {id}")
        for job in asking(connection, self._digests):
            held[job.problem_blob].append(title(job))
        uploaded = sa.select(datasets.c.id).where(datasets.c.id.in_(self._digests))
        for id in connection.scalars(uploaded):
            held[id].append(f"data set {id}")
        return dict(held)

    def _read(self, connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> None:
        query = sa.select(certificates.c.id, certificates.c.files).where(*conditions)
        for id, files in connection.execute(query.execution_options(yield_per=500)):
            for digest in self._digests.intersection(files.values()):
                self._certificates[digest].add(id)
