"""Routes for jobs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from service.api.access import Submitter
from service.api.context import Service, Wait
from service.api.errors import declared
from service.api.examples import PROBLEMS
from service.api.specification import json_body, schema_of
from service.api.submission import IdempotencyKey, checked, ticket
from service.jobs.intake import read_job
from service.store import jobs
from service.store.listing import JobQuery
from wmdp.schemas import Job, JobPage
from wmdp_engine.trusted.documents.request import Problem

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


@router.post(
    "", status_code=201, responses=declared(413, 415), openapi_extra=json_body(Problem, PROBLEMS)
)
async def submit_job(
    request: Request,
    response: Response,
    service: Service,
    by: Submitter,
    key: IdempotencyKey = None,
    wait: Wait = 0,
) -> Job:
    """Certify a problem, or plan its sample size. Needs the scope `submit`.

    A fault that shows in the request alone is refused here. One that shows only in the data
    fails the job, and is in its `error`.
    """
    accepted = await checked(request, service, read_job)
    id = await run_in_threadpool(
        lambda: service.queue.submit_job(accepted, by, ticket(key, by, "job", [accepted]))
    )
    response.headers["Location"] = f"/v1/jobs/{id}"
    return await get_job(id, service, wait)


@router.get("", responses=declared())
async def list_jobs(service: Service, query: Annotated[JobQuery, Query()]) -> JobPage:
    """Newest first, by the time of submission."""
    return await service.read(jobs.page, query)


@router.get("/{id}", responses=declared(404))
async def get_job(id: str, service: Service, wait: Wait = 0) -> Job:
    await service.wait_for_end(jobs.has_ended, id, wait)
    return await service.read(jobs.get, id)


@router.get(
    "/{id}/problem",
    response_class=Response,
    responses={200: {"content": {"application/json": schema_of(Problem)}}, **declared(404)},
)
async def get_problem(id: str, service: Service) -> Response:
    """What was asked, in a form that can be submitted again."""
    return Response(await service.read(jobs.problem, id), media_type="application/json")


@router.post("/{id}/cancel", responses=declared(404))
async def cancel_job(id: str, service: Service, _: Submitter) -> Job:
    """A job that has already ended stays as it is. Needs the scope `submit`."""
    await run_in_threadpool(service.queue.cancel_job, service.signer, id)
    return await service.read(jobs.get, id)
