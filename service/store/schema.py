"""Bringing a database up to date, safely when several processes start at once."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random

from service.settings import Settings
from service.store import log_tables, room, tables
from service.store.database import Database
from wmdp_engine.trusted.errors import ProblemError

METADATA = [tables.metadata, log_tables.metadata]

_MIGRATION_LOCK = int.from_bytes(b"wmdp")
# The first with RETURNING, by which a job is claimed and ended.
_OLDEST_SQLITE = (3, 35)


@contextmanager
def opened(settings: Settings, must_exist: bool = False) -> Iterator[Database]:
    """The database, migrated. Its failures, in the body too, become errors for a terminal."""
    with closing(Database(settings)) as database:
        if database.is_sqlite and sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise ProblemError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and the service needs "
                f"{'.'.join(map(str, _OLDEST_SQLITE))} or later; install wmdp in a Python that "
                "brings its own, such as uv's or conda's, or set WMDP_DATABASE_URL to PostgreSQL"
            )
        try:
            if must_exist and not _exists(database):
                raise ProblemError(
                    f"there is no wmdp database at {database.name}; "
                    "check --data-dir or WMDP_DATABASE_URL"
                )
            migrate(database)
            yield database
        except sa.exc.DBAPIError as error:
            remedy = (
                "make room, and try again"
                if room.shortage(error)
                else "check WMDP_DATABASE_URL or the data folder"
            )
            raise ProblemError(
                f"cannot use the database {database.name}: {room.reason(error)}; {remedy}"
            ) from None


def migrate(database: Database) -> None:
    if database.is_sqlite:
        _use_write_ahead_log(database)
    with database.write() as connection:
        if not database.is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        upgrade(connection)


def upgrade(connection: sa.Connection) -> None:
    try:
        command.upgrade(alembic_config(connection), "head")
    except CommandError as error:
        raise ProblemError(f"the database is from a newer wmdp ({error}); upgrade") from None


def alembic_config(connection: sa.Connection) -> Config:
    package = Path(__file__).parent.parent
    # A wheel holds the folder inside the package, and a checkout beside it.
    folder = next(f for f in (package / "migrations", package.parent / "migrations") if f.is_dir())
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


def _exists(database: Database) -> bool:
    if database.is_sqlite:
        return Path(str(database.url.database)).is_file()
    return sa.inspect(database.engine).has_table(log_tables.log_head.name)


def _use_write_ahead_log(database: Database) -> None:
    # Of two processes that switch at once, SQLite refuses one without waiting.
    busy = retry_if_exception(
        lambda error: (
            getattr(getattr(error, "orig", None), "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        )
    )
    for attempt in Retrying(
        retry=busy, wait=wait_random(0, 0.1), stop=stop_after_delay(30), reraise=True
    ):
        with attempt, database.read() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
