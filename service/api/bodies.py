"""Reading a request's body, which is refused as soon as it is past its limit."""

import gzip
import io
import zlib

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.types import Message, Receive, Scope

from service.settings import MB
from wmdp_engine.formats.sources import read_limited
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

DEFAULT_LIMIT = 4 * MB


def limited(scope: Scope, receive: Receive) -> Receive:
    """Holds every route to DEFAULT_LIMIT, unless it calls `allow`."""
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > (limit := scope.get("body_limit", DEFAULT_LIMIT)):
            raise _too_large(limit)
        return message

    return counted


def allow(request: Request, limit: int) -> bool:
    """Set this request's limit, and say whether its body is compressed."""
    request.scope["body_limit"] = limit
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise HTTPException(
            415, "send the file itself as the body, as curl --data-binary @FILE does"
        )
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "Content-Encoding: send the body as it is, or with gzip")
    return encoding == "gzip"


async def read(request: Request, limit: int = DEFAULT_LIMIT) -> bytes:
    compressed = allow(request, limit)
    body = await request.body()
    return await run_in_threadpool(_unpacked, body, limit) if compressed else body


def _unpacked(body: bytes, limit: int) -> bytes:
    try:
        return read_limited(gzip.GzipFile(fileobj=io.BytesIO(body)), limit, "the unpacked body")
    except TooLargeError:
        raise _too_large(limit) from None
    except (OSError, EOFError, zlib.error) as error:
        raise ProblemError(f"body: it is not gzip ({error}); correct Content-Encoding") from None


def _too_large(limit: int) -> HTTPException:
    return HTTPException(
        413,
        f"body: this route takes up to {limit / MB:g} MB; split the request, or upload its tables "
        "as several data sets",
    )
