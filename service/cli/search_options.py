"""The flags by which both lists are searched."""

from typing import Annotated

import typer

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
