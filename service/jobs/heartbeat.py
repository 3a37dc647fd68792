"""Showing that this worker lives, and taking back the jobs of those that do not."""

import logging
import os
import secrets
import socket
import threading
import time

import psutil
from dbos import DBOS

from service.jobs.backend import Backend
from service.store import jobs, room, workers

logger = logging.getLogger(__name__)

_BEATS_PER_TIMEOUT = 5


class Heartbeat:
    """A worker wrongly taken for dead costs only time, since a job can end only once."""

    def __init__(self, backend: Backend) -> None:
        self.worker_id = f"{socket.gethostname()}/{os.getpid()}/{secrets.token_hex(4)}"
        self._backend, self._database = backend, backend.database
        self._timeout = backend.settings.worker_timeout_seconds
        self._heard_at = self._heard_since = time.monotonic()
        self._recovering, self._stopped = True, threading.Event()
        self._thread = threading.Thread(target=self._repeat, name="heartbeat", daemon=True)

    def beat(self) -> None:
        with self._database.write() as connection:
            workers.beat(connection, self.worker_id)
        now = time.monotonic()
        if now - self._heard_at > self._timeout / 2:
            self._heard_since = now
        self._heard_at = now

    def start(self) -> None:
        self._thread.start()

    def stop_recovering(self) -> None:
        self._recovering = False

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(timeout=2)

    def _repeat(self) -> None:
        while not self._stopped.is_set():
            try:
                self.beat()
                if self._recovering:
                    self._recover()
            except Exception as error:
                logger.warning("no heartbeat: %s", room.reason(error))
            self._stopped.wait(self._timeout / _BEATS_PER_TIMEOUT)

    def _recover(self) -> None:
        # In this order: a worker beats before it takes any work.
        taken = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        others = {each.executor_id for each in taken if each.executor_id} - {self.worker_id}
        if not others:
            return
        with self._database.read() as connection:
            silences = workers.silences(connection)
        gone = [id for id in others if self._is_gone(id, silences.get(id))]
        if not gone:
            return
        lost = [each for each in taken if each.executor_id in gone]
        with self._database.write() as connection:
            for workflow in lost:
                jobs.requeue(connection, workflow.workflow_id)
        DBOS.recover_workflows(gone)
        logger.warning("took back work", extra={"workers": gone, "jobs": len(lost)})
        for queue in {each.queue_name for each in lost if each.queue_name}:
            self._backend.signals.send("queued", queue)

    def _is_gone(self, worker_id: str, silence: float | None) -> bool:
        host, pid, _ = worker_id.rsplit("/", 2)
        if silence is None:
            return True
        # A dead neighbour shows sooner. The silence guards against containers that share a name.
        missed_a_beat = silence > 1.5 * self._timeout / _BEATS_PER_TIMEOUT
        if host == socket.gethostname() and missed_a_beat and not psutil.pid_exists(int(pid)):
            return True
        # After an outage of the database everyone has been silent, so give them time to beat.
        return min(silence, time.monotonic() - self._heard_since) > self._timeout
