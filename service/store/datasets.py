"""Uploaded files. A data set's row is added after the last of its parts."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from service.store import blobs
from service.store.clock import timestamp
from service.store.database import Database, NotFoundError, upsert
from service.store.listing import Paging, fetch_page
from service.store.tables import datasets
from wmdp.schemas import Dataset, DatasetPage


def add(
    database: Database, id: str, file: Path, info: dict[str, Any], uploaded_by: str | None
) -> None:
    size = file.stat().st_size
    row = {"id": id, "size": size, "info": info, "uploaded_by": uploaded_by}
    while True:  # the deletion of another upload of the same file takes these parts too
        with file.open("rb") as stream:
            blobs.put_gradually(database, id, stream)
        with database.write() as connection:
            blobs.hold(connection)
            if blobs.is_whole(connection, id, size):
                insert = upsert(connection, datasets).on_conflict_do_nothing()
                connection.execute(insert, row | {"uploaded_at": timestamp()})
                return


def get(connection: sa.Connection, id: str) -> Dataset:
    row = connection.execute(datasets.select().where(datasets.c.id == id)).one_or_none()
    if row is None:
        raise NotFoundError("data set", id, "upload it with POST /v1/datasets")
    return _shown(row)


def content(database: Database, dataset: Dataset) -> Iterator[bytes]:
    """If it is deleted meanwhile this raises, so that a part never passes for the whole."""
    size = 0
    for part in blobs.parts(database, dataset.id):
        size += len(part)
        yield part
    with database.read() as connection:
        if size < dataset.size and get(connection, dataset.id) != dataset:
            raise NotFoundError("data set", dataset.id, "it was deleted while it was read")


def page(connection: sa.Connection, query: Paging) -> DatasetPage:
    rank = datasets.c.uploaded_at + "_" + datasets.c.id
    rows, older, newer = fetch_page(
        connection, sa.select(datasets, rank.label("rank")), rank, query
    )
    return DatasetPage(items=list(map(_shown, rows)), next_cursor=older, previous_cursor=newer)


def missing(connection: sa.Connection, ids: Collection[str]) -> set[str]:
    """The others cannot be deleted until this transaction ends."""
    blobs.hold(connection)
    absent, remaining = set(ids), iter(ids)
    while some := list(islice(remaining, 1000)):
        absent -= set(connection.scalars(sa.select(datasets.c.id).where(datasets.c.id.in_(some))))
    return absent


def _shown(row: sa.Row[Any]) -> Dataset:
    return Dataset(**row.info, **row._asdict())
