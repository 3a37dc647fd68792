"""`wmdp serve` and `wmdp worker`."""

from pathlib import Path
from typing import Annotated

import typer

from service.loading import loading

DataDir = Annotated[
    Path | None,
    typer.Option(
        help="The folder of the SQLite database and the signing key.",
        show_default="WMDP_DATA_DIR, or wmdp-data",
    ),
]


def serve(
    host: Annotated[
        str | None,
        typer.Option(help="Any but loopback needs an API key.", show_default="127.0.0.1"),
    ] = None,
    port: Annotated[int | None, typer.Option(show_default="8000")] = None,
    data_dir: DataDir = None,
) -> None:
    """Serve the API and run jobs, on SQLite unless WMDP_DATABASE_URL is set."""
    with loading():
        from service.api import server
        from service.settings import load_settings

    server.serve(load_settings(host=host, port=port, data_dir=data_dir))


def worker(data_dir: DataDir = None) -> None:
    """Run more jobs from the same database."""
    with loading():
        from service.jobs.worker import work
        from service.settings import load_settings

    work(load_settings(data_dir=data_dir))
