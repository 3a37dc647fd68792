"""Accepting and cancelling jobs. A job's row and its DBOS workflow are committed together."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from service import logs
from service.store import (
    batches,
    certificates,
    connections,
    datasets,
    idempotency,
    jobs,
    log,
    outcomes,
    tables,
)
from service.store.database import UNAVAILABLE, Database, new_id
from service.store.idempotency import Ticket
from service.store.payloads import Request
from service.store.signals import Signals
from wmdp.audit.keys import Signer
from wmdp.schemas import UNENDED
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

logger = logging.getLogger(__name__)

# These names are stored with queued work, so changing one strands that work on an upgrade.
APPLICATION, VERSION = "wmdp", "1"
RUN_JOB, SPREAD_BATCH = "run_job", "spread_batch"
# Single jobs have a queue and children of their own, so that no batch keeps them waiting.
SINGLE_JOBS, BATCH_JOBS, NEW_BATCHES = "single_jobs", "batch_jobs", "new_batches"

_SPREAD_AT_ONCE, _PRUNED_AT_ONCE = 50, 200
_FINISHED = ["SUCCESS", "ERROR", "CANCELLED"]


class QueueFullError(Exception):
    pass


class Queue:
    def __init__(self, database: Database, signals: Signals, depth: int) -> None:
        self._database, self._signals, self._depth = database, signals, depth
        self.url = database.url.render_as_string(hide_password=False)
        DBOS.migrate(self.url)
        self._client = DBOSClient(
            system_database_url=self.url,
            system_database_pool_size=connections.QUEUE_CLIENT,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def close(self) -> None:
        self._client.destroy()

    def submit_job(self, request: Request, by: str | None, ticket: Ticket | None) -> str:
        id = new_id()
        with self._database.write() as connection:
            if ticket and (first := idempotency.redeem(connection, ticket, id)) != id:
                return first
            self._admit(connection, [request], in_batch=False)
            jobs.add(connection, {id: request}, by, logs.request_id.get())
            self._enqueue(connection, SINGLE_JOBS, id)
        self._signals.send("queued", SINGLE_JOBS)
        return id

    def submit_batch(
        self, requests: Sequence[Request], by: str | None, ticket: Ticket | None
    ) -> str:
        """One workflow stands for the batch, as enqueueing each job would stall all writers."""
        id = new_id()
        with self._database.write() as connection:
            if ticket and (first := idempotency.redeem(connection, ticket, id)) != id:
                return first
            self._admit(connection, requests, in_batch=True)
            batches.add(connection, id, by)
            members = {new_id(): request for request in requests}
            jobs.add(connection, members, by, logs.request_id.get(), id)
            self._enqueue(connection, NEW_BATCHES, id)
        self._signals.send("queued", NEW_BATCHES)
        return id

    def spread(self, batch_id: str) -> None:
        """Enqueue a batch's jobs. Repeating it doubles nothing, as a job's id is its workflow's."""
        with self._database.read() as connection:
            ids = batches.unended(connection, batch_id)
        for start in range(0, len(ids), _SPREAD_AT_ONCE):
            with self._database.write() as connection:
                if batches.has_ended(connection, batch_id):
                    return
                # By position, so that a small batch overtakes the tail of a large one.
                for position, id in enumerate(ids[start : start + _SPREAD_AT_ONCE], start + 1):
                    self._enqueue(connection, BATCH_JOBS, id, priority=position)
            self._signals.send("queued", BATCH_JOBS)

    def refill(self, connection: sa.Connection) -> None:
        """Enqueue every job that has not ended, as after a restore."""
        unended = jobs.unended(connection)
        for job_id, batch_id in unended.items():
            if batch_id is None:
                self._enqueue(connection, SINGLE_JOBS, job_id)
        for batch_id in filter(None, set(unended.values())):
            self._enqueue(connection, NEW_BATCHES, batch_id)

    def cancel_job(self, signer: Signer, id: str) -> None:
        self._withdraw(id, outcomes.cancel_job(self._database, signer, id))

    def cancel_batch(self, signer: Signer, id: str) -> None:
        self._withdraw(id, outcomes.cancel_batch(self._database, signer, id))

    def prune(self) -> Iterator[None]:
        """Delete the finished workflows of ended jobs and batches, yielding after each step."""
        kept = 0
        while finished := self._client.list_workflows(
            status=_FINISHED,
            limit=_PRUNED_AT_ONCE,
            offset=kept,
            load_input=False,
            load_output=False,
        ):
            ids = {each.workflow_id for each in finished}
            with self._database.read() as connection:
                needed = _going_on(connection, ids)
            if ids - needed:
                self._client.delete_workflows(sorted(ids - needed))
            if len(ids) < _PRUNED_AT_ONCE:
                return
            kept += len(needed)
            yield

    def _withdraw(self, subject: str, job_ids: list[str]) -> None:
        """A workflow that stays queued is harmless: it finds its job ended."""
        if job_ids:
            logger.info("cancelled", extra={"id": subject, "jobs": len(job_ids)})
            self._signals.send("ended", subject)
            with suppress(*UNAVAILABLE):
                waiting = self._client.list_workflows(
                    workflow_ids=job_ids, status="ENQUEUED", load_input=False, load_output=False
                )
                self._client.cancel_workflows([each.workflow_id for each in waiting])

    def _admit(
        self, connection: sa.Connection, requests: Sequence[Request], in_batch: bool
    ) -> None:
        waiting = jobs.waiting(connection, in_batch)
        if len(requests) > self._depth:
            raise TooLargeError(f"problems: the queue holds {self._depth:,} jobs; split the batch")
        if waiting + len(requests) > self._depth:
            raise QueueFullError(
                f"{waiting:,} jobs are waiting, and the queue holds {self._depth:,}; "
                "try again later, or cancel some"
            )
        for request, fault in dangling(connection, requests):
            raise ProblemError(request.prefix + fault)

    def _enqueue(self, connection: sa.Connection, queue: str, id: str, priority: int = 1) -> None:
        options: EnqueueOptions = {
            "workflow_name": SPREAD_BATCH if queue == NEW_BATCHES else RUN_JOB,
            "queue_name": queue,
            "workflow_id": id,
            "app_version": VERSION,
            "priority": priority,
        }
        self._client.enqueue_in_transaction(connection, options, id, queue)


def _going_on(connection: sa.Connection, ids: set[str]) -> set[str]:
    """Those of these jobs and batches that have not ended."""
    job = tables.jobs.c
    unended = job.status.in_(UNENDED)
    queries = (sa.select(id).where(id.in_(ids), unended) for id in (job.id, job.batch_id))
    return set(connection.scalars(sa.union(*queries)))


def dangling(
    connection: sa.Connection, requests: Sequence[Request]
) -> Iterable[tuple[Request, str]]:
    """Which requests name a data set or a certificate that is not here."""
    absent = datasets.missing(connection, {id for each in requests for id in each.datasets})
    earlier = {id for each in requests for id in each.certificates}
    unknown = {id for id in earlier if not certificates.exists(connection, id)}
    erased = log.erasures(connection, earlier, "certificate_id")
    for request in requests:
        for id in sorted(absent & request.datasets.keys()):
            remedy = "upload the file with POST /v1/datasets and give the id of the reply"
            yield request, f"{request.datasets[id]}.dataset: there is no data set '{id}'; {remedy}"
        for id in sorted(unknown & request.certificates.keys()):
            place = request.certificates[id]
            yield request, f"{place}.certificate: there is no certificate '{id}'; check the id"
        for id in sorted(erased.keys() & request.certificates.keys()):
            place = request.certificates[id]
            yield request, f"{place}.certificate: the policy of '{id}' was erased; name another"
