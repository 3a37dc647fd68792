"""The route for a certificate's report."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from service.api.context import Service
from service.api.errors import declared
from service.api.pages import page
from service.api.revocations import DECLARED_HEADERS, download_headers
from service.store import certificates, history
from service.web import report
from service.web.rendering import render

router = APIRouter()


@router.get(
    "/v1/certificates/{id}/report",
    tags=["certificates"],
    response_class=HTMLResponse,
    responses={200: {"headers": DECLARED_HEADERS}, **declared(404, 410, 413)},
)
async def get_report(id: str, request: Request, service: Service) -> Response:
    """One self-contained HTML page, to read, save or print. After an erasure it is a notice."""
    certificate = await service.read(certificates.get, id)
    known = await service.read(history.of, certificate)
    caller = request.scope["caller"].name
    if certificate.erasure:
        html = render("erased.html", c=certificate, history=known, caller=caller)
    else:
        files = await service.read(certificates.files, id, report.FILES)
        html = await service.in_child(report.report, certificate, files, known, caller)
    return page(html, 200, download_headers(f"report-{id}", "html", certificate.revocation))
