"""Idempotency keys: a caller's key stands for one request, and for what it made."""

from dataclasses import asdict, dataclass

import sqlalchemy as sa

from service.store.database import upsert
from service.store.tables import idempotency_keys
from wmdp_engine.trusted.errors import ProblemError

_keys = idempotency_keys.c


@dataclass(frozen=True)
class Ticket:
    caller: str
    key: str
    request_digest: str


def redeem(connection: sa.Connection, ticket: Ticket, new_id: str) -> str:
    """The id of what the ticket made before, or `new_id`, which the caller must then make.

    A concurrent transaction with the same key waits here for this one to end.
    """
    insert = upsert(connection, idempotency_keys).on_conflict_do_nothing()
    connection.execute(insert, asdict(ticket) | {"resource_id": new_id})
    mine = idempotency_keys.select().where(_keys.caller == ticket.caller, _keys.key == ticket.key)
    first = connection.execute(mine).one()
    if first.request_digest != ticket.request_digest:
        raise ProblemError(
            "Idempotency-Key: this key was used with another request; use a new key for each"
        )
    return str(first.resource_id)
