"""The Python client of a wmdp server.

```python
from wmdp import Client

with Client("http://127.0.0.1:8000") as client:
    certificate = client.certify("inventory.json")
    client.policy(certificate.id).act({"stock": 3})
```
"""

import json
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

import httpx
import tenacity
from pydantic import BaseModel, ValidationError

from wmdp import LOCAL_SERVER
from wmdp.audit_schemas import Series
from wmdp.documents import LocalTables, difference, plain_patch
from wmdp.schemas import (
    UNENDED,
    Batch,
    CertificatePage,
    Dataset,
    Decisions,
    Job,
    JobPage,
    variant_prefix,
)
from wmdp_engine.formats.payloads import plain_problem, plain_value, table_bytes
from wmdp_engine.formats.problem_file import load_template
from wmdp_engine.formats.templates import LET, filled
from wmdp_engine.parsing import parse_problem
from wmdp_engine.patches import Patch, merged
from wmdp_engine.trusted.documents.certificate import Certificate, Decision, SampleSize
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError

POLL_SECONDS = 0.5
LONG_POLL_SECONDS = 20
# A server that has never answered is more likely a wrong address than one that is restarting.
FIRST_CONTACT_SECONDS = 2

ProblemLike = Problem | Mapping[str, Any] | str | os.PathLike[str]
OnProgress = Callable[[str, float], None]
Reply = TypeVar("Reply", bound=BaseModel)


class ServiceError(Exception):
    """The server refused, a job did not succeed or, with no `status`, nothing answered."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.detail, self.status = detail, status


class Client:
    """`server` and `api_key` default to WMDP_SERVER and WMDP_API_KEY.

    A request is repeated for up to `patience` seconds while the server is away or busy.
    Submissions carry an idempotency key, so that a repeat never makes a second job.
    """

    def __init__(
        self,
        server: str | None = None,
        api_key: str | None = None,
        patience: float = 60,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        server = server or os.environ.get("WMDP_SERVER") or LOCAL_SERVER
        self.server = (server if "://" in server else f"http://{server}").rstrip("/")
        key = (api_key or os.environ.get("WMDP_API_KEY") or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ProblemError("the API key holds a character that no key has; copy it again")
        try:
            self._http = httpx.Client(
                base_url=self.server,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=httpx.Timeout(300, connect=10),
                transport=transport,
            )
        except httpx.InvalidURL as error:
            raise ProblemError(f"{server!r} is no URL ({error}); write {LOCAL_SERVER}") from None
        self._patience = patience
        self._answered = False
        self._uploaded: dict[str, str | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def certify(
        self,
        problem: ProblemLike,
        progress: OnProgress | None = None,
        timeout: float | None = None,
    ) -> Certificate:
        """Upload the problem's tables, submit it, and wait for its certificate."""
        job = self.run(problem, progress, timeout)
        if job.certificate is None:
            raise ProblemError("the problem's `task` is 'plan'; call `plan`")
        return job.certificate

    def plan(self, problem: ProblemLike, timeout: float | None = None) -> SampleSize:
        """How much data the problem's `target_loss` needs, before there is any."""
        job = self.run(self._prepared(problem, task="plan"), timeout=timeout)
        assert job.plan is not None
        return job.plan

    def run(
        self,
        problem: ProblemLike,
        progress: OnProgress | None = None,
        timeout: float | None = None,
    ) -> Job:
        """Submit and wait. A job that fails or is cancelled raises."""
        return self.succeeded(self.wait(self.submit(problem).id, progress, timeout))

    def succeeded(self, job: Job) -> Job:
        if job.status == "succeeded":
            return job
        if job.error is None:
            raise ServiceError(f"job {job.id} is {job.status}")
        detail = job.error.detail
        for id, path in self._uploaded.items():
            detail = detail.replace(f"(data set {id[:12]})", f"({path})") if path else detail
        raise ServiceError(detail, job.error.status)

    def upload(self, table: Any) -> Dataset:
        """A path, a file's bytes, a data frame, or a dict of arrays."""
        return self._read(Dataset, "POST", "/v1/datasets", content=table_bytes(table))

    def submit(self, problem: ProblemLike, idempotency_key: str | None = None) -> Job:
        return self._submit(Job, "/v1/jobs", self._prepared(problem), idempotency_key)

    def job(self, id: str) -> Job:
        return self._read(Job, "GET", _path("jobs", id))

    def problem(self, id: str) -> dict[str, Any]:
        """What a job was asked, in a form that can be submitted again."""
        return dict(self._request("GET", _path("jobs", id, "problem")).json())

    def jobs(self, **filters: Any) -> Iterator[Job]:
        """Newest first, with the filters of `GET /v1/jobs`."""
        for page in self._pages(JobPage, "/v1/jobs", filters):
            yield from page.items

    def wait(
        self, id: str, progress: OnProgress | None = None, timeout: float | None = None
    ) -> Job:
        """The job once it has ended. After `timeout` seconds it raises, and the job goes on."""
        for seconds in _polls(timeout, progress):
            job = self._read(Job, "GET", _path("jobs", id), params={"wait": seconds})
            if progress:
                progress(job.progress.stage, job.progress.fraction)
            if job.status not in UNENDED:
                return job
        raise TimeoutError(f"job {id} has not ended after {timeout} seconds")

    def cancel(self, id: str) -> Job:
        return self._read(Job, "POST", _path("jobs", id, "cancel"))

    def submit_batch(
        self,
        problems: Iterable[ProblemLike],
        idempotency_key: str | None = None,
        changes: Mapping[str, Any] | None = None,
    ) -> Batch:
        """`changes` are fields to set in every problem, such as its `confidence`."""
        body = {"problems": [self._prepared(problem, **(changes or {})) for problem in problems]}
        return self._submit(Batch, "/v1/batches", body, idempotency_key)

    def submit_variants(
        self,
        problem: ProblemLike,
        variants: Iterable[Mapping[str, Any]],
        idempotency_key: str | None = None,
        unfit: Callable[[int, ProblemError], None] | None = None,
    ) -> Batch:
        """A job for each merge patch of the problem. A patch may name tables, and change `let`.

        With `unfit`, a variant whose `let` cannot be filled in is told to it, and left out.
        """
        (template, tables, origin), patches = _opened(problem), list(variants)
        for position, patch in enumerate(patches):
            if not isinstance(patch, Mapping):
                raise ProblemError(f"variants[{position}]: give a dict of the fields to change")
        templated = any(LET in each for each in (template, *patches))
        with _naming(origin):
            shared = {} if templated else plain_problem(template, tables.store)
        sent: list[Patch] = []
        faults: dict[int, ProblemError] = {}
        for position, patch in enumerate(patches):
            with _naming(origin + variant_prefix(position, patch)):
                if templated:
                    try:
                        own = filled(merged(template, patch), tables.folder)
                    except ProblemError as error:
                        if unfit is None:
                            raise
                        faults[position] = error
                        continue
                    own = plain_problem(own, tables.store)
                    shared = shared or own
                sent.append(
                    difference(shared, own) if templated else plain_patch(patch, tables.store)
                )
                if len(sent) == 1:  # the server checks the others, once it knows that they fit
                    parse_problem(merged(shared, sent[0]))
        for position, fault in faults.items():
            if not sent:
                raise type(fault)(origin + fault.detail)
            assert unfit is not None
            unfit(position, fault)
        self._upload_new(tables)
        body = {"problem": shared, "variants": sent}
        return self._submit(Batch, "/v1/batches", body, idempotency_key)

    def mend_batch(self, id: str) -> dict[str, Job]:
        """Certify again, in a further batch, each doubted problem whose doubt has a patch.

        Gives the id of each such job → the job that takes its place. A second call gives the same.
        """
        problems = {}
        for job in reversed(list(self.jobs(batch=self.wait_batch(id).id, limit=500))):
            assumptions = job.certificate.assumptions if job.certificate else []
            if patch := next((each.patch for each in assumptions if each.patch), None):
                problems[job.id] = merged(self.problem(job.id), patch)
        if not problems:
            return {}
        body = {"problems": list(problems.values())}
        batch = self._submit(Batch, "/v1/batches", body, f"mend:{id.strip()}")
        return dict(zip(problems, map(self.job, batch.job_ids), strict=True))

    def batch(self, id: str) -> Batch:
        return self._read(Batch, "GET", _path("batches", id))

    def wait_batch(
        self, id: str, progress: OnProgress | None = None, timeout: float | None = None
    ) -> Batch:
        for seconds in _polls(timeout, progress):
            batch = self._read(Batch, "GET", _path("batches", id), params={"wait": seconds})
            if progress:
                ended = batch.size - sum(batch.counts.get(status, 0) for status in UNENDED)
                progress(f"{ended} of {batch.size} jobs ended", ended / batch.size)
            if batch.done:
                return batch
        raise TimeoutError(f"batch {id} has not ended after {timeout} seconds")

    def cancel_batch(self, id: str) -> Batch:
        return self._read(Batch, "POST", _path("batches", id, "cancel"))

    def batch_results(self, id: str) -> bytes:
        """CSV, with a row for each job."""
        return self._request("GET", _path("batches", id, "results.csv")).content

    def certificate(self, id: str) -> Certificate:
        return self._read(Certificate, "GET", _path("certificates", id))

    def certificates(self, **filters: Any) -> Iterator[Certificate]:
        """Newest first, with the filters of `GET /v1/certificates`."""
        for page in self._pages(CertificatePage, "/v1/certificates", filters):
            yield from page.items

    def actions(
        self, id: str, states: Iterable[Mapping[str, Any]], clip: bool = False
    ) -> list[Decision]:
        body = {"states": plain_value(list(states))} | ({"out_of_range": "clip"} if clip else {})
        path = _path("certificates", id, "actions")
        return self._read(Decisions, "POST", path, **_json(body)).decisions

    def policy(self, id: str) -> Policy:
        return Policy.from_dict(self._request("GET", _path("certificates", id, "policy")).json())

    def download(self, id: str, part: Literal["report", "bundle"]) -> bytes:
        """The certificate's HTML report, or the zip that `wmdp verify` checks."""
        return self._request("GET", _path("certificates", id, part)).content

    def activate(self, id: str) -> None:
        """Put the certificate in force for its series."""
        self._request("POST", _path("certificates", id, "activate"), repeatable=False)

    def in_force(self, series: str, at: str | None = None) -> Certificate | None:
        """The series' certificate now, or at a time such as "2026-03-01T12:00:00Z"."""
        params = {"at": at} if at else {}
        return self._read(Series, "GET", _path("series", series), params=params).certificate

    def revoke(self, id: str, reason: str) -> None:
        path = _path("certificates", id, "revoke")
        self._request("POST", path, repeatable=False, **_json({"reason": reason}))

    def get(self, path: str, **params: Any) -> bytes:
        """Any other route's reply, such as that of `/v1/log/checkpoint`."""
        return self._request("GET", path, params=params).content

    def _prepared(self, problem: ProblemLike, **fields: Any) -> dict[str, Any]:
        """Valid JSON, whose tables are on the server."""
        template, tables, origin = _opened(problem)
        with _naming(origin):
            document = plain_problem(filled(template, tables.folder), tables.store) | fields
            parse_problem(document)
        self._upload_new(tables)
        return document

    def _upload_new(self, tables: LocalTables) -> None:
        for id in tables.contents.keys() - self._uploaded.keys():
            try:
                self.upload(tables.contents[id])
            except ServiceError as error:
                path = tables.paths[id]
                where = f"{path}: " if path and error.status in (413, 422) else ""
                raise ServiceError(where + error.detail, error.status) from None
        self._uploaded |= tables.paths

    def _submit(self, reply: type[Reply], path: str, body: Any, key: str | None) -> Reply:
        request = _json(body)
        request["headers"]["Idempotency-Key"] = quote(key or uuid.uuid4().hex, safe=":/")
        return self._read(reply, "POST", path, **request)

    def _pages(self, reply: type[Reply], path: str, filters: Mapping[str, Any]) -> Iterator[Reply]:
        params = {name: value for name, value in filters.items() if value is not None}
        while True:
            page = self._read(reply, "GET", path, params=params)
            yield page
            if not (cursor := dict(page)["next_cursor"]):
                return
            params["cursor"] = cursor

    def _read(self, reply: type[Reply], method: str, path: str, **request: Any) -> Reply:
        response = self._request(method, path, **request)
        try:
            return reply.model_validate_json(response.content)
        except ValidationError:
            raise ServiceError(
                f"{self.server} did not answer as this version of wmdp does; check the address"
            ) from None

    def _request(
        self, method: str, path: str, repeatable: bool = True, **request: Any
    ) -> httpx.Response:
        """What is not `repeatable` is sent again only if it cannot have been carried out."""
        lost = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)
        busy = (429, 502, 503, 504) if repeatable else (429,)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(lost if repeatable else httpx.ConnectError)
            | tenacity.retry_if_result(lambda response: response.status_code in busy),
            wait=_pause,
            stop=self._out_of_patience,
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        try:
            response = retrying(self._http.request, method, path, **request)
        except httpx.HTTPError as error:
            raise ServiceError(
                f"no answer from {self.server} ({error}); check the address, or start a server "
                "with `wmdp serve`"
            ) from None
        self._answered = True
        if not response.is_success:
            raise ServiceError(self._detail(response), response.status_code)
        return response

    def _out_of_patience(self, state: tenacity.RetryCallState) -> bool:
        refused = state.outcome and isinstance(state.outcome.exception(), httpx.ConnectError)
        seconds = self._patience
        if refused and not self._answered:
            seconds = min(seconds, FIRST_CONTACT_SECONDS)
        return tenacity.stop_before_delay(seconds)(state)

    def _detail(self, response: httpx.Response) -> str:
        try:
            detail = str(response.json()["detail"])
        except (ValueError, KeyError, TypeError):
            detail = f"{self.server} answered {response.status_code} {response.reason_phrase}"
        return f"{detail} (set WMDP_API_KEY)" if response.status_code == 401 else detail


def _opened(problem: ProblemLike) -> tuple[dict[str, Any], LocalTables, str]:
    """The problem as it is written, the tables beside it, and what its errors start with."""
    if isinstance(problem, str | os.PathLike):
        return load_template(problem), LocalTables(Path(problem).parent), f"{problem}: "
    written = problem.model_dump(exclude_unset=True) if isinstance(problem, Problem) else problem
    return dict(written), LocalTables(Path()), ""


@contextmanager
def _naming(origin: str) -> Iterator[None]:
    try:
        yield
    except ProblemError as error:
        raise type(error)(origin + error.detail) from None


def _pause(state: tenacity.RetryCallState) -> float:
    """What the server asks for, and a random share of a time that doubles."""
    asked = ""
    if state.outcome and not state.outcome.failed:
        asked = state.outcome.result().headers.get("Retry-After", "")
    backoff = tenacity.wait_random_exponential(multiplier=0.1, max=5)(state)
    return backoff + (int(asked) if asked.isdecimal() else 0)


def _polls(timeout: float | None, progress: OnProgress | None) -> Iterator[float]:
    """How long the server may hold each request, until the time is up."""
    longest = POLL_SECONDS if progress else LONG_POLL_SECONDS
    end = time.monotonic() + (float("inf") if timeout is None else timeout)
    while (left := end - time.monotonic()) > longest:
        yield longest
    yield round(max(0, left), 3)


def _path(resource: str, id: str, *more: str) -> str:
    if not (id := id.strip()).strip("."):
        raise ProblemError(f"give the id of one of the {resource}")
    return "/".join(["/v1", resource, quote(id, safe=""), *more])


def _json(body: Any) -> dict[str, Any]:
    return {"content": json.dumps(body), "headers": {"Content-Type": "application/json"}}
