"""An error as a page with a way on, for a person who came to it in a browser."""

import re

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import URL

from service.api.access import COOKIE
from service.api.pages import page
from service.web.rendering import render
from wmdp.schemas import ErrorBody

_TITLES = {
    401: "You are logged out",
    403: "This is not allowed",
    404: "There is nothing at this address",
    405: "This address is not a page",
    410: "This is revoked or erased",
    413: "This is too large",
    422: "The service cannot do that",
    429: "Too many requests",
    500: "The service has a fault",
    503: "The service is away for now",
    507: "The service's disk is full",
}
# Its start is enough for the search, which also finds an id that is cut short or of another kind.
_ID = re.compile(r"(?<=/)[0-9a-fA-F]{8}")
_KEPT_HEADERS = ("retry-after", "www-authenticate", "allow")


def as_page(request: Request, problem: Response) -> Response:
    """With the problem's status, except that a link which needs a key leads through the login."""
    here = str(URL(path=request.scope["path"], query=request.url.query))
    is_link = request.method == "GET"
    if problem.status_code == 401 and is_link:
        return RedirectResponse(URL("/login").include_query_params(next=here), 303)
    error = ErrorBody.model_validate_json(bytes(problem.body))
    has_report = error.status == 410 and request.scope["path"].startswith("/v1/certificates/")
    html = render(
        "error.html",
        title=_TITLES.get(error.status, error.title),
        error=error,
        is_link=is_link,
        certificate_id=request.path_params.get("id") if has_report else None,
        sought=found[0] if (found := _ID.search(request.scope["path"])) else None,
        caller=getattr(request.scope.get("caller"), "name", None),
        # While the database is away, nobody can tell whose key the cookie holds.
        logged_in=COOKIE in request.cookies and error.status != 401,
    )
    kept = {name: problem.headers[name] for name in _KEPT_HEADERS if name in problem.headers}
    return page(html, error.status, kept)
