"""Routes that read certificates and use their policies."""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from service.api import bodies
from service.api.context import Service, context_of
from service.api.errors import declared
from service.api.examples import STATES
from service.api.specification import json_body
from service.documents import read_as
from service.jobs.exporting import export_policy
from service.settings import MB
from service.store import certificates, jobs
from service.store.listing import CertificateQuery
from wmdp.schemas import CertificatePage, Decisions, PolicyTable, Tries
from wmdp_engine.decisions import DecisionTable
from wmdp_engine.trusted.documents.certificate import Certificate
from wmdp_engine.trusted.documents.parts import Strict
from wmdp_engine.trusted.documents.request import State

router = APIRouter(prefix="/v1/certificates", tags=["certificates"])

MAX_STATES = 100_000

# Deciding for a few states takes less time than handing them to a thread.
_INLINE_BYTES = 2000
_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv", "c": "text/x-c"}
_SUFFIXES = {"json": "json", "csv": "csv", "c": "h"}
_TEXT = {"schema": {"type": "string"}}
_ID = {"name": "id", "in": "path", "required": True, **_TEXT}


class States(Strict):
    states: Annotated[list[State], Field(max_length=MAX_STATES)]
    out_of_range: Literal["refuse", "clip"] = "refuse"
    """With `clip`, a state outside the model gets the nearest one's action, and no bound."""


@router.post(
    "/{id}/actions",
    response_model=Decisions,
    responses=declared(404, 410, 413, 415),
    openapi_extra={"parameters": [_ID], **json_body(States, STATES)},
)
async def get_actions(request: Request) -> Response:
    """The policy's action in each state, with that state's value and bound."""
    # Control loops call this, so it does without FastAPI's dependencies and serialization.
    table = await context_of(request).decision_tables.in_force(request.path_params["id"])
    body = await bodies.read(request, 16 * MB)
    if len(body) <= _INLINE_BYTES:
        return _decide(table, body)
    return await run_in_threadpool(_decide, table, body)


def _decide(table: DecisionTable, body: bytes) -> Response:
    asked = read_as(States, body)
    decisions = table.decide(asked.states, clip=asked.out_of_range == "clip")
    return Response(Decisions(decisions=decisions).model_dump_json(), media_type="application/json")


@router.get("", responses=declared())
async def list_certificates(
    service: Service, query: Annotated[CertificateQuery, Query()]
) -> CertificatePage:
    """Newest first, by the time of issue."""
    return await service.read(certificates.page, query)


@router.get("/{id}", responses=declared(404))
async def get_certificate(id: str, service: Service) -> Certificate:
    return await service.read(certificates.get, id)


@router.get("/{id}/tries", responses=declared(404))
async def get_tries(id: str, service: Service) -> Tries:
    """The other jobs on the same data. Picking the best of many tries weakens the confidence."""
    return await service.read(jobs.tries, id)


@router.get(
    "/{id}/policy",
    response_model=PolicyTable,
    responses={200: {"content": {"text/csv": _TEXT, "text/x-c": _TEXT}}, **declared(404, 413)},
)
async def get_policy(
    id: str,
    service: Service,
    format: Literal["json", "csv", "c"] | None = None,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    """The whole policy: as JSON, as CSV (also for `Accept: text/csv`), or as a C header."""
    format = format or ("csv" if accept.startswith("text/csv") else "json")
    certificate = await service.read(certificates.get, id)
    stored = await service.read(certificates.policy, id)
    text = await service.in_child(
        export_policy, stored, certificate.id, certificate.verdict, format, quick=len(stored) < MB
    )
    name = f'inline; filename="policy-{certificate.id}.{_SUFFIXES[format]}"'
    return Response(text, 200, {"Content-Disposition": name}, _MEDIA_TYPES[format])
