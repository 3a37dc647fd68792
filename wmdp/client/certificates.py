"""Reading certificates, acting by them, and putting them in force."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal
from urllib.parse import quote

from wmdp.audit_schemas import Series, SeriesChange
from wmdp.client.connection import Connection, as_json, path_of
from wmdp.schemas import (
    CertificatePage,
    Decisions,
    SeriesDecisions,
)
from wmdp_engine.formats.payloads import plain_value
from wmdp_engine.trusted.documents.certificate import Certificate, Decision
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import ProblemError


class CertificateCalls(Connection):
    def certificate(self, id: str) -> Certificate:
        return self._read(Certificate, "GET", path_of("certificates", id))

    def certificates(self, **filters: Any) -> Iterator[Certificate]:
        """Newest first, with the filters of `GET /v1/certificates`."""
        for page in self._pages(CertificatePage, "/v1/certificates", filters):
            yield from page.items

    def actions(
        self, id: str, states: Iterable[Mapping[str, Any]], clip: bool = False
    ) -> list[Decision]:
        path = path_of("certificates", id, "actions")
        return self._read(Decisions, "POST", path, **_asking(states, clip)).decisions

    def series_actions(
        self, series: str, states: Iterable[Mapping[str, Any]], clip: bool = False
    ) -> SeriesDecisions:
        """The `decisions` of the certificate that is in force, with its `certificate_id`."""
        path = _series_path(series) + "/actions"
        return self._read(SeriesDecisions, "POST", path, **_asking(states, clip))

    def policy(self, id: str) -> Policy:
        """That of a revoked certificate comes with a `RevokedWarning`."""
        policy = Policy.from_dict(
            self._request("GET", path_of("certificates", id, "policy")).json()
        )
        policy.warn_if_revoked()
        return policy

    def download(self, id: str, part: Literal["report", "bundle"]) -> bytes:
        """The certificate's HTML report, or the zip that `wmdp verify` checks."""
        return self._request("GET", path_of("certificates", id, part)).content

    def activate(self, id: str, strict: bool = False) -> SeriesChange:
        """Put the certificate in force for its series, and read the reply's `warnings`.

        With `strict`, one that is not `certified`, or would break a running loop, is refused.
        """
        path, params = path_of("certificates", id, "activate"), {"strict": True} if strict else {}
        return self._read(SeriesChange, "POST", path, repeatable=False, params=params)

    def in_force(self, series: str, at: str | None = None) -> Certificate | None:
        """The series' certificate now, or at a time such as "2026-03-01T12:00:00Z"."""
        params = {"at": at} if at else {}
        return self._read(Series, "GET", path_of("series", series), params=params).certificate

    def revoke(self, id: str, reason: str) -> None:
        path = path_of("certificates", id, "revoke")
        self._request("POST", path, repeatable=False, **as_json({"reason": reason}))


def _asking(states: Iterable[Mapping[str, Any]], clip: bool) -> dict[str, Any]:
    return as_json(
        {"states": plain_value(list(states))} | ({"out_of_range": "clip"} if clip else {})
    )


def _series_path(name: str) -> str:
    """Exactly that name, as "north " is another plant than "north". A URL would resolve ".."."""
    if not name:
        raise ProblemError("give the name of a series")
    return "/v1/series/" + quote(name, safe="").replace(".", "%2E")
