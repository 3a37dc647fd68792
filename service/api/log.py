"""Routes for the signing keys and the log."""

import json
from typing import Annotated

from fastapi import APIRouter, Query
from sqlalchemy import Connection

from service.api.context import Service
from service.api.errors import declared
from service.store import log
from wmdp.audit.envelopes import peek
from wmdp.audit.records import Checkpoint, ConsistencyProof, InclusionProof
from wmdp.audit_schemas import MAX_ENTRIES, EntryPage, EventType, SignedCheckpoint, SigningKeys
from wmdp_engine.trusted.errors import ProblemError

router = APIRouter(prefix="/v1", tags=["log"], responses=declared())

Index = Annotated[int, Query(ge=0, le=2**53, description="Entries are counted from 0.")]
Size = Annotated[int | None, Query(ge=1, description="A size of the log. By default, the present.")]


@router.get("/keys")
async def list_signing_keys(service: Service) -> SigningKeys:
    """Every signing key ever used, the active one first. It needs no API key."""
    return SigningKeys(keys=await service.read(log.keys))


@router.get("/log/checkpoint")
async def get_checkpoint(service: Service) -> SignedCheckpoint:
    """The log's size and root, signed. Keep it, and later give it to `wmdp audit --checkpoint`."""
    signed = await service.read(log.checkpoint)
    return SignedCheckpoint(**peek(Checkpoint, signed)[0].model_dump(), **json.loads(signed))


@router.get("/log/entries")
async def list_entries(
    service: Service,
    start: Index = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_ENTRIES)] = 100,
    type: EventType | None = None,
    job: str | None = None,
    certificate: str | None = None,
    series: Annotated[str | None, Query(description="Its activations.")] = None,
) -> EntryPage:
    """Every job's outcome, activation, revocation, removal and change of key, oldest first."""
    equal = {"type": type, "job_id": job, "certificate_id": certificate, "series": series}
    return await service.read(log.page, start, limit, **equal)


@router.get("/log/inclusion")
async def get_inclusion_proof(service: Service, index: Index, size: Size = None) -> InclusionProof:
    """That an entry is in the log of that size."""
    size = await service.read(_reached, size, "size")
    if index >= size:
        raise ProblemError(f"index: a log of size {size} ends with entry {size - 1}; lower it")
    return await service.read(log.inclusion, index, size)


@router.get("/log/consistency")
async def get_consistency_proof(
    service: Service, first: Annotated[int, Query(ge=1)], second: Size = None
) -> ConsistencyProof:
    """That the log of the second size begins with the log of the first."""
    second = await service.read(_reached, second, "second")
    if first > second:
        raise ProblemError(f"first: it is past the second size, {second}; lower it")
    return await service.read(log.consistency, first, second)


def _reached(connection: Connection, size: int | None, place: str) -> int:
    present = log.size(connection)
    if size is not None and size > present:
        raise ProblemError(f"{place}: the log's size is only {present}; ask for no more")
    return size or present
