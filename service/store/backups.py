"""Backups. Whichever database it comes from, a backup is one SQLite file with the same tables."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from service.settings import Settings
from service.store import log, room, schema, tables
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
    with schema.opened(settings, must_exist=True) as database, database.snapshot() as source:
        try:
            with tempfile.TemporaryDirectory(dir=file.parent) as folder:
                draft = Path(folder, "backup")
                entries = _write_draft(source, draft)
                draft.replace(file)
        except (OSError, sa.exc.DBAPIError) as error:
            if room.shortage(error):
                raise ProblemError(
                    f"cannot write {file}: its disk is full; make room, or name a file elsewhere"
                ) from None
            if isinstance(error, OSError):
                raise ProblemError(
                    f"cannot write {file}: {error.strerror}; check the path"
                ) from None
            raise ProblemError(f"the backup failed, and left no file: {error.orig}") from None
    return entries


def _write_draft(source: sa.Connection, draft: Path) -> int:
    draft.touch(mode=0o600)
    # With no write-ahead log: on a full disk, SQLite would silently leave the rows in that.
    with closing(Database(_at(draft))) as backup, backup.write() as target:
        schema.upgrade(target)
        _copy(source, target)
        return log.size(target)


@contextmanager
def opened(file: Path) -> Iterator[sa.Connection]:
    """A checked copy, brought up to date, so that the backup itself is never changed."""
    with ExitStack() as cleanup:
        parent = room.temporary_folder()
        try:
            copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=parent)), "backup")
            shutil.copyfile(file, copy)
            backup = cleanup.enter_context(closing(Database(_at(copy))))
            if not _is_intact(backup):
                raise ProblemError(f"{file} is damaged, or is not from `wmdp backup`; use another")
            schema.migrate(backup)
        except (OSError, sa.exc.DBAPIError) as error:
            if room.shortage(error):
                raise ProblemError(
                    f"the disk of the temporary folder {parent} is too full for a copy of {file}; "
                    "make room, or name another folder in TMPDIR"
                ) from None
            cause = error.strerror if isinstance(error, OSError) else error.orig
            raise ProblemError(f"cannot read {file}: {cause}; check the path") from None
        yield cleanup.enter_context(backup.snapshot())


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
    except sa.exc.DatabaseError as error:
        if room.shortage(error):
            raise
        return False


def _copy(source: sa.Connection, target: sa.Connection) -> None:
    target.execute(log_head.delete())
    for table in _TABLES:
        rows_at_once = 8 if table is tables.blobs else 500
        rows = source.execute(table.select().execution_options(yield_per=rows_at_once))
        for some in rows.mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in some])
