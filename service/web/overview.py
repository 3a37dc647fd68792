"""The front page: jobs and certificates, newest first."""

from collections.abc import Mapping
from typing import Any, get_args
from urllib.parse import urlencode

import sqlalchemy as sa
from pydantic import ValidationError

from service.store import certificates, jobs, series
from service.store.listing import CertificateQuery, JobQuery, Query
from service.web.rendering import render
from wmdp.schemas import STATUSES, UNENDED
from wmdp_engine.parsing import explain
from wmdp_engine.trusted.documents.certificate import Verdict

_ROWS = 20
_FILTERS = [
    name for name in JobQuery.model_fields | CertificateQuery.model_fields if name != "limit"
]


def overview(
    connection: sa.Connection, asked: Mapping[str, str], caller: str | None
) -> tuple[str, int]:
    """The page and its status. `asked` holds filters, and `only` may name one of the lists."""
    filters = {name: value for name in _FILTERS if (value := asked.get(name, "").strip())}
    query: dict[str, Any] = filters | {"limit": _ROWS}
    if "label" in filters:
        query["label"] = [filters["label"]]
    # A list is left out if a filter does not apply to it.
    lists: dict[str, type[Query]] = {"jobs": JobQuery, "certificates": CertificateQuery}
    only = asked.get("only") if asked.get("only") in lists else None
    shown = {
        name: shape
        for name, shape in lists.items()
        if only in (name, None) and query.keys() <= shape.model_fields.keys()
    }
    found: dict[str, Any] = dict.fromkeys(lists)
    error = None if shown else "A status or batch finds jobs, and a verdict certificates; keep one."
    try:
        if "jobs" in shown:
            found["jobs"] = jobs.page(connection, JobQuery(**query))
        if "certificates" in shown:
            found["certificates"] = certificates.page(connection, CertificateQuery(**query))
    except ValidationError as invalid:
        error = explain(invalid.errors(include_url=False), query)
    listed = found["certificates"].items if found["certificates"] else []
    page = render(
        "overview.html",
        **found,
        error=error,
        caller=caller,
        filters=filters,
        filtered=bool(filters.keys() - {"cursor"}),
        older=lambda only, cursor: "/?" + urlencode(filters | {"only": only, "cursor": cursor}),
        in_force=series.in_force(connection, listed),
        statuses=STATUSES,
        unended=UNENDED,
        verdicts=get_args(Verdict),
    )
    return page, 422 if error else 200
