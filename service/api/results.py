"""A batch's results, as rows for its page and as CSV."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

import sqlalchemy as sa

from service.store import certificates, jobs
from service.store.log import ErasedError
from wmdp.schemas import Job
from wmdp_engine.explain.recommendation import is_optimal, recommended
from wmdp_engine.formats.export import csv_text
from wmdp_engine.trusted.documents.archive import COLUMNS, from_npy
from wmdp_engine.trusted.documents.certificate import Certificate, Replay
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.samples import DATA

# Programs read these by position too, so a new column goes last.
_COLUMNS = {
    "job_id": "job.id",
    "name": "job.name",
    "series": "job.series",
    "labels": "job.labels",
    "status": "job.status",
    "certificate_id": "job.certificate.id",
    "verdict": "job.certificate.verdict",
    "target": "job.certificate.target",
    "confidence": "job.certificate.confidence",
    "loss_bound": "job.certificate.loss_bound",
    "relative_loss_bound": "job.certificate.relative_loss_bound",
    "loss_lower_bound": "job.certificate.loss_lower_bound",
    "method": "job.certificate.method",
    "value_estimate": "job.certificate.value.estimate",
    "value_lower": "job.certificate.value.lower",
    "value_upper": "job.certificate.value.upper",
    "samples": "samples",
    "recommended_samples": "job.certificate.sample_size.recommended",
    "planned_samples": "job.plan.recommended",
    "revoked_at": "job.certificate.revocation.revoked_at",
    "error": "job.error.detail",
    "loss_unit": "job.certificate.loss_unit",
    "limits": "job.certificate.limits.status",
    "measures": "job.certificate.measures",
    "doubts": "doubts",
    "start": "start",
    "action": "action",
    "loss_share": "loss_share",
    "improvement": "job.certificate.improvement.estimate",
    "improvement_lower": "job.certificate.improvement.lower",
    "improvement_upper": "job.certificate.improvement.upper",
    "backtest_rows": "job.certificate.backtest.rows",
    "backtest_mean": "job.certificate.backtest.mean",
    "backtest_baseline_mean": "job.certificate.backtest.baseline_mean",
    "backtest_saving": "backtest_saving",
    "backtest_measures": "job.certificate.backtest.measures",
    "remedies": "remedies",
    "optimal": "optimal",
    "recommendation": "recommendation",
    "recommendation_text": "recommendation_text",
    "erased_at": "job.erasure.erased_at",
}


@dataclass
class Row:
    """A job, and what the table says of it beyond its certificate's fields."""

    job: Job
    samples: int | None = None
    doubts: str | None = None
    remedies: str | None = None
    first_state: Mapping[str, Any] | None = None
    first_action: Mapping[str, Any] | None = None
    loss_share: float | None = None
    backtest_saving: float | None = None
    optimal: str | None = None
    recommendation: str | None = None
    recommendation_text: str | None = None

    @property
    def start(self) -> Any:
        return self.first_state and _plain(self.first_state)

    @property
    def action(self) -> Any:
        return self.first_action and _plain(self.first_action)


def rows_of(connection: sa.Connection, job_ids: Sequence[str]) -> list[Row]:
    return [_row(connection, job) for job in jobs.several(connection, job_ids)]


def results_csv(pages: Iterable[list[Row]]) -> Iterator[str]:
    yield csv_text([_COLUMNS])
    for page in pages:
        yield csv_text([_cell(row, path) for path in _COLUMNS.values()] for row in page)


def _row(connection: sa.Connection, job: Job) -> Row:
    row, certificate = Row(job), job.certificate
    if certificate is None:
        return row
    row.optimal = json.dumps(is_optimal(certificate))
    if revocation := certificate.revocation:
        row.recommendation = "revoked"
        row.recommendation_text = f"Do not use this policy. It is revoked: {revocation.reason}"
    else:
        advice = recommended(certificate)
        row.recommendation, row.recommendation_text = advice.action, advice.text
    doubts = [each for each in certificate.assumptions if each.status == "doubted"]
    row.doubts = " ".join(f"{each.name}: {each.detail}" for each in doubts)
    row.remedies = " ".join(dict.fromkeys(each.remedy for each in doubts if each.remedy))
    with suppress(ErasedError):
        problem = json.loads(jobs.problem(connection, job.id))
        row.samples = _samples(connection, certificate, problem["model"].get("data"))
        if problem.get("start"):
            state = problem["start"][0]
            policy = Policy.from_dict(json.loads(certificates.policy(connection, certificate.id)))
            row.first_state, row.first_action = state, policy.act(state, clip=True)
    if certificate.value.estimate:
        row.loss_share = certificate.loss_bound / abs(certificate.value.estimate)
    if certificate.backtest:
        row.backtest_saving = _saving(certificate.backtest)
    return row


def _samples(
    connection: sa.Connection, certificate: Certificate, data: Mapping[str, Any] | None
) -> int | None:
    if certificate.sample_size:
        return certificate.sample_size.current
    if not data:
        return None
    if data.get("repeats"):
        index = json.loads(certificates.files(connection, certificate.id, [COLUMNS])[COLUMNS])
        if name := index[DATA]["repeats"]:
            return int(from_npy(certificates.files(connection, certificate.id, [name])[name]).sum())
    # The model's files come first, before those of a supplied policy.
    files = len(data["dataset"]) if isinstance(data.get("dataset"), list) else 1
    return sum(use.rows_used for use in certificate.data[:files])


def _saving(replay: Replay) -> float | None:
    """As a share of the baseline's mean, and positive where the certified policy did better."""
    if replay.saving is None or not replay.baseline_mean:
        return None
    return replay.saving / abs(replay.baseline_mean)


def _plain(values: Mapping[str, Any]) -> Any:
    """A lone variable's value stands bare, so that a spreadsheet can reckon with it."""
    if len(values) == 1:
        return next(iter(values.values()))
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def _cell(row: Row, path: str) -> Any:
    value: Any = reduce(lambda part, field: part and getattr(part, field), path.split("."), row)
    if isinstance(value, list):
        value = {each.name: each.model_dump(exclude={"name"}, exclude_none=True) for each in value}
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False) if value else None
    return value
