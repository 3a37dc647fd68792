"""Reading a request's body, which is refused as soon as it is past its limit."""

from fastapi import HTTPException, Request
from starlette.types import Message, Receive, Scope

from service.documents import SMALL_LIMIT, Body, past_limit


def limited(scope: Scope, receive: Receive) -> Receive:
    """Holds every route to SMALL_LIMIT, unless it calls `allow`."""
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > (limit := scope.get("body_limit", SMALL_LIMIT)):
            raise past_limit(limit)
        return message

    return counted


def allow(request: Request, limit: int) -> bool:
    """Set this request's limit, and say whether its body is compressed."""
    request.scope["body_limit"] = limit
    if int(request.headers.get("content-length", 0)) > limit:
        raise past_limit(limit)
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise HTTPException(
            415, "send the file itself as the body, as curl --data-binary @FILE does"
        )
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "Content-Encoding: send the body as it is, or with gzip")
    return encoding == "gzip"


async def read(request: Request, limit: int = SMALL_LIMIT) -> Body:
    compressed = allow(request, limit)
    return Body(await request.body(), compressed, limit)
