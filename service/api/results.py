"""A batch's results as CSV."""

import json
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

from wmdp.schemas import Job
from wmdp_engine.formats.export import csv_text

_COLUMNS = {
    "job_id": "id",
    "name": "name",
    "series": "series",
    "labels": "labels",
    "status": "status",
    "certificate_id": "certificate.id",
    "verdict": "certificate.verdict",
    "target": "certificate.target",
    "confidence": "certificate.confidence",
    "loss_bound": "certificate.loss_bound",
    "relative_loss_bound": "certificate.relative_loss_bound",
    "loss_lower_bound": "certificate.loss_lower_bound",
    "method": "certificate.method",
    "value_estimate": "certificate.value.estimate",
    "value_lower": "certificate.value.lower",
    "value_upper": "certificate.value.upper",
    "samples": "certificate.sample_size.current",
    "recommended_samples": "certificate.sample_size.recommended",
    "planned_samples": "plan.recommended",
    "revoked_at": "certificate.revocation.revoked_at",
    "error": "error.detail",
    "loss_unit": "certificate.loss_unit",
    "limits": "certificate.limits.status",
    "measures": "certificate.measures",
}


def results_csv(pages: Iterable[list[Job]]) -> Iterator[str]:
    yield csv_text([_COLUMNS])
    for page in pages:
        yield csv_text([_cell(job, path) for path in _COLUMNS.values()] for job in page)


def _cell(job: Job, path: str) -> Any:
    value: Any = reduce(lambda part, field: part and getattr(part, field), path.split("."), job)
    if isinstance(value, list):
        value = {each.name: each.model_dump(exclude={"name"}, exclude_none=True) for each in value}
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False) if value else None
    return value
