"""What the commands that talk to a server share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from wmdp import LOCAL_SERVER as LOCAL_SERVER
from wmdp_engine.trusted.errors import ProblemError

if TYPE_CHECKING:
    from wmdp.client import Client

NOT_CERTIFIED = 1

Server = Annotated[
    str,
    typer.Option(
        envvar="WMDP_SERVER", metavar="URL", help="The server. Its key goes in WMDP_API_KEY."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Id = Annotated[str, typer.Argument(metavar="ID", show_default=False)]
Reason = Annotated[str, typer.Option(help="Goes into the log.", show_default=False)]
Limit = Annotated[int, typer.Option(min=1, help="How many to list, newest first.")]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="NAME=VALUE", help="May be repeated.")
]
Series = Annotated[str | None, typer.Option(help="Only those of this series.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="From this UTC time on.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Before this UTC time.")]
DatasetId = Annotated[str | None, typer.Option(metavar="ID", help="Only those on this data set.")]
SubmittedBy = Annotated[str | None, typer.Option(metavar="KEY_NAME", help="Only this key's.")]
Search = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT", help="Part of a name, or the start of a job's, certificate's or batch's id."
    ),
]
Recommendation = Annotated[
    str | None,
    typer.Option(
        help="use, gather_data, refine, replace_policy or revise_model. Leaves out the revoked.",
        # As a list prints it, too.
        callback=lambda action: action and "_".join(action.lower().split()),
    ),
]
Revoked = Annotated[
    bool | None,
    typer.Option("--revoked/--not-revoked", help="Only the revoked, or all but those."),
]


@contextmanager
def connect(server: str) -> Iterator["Client"]:
    """A client whose refusals end the command as bad input, and whose other failures with 1."""
    from wmdp.client import Client, ServiceError

    try:
        with Client(server) as client:
            yield client
    except ServiceError as error:
        if error.status and 400 <= error.status < 500 and error.status != 429:
            raise ProblemError(error.detail) from None
        typer.echo(f"error: {error.detail}", err=True)
        raise typer.Exit(NOT_CERTIFIED) from None
