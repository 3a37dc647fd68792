"""`wmdp policy`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from service.cli.certificates import Output, Prefix
from service.cli.files import write_policy
from wmdp_engine.trusted.errors import ProblemError

app = typer.Typer(help="Use a saved policy, with no server.", no_args_is_help=True)

PolicyFile = Annotated[Path, typer.Argument(metavar="POLICY.json", show_default=False)]


@app.command()
def export(path: PolicyFile, output: Output, prefix: Prefix = "wmdp") -> None:
    """Convert a policy to .csv or a C header (.h)."""
    from wmdp_engine.trusted.documents.policy import Policy

    write_policy(Policy.load(path), output, prefix)


@app.command()
def act(
    path: PolicyFile,
    state: Annotated[list[str], typer.Argument(metavar="NAME=VALUE...", show_default=False)],
) -> None:
    """Print the action for one state, as JSON."""
    from wmdp_engine.trusted.documents.policy import Policy

    policy = Policy.load(path)
    listed = {axis["name"]: axis.get("values", ()) for axis in policy.axes}
    values: dict[str, str | float] = {}
    for assignment in state:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or name in values:
            raise ProblemError(f"{assignment!r}: write each variable once, as NAME=VALUE")
        values[name] = value
        if value not in listed.get(name, ()):
            with suppress(ValueError):
                values[name] = float(value)
    print(json.dumps(policy.act(values)))
