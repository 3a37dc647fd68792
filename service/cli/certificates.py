"""`wmdp certificates`."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from service.cli import options
from service.cli.acting import Assignments, telling_revocation, typed_state, warn
from service.cli.certificate_list import list_certificates
from service.cli.erasing import erase_certificate
from service.cli.files import write_file, write_policy
from service.cli.options import LOCAL_SERVER, AsJson, Id, Server, connect

app = typer.Typer(help="Find, read, export, withdraw and erase certificates.", no_args_is_help=True)

Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", show_default=False)]
Prefix = Annotated[str, typer.Option(help="What the names in a C header begin with.")]

app.command("list")(list_certificates)


@app.command()
def show(id: Id, server: Server = LOCAL_SERVER, as_json: AsJson = False) -> None:
    """Show a certificate."""
    from service.cli.display import certificate_facts, print_facts, print_json
    from wmdp_engine.trusted.documents.request import Problem

    with connect(server) as client:
        certificate = client.certificate(id)
        if as_json:
            return print_json(certificate)
        if certificate.revocation or certificate.erasure:
            return print_facts(certificate_facts(certificate))
        found = client.jobs(search=certificate.id)
        job = next(j for j in found if j.certificate and j.certificate.id == certificate.id)
        problem, policy = Problem.model_validate(client.problem(job.id)), client.policy(id)
    print_facts(certificate_facts(certificate, policy, problem))


@app.command()
def policy(id: Id, output: Output, prefix: Prefix = "wmdp", server: Server = LOCAL_SERVER) -> None:
    """Save the policy as .json, .csv or a C header (.h)."""
    with connect(server) as client, telling_revocation():
        write_policy(client.policy(id), output, prefix)


@app.command()
def report(id: Id, output: Output, server: Server = LOCAL_SERVER) -> None:
    """Save the report, which is one HTML page."""
    _download(id, "report", output, server)


@app.command()
def bundle(id: Id, output: Output, server: Server = LOCAL_SERVER) -> None:
    """Save the zip that `wmdp verify` checks offline."""
    _download(id, "bundle", output, server)


def _download(id: str, part: Literal["report", "bundle"], output: Path, server: str) -> None:
    with connect(server) as client:
        write_file(output, client.download(id, part))
        if revocation := client.certificate(id).revocation:
            warn(f"certificate {id} was revoked at {revocation.revoked_at} ({revocation.reason!r})")


@app.command()
def activate(
    id: Id,
    server: Server = LOCAL_SERVER,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict",
            help="Refuse unless it is certified, with the variables of the one in force.",
        ),
    ] = False,
) -> None:
    """Put a certificate in force for its series."""
    with connect(server) as client:
        for warning in client.activate(id, strict).warnings:
            warn(warning)
    print(f"{id} is in force")


@app.command()
def act(
    series: Annotated[str, typer.Argument(show_default=False)],
    state: Assignments,
    clip: Annotated[
        bool, typer.Option("--clip", help="Outside the model, act for the nearest state.")
    ] = False,
    server: Server = LOCAL_SERVER,
) -> None:
    """Print one state's action, by the series' certificate in force, as JSON."""
    values = {name: _sent(value) for name, value in typed_state(state).items()}
    with connect(server) as client:
        reply = client.series_actions(series, [values], clip)
    print(json.dumps({"certificate_id": reply.certificate_id} | reply.decisions[0].model_dump()))


def _sent(typed: str) -> int | float | str:
    """A code such as 007 is a name, and so is anything in double quotes."""
    if quoted := re.fullmatch(r'"(.*)"', typed):
        return quoted[1]
    if not re.fullmatch(r"0\d+", typed):
        for number in (int, float):
            with suppress(ValueError, OverflowError):
                if math.isfinite(value := number(typed)):
                    return value
    return typed


@app.command("in-force")
def in_force(
    series: Annotated[str, typer.Argument(show_default=False)],
    at: Annotated[str | None, typer.Option(metavar="TIME", help="By default, now. In UTC.")] = None,
    server: Server = LOCAL_SERVER,
) -> None:
    """Print the id of the series' certificate. Exits with 1 if none is in force."""
    with connect(server) as client:
        certificate = client.in_force(series, at)
    if certificate is None:
        typer.echo("no certificate is in force at that time", err=True)
        raise typer.Exit(options.NOT_CERTIFIED)
    print(certificate.id)


@app.command()
def revoke(
    id: Id,
    reason: options.Reason,
    server: Server = LOCAL_SERVER,
) -> None:
    """Withdraw a certificate for good."""
    with connect(server) as client:
        client.revoke(id, reason)
    print(f"{id} is revoked")


app.command("erase")(erase_certificate)
