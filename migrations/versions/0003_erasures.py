"""A job may have a second entry in the log: the erasure of its data."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.drop_index("ix_log_entries_job", "log_entries")
    op.create_index("ix_log_entries_job", "log_entries", ["job_id", "type"], unique=True)
