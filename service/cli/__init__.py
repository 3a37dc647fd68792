"""The `wmdp` command. A module for each command, which imports heavy things inside its body."""

import io
import sys

import typer

from service.cli import (
    audit,
    backup,
    batches,
    certificates,
    certify,
    check,
    datasets,
    importing,
    init,
    jobs,
    keys,
    policy,
    serve,
    signing,
    verify,
)
from wmdp_engine.trusted.errors import ProblemError

BAD_INPUT = 2

app = typer.Typer(
    help="Control policies for Markov decision processes, with guaranteed bounds on their loss.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

app.command(rich_help_panel="Operations")(serve.serve)
app.command(rich_help_panel="Operations")(serve.worker)
app.add_typer(keys.app, name="keys", rich_help_panel="Operations")
app.command(rich_help_panel="Operations")(backup.backup)
app.command(rich_help_panel="Operations")(backup.restore)
app.command()(init.init)
app.command("import")(importing.import_model)
app.command()(check.check)
app.command()(certify.certify)
app.add_typer(policy.app, name="policy")
app.add_typer(datasets.app, name="datasets")
app.add_typer(jobs.app, name="jobs")
app.add_typer(batches.app, name="batches")
app.add_typer(certificates.app, name="certificates")
app.command(rich_help_panel="Auditing")(verify.verify)
app.command(rich_help_panel="Auditing")(audit.audit)
app.add_typer(signing.app, name="signing", rich_help_panel="Auditing")


@app.callback()
def _options() -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal can show every name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="wmdp")
    except ProblemError as error:
        typer.echo(f"error: {error.detail}", err=True)
        sys.exit(BAD_INPUT)
