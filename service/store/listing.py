"""Filtered pages, newest first. Each filter has an index that ends in `rank`."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from service.store.clock import timestamp
from wmdp.schemas import Status
from wmdp_engine.trusted.documents.certificate import Verdict


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    limit: Annotated[int, Field(ge=1, le=500)] = 50
    cursor: Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9A-Za-z:._-]{1,100}$")] | None = None
    """The `next_cursor` of the page before."""
    since: datetime | None = None
    """From this time on. Without a zone it is in UTC."""
    until: datetime | None = None
    """Before this time."""
    label: Annotated[list[Annotated[str, Field(pattern="=")]], Field(max_length=10)] = []
    """`name=value`. Repeat it to ask for several."""
    series: str | None = None
    dataset: str | None = None
    submitted_by: str | None = None


class JobQuery(Query):
    status: Status | None = None
    batch: str | None = None


class CertificateQuery(Query):
    verdict: Verdict | None = None


def rank_of(time: str, id: str, position: int = 0) -> str:
    return f"{time}_{position:05}_{id}"


def dataset_tag(id: str) -> str:
    return f"dataset:{id}"


def tag_rows(rank: str, labels: Mapping[str, str], datasets: Iterable[str]) -> list[dict[str, str]]:
    tags = {f"label:{name}={value}" for name, value in labels.items()}
    return [{"tag": tag, "rank": rank} for tag in tags | set(map(dataset_tag, datasets))]


def fetch_page(
    connection: sa.Connection,
    rows: sa.Select[Any],
    table: sa.Table,
    tags: sa.Table,
    query: Query,
    **equal: str | None,
) -> tuple[Sequence[sa.Row[Any]], str | None]:
    """The rows of one page, and the cursor of the next."""
    rank = table.c.rank
    wanted = [dataset_tag(query.dataset)] if query.dataset is not None else []
    # The first tag's index gives the order, so it is joined last and sorted by.
    for tag in reversed(wanted + [f"label:{label}" for label in query.label]):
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
    if query.since:
        rows = rows.where(rank >= timestamp(query.since))
    if ends := [end for end in (query.cursor, query.until and timestamp(query.until)) if end]:
        rows = rows.where(rank < min(ends))
    found = connection.execute(rows.order_by(rank.desc()).limit(query.limit + 1)).all()
    return found[: query.limit], found[-2].rank if len(found) > query.limit else None
