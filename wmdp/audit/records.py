"""The documents that are signed or logged. docs/bundle.md specifies them."""

import hashlib
import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

Hex = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
Count = Annotated[int, Field(ge=0, lt=2**63)]

# The fields of a certificate that come from later entries of the log.
UNSIGNED = {"revocation", "erasure"}

_Shape = TypeVar("_Shape")


class AuditError(Exception):
    """Evidence that does not hold. The message says which, and how."""


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Statement(Record):
    """What a certificate's envelope signs."""

    certificate: dict[str, Any]
    files: dict[str, Digest]


class Checkpoint(Record):
    """The log as it stood with `size` entries."""

    size: Count
    root: Hex
    time: str


class InclusionProof(Record):
    index: Count
    size: Count
    path: list[Hex]
    """RFC 9162, section 2.1.3."""


class ConsistencyProof(Record):
    first: Count
    second: Count
    path: list[Hex]
    """RFC 9162, section 2.1.4."""


class Outcome(Record):
    """How a job ended."""

    type: Literal["outcome"] = "outcome"
    job_id: str
    status: Literal["succeeded", "failed", "cancelled"]
    submitted_at: str
    submitted_by: str | None
    request_digest: Digest
    """Of the bytes of `GET /v1/jobs/{id}/problem`."""
    batch_id: str | None = None
    datasets: list[str] = []
    inline_data: list[str] = []
    """The digests of the tables that the request itself holds."""
    certificate_id: str | None = None
    envelope_digest: Digest | None = None
    plan: dict[str, Any] | None = None
    error: str | None = None


class Activated(Record):
    type: Literal["activation"] = "activation"
    certificate_id: str
    series: str
    by: str | None


class Revoked(Record):
    type: Literal["revocation"] = "revocation"
    certificate_id: str
    reason: str
    by: str | None


class Erased(Record):
    """The job's request, and the files of any certificate that it has, are no longer kept."""

    type: Literal["erasure"] = "erasure"
    job_id: str
    certificate_id: str | None
    reason: str
    by: str | None
    listing_digest: Digest
    """Of the job's name, series and labels, for which its request can no longer vouch."""


class Deleted(Record):
    """A data set that a job has named is no longer kept."""

    type: Literal["deletion"] = "deletion"
    dataset: str
    by: str | None


class KeyAdded(Record):
    type: Literal["key_added"] = "key_added"
    key_id: Hex
    public_key_pem: str


class KeyRetired(Record):
    type: Literal["key_retired"] = "key_retired"
    key_id: Hex


Event = Outcome | Activated | Revoked | Erased | Deleted | KeyAdded | KeyRetired


class Entry(Record):
    """One leaf of the log."""

    format: Literal[1]
    index: Count
    time: str
    event: Annotated[Event, Field(discriminator="type")]


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def listing_digest(name: str | None, series: str | None, labels: dict[str, str]) -> str:
    return digest(encode({"name": name, "series": series, "labels": labels}))


def encode(document: Record | dict[str, Any]) -> bytes:
    plain = document.model_dump() if isinstance(document, Record) else document
    return json.dumps(plain, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def decode(shape: type[_Shape], content: bytes, what: str) -> _Shape:
    try:
        return TypeAdapter(shape).validate_json(content, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:100]
        fault = f"{place}: {first['msg']}" if place else first["msg"]
        raise AuditError(f"{what} is damaged, or of a newer format ({fault[:200]})") from None
