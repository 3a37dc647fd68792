"""Certificates and their files. A row is never changed, though its files may be erased."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from service.store import blobs, log
from service.store.database import NotFoundError
from service.store.listing import CertificateQuery, fetch_page, filtered, rank_of, tag_rows
from service.store.tables import certificate_tags, certificates, job_tags, jobs
from service.store.tags import recommendation_tag, tags_of
from wmdp.audit_schemas import Digests
from wmdp.schemas import CertificatePage
from wmdp_engine.explain.recommendation import recommended
from wmdp_engine.trusted.documents.archive import POLICY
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
    advice = recommendation_tag(recommended(certificate).action)
    tags = tags_of(certificate.name, certificate.labels, (use.dataset for use in certificate.data))
    connection.execute(certificate_tags.insert(), tag_rows(rank, [*tags, advice]))
    its_job = sa.select(sa.literal(advice), jobs.c.rank).where(jobs.c.id == job_id)
    connection.execute(job_tags.insert().from_select(["tag", "rank"], its_job))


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


def digests(connection: sa.Connection, id: str) -> Digests:
    return Digests(
        envelope=envelope(connection, id).decode(errors="replace"),
        files={name: f"sha256:{each}" for name, each in file_digests(connection, id).items()},
    )


def files(
    connection: sa.Connection, id: str, names: Collection[str] | None = None
) -> dict[str, bytes]:
    found = {
        name: blobs.get(connection, digest)
        for name, digest in file_digests(connection, id).items()
        if names is None or name in names
    }
    log.require_unerased(connection, id, "certificate_id")
    return found


def policy(connection: sa.Connection, id: str) -> bytes:
    return files(connection, id, [POLICY])[POLICY]


def page(
    connection: sa.Connection, query: CertificateQuery, label_word: str | None = None
) -> CertificatePage:
    ranks = sa.select(certificates.c.rank)
    fitting = filtered(
        connection, ranks, certificates, certificate_tags, query, label_word, verdict=query.verdict
    )
    rows, older, newer = fetch_page(connection, *fitting, query)
    # Apart, so that a filter which must sort its rows does not read all their documents.
    shown = sa.select(certificates.c.document).where(
        certificates.c.rank.in_([row.rank for row in rows])
    )
    items = current(connection, connection.scalars(shown.order_by(certificates.c.rank.desc())))
    return CertificatePage(items=items, next_cursor=older, previous_cursor=newer)


def current(connection: sa.Connection, documents: Iterable[str]) -> list[Certificate]:
    """The stored certificates, each with its revocation and erasure from the log."""
    found = [Certificate.model_validate_json(document) for document in documents]
    ids = [each.id for each in found]
    revoked = log.revocations(connection, ids) if found else {}
    erased = log.erasures(connection, ids, "certificate_id")
    for certificate in found:
        certificate.revocation = revoked.get(certificate.id)
        certificate.erasure = erased.get(certificate.id)
    return found


def _field(connection: sa.Connection, id: str, name: str) -> Any:
    value = connection.scalar(sa.select(certificates.c[name]).where(certificates.c.id == id))
    if value is None:
        raise NotFoundError("certificate", id)
    return value
