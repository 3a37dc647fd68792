"""Uploaded files. A data set's row is added after the last of its parts."""

from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from service.store import blobs
from service.store.clock import timestamp
from service.store.database import Database, NotFoundError, upsert
from service.store.tables import datasets
from wmdp.schemas import Dataset


def add(
    database: Database, id: str, file: Path, info: dict[str, Any], uploaded_by: str | None
) -> None:
    with file.open("rb") as stream:
        blobs.put_gradually(database, id, stream)
    row = {"id": id, "size": file.stat().st_size, "info": info, "uploaded_by": uploaded_by}
    with database.write() as connection:
        insert = upsert(connection, datasets).on_conflict_do_nothing()
        connection.execute(insert, row | {"uploaded_at": timestamp()})


def get(connection: sa.Connection, id: str) -> Dataset:
    row = connection.execute(datasets.select().where(datasets.c.id == id)).one_or_none()
    if row is None:
        raise NotFoundError("data set", id, "upload it with POST /v1/datasets")
    return Dataset(**row.info, **row._asdict())


def missing(connection: sa.Connection, ids: Collection[str]) -> set[str]:
    absent, remaining = set(ids), iter(ids)
    while some := list(islice(remaining, 1000)):
        absent -= set(connection.scalars(sa.select(datasets.c.id).where(datasets.c.id.in_(some))))
    return absent
