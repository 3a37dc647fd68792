"""In a child: a request's bytes, checked as far as they can be without a job.

The parent imports this module to name its functions, so they import the engine themselves.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from service.documents import read_json
from service.settings import MB
from service.store.payloads import Request
from wmdp.schemas import MAX_BATCH_FAULTS, MAX_BATCH_SIZE, variant_prefix
from wmdp_engine.parsing import parse_problem
from wmdp_engine.patches import merged
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

# What its errors start with, and what gives its problem.
Member = tuple[str, Callable[[], Any]]

_VARIED = {"problem", "variants"}
_FORMS = 'send {"problems": […]}, or {"problem": …, "variants": […]}'


def read_dataset(file: Path, max_bytes: int) -> dict[str, Any]:
    from wmdp_engine.formats.tables import describe

    content = file.read_bytes()
    try:
        return describe(content, max_bytes).model_dump(mode="json")
    except ProblemError as error:
        if not content or b"\n" in content or not content.isascii():
            raise
        hint = "it has no line ends, which curl -d removes and --data-binary keeps"
        raise type(error)(f"{error.detail} ({hint})") from None


def read_job(body: bytes) -> Request:
    return _request(read_json(body))


@dataclass
class CheckedBatch:
    requests: dict[int, Request] = field(default_factory=dict)
    """By position, those with no fault of their own."""
    faults: dict[int, ProblemError] = field(default_factory=dict)
    unread: int = 0
    """How many were left unchecked, once there were faults enough to name."""

    def refusal(self) -> ProblemError:
        """A line for each fault, in order."""
        faults = [self.faults[position] for position in sorted(self.faults)]
        lines = [fault.detail for fault in faults[:MAX_BATCH_FAULTS]]
        ending = [f"and {more:,} more"] if (more := len(faults) - len(lines)) else []
        if self.unread:
            ending.append(f"the last {self.unread:,} were not checked, so there may be more faults")
        return type(faults[0])("\n".join([*lines, "; ".join(ending)] if ending else lines))


def read_batch(body: bytes, max_bytes: int) -> CheckedBatch:
    """`max_bytes` limits what a problem and its variants come to, written out."""
    document = read_json(body)
    varied = isinstance(document, dict) and not document.keys().isdisjoint(_VARIED)
    try:
        return check_members(_variants(document, max_bytes) if varied else _problems(document))
    except RecursionError:
        raise ProblemError("body: it is nested too deeply; no request needs 10 levels") from None


def check_members(members: Sequence[Member]) -> CheckedBatch:
    batch = CheckedBatch()
    for position, (prefix, problem) in enumerate(members):
        if len(batch.faults) == MAX_BATCH_FAULTS:
            batch.unread = len(members) - position
            break
        try:
            batch.requests[position] = replace(_request(problem()), prefix=prefix)
        except ProblemError as error:
            batch.faults[position] = type(error)(prefix + error.detail)
    return batch


def _problems(document: Any) -> list[Member]:
    problems = _members(document, "problems", {"problems"})
    return [(f"problems[{n}]: ", partial(problems.__getitem__, n)) for n in range(len(problems))]


def _variants(document: dict[str, Any], max_bytes: int) -> list[Member]:
    variants, problem = _members(document, "variants", _VARIED), document.get("problem")
    if not isinstance(problem, dict):
        raise ProblemError(f"problem: give the object that the variants change; {_FORMS}")
    size = _size(problem) * len(variants) + _size(variants)
    if size > max_bytes:
        raise TooLargeError(
            f"variants: {len(variants):,} copies of this problem come to {size / MB:,.1f} MB, "
            f"and a batch takes {max_bytes / MB:g} MB; upload its tables with "
            "POST /v1/datasets, or split the batch"
        )
    return [
        (variant_prefix(position, patch), partial(_varied, problem, patch))
        for position, patch in enumerate(variants)
    ]


def _varied(problem: dict[str, Any], patch: Any) -> Any:
    if not isinstance(patch, dict):
        raise ProblemError("give an object, with the fields that it changes")
    return merged(problem, patch)


def _members(document: Any, field: str, fields: set[str]) -> list[Any]:
    members = document.get(field) if isinstance(document, dict) else None
    if not isinstance(members, list) or not members:
        raise ProblemError(f"{field}: give a list of at least one; {_FORMS}")
    if unknown := document.keys() - fields:
        raise ProblemError(f"{min(unknown)!r:.100}: unknown field beside `{field}`; {_FORMS}")
    if len(members) > MAX_BATCH_SIZE:
        raise TooLargeError(
            f"{field}: a batch takes {MAX_BATCH_SIZE:,}, and this one has {len(members):,}; "
            "split it"
        )
    return members


def _size(document: Any) -> int:
    return len(json.dumps(document, separators=(",", ":")))


def _request(document: Any) -> Request:
    from wmdp_engine.formats.selection import inline_digest
    from wmdp_engine.preflight import preflight

    if isinstance(document, dict):
        document.pop("$schema", None)  # a problem file's hint for editors
    problem = parse_problem(document)
    tables = {".".join(path): data for path, data in problem.data().items()}
    for place, data in tables.items():
        if data.file is not None:
            raise ProblemError(
                f"{place}.file: the server opens no file; upload it with POST /v1/datasets and "
                "give its id as `dataset`"
            )
    preflight(problem)
    supplied = {"baseline": problem.baseline, "policy": problem.policy}
    return Request(
        document=problem.model_dump_json(exclude_unset=True).encode(),
        name=problem.name,
        series=problem.series,
        labels=problem.labels,
        datasets={id: place for place, data in tables.items() for id in data.dataset_ids},
        inline_data=[inline_digest(data.columns) for data in tables.values() if data.columns],
        certificates={
            policy.certificate: place
            for place, policy in supplied.items()
            if policy and policy.certificate is not None
        },
    )
