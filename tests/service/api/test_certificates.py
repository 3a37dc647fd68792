import csv
import secrets
from datetime import datetime, timedelta, timezone

import pytest

from service.audit.keys import Signer
from service.audit.records import Revoked
from service.store import log
from tests.service.harness import MACHINE, SHOP, refusal, until
from tests.service.plants import ROTOR, THROTTLE
from wmdp_engine.trusted.documents.policy import Policy


@pytest.fixture(scope="module")
def machine(server):
    return "/v1/certificates/" + server.certify(MACHINE)["id"]


def test_actions_give_the_optimal_policy_and_its_value(server, machine):
    reply = server.post(
        machine + "/actions", json={"states": [{"state": "good"}, {"state": "worn"}]}
    )
    good, worn = reply.json()["decisions"]
    assert (good["action"], worn["action"]) == ({"action": "run"}, {"action": "repair"})
    # g = 0.9 (0.8 g + 0.2 w) and w = 3 + 0.9 (0.9 g + 0.1 w)
    w = 3 / (0.91 - 0.81 * 0.18 / 0.28)
    assert worn["value"]["lower"] <= w <= worn["value"]["upper"]
    assert good["value"]["estimate"] == pytest.approx(w * 0.18 / 0.28)


def test_many_states_get_the_same_answers_as_one(server, machine):
    def decide(count):
        body = {"states": [{"state": "worn"}] * count}
        return server.post(machine + "/actions", json=body).json()["decisions"]

    assert decide(1000) == decide(1) * 1000


def test_a_state_outside_the_model_is_refused_or_clipped_without_a_bound(server):
    path = f"/v1/certificates/{server.certify(SHOP)['id']}/actions"
    body = {"states": [{"stock": 6}, {"stock": 9}]}
    assert "stock" in refusal(server.post(path, json=body), 422)
    inside, outside = server.post(path, json=body | {"out_of_range": "clip"}).json()["decisions"]
    assert (inside["clipped"], outside["clipped"]) == (False, True)
    assert (outside["action"], outside["loss_bound"]) == (inside["action"], None)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("[]", "states"),
        ('{"state": "good"}', "states"),
        ('{"states": [{"state": NaN}]}', "states[0].state"),
        ('{"states": [{"stat": "good"}]}', "stat"),
    ],
)
def test_bad_states_are_refused_by_name(server, machine, body, named):
    assert named in refusal(server.post(machine + "/actions", content=body), 422)


def test_a_revocation_by_another_process_ends_the_actions(server):
    id = server.certify(MACHINE)["id"]
    path, body = f"/v1/certificates/{id}", {"states": [{"state": "good"}]}
    assert server.post(path + "/actions", json=body).status_code == 200
    with server.site.database() as database, database.write() as connection:
        head = log.lock_head(connection, Signer.load(server.site.settings.signing_key_path))
        head.append(Revoked(certificate_id=id, reason="sensor drift", by=None))
    until(lambda: server.post(path + "/actions", json=body).status_code != 200)
    assert "sensor drift" in refusal(server.post(path + "/actions", json=body), 410)
    assert server.read(path)["revocation"]["reason"] == "sensor drift"


def test_the_policy_comes_in_three_forms(server, machine):
    policy = Policy.from_dict(server.read(machine + "/policy"))
    assert policy.act({"state": "worn"}) == {"action": "repair"}
    assert (policy.certificate_id, policy.verdict) == (machine.rsplit("/")[-1], "certified")
    text = server.get(machine + "/policy", headers={"accept": "text/csv"}).text
    assert text == server.get(machine + "/policy?format=csv").text
    assert [row["action"] for row in csv.DictReader(text.splitlines())] == ["run", "repair"]
    assert "#define" in server.get(machine + "/policy?format=c").text


def test_lists_are_filtered_and_paged_newest_first(server):
    series = secrets.token_hex()
    labels = [{"site": series, "line": str(n % 2)} for n in range(5)]
    jobs = [server.run(MACHINE | {"series": series, "labels": each}) for each in labels][::-1]
    failed = server.run(MACHINE | {"series": series, "labels": {"script": "raise"}})
    issued = [job["certificate"] for job in jobs]

    for path, rows, time in (
        ("/v1/jobs", jobs, "submitted_at"),
        ("/v1/certificates", issued, "issued_at"),
    ):
        site = {"label": f"site={series}", "limit": 2}
        assert list(server.pages(path, **site)) == rows
        assert list(server.pages(path, label=["line=1", site["label"]])) == rows[1::2]
        assert list(server.pages(path, **site, since=rows[2][time])) == rows[:3]
        in_india = datetime.fromisoformat(rows[1][time]).astimezone(timezone(timedelta(hours=5.5)))
        assert list(server.pages(path, **site, until=in_india.isoformat())) == rows[2:]
        assert list(server.pages(path, **site, submitted_by="nobody")) == []
    assert list(server.pages("/v1/jobs", series=series)) == [failed, *jobs]
    assert list(server.pages("/v1/jobs", series=series, status="failed")) == [failed]
    assert list(server.pages("/v1/certificates", series=series, verdict="certified")) == issued
    assert list(server.pages("/v1/certificates", series=series, verdict="doubted")) == []


@pytest.mark.parametrize(
    "query", ["cursor=x", "limit=0", "since=monday", "label=x", "verdict=good", "colour=red"]
)
def test_a_bad_filter_is_refused_by_name(server, query):
    assert query.split("=")[0] in refusal(server.get(f"/v1/certificates?{query}"), 422)


def test_a_nul_in_a_url_is_refused(server):
    assert "NUL" in refusal(server.get("/v1/jobs?series=%00"), 422)
    assert "NUL" in refusal(server.get("/v1/jobs/%00"), 422)


@pytest.mark.parametrize("inline", [False, True])
def test_every_try_on_the_same_data_is_counted(server, inline):
    token = "t" + secrets.token_hex()
    if inline:
        data = {"columns": {"demand": [1, 2, 3], token: [0, 0, 0]}}
    else:
        data = {"dataset": server.upload(f"demand,{token}\n1,0\n2,0\n3,0\n")}
    problem = SHOP | {"model": SHOP["model"] | {"data": data}, "sample_advice": False}
    failed = server.run(problem | {"labels": {"script": "raise"}})
    first, second, third = (server.run(problem | {"looks": looks}) for looks in (1, 2, 3))

    tries = server.read(f"/v1/certificates/{second['certificate']['id']}/tries")
    assert tries == {"earlier": 2, "later": 1, "items": [first, failed]}
    dataset = first["certificate"]["data"][0]["dataset"]
    assert list(server.pages("/v1/jobs", dataset=dataset)) == [third, second, first, failed]
    assert len(list(server.pages("/v1/certificates", dataset=dataset))) == 3


def test_an_angle_beyond_its_range_gets_the_decision_of_the_same_angle_inside_it(server):
    path = f"/v1/certificates/{server.certify(ROTOR)['id']}"
    states = [{"angle": angle, "pull": 0.5} for angle in (1.0, 7.0, -11.0, -1.0)]
    *same, other = server.post(f"{path}/actions", json={"states": states}).json()["decisions"]
    assert same == [same[0]] * 3 and same[0]["loss_bound"] > 0 and not same[0]["clipped"]
    assert -1 <= same[0]["action"]["u"] < 0 < other["action"]["u"] <= 1
    assert Policy.from_dict(server.read(f"{path}/policy")).act(states[1]) == same[0]["action"]
    beyond = {"states": [{"angle": 0, "pull": 2}]}
    assert "'pull' is 2" in refusal(server.post(f"{path}/actions", json=beyond), 422)


@pytest.mark.parametrize("format", ["csv", "json"])
def test_an_uploaded_export_is_certified_as_the_same_policy(server, format):
    path = f"/v1/certificates/{server.certify(THROTTLE)['id']}/policy"
    table = {"dataset": server.upload(server.get(path, params={"format": format}).content)}
    again = f"/v1/certificates/{server.certify(THROTTLE | {'policy': {'table': table}})['id']}"
    assert server.get(f"{again}/policy?format=csv").text == server.get(f"{path}?format=csv").text
    assert server.post(f"{again}/verify").json()["valid"]
