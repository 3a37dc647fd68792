"""Removing DBOS's rows for work that is over. A job's own row is the record, and stays."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from service.jobs.queue import Queue
from service.store.room import reason

logger = logging.getLogger(__name__)

_ROUND_SECONDS = 60
# Between the steps of a round, so that a backlog keeps no other writer waiting.
_PAUSE_SECONDS = 0.2


@contextmanager
def pruning(queue: Queue) -> Iterator[None]:
    """In the background: at once, and then every minute."""
    stopped = threading.Event()
    thread = threading.Thread(target=_repeat, args=(queue, stopped), name="pruning", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(timeout=2)


def _repeat(queue: Queue, stopped: threading.Event) -> None:
    while not stopped.is_set():
        try:
            for _ in queue.prune():
                if stopped.wait(_PAUSE_SECONDS):
                    return
        except Exception as error:
            logger.warning("finished workflows stay for now: %s", reason(error))
        stopped.wait(_ROUND_SECONDS)
