"""A page as a response."""

from collections.abc import Mapping

from fastapi import Response
from fastapi.responses import HTMLResponse

from service.web.rendering import page_headers


def page(html: str, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return HTMLResponse(html, status, page_headers() | dict(headers or {}))
