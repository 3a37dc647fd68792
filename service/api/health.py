"""Routes for operators."""

from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel

from service.api.context import Service
from service.api.errors import declared
from service.store import log

router = APIRouter(tags=["operations"], responses=declared())


class Health(BaseModel):
    status: Literal["ok"]


@router.get("/healthz")
async def check_health() -> Health:
    """The process answers."""
    return Health(status="ok")


@router.get("/readyz")
async def check_readiness(service: Service) -> Health:
    """The engine is loaded, the database answers, the disks have room, and no stop has begun."""
    if service.stopping or not service.ready:
        raise HTTPException(503, f"the server is {'stopping' if service.stopping else 'starting'}")
    await service.read(log.size)
    if lack := await run_in_threadpool(service.room.lacking):
        raise HTTPException(503, f"{lack}; make room, and the service goes on by itself")
    return Health(status="ok")


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_metrics(service: Service) -> Response:
    """In Prometheus's text format."""
    return Response(service.metrics.text(), media_type=CONTENT_TYPE_LATEST)
