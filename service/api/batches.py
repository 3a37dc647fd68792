"""Routes for batches."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import Field, RootModel

from service.api.access import Submitter
from service.api.context import Service, Wait
from service.api.errors import declared
from service.api.examples import BATCHES
from service.api.results import Row, results_csv, rows_of
from service.api.specification import json_body
from service.api.submission import IdempotencyKey, checked, submitted
from service.jobs.intake import CheckedBatch, read_batch
from service.jobs.queue import dangling
from service.store import batches, payloads
from wmdp.schemas import MAX_BATCH_SIZE, Batch
from wmdp_engine.trusted.documents.parts import Strict
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError

router = APIRouter(prefix="/v1/batches", tags=["batches"])

_ROWS_AT_ONCE = 200


class BatchRequest(Strict):
    problems: Annotated[list[Problem], Field(min_length=1, max_length=MAX_BATCH_SIZE)]


class VariantsRequest(Strict):
    problem: dict[str, Any]
    """What the variants share. With each of them it must make a whole problem."""
    variants: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=MAX_BATCH_SIZE)]
    """Merge patches (RFC 7396): objects merge, null removes a field, and a list replaces one."""


class BatchBody(RootModel[BatchRequest | VariantsRequest]):
    pass


def _accepted(connection: sa.Connection, batch: CheckedBatch) -> list[payloads.Request]:
    """Unless any has a fault, or names a data set or a certificate that is not here."""
    requests, absent = list(batch.requests.values()), defaultdict(list)
    for request, fault in dangling(connection, requests):
        absent[request.prefix].append(fault)
    for position, request in batch.requests.items():
        if faults := absent.get(request.prefix):
            batch.faults[position] = ProblemError(request.prefix + "; ".join(faults[:5]))
    if batch.faults:
        raise batch.refusal()
    return requests


@router.post(
    "",
    status_code=201,
    responses=declared(413, 415),
    openapi_extra=json_body(BatchBody, BATCHES),
)
async def submit_batch(
    request: Request,
    response: Response,
    service: Service,
    by: Submitter,
    key: IdempotencyKey = None,
    wait: Wait = 0,
) -> Batch:
    """A job for each problem or variant. Needs the scope `submit`.

    All are accepted, or none. A refusal's `detail` has a line for each faulty one, up to 50.
    """
    accepted = await service.read(_accepted, await checked(request, service, read_batch))
    id = await submitted(service, accepted, by, key)
    response.headers["Location"] = f"/v1/batches/{id}"
    return await get_batch(id, service, wait)


@router.get("/{id}", responses=declared(404))
async def get_batch(id: str, service: Service, wait: Wait = 0) -> Batch:
    await service.wait_for_end(batches.has_ended, id, wait)
    return await service.read(batches.get, id)


@router.get(
    "/{id}/results.csv",
    response_class=Response,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}, **declared(404)},
)
async def get_results(id: str, service: Service) -> Response:
    """A row for each job, in the order of the problems or variants."""
    batch = await service.read(batches.get, id)

    def pages() -> Iterator[list[Row]]:
        for start in range(0, batch.size, _ROWS_AT_ONCE):
            with service.database.read() as connection:
                page = rows_of(connection, batch.job_ids[start : start + _ROWS_AT_ONCE])
            yield page

    name = {"Content-Disposition": f'attachment; filename="results-{batch.id}.csv"'}
    return StreamingResponse(results_csv(pages()), headers=name, media_type="text/csv")


@router.post("/{id}/cancel", responses=declared(404))
async def cancel_batch(id: str, service: Service, _: Submitter) -> Batch:
    """Cancel every job of it that has not ended. Needs the scope `submit`."""
    await run_in_threadpool(service.queue.cancel_batch, service.signer, id)
    return await service.read(batches.get, id)
