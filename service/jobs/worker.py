"""A process's part in running jobs: it takes workflows from DBOS's queues until told to drain."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from dbos import DBOS, DBOSPortableJSONSerializer

from service import logs
from service.jobs import queue as names
from service.jobs import shutdown
from service.jobs.backend import Backend, opened
from service.jobs.children import Children
from service.jobs.compiling import compiling_the_rest
from service.jobs.heartbeat import Heartbeat
from service.jobs.pruning import pruning
from service.jobs.runner import Interrupted, Run, persist
from service.settings import Settings
from service.store import connections, jobs, workers
from service.store.database import UNAVAILABLE
from wmdp_engine.trusted.errors import ProblemError

logger = logging.getLogger(__name__)

_NICENESS = {names.SINGLE_JOBS: 5, names.BATCH_JOBS: 10}
# DBOS frees a workflow's place a moment after it returns, and gives no sign of it.
_WAKE_DELAYS = (0.003, 0.005, 0.01, 0.03, 0.1, 0.3)


class _Lane:
    """The children and the places of one queue."""

    def __init__(self, name: str, backend: Backend) -> None:
        settings = backend.settings
        self.name, self._places = name, settings.concurrency
        self.children = Children(settings.job_seconds, settings.job_memory_mb, _NICENESS[name])
        self.running, self._ends = 0, 0
        self._changed = threading.Condition()
        threading.Thread(target=self._refill, name=f"refill-{name}", daemon=True).start()

    @contextmanager
    def place(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self.running < self._places)
            self.running += 1
        try:
            yield
        finally:
            with self._changed:
                self.running -= 1
                self._ends += 1
                self._changed.notify_all()

    def wait_until_idle(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.running, seconds)

    def _refill(self) -> None:
        """Poll the queue soon after each job ends, and not only at DBOS's interval."""
        seen = 0
        while True:
            with self._changed:
                while self._ends == seen:
                    self._changed.wait()
                seen = self._ends
            for delay in _WAKE_DELAYS:
                if self._pause(delay, seen) or self.running == self._places:
                    break
                _wake(self.name)

    def _pause(self, seconds: float, seen: int) -> bool:
        """Whether another job ended meanwhile."""
        with self._changed:
            return self._changed.wait_for(lambda: self._ends != seen, seconds)


def _wake(queue: str) -> None:
    with suppress(Exception):  # DBOS refuses once it has begun to shut down
        DBOS.wake_queue(queue)


def work(settings: Settings) -> None:
    """The life of `wmdp worker`."""
    if not settings.concurrency:
        raise ProblemError("WMDP_CONCURRENCY is 0, so this worker would run nothing; raise it")
    logs.configure(settings.log_level)
    stop = shutdown.on_signal(settings)
    with opened(settings) as backend, working(backend):
        stop.wait()


@contextmanager
def working(backend: Backend) -> Iterator[None]:
    """Run jobs in the background. Leaving drains: what does not end in time is handed back."""
    lanes = {name: _Lane(name, backend) for name in _NICENESS}
    stopping, heartbeat = threading.Event(), Heartbeat(backend)

    @DBOS.workflow(name=names.RUN_JOB, max_recovery_attempts=None)
    def run_job(job_id: str, queue: str) -> None:
        with lanes[queue].place():
            try:
                Run(backend, lanes[queue].children, stopping, job_id).finish()
            except Interrupted:
                with suppress(*UNAVAILABLE), backend.database.write() as connection:
                    jobs.requeue(connection, job_id)
                raise
            finally:
                logs.request_id.set(None)

    @DBOS.workflow(name=names.SPREAD_BATCH, max_recovery_attempts=None)
    def spread_batch(batch_id: str, queue: str) -> None:
        DBOS.run_step({"name": "spread"}, persist, lambda: backend.queue.spread(batch_id), stopping)

    with (
        closing(lanes[names.SINGLE_JOBS].children) as children,
        closing(lanes[names.BATCH_JOBS].children) as batch_children,
        compiling_the_rest(children, batch_children),
        backend.signals.listening("queued", _wake),
    ):
        heartbeat.beat()
        _launch(backend, heartbeat.worker_id)
        heartbeat.start()
        about = {"worker": heartbeat.worker_id, "database": backend.database.name}
        logger.info("taking jobs", extra=about)
        try:
            with pruning(backend.queue):
                yield
        finally:
            logger.info("draining")
            heartbeat.stop_recovering()
            busy = any(lane.running for lane in lanes.values())
            seconds = backend.settings.drain_seconds if busy else 0
            DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=seconds)
            stopping.set()
            for lane in lanes.values():
                lane.wait_until_idle(seconds=2)
            heartbeat.stop()
            with suppress(*UNAVAILABLE), backend.database.write() as connection:
                workers.leave(connection, heartbeat.worker_id)


def _launch(backend: Backend, worker_id: str) -> None:
    DBOS(
        config={
            "name": names.APPLICATION,
            "application_version": names.VERSION,
            "executor_id": worker_id,
            "system_database_url": backend.queue.url,
            "sys_db_pool_size": connections.DBOS_POOL,
            "serializer": DBOSPortableJSONSerializer(),
            "run_migrations": False,
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    DBOS.register_queue(names.NEW_BATCHES, on_conflict="always_update")
    for name in _NICENESS:
        places = backend.settings.concurrency
        DBOS.register_queue(name, worker_concurrency=places, on_conflict="always_update")
    for name in (names.NEW_BATCHES, *_NICENESS):
        _wake(name)
