"""Gathering a certificate's bundle from the database."""

from typing import IO

from service.store import blobs, certificates, log
from service.store.database import Database
from wmdp.audit import bundle
from wmdp.audit.records import AuditError


def write(database: Database, id: str, target: IO[bytes]) -> None:
    with database.read() as connection:
        log.require_unerased(connection, id, "certificate_id")
        envelope = certificates.envelope(connection, id)
        digests = certificates.file_digests(connection, id)
        if (issued := log.position(connection, id, "outcome")) is None:
            raise AuditError("the log has lost this certificate's entry")
        issue, revoked = log.receipt(connection, issued), log.position(connection, id, "revocation")
        revocation = None if revoked is None else log.receipt(connection, revoked)
    seals = {name: [seal] for name, seal in bundle.seals(envelope, issue, revocation).items()}
    bundle.write(target, seals | {name: blobs.parts(database, d) for name, d in digests.items()})
    with database.read() as connection:
        log.require_unerased(connection, id, "certificate_id")
