"""`wmdp certificates list`."""

from itertools import islice
from typing import Annotated

import typer

from service.cli import options
from service.cli.options import LOCAL_SERVER, AsJson, Server, connect


def list_certificates(
    verdict: Annotated[
        str | None, typer.Option(help="certified, doubted or uninformative.")
    ] = None,
    label: options.Labels = None,
    series: options.Series = None,
    dataset: options.DatasetId = None,
    submitted_by: options.SubmittedBy = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: options.Limit = 20,
    server: Server = LOCAL_SERVER,
    as_json: AsJson = False,
    search: options.Search = None,
    recommendation: options.Recommendation = None,
    revoked: options.Revoked = None,
) -> None:
    """List certificates."""
    from service.cli.display import print_json, print_table
    from service.web.summaries import advice, loss, spelled

    with connect(server) as client:
        found = client.certificates(
            verdict=verdict,
            label=label,
            series=series,
            dataset=dataset,
            submitted_by=submitted_by,
            since=since,
            until=until,
            search=search,
            recommendation=recommendation,
            revoked=revoked,
        )
        certificates = list(islice(found, limit))
    if as_json:
        return print_json(certificates)
    rows = (
        (
            certificate.id,
            spelled(advice(certificate)),
            certificate.issued_at[:19],
            ("revoked" if certificate.revocation else certificate.verdict)
            + ", erased" * bool(certificate.erasure),
            loss(certificate),
            certificate.name,
        )
        for certificate in certificates
    )
    print_table(("id", "recommendation", "issued (UTC)", "verdict", "loss bound", "name"), rows)
