"""Certificates and their files. They are added and read, never changed."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from service.store import blobs, log
from service.store.database import NotFoundError
from service.store.listing import CertificateQuery, fetch_page, rank_of, tag_rows
from service.store.tables import certificate_tags, certificates
from wmdp.schemas import CertificatePage
from wmdp_engine.trusted.documents.certificate import Certificate


def add(
    connection: sa.Connection,
    job_id: str,
    certificate: Certificate,
    envelope: bytes,
    file_digests: Mapping[str, str],
) -> None:
    rank = rank_of(certificate.issued_at, certificate.id)
    copied = certificate.model_dump(
        include={"id", "verdict", "confidence", "series", "submitted_by"}
    )
    row = copied | {
        "rank": rank,
        "job_id": job_id,
        "document": certificate.model_dump_json(),
        "envelope": envelope,
        "files": file_digests,
    }
    connection.execute(certificates.insert(), row)
    if tags := tag_rows(rank, certificate.labels, (use.dataset for use in certificate.data)):
        connection.execute(certificate_tags.insert(), tags)


def get(connection: sa.Connection, id: str) -> Certificate:
    return current(connection, [_field(connection, id, "document")])[0]


def exists(connection: sa.Connection, id: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(certificates.c.id == id))))


def envelope(connection: sa.Connection, id: str) -> bytes:
    return bytes(_field(connection, id, "envelope"))


def job_id(connection: sa.Connection, id: str) -> str:
    return str(_field(connection, id, "job_id"))


def file_digests(connection: sa.Connection, id: str) -> dict[str, str]:
    """File name → the blob's digest."""
    return dict(_field(connection, id, "files"))


def files(
    connection: sa.Connection, id: str, names: Collection[str] | None = None
) -> dict[str, bytes]:
    return {
        name: blobs.get(connection, digest)
        for name, digest in file_digests(connection, id).items()
        if names is None or name in names
    }


def policy(connection: sa.Connection, id: str) -> bytes:
    return blobs.get(connection, file_digests(connection, id)["policy.json"])


def page(connection: sa.Connection, query: CertificateQuery) -> CertificatePage:
    selected = sa.select(certificates.c.rank, certificates.c.document)
    rows, cursor = fetch_page(
        connection, selected, certificates, certificate_tags, query, verdict=query.verdict
    )
    return CertificatePage(
        items=current(connection, (row.document for row in rows)), next_cursor=cursor
    )


def current(connection: sa.Connection, documents: Iterable[str]) -> list[Certificate]:
    """The stored certificates, each with its revocation from the log."""
    found = [Certificate.model_validate_json(document) for document in documents]
    revoked = log.revocations(connection, [each.id for each in found]) if found else {}
    for certificate in found:
        certificate.revocation = revoked.get(certificate.id)
    return found


def _field(connection: sa.Connection, id: str, name: str) -> Any:
    value = connection.scalar(sa.select(certificates.c[name]).where(certificates.c.id == id))
    if value is None:
        raise NotFoundError("certificate", id)
    return value
