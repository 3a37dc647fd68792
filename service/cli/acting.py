"""What the commands that use a policy share: a typed state, and warnings."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from service.cli.verify import printable
from wmdp_engine.trusted.errors import ProblemError

Assignments = Annotated[list[str], typer.Argument(metavar="NAME=VALUE...", show_default=False)]


def typed_state(assignments: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or name in values:
            raise ProblemError(f"{assignment!r}: write each variable once, as NAME=VALUE")
        values[name] = value
    return values


def warn(text: str) -> None:
    typer.echo(f"warning: {printable(text)}", err=True)


@contextmanager
def telling_revocation() -> Iterator[None]:
    """Prints Python's warning as a plain line, whatever the filters say."""
    from wmdp_engine.trusted.documents.policy import RevokedWarning

    with warnings.catch_warnings(record=True, action="always", category=RevokedWarning) as caught:
        yield
    for each in caught:
        warn(str(each.message))
