"""The most connections that a process has open to PostgreSQL, by what they are for.

A process that runs jobs stays within 20, which is PgBouncer's default pool. In session mode a
connection past the pool would wait until another closes, and ours are kept.
"""

KEPT, OVERFLOW = 8, 4
"""For requests and jobs: those that stay open, and those that are opened under load."""
SIGNALS = 1
QUEUE_CLIENT = 1
DBOS_POOL, DBOS_LISTENER = 5, 1

WITHOUT_JOBS = KEPT + OVERFLOW + SIGNALS + QUEUE_CLIENT
WITH_JOBS = WITHOUT_JOBS + DBOS_POOL + DBOS_LISTENER
