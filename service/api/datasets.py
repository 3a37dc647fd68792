"""Routes for data sets."""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from service.api import bodies
from service.api.access import Admin, Submitter
from service.api.context import Service
from service.api.errors import declared
from service.api.examples import DEMAND_CSV
from service.jobs.intake import read_dataset
from service.settings import MB
from service.store import datasets
from service.store.database import NotFoundError
from service.store.listing import Paging
from wmdp.schemas import Dataset, DatasetPage

router = APIRouter(prefix="/v1/datasets", tags=["data sets"])

_FILE = {
    "required": True,
    "content": {
        "text/csv": {"schema": {"type": "string"}, "example": DEMAND_CSV},
        "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
    },
}


@router.post(
    "", status_code=201, responses=declared(413, 415), openapi_extra={"requestBody": _FILE}
)
async def upload_dataset(request: Request, service: Service, by: Submitter) -> Dataset:
    """The body is the file itself: CSV, xlsx, Parquet or JSON Lines, plain or in gzip.

    The same file always gets the same id, which a problem gives as its `dataset`: the example
    "dataset" of `POST /v1/jobs` names the example here. Needs the scope `submit`.
    """
    limit, digest = service.settings.max_dataset_mb * MB, hashlib.sha256()
    bodies.allow(request, limit)
    with tempfile.NamedTemporaryFile(prefix="wmdp-upload-") as upload:
        async for chunk in request.stream():
            digest.update(chunk)
            await run_in_threadpool(upload.write, chunk)
        upload.flush()
        id, file = digest.hexdigest(), Path(upload.name)
        with suppress(NotFoundError):
            return await service.read(datasets.get, id)
        info = await service.in_child(read_dataset, file, limit, quick=upload.tell() < MB)
        await run_in_threadpool(datasets.add, service.database, id, file, info, by)
    return await service.read(datasets.get, id)


@router.get("", responses=declared())
async def list_datasets(
    service: Service, query: Annotated[Paging, Query()], _: Admin
) -> DatasetPage:
    """Newest first. Needs the scope `admin`, since any key can read a file whose id it knows."""
    return await service.read(datasets.page, query)


@router.get("/{id}", responses=declared(404))
async def get_dataset(id: str, service: Service) -> Dataset:
    return await service.read(datasets.get, id)
