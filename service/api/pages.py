"""A page as a response, and whom to give one."""

from collections.abc import Mapping

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from service.web.rendering import page_headers


def page(html: str, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return HTMLResponse(html, status, page_headers() | dict(headers or {}))


def is_navigation(request: Request) -> bool:
    """Whether a person will see the reply in a browser's window."""
    accept = request.headers.get("accept", "")
    return (
        accept.startswith("text/html")
        and not accept.startswith("text/html, image/gif")  # what Java's client sends unasked
        and request.headers.get("sec-fetch-mode", "navigate") == "navigate"
    )
