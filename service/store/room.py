"""Telling a lack of room on a disk from other failures, and finding out whether there is room."""

import errno
import logging
import os
import re
import sqlite3
import tempfile
import threading
import time
from pathlib import Path

import sqlalchemy as sa

from service.settings import MB
from service.store.database import Database
from service.store.tables import blobs
from wmdp_engine.trusted.errors import ProblemError

logger = logging.getLogger(__name__)

DATABASE_FULL = "the database's disk is full"
DATABASE_UNWRITABLE = "the database's files cannot be written, as when a disk or a quota is full"
TEMPORARY_FULL = "the disk of the temporary folder is full"

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_DISK_FULL_STATE = "53100"
# SQLite says "full" only of ENOSPC in a plain write. A quota, or a full NFS, gives one of these.
_WRITE_FAILURES = (
    sqlite3.SQLITE_IOERR_WRITE,
    sqlite3.SQLITE_IOERR_FSYNC,
    sqlite3.SQLITE_IOERR_SHMSIZE,
)
# An error in a child reaches the parent as the text of its traceback, in a note.
_CHILDS_ERRNO = re.compile(r"^OSError: \[Errno (\d+)\].*\n\Z", re.MULTILINE)

# Longer than a waiting job's pause between tries, so that the answer does not flicker.
_REMEMBERED_SECONDS = 3
_LOOK_SECONDS = 1
# PostgreSQL shows no free space, but it spills these rows, about 1 MB, to a file on its disk.
_SPILL = ("SET LOCAL work_mem = '64kB'", "SELECT count(*) FROM generate_series(1, 75000)")


def shortage(error: BaseException) -> str | None:
    """What had no room, if that is the error's cause. A plain file is taken to be temporary."""
    if isinstance(error, sa.exc.DBAPIError):
        code = getattr(error.orig, "sqlite_errorcode", None) or getattr(error.orig, "sqlstate", "")
        if code in (sqlite3.SQLITE_FULL, _DISK_FULL_STATE):
            return DATABASE_FULL
        return DATABASE_UNWRITABLE if code in _WRITE_FAILURES else None
    in_child = _CHILDS_ERRNO.search("".join(getattr(error, "__notes__", ())))
    number = int(in_child[1]) if in_child else getattr(error, "errno", None)
    return TEMPORARY_FULL if number in _NO_ROOM else None


def reason(error: BaseException) -> str:
    """For a log or a terminal: the error's own words without its SQL, after any lack of room."""
    words = str(getattr(error, "orig", None) or error)
    return f"{lack} ({words})" if (lack := shortage(error)) else words


def temporary_folder() -> Path:
    """Python passes over the folders in which it cannot write, so there may be none."""
    try:
        return Path(tempfile.gettempdir())
    except FileNotFoundError as error:
        raise ProblemError(
            f"{error.strerror}, as each is full or read-only; make room, or name another in TMPDIR"
        ) from None


class Room:
    """Whether this process could store something now."""

    def __init__(self, database: Database) -> None:
        self._database, self._temporary = database, temporary_folder()
        self._lock = threading.Lock()
        self._refusal: tuple[str, float] | None = None
        self._found: str | None = None
        self._looked_at = -float("inf")
        sa.event.listen(database.engine, "handle_error", self._remember)

    def lacking(self) -> str | None:
        """What has just refused a write for lack of room, or has less than a megabyte."""
        if (refusal := self._refusal) and time.monotonic() - refusal[1] < _REMEMBERED_SECONDS:
            return refusal[0]
        with self._lock:  # anyone may ask, at any rate
            if refusal or time.monotonic() - self._looked_at >= _LOOK_SECONDS:
                self._found = self._in_database() or self._in_temporary_folder()
                self._looked_at = time.monotonic()
            return self._found

    def _remember(self, context: sa.engine.ExceptionContext) -> None:
        if context.sqlalchemy_exception and (lack := shortage(context.sqlalchemy_exception)):
            self._refusal = lack, time.monotonic()

    def _in_database(self) -> str | None:
        refusal = self._refusal
        try:
            if not self._database.is_sqlite:
                with self._database.read() as connection:
                    for statement in _SPILL:
                        connection.exec_driver_sql(statement)
            elif not _has_room(Path(str(self._database.url.database)).parent):
                return DATABASE_FULL
            elif refusal:
                self._try_writing()
        except sa.exc.DBAPIError as error:
            if lack := shortage(error):
                return lack
            raise
        if self._refusal is refusal:
            self._refusal = None
        return None

    def _try_writing(self) -> None:
        """The limit may be on SQLite's files alone. What outgrows its 2 MB cache reaches them."""
        with self._database.write() as connection:
            connection.execute(blobs.insert().values(digest="", part=0, content=bytes(3 * MB)))
            connection.rollback()

    def _in_temporary_folder(self) -> str | None:
        return None if _has_room(self._temporary) else TEMPORARY_FULL


def _has_room(folder: Path) -> bool:
    """By writing, since a count of free blocks shows neither quotas nor a lack of inodes."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(MB))  # a file system may compress
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        logger.warning("there is no room in %s: %s", folder, error.strerror)
        return False
    return True
