"""What the service answers, beside the engine's certificates. The client reads the same types."""

from http import HTTPStatus
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel

from wmdp_engine.trusted.documents.certificate import (
    Answer,
    Certificate,
    Decision,
    Erasure,
    Revocation,
    SampleSize,
    Scalar,
    Verdict,
)

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
STATUSES: tuple[Status, ...] = get_args(Status)
UNENDED: tuple[Status, ...] = ("queued", "running")

MAX_BATCH_SIZE = 10_000
MAX_BATCH_FAULTS = 50


def variant_prefix(position: int, patch: Any) -> str:
    """What an error in one of a batch's `variants` starts with."""
    name = patch.get("name") if isinstance(patch, dict) else None
    return f"variants[{position}]" + (f" ({name[:200]!r}): " if isinstance(name, str) else ": ")


class ErrorBody(Answer):
    """An RFC 9457 problem."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    """The place, and what to do."""
    request_id: str | None = None
    """Finds the request in the service's log."""

    @classmethod
    def of(cls, status: int, detail: str, request_id: str | None) -> Self:
        # A message may quote a lone surrogate from a request, which UTF-8 cannot hold.
        detail = detail.encode(errors="replace").decode().replace("\0", "?")
        return cls(
            title=HTTPStatus(status).phrase, status=status, detail=detail, request_id=request_id
        )


class Dataset(Answer):
    id: str
    """The hex SHA-256 of the file."""
    size: int
    """In bytes."""
    rows: int
    columns: list[str]
    read_as: dict[str, Any]
    """How the file was read: its format, encoding, delimiter and so on."""
    uploaded_at: str
    uploaded_by: str | None


class DatasetPage(Answer):
    items: list[Dataset]
    next_cursor: str | None
    previous_cursor: str | None


class Kept(Answer):
    """Something that an erasure did not remove. The wording may change."""

    what: str
    why: str


class Removal(Answer):
    job_id: str
    certificate_id: str | None
    erasure: Erasure
    kept: list[Kept]


class Progress(Answer):
    stage: str
    """For people; its wording may change."""
    fraction: float


class Job(Answer):
    id: str
    status: Status
    name: str | None
    labels: dict[str, str]
    series: str | None
    batch_id: str | None
    submitted_at: str
    submitted_by: str | None
    """The name of the API key."""
    started_at: str | None
    ended_at: str | None
    progress: Progress
    certificate: Certificate | None
    plan: SampleSize | None
    error: ErrorBody | None
    request_digest: str | None = None
    """Of the bytes of `GET /v1/jobs/{id}/problem`."""
    erasure: Erasure | None = None
    """Given once its request and data are erased."""


class JobPage(Answer):
    items: list[Job]
    next_cursor: str | None
    previous_cursor: str | None = None
    """Leads back to the newer ones. Null on the first page."""


class CertificatePage(Answer):
    items: list[Certificate]
    next_cursor: str | None
    previous_cursor: str | None = None
    """Leads back to the newer ones. Null on the first page."""


class Tries(Answer):
    """The other jobs, however they ended, that named any of a certificate's data."""

    earlier: int
    """How many were submitted before its job."""
    later: int
    items: list[Job]
    """The most recent of the earlier ones."""


class Batch(Answer):
    id: str
    submitted_at: str
    submitted_by: str | None
    size: int
    counts: dict[Status, int]
    done: bool
    """Every job has ended."""
    confidence: float
    """That all the certificates issued so far hold together, by the union bound."""
    expected_wrong: float | None = None
    """On average, at most this many of those certificates are wrong."""
    confidence_detail: str | None = None
    """What these two figures mean, and how to raise the first. Its wording may change."""
    job_ids: list[str]
    """In the order of the problems, or of the variants."""


class Axis(BaseModel, use_attribute_docstrings=True):
    name: str
    edges: list[float] = []
    """Of a continuous variable's cells. A cell owns its lower edge, and the last one both."""
    values: list[Scalar] = []
    """Of a discrete variable."""
    wrap: bool = False
    """It is an angle, so a value beyond the edges comes round again."""
    default: Scalar | None = None
    """Its value in a state that leaves it out. A horizon's first axis, `step`, has 0."""


class PolicyTable(Answer, json_schema_serialization_defaults_required=False):
    """What `wmdp.Policy.load` reads. It has no `revocation` until there is one."""

    format: int
    certificate_id: str
    verdict: Verdict
    revocation: Revocation | None = None
    """Given once the certificate is revoked."""
    axes: list[Axis]
    actions: list[dict[str, Scalar]]
    table: list[int]
    """For each cell, an index into `actions`. The last axis varies fastest."""


class Decisions(Answer):
    decisions: list[Decision]


class SeriesDecisions(Decisions):
    certificate_id: str
    """The certificate that was in force, and made these decisions."""
