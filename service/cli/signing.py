"""`wmdp signing`: the key that signs certificates and the log."""

from typing import Annotated

import typer

from service.cli.options import LOCAL_SERVER, Server, connect
from service.cli.serve import DataDir
from wmdp_engine.trusted.errors import ProblemError

app = typer.Typer(help="Show the public signing keys, and rotate the key.", no_args_is_help=True)


@app.command()
def public(server: Server = LOCAL_SERVER) -> None:
    """Print every public key in PEM, the active one first, for `--key`."""
    from wmdp.audit.keys import PublicKey
    from wmdp.audit.records import AuditError, decode
    from wmdp.audit_schemas import SigningKeys

    with connect(server) as client:
        try:
            listed = decode(SigningKeys, client.get("/v1/keys"), "its list of keys")
        except AuditError as error:
            raise ProblemError(f"{client.server}: {error}; check the address") from None
    for key in listed.keys:
        print(PublicKey.from_pem(key.public_key_pem.encode()).pem, end="")


@app.command()
def rotate(
    lost: Annotated[
        bool, typer.Option("--lost", help="The old key is gone, so it cannot vouch for the new.")
    ] = False,
    data_dir: DataDir = None,
) -> None:
    """Sign with a new key from now on. Servers may keep running, and old certificates verify."""
    from service.settings import load_settings
    from service.store import log, schema
    from wmdp.audit.keys import Signer, successor_path

    settings = load_settings(data_dir=data_dir)
    path = settings.signing_key_path
    with schema.opened(settings, must_exist=True) as database:
        if settings.signing_key_file is None and not database.is_sqlite:
            raise ProblemError("on PostgreSQL, set WMDP_SIGNING_KEY_FILE as the servers have it")
        if not lost and not path.exists():
            raise ProblemError(f"there is no signing key at {path}; restore it, or pass --lost")
        old = None if lost else Signer.load(path)
        waiting = successor_path(path)
        # With the old key lost, one that already stands in its place is taken, not overwritten.
        new = Signer.create(path if lost and not waiting.exists() else waiting)
        with database.write() as connection:
            rotated = log.rotate_key(connection, old, new)
    if not rotated and new.path == path:
        raise ProblemError(f"{path} is the active key, so it is not lost; leave out --lost")
    try:
        new.path.replace(path)
    except OSError as error:
        raise ProblemError(
            f"the new key is active, but cannot be moved ({error.strerror}); "
            f"move {new.path} to {path}"
        ) from None
    print(f"the active key is now {new.public.id}")
    print(f"back up {path}, and give auditors its public key:\n{new.public.pem}", end="")
