"""Routes that put a certificate in force, withdraw it, and say which is in force."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import StringConstraints

from service.api import bodies
from service.api.access import Admin
from service.api.context import Context, Service
from service.api.errors import declared
from service.api.specification import json_body
from service.documents import read_as
from service.store import series
from service.store.clock import timestamp
from service.store.database import FRESH_SECONDS
from service.store.moments import Moment
from wmdp.audit_schemas import Series, SeriesChange
from wmdp_engine.trusted.documents.certificate import Certificate
from wmdp_engine.trusted.documents.parts import Strict

router = APIRouter(prefix="/v1", tags=["series"])

Changed = TypeVar("Changed")

_STRICT = (
    "Answer 409 unless the verdict is `certified` and the variables are those of the one in force. "
    "Without it, these faults are among the `warnings`."
)
_EXAMPLES = {"a fault in the data": {"reason": "The sensor was out of calibration."}}


class Withdrawal(Strict):
    reason: Annotated[
        str,
        StringConstraints(
            strip_whitespace=True, max_length=2000, pattern=r"^[^\x00-\x08\x0b\x0c\x0e-\x1f]+$"
        ),
    ]
    """It stays in the log for good."""


@router.post("/certificates/{id}/activate", responses=declared(404, 409))
async def activate_certificate(
    id: str,
    service: Service,
    by: Admin,
    strict: Annotated[bool, Query(description=_STRICT)] = False,
) -> SeriesChange:
    """Put it in force for its series, in place of the one before. Needs the scope `admin`."""
    return await logged_change(service, series.activate, id, by, strict)


@router.post(
    "/certificates/{id}/revoke",
    responses=declared(404, 409, 413, 415),
    openapi_extra=json_body(Withdrawal, _EXAMPLES),
)
async def revoke_certificate(id: str, request: Request, service: Service, by: Admin) -> Certificate:
    """Withdraw it for good. Its `actions` then answers 410. Needs the scope `admin`."""
    return await logged_change(service, series.revoke, id, await reason_in(request), by)


@router.get("/series/{name:path}", responses=declared(404))
async def get_series(
    name: str,
    service: Service,
    at: Annotated[
        Moment | None, Query(description="By default, now. Without a zone it is in UTC.")
    ] = None,
) -> Series:
    """Which certificate is in force, or was at that time."""
    return await service.read(series.standing, name, timestamp(at) if at else None)


async def reason_in(request: Request) -> str:
    return (await run_in_threadpool(read_as, Withdrawal, await bodies.read(request))).reason


async def logged_change(
    service: Context, change: Callable[..., Changed], *arguments: Any
) -> Changed:
    try:
        changed = await run_in_threadpool(change, service.database, service.signer, *arguments)
    except series.ConflictError as conflict:
        raise HTTPException(409, str(conflict)) from None
    await asyncio.sleep(FRESH_SECONDS)  # so that after this reply no server acts as before
    return changed
