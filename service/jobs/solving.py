"""In a child: one job's computation. It asks its parent for data, and holds no key or database."""

import json
import time
from itertools import count, takewhile

from service.jobs.children import ask
from service.store.payloads import Solved
from wmdp_engine.parsing import parse_problem
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.errors import ProblemError

_REPORT_SECONDS = 0.05


class _ParentSources:
    def dataset(self, id: str) -> bytes:
        """Part by part, so that the parent never holds a large file."""
        return b"".join(takewhile(bool, (ask("part", id, number) for number in count())))

    def file(self, path: str) -> bytes:
        raise ProblemError("the server opens no file; upload it with POST /v1/datasets")

    def policy(self, certificate_id: str) -> Policy:
        return Policy.from_dict(json.loads(ask("policy", certificate_id)))


class _Progress:
    def __init__(self) -> None:
        self._stage, self._sent_at = "", 0.0

    def __call__(self, stage: str, fraction: float) -> None:
        now = time.monotonic()
        if stage != self._stage or now - self._sent_at > _REPORT_SECONDS:
            self._stage, self._sent_at = stage, now
            ask("progress", stage, float(fraction))


def solve(document: bytes) -> Solved:
    # The parent imports this module to name this function, and needs no solver.
    from wmdp_engine.certify import certify

    result = certify(parse_problem(json.loads(document)), _ParentSources(), _Progress())
    return Solved(result.certificate, result.plan, result.files)
