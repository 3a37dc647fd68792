"""Auditing a whole server: its log against the keys, and all that it shows against the log.

The server may be at work. What the log held at the start must be shown; what is shown must be in
the log by the time that it is read again.
"""

import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar
from urllib.parse import quote

from wmdp.audit.envelopes import peek, respelled, unseal
from wmdp.audit.keys import PublicKey
from wmdp.audit.records import (
    AuditError,
    Checkpoint,
    Outcome,
    Statement,
    decode,
    digest,
    listing_digest,
)
from wmdp.audit.removals import removals
from wmdp.audit.replay import Replay
from wmdp.audit.verification import Checklist, require_as_signed, verify_bundle
from wmdp.audit_schemas import MAX_ENTRIES, Digests, EntryPage, Filing, Series, SigningKeys
from wmdp.schemas import UNENDED, Batch, CertificatePage, Job, JobPage, Tries
from wmdp_engine.trusted.documents.certificate import Answer, Certificate

_Reply = TypeVar("_Reply")
# A filter and its value → the ids that it must list.
_Index = defaultdict[tuple[str, str], set[str]]

_MOST_FAULTS = 20
_PAGE = 500


class Fetch(Protocol):
    def __call__(self, path: str, **params: Any) -> bytes:
        """The body of a GET. An AuditError if the server has lost or cannot read the thing."""


class Inspection:
    def __init__(
        self,
        fetch: Fetch,
        keys: Sequence[PublicKey],
        recompute: bool,
        max_bytes: int,
        progress: Callable[[str, float], None],
    ) -> None:
        self.fetch, self.progress = fetch, progress
        self.recompute, self.max_bytes = recompute, max_bytes
        self.found = Checklist()
        self.checkpoint = b""
        """The newest that was checked, as the server gave it."""
        self._log = Replay(keys)
        self._faults: list[str] = []
        # What the log held at the start.
        self._settled: dict[str, tuple[Outcome, str]] = {}
        self._revoked: set[str] = set()
        self._erased: set[str] = set()
        self._datasets_due: dict[str, bool] = {}
        self._deletions = 0
        # What the searches must find, gathered from the jobs and certificates that were checked.
        self._job_index: _Index = defaultdict(set)
        self._certificate_index: _Index = defaultdict(set)
        self._order: list[str] = []

    def run(self, saved: bytes | None = None) -> Checklist:
        """`saved` is the envelope of an earlier checkpoint."""
        self._check("log", self._replay)
        if not self.found.valid:
            return self.found
        self._settled.update(self._log.outcomes)
        self._revoked.update(self._log.revocations)
        self._erased.update(self._log.erasures)
        self._datasets_due.update(self._log.datasets)
        self._deletions = len(self._log.deletions)
        if saved is not None:
            self._check("checkpoint", lambda: self._extends(saved))
        self._check("keys", self._keys)
        self._check("jobs", self._jobs)
        self._check("certificates", self._certificates)
        self._check("data sets", self._datasets)
        self._check("series", self._series)
        if self.found.valid:  # or else what they should find is not known
            self._check("searches", self._searches)
        for name, detail in removals(self._log):
            self.found.add(name, detail)
        return self.found

    def _check(self, name: str, step: Callable[[], str]) -> None:
        self._faults.clear()
        self.progress(name, 0.0)
        with self._noting(""):
            detail = step()
        for fault in self._faults[:_MOST_FAULTS]:
            self.found.add(name, fault, passed=False)
        if (more := len(self._faults) - _MOST_FAULTS) > 0:
            self.found.add(name, f"and {more:,} more faults", passed=False)
        if not self._faults:
            self.found.add(name, detail)

    @contextmanager
    def _noting(self, subject: str) -> Iterator[None]:
        """A fault in one thing does not stop the audit of the others."""
        try:
            yield
        except AuditError as error:
            self._faults.append(f"{subject}: {error}" if subject else str(error))

    def _read(self, shape: type[_Reply], path: str, **params: Any) -> _Reply:
        return decode(shape, self.fetch(path, **params), f"the reply of {path}")

    def _listed(self, shape: type[Answer], **filters: str) -> Iterator[Any]:
        path, cursors = "/v1/jobs" if shape is JobPage else "/v1/certificates", set()
        while True:
            page: Any = self._read(shape, path, limit=_PAGE, **filters)
            yield from page.items
            if page.next_cursor is None:
                return
            if page.next_cursor in cursors:
                raise AuditError(f"the pages of {path} go round in a circle")
            cursors.add(page.next_cursor)
            filters["cursor"] = page.next_cursor

    def _replay(self) -> str:
        log = self._log
        head = self._read(EntryPage, "/v1/log/entries", limit=1)
        shown = self.fetch("/v1/log/checkpoint")
        signed = respelled(shown)
        size = peek(Checkpoint, signed)[0].size
        while log.size < size:
            limit = min(MAX_ENTRIES, size - log.size)
            page = self._read(EntryPage, "/v1/log/entries", start=log.size, limit=limit)
            if not page.items:
                raise AuditError(f"entry {log.size} is missing")
            if page.size < size:
                raise AuditError(f"the log's head counts {page.size:,} of its {size:,} entries")
            for stored in page.items:
                log.append(stored)
            self.progress("log", log.size / size)
        log.confirm(signed)
        if not log.once_was(head.size, head.root, head.time):
            raise AuditError(f"the log's head, of size {head.size:,}, does not fit its entries")
        self.checkpoint = shown
        return f"{size:,} entries up to {log.time} are signed, with the root {log.root(size)}"

    def _is_logged(self, holds: Callable[[], bool]) -> bool:
        """The log may have grown since it was read."""
        if not holds():
            self._replay()
        return holds()

    def _unless_removed(self, path: str, removed: Callable[[], bool]) -> bytes | None:
        """Only a signed entry excuses what is missing, and it may be newer than the audit."""
        try:
            return self.fetch(path)
        except AuditError:
            if self._is_logged(removed):
                return None
            raise

    def _unless_erased(self, path: str, job_id: str) -> bytes | None:
        if job_id in self._erased:
            return None
        return self._unless_removed(path, lambda: job_id in self._log.erasures)

    def _require_logged_erasure(self, shown: Job | Certificate, job_id: str) -> None:
        if (shown.erasure or job_id in self._erased) and not self._is_logged(
            lambda: shown.erasure == self._log.erasure(job_id)
        ):
            raise AuditError("its `erasure` is not the logged one")

    def _extends(self, saved: bytes) -> str:
        earlier = self._log.require_prefix(saved)
        return f"the log begins with the {earlier.size:,} entries that it had at {earlier.time}"

    def _keys(self) -> str:
        before, listed = len(self._log.keys), self._read(SigningKeys, "/v1/keys").keys
        shown = [(key.id, key.public_key_pem) for key in reversed(listed)]
        if not (
            len(shown) >= before
            and self._is_logged(
                lambda: shown == [(k.id, k.pem) for k in self._log.keys][: len(shown)]
            )
            and [key.id for key in listed if key.active] == [listed[0].id]
        ):
            raise AuditError("the server's keys, or its active one, are not the log's")
        return f"the server lists the log's {_counted(len(shown), 'signing key')}"

    def _jobs(self) -> str:
        times = []
        for job in self._listed(JobPage):
            if job.id in self._settled:
                self._order.append(job.id)
                times.append(job.submitted_at)
                self.progress("jobs", len(times) / len(self._settled))
            if job.status not in UNENDED or job.id in self._settled:
                with self._noting(f"job {job.id}"):
                    self._job(job)
        self._order.reverse()
        self._faults += [f"job {id} is gone" for id in self._settled.keys() - self._order]
        if times != sorted(times, reverse=True):
            raise AuditError("the jobs are not listed in the order of their submission")
        requests = "the requests that are not erased" if self._log.erasures else "requests"
        return f"all {_counted(len(times), 'job')} that ended are shown, with {requests}, as logged"

    def _job(self, job: Job) -> None:
        if not self._is_logged(lambda: job.id in self._log.outcomes):
            raise AuditError("it has ended, but is not in the log")
        if job.id not in self._settled:
            return
        outcome, time = self._settled[job.id]
        asked = self._asked(job, outcome)
        self._require_logged_erasure(job, job.id)
        logged = {
            **outcome.model_dump(include={"status", "submitted_at", "submitted_by", "batch_id"}),
            "ended_at": time,
            "name": asked.get("name"),
            "series": asked.get("series"),
            "labels": asked.get("labels", {}),
        }
        filters = {"status": outcome.status, "batch": outcome.batch_id}
        _index(self._job_index, job.id, logged, _data(outcome), filters)
        for name, shown, value in (
            *((name, getattr(job, name), value) for name, value in logged.items()),
            ("certificate", job.certificate and job.certificate.id, outcome.certificate_id),
            ("error", job.error and job.error.detail, outcome.error),
            ("plan", _plan(job, outcome), outcome.plan),
            # An older server does not show it.
            (
                "request_digest",
                job.request_digest or outcome.request_digest,
                outcome.request_digest,
            ),
        ):
            if shown != value:
                raise AuditError(f"its `{name}` is {shown!r:.80}, but was {value!r:.80}")

    def _asked(self, job: Job, outcome: Outcome) -> dict[str, Any]:
        """Its request or, once that is erased, the fields of it that the erasure vouches for."""
        request = self._unless_erased(_path("jobs", job.id, "problem"), job.id)
        if request is None:
            erased, _ = self._log.erasures[job.id]
            if listing_digest(job.name, job.series, job.labels) != erased.listing_digest:
                raise AuditError("its name, series or labels have changed since its erasure")
            return job.model_dump(include={"name", "series", "labels"})
        if digest(request) != outcome.request_digest:
            raise AuditError("its request is not the logged one")
        return dict(json.loads(request))

    def _certificates(self) -> str:
        due = {o.certificate_id: o for o, _ in self._settled.values() if o.certificate_id}
        count = len(due)
        for certificate in self._listed(CertificatePage):
            with self._noting(f"certificate {certificate.id}"):
                self._certificate(certificate, due.pop(certificate.id, None))
            self.progress("certificates", 1 - len(due) / max(count, 1))
        self._faults += [f"certificate {id} is gone" for id in due]
        bounds = "every bound holds" if self.recompute else "their bounds were not recomputed"
        erased = sum(bool(event.certificate_id) for event, _ in self._log.erasures.values())
        if erased and self.recompute:
            bounds = "every bound holds whose data are not erased"
        return (
            f"all {_counted(count, 'certificate')} ({len(self._revoked):,} revoked"
            f"{f', {erased:,} erased' if erased else ''}) are as signed and logged, and {bounds}"
        )

    def _certificate(self, served: Certificate, outcome: Outcome | None) -> None:
        id, log = served.id, self._log
        if not self._is_logged(lambda: id in log.issued):
            raise AuditError("it is not in the log")
        if outcome is None:
            return
        bundle = self._unless_erased(_path("certificates", id, "bundle"), outcome.job_id)
        self._is_logged(lambda: served.revocation in (None, log.revocations.get(id)))
        signed = self._remains(id, outcome) if bundle is None else self._verified(bundle, outcome)
        self._require_logged_erasure(served, outcome.job_id)
        datasets = [use["dataset"] for use in signed["data"]]
        advice = signed.get("recommendation") or {}
        filters = {"verdict": signed["verdict"], "recommendation": advice.get("action")}
        _index(self._certificate_index, id, signed, datasets, filters)
        require_as_signed(served, signed)
        for name, value in self._read(Filing, _path("certificates", id, "filing")):
            if value != signed[name]:
                raise AuditError(f"it is filed under another `{name}` than the signed one")
        if (served.revocation or id in self._revoked) and (
            served.revocation != log.revocations.get(id)
        ):
            raise AuditError("its `revocation` is not the logged one")

    def _verified(self, bundle: bytes, outcome: Outcome) -> dict[str, Any]:
        """The certificate as it was signed."""
        found = verify_bundle(io.BytesIO(bundle), self._log.keys, self.max_bytes, self.recompute)
        for check in found.checks:
            if not check.passed and not (check.name == "revocation" and found.revoked):
                raise AuditError(f"{check.name}: {check.detail}")
        assert found.certificate is not None
        if found.envelope_digest != outcome.envelope_digest:
            raise AuditError("its bundle is not that of the logged certificate")
        return found.certificate

    def _remains(self, id: str, outcome: Outcome) -> dict[str, Any]:
        """The same for an erased one, which has no bundle."""
        shown = self._read(Digests, _path("certificates", id, "digests"))
        if digest(envelope := shown.envelope.encode()) != outcome.envelope_digest:
            raise AuditError("its envelope is not that of the logged certificate")
        statement, _ = unseal(Statement, envelope, self._log.keys)
        if shown.files != statement.files:
            raise AuditError("the digests of its files are not the signed ones")
        return statement.certificate

    def _datasets(self) -> str:
        ids, deleted = sorted(self._datasets_due), 0
        for done, id in enumerate(ids):
            self.progress("data sets", done / len(ids))
            with self._noting(f"data set {id}"):
                path = _path("datasets", id, "content")
                if (file := self._unless_removed(path, partial(self._is_deleted, id))) is None:
                    deleted += 1
                elif hashlib.sha256(file).hexdigest() != id:
                    raise AuditError("its file has changed")
        named = f"the files of all {_counted(len(ids), 'data set')} that jobs named are unchanged"
        return named + (f", but for {deleted:,} whose deletion is logged" if deleted else "")

    def _is_deleted(self, id: str) -> bool:
        """A deletion does not cover the same file once it is uploaded and named again."""
        since = self._log.deletions[self._deletions :]
        return not self._datasets_due[id] or any(event.dataset == id for event, _ in since)

    def _series(self) -> str:
        log = self._log
        changes = {(activation.series, time) for activation, time in log.activations} | {
            (activation.series, revoked.revoked_at)
            for activation, _ in log.activations
            if (revoked := log.revocations.get(activation.certificate_id))
        }
        for name, time in sorted(changes):
            with self._noting(f"series {name!r}"):
                shown = self._read(Series, _path("series", name), at=time).certificate
                if (shown and shown.id) != log.in_force(name, time):
                    raise AuditError(f"the server has another certificate in force at {time}")
        return f"what was in force is as logged, at each of {_counted(len(changes), 'change')}"

    def _searches(self) -> str:
        """An edited index would hide a job or a certificate from whoever looks for it."""
        issued = {o.certificate_id for o, _ in self._settled.values()}
        searches = [
            *((JobPage, self._settled.keys(), *each) for each in self._job_index.items()),
            *((CertificatePage, issued, *each) for each in self._certificate_index.items()),
        ]
        index = self._certificate_index
        advised = {id for key in index if key[0] == "recommendation" for id in index[key]}
        for done, (shape, among, (name, value), expected) in enumerate(searches):
            self.progress("searches", done / len(searches))
            with self._noting(f"the search for {name}={value}"):
                shown = {item.id for item in self._listed(shape, **{name: value})}
                wrong = (shown & among) ^ expected
                if name == "recommendation":
                    # Format 1 signs none, and a revocation withdraws it.
                    wrong &= advised
                    wrong = {id for id in wrong if not self._is_revoked(id)}
                if wrong:
                    raise AuditError(f"it wrongly lists or leaves out {min(wrong)}")
                if name == "batch":
                    self._batch(value, expected)
        self._tries()
        return f"{_counted(len(searches), 'filter')}, the batches and the earlier tries fit the log"

    def _is_revoked(self, id: str) -> bool:
        return self._is_logged(lambda: id in self._log.revocations)

    def _batch(self, id: str, members: set[str]) -> None:
        batch = self._read(Batch, _path("batches", id))
        if batch.submitted_by != self._settled[min(members)][0].submitted_by:
            raise AuditError("the batch's submitter is not that of its jobs")

    def _tries(self) -> None:
        """Jobs that have not ended count too, so the server may know of more tries than the log."""
        users: defaultdict[str, set[str]] = defaultdict(set)
        for job in self._order:
            outcome, _ = self._settled[job]
            earlier = len(set().union(*(users[id] for id in _data(outcome))))
            if outcome.certificate_id and earlier:
                with self._noting(f"certificate {outcome.certificate_id}"):
                    path = _path("certificates", outcome.certificate_id, "tries")
                    if (shown := self._read(Tries, path).earlier) < earlier:
                        raise AuditError(f"it shows {shown:,} of its {earlier:,} earlier tries")
            for id in _data(outcome):
                users[id].add(job)


def _index(
    index: _Index,
    id: str,
    fields: Mapping[str, Any],
    datasets: Sequence[str],
    others: Mapping[str, str | None],
) -> None:
    for name, value in (
        *((name, fields[name]) for name in ("series", "submitted_by")),
        *(("label", f"{name}={value}") for name, value in fields["labels"].items()),
        *(("dataset", dataset) for dataset in datasets),
        *others.items(),
    ):
        if value is not None:
            index[name, value].add(id)


def _data(outcome: Outcome) -> list[str]:
    return outcome.datasets + outcome.inline_data


def _plan(job: Job, outcome: Outcome) -> dict[str, Any] | None:
    """Without the fields that later releases have added."""
    return job.plan.model_dump(mode="json", include=set(outcome.plan or ())) if job.plan else None


def _path(resource: str, id: str, *more: str) -> str:
    # Dots too, or a client would take a series named ".." for a step up.
    return "/".join(["/v1", resource, quote(id, safe="").replace(".", "%2E"), *more])


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
