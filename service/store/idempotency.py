"""Idempotency keys: a caller's key stands for one request, and for what it made."""

from dataclasses import asdict, dataclass

import sqlalchemy as sa

from service.store import blobs
from service.store.database import upsert
from service.store.tables import idempotency_keys, jobs
from wmdp_engine.trusted.errors import ProblemError

_keys = idempotency_keys.c


@dataclass(frozen=True)
class Ticket:
    caller: str
    key: str
    request_digest: str


class KeyUsedError(ProblemError):
    """The key was first sent with a request that has another digest."""

    def __init__(self, resource_id: str) -> None:
        super().__init__(
            "Idempotency-Key: this key was used with another request; use a new key for each"
        )
        self.resource_id = resource_id


def redeem(connection: sa.Connection, ticket: Ticket, new_id: str) -> str:
    """The id of what the ticket made before, or `new_id`, which the caller must then make.

    A concurrent transaction with the same key waits here for this one to end.
    """
    insert = upsert(connection, idempotency_keys).on_conflict_do_nothing()
    connection.execute(insert, asdict(ticket) | {"resource_id": new_id})
    mine = idempotency_keys.select().where(_keys.caller == ticket.caller, _keys.key == ticket.key)
    first = connection.execute(mine).one()
    if first.request_digest != ticket.request_digest:
        raise KeyUsedError(first.resource_id)
    return str(first.resource_id)


def problems_of(connection: sa.Connection, kind: str, id: str, count: int) -> list[bytes] | None:
    """The documents of a "job" or a "batch", in order, if it has this many and all are stored."""
    made = (jobs.c.batch_id if kind == "batch" else jobs.c.id) == id
    query = sa.select(jobs.c.problem_blob).where(made).order_by(jobs.c.rank)
    digests = connection.scalars(query).all()
    if len(digests) != count:
        return None
    documents = [blobs.get(connection, digest) for digest in digests]
    return documents if all(documents) else None
