"""`wmdp certify`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli.files import check_policy_path, write_policy
from service.cli.options import NOT_CERTIFIED, AsJson, connect
from wmdp_engine.trusted.errors import ProblemError

if TYPE_CHECKING:
    from wmdp_engine.trusted.documents.certificate import Certificate, SampleSize
    from wmdp_engine.trusted.documents.policy import Policy
    from wmdp_engine.trusted.documents.request import Problem

    Outcome = tuple[Certificate, Policy] | SampleSize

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
) -> None:
    """Find a policy and bound its loss, here or on a server.

    Exits with 0 if it is certified and any target is met, 1 if not, and 2 for bad input.
    """
    from service.cli import display
    from wmdp_engine.formats.problem_file import load_problem

    problem = load_problem(path)
    if save_policy:
        _check_destination(save_policy, path, problem)
    with display.progress_bar() as progress:
        outcome = _remote(path, server, progress) if server else _local(path, problem, progress)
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
        facts = [*display.certificate_facts(certificate, policy), ("certificate", issued)]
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


def _local(path: Path, problem: "Problem", progress: Callable[[str, float], None]) -> "Outcome":
    from wmdp_engine.certify import certify
    from wmdp_engine.formats.sources import LocalSources

    result = certify(problem, LocalSources(path.parent), progress)
    if result.certificate is None:
        assert result.plan is not None
        return result.plan
    policy = result.policy
    policy.verdict = result.certificate.verdict
    return result.certificate, policy


def _remote(path: Path, server: str, progress: Callable[[str, float], None]) -> "Outcome":
    with connect(server) as client:
        progress("uploading", 0)
        job = client.submit(path)
        try:
            job = client.succeeded(client.wait(job.id, progress))
        except KeyboardInterrupt:
            typer.echo(f"The job goes on. `wmdp jobs cancel {job.id}` stops it.", err=True)
            raise
        if job.certificate is None:
            assert job.plan is not None
            return job.plan
        return job.certificate, client.policy(job.certificate.id)
