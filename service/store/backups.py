"""Backups. Whichever database it comes from, a backup is one SQLite file with the same tables."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from service.settings import Settings
from service.store import log, schema, tables
from service.store.database import Database
from service.store.log_tables import log_head
from wmdp_engine.trusted.errors import ProblemError

_TABLES = [
    table
    for metadata in schema.METADATA
    for table in metadata.sorted_tables
    if table is not tables.workers
]


def write(settings: Settings, file: Path) -> int:
    """One moment's state, in a file that appears whole or not at all. Returns the log's size."""
    if file.exists():
        raise ProblemError(f"{file} exists; name a new file")
    try:
        with (
            schema.opened(settings, must_exist=True) as database,
            tempfile.TemporaryDirectory(dir=file.parent) as folder,
        ):
            draft = Path(folder, "backup")
            draft.touch(mode=0o600)
            with (
                schema.opened(_at(draft)) as backup,
                database.snapshot() as source,
                backup.write() as target,
            ):
                _copy(source, target)
                entries = log.size(target)
            draft.replace(file)
    except OSError as error:
        raise ProblemError(f"cannot write {file}: {error.strerror}; check the path") from None
    except sa.exc.DBAPIError as error:
        raise ProblemError(f"the backup failed, and left no file: {error.orig}") from None
    return entries


@contextmanager
def opened(file: Path) -> Iterator[sa.Connection]:
    """A checked copy, brought up to date, so that the backup itself is never changed."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "backup")
        try:
            shutil.copyfile(file, copy)
        except OSError as error:
            raise ProblemError(f"cannot read {file}: {error.strerror}; check the path") from None
        with closing(Database(_at(copy))) as backup:
            if not _is_intact(backup):
                raise ProblemError(f"{file} is damaged, or is not from `wmdp backup`; use another")
            schema.migrate(backup)
            with backup.snapshot() as connection:
                yield connection


def load(backup: sa.Connection, target: sa.Connection) -> None:
    others = (table for table in _TABLES if table is not log_head)
    if any(target.scalar(sa.select(sa.exists().select_from(table))) for table in others):
        raise ProblemError(
            "this database has been used, and a restore overwrites nothing; "
            "give a new --data-dir or an empty database"
        )
    _copy(backup, target)


def _at(file: Path) -> Settings:
    url = sa.URL.create("sqlite", database=str(file.resolve()))
    return Settings(database_url=url.render_as_string())


def _is_intact(backup: Database) -> bool:
    try:
        with backup.read() as connection:
            sound = connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
            return sound and sa.inspect(connection).has_table(log_head.name)
    except sa.exc.DatabaseError:
        return False


def _copy(source: sa.Connection, target: sa.Connection) -> None:
    target.execute(log_head.delete())
    for table in _TABLES:
        rows_at_once = 8 if table is tables.blobs else 500
        rows = source.execute(table.select().execution_options(yield_per=rows_at_once))
        for some in rows.mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in some])
