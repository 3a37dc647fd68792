"""`wmdp jobs`."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli import options
from service.cli.certify import ProblemFile
from service.cli.erasing import erase_job
from service.cli.options import LOCAL_SERVER, AsJson, Id, Server, connect

if TYPE_CHECKING:
    from wmdp.schemas import Job

app = typer.Typer(help="Submit, list, follow, cancel and erase jobs.", no_args_is_help=True)


@app.command()
def submit(path: ProblemFile, server: Server = LOCAL_SERVER) -> None:
    """Upload a problem and its files, and print the job's id without waiting."""
    with connect(server) as client:
        print(client.submit(path).id)


@app.command("list")
def list_jobs(
    status: Annotated[
        str | None, typer.Option(help="queued, running, succeeded, failed or cancelled.")
    ] = None,
    batch: Annotated[str | None, typer.Option(metavar="ID", help="Only this batch's.")] = None,
    label: options.Labels = None,
    series: options.Series = None,
    dataset: options.DatasetId = None,
    submitted_by: options.SubmittedBy = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: options.Limit = 20,
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
    search: options.Search = None,
    recommendation: options.Recommendation = None,
    revoked: options.Revoked = None,
) -> None:
    """List jobs."""
    from service.cli.display import print_json, print_table
    from service.web.summaries import advice, loss, spelled

    with connect(server) as client:
        found = client.jobs(
            status=status,
            batch=batch,
            label=label,
            series=series,
            dataset=dataset,
            submitted_by=submitted_by,
            since=since,
            until=until,
            search=search,
            recommendation=recommendation,
            revoked=revoked,
        )
        jobs = list(islice(found, limit))
    if as_json:
        return print_json(jobs)
    rows = (
        (
            job.id,
            job.certificate and spelled(advice(job.certificate)),
            job.submitted_at[:19],
            job.status + ", erased" * bool(job.erasure),
            job.certificate and loss(job.certificate),
            job.name,
        )
        for job in jobs
    )
    print_table(("id", "recommendation", "submitted (UTC)", "status", "loss bound", "name"), rows)


@app.command()
def show(id: Id, server: Server = LOCAL_SERVER, as_json: AsJson = False) -> None:
    """Show a job, with its result or its error."""
    with connect(server) as client:
        _print_job(client.job(id), as_json)


@app.command()
def wait(id: Id, server: Server = LOCAL_SERVER, as_json: AsJson = False) -> None:
    """Wait for a job to end, and show it. Exits with 1 unless it succeeded."""
    from service.cli.display import progress_bar

    with connect(server) as client, progress_bar() as progress:
        job = client.wait(id, progress)
    _print_job(job, as_json)
    if job.status != "succeeded":
        raise typer.Exit(options.NOT_CERTIFIED)


@app.command()
def cancel(id: Id, server: Server = LOCAL_SERVER, as_json: AsJson = False) -> None:
    """Stop a job that has not ended."""
    with connect(server) as client:
        _print_job(client.cancel(id), as_json)


app.command("erase")(erase_job)


def _print_job(job: "Job", as_json: bool) -> None:
    from service.cli import display

    if as_json:
        return display.print_json(job)
    stage = f" ({job.progress.stage}, {job.progress.fraction:.0%})" * (job.status == "running")
    display.print_facts(
        [
            ("job", job.id),
            ("status", job.status + stage),
            *([("error", job.error.detail)] if job.error else []),
            *(display.erasure_facts(job.erasure) if not job.certificate else []),
            *(display.advice_facts(job.plan) if job.plan else []),
            *(display.certificate_facts(job.certificate) if job.certificate else []),
            *([("certificate", job.certificate.id)] if job.certificate else []),
        ]
    )
