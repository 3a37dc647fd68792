"""Routes for what stands behind a certificate: its bundle, a check of it, and the data's files."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from service.api.context import Service
from service.api.errors import declared
from service.api.revocations import DECLARED_HEADERS, download_headers
from service.settings import MB
from service.store import bundles, certificates, datasets, history, log
from wmdp.audit.records import AuditError
from wmdp.audit.verification import verify_served
from wmdp.audit_schemas import Digests, Filing, Verification
from wmdp_engine.trusted.documents.certificate import Check

router = APIRouter(prefix="/v1")


def _file(media_type: str, **more: Any) -> dict[int | str, dict[str, Any]]:
    content = {media_type: {"schema": {"type": "string", "format": "binary"}}}
    return {200: {"content": content, **more}, **declared(404)}


@router.get(
    "/certificates/{id}/bundle",
    tags=["certificates"],
    response_class=Response,
    responses=_file("application/zip", headers=DECLARED_HEADERS) | declared(410),
)
async def get_bundle(id: str, service: Service) -> Response:
    """A zip of all that `wmdp verify` needs, but the public key."""
    with ExitStack() as cleanup:
        file = cleanup.enter_context(tempfile.TemporaryFile(prefix="wmdp-bundle-"))
        await run_in_threadpool(bundles.write, service.database, id, file)
        revocation = await service.read(log.revocation, id)
        cleanup.pop_all()
    headers = download_headers(f"wmdp-{id}", "zip", revocation, "attachment")
    headers["Content-Length"] = str(file.tell())
    return StreamingResponse(_drained(file), 200, headers, "application/zip")


@router.post("/certificates/{id}/verify", tags=["certificates"], responses=declared(404, 410, 413))
async def verify_certificate(id: str, service: Service) -> Verification:
    """What `wmdp verify` checks, and that it is not revoked. An auditor runs that command."""
    served = await service.read(certificates.get, id)
    pems = [key.public_key_pem for key in await service.read(log.keys)]
    with tempfile.NamedTemporaryFile(prefix="wmdp-bundle-") as file:
        try:
            await run_in_threadpool(bundles.write, service.database, id, file)
        except AuditError as error:
            failed = Check(name="log", passed=False, detail=str(error))
            return Verification(valid=False, checks=[failed])
        file.flush()
        found = await service.in_child(verify_served, Path(file.name), pems, served)
    return Verification(valid=found.valid, checks=found.checks)


@router.get("/certificates/{id}/digests", tags=["certificates"], responses=declared(404))
async def get_digests(id: str, service: Service) -> Digests:
    """The signed envelope, and the digests of its files. They outlast an erasure."""
    return await service.read(certificates.digests, id)


@router.get("/certificates/{id}/filing", tags=["certificates"], responses=declared(404))
async def get_filing(id: str, service: Service) -> Filing:
    """What it is filed under. `wmdp audit` compares this with what was signed."""
    return await service.read(history.filing, id)


@router.get(
    "/datasets/{id}/content",
    tags=["data sets"],
    response_class=Response,
    responses=_file("application/octet-stream"),
)
async def get_dataset_content(id: str, service: Service) -> Response:
    """The file as it was uploaded. Its SHA-256 is the id."""
    dataset = await service.read(datasets.get, id)
    headers = {"Content-Disposition": f'attachment; filename="{dataset.id}"'}
    return StreamingResponse(
        datasets.content(service.database, dataset), 200, headers, "application/octet-stream"
    )


def _drained(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(MB), b"")
