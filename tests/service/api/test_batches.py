import csv
import io
import secrets

import pytest

from tests.service.harness import LOG, MACHINE, SHOP, refusal


def results(server, batch):
    text = server.get(f"/v1/batches/{batch['id']}/results.csv").raise_for_status().text
    return list(csv.DictReader(io.StringIO(text)))


def test_a_batch_counts_its_jobs_and_joins_their_confidences(server):
    sampled = SHOP | {"sample_advice": False}
    problems = [sampled | {"confidence": 0.9}, sampled | {"confidence": 0.99}, MACHINE]
    batch = server.submit_batch([*problems, MACHINE | {"labels": {"script": "raise"}}], wait=60)
    assert batch["done"]
    assert batch["counts"] == {
        "queued": 0,
        "running": 0,
        "succeeded": 3,
        "failed": 1,
        "cancelled": 0,
    }
    assert batch["confidence"] == pytest.approx(0.89)
    listed = [job["id"] for job in server.pages("/v1/jobs", batch=batch["id"])]
    assert listed[::-1] == batch["job_ids"]

    rows = results(server, batch)
    assert [row["job_id"] for row in rows] == batch["job_ids"]
    assert [row["confidence"] for row in rows] == ["0.9", "0.99", "1.0", ""]
    assert "engine failed" in rows[-1]["error"]


def test_results_keep_text_from_being_a_formula_and_numbers_as_numbers(server):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", 'plain, "quoted"']
    gains = MACHINE["model"] | {"costs": [[-1, -1], [-1, -1]]}
    problems = [MACHINE | {"name": name, "series": name, "model": gains} for name in names]
    rows = results(server, server.submit_batch(problems, wait=60))
    safe = ["'=1+1", "'+1", "'-1", "'@SUM(A1)", 'plain, "quoted"']
    assert [row["name"] for row in rows] == [row["series"] for row in rows] == safe
    assert float(rows[0]["value_estimate"]) == pytest.approx(-10)


@pytest.mark.parametrize("fault", [{"looks": 0}, {"policy": {"certificate": "absent"}}])
def test_one_bad_problem_refuses_the_whole_batch(server, fault):
    series = secrets.token_hex()
    good = MACHINE | {"series": series}
    reply = server.post("/v1/batches", json={"problems": [good, good, good | fault]})
    assert refusal(reply, 422).startswith(f"problems[2]: {next(iter(fault))}")
    assert list(server.pages("/v1/jobs", series=series)) == []


FAULTS = {
    "looks": {"looks": 0},
    "policy.certificate: there is no": {"policy": {"certificate": "absent"}},
    "start[0]": {"start": [{"state": "unheard of"}]},
    "baseline.table.dataset: there is no": {"baseline": {"table": {"dataset": "absent"}}},
    "policy.table.file": {"policy": {"table": {"file": "policy.csv"}}},
}


@pytest.mark.parametrize("form", ["problems", "variants"])
def test_a_refusal_names_the_faults_of_every_stage_in_order(server, form):
    patches = [patch for fault in FAULTS.values() for patch in ({}, fault)]
    body = {"problem": MACHINE, "variants": patches}
    if form == "problems":
        body = {"problems": [MACHINE | patch for patch in patches]}
    lines = refusal(server.post("/v1/batches", json=body), 422).splitlines()
    for number, (line, cause) in enumerate(zip(lines, FAULTS, strict=True)):
        assert line.startswith(f"{form}[{2 * number + 1}]: {cause}")


@pytest.mark.parametrize(
    ("fault", "count", "ending"),
    [
        ({"looks": 0}, 50, None),
        ({"looks": 0}, 10_000, "the last 9,950 were not checked, so there may be more faults"),
        ({"policy": {"certificate": "absent"}}, 57, "and 7 more"),
    ],
)
def test_a_refusal_names_50_faults_and_says_what_is_left(server, fault, count, ending):
    lines = refusal(vary(server, MACHINE, [fault] * count), 422).splitlines()
    assert [line.split(":")[0] for line in lines[:50]] == [f"variants[{n}]" for n in range(50)]
    assert lines[50:] == ([ending] if ending else [])


@pytest.mark.parametrize("body", [[], {}, {"problems": []}, {"problems": [MACHINE], "name": "x"}])
def test_a_batch_is_a_list_of_problems(server, body):
    assert "problems" in refusal(server.post("/v1/batches", json=body), 422)


def test_a_batch_has_at_most_10000_problems(server):
    reply = server.post("/v1/batches", json={"problems": [{}] * 10_001})
    assert "10,000" in refusal(reply, 413)


def test_a_single_job_passes_a_batch_that_fills_every_place_and_cancelling_ends_it(server, hold):
    batch = server.submit_batch([hold.problem] * 300)
    hold.solvers(2)
    assert server.run(MACHINE)["status"] == "succeeded"
    assert server.read(f"/v1/batches/{batch['id']}")["counts"]["running"] == 2

    cancelled = server.post(f"/v1/batches/{batch['id']}/cancel").json()
    assert (cancelled["done"], cancelled["counts"]["cancelled"]) == (True, 300)
    assert [row["job_id"] for row in results(server, batch)] == batch["job_ids"]
    assert server.submit_batch([MACHINE], wait=60)["counts"]["succeeded"] == 1


def vary(server, problem, variants, **params):
    return server.post(
        "/v1/batches", json={"problem": problem, "variants": variants}, params=params
    )


def test_each_variant_is_a_merge_patch_of_the_problem(server):
    shared = MACHINE | {"labels": {"site": "north", "line": "a"}, "start": [{"state": "worn"}]}
    dear = {"name": "dear", "model": {"costs": [[0, 99], [2, 99]]}, "labels": {"line": None}}
    batch = vary(server, shared, [{}, dear], wait=60).json()
    asked = [server.read(f"/v1/jobs/{id}/problem") for id in batch["job_ids"]]
    assert asked[0] == shared
    assert asked[1]["labels"] == {"site": "north"}
    assert asked[1]["model"] == MACHINE["model"] | dear["model"]
    assert float(results(server, batch)[1]["value_estimate"]) == pytest.approx(2 / (1 - 0.9))


@pytest.mark.parametrize(
    ("variant", "start"),
    [
        ({"name": "rye", "looks": 0}, "variants[1] ('rye'): looks"),
        ({"criterion": None}, "variants[1]: criterion"),
        ([], "variants[1]: give an object"),
        ({"name": "rye", "baseline": {"certificate": "x"}}, "variants[1] ('rye'): baseline.cert"),
        ({"baseline": {"table": {"dataset": "x"}}}, "variants[1]: baseline.table.dataset"),
    ],
)
def test_a_bad_variant_is_named_and_refuses_the_batch(server, variant, start):
    series = secrets.token_hex()
    assert refusal(vary(server, MACHINE | {"series": series}, [{}, variant]), 422).startswith(start)
    assert list(server.pages("/v1/jobs", series=series)) == []


@pytest.mark.parametrize(
    ("body", "start"),
    [
        ({"problem": MACHINE}, "variants: give a list"),
        ({"variants": [{}]}, "problem: give the object"),
        ({"problem": MACHINE, "variants": [{}], "problems": [MACHINE]}, "'problems': unknown"),
    ],
)
def test_variants_need_a_problem_and_nothing_else(server, body, start):
    assert refusal(server.post("/v1/batches", json=body), 422).startswith(start)


def test_variants_are_limited_as_if_they_were_written_out(server):
    large = SHOP | {"model": SHOP["model"] | {"data": {"columns": {"demand": [1] * 100_000}}}}
    detail = refusal(vary(server, large, [{}] * 5000), 413)
    assert "5,000 copies" in detail
    assert "256 MB" in detail


def test_a_joint_confidence_of_0_is_explained_and_its_remedy_works(server):
    doubtful = SHOP | {"sample_advice": False, "confidence": 0.6}
    batch = vary(server, doubtful, [{}] * 3, wait=60).json()
    assert (batch["confidence"], batch["expected_wrong"]) == (0, pytest.approx(1.2))
    assert "at most 1.2 of 3 to be wrong" in batch["confidence_detail"]
    advised = float(batch["confidence_detail"].split()[-1].rstrip("."))
    again = vary(server, doubtful, [{"confidence": advised}] * 3, wait=60).json()
    assert 0.95 <= again["confidence"] < 0.955


def test_the_released_columns_keep_their_places(server):
    released = (
        "job_id,name,series,labels,status,certificate_id,verdict,target,confidence,loss_bound,"
        "relative_loss_bound,loss_lower_bound,method,value_estimate,value_lower,value_upper,"
        "samples,recommended_samples,planned_samples,revoked_at,error,loss_unit,limits,measures,"
    )
    batch = server.submit_batch([MACHINE], wait=60)
    assert server.get(f"/v1/batches/{batch['id']}/results.csv").text.startswith(released)


def test_results_end_with_the_recommendation_which_a_revocation_withdraws(server):
    batch = server.submit_batch([MACHINE, MACHINE, MACHINE | {"labels": {"script": "raise"}}], 60)
    id = results(server, batch)[1]["certificate_id"]
    server.post(f"/v1/certificates/{id}/revoke", json={"reason": "A faulty meter."})
    kept, revoked, failed = results(server, batch)
    assert list(kept)[-3:] == ["recommendation", "recommendation_text", "erased_at"]
    assert [row["recommendation"] for row in (kept, revoked, failed)] == ["use", "revoked", ""]
    signed = server.read(f"/v1/certificates/{kept['certificate_id']}")["recommendation"]
    assert (kept["recommendation_text"], kept["optimal"]) == (signed["text"], "true")
    assert revoked["recommendation_text"].endswith("It is revoked: A faulty meter.")


def test_results_give_the_first_start_states_action_and_the_samples_without_advice(server):
    quiet = {"sample_advice": False}
    table = {"columns": {"stock": list(range(7)), "order": [2, 1, 0, 0, 0, 0, 0]}}
    drifting = {"columns": {"demand": [0] * 200 + [1] * 100 + [5] * 200}}
    problems = [
        SHOP | quiet | {"start": [{"stock": 1}, {"stock": 0}], "policy": {"table": table}},
        LOG | quiet | {"start": [{"condition": "worn"}]},
        SHOP | quiet | {"model": SHOP["model"] | {"data": drifting}},
        MACHINE,
    ]
    shop, log, doubted, _ = rows = results(server, server.submit_batch(problems, wait=60))
    assert [row["samples"] for row in rows] == ["30", "2200", "500", ""]
    assert [row["action"] for row in rows] == ["1", "repair", "", ""]
    assert (shop["start"], log["start"]) == ("1", "worn")
    share = float(shop["loss_bound"]) / float(shop["value_estimate"])
    assert float(shop["loss_share"]) == pytest.approx(share)
    assert (shop["doubts"], shop["remedies"]) == ("", "")
    certificate = server.read(f"/v1/certificates/{doubted['certificate_id']}")
    assert certificate["assumptions"][0]["detail"] in doubted["doubts"]
    assert certificate["assumptions"][0]["remedy"] in doubted["remedies"]
