"""Filtered pages, newest first. Most filters have an index that ends in `rank`."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple

import sqlalchemy as sa
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from service.store.clock import timestamp
from service.store.moments import Moment
from service.store.search import found_by, is_revoked
from service.store.tags import dataset_tag, label_is_or_has, label_tags, recommendation_tag
from wmdp.schemas import Status
from wmdp_engine.trusted.documents.certificate import NextStep, Verdict

Rank = sa.ColumnElement[str]

# Ends a cursor that leads to newer rows.
_BACK = ".back"
_MOST_LABELS = 50  # that a problem may have


def _assignment(label: str) -> str:
    if "=" not in label:
        raise ValueError("write it as name=value, such as site=north")
    return label


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    limit: Annotated[int, Field(ge=1, le=500)] = 50
    cursor: Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9A-Za-z:._-]{1,100}$")] | None = None
    """The `next_cursor` or `previous_cursor` of another page."""


class Query(Paging):
    search: Annotated[str, Field(max_length=200)] | None = None
    """Part of a name, in any letter case. Or the id of a job, a certificate or a batch, or
    four or more of its first characters."""
    recommendation: NextStep | None = None
    """Those whose certificate recommends this, and is not revoked."""
    revoked: bool | None = None
    """Only those with a revoked certificate, or all but those."""
    since: Moment | None = None
    """From this time on. Without a zone it is in UTC."""
    until: Moment | None = None
    """Before this time."""
    label: Annotated[
        list[Annotated[str, AfterValidator(_assignment)]],
        Field(max_length=10),
    ] = []
    """`name=value`. Repeat it to ask for several."""
    series: str | None = None
    dataset: str | None = None
    submitted_by: str | None = None


class JobQuery(Query):
    status: Status | None = None
    batch: str | None = None


class CertificateQuery(Query):
    verdict: Verdict | None = None


class Page(NamedTuple):
    rows: Sequence[sa.Row[Any]]
    next_cursor: str | None
    previous_cursor: str | None


def rank_of(time: str, id: str, position: int = 0) -> str:
    return f"{time}_{position:05}_{id}"


def position_of(rank: str) -> int:
    return int(rank.split("_")[1])


def tag_rows(rank: str, tags: Iterable[str]) -> list[dict[str, str]]:
    return [{"tag": tag, "rank": rank} for tag in tags]


def filtered(
    connection: sa.Connection,
    rows: sa.Select[Any],
    table: sa.Table,
    tags: sa.Table,
    query: Query,
    label_word: str | None = None,
    **equal: str | None,
) -> tuple[sa.Select[Any], Rank]:
    """The rows that fit, and the column to sort them by. `label_word` is a name or a value."""
    labels = sorted({tag for text in query.label for tag in label_tags(connection, text)})
    wanted = [dataset_tag(query.dataset)] if query.dataset is not None else []
    wanted += labels
    if len(labels) > _MOST_LABELS:
        return rows.where(sa.false()), table.c.rank
    if query.recommendation:
        wanted.append(recommendation_tag(query.recommendation))
        rows = rows.where(~is_revoked(table))
    rank: Rank = table.c.rank
    # The first tag's index gives the order, so it is joined last and sorted by.
    for tag in reversed(wanted):
        tagged = tags.alias()
        rows = rows.join(tagged, tagged.c.rank == table.c.rank).where(tagged.c.tag == tag)
        rank = tagged.c.rank
    for field, value in {
        "series": query.series,
        "submitted_by": query.submitted_by,
        **equal,
    }.items():
        if value is not None:
            rows = rows.where(table.c[field] == value)
    if label_word:
        labelled = sa.select(tags.c.rank).where(label_is_or_has(tags, label_word))
        rows = rows.where(table.c.rank.in_(labelled))
    if query.search and query.search.strip():
        rows = rows.where(found_by(query.search, table, tags))
    if query.revoked is not None:
        rows = rows.where(is_revoked(table) if query.revoked else ~is_revoked(table))
    if query.since:
        rows = rows.where(rank >= timestamp(query.since))
    if query.until:
        rows = rows.where(rank < timestamp(query.until))
    return rows, rank


def fetch_page(connection: sa.Connection, rows: sa.Select[Any], rank: Rank, query: Paging) -> Page:
    """The rows must have a column called `rank`."""
    cursor, limit = query.cursor, query.limit
    if cursor and cursor.endswith(_BACK):
        newer = rows.where(rank > cursor.removesuffix(_BACK)).order_by(rank)
        found = connection.execute(newer.limit(limit + 1)).all()
        shown = found[:limit][::-1]
        has_newer, has_older = len(found) > limit, bool(shown)
    else:
        older = (rows.where(rank < cursor) if cursor else rows).order_by(rank.desc())
        found = connection.execute(older.limit(limit + 1)).all()
        shown = found[:limit]
        has_newer, has_older = bool(cursor and shown), len(found) > limit
    return Page(
        shown, shown[-1].rank if has_older else None, shown[0].rank + _BACK if has_newer else None
    )
