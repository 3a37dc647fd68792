"""The front page: batches, jobs and certificates, newest first."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args
from urllib.parse import urlencode

import sqlalchemy as sa
from pydantic import ValidationError

from service.store import batch_lists, certificates, jobs, series
from service.store.listing import CertificateQuery, JobQuery, Query
from service.web import summaries
from service.web.rendering import render
from wmdp.schemas import STATUSES
from wmdp_engine.parsing import explain
from wmdp_engine.trusted.documents.certificate import Verdict

_LISTS: dict[str, type[Query]] = {
    "batches": JobQuery,
    "jobs": JobQuery,
    "certificates": CertificateQuery,
}
_ROWS, _BATCH_ROWS = 20, 5
_FILTERS = [
    name
    for name in JobQuery.model_fields | CertificateQuery.model_fields
    if name not in ("limit", "cursor")
]
# These hold for all of a batch's jobs or for none, so its one entry says as much as their rows.
_OF_WHOLE_BATCHES = {"since", "until", "submitted_by"}


@dataclass(frozen=True)
class Listed:
    """One list, with the addresses of the pages beside it."""

    items: list[Any]
    newest: str | None
    newer: str | None
    older: str | None


def overview(
    connection: sa.Connection, asked: Mapping[str, str], caller: str | None
) -> tuple[str, int]:
    """The page and its status. `asked` holds filters, and `only` may name one of the lists."""
    filters = {name: value for name in _FILTERS if (value := asked.get(name, "").strip())}
    if "label" in filters:
        filters["label"] = asked["label"]  # a label's own spaces count
    only = asked.get("only") if asked.get("only") in _LISTS else None
    # A list is left out if a filter does not apply to it.
    shown = [
        name
        for name, shape in _LISTS.items()
        if only in (name, None) and filters.keys() <= shape.model_fields.keys()
    ]
    found: dict[str, Listed | None] = dict.fromkeys(_LISTS)
    error = None if shown else "A status or batch finds jobs, and a verdict certificates; keep one."
    try:
        for name in shown:
            found[name] = _listed(connection, name, filters, asked.get("cursor") or None)
    except ValidationError as invalid:
        error = explain(invalid.errors(include_url=False), {**asked})
        if invalid.errors()[0]["loc"] == ("cursor",):
            error = "This link to a page of the list is damaged; start again with Clear."
    issued = found["certificates"].items if found["certificates"] else []
    page = render(
        "overview.html",
        **found,
        error=error,
        caller=caller,
        filters=filters,
        only=only,
        in_force=series.in_force(connection, issued),
        statuses=STATUSES,
        verdicts=get_args(Verdict),
        summaries=summaries,
    )
    return page, 422 if error else 200


def _listed(
    connection: sa.Connection, name: str, filters: Mapping[str, str], cursor: str | None
) -> Listed:
    def address(cursor: str | None) -> str:
        place = {"only": name, "cursor": cursor} if cursor else {}
        return f"/?{urlencode({**filters, **place})}".removesuffix("?") + f"#{name}"

    page = _page(connection, name, filters, cursor)
    newer = None
    if back := page.previous_cursor:
        # The first page has no cursor, so that it takes in what is new.
        is_first = _page(connection, name, filters, back).previous_cursor is None
        newer = address(None if is_first else back)
    newest = address(None) if cursor and newer != address(None) else None
    return Listed(page.items, newest, newer, page.next_cursor and address(page.next_cursor))


def _page(
    connection: sa.Connection, name: str, filters: Mapping[str, str], cursor: str | None
) -> Any:
    query: dict[str, Any] = {**filters, "cursor": cursor, "limit": _ROWS}
    label, word = query.pop("label", ""), None
    if "=" in label:
        query["label"] = [label]
    else:
        word = label.strip()
    if name == "certificates":
        return certificates.page(connection, CertificateQuery(**query), word)
    if name == "jobs":
        in_batches = not filters.keys() <= _OF_WHOLE_BATCHES
        return jobs.page(connection, JobQuery(**query), word, in_batches)
    few = JobQuery(**query | {"limit": _BATCH_ROWS})
    return batch_lists.page(connection, few, word, filtering=bool(filters))
