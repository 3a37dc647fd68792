"""Many problems at once."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from wmdp.client.connection import path_of
from wmdp.client.jobs import JobCalls, OnProgress, ProblemLike, naming, opened, polls
from wmdp.documents import difference, plain_patch
from wmdp.schemas import (
    UNENDED,
    Batch,
    Job,
    variant_prefix,
)
from wmdp_engine.formats.payloads import plain_problem
from wmdp_engine.formats.templates import LET, filled
from wmdp_engine.parsing import parse_problem
from wmdp_engine.patches import Patch, merged
from wmdp_engine.trusted.errors import ProblemError


class BatchCalls(JobCalls):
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
        (template, tables, origin), patches = opened(problem), list(variants)
        for position, patch in enumerate(patches):
            if not isinstance(patch, Mapping):
                raise ProblemError(f"variants[{position}]: give a dict of the fields to change")
        templated = any(LET in each for each in (template, *patches))
        with naming(origin):
            shared = {} if templated else plain_problem(template, tables.store)
        sent: list[Patch] = []
        faults: dict[int, ProblemError] = {}
        for position, patch in enumerate(patches):
            with naming(origin + variant_prefix(position, patch)):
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
            assumptions = job.certificate.assumptions if job.certificate and not job.erasure else []
            if patch := next((each.patch for each in assumptions if each.patch), None):
                problems[job.id] = merged(self.problem(job.id), patch)
        if not problems:
            return {}
        body = {"problems": list(problems.values())}
        batch = self._submit(Batch, "/v1/batches", body, f"mend:{id.strip()}")
        return dict(zip(problems, map(self.job, batch.job_ids), strict=True))

    def batch(self, id: str) -> Batch:
        return self._read(Batch, "GET", path_of("batches", id))

    def wait_batch(
        self, id: str, progress: OnProgress | None = None, timeout: float | None = None
    ) -> Batch:
        for seconds in polls(timeout, progress):
            batch = self._read(Batch, "GET", path_of("batches", id), params={"wait": seconds})
            if progress:
                ended = batch.size - sum(batch.counts.get(status, 0) for status in UNENDED)
                progress(f"{ended} of {batch.size} jobs ended", ended / batch.size)
            if batch.done:
                return batch
        raise TimeoutError(f"batch {id} has not ended after {timeout} seconds")

    def cancel_batch(self, id: str) -> Batch:
        return self._read(Batch, "POST", path_of("batches", id, "cancel"))

    def batch_results(self, id: str) -> bytes:
        """CSV, with a row for each job."""
        return self._request("GET", path_of("batches", id, "results.csv")).content
