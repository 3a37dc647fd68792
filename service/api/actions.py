"""The routes that control loops call. They do without FastAPI's dependencies and serialization.

Each reads the body before it looks for the table, so that a slow sender cannot hold on to a
certificate that has been revoked or replaced meanwhile.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from service.api import bodies
from service.api.context import context_of
from service.api.errors import declared
from service.api.examples import STATES
from service.api.specification import json_body
from service.documents import Body, read_as
from service.settings import MB
from wmdp.schemas import Decisions, SeriesDecisions
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.trusted.documents.parts import Strict
from wmdp_engine.trusted.documents.request import State

router = APIRouter(prefix="/v1")

MAX_STATES = 100_000

_MAX_BYTES = 16 * MB
# Deciding for a few states takes less time than handing them to a thread.
_INLINE_BYTES = 2000


class States(Strict):
    states: Annotated[list[State], Field(max_length=MAX_STATES)]
    out_of_range: Literal["refuse", "clip"] = "refuse"
    """With `clip`, a state outside the model gets the nearest one's action, and no bound."""


def _specified(parameter: str) -> dict[str, Any]:
    in_path = {"name": parameter, "in": "path", "required": True, "schema": {"type": "string"}}
    return {"parameters": [in_path], **json_body(States, STATES)}


@router.post(
    "/certificates/{id}/actions",
    tags=["certificates"],
    response_model=Decisions,
    responses=declared(404, 410, 413, 415),
    openapi_extra=_specified("id"),
)
async def get_actions(request: Request) -> Response:
    """The policy's action in each state, with that state's value and bound."""
    body = await bodies.read(request, _MAX_BYTES)
    table = await context_of(request).decision_tables.in_force(request.path_params["id"])
    return await _answer(table, body, Decisions)


@router.post(
    "/series/{name:path}/actions",
    tags=["series"],
    response_model=SeriesDecisions,
    responses=declared(404, 409, 410, 413, 415),
    openapi_extra=_specified("name"),
)
async def get_series_actions(request: Request) -> Response:
    """The same as a certificate's `actions`, by the one that is in force, with its id.

    It answers 409 before the first activation, and 410 from a revocation to the next activation.
    """
    body = await bodies.read(request, _MAX_BYTES)
    id, table = await context_of(request).decision_tables.of_series(request.path_params["name"])
    return await _answer(table, body, partial(SeriesDecisions, certificate_id=id))


async def _answer(table: DecisionTable, body: Body, reply: Callable[..., Decisions]) -> Response:
    def decide() -> Response:
        asked = read_as(States, body)
        decisions = table.decide(asked.states, clip=asked.out_of_range == "clip")
        return Response(reply(decisions=decisions).model_dump_json(), media_type="application/json")

    is_small = len(body.sent) <= _INLINE_BYTES and not body.compressed
    return decide() if is_small else await run_in_threadpool(decide)
