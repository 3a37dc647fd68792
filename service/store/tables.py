"""The tables. A change here needs a new file in `migrations/versions`.

Times are text from `clock.timestamp`. A `rank` is a row's time followed by a tie-break, so one
index serves a list's order, its cursor and its time filters.
"""

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# Compared byte by byte, whatever the database's locale.
SortedText = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Document = sa.JSON(none_as_null=True)

blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("info", Document, nullable=False),
    sa.Column("uploaded_at", SortedText, nullable=False),
    sa.Column("uploaded_by", sa.Text),
)

batches = sa.Table(
    "batches",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("submitted_at", SortedText, nullable=False),
    sa.Column("submitted_by", sa.Text),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("rank", SortedText, nullable=False, unique=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("batch_id", sa.ForeignKey("batches.id")),
    sa.Column("problem_blob", sa.Text, nullable=False),
    sa.Column("datasets", Document, nullable=False),
    sa.Column("inline_data", Document, nullable=False),
    sa.Column("name", sa.Text),
    sa.Column("series", sa.Text),
    sa.Column("labels", Document, nullable=False),
    sa.Column("submitted_at", SortedText, nullable=False),
    sa.Column("submitted_by", sa.Text),
    sa.Column("request_id", sa.Text),
    sa.Column("started_at", SortedText),
    sa.Column("ended_at", SortedText),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("stage", sa.Text, nullable=False),
    sa.Column("fraction", sa.Double, nullable=False),
    sa.Column("plan", Document),
    sa.Column("error", Document),
    *(sa.Index(None, field, "rank") for field in ("status", "batch_id", "series", "submitted_by")),
    sa.Index(None, "status", "batch_id"),
)

certificates = sa.Table(
    "certificates",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("rank", SortedText, nullable=False, unique=True),
    sa.Column("job_id", sa.ForeignKey("jobs.id"), nullable=False, unique=True),
    sa.Column("verdict", sa.Text, nullable=False),
    sa.Column("confidence", sa.Double, nullable=False),
    sa.Column("series", sa.Text),
    sa.Column("submitted_by", sa.Text),
    sa.Column("document", sa.Text, nullable=False),
    sa.Column("envelope", sa.LargeBinary, nullable=False),
    sa.Column("files", Document, nullable=False),
    *(sa.Index(None, field, "rank") for field in ("verdict", "series", "submitted_by")),
)


def _tags(name: str, owner: sa.Table) -> sa.Table:
    """What each row of `owner` is found by: see `service.store.tags`."""
    return sa.Table(
        name,
        metadata,
        sa.Column("tag", sa.Text, primary_key=True),
        sa.Column("rank", sa.ForeignKey(owner.c.rank), primary_key=True),
    )


job_tags = _tags("job_tags", jobs)
certificate_tags = _tags("certificate_tags", certificates)

idempotency_keys = sa.Table(
    "idempotency_keys",
    metadata,
    sa.Column("caller", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("request_digest", sa.Text, nullable=False),
    sa.Column("resource_id", sa.Text, nullable=False),
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
    sa.Column("scopes", Document, nullable=False),
    sa.Column("created_at", SortedText, nullable=False),
    sa.Column("revoked_at", SortedText),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("seen_at", sa.Double, nullable=False),
)
