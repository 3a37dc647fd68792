"""`wmdp audit`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from service.cli.files import write_file
from service.cli.options import LOCAL_SERVER, AsJson, Server
from service.cli.verify import (
    DEFAULT_MEGABYTES,
    Keys,
    MaxMegabytes,
    exit_with_verdict,
    print_checklist,
    printable,
)
from service.launcher import not_checked
from wmdp_engine.trusted.errors import ProblemError

if TYPE_CHECKING:
    from wmdp.client import Client

_LONGEST_CHECKPOINT = 2**16


def audit(
    key: Keys,
    server: Server = LOCAL_SERVER,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="One saved earlier; the log must extend it.")
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="If all holds, save the checkpoint for the next audit."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Do not recompute the bounds.")] = False,
    max_megabytes: MaxMegabytes = DEFAULT_MEGABYTES,
    as_json: AsJson = False,
) -> None:
    """Check a server's whole log, and every job and certificate.

    Exits with 0 if all holds, 1 if it does not, and 2 if the check could not be made.
    """
    exit_with_verdict(lambda: _holds(key, server, checkpoint, save, quick, max_megabytes, as_json))


def _holds(
    key: list[Path],
    server: str,
    checkpoint: Path | None,
    save: Path | None,
    quick: bool,
    max_megabytes: int,
    as_json: bool,
) -> bool:
    from service.cli.display import print_json, progress_bar
    from wmdp.audit.inspection import Inspection
    from wmdp.audit.keys import load_public_keys
    from wmdp.audit_schemas import Verification
    from wmdp.client import Client, ServiceError

    keys, saved = load_public_keys(key), _saved(checkpoint) if checkpoint else None
    if save and not save.parent.is_dir():
        raise ProblemError(f"there is no folder {save.parent}; create it")
    if save and save.exists() and not (checkpoint and save.samefile(checkpoint)):
        raise ProblemError(f"{save} exists; give it as --checkpoint too, or choose another name")
    try:
        with Client(server) as client, progress_bar() as progress:
            client.get("/healthz")  # a wrong address is no finding
            fetch = partial(_fetch, client)
            inspection = Inspection(fetch, keys, not quick, max_megabytes << 20, progress)
            found = inspection.run(saved)
    except ServiceError as error:
        raise typer.Exit(not_checked(printable(error.detail))) from None
    if as_json:
        print_json(Verification(valid=found.valid, checks=found.checks))
    else:
        print_checklist(found.checks)
        print("PASSED." if found.valid else "FAILED. Do not rely on this server's records.")
        if found.valid and not saved:
            print("Only a saved checkpoint shows a log that was rewound or signed afresh;")
            print("keep one with --save, and give it to the next audit as --checkpoint.")
    if found.valid and save:
        write_file(save, inspection.checkpoint)
    return found.valid


def _saved(path: Path) -> bytes:
    from wmdp.audit.envelopes import peek, respelled
    from wmdp.audit.records import AuditError, Checkpoint

    try:
        with path.open("rb") as file:
            signed = respelled(file.read(_LONGEST_CHECKPOINT))
        peek(Checkpoint, signed)
    except OSError as error:
        raise ProblemError(f"cannot read {path}: {error.strerror}; check the path") from None
    except AuditError as error:
        raise ProblemError(
            f"{path}: {error}; give a file from --save, or the reply of GET /v1/log/checkpoint"
        ) from None
    return signed


def _fetch(client: "Client", path: str, **params: Any) -> bytes:
    from wmdp.audit.records import AuditError
    from wmdp.client import ServiceError

    try:
        return client.get(path, **params)
    except ServiceError as error:
        if error.status in (404, 410, 422, 500):
            raise AuditError(f"{path} answers {error.status}: {error.detail}") from None
        raise
