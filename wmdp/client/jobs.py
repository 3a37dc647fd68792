"""Submitting problems with their tables, and waiting for the jobs."""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from wmdp.client.connection import Connection, Reply, ServiceError, as_json, path_of
from wmdp.documents import LocalTables
from wmdp.schemas import (
    UNENDED,
    Dataset,
    Job,
    JobPage,
)
from wmdp_engine.formats.payloads import plain_problem, table_bytes
from wmdp_engine.formats.problem_file import load_template
from wmdp_engine.formats.templates import filled
from wmdp_engine.parsing import parse_problem
from wmdp_engine.trusted.documents.certificate import Certificate, SampleSize
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError

POLL_SECONDS = 0.5
LONG_POLL_SECONDS = 20

ProblemLike = Problem | Mapping[str, Any] | str | os.PathLike[str]
OnProgress = Callable[[str, float], None]


class JobCalls(Connection):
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
        return self._read(Job, "GET", path_of("jobs", id))

    def problem(self, id: str) -> dict[str, Any]:
        """What a job was asked, in a form that can be submitted again."""
        return dict(self._request("GET", path_of("jobs", id, "problem")).json())

    def jobs(self, **filters: Any) -> Iterator[Job]:
        """Newest first, with the filters of `GET /v1/jobs`."""
        for page in self._pages(JobPage, "/v1/jobs", filters):
            yield from page.items

    def wait(
        self, id: str, progress: OnProgress | None = None, timeout: float | None = None
    ) -> Job:
        """The job once it has ended. After `timeout` seconds it raises, and the job goes on."""
        for seconds in polls(timeout, progress):
            job = self._read(Job, "GET", path_of("jobs", id), params={"wait": seconds})
            if progress:
                progress(job.progress.stage, job.progress.fraction)
            if job.status not in UNENDED:
                return job
        raise TimeoutError(f"job {id} has not ended after {timeout} seconds")

    def cancel(self, id: str) -> Job:
        return self._read(Job, "POST", path_of("jobs", id, "cancel"))

    def _prepared(self, problem: ProblemLike, **fields: Any) -> dict[str, Any]:
        """Valid JSON, whose tables are on the server."""
        template, tables, origin = opened(problem)
        with naming(origin):
            document = plain_problem(filled(template, tables.folder), tables.store) | fields
            parse_problem(document)
        self._upload_new(tables)
        return document

    def _upload_new(self, tables: LocalTables) -> None:
        for id in tables.contents:
            if id in self._uploaded and self._is_stored(id):
                continue
            try:
                self.upload(tables.contents[id])
            except ServiceError as error:
                path = tables.paths[id]
                where = f"{path}: " if path and error.status in (413, 422) else ""
                raise ServiceError(where + error.detail, error.status) from None
        self._uploaded |= tables.paths

    def _is_stored(self, id: str) -> bool:
        """An admin may have deleted it since it was uploaded."""
        try:
            self._request("GET", path_of("datasets", id))
        except ServiceError as error:
            if error.status != 404:
                raise
            return False
        return True

    def _submit(self, reply: type[Reply], path: str, body: Any, key: str | None) -> Reply:
        request = as_json(body)
        request["headers"]["Idempotency-Key"] = quote(key or uuid.uuid4().hex, safe=":/")
        return self._read(reply, "POST", path, **request)


def opened(problem: ProblemLike) -> tuple[dict[str, Any], LocalTables, str]:
    """The problem as it is written, the tables beside it, and what its errors start with."""
    if isinstance(problem, str | os.PathLike):
        return load_template(problem), LocalTables(Path(problem).parent), f"{problem}: "
    written = problem.model_dump(exclude_unset=True) if isinstance(problem, Problem) else problem
    return dict(written), LocalTables(Path()), ""


@contextmanager
def naming(origin: str) -> Iterator[None]:
    try:
        yield
    except ProblemError as error:
        raise type(error)(origin + error.detail) from None


def polls(timeout: float | None, progress: OnProgress | None) -> Iterator[float]:
    """How long the server may hold each request, until the time is up."""
    longest = POLL_SECONDS if progress else LONG_POLL_SECONDS
    end = time.monotonic() + (float("inf") if timeout is None else timeout)
    while (left := end - time.monotonic()) > longest:
        yield longest
    yield round(max(0, left), 3)
