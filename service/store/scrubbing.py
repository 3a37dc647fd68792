"""Getting deleted rows out of the database's own files."""

import logging
import sqlite3
import time
from contextlib import closing

from service.settings import MB
from service.store.database import Database
from wmdp.schemas import Kept

logger = logging.getLogger(__name__)

# Writers wait while the file is rebuilt, and while its log waits for readers.
MOST_REBUILT_MB = 128
WAIT_SECONDS = 5


def scrub(database: Database) -> list[Kept]:
    """Call it after the commit. It gives what the files may still hold."""
    if not database.is_sqlite:
        why = "it frees them at its next vacuum, and its write-ahead log and replicas have copies"
        return [Kept(what="the deleted rows, in PostgreSQL's files", why=why)]
    try:
        with closing(sqlite3.connect(str(database.url.database), WAIT_SECONDS)) as connection:
            kept = [*_rebuild(connection), *_empty_write_ahead_log(connection)]
    except sqlite3.OperationalError as error:
        kept = [_uncleared(str(error))]
    for each in kept:
        logger.warning("not removed: %s; %s", each.what, each.why)
    return kept


def _rebuild(connection: sqlite3.Connection) -> list[Kept]:
    """`secure_delete` zeroes a row where it is, but not where it was before its page was split."""
    pages, free, size = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    if (pages - free) * size > MOST_REBUILT_MB * MB:
        why = (
            f"the rows were overwritten, but a database of over {MOST_REBUILT_MB} MB is not "
            "rebuilt; to be sure, stop the service and run VACUUM on it"
        )
        return [Kept(what="perhaps a stray piece of a row, in SQLite's file", why=why)]
    try:
        connection.execute("VACUUM")
    except sqlite3.OperationalError as error:  # the log must be emptied all the same
        return [_uncleared(str(error))]
    return []


def _empty_write_ahead_log(connection: sqlite3.Connection) -> list[Kept]:
    # SQLite does not wait for a checkpoint that another connection has begun, so ask twice.
    for _ in range(2):
        if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            return []
        time.sleep(0.2)
    return [_uncleared("a long read, such as a backup, is under way")]


def _uncleared(cause: str) -> Kept:
    why = f"they could not be cleared ({cause}); a repeat, or the next removal, tries again"
    return Kept(what="the deleted rows, in SQLite's files", why=why)
