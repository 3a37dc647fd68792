"""What a server and a worker both stand on."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from service.jobs.queue import Queue
from service.settings import Settings
from service.store import log, schema
from service.store.database import Database
from service.store.room import Room
from service.store.signals import Signals
from wmdp.audit.keys import Signer
from wmdp_engine.trusted.errors import ProblemError


@dataclass(frozen=True)
class Backend:
    settings: Settings
    database: Database
    signals: Signals
    signer: Signer
    queue: Queue
    room: Room


@contextmanager
def opened(settings: Settings) -> Iterator[Backend]:
    with schema.opened(settings) as database:
        signer = _signer(settings, database)
        with (
            closing(Signals(database)) as signals,
            closing(Queue(database, signals, settings.max_queued_jobs)) as queue,
        ):
            yield Backend(settings, database, signals, signer, queue, Room(database))


def _signer(settings: Settings, database: Database) -> Signer:
    path = settings.signing_key_path
    if settings.signing_key_file is None and not database.is_sqlite:
        raise ProblemError(
            "on PostgreSQL, set WMDP_SIGNING_KEY_FILE to the same key on every machine; "
            "the first start makes the file if it is missing"
        )
    with database.write() as connection:
        if log.keys(connection) and not path.exists():
            raise ProblemError(
                f"there is no signing key at {path}, and this database's log has one; put that "
                "key there or, if it is lost, run `wmdp signing rotate --lost`"
            )
        signer = Signer.create(path)
        log.register_key(connection, signer)
    return signer
