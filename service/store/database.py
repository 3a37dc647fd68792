"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import sqlite3
import threading
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.pool import ConnectionPoolEntry

from service.settings import Settings
from service.store import connections
from wmdp_engine.trusted.errors import ProblemError

# What a restart, an outage or an overload of the database raises. Trying again later is right.
# PostgreSQL's are "internal" when it has ended a stalled transaction, or turned read-only.
UNAVAILABLE = (
    sa.exc.OperationalError,
    sa.exc.InterfaceError,
    sa.exc.InternalError,
    sa.exc.TimeoutError,
)

# A server may go this long without looking again at the API keys or at a revocation.
FRESH_SECONDS = 0.25

_STALL_TIMEOUT = "idle_in_transaction_session_timeout"


class NotFoundError(LookupError):
    def __init__(self, kind: str, id: str, remedy: str = "check the id") -> None:
        super().__init__(f"there is no {kind} {id!r:.100}; {remedy}")


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        # For messages: no password, whether in its usual place or in the query.
        self.name = str(self.url.database if self.is_sqlite else self.url.set(query={}))
        # SQLite's own wait for a lock sleeps in long steps, so this process's writers queue here.
        self._writer = threading.Lock()
        self.engine = _sqlite_engine(self.url) if self.is_sqlite else _postgres_engine(self.url)

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A connection on which each statement sees all that was committed before it."""
        return self.engine.connect()

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A connection on which every statement sees the same moment."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction. On SQLite it holds the write lock from its start. Do not nest it."""
        if not self.is_sqlite:
            with self.engine.begin() as connection:
                yield connection
            return
        with self._writer, self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        self.engine.dispose()


def new_id() -> str:
    return str(uuid.uuid4())


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has the `on_conflict_…` methods."""
    return (sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert)(table)


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "wmdp.sqlite"))
    try:
        url = sa.make_url(settings.database_url)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    except (sa.exc.ArgumentError, ValueError):
        pass
    raise ProblemError(
        "WMDP_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///path"
    )


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    folder = Path(str(url.database)).parent
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ProblemError(f"cannot make {folder}: {error.strerror}; choose another") from None
    engine = sa.create_engine(
        url,
        pool_size=10,
        max_overflow=-1,
        connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"},
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")

    # A half-read cursor, which a traceback may keep alive, pins its connection to that moment
    # even through a rollback. The connection's next user would miss, say, a revocation.
    @sa.event.listens_for(engine, "before_cursor_execute")
    def remember(connection: sa.Connection, cursor: sqlite3.Cursor, *_: object) -> None:
        connection.info.setdefault("cursors", WeakSet()).add(cursor)

    @sa.event.listens_for(engine, "checkin")
    def close_cursors(still_open: sqlite3.Connection | None, pooled: ConnectionPoolEntry) -> None:
        for cursor in pooled.info.pop("cursors", ()) if still_open else ():
            cursor.close()

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    defaults = {"connect_timeout": 10, "keepalives_idle": 30}
    try:
        engine = sa.create_engine(
            url,
            pool_size=connections.KEPT,
            max_overflow=connections.OVERFLOW,
            pool_pre_ping=True,
            connect_args={name: value for name, value in defaults.items() if name not in url.query},
        )
    except ImportError:
        raise ProblemError("PostgreSQL needs its driver; install 'wmdp[postgres]'") from None

    # A machine that vanishes inside a transaction must not hold the log's head for ever.
    # This is a statement, since PgBouncer refuses the start-up parameter `options`.
    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        if _STALL_TIMEOUT not in str(url.query.get("options")):
            connection.execute(f"SET {_STALL_TIMEOUT} = '60s'")
            connection.commit()

    return engine
