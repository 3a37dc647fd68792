"""Checking a bundle: first that it is what the key signed and logged, then its mathematics."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from wmdp.audit import bundle, merkle
from wmdp.audit.envelopes import unseal
from wmdp.audit.keys import Key, PublicKey, public_keys
from wmdp.audit.records import (
    UNSIGNED,
    AuditError,
    Checkpoint,
    Entry,
    InclusionProof,
    Outcome,
    Revoked,
    Statement,
    decode,
    digest,
    encode,
)
from wmdp_engine.trusted.documents.certificate import Certificate, Check


@dataclass
class Checklist:
    checks: list[Check] = field(default_factory=list)
    certificate: dict[str, Any] | None = None
    """As it was signed, once the signature holds."""
    envelope_digest: str | None = None
    revoked: bool = False
    """The bundle proves a revocation, which is its failed check of that name."""

    @property
    def valid(self) -> bool:
        return bool(self.checks) and all(check.passed for check in self.checks)

    def __bool__(self) -> bool:
        """So that `if verify_bundle(…)` does not accept every bundle."""
        return self.valid

    def add(self, name: str, detail: str, passed: bool = True) -> None:
        self.checks.append(Check(name=name, passed=passed, detail=detail))


def verify_bundle(
    source: bundle.Source,
    keys: Key | Iterable[Key],
    max_bytes: int = bundle.MAX_BYTES,
    recompute: bool = True,
) -> Checklist:
    """Check a bundle, given as a path, bytes or an open file, against the keys that you trust.

    Whatever is wrong with the bundle is a failed check. An exception means that the check could not
    be made: a ProblemError for a path or a key that cannot be read, or a MemoryError, for example.
    Nothing is computed from files that are not signed.
    """
    keys = public_keys(keys)
    found, step = Checklist(), "archive"
    try:
        with bundle.opened(source, max_bytes) as archive:
            found.add(step, f"{len(archive.sizes)} files, {sum(archive.sizes.values()):,} bytes")

            step = "signature"
            envelope = archive.read(bundle.ENVELOPE)
            statement, key = unseal(Statement, envelope, keys)
            found.certificate, found.envelope_digest = statement.certificate, digest(envelope)
            found.add(step, f"the certificate is signed by the key {key.id}")

            step = "digests"
            files = _signed_files(archive, statement)
            found.add(step, f"all {len(files)} files of the problem, data and proof are as signed")

            step = "log"
            issue = archive.receipt(bundle.ISSUE)
            found.add(step, _issued(issue, envelope, statement, keys))

            if recompute:
                from wmdp_engine.trusted.verify import verify

                found.checks += verify(statement.certificate, files)

            if archive.revoked:
                step = "revocation"
                detail = _revoked(archive.receipt(bundle.REVOCATION), statement, keys)
                found.add(step, detail, passed=False)
                found.revoked = True
    except AuditError as error:
        found.add(step, str(error), passed=False)
    return found


def verify_served(source: Path | IO[bytes], pems: Sequence[str], served: Certificate) -> Checklist:
    """Also that a server shows the certificate as it was signed. Keys come as text, for a child."""
    found = verify_bundle(source, [PublicKey.from_pem(pem.encode()) for pem in pems])
    if found.certificate is not None:
        try:
            require_as_signed(served, found.certificate)
            found.add("served", "the server shows the certificate as it was signed")
        except AuditError as error:
            found.add("served", str(error), passed=False)
    return found


def require_as_signed(served: Certificate, signed: dict[str, Any]) -> None:
    for name, value in decode(Certificate, encode(signed), "the signed certificate"):
        if name not in UNSIGNED and getattr(served, name) != value:
            raise AuditError(f"the server shows another `{name}` than the signed one")


def _signed_files(archive: bundle.Bundle, statement: Statement) -> dict[str, bytes]:
    present = set(archive.sizes) - set(bundle.SEALS)
    if missing := sorted(set(statement.files) - present):
        raise AuditError(f"{missing[0]} is signed, but missing from the bundle")
    if extra := sorted(present - set(statement.files)):
        raise AuditError(f"{extra[0]!r:.80} is in the bundle, but is not signed")
    for subject in ("problem", "policy"):
        signed = statement.files.get(f"{subject}.json")
        if signed is None or statement.certificate.get(f"{subject}_digest") != signed:
            raise AuditError(f"the certificate's {subject}_digest is not that of {subject}.json")
    files = {}
    for name, signed in statement.files.items():
        files[name] = archive.read(name)
        if digest(files[name]) != signed:
            raise AuditError(f"{name} has changed since it was signed")
    return files


def _issued(
    receipt: bundle.Receipt, envelope: bytes, statement: Statement, keys: Sequence[PublicKey]
) -> str:
    entry, checkpoint = _logged(receipt, keys)
    if not (
        isinstance(entry.event, Outcome)
        and entry.event.envelope_digest == digest(envelope)
        and entry.event.certificate_id == statement.certificate.get("id")
    ):
        raise AuditError("the log's entry is not that of this certificate")
    return f"it is entry {entry.index} under the checkpoint that was signed at {checkpoint.time}"


def _revoked(receipt: bundle.Receipt, statement: Statement, keys: Sequence[PublicKey]) -> str:
    entry, _ = _logged(receipt, keys)
    event = entry.event
    if not (isinstance(event, Revoked) and event.certificate_id == statement.certificate.get("id")):
        raise AuditError("the bundle's revocation is not that of this certificate")
    return f"it was revoked at {entry.time}: {event.reason}"


def _logged(receipt: bundle.Receipt, keys: Sequence[PublicKey]) -> tuple[Entry, Checkpoint]:
    checkpoint, _ = unseal(Checkpoint, receipt.checkpoint, keys)
    proof = decode(InclusionProof, receipt.inclusion, "the inclusion proof")
    root, path = bytes.fromhex(checkpoint.root), [bytes.fromhex(node) for node in proof.path]
    if not (
        encode(proof) == receipt.inclusion
        and proof.size == checkpoint.size
        and merkle.includes(root, proof.size, proof.index, receipt.entry, path)
    ):
        raise AuditError("the inclusion proof does not lead from the entry to the checkpoint")
    entry = decode(Entry, receipt.entry, "the log's entry")
    if entry.index != proof.index:
        raise AuditError(f"entry {entry.index} of the log stands at {proof.index}")
    return entry, checkpoint
