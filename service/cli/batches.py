"""`wmdp batches`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from service.cli.options import LOCAL_SERVER, NOT_CERTIFIED, AsJson, Id, Server, connect
from wmdp_engine.trusted.errors import ProblemError

if TYPE_CHECKING:
    from service.cli.batch_table import Results
    from service.cli.products import Products
    from wmdp.client import Client
    from wmdp.schemas import Batch

app = typer.Typer(help="Run many problems on a server.", no_args_is_help=True)

_PRODUCTS = "One problem for many products"
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Save the results, as .csv or .xlsx."),
]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for every job to end.")]
Mend = Annotated[
    bool,
    typer.Option("--mend", help="Wait, and certify the doubted again with their doubts' patches."),
]


def _product_option(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=_PRODUCTS)


@app.command()
def submit(
    paths: Annotated[list[Path], typer.Argument(metavar="PROBLEM...", show_default=False)],
    server: Server = LOCAL_SERVER,
    each_column: Annotated[
        bool, _product_option("--each-column", help="Each product has a column in the file.")
    ] = False,
    each_value: Annotated[
        str | None, _product_option(metavar="COLUMN", help="This column names each row's product.")
    ] = None,
    read_as: Annotated[
        str | None,
        _product_option(
            "--as", metavar="NAME", help="What each column stands for; by default, the one noise."
        ),
    ] = None,
    only: Annotated[
        list[str] | None, _product_option(metavar="PRODUCT", help="Take this one. May be repeated.")
    ] = None,
    skip: Annotated[
        list[str] | None, _product_option(metavar="PRODUCT", help="Leave it out. May be repeated.")
    ] = None,
    joint_confidence: Annotated[
        float | None,
        typer.Option(metavar="P", help="Set each `confidence` so that all hold together at this."),
    ] = None,
    wait: Wait = False,
    mend: Mend = False,
    output: Output = None,
) -> None:
    """Upload problems and their files, and print the batch's id. All are accepted, or none.

    With --wait, --mend or -o it shows the results, and exits with 1 unless all are certified.
    """
    from service.cli import batch_faults
    from service.cli.products import Choice, products_of

    varied = each_column or each_value is not None
    if each_column and each_value is not None:
        raise ProblemError("give only one of --each-column and --each-value")
    if not varied and (read_as or only or skip):
        raise ProblemError("--as, --only and --skip need --each-column or --each-value COLUMN")
    if varied and len(paths) > 1:
        raise ProblemError(f"products share one problem, and {len(paths)} are given; give one")
    if joint_confidence is not None and not 0 < joint_confidence < 1:
        raise ProblemError("--joint-confidence is a probability, such as 0.95")
    if output:
        _check_output(output, paths)
    with connect(server) as client:
        if varied:
            products = products_of(paths[0], Choice(each_value, read_as, only or [], skip or []))
            batch = _submit_products(client, paths[0], products, joint_confidence)
            whole = batch.size == len(products.names)
        else:
            changes = _confidence(joint_confidence, len(paths))
            with batch_faults.of_files(client, paths, changes):
                batch = client.submit_batch(paths, changes=changes)
            whole = True
        print(batch.id, flush=True)
        if not (wait or mend or output):
            return
        table = _finished(client, batch.id, mend)
    if output:
        table.save(output)
    table.show()
    if not (whole and table.all_good):
        raise typer.Exit(NOT_CERTIFIED)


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
    output: Output = None,
    server: Server = LOCAL_SERVER,
    wait: Wait = False,
    mend: Mend = False,
) -> None:
    """Print CSV with a row for each job, or save it. Without --wait, the jobs as they stand."""
    from service.cli.batch_table import Results

    if output:
        _check_output(output, [])
    with connect(server) as client:
        table = _finished(client, id, mend) if wait or mend else Results.of(client, id)
    if output:
        table.save(output)
    else:
        sys.stdout.buffer.write(table.csv())
    for note in table.notes:
        typer.echo(note, err=True)


@app.command()
def cancel(id: Id, server: Server = LOCAL_SERVER, as_json: AsJson = False) -> None:
    """Stop the jobs that have not ended."""
    with connect(server) as client:
        _print_batch(client.cancel_batch(id), as_json)


def _submit_products(
    client: "Client", path: Path, products: "Products", joint: float | None
) -> "Batch":
    """A till always holds products that were sold once or twice, and they stop no others."""
    from service.cli import batch_faults
    from wmdp_engine.formats.text import listed, quoted

    def unfit(position: int, fault: ProblemError) -> None:
        typer.echo(f"left out {quoted(products.names[position])}: {fault.detail}", err=True)

    if products.passed_over:
        typer.echo(f"not taken for products: {listed(products.passed_over)}", err=True)
    raised = _confidence(joint, len(products.names))
    variants = [each | raised for each in products.variants]
    with batch_faults.of_variants(client, path, variants):
        return client.submit_variants(path, variants, unfit=unfit)


def _confidence(joint: float | None, count: int) -> dict[str, float]:
    from wmdp.joint_confidence import needed_by_each

    return {} if joint is None else {"confidence": needed_by_each(joint, count)}


def _check_output(output: Path, problems: list[Path]) -> None:
    """Before the work starts, and so that no export is lost to a slip."""
    from wmdp.documents import files_named
    from wmdp_engine.formats.problem_file import load_template
    from wmdp_engine.formats.templates import outline

    if not output.parent.is_dir():
        raise ProblemError(f"there is no folder {output.parent}; create it")
    for path in problems if output.exists() else ():
        files = files_named(outline(load_template(path)))
        inputs = [path, *(path.parent / file for file in files)]
        if any(each.exists() and each.samefile(output) for each in inputs):
            raise ProblemError(f"{output} is one of the problem's files; choose another name")


def _finished(client: "Client", id: str, mend: bool) -> "Results":
    from service.cli.batch_table import Results
    from service.cli.display import progress_bar

    with progress_bar() as progress:
        try:
            client.wait_batch(id, progress)
            table = Results.of(client, id)
            if mend:
                table.mend(client, id, progress)
        except KeyboardInterrupt:
            typer.echo(f"The batch goes on. `wmdp batches cancel {id}` stops it.", err=True)
            raise
    return table


def _print_batch(batch: "Batch", as_json: bool) -> None:
    from service.cli.display import print_facts, print_json
    from service.web.numbers import at_least

    if as_json:
        return print_json(batch)
    counts = ", ".join(f"{count:,} {status}" for status, count in batch.counts.items() if count)
    together = f"{at_least(batch.confidence, 6)} that all its certificates hold together"
    confidence = batch.confidence_detail or together
    print_facts([("batch", batch.id), ("jobs", counts), ("confidence", confidence)])
