"""Every fault of a refused batch. The client stops at the first that it finds before sending."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from service.jobs.intake import Member, check_members
from wmdp.client import Client, ServiceError
from wmdp.documents import LocalTables
from wmdp.schemas import variant_prefix
from wmdp_engine.formats.payloads import plain_problem
from wmdp_engine.formats.problem_file import load_template
from wmdp_engine.formats.templates import filled
from wmdp_engine.patches import Patch, merged
from wmdp_engine.trusted.errors import ProblemError


@contextmanager
def of_files(client: Client, paths: Sequence[Path], changes: Patch) -> Iterator[None]:
    """Around a submission. Each fault is named by its file."""
    checker = _Checker(client)

    def problem(path: Path) -> Any:
        try:
            return checker.sendable(filled(load_template(path), path.parent), path.parent) | changes
        except ProblemError as error:
            raise type(error)(error.detail.removeprefix(f"{path}: ")) from None

    try:
        yield
    except (ProblemError, ServiceError) as error:
        if isinstance(error, ServiceError):
            if error.status not in (413, 422):
                raise
            if error.detail.startswith("problems["):
                place = re.compile(r"^problems\[(\d+)\]: ", re.MULTILINE)
                detail = place.sub(lambda found: f"{paths[int(found[1])]}: ", error.detail)
                raise ProblemError(detail) from None
        with suppress(ServiceError):  # with the server away, the first fault is still worth telling
            checker.refuse([(f"{path}: ", partial(problem, path)) for path in paths])
        raise


@contextmanager
def of_variants(client: Client, path: Path, variants: Sequence[Patch]) -> Iterator[None]:
    """Around a submission. The server names all the faults once the first variant has passed."""
    try:
        yield
    except ProblemError as error:
        if not error.detail.startswith(f"{path}: variants["):
            raise
        checker, template, members = _Checker(client), load_template(path), list[Member]()
        for position, patch in enumerate(variants):
            with suppress(ProblemError):  # a product that is left out refuses no batch
                own = filled(merged(template, patch), path.parent)
                problem = partial(checker.sendable, own, path.parent)
                members.append((f"{path}: {variant_prefix(position, patch)}", problem))
        with suppress(ServiceError):
            checker.refuse(members)
        raise


class _Checker:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._tables: dict[Path, LocalTables] = {}
        self._faults: dict[str, str | None] = {}

    def sendable(self, problem: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """As the client would send it, once the server has taken its tables."""
        tables = self._tables.setdefault(folder, LocalTables(folder))
        return plain_problem(problem, partial(self._uploaded, tables))

    def refuse(self, members: Sequence[Member]) -> None:
        batch = check_members(members)
        for position, request in batch.requests.items():
            named = [(f"{at}.dataset", "datasets", id) for id, at in request.datasets.items()]
            for id, at in request.certificates.items():
                named.append((f"{at}.certificate", "certificates", id))
            for place, resource, id in named:
                ask = partial(self._client.get, f"/v1/{resource}/{quote(id, safe='')}")
                if fault := self._refusal(f"{resource}/{id}", ask):
                    batch.faults[position] = ProblemError(f"{request.prefix}{place}: {fault}")
        if batch.faults:
            raise batch.refusal() from None

    def _uploaded(self, tables: LocalTables, table: Any) -> str:
        id = tables.store(table)
        upload = partial(self._client.upload, tables.contents[id])
        if fault := self._refusal(f"datasets/{id}", upload):
            raise ProblemError(f"{tables.paths[id]}: {fault}")
        return id

    def _refusal(self, subject: str, ask: Callable[[], object]) -> str | None:
        """The server is asked once about each thing."""
        if subject not in self._faults:
            try:
                ask()
                self._faults[subject] = None
            except ServiceError as error:
                if error.status not in (404, 413, 422):
                    raise
                self._faults[subject] = error.detail
        return self._faults[subject]
