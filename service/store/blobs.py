"""Files in the database, by the hex SHA-256 of their bytes, in parts of a few megabytes."""

import hashlib
import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import IO

import sqlalchemy as sa

from service.store.database import Database, upsert
from service.store.tables import blobs

PART_BYTES = 4 * 2**20

_REMOVAL_LOCK = int.from_bytes(b"blob")
_PARTS = (
    sa.select(blobs.c.content)
    .where(blobs.c.digest == sa.bindparam("digest"))
    .order_by(blobs.c.part)
)


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def hold(connection: sa.Connection) -> None:
    """Keep every file from removal until this transaction ends. SQLite has one writer anyway."""
    if connection.dialect.name != "sqlite":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock_shared(_REMOVAL_LOCK)))


def lock_for_removal(connection: sa.Connection) -> None:
    """Wait for every transaction that has called `hold`, and keep new ones waiting."""
    if connection.dialect.name != "sqlite":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_REMOVAL_LOCK)))


def remove(connection: sa.Connection, digests: Collection[str]) -> None:
    connection.execute(blobs.delete().where(blobs.c.digest.in_(digests)))


def put(connection: sa.Connection, contents: Mapping[str, bytes]) -> None:
    """Store each content under its digest."""
    # In order, so that two transactions that share files cannot deadlock.
    rows = [row for digest in sorted(contents) for row in _rows(digest, contents[digest])]
    if rows:
        hold(connection)
        connection.execute(upsert(connection, blobs).on_conflict_do_nothing(), rows)


def put_gradually(database: Database, digest: str, stream: IO[bytes]) -> None:
    """A transaction for each part, so that a large file keeps no other writer waiting."""
    for number, content in enumerate(iter(lambda: stream.read(PART_BYTES), b"")):
        with database.write() as connection:
            row = {"digest": digest, "part": number, "content": content}
            connection.execute(upsert(connection, blobs).on_conflict_do_nothing(), row)


def is_whole(connection: sa.Connection, digest: str, size: int) -> bool:
    stored = connection.execute(sa.select(sa.func.count()).where(blobs.c.digest == digest))
    return stored.scalar_one() >= -(-size // PART_BYTES)


def _rows(digest: str, content: bytes) -> Iterator[dict[str, object]]:
    for number, start in enumerate(range(0, len(content), PART_BYTES)):
        yield {"digest": digest, "part": number, "content": content[start : start + PART_BYTES]}


def get(connection: sa.Connection, digest: str) -> bytes:
    """The bytes as they are stored; empty if there are none."""
    return b"".join(connection.scalars(_PARTS, {"digest": digest}))


def part(connection: sa.Connection, digest: str, number: int) -> bytes:
    """Empty past the last one."""
    return connection.scalar(_PARTS.where(blobs.c.part == number), {"digest": digest}) or b""


def parts(database: Database, digest: str) -> Iterator[bytes]:
    """The same bytes, holding no connection while the reader is slow."""
    for number in itertools.count():
        with database.read() as connection:
            content = part(connection, digest, number)
        if not content:
            return
        yield content
