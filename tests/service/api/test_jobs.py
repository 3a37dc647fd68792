import gzip
import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.api.examples import DEMAND_CSV
from service.audit.envelopes import unseal
from service.audit.keys import PublicKey
from service.audit.records import Statement, digest
from service.store import certificates, log
from service.store.log_tables import log_entries
from tests.service.harness import MACHINE, PLAN, SHOP, refusal, until


def with_data(data):
    return SHOP | {"model": SHOP["model"] | {"data": data}, "sample_advice": False}


def test_a_job_ends_with_a_certificate_that_is_signed_and_logged(server):
    job = server.run(MACHINE)
    certificate = job["certificate"]
    assert (job["status"], job["error"], job["plan"]) == ("succeeded", None, None)
    assert job["progress"] == {"stage": "done", "fraction": 1.0}
    assert job["submitted_at"] <= job["started_at"] <= job["ended_at"] == certificate["issued_at"]
    assert server.read(f"/v1/certificates/{certificate['id']}") == certificate

    with server.site.database() as database, database.read() as connection:
        envelope = certificates.envelope(connection, certificate["id"])
        files = certificates.files(connection, certificate["id"])
        key = PublicKey.from_pem(log.keys(connection)[0].public_key_pem.encode())
        [entry] = log.latest(connection, log_entries.c.job_id == job["id"])
    statement, _ = unseal(Statement, envelope, [key])
    assert statement.certificate | {"revocation": None, "erasure": None} == certificate
    assert statement.files == {name: digest(content) for name, content in files.items()}
    outcome = entry.event.model_dump()
    assert outcome["envelope_digest"] == digest(envelope)
    assert outcome["request_digest"] == digest(server.get(f"/v1/jobs/{job['id']}/problem").content)


def test_a_plan_has_no_certificate(server):
    job = server.run(PLAN)
    assert job["certificate"] is None
    assert job["plan"]["kind"] == "guarantee"


def test_the_stored_problem_gives_the_same_certificate_again(server):
    first = server.run(SHOP | {"sample_advice": False})
    second = server.certify(server.read(f"/v1/jobs/{first['id']}/problem"))
    for field in ("problem_digest", "policy_digest", "loss_bound"):
        assert second[field] == first["certificate"][field]


def test_an_uploaded_file_gives_the_bound_of_the_same_data_inline(server):
    id = server.upload(DEMAND_CSV)
    uploaded = server.certify(with_data({"dataset": id}))
    assert uploaded["data"] == [{"dataset": id, "rows_used": 30}]
    assert uploaded["loss_bound"] == server.certify(SHOP)["loss_bound"]


def test_an_earlier_certificate_supplies_its_policy(server):
    dear_repairs = MACHINE["model"] | {"costs": [[0, 99], [2, 99]]}
    never_repair = {"certificate": server.certify(MACHINE | {"model": dear_repairs})["id"]}
    judged = server.certify(MACHINE | {"policy": never_repair, "start": [{"state": "worn"}]})
    assert judged["value"]["estimate"] == pytest.approx(2 / (1 - 0.9))


def test_a_fault_in_the_data_fails_the_job_by_name(server):
    job = server.run(with_data({"dataset": server.upload("sales\n1\n2\n")}))
    assert (job["status"], job["error"]["status"]) == ("failed", 422)
    assert "demand" in job["error"]["detail"]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "not JSON"),
        (b"{'model': 1}", "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[]", "problem"),
        (b"[" * 100_000, "nested"),
        (b'{"looks": 1, "looks": 2}', "'looks' is given twice"),
        (b'{"looks": ' + b"9" * 5000 + b"}", "digits"),
        (MACHINE | {"confidence": float("nan")}, "confidence"),
        (MACHINE | {"colour": "red"}, "colour"),
        (MACHINE | {"name": "\ud800"}, "name"),
        (MACHINE | {"name": "a\0b"}, "name"),
        (MACHINE | {"policy": {"certificate": "nothing"}}, "policy.certificate"),
        (MACHINE | {"policy": {"certificate": ""}}, "policy.certificate"),
        (SHOP | {"model": SHOP["model"] | {"cost": "ordr"}}, "ordr"),
        (SHOP | {"model": SHOP["model"] | {"cost": "1+" * 6000 + "1"}}, "model.cost"),
        (with_data({"file": "demand.csv"}), "model.data.file"),
        (with_data({"dataset": "0" * 64}), "model.data.dataset"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_by_name_and_makes_no_job(server, body, named):
    newest = server.read("/v1/jobs", limit=1)["items"]
    reply = server.post("/v1/jobs", content=body if isinstance(body, bytes) else json.dumps(body))
    assert named in refusal(reply, 422)
    assert [job["id"] for job in server.read("/v1/jobs", limit=1)["items"]] == [
        job["id"] for job in newest
    ]


def test_a_model_past_the_work_budget_is_refused_before_a_job_exists(server):
    stock = [{"name": "stock", "min": 0, "max": 10**12, "integer": True}]
    refusal(server.post("/v1/jobs", json=SHOP | {"model": SHOP["model"] | {"state": stock}}), 413)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it_is_read(server, encoding):
    body = json.dumps(MACHINE | {"name": "Öl"}, ensure_ascii=False).encode(encoding)
    assert server.post("/v1/jobs", content=body).json()["name"] == "Öl"


def test_a_body_may_be_compressed(server):
    headers, body = {"content-encoding": "gzip"}, gzip.compress(json.dumps(MACHINE).encode())
    assert server.post("/v1/jobs", content=body, headers=headers).status_code == 201
    assert "gzip" in refusal(server.post("/v1/jobs", content=body[:-9], headers=headers), 422)


@pytest.mark.parametrize("wait", ["61", "-1", "nan", "soon"])
def test_a_wait_is_from_0_to_60_seconds(server, wait):
    assert "wait" in refusal(server.get("/v1/jobs/any", params={"wait": wait}), 422)


@pytest.mark.parametrize(
    "route",
    [
        *("GET /v1/jobs/x", "GET /v1/jobs/x?wait=60", "GET /v1/jobs/x/problem"),
        *("POST /v1/jobs/x/cancel", "GET /v1/batches/x?wait=60", "GET /v1/batches/x/results.csv"),
        *("POST /v1/batches/x/cancel", "GET /v1/datasets/x", "GET /v1/certificates/x"),
        *("GET /v1/certificates/x/policy", "GET /v1/certificates/x/tries", "GET /v2"),
        "POST /v1/certificates/x/actions",
    ],
)
def test_what_is_not_there_is_a_404_problem(server, route):
    assert "there is no" in refusal(server.request(*route.split()), 404)


def test_a_running_job_shows_its_progress_and_a_wait_runs_out(server, hold):
    job = server.submit(hold.problem, wait=0.05)
    assert job["status"] in ("queued", "running")
    path = f"/v1/jobs/{job['id']}"
    until(lambda: server.read(path)["progress"] == {"stage": "held", "fraction": 0.25})
    assert server.read(path)["status"] == "running"
    hold.release()
    assert server.finish(job["id"])["status"] == "succeeded"


def test_cancelling_an_ended_job_changes_nothing(server):
    job = server.run(MACHINE)
    assert server.post(f"/v1/jobs/{job['id']}/cancel").json() == job


@pytest.mark.parametrize(
    ("path", "wrap"), [("/v1/jobs", dict), ("/v1/batches", lambda one: {"problems": [one]})]
)
def test_an_idempotency_key_makes_one_thing_however_many_race(server, path, wrap):
    series = secrets.token_hex()
    headers, problem = {"Idempotency-Key": series}, MACHINE | {"series": series}
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda _: server.post(path, json=wrap(problem), headers=headers), range(8))
        )
    assert {reply.status_code for reply in replies} == {201}
    assert len({reply.json()["id"] for reply in replies}) == 1
    other = server.post(path, json=wrap(problem | {"looks": 2}), headers=headers)
    assert "Idempotency-Key" in refusal(other, 422)
    assert len(list(server.pages("/v1/jobs", series=series))) == 1


@pytest.mark.parametrize(
    ("path", "wrap"),
    [
        ("/v1/jobs", dict),
        ("/v1/batches", lambda one: {"problems": [MACHINE, one]}),
        ("/v1/batches", lambda one: {"problem": one, "variants": [{}, {"labels": {"c": "3"}}]}),
    ],
)
def test_a_retry_may_order_its_keys_otherwise_but_not_its_lists(server, path, wrap):
    headers = {"Idempotency-Key": secrets.token_hex()}

    def problem(demand):
        data = {"columns": {"unused": [0, 0, 0], "demand": demand}}
        return wrap(with_data(data) | {"labels": {"b": "2", "a": "1"}})

    first = server.post(path, json=problem([1, 2, 3]), headers=headers).json()["id"]
    packed = gzip.compress(json.dumps(problem([1, 2, 3]), sort_keys=True, indent=2).encode())
    again = server.post(path, content=packed, headers=headers | {"content-encoding": "gzip"})
    assert (again.status_code, again.json()["id"]) == (201, first)
    for other in [3, 2, 1], [True, 2, 3]:
        refused = server.post(path, json=problem(other), headers=headers)
        assert "Idempotency-Key" in refusal(refused, 422)


def test_a_key_stands_for_one_order_and_number_of_problems(server):
    headers, other = {"Idempotency-Key": secrets.token_hex()}, MACHINE | {"looks": 2}
    server.post("/v1/batches", json={"problems": [MACHINE, other]}, headers=headers)
    for problems in [other, MACHINE], [MACHINE], [MACHINE, other, other]:
        refusal(server.post("/v1/batches", json={"problems": problems}, headers=headers), 422)
    refusal(server.post("/v1/jobs", json=MACHINE, headers=headers), 422)


def test_a_refused_request_does_not_use_up_its_idempotency_key(server):
    headers = {"Idempotency-Key": secrets.token_hex()}
    refusal(server.post("/v1/jobs", json=with_data({"dataset": "absent"}), headers=headers), 422)
    assert server.post("/v1/jobs", json=MACHINE, headers=headers).status_code == 201
