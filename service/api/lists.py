"""Routes for the pages that list batches, jobs and certificates."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from service.api.access import Submitter
from service.api.batches import cancel_batch
from service.api.context import Service
from service.api.pages import page
from service.api.results import rows_of
from service.scopes import Scope
from service.web.batch_page import View, batch_page
from service.web.overview import overview

router = APIRouter(include_in_schema=False)


@router.get("/")
async def show_overview(request: Request, service: Service) -> Response:
    asked = {**request.query_params, "label": ", ".join(request.query_params.getlist("label"))}
    return page(*await service.read(overview, asked, request.scope["caller"].name))


@router.get("/batches/{id}")
async def show_batch(
    id: str, view: Annotated[View, Query()], request: Request, service: Service
) -> Response:
    caller = request.scope["caller"]

    def shown() -> str:
        # One moment, so that the counts agree with the rows.
        with service.database.snapshot() as connection:
            may_cancel = Scope.SUBMIT in caller.scopes
            return batch_page(connection, id, view, rows_of, caller.name, may_cancel)

    return page(await run_in_threadpool(shown))


@router.post("/batches/{id}/cancel")
async def cancel_from_page(id: str, service: Service, by: Submitter) -> Response:
    batch = await cancel_batch(id, service, by)
    return RedirectResponse(f"/batches/{batch.id}", 303)
