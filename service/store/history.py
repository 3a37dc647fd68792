"""What the service knows of a certificate beyond what is signed."""

from dataclasses import dataclass

import sqlalchemy as sa

from service.store import certificates, jobs, log, series, tables
from service.store.database import NotFoundError
from wmdp.audit.envelopes import peek
from wmdp.audit.records import Statement
from wmdp.audit_schemas import Activation, Filing
from wmdp.schemas import Tries
from wmdp_engine.trusted.documents.certificate import Certificate


@dataclass(frozen=True)
class History:
    as_of: str
    job_id: str
    log_index: int | None
    key_id: str
    tries: Tries
    periods: list[tuple[Activation, str | None]]
    """Each time that it was put in force, and when that ended."""


def filing(connection: sa.Connection, id: str) -> Filing:
    columns = tables.certificates.c
    copies = sa.select(*(columns[name] for name in Filing.model_fields)).where(columns.id == id)
    if (row := connection.execute(copies).one_or_none()) is None:
        raise NotFoundError("certificate", id)
    return Filing(**row._asdict())


def of(connection: sa.Connection, certificate: Certificate) -> History:
    id = certificate.id
    return History(
        as_of=log.now(connection),
        job_id=certificates.job_id(connection, id),
        log_index=log.position(connection, id, "outcome"),
        key_id=peek(Statement, certificates.envelope(connection, id))[1],
        tries=jobs.tries(connection, id),
        periods=series.periods(connection, certificate),
    )
