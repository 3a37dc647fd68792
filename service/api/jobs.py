"""Routes for jobs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from service.api.access import Submitter
from service.api.context import Context, Service, Wait
from service.api.errors import declared
from service.api.examples import PROBLEMS
from service.api.pages import is_navigation
from service.api.specification import json_body, schema_of
from service.api.submission import IdempotencyKey, checked, submitted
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
    id = await submitted(service, await checked(request, service, read_job), by, key)
    response.headers["Location"] = f"/v1/jobs/{id}"
    return await _awaited(id, service, wait)


@router.get("", responses=declared())
async def list_jobs(service: Service, query: Annotated[JobQuery, Query()]) -> JobPage:
    """Newest first, by the time of submission."""
    return await service.read(jobs.page, query)


@router.get("/{id}", response_model=Job, responses=declared(404))
async def get_job(id: str, request: Request, service: Service, wait: Wait = 0) -> Job | Response:
    """A browser that opens this address is sent to the job's page, unless it adds `format=json`."""
    if is_navigation(request) and request.query_params.get("format") != "json":
        job = await service.read(jobs.get, id)
        return RedirectResponse(f"/jobs/{job.id}", 303)
    return await _awaited(id, service, wait)


async def _awaited(id: str, service: Context, wait: float) -> Job:
    await service.wait_for_end(jobs.has_ended, id, wait)
    return await service.read(jobs.get, id)


@router.get(
    "/{id}/problem",
    response_class=Response,
    responses={200: {"content": {"application/json": schema_of(Problem)}}, **declared(404, 410)},
)
async def get_problem(id: str, service: Service) -> Response:
    """What was asked, in a form that can be submitted again."""
    return Response(await service.read(jobs.problem, id), media_type="application/json")


@router.post("/{id}/cancel", responses=declared(404))
async def cancel_job(id: str, service: Service, _: Submitter) -> Job:
    """A job that has already ended stays as it is. Needs the scope `submit`."""
    await run_in_threadpool(service.queue.cancel_job, service.signer, id)
    return await service.read(jobs.get, id)
