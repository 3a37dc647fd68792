"""`wmdp batches`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli.files import write_file
from service.cli.options import LOCAL_SERVER, NOT_CERTIFIED, AsJson, Id, Server, connect

if TYPE_CHECKING:
    from wmdp.schemas import Batch

app = typer.Typer(help="Run many problems on a server.", no_args_is_help=True)


@app.command()
def submit(
    paths: Annotated[list[Path], typer.Argument(metavar="PROBLEM...", show_default=False)],
    server: Server = LOCAL_SERVER,
) -> None:
    """Upload problems and their files, and print the batch's id. All are accepted, or none."""
    with connect(server) as client:
        print(client.submit_batch(paths).id)


@app.command()
def show(id: Id, server: Server = LOCAL_SERVER, as_json: AsJson = False) -> None:
    """Count a batch's jobs by status."""
    with connect(server) as client:
        _print_batch(client.batch(id), as_json)


@app.command()
def wait(id: Id, server: Server = LOCAL_SERVER, as_json: AsJson = False) -> None:
    """Wait for every job to end. Exits with 1 unless all succeeded."""
    from service.cli.display import progress_bar

    with connect(server) as client, progress_bar() as progress:
        batch = client.wait_batch(id, progress)
    _print_batch(batch, as_json)
    if batch.counts.get("succeeded") != batch.size:
        raise typer.Exit(NOT_CERTIFIED)


@app.command()
def results(
    id: Id,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE")] = None,
    server: Server = LOCAL_SERVER,
) -> None:
    """Print or save CSV with a row for each job."""
    with connect(server) as client:
        content = client.batch_results(id)
    if output:
        write_file(output, content)
    else:
        sys.stdout.buffer.write(content)


@app.command()
def cancel(id: Id, server: Server = LOCAL_SERVER, as_json: AsJson = False) -> None:
    """Stop the jobs that have not ended."""
    with connect(server) as client:
        _print_batch(client.cancel_batch(id), as_json)


def _print_batch(batch: "Batch", as_json: bool) -> None:
    from service.cli.display import print_facts, print_json
    from service.web.numbers import at_least

    if as_json:
        return print_json(batch)
    counts = ", ".join(f"{count:,} {status}" for status, count in batch.counts.items() if count)
    together = f"{at_least(batch.confidence, 6)} that all its certificates hold together"
    print_facts([("batch", batch.id), ("jobs", counts), ("confidence", together)])
