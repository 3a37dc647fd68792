"""The log's tables. Keys, activations, revocations and erasures are read from the log itself."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()

# One row, with id 1. Whoever appends holds its lock.
log_head = Table(
    "log_head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("size", BigInteger, nullable=False),
    Column("peaks", LargeBinary, nullable=False),
    Column("time", Text, nullable=False),
    Column("key_id", Text),
)

log_entries = Table(
    "log_entries",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("leaf", LargeBinary, nullable=False),
    # The hashes of the complete subtrees that end with this leaf, by level.
    Column("nodes", LargeBinary, nullable=False),
    # On the last of the entries that were appended together.
    Column("checkpoint", LargeBinary),
    # Copies from the leaf, to search by.
    Column("type", Text, nullable=False),
    Column("time", Text, nullable=False),
    Column("job_id", Text),
    Column("certificate_id", Text),
    Column("series", Text),
    Index("ix_log_entries_job", "job_id", "type", unique=True),
    Index("ix_log_entries_certificate", "certificate_id", "type"),
    Index("ix_log_entries_series", "series", "position"),
    Index("ix_log_entries_type", "type", "position"),
)
