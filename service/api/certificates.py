"""Routes that read certificates and export their policies."""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Response

from service.api.context import Service
from service.api.errors import declared
from service.api.revocations import DECLARED_HEADERS, download_headers
from service.jobs.exporting import export_policy
from service.settings import MB
from service.store import certificates, jobs
from service.store.listing import CertificateQuery
from wmdp.schemas import CertificatePage, PolicyTable, Tries
from wmdp_engine.trusted.documents.certificate import Certificate

router = APIRouter(prefix="/v1/certificates", tags=["certificates"])

_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv", "c": "text/x-c"}
_SUFFIXES = {"json": "json", "csv": "csv", "c": "h"}
_TEXT = {"schema": {"type": "string"}}
_EXPORTS = {"content": {"text/csv": _TEXT, "text/x-c": _TEXT}, "headers": DECLARED_HEADERS}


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
    responses={200: _EXPORTS, **declared(404, 410, 413)},
)
async def get_policy(
    id: str,
    service: Service,
    format: Literal["json", "csv", "c"] | None = None,
    prefix: Annotated[str, Query(description="What the names in a C header begin with.")] = "wmdp",
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    """The whole policy: as JSON, as CSV (also for `Accept: text/csv`), or as a C header.

    Once it is revoked, the headers and the file's name say so, and so do the JSON and the C.
    """
    format = format or ("csv" if accept.startswith("text/csv") else "json")
    certificate = await service.read(certificates.get, id)
    stored = await service.read(certificates.policy, id)
    text = await service.in_child(
        export_policy, stored, certificate, format, prefix, quick=len(stored) < MB
    )
    headers = download_headers(
        f"policy-{certificate.id}", _SUFFIXES[format], certificate.revocation
    )
    return Response(text, 200, headers, _MEDIA_TYPES[format])
