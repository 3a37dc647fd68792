"""Logging a browser in with an API key, which a cookie then carries."""

import re
from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from service.api import bodies
from service.api.access import COOKIE
from service.api.context import Service
from service.api.pages import is_navigation, page
from service.web.rendering import render

router = APIRouter(include_in_schema=False)


@router.get("/login")
async def show_login(next: str = "/") -> Response:
    return page(render("login.html", refused=False, next=next))


@router.post("/login")
async def log_in(request: Request, service: Service) -> Response:
    form = dict(parse_qsl((await bodies.read(request, 2**14)).unpacked().decode(errors="replace")))
    key, next = form.get("key", "").strip(), form.get("next", "/")
    try:
        await service.access.identify(key)
    except HTTPException as refusal:
        html = render("login.html", refused=True, next=next)
        return page(html, refusal.status_code, refusal.headers)
    next = next if re.fullmatch(r"/(?!/)[^\\\s]*", next) else "/"
    # After a logout, Chromium's Back would still show a page that this POST had redirected to.
    onward = is_navigation(request)
    response = page(render("logged_in.html", next=next)) if onward else RedirectResponse(next, 303)
    response.set_cookie(COOKIE, key, httponly=True, samesite="lax", secure=_over_tls(request))
    return response


@router.post("/logout")
async def log_out(request: Request) -> Response:
    # The form keeps its drafts in the browser's storage.
    response = RedirectResponse("/login", 303, {"Clear-Site-Data": '"storage"'})
    response.delete_cookie(COOKIE, httponly=True, samesite="lax", secure=_over_tls(request))
    return response


def _over_tls(request: Request) -> bool:
    """`Origin` tells, even where the proxy's own headers are missing or not trusted."""
    return request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
