"""The application: its routes, behind the gate."""

from importlib.metadata import version

from fastapi import FastAPI

from service.api import (
    actions,
    batches,
    certificates,
    datasets,
    errors,
    evidence,
    form,
    health,
    jobs,
    lists,
    log,
    login,
    reference,
    removal,
    report,
    series,
    specification,
)
from service.api.gate import Gate

_DESCRIPTION = """\
Control policies for Markov decision processes, with guaranteed bounds on their loss.

Start with `POST /v1/jobs`: pick an example, set `wait` to 30 and execute it. Then give the id of
its certificate to `POST /v1/certificates/{id}/actions`.

To use a table of your own, upload it with `POST /v1/datasets` and give the reply's `id` as the
problem's `dataset`. To try that, execute the upload's example as it stands, and then the job's
example "dataset".

Every error is an RFC 9457 problem whose `detail` names the place and the remedy.
"""


def create_app() -> FastAPI:
    """To serve requests it needs a Context as `state.context`."""
    app = FastAPI(
        title="wmdp",
        version=version("wmdp"),
        description=_DESCRIPTION,
        openapi_tags=[{"name": name} for name in ("jobs", "data sets", "certificates", "batches")],
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    # Routes are tried in order, and `actions` is the one that must be quick.
    app.include_router(actions.router)
    app.include_router(certificates.router)
    app.include_router(jobs.router)
    app.include_router(datasets.router)
    app.include_router(batches.router)
    app.include_router(evidence.router)
    app.include_router(series.router)
    app.include_router(removal.router)
    app.include_router(log.router)
    app.include_router(health.router)
    app.include_router(reference.router)
    app.include_router(login.router)
    app.include_router(form.router)
    app.include_router(lists.router)
    app.include_router(report.router)
    app.add_middleware(Gate)
    errors.install(app)
    specification.complete(app)
    return app
