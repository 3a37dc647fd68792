"""What the routes that accept jobs and batches share."""

import hashlib
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Header, Request
from fastapi.concurrency import run_in_threadpool

from service.api import bodies
from service.api.context import Context
from service.documents import Body
from service.jobs.intake import are_same_problems
from service.settings import MB
from service.store import idempotency, payloads

Accepted = TypeVar("Accepted")

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Repeating a request with its key returns what the first one made.",
    ),
]


async def checked(request: Request, service: Context, read: Callable[[Body], Accepted]) -> Accepted:
    """In a child, since a large or awkward body would stall every other request."""
    body = await bodies.read(request, service.settings.max_request_mb * MB)
    return await service.in_child(read, body, quick=len(body.sent) < MB)


async def submitted(
    service: Context,
    accepted: payloads.Request | list[payloads.Request],
    by: str | None,
    key: str | None,
) -> str:
    """The id of the new job or batch, or of the one that the key made for the same problems."""
    kind, requests = ("batch", accepted) if isinstance(accepted, list) else ("job", [accepted])
    documents = [request.document for request in requests]

    def submit() -> str:
        ticket = None if key is None else _ticket(key, by, kind, documents)
        if isinstance(accepted, list):
            return service.queue.submit_batch(accepted, by, ticket)
        return service.queue.submit_job(accepted, by, ticket)

    try:
        return await run_in_threadpool(submit)
    except idempotency.KeyUsedError as used:
        # A digest depends on the order of keys, such as those of `labels`.
        first = await service.read(idempotency.problems_of, kind, used.resource_id, len(documents))
        quick = sum(map(len, documents)) < MB
        if first is None:
            raise
        if not await service.in_child(are_same_problems, first, documents, quick=quick):
            raise
        return used.resource_id


def _ticket(key: str, caller: str | None, kind: str, documents: list[bytes]) -> idempotency.Ticket:
    digest = hashlib.sha256(kind.encode())
    for document in documents:
        digest.update(document)
    return idempotency.Ticket(caller or "", key, digest.hexdigest())
