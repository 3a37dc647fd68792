"""In a child: a request's bytes, checked as far as they can be without a job.

The parent imports this module to name its functions, so they import the engine themselves.
"""

from pathlib import Path
from typing import Any

from service.documents import read_json
from service.store.payloads import Request
from wmdp.schemas import MAX_BATCH_SIZE
from wmdp_engine.parsing import parse_problem
from wmdp_engine.trusted.errors import ProblemError, TooLargeError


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


def read_batch(body: bytes) -> list[Request]:
    document = read_json(body)
    problems = document.get("problems") if isinstance(document, dict) else None
    if not isinstance(problems, list) or not problems:
        raise ProblemError('problems: send {"problems": […]}, with at least one problem')
    if unknown := document.keys() - {"problems"}:
        raise ProblemError(f"{min(unknown)!r:.100}: unknown field; a batch has only `problems`")
    if len(problems) > MAX_BATCH_SIZE:
        raise TooLargeError(
            f"problems: a batch takes {MAX_BATCH_SIZE:,}, and this one has {len(problems):,}; "
            "split it"
        )
    requests = []
    for position, problem in enumerate(problems):
        try:
            requests.append(_request(problem))
        except ProblemError as error:
            raise type(error)(f"problems[{position}]: {error.detail}") from None
    return requests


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
    return Request(
        document=problem.model_dump_json(exclude_unset=True).encode(),
        name=problem.name,
        series=problem.series,
        labels=problem.labels,
        datasets={id: place for place, data in tables.items() for id in data.dataset_ids},
        inline_data=[inline_digest(data.columns) for data in tables.values() if data.columns],
        policy_certificate=problem.policy.certificate if problem.policy else None,
    )
