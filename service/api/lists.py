"""Routes for the pages that list jobs and certificates."""

from fastapi import APIRouter, Request, Response

from service.api.context import Service
from service.api.pages import page
from service.web.overview import overview

router = APIRouter(include_in_schema=False)


@router.get("/")
async def show_overview(request: Request, service: Service) -> Response:
    return page(*await service.read(overview, request.query_params, request.scope["caller"].name))
