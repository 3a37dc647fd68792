"""What every request passes through: its id, access, errors, its log line and its metrics."""

import logging
import re
import secrets
import time

from fastapi import HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service import logs
from service.api import bodies, calls, errors
from service.api.context import context_of
from service.scopes import Scope as KeyScope
from service.web import visit

logger = logging.getLogger(__name__)

_CLIENTS_ID = re.compile(r"[A-Za-z0-9._:-]{1,100}")
# Probes and control loops would drown the log, so their successes show only at the debug level.
_CHATTY = ("/healthz", "/readyz", "/metrics", "/actions")


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if (method := scope["method"]) == "HEAD":
            scope, send = {**scope, "method": "GET"}, _headers_only(send)
        started, status, request = time.perf_counter(), 0, Request(scope)
        context = context_of(request)
        id = request.headers.get("x-request-id", "")
        id = id if _CLIENTS_ID.fullmatch(id) else secrets.token_hex(8)
        token = logs.request_id.set(id)
        calls.client.set(receive)

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                _complete(MutableHeaders(scope=message), request, id)
            await send(message)

        try:
            caller = scope["caller"] = await context.access.admit(request)
            may_submit, has_query = KeyScope.SUBMIT in caller.scopes, bool(scope["query_string"])
            visit.current.set(visit.Visit(may_submit, has_query, context.settings))
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                raise HTTPException(422, "the URL holds a NUL character (%00); remove it")
            await self._app(scope, bodies.limited(scope, receive), reply)
        except Exception as error:
            if status:
                raise
            await errors.refusal(request, error)(scope, receive, reply)
        finally:
            seconds = time.perf_counter() - started
            route = getattr(scope.get("route"), "path", None)
            context.metrics.observe(method if route else "", route or "", status, seconds)
            _log(scope, method, status, seconds)
            logs.request_id.reset(token)


def _headers_only(send: Send) -> Send:
    """The reply ends with its headers, which also stops a download from being read on."""

    async def reply(message: Message) -> None:
        if message["type"] == "http.response.start":
            await send(message)
            await send({"type": "http.response.body"})

    return reply


def _complete(headers: MutableHeaders, request: Request, id: str) -> None:
    headers.raw.extend([(b"x-request-id", id.encode()), (b"x-content-type-options", b"nosniff")])
    # Nothing that needed a key may outlast a logout, in a cache or behind the Back button.
    headers.setdefault("cache-control", "no-store")
    # The router's own redirects name the `Host` and scheme that a proxy may have rewritten.
    if (location := headers.get("location")) and location.startswith(base := str(request.base_url)):
        headers["location"] = "/" + location.removeprefix(base).lstrip("/")


def _log(scope: Scope, method: str, status: int, seconds: float) -> None:
    level = logging.DEBUG if status < 400 and scope["path"].endswith(_CHATTY) else logging.INFO
    if logger.isEnabledFor(level):
        fields = {
            "method": method,
            "path": scope["path"],
            "status": status,
            "ms": round(1000 * seconds, 2),
            "key": getattr(scope.get("caller"), "name", None),
        }
        logger.log(level, "request", extra=fields)
