"""Who may ask. The gate calls `Access.admit` for every request, so a new route is never open."""

import ipaddress
import math
import time
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

import sqlalchemy as sa
from fastapi import Depends, HTTPException, Request

from service.api.freshness import Fresh
from service.scopes import Scope
from service.store import api_keys
from service.store.database import Database

COOKIE = "wmdp_key"
PUBLIC_PATHS = frozenset({"/healthz", "/readyz", "/v1/keys", "/login", "/logout"})
# They answer even when the database, which holds the keys, does not.
_PROBES = frozenset({"/healthz", "/readyz"})


@dataclass(frozen=True)
class Caller:
    name: str | None
    """The key's name; None where the service has no keys."""
    scopes: frozenset[Scope]


_OWNER = Caller(None, frozenset(Scope))
_STRANGER = Caller(None, frozenset())


class Access:
    def __init__(self, database: Database, requests_per_second: float) -> None:
        self._keys = Fresh(database, _callers)
        self._rate = requests_per_second
        self._buckets: dict[str, tuple[float, float]] = {}

    async def admit(self, request: Request) -> Caller:
        path = request.scope["path"]
        if path in _PROBES:
            return _STRANGER
        if not await self._keys.get():
            _refuse_other_machines(request)
            return _OWNER
        if path in PUBLIC_PATHS:
            if request.method == "POST":
                _refuse_other_sites(request)
            return _STRANGER
        # Known before the rate is, so that a refusal's page and log line can name the key.
        caller = request.scope["caller"] = await self.identify(_presented_key(request))
        self._spend(str(caller.name))
        return caller

    async def identify(self, key: str) -> Caller:
        caller = (await self._keys.get()).get(api_keys.digest_of(key.strip()))
        if caller is None:
            raise _unauthorized("this API key is unknown or revoked; ask for another")
        return caller

    def _spend(self, name: str) -> None:
        """A token bucket that holds one second's requests."""
        now, most = time.monotonic(), max(self._rate, 1)
        tokens, then = self._buckets.get(name, (most, now))
        tokens = min(most, tokens + (now - then) * self._rate)
        if tokens < 1:
            raise HTTPException(
                429,
                f"this key is past its {self._rate:g} requests a second; slow down, or send "
                "several states or problems in one request",
                {"Retry-After": str(math.ceil((1 - tokens) / self._rate))},
            )
        self._buckets[name] = tokens - 1, now


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _callers(connection: sa.Connection) -> dict[str, Caller | None]:
    """By digest. A revoked key stays, as None, so that revoking the last one opens nothing."""
    return {
        key.digest: None if key.revoked_at else Caller(key.name, frozenset(map(Scope, key.scopes)))
        for key in api_keys.every(connection)
    }


def _presented_key(request: Request) -> str:
    if (authorization := request.headers.get("authorization")) is not None:
        scheme, _, key = authorization.partition(" ")
        if scheme.lower() == "bearer":
            return key
    elif cookie := request.cookies.get(COOKIE):
        if request.method not in ("GET", "HEAD"):
            _refuse_other_sites(request)
        return cookie
    raise _unauthorized("send an API key, as the header `Authorization: Bearer KEY`")


def _unauthorized(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _refuse_other_machines(request: Request) -> None:
    """A page elsewhere can make its own name resolve to loopback, but cannot hide that name."""
    remedy = "with no API keys the service answers only to localhost; make a key with"
    if not _names_loopback("//" + request.headers.get("host", "")):
        raise HTTPException(403, f"Host: {remedy} `wmdp keys create`")
    _refuse_other_sites(request)
    if not _names_loopback(request.headers.get("origin", "//localhost")):
        raise HTTPException(403, f"Origin: {remedy} `wmdp keys create`")


def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def _refuse_other_sites(request: Request) -> None:
    """A proxy may rewrite `Host`. No page of another site can set the headers that stand in."""
    headers = request.headers
    if "origin" not in headers or headers.get("sec-fetch-site") == "same-origin":
        return
    public = headers.get("x-forwarded-host", "").partition(",")[0].strip()
    if headers["origin"].partition("://")[2] not in filter(None, (headers.get("host"), public)):
        raise HTTPException(403, "Origin: a page of another site must send an API key as a header")


def _holder(request: Request, scope: Scope) -> str | None:
    caller: Caller = request.scope["caller"]
    if scope not in caller.scopes:
        raise HTTPException(403, f"this needs a key with the scope '{scope}'; ask for one")
    return caller.name


async def _submitter(request: Request) -> str | None:
    return _holder(request, Scope.SUBMIT)


async def _admin(request: Request) -> str | None:
    return _holder(request, Scope.ADMIN)


# A parameter of one of these types demands the scope, and holds the key's name. Any key may read.
Submitter = Annotated[str | None, Depends(_submitter)]
Admin = Annotated[str | None, Depends(_admin)]
