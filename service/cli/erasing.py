"""`wmdp certificates erase` and `wmdp jobs erase`."""

from typing import TYPE_CHECKING

from service.cli.options import LOCAL_SERVER, AsJson, Id, Reason, Server, connect

if TYPE_CHECKING:
    from wmdp.schemas import Removal


def erase_certificate(
    id: Id, reason: Reason, server: Server = LOCAL_SERVER, as_json: AsJson = False
) -> None:
    """Remove a certificate's data, policy and proof for good. Its signed record stays."""
    with connect(server) as client:
        _print_removal(id, client.erase(id, reason), as_json)


def erase_job(
    id: Id, reason: Reason, server: Server = LOCAL_SERVER, as_json: AsJson = False
) -> None:
    """Remove the request and the data of a job that has ended, for good."""
    with connect(server) as client:
        _print_removal(id, client.erase_job(id, reason), as_json)


def _print_removal(id: str, removal: "Removal", as_json: bool) -> None:
    from service.cli.display import print_facts, print_json

    if as_json:
        return print_json(removal)
    print(f"the data of {id} are erased")
    print_facts(("kept", f"{each.what}: {each.why}") for each in removal.kept)
