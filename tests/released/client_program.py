"""A user's program, written against the release and run on its source. It makes every call."""

import io
import json
import sys
import zipfile
from pathlib import Path

import pytest

import service.client
from service.audit_schemas import EntryPage
from service.client import Client, ServiceError
from wmdp_engine import Policy

address, folder = sys.argv[1], Path(sys.argv[2])
assert Path(service.client.__file__).is_relative_to(Path.cwd()), "this is not the release's client"
problems = json.loads((folder / "problems.json").read_bytes())

with Client(address) as client:
    assert client.upload("examples/data/demand.csv").rows == 700
    shop = client.certify("examples/inventory_own_policy.json", progress=lambda *_: None)
    assert shop.value.lower <= shop.value.upper and shop.sample_size is not None
    assert client.certificate(shop.id) == shop

    batch = client.wait_batch(client.submit_batch(problems["batch"]).id)
    assert client.batch(batch.id).counts["succeeded"] == len(problems["batch"])
    assert client.cancel_batch(batch.id).done
    assert len(client.batch_results(batch.id).splitlines()) == 1 + len(problems["batch"])
    assert {job.id for job in client.jobs(batch=batch.id)} == set(batch.job_ids)
    ids = [client.job(job_id).certificate.id for job_id in batch.job_ids] + problems["newer"]
    assert len(list(client.certificates(limit=4))) == 2 + len(ids)

    for id in ids:
        assert client.certificate(id).loss_bound >= 0
        (folder / "policy.json").write_bytes(client.get(f"/v1/certificates/{id}/policy"))
        saved, fetched = Policy.load(folder / "policy.json"), client.policy(id)
        for end in (0, -1):
            state = {a["name"]: (a.get("edges") or a["values"])[end] for a in saved.axes}
            (decision,) = client.actions(id, [state])
            assert saved.act(state) == fetched.act(state) == decision.action

    assert client.actions(shop.id, [{"stock": 99}], clip=True)[0].clipped
    assert shop.id.encode() in client.download(shop.id, "report")
    assert (
        "problem.json" in zipfile.ZipFile(io.BytesIO(client.download(shop.id, "bundle"))).namelist()
    )
    assert client.plan(problems["plan"]).recommended > 0

    job = client.wait(client.submit(problems["series"], idempotency_key="monday").id)
    assert client.submit(problems["series"], idempotency_key="monday").id == job.id
    assert client.cancel(job.id).status == "succeeded"
    client.activate(job.certificate.id)
    assert client.in_force("line").id == job.certificate.id
    client.revoke(job.certificate.id, "rebuilt")
    assert client.in_force("line") is None
    assert client.certificate(job.certificate.id).revocation.reason == "rebuilt"
    (folder / "policy.json").write_bytes(
        client.get(f"/v1/certificates/{job.certificate.id}/policy")
    )
    assert b'"revocation"' in (folder / "policy.json").read_bytes()
    assert Policy.load(folder / "policy.json").certificate_id == job.certificate.id

    with pytest.raises(ServiceError, match=r"model\.cost") as refused:
        client.certify(problems["faulty"])
    assert refused.value.status == 422

    assert client.certificate(problems["erased"]).loss_bound >= 0
    entries = EntryPage.model_validate_json(client.get("/v1/log/entries")).items
    assert "erasure" in {entry.type for entry in entries}
    with pytest.raises(ServiceError, match="erased") as refused:
        client.policy(problems["erased"])
    assert refused.value.status == 410
