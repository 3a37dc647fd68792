"""Routes for the form, and for the page of a job."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse

from service.api import bodies
from service.api.access import Submitter
from service.api.context import Context, Service
from service.api.pages import page
from service.api.submission import IdempotencyKey, submitted
from service.documents import SMALL_LIMIT, Body
from service.jobs.children import Caller
from service.settings import MB
from service.store import blobs, jobs
from service.store.database import Database, NotFoundError
from service.web import drafts
from service.web.gallery import Example, examples
from service.web.rendering import render
from wmdp.schemas import UNENDED

router = APIRouter(include_in_schema=False)

_MAX_EDITED_BYTES = MB


class _Tables(Caller):
    """Gives a child the parts of uploaded files."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def answer(self, question: str, *arguments: Any) -> bytes:
        with self._database.read() as connection:
            return blobs.part(connection, *arguments)


@router.get("/examples/{name}")
async def get_example(name: str) -> dict[str, Any]:
    example = _example(name)
    tables = [{"name": file, "url": f"/examples/{name}/{file}"} for file in example.tables]
    return {"problem": example.text, "tables": tables}


@router.get("/examples/{name}/{file}")
async def get_example_table(name: str, file: str) -> Response:
    if (path := _example(name).tables.get(file)) is None:
        raise NotFoundError("table", file, "check the address")
    return FileResponse(path, filename=file)


def _example(name: str) -> Example:
    if name not in examples():
        raise NotFoundError("example", name, "pick one on the front page")
    return examples()[name]


async def _draft(request: Request, service: Context) -> Body:
    """YAML is slow to read, so 2 KB of gzip could cost half a minute. No browser sends any."""
    body = await bodies.read(request, min(SMALL_LIMIT, service.settings.max_request_mb * MB))
    if body.compressed:
        raise HTTPException(415, "Content-Encoding: the form takes no gzip; use POST /v1/jobs")
    return body


@router.post("/jobs")
async def submit_draft(
    request: Request, service: Service, by: Submitter, key: IdempotencyKey = None
) -> Response:
    body, tables = await _draft(request, service), _Tables(service.database)
    # Made here, since a child that is ended cannot clean up.
    with tempfile.TemporaryDirectory(prefix="wmdp-draft-") as folder:
        read = await service.in_child(
            drafts.read_draft, body, Path(folder), quick=len(body.sent) < MB, caller=tables
        )
    if isinstance(read, list):
        return JSONResponse({"faults": list(map(asdict, read))}, 422)
    id = await submitted(service, read, by, key)
    return JSONResponse({"id": id}, 201)


@router.get("/jobs/{id}")
async def show_job(id: str, request: Request, service: Service) -> Response:
    job = await service.read(jobs.get, id)
    if job.certificate:
        return RedirectResponse(f"/v1/certificates/{job.certificate.id}/report", 303)
    under_way = job.status in UNENDED
    editable = not (under_way or job.erasure)
    editable = editable and len(await service.read(jobs.problem, id)) <= _MAX_EDITED_BYTES
    caller = request.scope["caller"].name
    return page(render("job.html", job=job, under_way=under_way, editable=editable, caller=caller))


@router.post("/jobs/{id}/draft")
async def reopen_job(id: str, request: Request, service: Service, _: Submitter) -> dict[str, Any]:
    """The body is empty, or the draft that made the job, to whose lines the faults then point."""
    own = await _draft(request, service)
    job, problem = await service.read(jobs.get, id), await service.read(jobs.problem, id)
    # A fault of the service is in none of the fields.
    error = job.error.detail if job.error and job.error.status < 500 else None
    quick = len(problem) + len(own.sent) < MB
    draft, faults = await service.in_child(drafts.reopened, problem, own, error, quick=quick)
    return {"draft": draft, "faults": faults}


@router.post("/jobs/{id}/cancel")
async def cancel_from_page(id: str, service: Service, _: Submitter) -> Response:
    await run_in_threadpool(service.queue.cancel_job, service.signer, id)
    job = await service.read(jobs.get, id)
    return RedirectResponse(f"/jobs/{job.id}", 303)
