"""`wmdp certify`."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from service.cli.files import check_policy_path, write_policy
from service.cli.mending import MOST_ROUNDS, changes, next_patch
from service.cli.options import NOT_CERTIFIED, AsJson, connect
from service.loading import loading
from wmdp_engine.trusted.errors import ProblemError

if TYPE_CHECKING:
    from wmdp_engine.trusted.documents.certificate import Certificate, SampleSize
    from wmdp_engine.trusted.documents.policy import Policy
    from wmdp_engine.trusted.documents.request import Problem

    Certified = tuple[Certificate, Policy]
    Outcome = Certified | SampleSize

ProblemFile = Annotated[
    Path, typer.Argument(metavar="PROBLEM", help="A JSON or YAML file.", show_default=False)
]


def certify(
    path: ProblemFile,
    server: Annotated[
        str | None,
        typer.Option(
            envvar="WMDP_SERVER",
            metavar="URL",
            help="Upload the files and certify there. Its key goes in WMDP_API_KEY.",
        ),
    ] = None,
    as_json: AsJson = False,
    save_policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the policy as .json, .csv or .h.")
    ] = None,
    mend: Annotated[
        bool,
        typer.Option(
            "--mend",
            help="Apply the patches of any doubts, print them, and certify again. "
            "The file is not changed.",
        ),
    ] = False,
) -> None:
    """Find a policy and bound its loss, here or on a server.

    Exits with 0 if it is certified and any target is met, 1 if not, and 2 for bad input.
    """
    with loading():
        from service.cli import display
        from wmdp_engine.formats.problem_file import load_problem

    problem = load_problem(path)
    if save_policy:
        _check_destination(save_policy, path, problem)
    outcome = _outcome(path, problem, server)
    if mend and isinstance(outcome, tuple):
        problem, outcome = _mended(path, server, problem, outcome, as_json)
    if not isinstance(outcome, tuple):
        if as_json:
            display.print_json(outcome)
        else:
            display.print_facts(display.advice_facts(outcome))
        raise typer.Exit(NOT_CERTIFIED if outcome.recommended is None else 0)
    certificate, policy = outcome
    if as_json:
        display.print_json(certificate)
    else:
        issued = certificate.id if server else "unsigned and not stored; --server issues one"
        facts = [*display.certificate_facts(certificate, policy, problem), ("certificate", issued)]
        display.print_facts(facts)
    if save_policy:
        write_policy(policy, save_policy)
    if certificate.verdict != "certified" or certificate.target not in (None, "met"):
        raise typer.Exit(NOT_CERTIFIED)


def _check_destination(destination: Path, path: Path, problem: "Problem") -> None:
    check_policy_path(destination)
    if problem.task == "plan":
        raise ProblemError("a plan has no policy; remove --save-policy")
    inputs = [path, *(path.parent / data.file for data in problem.data().values() if data.file)]
    if destination.exists() and any(p.exists() and p.samefile(destination) for p in inputs):
        raise ProblemError(f"{destination} is one of the problem's files; choose another name")


def _outcome(
    path: Path, problem: "Problem", server: str | None, mended: dict[str, Any] | None = None
) -> "Outcome":
    from service.cli import display

    with display.progress_bar() as progress:
        if not server:
            return _local(path, problem, progress)
        return _remote(_anchored(mended, problem, path) if mended else path, server, progress)


def _mended(
    path: Path, server: str | None, problem: "Problem", outcome: "Certified", as_json: bool
) -> tuple["Problem", "Certified"]:
    """The last problem that was certified. With `as_json`, the story goes to standard error."""
    from service.cli import display
    from wmdp_engine.formats.problem_file import load_document
    from wmdp_engine.parsing import parse_problem
    from wmdp_engine.patches import merged

    def tell(*facts: tuple[str, str]) -> None:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            display.print_facts(facts)

    document = load_document(path)
    for _ in range(MOST_ROUNDS):
        if (step := next_patch(outcome[0])) is None:
            break
        patch, names = step
        patched = merged(document, patch)
        tell(
            *(("mending", each.detail) for each in outcome[0].assumptions if each.name in names),
            ("changes", "\n".join(changes(document, patched))),
        )
        # On one line, so that it can be copied.
        typer.echo(f"patch    {json.dumps(patch)}\n", err=as_json)
        try:
            mended = parse_problem(patched)
            again = _outcome(path, mended, server, patched)
        except ProblemError as error:
            tell(("undone", f"the patched problem was refused: {error.detail}"))
            break
        assert isinstance(again, tuple)
        document, problem, outcome = patched, mended, again
    return problem, outcome


def _anchored(document: dict[str, Any], problem: "Problem", path: Path) -> dict[str, Any]:
    """With its files named from here, and not from the problem's folder."""
    from wmdp_engine.patches import merged

    for place, data in problem.data().items():
        if data.file:
            patch: dict[str, Any] = {"file": str(path.parent / data.file)}
            for field in reversed(place):
                patch = {field: patch}
            document = merged(document, patch)
    return document


def _local(path: Path, problem: "Problem", progress: Callable[[str, float], None]) -> "Outcome":
    with loading():
        from wmdp_engine.certify import certify
        from wmdp_engine.formats.sources import LocalSources

    result = certify(problem, LocalSources(path.parent), progress)
    if result.certificate is None:
        assert result.plan is not None
        return result.plan
    policy = result.policy
    policy.verdict = result.certificate.verdict
    return result.certificate, policy


def _remote(
    problem: Path | dict[str, Any], server: str, progress: Callable[[str, float], None]
) -> "Outcome":
    with connect(server) as client:
        progress("uploading", 0)
        job = client.submit(problem)
        try:
            job = client.succeeded(client.wait(job.id, progress))
        except KeyboardInterrupt:
            typer.echo(f"The job goes on. `wmdp jobs cancel {job.id}` stops it.", err=True)
            raise
        if job.certificate is None:
            assert job.plan is not None
            return job.plan
        return job.certificate, client.policy(job.certificate.id)
