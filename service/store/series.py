"""Putting certificates in force, and withdrawing them. The log is the only record of both."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from service.store import certificates, log, tables
from service.store.database import Database, NotFoundError
from service.store.log_tables import log_entries
from service.store.succession import FILES, Finding, Interface, differences, reservations
from wmdp.audit.keys import Signer
from wmdp.audit.records import Activated, Revoked
from wmdp.audit_schemas import Activation, Series, SeriesChange
from wmdp_engine.trusted.documents.certificate import Certificate, Revocation

_entries = log_entries.c


class ConflictError(Exception):
    """The certificate's present state forbids the change."""


class LastActivated(NamedTuple):
    """It is in force unless it is revoked."""

    certificate_id: str
    revocation: Revocation | None


def activate(
    database: Database, signer: Signer, id: str, by: str | None, strict: bool = False
) -> SeriesChange:
    """Activating the certificate that is in force changes nothing."""
    interfaces = _interfaces_ahead(database, id)
    with database.write() as connection:
        head = log.lock_head(connection, signer)
        certificate = certificates.get(connection, id)
        if (name := certificate.series) is None:
            raise ConflictError("this certificate has no series; certify again with a `series`")
        if revoked := certificate.revocation:
            raise ConflictError(
                f"this certificate was revoked at {revoked.revoked_at}; activate another"
            )
        if erased := certificate.erasure:
            raise ConflictError(
                f"this certificate's policy and data were erased at {erased.erased_at}; "
                "activate another"
            )
        last = last_activated(connection, name)
        findings = [*reservations(certificate), *_changes(connection, last, id, interfaces)]
        if strict and (faults := [each.text for each in findings if each.fault]):
            raise ConflictError(
                f"this certificate was not put in force for {name!r}. {' '.join(faults)} Activate "
                "another or, if the controllers are ready for this one, leave out `strict`"
            )
        if last is None or last.certificate_id != id:
            head.append(Activated(certificate_id=id, series=name, by=by))
        warnings = [each.text for each in findings]
        return SeriesChange(**dict(standing(connection, name, head.now)), warnings=warnings)


def _interfaces_ahead(database: Database, id: str) -> dict[str, Interface]:
    """Those that an activation will most likely compare. A large policy is too slow to read while
    the log is locked."""
    with database.read() as connection:
        name = certificates.get(connection, id).series
        last = None if name is None else last_activated(connection, name)
        ids = {id, last.certificate_id} if last and last.certificate_id != id else ()
        try:
            return {each: _interface(connection, each) for each in ids}
        except log.ErasedError:
            return {}


def _interface(connection: sa.Connection, id: str) -> Interface:
    return Interface.of(certificates.files(connection, id, FILES))


def _changes(
    connection: sa.Connection, last: LastActivated | None, id: str, known: dict[str, Interface]
) -> list[Finding]:
    """A revoked predecessor is not in force, so it bars nothing. Its loops may still be running."""
    if last is None or last.certificate_id == id:
        return []
    if log.erasures(connection, [last.certificate_id], "certificate_id"):
        return [Finding(f"It was not compared with {last.certificate_id}, whose data are erased.")]
    old, new = (
        known.get(each) or _interface(connection, each) for each in (last.certificate_id, id)
    )
    which = "the revoked certificate" if last.revocation else "certificate"
    return [
        Finding(
            f"Compared with {which} {last.certificate_id}: {text}", fault and not last.revocation
        )
        for text, fault in differences(old, new)
    ]


def revoke(database: Database, signer: Signer, id: str, reason: str, by: str | None) -> Certificate:
    """Repeating a revocation with the same reason changes nothing."""
    with database.write() as connection:
        head = log.lock_head(connection, signer)
        revoked = certificates.get(connection, id).revocation
        if revoked is None:
            head.append(Revoked(certificate_id=id, reason=reason, by=by))
        elif revoked.reason != reason:
            raise ConflictError(
                f"this certificate was revoked at {revoked.revoked_at} ({revoked.reason}), "
                "and that cannot be changed"
            )
        return certificates.get(connection, id)


def standing(connection: sa.Connection, name: str, at: str | None = None) -> Series:
    """What is in force at that time, or now. Revoking it brings no earlier certificate back."""
    _require(connection, name)
    at = at or log.now(connection)
    found = Series(name=name, at=at, certificate=None, activation=None, revocation=None)
    if activation := _last_activation(connection, name, at):
        found.activation = activation
        certificate = certificates.get(connection, activation.certificate_id)
        if certificate.revocation and certificate.revocation.revoked_at <= at:
            found.revocation = certificate.revocation
        else:
            found.certificate = certificate
    return found


def last_activated(connection: sa.Connection, name: str) -> LastActivated | None:
    """The quick form of `standing`, for now. It reads no certificate."""
    found = None
    while latest := _activations(connection, _entries.series == name, limit=1):
        id = latest[0].certificate_id
        if found and found.certificate_id == id:
            return found
        found = LastActivated(id, log.revocation(connection, id))
        # A revoked one is looked for again, as it may have been replaced between the two reads.
        if not found.revocation:
            return found
    _require(connection, name)
    return None


def in_force(connection: sa.Connection, among: Iterable[Certificate]) -> set[str]:
    """The ids of those that are in force now."""
    live, now = [each for each in among if not each.revocation], log.now(connection)
    names = {each.series for each in live if each.series is not None}
    last = filter(None, (_last_activation(connection, name, now) for name in names))
    return {activation.certificate_id for activation in last} & {each.id for each in live}


def periods(
    connection: sa.Connection, certificate: Certificate
) -> list[tuple[Activation, str | None]]:
    """Each time that it was put in force, and when that ended."""
    if certificate.series is None:
        return []
    history = _activations(connection, _entries.series == certificate.series)[::-1]
    revoked_at = certificate.revocation.revoked_at if certificate.revocation else None
    successions = [*(activation.activated_at for activation in history[1:]), None]
    return [
        (activation, min(filter(None, (succession, revoked_at)), default=None))
        for activation, succession in zip(history, successions, strict=False)
        if activation.certificate_id == certificate.id
    ]


def _require(connection: sa.Connection, name: str) -> None:
    if not connection.scalar(sa.select(sa.exists().where(tables.jobs.c.series == name))):
        raise NotFoundError("series", name, "a series begins with a problem that names it")


def _last_activation(connection: sa.Connection, name: str, at: str) -> Activation | None:
    found = _activations(connection, _entries.series == name, _entries.time <= at, limit=1)
    return found[0] if found else None


def _activations(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool], limit: int | None = None
) -> list[Activation]:
    return [
        Activation(
            certificate_id=entry.event.certificate_id,
            activated_at=entry.time,
            activated_by=entry.event.by,
            log_index=entry.index,
        )
        for entry in log.latest(connection, *conditions, limit=limit)
        if isinstance(entry.event, Activated)
    ]
