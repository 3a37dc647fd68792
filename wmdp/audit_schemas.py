"""What the routes for auditors answer."""

from typing import Literal

from wmdp_engine.trusted.documents.certificate import Answer, Certificate, Check, Revocation

MAX_ENTRIES = 1000

EventType = Literal[
    "outcome", "activation", "revocation", "erasure", "deletion", "key_added", "key_retired"
]


class SigningKey(Answer):
    id: str
    """The hex SHA-256 of its SubjectPublicKeyInfo in DER."""
    public_key_pem: str
    active: bool
    added_at: str


class SigningKeys(Answer):
    keys: list[SigningKey]


class Signature(Answer):
    keyid: str
    sig: str


class SignedCheckpoint(Answer):
    """A DSSE envelope. `size`, `root` and `time` repeat its payload, and are not signed."""

    size: int
    root: str
    time: str
    payloadType: str
    payload: str
    signatures: list[Signature]


class StoredEntry(Answer):
    """Only `leaf` is under the tree. The fields before it repeat it, to search by."""

    index: int
    time: str
    type: str
    job_id: str | None
    certificate_id: str | None
    series: str | None
    leaf: str
    """The entry as JSON. The tree hashes exactly these characters, which are ASCII."""
    nodes: list[str]
    """The hashes of the complete subtrees that end with this leaf, its own first."""
    checkpoint: str | None
    """The envelope that was signed when the log ended here, if one was."""


class EntryPage(Answer):
    size: int
    """Of the whole log."""
    root: str
    time: str
    """Of its last entry."""
    items: list[StoredEntry]
    next_start: int | None


class Filing(Answer):
    """The copies of a certificate's fields that searches and batches read."""

    verdict: str
    confidence: float
    series: str | None
    submitted_by: str | None


class Digests(Answer):
    """What stays of a bundle when its certificate's data are erased."""

    envelope: str
    """The signed certificate, exactly as `certificate.dsse.json` holds it."""
    files: dict[str, str]
    """The digest of each signed file. They repeat the envelope's."""


class Verification(Answer):
    valid: bool
    """Every check passed. A revoked certificate fails one."""
    checks: list[Check]


class Activation(Answer):
    certificate_id: str
    activated_at: str
    activated_by: str | None
    log_index: int


class Series(Answer):
    name: str
    at: str
    certificate: Certificate | None
    """The one in force at that time. Its own `revocation` may be later."""
    activation: Activation | None
    """The last one up to that time."""
    revocation: Revocation | None
    """Set if the certificate of `activation` was revoked by then, which leaves none in force."""


class SeriesChange(Series):
    """The series just after an activation."""

    warnings: list[str] = []
    """What may break a running loop, or speaks against the certificate. The wording may change."""
