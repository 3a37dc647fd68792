"""The API's reference, which needs no network, and the JSON Schema of a problem file."""

from functools import cache
from importlib.resources import files
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse

from service.api.errors import declared
from service.web.rendering import render
from wmdp_engine.trusted.documents.request import Problem

router = APIRouter(tags=["reference"], responses=declared())


@router.get("/v1/schema/problem.json")
def get_problem_schema() -> dict[str, Any]:
    """The JSON Schema with which an editor completes and checks a problem file."""
    return problem_schema()


@cache
def problem_schema() -> dict[str, Any]:
    schema = Problem.model_json_schema()
    schema["properties"]["$schema"] = {"type": "string", "description": "For editors; ignored."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


@router.get("/docs", include_in_schema=False)
async def show_docs(request: Request) -> Response:
    return HTMLResponse(render("docs.html", caller=request.scope["caller"].name))


@router.get("/docs/{name}", include_in_schema=False)
async def get_asset(
    name: Literal["swagger-ui-bundle.js", "swagger-ui.css", "favicon-32x32.png"],
) -> Response:
    return FileResponse(str(files("fastapi_swagger.resources") / name))
