"""In a child: a request's bytes, checked as far as they can be without a job.

The parent imports this module to name its functions, so they import the engine themselves.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from service.documents import NESTED, Body, read_json
from service.settings import MB
from service.store.payloads import Request
from wmdp.schemas import MAX_BATCH_FAULTS, MAX_BATCH_SIZE, variant_prefix
from wmdp_engine.parsing import check_beginning, parse_problem
from wmdp_engine.patches import merged
from wmdp_engine.screening import count_values
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError, TooLargeError

# What its errors start with, and what gives its problem.
Member = tuple[str, Callable[[], Any]]

_VARIED = {"problem", "variants"}
_MANY_VALUES = 50_000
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


def read_job(body: Body) -> Request:
    return check_problem(read_json(body.unpacked(_check_problem_beginning)))


def _check_problem_beginning(beginning: Any) -> None:
    check_beginning(Problem, _without_hint(beginning))


def are_same_problems(first: Sequence[bytes], second: Sequence[bytes]) -> bool:
    """Whether these stored documents differ in no more than the order of their objects' keys."""

    def sorted_text(document: bytes) -> str:  # as text, since in Python true equals 1
        return json.dumps(json.loads(document), sort_keys=True)

    pairs = zip(first, second, strict=True)
    return all(one == other or sorted_text(one) == sorted_text(other) for one, other in pairs)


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


def read_batch(body: Body) -> CheckedBatch:
    """The body's limit also holds for what a problem and its variants come to, written out."""
    try:
        document = read_json(body.unpacked(_check_batch_beginning))
        if _is_varied(document):
            return check_members(_variants(document, body.limit))
        return check_members(_problems(document))
    except RecursionError:
        raise ProblemError(NESTED) from None


def _is_varied(document: Any) -> bool:
    return isinstance(document, dict) and not document.keys().isdisjoint(_VARIED)


def _check_batch_beginning(beginning: Any) -> None:
    """Small faults wait for the whole body, so that one refusal can name them all."""
    if _is_varied(beginning):
        # Either may be still to come.
        so_far = {"problem": {}, "variants": [{}]} | beginning
        _require_room(so_far["variants"], "variants")
        members = _varying(so_far)
        if "variants" not in beginning:
            members = [("problem: ", members[0][1])]
        else:  # to check what they share in each of them would take as long as the whole batch
            members[1:] = _varying(so_far | {"problem": {}})[1:]
    else:
        _require_room(isinstance(beginning, dict) and beginning.get("problems"), "problems")
        members = _problems(beginning)
    batch, faulty_values = CheckedBatch(), 0
    for position, (prefix, problem) in enumerate(members):
        document = None
        try:
            _check_problem_beginning(document := problem())
        except ProblemError as error:
            batch.faults[position] = ProblemError(prefix + error.detail)
            faulty_values += count_values(document, _MANY_VALUES)
        if faulty_values >= _MANY_VALUES:
            raise ProblemError(f"{batch.refusal().detail}\nthe rest of the body was not read")


def _require_room(members: Any, field: str) -> None:
    if isinstance(members, list) and len(members) > MAX_BATCH_SIZE:
        raise TooLargeError(
            f"{field}: a batch takes {MAX_BATCH_SIZE:,}, and this one has more; split it"
        )


def check_members(members: Sequence[Member]) -> CheckedBatch:
    batch = CheckedBatch()
    for position, (prefix, problem) in enumerate(members):
        if len(batch.faults) == MAX_BATCH_FAULTS:
            batch.unread = len(members) - position
            break
        try:
            batch.requests[position] = replace(check_problem(problem()), prefix=prefix)
        except ProblemError as error:
            batch.faults[position] = type(error)(prefix + error.detail)
    return batch


def _problems(document: Any) -> list[Member]:
    problems = _members(document, "problems", {"problems"})
    return [(f"problems[{n}]: ", partial(problems.__getitem__, n)) for n in range(len(problems))]


def _variants(document: dict[str, Any], max_bytes: int) -> list[Member]:
    members, variants, problem = _varying(document), document["variants"], document["problem"]
    size = _size(problem) * len(variants) + _size(variants)
    if size > max_bytes:
        raise TooLargeError(
            f"variants: {len(variants):,} copies of this problem come to {size / MB:,.1f} MB, "
            f"and a batch takes {max_bytes / MB:g} MB; upload its tables with "
            "POST /v1/datasets, or split the batch"
        )
    return members


def _varying(document: dict[str, Any]) -> list[Member]:
    variants, problem = _members(document, "variants", _VARIED), document.get("problem")
    if not isinstance(problem, dict):
        raise ProblemError(f"problem: give the object that the variants change; {_FORMS}")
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


def _without_hint(document: Any) -> Any:
    if isinstance(document, dict):
        document.pop("$schema", None)  # a problem file's hint for editors
    return document


def check_problem(document: Any) -> Request:
    from wmdp_engine.formats.selection import inline_digest
    from wmdp_engine.preflight import preflight

    problem = parse_problem(_without_hint(document))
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
