"""Routes that remove data."""

import logging

from fastapi import APIRouter, Request

from service.api.access import Admin
from service.api.context import Service
from service.api.errors import declared
from service.api.series import Withdrawal, logged_change, reason_in
from service.api.specification import json_body
from service.store import removal
from wmdp.schemas import Removal

logger = logging.getLogger(__name__)

router = APIRouter(prefix="/v1")

_REFUSALS = declared(404, 409, 413, 415)
_REASON = json_body(Withdrawal, {"a mistake": {"reason": "The file held customers' names."}})


@router.delete("/datasets/{id}", status_code=204, tags=["data sets"], responses=declared(404, 409))
async def delete_dataset(id: str, service: Service, by: Admin) -> None:
    """Needs the scope `admin`. The same file can be uploaded again.

    It answers 409 while a certificate whose data are not erased uses it, or a job that has not
    ended.
    """
    await logged_change(service, removal.delete_dataset, id, by)
    logger.info("data set deleted", extra={"id": id})


@router.post(
    "/certificates/{id}/erase", tags=["certificates"], responses=_REFUSALS, openapi_extra=_REASON
)
async def erase_certificate(id: str, request: Request, service: Service, by: Admin) -> Removal:
    """Remove its data, request, policy and proof, for good. Needs the scope `admin`.

    The signed certificate, its digests and its entry in the log stay. So does whatever another
    certificate needs, and `kept` lists it. It answers 409 while the certificate is in force.
    """
    return await logged_change(service, removal.erase_certificate, id, await reason_in(request), by)


@router.post("/jobs/{id}/erase", tags=["jobs"], responses=_REFUSALS, openapi_extra=_REASON)
async def erase_job(id: str, request: Request, service: Service, by: Admin) -> Removal:
    """The same as a certificate's `erase`, for any job that has ended. Needs the scope `admin`."""
    return await logged_change(service, removal.erase_job, id, await reason_in(request), by)
