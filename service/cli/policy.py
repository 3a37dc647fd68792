"""`wmdp policy`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli.acting import Assignments, telling_revocation, typed_state
from service.cli.certificates import Output, Prefix
from service.cli.files import write_policy
from wmdp_engine.trusted.errors import ProblemError

if TYPE_CHECKING:
    from wmdp_engine.trusted.documents.policy import Policy

app = typer.Typer(help="Use a saved policy, with no server.", no_args_is_help=True)

PolicyFile = Annotated[
    Path,
    typer.Argument(
        metavar="POLICY.json",
        help="Or a bundle (.zip), which is not verified here.",
        show_default=False,
    ),
]


@app.command()
def export(path: PolicyFile, output: Output, prefix: Prefix = "wmdp") -> None:
    """Convert a policy to .json, .csv or a C header (.h)."""
    write_policy(_loaded(path), output, prefix)


@app.command()
def act(path: PolicyFile, state: Assignments) -> None:
    """Print the action for one state, as JSON."""
    policy = _loaded(path)
    listed = {axis["name"]: axis.get("values", ()) for axis in policy.axes}
    values: dict[str, str | float] = {}
    for name, value in typed_state(state).items():
        values[name] = value
        if value not in listed.get(name, ()):
            with suppress(ValueError):
                values[name] = float(value)
    print(json.dumps(policy.act(values)))


def _loaded(path: Path) -> "Policy":
    from wmdp_engine.trusted.documents.policy import Policy

    with telling_revocation():
        return _bundled(path) if path.suffix.lower() == ".zip" else Policy.load(path)


def _bundled(path: Path) -> "Policy":
    from wmdp.audit.policies import policy_in
    from wmdp.audit.records import AuditError

    try:
        return policy_in(path)
    except AuditError as error:
        raise ProblemError(f"{path}: {error}") from None
