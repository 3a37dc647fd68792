"""`wmdp verify`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from service.cli.options import AsJson
from service.launcher import INVALID, crashed
from service.loading import loading
from wmdp_engine.trusted.errors import ProblemError

if TYPE_CHECKING:
    from wmdp_engine.trusted.documents.certificate import Certificate, Check

Keys = Annotated[
    list[Path],
    typer.Option(
        "--key",
        metavar="PUBLIC.pem",
        help="A public key that you trust. May be repeated.",
        show_default=False,
    ),
]
MaxMegabytes = Annotated[int, typer.Option(min=1, help="Refuse a bundle that unpacks to more.")]
DEFAULT_MEGABYTES = 8192


def verify(
    bundle: Annotated[Path, typer.Argument(help="A certificate's zip.", show_default=False)],
    key: Keys,
    max_megabytes: MaxMegabytes = DEFAULT_MEGABYTES,
    as_json: AsJson = False,
) -> None:
    """Check a bundle offline, and recompute its bounds.

    Exits with 0 if it is valid, 1 if it is not, and 2 if the check could not be made.
    """
    exit_with_verdict(lambda: _is_valid(bundle, key, max_megabytes, as_json))


def exit_with_verdict(holds: Callable[[], bool]) -> NoReturn:
    try:
        valid = holds()
    except (ProblemError, typer.Exit):
        raise
    # Left alone, a crash would exit with 1. So does rich, by SystemExit, when its pipe is closed.
    except (Exception, SystemExit) as error:
        raise typer.Exit(crashed(error)) from None
    raise typer.Exit(0 if valid else INVALID)


def _is_valid(bundle: Path, key: list[Path], max_megabytes: int, as_json: bool) -> bool:
    with loading():
        from service.cli.display import print_facts, print_json
        from wmdp.audit.keys import load_public_keys
        from wmdp.audit.verification import verify_bundle
        from wmdp.audit_schemas import Verification
        from wmdp_engine.trusted.documents.certificate import Certificate

    keys = load_public_keys(key)
    if bundle.is_dir():
        raise ProblemError(f"{bundle} is a folder; give the zip itself, as it was downloaded")
    if not bundle.is_file():
        raise ProblemError(f"there is no file {bundle}; check the path")
    found = verify_bundle(bundle, keys, max_megabytes << 20)
    if as_json:
        print_json(Verification(valid=found.valid, checks=found.checks))
    else:
        print_checklist(found.checks)
        if found.valid:
            print_facts(_facts(Certificate.model_validate(found.certificate)))
            print("\nVALID. An offline check cannot see a later revocation; ask the server.")
        else:
            print("NOT VALID. Do not rely on this certificate.")
    return found.valid


def print_checklist(checks: Sequence["Check"]) -> None:
    from service.cli.display import print_facts

    marks = {True: "ok    ", False: "FAILED"}
    print_facts(
        (f"{number:2}. {marks[check.passed]} {check.name}", printable(check.detail))
        for number, check in enumerate(checks, 1)
    )
    print()


def printable(text: str) -> str:
    """Text from a bundle or a server must not move the cursor, or begin a line of its own."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _facts(certificate: "Certificate") -> Iterator[tuple[str, str]]:
    """From the numbers that were checked, rather than from the certificate's own summary."""
    from service.web.numbers import at_most, percent
    from wmdp_engine.explain.plain import assumed

    by = f" for {certificate.submitted_by}" if certificate.submitted_by else ""
    loss = f"at most {at_most(certificate.loss_bound)} ({certificate.loss_unit})"
    facts = [
        ("certificate", f"{certificate.id} {certificate.name or ''}"),
        ("issued", certificate.issued_at + by),
        *(("data", f"{use.dataset}, {use.rows_used:,} rows") for use in certificate.data),
        ("verdict", certificate.verdict),
        ("loss", f"{loss}, with {percent(certificate.confidence)} confidence"),
        *(
            (a.status, f"{assumed(a.name)} ({a.name})")
            for a in certificate.assumptions
            if a.status != "proved"
        ),
    ]
    return ((name, printable(fact)) for name, fact in facts)
