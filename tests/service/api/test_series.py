"""Acting by a series, and what an activation checks."""

import uuid
from urllib.parse import quote

import pytest

from tests.service.harness import MACHINE, refusal
from wmdp import Client, ServiceError

WORN = {"states": [{"state": "worn"}]}
HEATER = {
    "criterion": {"type": "discounted", "discount": 0.5},
    "model": {
        "type": "dynamics",
        "state": [{"name": "heat", "min": 0, "max": 3, "integer": True, "outside": "saturate"}],
        "action": [{"name": "power", "values": [0, 1]}],
        "next": {"heat": "heat + 2 * power - 1"},
        "cost": "(heat - 2)^2",
    },
}
NEVER_REPAIR = {"policy": {"rule": {"action": "'run'"}}, "target_loss": 1e-6}


@pytest.fixture
def name():
    return uuid.uuid4().hex


def issued(server, name, problem=MACHINE):
    return server.certify(problem | {"series": name})["id"]


def activate(server, id, **params):
    return server.post(f"/v1/certificates/{id}/activate", params=params)


def revoke(server, id):
    server.post(f"/v1/certificates/{id}/revoke", json={"reason": "a bad meter"}).raise_for_status()


def test_no_server_acts_by_the_old_certificate_after_a_change(site):
    one, other = site.serve(), site.serve(concurrency=0)

    def act():
        return other.post("/v1/series/press/actions", json=WORN)

    assert "no series 'press'" in refusal(act(), 404)
    old, new = issued(one, "press"), issued(one, "press", MACHINE | NEVER_REPAIR)
    assert "activate one" in refusal(act(), 409)
    for id, action in (old, "repair"), (new, "run"), (old, "repair"):
        activate(one, id).raise_for_status()
        reply = act().json()
        assert (reply.pop("certificate_id"), reply["decisions"][0]["action"]["action"]) == (
            id,
            action,
        )
        assert reply == one.post(f"/v1/certificates/{id}/actions", json=WORN).json()
    revoke(one, old)
    detail = refusal(act(), 410)
    assert old in detail and "a bad meter" in detail
    activate(one, new).raise_for_status()
    assert act().json()["certificate_id"] == new


def test_a_slow_sender_gets_the_certificate_in_force_when_its_body_ends(server, name):
    old, new = issued(server, name), issued(server, name)
    activate(server, old).raise_for_status()

    def body():
        yield b'{"states": '
        activate(server, new).raise_for_status()
        yield b'[{"state": "worn"}]}'

    assert server.post(f"/v1/series/{name}/actions", content=body()).json()["certificate_id"] == new


def test_any_name_reaches_its_own_series(server, name):
    names = [f"{name}/a", f"{name}/a/actions", f"{name}/a ", f"{name}/../ö?#%2F"]
    ids = [issued(server, each) for each in names]
    with Client(str(server.base_url)) as client:
        for id in ids:
            client.activate(id)
        assert [client.series_actions(n, WORN["states"]).certificate_id for n in names] == ids
    for each, id in zip(names[:3], ids, strict=False):
        path = f"/v1/series/{quote(each)}"
        assert server.post(f"{path}/actions", json=WORN).json()["certificate_id"] == id
        assert server.read(path)["certificate"]["id"] == id


def test_the_body_and_its_limits_are_the_certificate_s(server, name):
    activate(server, id := issued(server, name, HEATER)).raise_for_status()
    for status, body in (
        (200, {"states": [{"heat": 9}] * 500, "out_of_range": "clip"}),
        (422, {"states": [{"heat": 9}]}),
        (422, {"states": [{}] * 100_001}),
        (422, {"state": []}),
    ):
        own, series = (
            server.post(f"/v1/{path}/actions", json=body)
            for path in (f"certificates/{id}", f"series/{name}")
        )
        field = "decisions" if status == 200 else "detail"
        assert (series.status_code, series.json()[field]) == (status, own.json()[field])


def test_strict_keeps_another_plant_out_and_otherwise_it_warns(server, name):
    ours, again, other = (issued(server, name, each) for each in (MACHINE, MACHINE, HEATER))
    with Client(str(server.base_url)) as client:
        assert client.activate(ours, strict=True).warnings == []
        assert client.activate(again, strict=True).warnings == []
        with pytest.raises(ServiceError, match="variables are 'heat', and were 'state'") as error:
            client.activate(other, strict=True)
        assert error.value.status == 409
        assert client.in_force(name).id == again
        assert len(server.read("/v1/log/entries", series=name)["items"]) == 2
        change = client.activate(other)
    assert change.certificate.id == other and len(change.warnings) == 2
    assert all(again in each and each in error.value.detail for each in change.warnings)


def test_a_revoked_predecessor_bars_nothing_but_is_compared(server, name):
    activate(server, ours := issued(server, name)).raise_for_status()
    revoke(server, ours)
    reply = activate(server, issued(server, name, HEATER), strict=True).raise_for_status().json()
    assert f"revoked certificate {ours}: Its state variables are 'heat'" in reply["warnings"][0]


def test_strict_needs_the_verdict_and_only_warns_of_a_missed_target(server, name):
    vague = MACHINE | {"model": MACHINE["model"] | {"uncertainty": {"cost_error": 1000}}}
    id = issued(server, name, vague)
    assert "verdict is uninformative" in refusal(activate(server, id, strict=True), 409)
    assert "verdict is uninformative" in activate(server, id).json()["warnings"][0]
    refusal(activate(server, id, strict=True), 409)
    lazy = HEATER | {"policy": {"rule": {"power": "heat < 1"}}, "target_loss": 1e-6}
    reply = activate(server, issued(server, name + "2", lazy), strict=True)
    missed, advice = reply.raise_for_status().json()["warnings"]
    assert "misses its target" in missed and "recommendation" in advice
