"""`wmdp datasets`."""

from itertools import islice

import typer

from service.cli.options import LOCAL_SERVER, AsJson, Id, Limit, Server, connect

app = typer.Typer(help="List and delete the uploaded files, as an admin.", no_args_is_help=True)


@app.command("list")
def list_datasets(
    limit: Limit = 20, server: Server = LOCAL_SERVER, as_json: AsJson = False
) -> None:
    """List data sets."""
    from service.cli.display import print_json, print_table

    with connect(server) as client:
        found = list(islice(client.datasets(), limit))
    if as_json:
        return print_json(found)
    rows = (
        (
            each.id,
            each.uploaded_at[:19],
            each.uploaded_by,
            f"{each.rows:,}",
            ", ".join(each.columns),
        )
        for each in found
    )
    print_table(("id", "uploaded (UTC)", "by", "rows", "columns"), rows)


@app.command()
def delete(id: Id, server: Server = LOCAL_SERVER) -> None:
    """Delete a data set that no certificate or running job uses."""
    with connect(server) as client:
        client.delete_dataset(id)
    print(f"{id} is deleted")
