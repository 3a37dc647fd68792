"""Every error as an RFC 9457 problem, and the errors that routes declare."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from service import logs
from service.api.error_pages import as_page
from service.api.pages import is_navigation
from service.jobs.children import ChildDiedError
from service.jobs.queue import QueueFullError
from service.store import room
from service.store.database import UNAVAILABLE, NotFoundError
from service.store.log import ErasedError, WrongKeyError
from wmdp.schemas import ErrorBody
from wmdp_engine.parsing import explain
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"

_MEANINGS = {
    401: "The API key is missing, unknown or revoked.",
    403: "The key lacks the scope, or the `Host` or `Origin` is foreign.",
    404: "Nothing has that id.",
    409: "The request conflicts with the present state.",
    410: "The certificate is revoked, or the data are erased.",
    413: "The request is past a limit of size; `detail` says which.",
    415: "The body's type or encoding is not one that this route reads.",
    422: "The request is wrong; `detail` names the place and the remedy.",
    429: "The key's request rate, or the queue, is past its limit. See `Retry-After`.",
    503: "The database is away, or the server is starting or stopping. See `Retry-After`.",
    507: "The disk of the database, or of the temporary folder, is full; `detail` says which.",
}
_ANYWHERE = (401, 403, 422, 429, 503, 507)


def declared(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`: these errors, and those that any route can give."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ErrorBody"}}}
    return {
        status: {"description": _MEANINGS[status], "content": content}
        for status in sorted({*statuses, *_ANYWHERE})
    }


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = ErrorBody.of(status, detail, logs.request_id.get())
    later = {"Retry-After": "1"} if status in (429, 503) else {}
    return Response(body.model_dump_json(), status, later | dict(headers or {}), MEDIA_TYPE)


def as_problem(error: Exception) -> Response:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            return problem(422, _invalid(error))
        case WrongKeyError():
            logger.error(error.detail)
            return problem(503, "this server lacks the active signing key; see its log")
        case ErasedError():
            return problem(410, error.detail)
        case ProblemError():
            return problem(413 if isinstance(error, TooLargeError) else 422, error.detail)
        case NotFoundError():
            return problem(404, str(error))
        case QueueFullError():
            return problem(429, str(error), {"Retry-After": "10"})
        case ClientDisconnect():
            return problem(400, "the connection closed before the body ended; send it again")
        case ChildDiedError():
            return problem(503, f"the process that read this request {error}; try again")
    if lack := room.shortage(error):
        logger.error(room.reason(error))
        return problem(507, f"{lack}; try again when the server's operator has made room")
    if isinstance(error, UNAVAILABLE):
        logger.warning("the database is away: %s", room.reason(error))
        return problem(503, "the database cannot be reached; try again")
    logger.error("a fault in the service", exc_info=error)
    return problem(500, "a fault in the service; its log has it under `request_id`")


def refusal(request: Request, error: Exception) -> Response:
    response = as_problem(error)
    return as_page(request, response) if is_navigation(request) else response


def install(app: FastAPI) -> None:
    """Replace FastAPI's own handlers. Every other error reaches `refusal` through the gate."""

    async def handle(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException) and error.detail in ("Not Found", "Method Not Allowed"):
            path = request.url.path[:200]
            error.detail = (
                f"there is no page `{path}`; check the address"
                if is_navigation(request)
                else f"there is no route {request.method} {path}; see /docs"
            )
        return refusal(request, error)

    app.add_exception_handler(HTTPException, handle)
    app.add_exception_handler(RequestValidationError, handle)


def _invalid(error: RequestValidationError) -> str:
    faults = [dict(fault) for fault in error.errors()]
    # `explain` finds a place by following the path through a document.
    parts: dict[str, Any] = {"body": error.body}
    for fault in faults:
        part, *path = fault["loc"]
        if part != "body":
            parts.setdefault(part, {})[path[0]] = None
    return explain(faults, parts)
