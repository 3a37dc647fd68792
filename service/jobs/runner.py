"""Taking one job to its end. Every step may be repeated, by this worker or another."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import sqlalchemy as sa

from service import logs
from service.jobs.backend import Backend
from service.jobs.children import Caller, ChildDiedError, Children
from service.jobs.solving import solve
from service.store import batches, blobs, certificates, jobs, outcomes, room
from service.store.database import UNAVAILABLE
from service.store.log import WrongKeyError
from service.store.payloads import Solved
from wmdp.schemas import ErrorBody
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

logger = logging.getLogger(__name__)

Returned = TypeVar("Returned")

# A child may die through no fault of its job, and so may a worker. Past these, blame the job.
MAX_CRASHES = 3
MAX_ATTEMPTS = 10

_SYNC_SECONDS = 0.3
_QUERIES: dict[str, Callable[..., bytes]] = {"part": blobs.part, "policy": certificates.policy}
# These are waited out, since they are no fault of the job.
_PASSING = (*UNAVAILABLE, WrongKeyError)


class Interrupted(BaseException):
    """The worker is stopping. DBOS records an Exception as the end, but lets this be recovered."""


class _EndedError(Exception):
    """The job was cancelled, or another worker finished it."""


def persist(
    action: Callable[[], Returned],
    stopping: threading.Event,
    errors: tuple[type[Exception], ...] = (Exception,),
) -> Returned:
    """Repeat until it works: an error that left a workflow would strand its job."""
    while True:
        try:
            return action()
        except errors as error:
            logger.warning("trying again in a second: %s", room.reason(error))
            if stopping.wait(1):
                raise Interrupted from None


class Run(Caller):
    def __init__(
        self, backend: Backend, children: Children, stopping: threading.Event, job_id: str
    ) -> None:
        self._backend, self._database = backend, backend.database
        self._children, self._stopping, self._id = children, stopping, job_id
        self._progress: tuple[str, float] | None = None
        self._synced_at = time.monotonic()

    def finish(self) -> None:
        started = time.monotonic()
        job = persist(self._start, self._stopping)
        if job is None:
            return
        logs.request_id.set(job.request_id)
        database, signer = self._database, self._backend.signer
        try:
            solved = self._compute(job)
            status = "succeeded"
            ended = persist(
                lambda: outcomes.succeed(database, signer, job.id, solved), self._stopping, _PASSING
            )
        except _EndedError:
            return
        except Exception as error:
            status, body = "failed", _explain(error, job)
            ended = persist(lambda: outcomes.fail(database, signer, job.id, body), self._stopping)
        if ended:
            self._announce(job)
            seconds = round(time.monotonic() - started, 3)
            logger.info("job %s", status, extra={"job_id": job.id, "seconds": seconds})

    def answer(self, question: str, *arguments: Any) -> Any:
        if question == "progress":
            self._progress = arguments
            return None
        return self._read(_QUERIES[question], *arguments)

    def tick(self) -> None:
        if self._stopping.is_set():
            raise Interrupted
        if time.monotonic() - self._synced_at < _SYNC_SECONDS:
            return
        self._synced_at = time.monotonic()
        with suppress(*UNAVAILABLE):
            with self._database.read() as connection:
                if jobs.has_ended(connection, self._id):
                    raise _EndedError
            if self._progress:
                with self._database.write() as connection:
                    jobs.report(connection, self._id, *self._progress)
                self._progress = None

    def _start(self) -> sa.Row[Any] | None:
        with self._database.write() as connection:
            return jobs.start(connection, self._id)

    def _compute(self, job: sa.Row[Any]) -> Solved:
        if job.attempts > MAX_ATTEMPTS:
            raise ChildDiedError(f"lost its worker {MAX_ATTEMPTS} times")
        document = self._read(blobs.get, job.problem_blob)
        for _ in range(MAX_CRASHES - 1):
            try:
                return self._children.call(solve, document, caller=self)
            except ChildDiedError as error:
                logger.warning("the solver %s; trying again", error, extra={"job_id": job.id})
        return self._children.call(solve, document, caller=self)

    def _read(self, query: Callable[..., bytes], *arguments: Any) -> bytes:
        def read() -> bytes:
            with self._database.read() as connection:
                return query(connection, *arguments)

        return persist(read, self._stopping, _PASSING)

    def _announce(self, job: sa.Row[Any]) -> None:
        self._backend.signals.send("ended", job.id)
        if job.batch_id is not None:
            with suppress(*UNAVAILABLE):
                with self._database.read() as connection:
                    done = batches.has_ended(connection, job.batch_id)
                if done:
                    self._backend.signals.send("ended", job.batch_id)


def _explain(error: Exception, job: sa.Row[Any]) -> ErrorBody:
    status = 500
    if isinstance(error, ProblemError):
        status, detail = 413 if isinstance(error, TooLargeError) else 422, error.detail
    elif isinstance(error, ChildDiedError):
        detail = (
            f"the solver crashed on every try, and at last {error}; if the machine ran out of "
            "memory, use fewer states, actions or rows"
        )
    else:
        logger.error("a fault in the job", exc_info=error, extra={"job_id": job.id})
        detail = "the engine failed on this problem; the service's log has it under `request_id`"
    return ErrorBody.of(status, detail, job.request_id)
