"""DSSE envelopes around certificates and checkpoints."""

import json
from collections.abc import Iterable, Mapping
from typing import TypeVar

from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import FormatError, VerificationError

from wmdp.audit.keys import PublicKey, Signer
from wmdp.audit.records import UNSIGNED, AuditError, Checkpoint, Statement, decode, encode
from wmdp_engine.trusted.documents.certificate import Certificate

PAYLOAD_TYPES = {
    Statement: "application/vnd.wmdp.certificate.v1+json",
    Checkpoint: "application/vnd.wmdp.checkpoint.v1+json",
}
_NAMES = {Statement: "the certificate's envelope", Checkpoint: "the checkpoint"}

_Payload = TypeVar("_Payload", Statement, Checkpoint)


def seal(signer: Signer, certificate: Certificate, file_digests: Mapping[str, str]) -> bytes:
    """The envelope over a certificate and the `sha256:…` digest of each of its files."""
    signed = certificate.model_dump(mode="json", exclude=UNSIGNED)
    return sign(signer, Statement(certificate=signed, files=dict(file_digests)))


def sign(signer: Signer, payload: Statement | Checkpoint) -> bytes:
    envelope = Envelope(encode(payload), PAYLOAD_TYPES[type(payload)], {})
    envelope.sign(signer.dsse)
    return encode(envelope.to_dict())


def unseal(
    shape: type[_Payload], content: bytes, keys: Iterable[PublicKey]
) -> tuple[_Payload, PublicKey]:
    """The payload, and which of the trusted keys signed it."""
    envelope = _parse(shape, content)
    (key_id,) = envelope.signatures
    key = next((key for key in keys if key.id == key_id), None)
    if key is None:
        raise AuditError(
            f"{_NAMES[shape]} names the key {key_id[:64]!r}, which you did not give; "
            "if keys were rotated, give the one that was active at the time"
        )
    try:
        envelope.verify([key.dsse], 1)
    except VerificationError:
        raise AuditError(f"the signature on {_NAMES[shape]} does not hold") from None
    return decode(shape, envelope.payload, _NAMES[shape]), key


def peek(shape: type[_Payload], content: bytes) -> tuple[_Payload, str]:
    """The payload and the id of the key that it names, with no check of the signature."""
    envelope = _parse(shape, content)
    return decode(shape, envelope.payload, _NAMES[shape]), next(iter(envelope.signatures))


def respelled(content: bytes) -> bytes:
    """An envelope that was saved with other spacing or more fields, as `sign` writes it."""
    try:
        document = json.loads(content)
        return encode({name: document[name] for name in ("payload", "payloadType", "signatures")})
    except (ValueError, LookupError, TypeError, RecursionError):
        raise AuditError("it is not a DSSE envelope in JSON") from None


def _parse(shape: type[_Payload], content: bytes) -> Envelope:
    try:
        envelope = Envelope.from_dict(json.loads(content))
        # DSSE leaves spacing and base64 free. One spelling leaves no byte that can change unseen.
        intact = encode(envelope.to_dict()) == content
        (signature,) = envelope.signatures.values()
        intact &= isinstance(signature.keyid, str) and not signature.unrecognized_fields
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, FormatError):
        intact = False
    if not intact:
        raise AuditError(f"{_NAMES[shape]} is damaged")
    if envelope.payload_type != PAYLOAD_TYPES[shape]:
        raise AuditError(
            f"{_NAMES[shape]} has the type {envelope.payload_type!r:.80}, "
            "so it is another document or needs a newer wmdp"
        )
    return envelope
